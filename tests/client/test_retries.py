import itertools
import sys
import threading

import grpc
import numpy as np
import psutil
import pytest
import trustme

import flatserve
from flatgraph.formats.samediff.messages import write_failure
from flatserve.client import balancing, streaming
from flatserve.endpoints import FAILED, REFUSED
from tests.support.mock_servers import dead_address, name_server
from tests.support.watching import wait_until

CODE = grpc.StatusCode
GONE = CODE.UNAVAILABLE, "Socket closed"
STOPPING = CODE.UNAVAILABLE, "reworded", REFUSED


def doubled(client, x=1, **options):
    return client.infer("g", {"x": x}, **options)["y"]


def numbered(count):
    return ({"x": x} for x in range(count))


@pytest.mark.parametrize(
    "step",
    [
        GONE,
        (CODE.CANCELLED, "CANCELLED"),
        (CODE.INTERNAL, "Received RST_STREAM with error code 2"),
        (CODE.UNKNOWN, "Stream removed"),
        (CODE.INTERNAL, "reworded"),
        (CODE.UNKNOWN, ""),
        STOPPING,
        (CODE.CANCELLED, "reworded", FAILED),
        lambda context: context.cancel(),
        lambda context: None,
    ],
)
def test_a_server_that_went_away_is_tried_again(connect, mock, step):
    server = mock(step, step)
    assert doubled(connect(server.address), 3) == 6
    assert server.seen == [3, 3, 3]


@pytest.mark.parametrize(
    ("status", "error"),
    [
        ((CODE.INTERNAL, "Received RST_STREAM", FAILED), flatserve.ServerError),
        ((CODE.UNKNOWN, "Stream removed", FAILED), flatserve.ServerError),
        ((CODE.INVALID_ARGUMENT, "Stream removed"), flatserve.InvalidArgumentError),
        ((CODE.RESOURCE_EXHAUSTED, "overloaded", REFUSED), flatserve.LimitExceededError),
        ((CODE.RESOURCE_EXHAUSTED, "reworded"), flatserve.LimitExceededError),
        ((CODE.NOT_FOUND, "no graph"), flatserve.NotFoundError),
    ],
)
def test_a_servers_own_error_is_final(connect, mock, status, error):
    server = mock(status, status)
    with pytest.raises(error):
        doubled(connect(server.address))
    with pytest.raises(error):
        list(connect(server.address).stream("g", numbered(1)))
    assert server.seen == [1, 0]


@pytest.mark.parametrize(
    ("status", "shown"),
    [
        ((CODE.INTERNAL, "a bug in an old server"), "a bug in an old server"),
        ((CODE.UNKNOWN, "Received http2 header with status: 413"), "client_max_body_size"),
        ((CODE.UNKNOWN, "HTTP 413, reworded"), "HTTP 413, reworded"),
    ],
)
def test_an_unclear_status_is_raised_when_it_comes_three_times_in_a_row(
    connect, mock, status, shown
):
    server = mock(status, status, GONE, *[status] * 3)
    with pytest.raises(flatserve.ServerError, match=shown):
        doubled(connect(server.address))
    assert len(server.seen) == 6


@pytest.mark.parametrize("retries", [0, 2])
def test_retries_are_counted(connect, mock, retries):
    server = mock(*[GONE] * 9)
    with pytest.raises(flatserve.UnavailableError, match=f"{server.address}: Socket closed"):
        doubled(connect(server.address, retries=retries))
    assert len(server.seen) == retries + 1


def test_attempts_share_one_deadline(connect, mock):
    left = []

    def refuse(context):
        left.append(context.time_remaining())
        context.abort(*GONE)

    server = mock(*[refuse] * 100)
    with pytest.raises((flatserve.UnavailableError, flatserve.DeadlineExceededError)):
        doubled(connect(server.address, retries=99), timeout=0.7)
    assert 1 < len(left) < 20
    assert left[-1] < left[0]


