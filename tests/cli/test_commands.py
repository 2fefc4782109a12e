import json

import numpy as np
import pytest
from click.testing import CliRunner

import flatgraph
from flatserve import Client
from flatserve.cli import main
from tests.support import models, stock
from tests.support.processes import serving

SEVEN = models.DIGITS.with_name("seven.csv")


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.fb").write_bytes(models.trained())
    np.save("x.npy", models.X)

    def invoke(*arguments, status=0):
        environment = {"FLATSERVE_SERVER": server.address}
        result = CliRunner().invoke(
            main, map(str, arguments), env=environment, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result.output

    return invoke


def test_the_example_reads_a_seven(run):
    run("register", models.DIGITS)
    output = run("infer", "digits", f"image={SEVEN}", "--timings")
    assert output.startswith("digit: int64[1]\n[7]\n")
    assert "bias0, hidden" in output


def test_an_unloaded_graph_is_not_listed_as_failed(run, server):
    run("register", "model.fb")
    server.changes.unload("model")
    output = run("list")
    assert (output.count("unloaded"), "failed" in output) == (1, False)


def test_register_list_and_forget(run):
    assert "no graphs" in run("list")
    run("register", "model.fb", "--name", "[bold]m", "--id", 4, "--outputs", "logits, out")
    assert "already" in run("register", "model.fb", "--name", "[bold]m", status=5)
    assert "version 2" in run("register", "model.fb", "--name", "[bold]m", "--replace")
    assert run("list").splitlines()[1].split()[:4] == ["[bold]m", "4", "2", "in"]
    assert [v["name"] for v in json.loads(run("list", "--json"))[0]["outputs"]] == ["logits", "out"]
    run("forget", "[bold]m")
    assert "no graph named" in run("forget", "[bold]m", status=4)


def test_each_kind_of_input_file(run, tmp_path):
    run("register", "model.fb")
    np.savez("named.npz", **{"in": models.X, "w": models.W})
    np.savez("lone.npz", models.X)
    np.savetxt("X.CSV", models.X, delimiter=",")
    (tmp_path / "x.json").write_text(json.dumps(models.X.tolist()), "utf-16")
    (tmp_path / "a=b.json").write_text(json.dumps({"in": models.X.tolist()}), "utf-8-sig")
    arguments = "in=x.npy x.npy named.npz in=named.npz in=lone.npz in=X.CSV in=x.json a=b.json"
    for argument in arguments.split():
        printed = json.loads(run("infer", "model", argument, "--json"))
        assert printed == {"outputs": {"out": models.predicted().tolist()}}


def test_saving(run, tmp_path):
    run("register", "model.fb")
    readers = {
        "npy": np.load,
        "npz": lambda path: dict(np.load(path))["out"],
        "csv": lambda path: np.loadtxt(path, delimiter=","),
        "json": lambda path: json.loads(path.read_text())["out"],
    }
    for suffix, read in readers.items():
        run("infer", "model", "x.npy", "--save", f"out.{suffix}")
        np.testing.assert_array_equal(read(tmp_path / f"out.{suffix}"), models.predicted())


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("infer model", 1, 'no value was given for "in"'),
        ("infer modle x.npy", 4, '(loaded: "model")'),
        ("infer model in=absent.npy", 1, "No such file"),
        ("infer model in=model.fb", 1, "not .npy, .npz"),
        ("infer model x.npy in=x.npy", 2, "given twice"),
        ("infer model x.npy -o out,logits --save o.npy", 1, "holds one array"),
        ("infer model x.npy --save o.txt", 2, ".npz"),
        ("inspect x.npy", 1, 'or LightGBM: it begins with b"\\x93NUMPY'),
        ("serve x.npy", 1, "x.npy: not a valid FlatGraph"),
        ("serve model.fb --id seven", 2, "seven"),
        ("serve model.fb x.npy --outputs out", 2, "graph's name"),
    ],
)
def test_a_mistake_gets_a_message(run, arguments, status, cause):
    run("register", "model.fb")
    assert cause in run(*arguments.split(), status=status)


