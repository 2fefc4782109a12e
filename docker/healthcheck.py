"""Exits with 0 if the server in this container is ready. The image has no curl."""

import http.client
import os
import ssl
import sys

_WILDCARDS = ("0.0.0.0", "::")  # both take IPv4, and a container may have no ::1


def connection() -> http.client.HTTPConnection:
    host = os.environ.get("FLATSERVE_HOST") or "127.0.0.1"
    host = "127.0.0.1" if host in _WILDCARDS else host
    port = int(os.environ.get("FLATSERVE_HTTP_PORT") or 8000)
    if not os.environ.get("FLATSERVE_TLS_CERT"):
        return http.client.HTTPConnection(host, port, timeout=4)
    # The certificate is for the name that clients use, and nothing secret is sent.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return http.client.HTTPSConnection(host, port, timeout=4, context=context)


def main() -> None:
    server = connection()
    try:
        server.request("GET", "/readyz")
        status = server.getresponse().status
    except (OSError, http.client.HTTPException) as error:
        sys.exit(f"no answer from {server.host}:{server.port}: {error}")
    if status != http.client.OK:
        sys.exit(f"not ready: /readyz answered {status}")


if __name__ == "__main__":
    main()