def test_calls_take_turns_and_a_server_that_is_back_gets_its_share(connect, mock):
    servers = [mock() for _ in range(3)]
    with dead_address() as dead:
        client = connect(
            [f"localhost:{servers[0].port}, {dead}", *(s.address for s in servers[1:])]
        )
        wait_until(lambda: doubled(client) and all(server.seen for server in servers))
        for _ in range(30):
            doubled(client, 7)
        assert [server.seen.count(7) for server in servers] == [10, 10, 10]
        servers[1].stop()
        assert [doubled(client, x) for x in range(10)] == list(range(0, 20, 2))
        back = mock(port=servers[1].port)
        wait_until(lambda: doubled(client) and back.seen)


def test_a_server_that_is_down_is_skipped_without_a_retry(connect, mock):
    with dead_address() as first, dead_address() as last:
        client = connect([first, mock().address, last], retries=0)
        assert [doubled(client) for _ in range(6)] == [2] * 6
        with pytest.raises(flatserve.UnavailableError, match="refused; nor at") as raised:
            doubled(connect([first, last], retries=2))
        assert first in str(raised.value)
        assert last in str(raised.value)


def test_each_host_is_checked_against_its_own_certificate(connect, mock, tmp_path):
    authority, servers = trustme.CA(), {}
    authority.cert_pem.write_to_path(tmp_path / "ca")
    for host in ("localhost", "127.0.0.1"):
        issued = authority.issue_cert(host)
        pair = issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes()
        servers[host] = mock(credentials=grpc.ssl_server_credentials([pair]))
    client = connect([f"{host}:{s.port}" for host, s in servers.items()], ca=tmp_path / "ca")
    wait_until(lambda: doubled(client) and all(server.seen for server in servers.values()))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "does it need TLS"),
        ("ca", "a client certificate"),
        ("tls", "not from an authority that we trust"),
        ("ca cert key", "for another name"),
    ],
)
def test_a_mistake_with_tls_is_named(connect, mock, tmp_path, options, cause):
    authority = trustme.CA()
    issued = authority.issue_cert("models.example" if "cert" in options else "127.0.0.1")
    pems = {
        "ca": authority.cert_pem,
        "cert": issued.cert_chain_pems[0],
        "key": issued.private_key_pem,
    }
    for name, pem in pems.items():
        pem.write_to_path(tmp_path / name)
    pair = pems["key"].bytes(), pems["cert"].bytes()
    server = mock(credentials=grpc.ssl_server_credentials([pair], pems["ca"].bytes(), True))
    given = {name: name == "tls" or tmp_path / name for name in options.split()}
    with pytest.raises(flatserve.UnavailableError, match=cause):
        doubled(connect(server.address, retries=0, **given))


@pytest.mark.parametrize(
    ("refuser", "cause"), [("ipv6:%5B::1%5D:1", "hung up"), ("ipv4:127.0.0.1:1", "refused")]
)
def test_a_refusal_at_another_address_hides_no_cause(connect, mock, refuser, cause):
    failing = "connections to all backends failing; last error:"
    server = mock(
        (CODE.UNAVAILABLE, f"{failing} UNAVAILABLE: ipv4:127.0.0.1:1: Socket closed"),
        (CODE.UNAVAILABLE, f"{failing} UNKNOWN: {refuser}: Failed to connect: Connection refused"),
    )
    with pytest.raises(flatserve.UnavailableError, match=cause):
        doubled(connect(server.address, retries=1))


def test_a_stream_resumes_with_what_has_no_result(connect, mock):
    starting = write_failure(0, CODE.UNAVAILABLE.value[0], "it is starting")
    faults = GONE, starting, lambda context: context.cancel(), lambda context: None
    script = [step for fault in faults for step in (*[None] * 20, fault)]
    servers = mock(*script), mock(*script)
    results = connect([server.address for server in servers]).stream("g", numbered(300))
    assert [result["y"] for result in results] == list(range(0, 600, 2))
    assert len(servers[0].seen + servers[1].seen) > 300


def test_a_streams_retries_are_counted_from_its_last_result(connect, mock):
    def slowly(context):
        answered.wait(60)
        answered.clear()
        context.abort(*GONE)

    answered, got = threading.Event(), []
    server = mock(*[None, slowly] * 3, GONE)
    results = connect(server.address, retries=1).stream("g", numbered(9))
    for result in itertools.islice(results, 3):
        got.append(result["y"])
        answered.set()
    with pytest.raises(flatserve.UnavailableError):
        next(results)
    assert got == [0, 2, 4]