def test_inspect_lists_every_missing_op_as_text(run, tmp_path):
    x = stock.variable(1, "x\x1b[2J", kind=stock.PLACEHOLDER, shape=(-1, 4))
    nodes = [stock.node(2, "a", "first_odd", [1]), stock.node(3, "b", "second_odd", [2])]
    (tmp_path / "odd.fb").write_bytes(stock.encode(stock.graph([x], nodes)))
    output = run("inspect", "odd.fb")
    assert "Unsupported ops: first_odd, second_odd" in output
    assert r'"x\u001b[2J"  float32[-1, 4]' in output
    assert json.loads(run("inspect", "model.fb", "--json"))["weight_bytes"] == 36


def test_a_node_whose_arguments_cannot_be_read_is_named(run, tmp_path):
    builder = flatgraph.GraphBuilder()
    builder.op("cast", builder.placeholder("x", "float32", (-1, 4)), name="widen")
    builder.save(tmp_path / "cast.fb")
    cause = """the result's type is missing" (at "widen")"""
    assert cause in run("inspect", "cast.fb")
    assert cause in json.loads(run("inspect", "cast.fb", "--json"))["not_served"]
    assert cause in run("register", "cast.fb", status=1)


def test_inspect_names_the_node_that_prevents_batching(run, tmp_path):
    builder = flatgraph.GraphBuilder()
    x = builder.placeholder("x", "float32", (-1, 4))
    mean = builder.op("reduce_mean", x, dimensions=[0], name="mean")
    (tmp_path / "centred.fb").write_bytes(builder.to_bytes([x - mean]))
    obstacle = 'node "mean" (reduce_mean): it mixes the rows of a batch'
    assert f"Not batched: {obstacle}" in run("inspect", "centred.fb")
    assert json.loads(run("inspect", "centred.fb", "--json"))["not_batched"] == obstacle
    assert "Requests can be batched." in run("inspect", str(models.DIGITS))


def test_serve_takes_paths_a_file_and_the_environment(tmp_path):
    path = tmp_path / "model.fb"
    path.write_bytes(models.trained(id=99))
    arguments = models.DIGITS, "-f", path, "--id", "digits=3"
    with (
        serving(*arguments, FLATSERVE_OUTPUTS="model=logits") as address,
        Client(address) as client,
    ):
        assert [(graph.name, graph.id) for graph in client.list()] == [("digits", 3), ("model", 0)]
        assert list(client.infer(0, {"in": models.X})) == ["logits"]
        with pytest.raises(flatgraph.InvalidArgumentError):
            client.infer(3)


def test_changes_print_json(run):
    assert json.loads(run("register", "model.fb", "--json")) == json.loads(run("list", "--json"))[0]
    assert (
        json.loads(run("infer", "model", "x.npy", "--save", "o.npz", "--json"))["saved"] == "o.npz"
    )
    assert json.loads(run("forget", "model", "--json")) == {"forgot": "model"}


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("float32", [1.5, "NaN", "Infinity", "-Infinity"]),
        ("bfloat16", [[1.5, "NaN"], [-2.0, "-Infinity"]]),
        ("float64", "NaN"),
        ("uint64", [2**64 - 1, 0]),
        ("bool", [True, False]),
        ("string", ["NaN", "größe\0", {"b64": "/wA="}]),
    ],
)
def test_json_is_strict_and_can_be_read_back(run, tmp_path, dtype, values):
    builder = flatgraph.GraphBuilder()
    y = builder.op("identity", builder.placeholder("x", dtype), name="y")
    (tmp_path / "same.fb").write_bytes(builder.to_bytes([y]))
    (tmp_path / "x.json").write_text(json.dumps(values))
    run("register", "same.fb")
    run("infer", "same", "x.json", "--save", "y.json")
    assert json.loads((tmp_path / "y.json").read_text()) == {"y": values}
    assert json.loads(run("infer", "same", "x=y.json", "--json")) == {"outputs": {"y": values}}


def test_an_input_from_a_pipe(run, server):
    run("register", models.DIGITS)
    line = ["infer", "digits", "-", "-s", server.address]
    assert "[7]" in CliRunner().invoke(main, line, input=SEVEN.read_text()).output
