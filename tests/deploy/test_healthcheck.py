import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import trustme

from tests.deploy.tools import DOCKER


def check(port, **variables):
    variables = {"FLATSERVE_HOST": "0.0.0.0", "FLATSERVE_HTTP_PORT": str(port)} | variables
    command = sys.executable, "-I", DOCKER / "healthcheck.py"
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    return done.returncode, done.stderr


@contextmanager
def answering(status, tls=None):
    class Probe(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status if self.path == "/readyz" else 404)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Probe) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield server.server_port


def test_ready():
    with answering(200) as port:
        assert check(port) == (0, "")


def test_a_server_on_both_families_is_asked_over_ipv4_and_never_through_a_proxy():
    with answering(200) as port, answering(503) as proxy:
        assert check(port, FLATSERVE_HOST="::", http_proxy=f"http://127.0.0.1:{proxy}") == (0, "")


def test_not_ready():
    with answering(503) as port:
        assert check(port) == (1, "not ready: /readyz answered 503\n")


def test_not_listening():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        status, message = check(reserved.getsockname()[1])
    assert status == 1
    assert message.startswith("no answer from 127.0.0.1:")


def test_ready_behind_a_certificate_for_another_name():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("models.example").configure_cert(tls)
    with answering(200, tls) as port:
        assert check(port, FLATSERVE_TLS_CERT="cert.pem") == (0, "")