@pytest.mark.parametrize(("size", "most"), [(1, streaming.MOST_REQUESTS), (2**19, 16)])
def test_a_stream_holds_a_bounded_number_of_requests(connect, mock, size, most):
    taken = itertools.count()
    endless = ({"x": np.zeros(size, np.float32)} for _ in taken)
    ended = threading.Event()
    server = mock(lambda context: context.add_callback(ended.set) and ended.wait(60))
    with pytest.raises(flatserve.DeadlineExceededError):
        next(connect(server.address).stream("g", endless, timeout=0.4))
    assert next(taken) <= most


def test_an_upload_starts_again(connect, mock):
    server, data = mock(GONE), bytes(range(256)) * 3000
    connect(server.address).register(data, "g")
    assert server.seen[0] == server.seen[1]
    assert len(server.seen[0]) > len(data)


@pytest.mark.parametrize(
    ("first", "in_doubt"),
    [
        (GONE, True),
        ((CODE.UNAVAILABLE, "failed to connect to all addresses"), True),
        ((CODE.UNAVAILABLE, "it is stopping"), True),  # as an old server says it
        ((CODE.UNAVAILABLE, "it is stopping", FAILED), True),
        ((CODE.INTERNAL, "reworded"), True),
        (STOPPING, False),
    ],
)
def test_a_change_whose_reply_was_lost(connect, mock, first, in_doubt):
    taken, unknown = (CODE.ALREADY_EXISTS, "taken", FAILED), (CODE.NOT_FOUND, "unknown", FAILED)
    client = connect(mock(first, taken, first, first, first, unknown).address, retries=1)
    with pytest.raises(flatserve.AlreadyExistsError) as raised:
        client.register(b"graph", "g")
    assert ("may be this very upload" in str(raised.value)) == in_doubt
    with pytest.raises((flatserve.UnavailableError, flatserve.ServerError)) as raised:
        client.replace(b"graph", "g")
    assert ("may have been made" in str(raised.value)) == in_doubt
    if in_doubt:
        client.forget("g")
    else:
        with pytest.raises(flatserve.NotFoundError):
            client.forget("g")


def test_a_change_that_found_no_server_was_not_made(connect):
    with dead_address() as first, dead_address() as second, name_server([]) as resolver:
        for address in first, [first, second], f"dns://{resolver}/nowhere.test.:1":
            with pytest.raises(flatserve.UnavailableError) as raised:
                connect(address, retries=2).replace(b"graph", "g")
            assert "may have been made" not in str(raised.value)


def test_a_change_whose_server_died_on_its_first_connection_is_in_doubt(connect, mock):
    def die(context):
        ended = threading.Event()
        context.add_callback(ended.set)
        stopper.start()
        ended.wait(60)

    server = mock(die)
    stopper = threading.Thread(target=server.stop)
    with pytest.raises(flatserve.UnavailableError, match="may have been made"):
        connect(server.address, retries=3).forget("g")
    stopper.join()


@pytest.mark.skipif(sys.platform != "linux", reason="needs several loopback addresses")
def test_a_name_with_several_addresses_and_then_one_more(connect, mock, monkeypatch):
    def connections():
        found = psutil.Process().net_connections()
        return [c for c in found if c.raddr[1:] == (port,) and c.status == "ESTABLISHED"]

    servers, hosts = [mock()], ["127.0.0.1", "127.0.0.2"]
    port = servers[0].port
    servers += [mock(host=host, port=port) for host in ("127.0.0.2", "127.0.0.3")]
    monkeypatch.setattr(balancing, "RENEWAL_SECONDS", 0.1)
    with name_server(hosts) as authority:
        client = connect(f"dns://{authority}/replicas.test.:{port}")
        results = client.stream("g", numbered(300))
        next(results)
        wait_until(lambda: doubled(client, -1) and all(-1 in s.seen for s in servers[:2]))
        hosts.append("127.0.0.3")
        wait_until(lambda: doubled(client) and servers[2].seen)
        assert [result["y"] for result in results] == list(range(2, 600, 2))
        assert sum(s.seen.count(299) for s in servers) == 1
        wait_until(lambda: doubled(client) and len(connections()) == 3)
        servers[1].stop()
        assert [doubled(client) for _ in range(9)] == [2] * 9
        client.close()
