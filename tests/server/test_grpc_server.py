"""What we assume of grpcio's private layer. It runs on the lowest version and on the highest."""

import queue
import time
from contextlib import contextmanager

import grpc
import pytest
import trustme

from flatserve.transport.grpc_server import GrpcServer
from tests.support.watching import wait_until

Code = grpc.StatusCode
LARGE = bytes(2**25)


class Pair:
    """A server whose calls the test answers by hand, and a channel to it."""

    def __init__(self, credentials=None, connect=grpc.insecure_channel):
        self.server = GrpcServer([("grpc.max_receive_message_length", 2**20)])
        self.calls, self.closed = queue.SimpleQueue(), queue.SimpleQueue()
        self.port = self.server.bind("127.0.0.1:0", credentials)
        self.server.start(self.calls.put)
        self.channel = connect(f"127.0.0.1:{self.port}")

    def begin(self, message=b"ping", **options):
        return self.channel.unary_unary("/a.B/C").future(message, **options), self.accept()

    def accept(self):
        call = self.calls.get(timeout=60)
        call.on_close = self.closed.put
        return call

    def finish(self, call, *ending):
        call.finish(*ending)
        assert self.closed.get(timeout=60) is call


def received(call):
    messages = queue.SimpleQueue()
    call.receive(messages.put)
    return messages.get(timeout=60)


@contextmanager
def opened(*arguments):
    pair = Pair(*arguments)
    with pair.channel:
        yield pair
    pair.server.close()
    assert pair.server.wait(60)


@pytest.fixture
def pair():
    with opened() as made:
        yield made


def test_a_call_has_its_path_headers_deadline_and_message(pair):
    headers = [("key", "one"), ("key", "two"), ("raw-bin", b"\xff")]
    reply, call = pair.begin(timeout=1000, metadata=headers)
    assert (call.path, call.headers()["key"], received(call)) == (b"/a.B/C", "one,two", b"ping")
    assert 900 < call.expiry() - time.perf_counter() < 1100
    assert (received(call), call.is_cancelled) == (None, False)
    pair.finish(call, b"pong", Code.OK, "")
    assert reply.result() == b"pong"


def test_a_failure_has_its_text_and_its_trailers(pair):
    reply, call = pair.begin()
    assert call.expiry() > time.perf_counter() + 1e9
    pair.finish(call, None, Code.NOT_FOUND, "no é%", (("key", "value"),))
    assert (reply.code(), reply.details()) == (Code.NOT_FOUND, "no é%")
    assert ("key", "value") in map(tuple, reply.trailing_metadata())


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
@pytest.mark.parametrize("size", [2**19, 2**21])
def test_a_message_is_inflated_within_the_limit(pair, compression, size):
    reply, call = pair.begin(bytes(size), compression=compression)
    fits = size < 2**20
    assert received(call) == (bytes(size) if fits else None)
    pair.finish(call, b"", Code.OK, "")
    assert reply.code() == (Code.OK if fits else Code.RESOURCE_EXHAUSTED)


@pytest.mark.parametrize("cause", ["the caller", "the deadline", "the server"])
def test_a_watcher_hears_of_a_cancellation(pair, cause):
    reply, call = pair.begin(timeout=0.5 if cause == "the deadline" else None)
    heard = queue.SimpleQueue()
    call.watch("key", lambda: heard.put(call.is_cancelled))
    if cause != "the deadline":
        (reply if cause == "the caller" else call).cancel()
    assert heard.get(timeout=60)
    pair.finish(call, b"late", Code.OK, "")
    assert reply.code() in (Code.CANCELLED, Code.DEADLINE_EXCEEDED)


def test_a_reply_is_unsent_until_its_caller_takes_it(pair):
    feed, sent = queue.SimpleQueue(), queue.SimpleQueue()
    replies = pair.channel.stream_stream("/a.B/C")(iter(feed.get, None))
    call = pair.accept()
    call.send(b"small", lambda: sent.put(call.is_cancelled))
    assert (next(replies), sent.get(timeout=60), call.unsent_bytes) == (b"small", False, 0)
    call.send(LARGE, lambda: sent.put(call.is_cancelled))
    time.sleep(0.3)
    assert (call.unsent_bytes, sent.empty()) == (len(LARGE), True)
    call.cancel()
    sent.get(timeout=60)
    assert received(call) is None
    pair.finish(call, None, Code.OK, "")
    feed.put(None)


def test_deferred_work_follows_the_messages_that_have_arrived(pair):
    replies, calls = zip(*(pair.begin() for _ in range(3)), strict=True)
    order = []

    def first(message):
        pair.server.defer(lambda: order.append("deferred"))
        for call in calls[1:]:
            call.receive(order.append)
        time.sleep(0.3)

    calls[0].receive(first)
    wait_until(lambda: len(order) == 3)
    assert order == [b"ping", b"ping", "deferred"]
    for call in calls:
        pair.finish(call, b"", Code.OK, "")
    assert [reply.result() for reply in replies] == [b""] * 3


def test_it_stops_only_when_its_calls_are_finished():
    pair = Pair()
    with pair.channel:
        reply, call = pair.begin()
        pair.server.close()
        assert not pair.server.wait(0.2)
        pair.finish(call, b"pong", Code.OK, "")
        assert (reply.result(), pair.server.wait(60)) == (b"pong", True)


def test_tls():
    authority = trustme.CA()
    own = authority.issue_cert("127.0.0.1")
    identity = own.private_key_pem.bytes(), own.cert_chain_pems[0].bytes()
    trust = grpc.ssl_channel_credentials(authority.cert_pem.bytes())
    credentials = grpc.ssl_server_credentials([identity])
    with opened(credentials, lambda target: grpc.secure_channel(target, trust)) as pair:
        reply, call = pair.begin()
        pair.finish(call, received(call), Code.OK, "")
        assert reply.result() == b"ping"


def test_a_port_that_is_taken_gives_0(pair):
    assert GrpcServer([("grpc.so_reuseport", 0)]).bind(f"127.0.0.1:{pair.port}", None) == 0
