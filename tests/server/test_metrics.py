import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import flatgraph
from flatserve.graphs.sources import Sources
from flatserve.limits import Limits
from flatserve.observability import logs
from tests.support import models
from tests.support.onnx_texts import parsed
from tests.support.queueing import LOOK_UP
from tests.support.watching import fetch

NAME = 'a "model" {x} \\'


def scrape(server):
    families = text_string_to_metric_families(fetch(server.metrics_url)[1])
    return [s for family in families for s in family.samples if s.name.startswith("flatserve_")]


def value(samples, name, **labels):
    (found,) = (
        s for s in samples if s.name == f"flatserve_{name}" and labels.items() <= s.labels.items()
    )
    return found.value


def test_metrics_count_what_happened(server, client):
    client.register(models.trained(), NAME)
    results = [client.infer(NAME, {"in": models.X}) for _ in range(3)]
    for _ in range(2):  # in one stream they could share a run, whose time counts once
        results += client.stream(NAME, [{"in": models.X.repeat(2, 0)}])
    results.append(client.infer(NAME, {"in": models.X}, ["logits"]))
    with pytest.raises(flatgraph.Error):
        client.infer(NAME)
    seconds = sum(timing.nanoseconds for result in results for timing in result.timings) / 1e9

    samples = scrape(server)
    unary = {"graph": NAME, "method": "InferenceRequest"}
    assert value(samples, "requests_total", **unary, status="OK") == 4
    assert value(samples, "requests_total", **unary, status="INVALID_ARGUMENT") == 1
    assert value(samples, "requests_total", method="StreamInference") == 2
    assert value(samples, "request_duration_seconds_count", **unary) == 5
    assert value(samples, "queue_duration_seconds_count") == 6
    assert value(samples, "rows_total", version="1") == 8 * len(models.X)
    assert value(samples, "compute_duration_seconds_sum") == pytest.approx(seconds)
    assert value(samples, "op_seconds_total", op="matmul") == pytest.approx(seconds)
    assert value(samples, "plan_cache_hits_total") == 5  # it is warm for every batch
    assert value(samples, "plan_cache_misses_total") == 1  # but not for other outputs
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


def test_only_the_slowest_nodes_have_series_and_a_new_version_starts_afresh(start):
    server, client = start(limits=Limits(max_node_series=3))
    builder = flatgraph.GraphBuilder()
    x = builder.placeholder("x", "float32", (-1, 8))
    for index in range(9):
        x = builder.op("matmul", x, np.eye(8, dtype="f4"), name=f'{"n" * 300}\n"{index}')
    client.register(builder.to_bytes(), "deep")
    totals = np.zeros(9)
    for batch in range(1, 71):  # more plans than are kept apart between scrapes
        totals += [t.nanoseconds for t in client.infer("deep", {"x": np.ones((batch, 8))}).timings]

    nodes = [s for s in scrape(server) if s.name == "flatserve_node_seconds_total"]
    assert [s.value for s in nodes] == pytest.approx(sorted(totals / 1e9, reverse=True)[:3])
    assert nodes[0].labels["node"] == "..." + "n" * 197 + f'\\n"{totals.argmax()}'
    client.replace(models.trained(), "deep")
    samples = scrape(server)
    assert not [s for s in samples if s.name == "flatserve_node_seconds_total"]
    assert value(samples, "op_seconds_total", op="matmul") == pytest.approx(totals.sum() / 1e9)
    assert value(samples, "graph_info", version="2") == 1


def test_loads_are_counted_and_refused_names_add_no_series(server, client):
    info = client.register(models.trained(), "model")
    for name in ("model", "other", "third"):
        with pytest.raises(flatgraph.InvalidArgumentError):
            client.replace(b"junk", name)
    samples = scrape(server)
    assert {sample.labels.get("graph", "") for sample in samples} == {"", "model"}
    assert value(samples, "graph_loads_total", graph="model", result="ok") == 1
    assert value(samples, "graph_loads_total", graph="model", result="failed") == 1
    assert value(samples, "graph_loads_total", graph="", result="failed") == 2
    assert value(samples, "graph_memory_bytes") == info.memory_bytes > info.weight_bytes
    assert value(samples, "ready") == 1


def test_requests_carry_their_version_and_only_the_last_two_keep_series(server, client):
    for version in "123":
        client.replace(models.trained(), "model")
        for _ in range(int(version)):
            client.infer("model", {"in": models.X})
    with pytest.raises(flatgraph.Error):
        client.infer("model", {"in": models.X}, version=1)
    counts = {
        (s.labels["version"], s.labels["status"]): s.value
        for s in scrape(server)
        if s.name == "flatserve_requests_total" and s.labels["method"] == "InferenceRequest"
    }
    assert counts == {("2", "OK"): 2, ("3", "OK"): 3, ("", "NOT_FOUND"): 1}


def test_calls_to_a_graph_that_failed_to_load_count_under_its_name(start, tmp_path):
    (tmp_path / "bad/1").mkdir(parents=True)
    (tmp_path / "bad/1/model.fb").write_bytes(b"junk")
    server, client = start(sources=Sources(repositories=[tmp_path]))
    with pytest.raises(flatgraph.Error, match="could not be loaded"):
        client.infer("bad")
    assert value(scrape(server), "requests_total", graph="bad", version="", status="NOT_FOUND") == 1


def test_only_the_busiest_graphs_of_late_have_histograms(start, monkeypatch):
    server, client = start(limits=Limits(max_graph_series=1))

    def after(name, requests):
        for _ in range(requests):
            client.infer(name, {"in": models.X})
        samples = scrape(server)
        assert value(samples, "requests_total", graph=name, method="InferenceRequest") == requests
        return {
            s.labels["graph"] for s in samples if s.name.endswith("compute_duration_seconds_sum")
        }

    for name in "abc":
        client.register(models.trained(), name)
    assert (after("a", 9), after("b", 3)) == ({"a"}, {"a"})
    monkeypatch.setattr("flatserve.observability.metrics.page._HALF_LIFE_SECONDS", 1e-6)
    assert after("c", 1) == {"c"}


def test_failed_requests_are_logged_at_a_bounded_rate_and_without_their_values(
    client, caplog, monkeypatch
):
    monkeypatch.setattr(logs, "_LINES_A_SECOND", 0)
    client.register(parsed(LOOK_UP), "g")

    def fail():
        with pytest.raises(flatgraph.InvalidArgumentError, match="987654"):
            client.infer("g", {"i": [987654]})
        return [record.fields for record in caplog.records if record.msg == "a request failed"]

    first, *others = [fail() for _ in range(50)][-1]
    assert (len(others), "987654" in str(first)) == (19, False)
    assert (first["graph"], first["version"], first["status"]) == ("g", "1", "INVALID_ARGUMENT")
    assert "Gather" in first["error"]
    monkeypatch.setattr(logs, "_LINES_A_SECOND", 1e9)
    assert fail()[-1]["left_out"] == 30
