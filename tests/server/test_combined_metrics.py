from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from flatserve.observability.metrics.combined import Combined


def page(requests=0, version="1", nodes=(), graphs=("g",), failing=0):
    def gauge(name, *labels):
        return GaugeMetricFamily(f"flatserve_{name}", "", labels=("graph", *labels))

    info, known = gauge("graph_info", "version"), gauge("graph_load_failing")
    memory = gauge("graph_memory_bytes")
    times = HistogramMetricFamily("flatserve_queue", "", labels=["graph"])
    by_node = CounterMetricFamily("flatserve_node_seconds", "", labels=["graph", "node"])
    for graph in graphs:
        info.add_metric([graph, version], 1)
        known.add_metric([graph], failing)
        memory.add_metric([graph], 100)
        times.add_metric([graph], [("1", 1), ("+Inf", requests)], requests / 2)
        for node, seconds in dict(nodes).items():
            by_node.add_metric([graph, node], seconds)
    loaded = GaugeMetricFamily("flatserve_graphs_loaded", "", len(graphs))
    return [loaded, info, known, memory, times, by_node]


def shown(combined, name):
    samples = (sample for family in combined.families() for sample in family.samples)
    return {" ".join(s.labels.values()): s.value for s in samples if s.name == f"flatserve_{name}"}


def test_amounts_are_summed_and_facts_are_not():
    combined = Combined(2)
    combined.update("a", page(3))
    combined.update("b", page(4, failing=1))
    assert shown(combined, "queue_bucket") == {"g 1": 2, "g +Inf": 7}
    assert shown(combined, "graph_memory_bytes") == {"g": 200}
    assert shown(combined, "graph_info") == {"g 1": 1}
    assert shown(combined, "graph_load_failing") == {"g": 1}
    assert shown(combined, "graphs_loaded") == {"": 1}


def test_a_dead_workers_counts_last_as_long_as_the_graph():
    combined = Combined(2)
    combined.update("a", page(3))
    combined.retire("a")
    assert (shown(combined, "queue_count"), shown(combined, "graph_memory_bytes")) == ({"g": 3}, {})
    combined.update("b", page(1))
    assert shown(combined, "queue_count") == {"g": 4}
    combined.update("b", page(graphs=()))
    assert shown(combined, "queue_count") == {}


def test_a_graph_forgotten_and_registered_between_scrapes_starts_again():
    combined = Combined(2)
    combined.update("a", page(3))
    combined.forget("g")
    combined.retire("a")
    combined.update("b", page(1))
    assert shown(combined, "queue_count") == {"g": 1}


def test_nodes_keep_their_cap_never_fall_and_go_with_their_version():
    combined = Combined(2)
    combined.update("a", page(nodes={"x": 5, "y": 1}))
    combined.update("b", page(nodes={"y": 9, "z": 2}))
    assert shown(combined, "node_seconds_total") == {"g x": 5, "g y": 10}
    combined.update("a", page(nodes={"x": 6, "z": 2}))
    combined.retire("a")
    assert shown(combined, "node_seconds_total") == {"g x": 6, "g y": 10}
    combined.update("c", page(version="2", nodes={"y": 1}))
    assert shown(combined, "node_seconds_total") == {"g y": 1}
