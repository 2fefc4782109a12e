"""A proxy in the environment is for other machines."""

import socket
import socketserver
import subprocess
import threading

import pytest

import flatserve
from flatserve.client.addresses import is_local
from tests.support.mock_servers import name_server
from tests.support.processes import FLATSERVE


class _Refuse(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.asked.append(self.rfile.readline().decode().split()[:2])
        self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")


@pytest.fixture
def proxy(request, monkeypatch):
    """It refuses all, and gives the list of what it was asked."""
    for name in ("grpc_proxy", "https_proxy", "http_proxy", "no_grpc_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with socketserver.TCPServer(("127.0.0.1", 0), _Refuse) as server:
        server.asked = []
        variable = getattr(request, "param", "https_proxy")
        monkeypatch.setenv(variable, f"http://127.0.0.1:{server.server_address[1]}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.asked
        server.shutdown()


@pytest.mark.parametrize("proxy", ["grpc_proxy", "https_proxy", "http_proxy"], indirect=True)
@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "dns:///localhost", "ipv4:127.0.0.1"])
def test_this_machine_is_called_directly(proxy, connect, mock, host):
    client = connect(f"{host}:{mock().port}", retries=0)
    assert (client.infer("g", {"x": 2.0})["y"], proxy) == (4, [])


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="needs IPv6")
def test_so_is_its_ipv6_address(proxy, connect, mock):
    client = connect(mock(host="[::1]").address, retries=0)
    assert (client.infer("g", {"x": 2.0})["y"], proxy) == (4, [])


def test_the_command_calls_it_directly_too(proxy, mock):
    command = *FLATSERVE, "list", "--retries=0", f"--server=localhost:{mock().port}"
    assert (subprocess.run(command, capture_output=True).returncode, proxy) == (0, [])


def test_another_host_is_called_through_the_proxy(proxy, connect, mock):
    server = mock()
    with name_server(["127.0.0.1"]) as resolver:  # so that no failure leaves this machine
        client = connect(f"dns://{resolver}/models.test:{server.port}", retries=0)
        with pytest.raises(flatserve.UnavailableError):
            client.list()
    assert (proxy[0], server.seen) == (["CONNECT", f"models.test:{server.port}"], [])


def test_which_targets_are_local():
    local = """LocalHost:1 localhost.:1 models.localhost:1 127.8.9.10:1 [::1]:1 [::ffff:127.0.0.1]:1
        0.0.0.0:1 [::]:1 dns:///localhost dns:/127.0.0.1:1 ipv4:127.0.0.1:1,127.0.0.2:1 ipv6:::1
        ipv6:[::1]:1 unix:/tmp/socket unix-abstract:name"""
    other = """models:1 localhost.test:1 mylocalhost:1 127.0.0.1.test:1 192.0.2.1:1 [2001:db8::1]:1
        dns://127.0.0.1:53/models:1 ipv4:127.0.0.1:1,192.0.2.1:1 dns:1 unix:1"""
    assert [target for target in local.split() if not is_local(target)] == []
    assert [target for target in other.split() if is_local(target)] == []
