import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

import flatgraph
from tests.support import models

NAME = 'a "model" {x} \\'


def scrape(server):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(server.metrics_url, timeout=10) as response:
        families = text_string_to_metric_families(response.read().decode())
    return [s for family in families for s in family.samples if s.name.startswith("flatserve_")]


def value(samples, name, **labels):
    (found,) = (
        s for s in samples if s.name == f"flatserve_{name}" and labels.items() <= s.labels.items()
    )
    return found.value


def test_metrics_count_what_happened(server, client):
    client.register(models.trained(), NAME)
    results = [client.infer(NAME, {"in": models.X}) for _ in range(3)]
    results += client.stream(NAME, [{"in": models.X.repeat(2, 0)}] * 2)
    with pytest.raises(flatgraph.Error):
        client.infer(NAME)
    seconds = sum(timing.nanoseconds for result in results for timing in result.timings) / 1e9

    samples = scrape(server)
    unary = {"graph": NAME, "method": "InferenceRequest"}
    assert value(samples, "requests_total", **unary, status="OK") == 3
    assert value(samples, "requests_total", **unary, status="INVALID_ARGUMENT") == 1
    assert value(samples, "requests_total", method="StreamInference") == 2
    assert value(samples, "request_duration_seconds_count", **unary) == 4
    assert value(samples, "queue_duration_seconds_count") == 5
    assert value(samples, "compute_duration_seconds_sum") == pytest.approx(seconds)
    assert value(samples, "op_seconds_total", op="matmul") == pytest.approx(seconds)
    assert value(samples, "plan_cache_hits_total") == 4  # it was warmed for a batch of 2
    assert value(samples, "plan_cache_misses_total") == 1
    assert value(samples, "compile_duration_seconds_count") == 1
    assert (value(samples, "graphs_loaded"), value(samples, "requests_in_flight")) == (1, 0)
    buckets = [s for s in samples if s.name == "flatserve_compute_duration_seconds_bucket"]
    assert float(buckets[0].labels["le"]) == 50e-6


def test_unknown_and_forgotten_graphs_have_no_series(server, client):
    client.register(models.trained(), "model")
    client.infer("model", {"in": models.X})
    client.forget("model")
    for name in ("model", "other"):
        with pytest.raises(flatgraph.Error):
            client.infer(name)
    samples = scrape(server)
    assert {sample.labels.get("graph", "") for sample in samples} == {""}
    assert value(samples, "requests_total", status="NOT_FOUND") == 2
    assert value(samples, "graphs_loaded") == 0
