"""The benchmark's figures count only right answers."""

import numpy as np
import pytest

from benchmarks.serving import STREAM, UNARY, write_mlp
from benchmarks.serving_load import Exchange, Target, WrongReplyError, apply_load
from flatgraph.formats.samediff.messages import write_request
from flatserve.graphs.sources import Sources
from flatserve.server import Server
from tests.support.watching import metric


@pytest.mark.parametrize(
    ("method", "manner"), [(UNARY, ()), (STREAM, (True,)), (STREAM, (True, True))]
)
def test_it_counts_what_the_server_counts_and_refuses_wrong_replies(tmp_path, method, manner):
    cases = write_mlp(tmp_path)
    with Server("127.0.0.1", 0, 0, sources=Sources(files={"mlp": tmp_path / "mlp.fb"})) as server:

        def load(graph, change):
            exchanges = [
                Exchange(write_request(graph, {"in": x}, (), False), change(y)) for x, y in cases
            ]
            return apply_load(Target(server.address, method, exchanges, *manner), 6, 0.1)

        answered = len(load("mlp", np.copy).latencies)
        labels = {"graph": "mlp", "method": method.split("/")[-1], "status": "OK"}
        counted = metric(server, "requests_total", **labels)
        assert counted == answered >= 6
        for graph, change in (("mlp", np.flip), ("absent", np.copy)):
            with pytest.raises(WrongReplyError):
                load(graph, change)
