from concurrent.futures import ThreadPoolExecutor

import prometheus_client as stock

from flatserve.observability.metrics.tallies import Counter, Histogram

BUCKETS = (5e-05, 0.5, 1, 25)
VALUES = (0, 0.25, 0.5, 1, 1.5, 25, 26)


def exposition(*families):
    registry = stock.CollectorRegistry()
    for family in families:
        registry.register(family)
    lines = stock.generate_latest(registry).decode().splitlines()
    return [line for line in lines if "_created" not in line]


def test_threads_count_exactly_and_read_as_the_stock_client_does():
    ours = Counter("calls", "Calls.", ("graph",)), Histogram("time", "Time.", ("graph",), BUCKETS)
    theirs = (
        stock.Counter("calls", "Calls.", ("graph",), registry=None),
        stock.Histogram("time", "Time.", ("graph",), registry=None, buckets=BUCKETS),
    )

    def record(families):
        for value in VALUES * 500:
            families[0].labels("a").inc()
            families[1].labels("a").observe(value)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(record, [ours, theirs] * 8))
    assert exposition(*ours) == exposition(*theirs)
    assert 'calls_total{graph="a"} 28000.0' in exposition(*ours)
