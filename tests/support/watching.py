"""Looking at a server from outside."""

import time
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from flatserve.observability.metrics.families import as_text


def wait_until(condition, seconds=60):
    """The limit is there for a hang, and says nothing about speed."""
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never came true"
        time.sleep(0.01)


def metric(server, name, **labels):
    """The sum of the series that have these labels."""
    return sum(
        sample.value
        for sample in samples(server)
        if sample.name == f"flatserve_{name}" and labels.items() <= sample.labels.items()
    )


def samples(server):
    families = text_string_to_metric_families(as_text(server.snapshot()).decode())
    return [sample for family in families for sample in family.samples]


def poll_repositories(server, times=1):
    for _ in range(times):
        server.manager.poll_repositories(server.stopping)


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
