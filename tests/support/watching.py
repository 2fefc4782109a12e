"""Looking at a server from outside."""

import time
import urllib.error
import urllib.request


def wait_until(condition, seconds=60):
    """The limit is there for a hang, and says nothing about speed."""
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never came true"
        time.sleep(0.01)


def metric(server, name, **labels):
    return server.metrics.registry.get_sample_value(f"flatserve_{name}", labels)


def fetch(url, token=None, tls=None):
    """The status and the body."""
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    request = urllib.request.Request(
        url, None, {"Authorization": f"Bearer {token}"} if token else {}
    )
    try:
        response = urllib.request.build_opener(*handlers).open(request, timeout=30)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


def probe(server, path, **options):
    return fetch(server.metrics_url.replace("/metrics", path), **options)[0]
