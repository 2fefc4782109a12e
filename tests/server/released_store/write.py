"""Has the release at commit 2437bbd write store.tar.xz, and records its answers in answers.json.

    PYTHONPATH=RELEASE/engine:RELEASE/server python tests/server/released_store/write.py

RELEASE is a checkout of that commit. Never run it with later code: the test would prove nothing.
"""

import http.client
import json
import re
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import flatgraph
import flatserve

HERE = Path(__file__).parent
X = np.array([[1, 2, 3], [-4, 5, -6]], np.float32)
W = np.array([[0.5, -1, 0.25], [2, 0.125, -0.5], [-0.75, 1, 1.5]], np.float32)

GRAPH_DEF = b"""
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "hidden" op: "Square" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
node {
  name: "out" op: "Sub" input: "hidden" input: "x" attr { key: "T" value { type: DT_FLOAT } }
}
"""


def samediff(scale):
    builder = flatgraph.GraphBuilder()
    x = builder.placeholder("x", "float32", (-1, 3))
    hidden = builder.op("matmul", x, builder.variable("w", W * scale), name="hidden")
    return builder.to_bytes([builder.op("relu", hidden, name="out")])


def control_flow():
    builder = flatgraph.GraphBuilder()
    x, w = builder.placeholder("x", "float32", (-1, 3)), builder.variable("w", W)
    _, y = builder.while_loop(
        lambda i, y: i < 3, lambda i, y: (i + 1, y @ w), [0, x], ["count", "hidden"]
    )
    is_positive = builder.op("reduce_sum", y) > 0
    return builder.to_bytes(builder.cond(is_positive, lambda: y + 1, lambda: -y, names=["out"]))


def onnx():
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["hidden"]),
        helper.make_node("Abs", ["hidden"], ["out"]),
    ]
    x, out = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["n", 3]) for n in ("x", "out"))
    graph = helper.make_graph(nodes, "dense", [x], [out], [numpy_helper.from_array(W, "w")])
    opsets = [helper.make_opsetid("", 21)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def make_changes(client):
    client.register(control_flow(), "control-flow", id=-7)
    client.register(onnx(), "onnx", outputs=["hidden", "out"])
    client.register(GRAPH_DEF, "tensorflow")
    client.register(samediff(1), "sealed", id=2**40, seal=True)
    client.register(samediff(2), "modèle-模型")
    client.register(samediff(3), "replaced", id=3, outputs=["hidden"])
    client.replace(samediff(4), "replaced")
    client.replace(samediff(5), "replaced")
    client.register(samediff(6), "forgotten", id=4)
    client.forget("forgotten")
    client.register(samediff(7), "unloaded")


def record(client, graph):
    # The two inputs take different branches of the graph with control flow.
    calls = [(x, client.infer(graph.name, {"x": x})) for x in (X, -X)]
    return {
        "id": graph.id,
        "version": graph.version,
        "sealed": graph.sealed,
        "outputs": [output.name for output in graph.outputs],
        "calls": [
            {"x": x.tolist(), "answer": {name: y.tolist() for name, y in result.items()}}
            for x, result in calls
        ],
    }


def unload(http_address, name):
    """That leaves a mark in running/, which must not outlast the server."""
    with closing(http.client.HTTPConnection(http_address)) as connection:
        connection.request("POST", f"/v2/repository/models/{name}/unload")
        assert connection.getresponse().status == 200


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(store):
    command = [sys.executable, "-m", "flatserve", "serve", "--store", store]
    command += "--port", "0", "--http-port", "0"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            banner = r"Listening on (\S+); metrics at http://([^/]+)"
            address, http_address = re.match(banner, server.stdout.readline()).groups()
            with flatserve.Client(address) as client:
                make_changes(client)
                answers = {graph.name: record(client, graph) for graph in client.list()}
            unload(http_address, "unloaded")
        finally:
            server.kill()
    lines = (f" {json.dumps(name)}: {json.dumps(facts)}" for name, facts in answers.items())
    (HERE / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    with tarfile.open(HERE / "store.tar.xz", "w:xz") as archive:
        archive.add(store, "store", filter=without_owner)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "store"))
