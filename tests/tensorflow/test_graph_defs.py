"""What the importer makes of a GraphDef's structure. The graphs are written in text."""

import itertools

import numpy as np
import pytest

import flatgraph
from flatgraph import InvalidArgumentError, LimitExceededError, UnsupportedError
from flatgraph.compose import spans
from flatgraph.formats.tensorflow import messages


def node(name, op, *inputs, field="node", **attributes):
    parts = [f'name: "{name}" op: "{op}"', *(f'input: "{x}"' for x in inputs)]
    parts += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items()]
    return f"{field} {{ {' '.join(parts)} }}\n"


def inner(*arguments, **attributes):
    return node(*arguments, field="node_def", **attributes)


def const(name, values="float_val: 2", dtype="FLOAT"):
    return node(name, "Const", value=f"tensor {{ dtype: DT_{dtype} {values} }}")


def placeholder(name, dtype="FLOAT"):
    return node(name, "Placeholder", dtype=f"type: DT_{dtype}")


def function(name, result, *nodes):
    signature = (
        f'signature {{ name: "{name}" input_arg {{ name: "a" }} output_arg {{ name: "r" }} }}'
    )
    return f'function {{ {signature} {"".join(nodes)} ret {{ key: "r" value: "{result}" }} }}'


def library(*functions):
    return f"library {{ {' '.join(functions)} }}"


def load(*parts, **limits):
    return flatgraph.load("".join(parts).encode(), **limits)


def run(graph, inputs, outputs=None, backend="reference"):
    result = flatgraph.Executor(graph, 2, backend).run(inputs, outputs)
    return {name: value.tolist() for name, value in result.items()}


X = placeholder("x")
DOUBLE = X + const("two") + node("y", "Mul", "x", "two")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_in_any_encoding(encoding):
    graph = flatgraph.load(f"# é {{\n{DOUBLE}versions {{ producer: 27 }}".encode(encoding))
    assert run(graph, {"x": 3}) == {"y": 6}


def test_only_fields_that_cannot_matter_are_skipped(monkeypatch):
    hints = 'experimental_type { type_id: TFT_PRODUCT args < s: "}" > } # }\n'
    graph = load(X, f'node {{ name: "debug_info {{" {hints} op: "Neg" input: "x" }}')
    assert run(graph, {"x": 3}) == {"debug_info {": -3}
    with pytest.raises(InvalidArgumentError, match="float_vals"):
        load(const("c", "float_vals: 2"))
    monkeypatch.setattr(messages, "MOST_TEXT_BYTES", 100)
    with pytest.raises(LimitExceededError, match="save it in binary"):
        load(DOUBLE)


@pytest.mark.parametrize("backend", ["reference", "jit"])
def test_a_name_may_end_in_0(backend):
    graph = load(DOUBLE)
    found = run(graph, {"x:0": 3, "two:0": 5}, ["y:0", "y", "x:0"], backend)
    assert found == {"y:0": 15, "y": 15, "x:0": 3}
    with pytest.raises(InvalidArgumentError, match="under two names"):
        run(graph, {"x": 1, "x:0": 2})


def test_default_outputs_leave_out_housekeeping():
    graph = load(
        DOUBLE,
        placeholder("unused"),
        placeholder("flag", "BOOL"),
        node("check", "Assert", "flag", "x"),
        node("init", "NoOp"),
        node("two/read", "Identity", "two"),
        const("file", 'string_val: "model"', "STRING"),
        node("save", "SaveV2", "file", "two"),
        node("saved", "Identity", "file", "^save"),
        node("norm", "FusedBatchNormV3", "x", "two", "two", "two", "two"),
        node("parts", "Unpack", "x", num="i: 2"),
    )
    assert (graph.inputs, graph.outputs) == (("x",), ("y", "norm", "parts", "parts:1"))


def test_a_placeholders_default_makes_it_optional():
    graph = load(const("two"), node("k", "PlaceholderWithDefault", "two"), node("y", "Neg", "k"))
    assert graph.inputs == ("k",)
    assert (run(graph, {}), run(graph, {"k": 5})) == ({"y": -2}, {"y": -5})


def test_what_we_lack_blocks_only_what_needs_it():
    graph = load(
        DOUBLE,
        node("odd", "Novel", "x"),
        node("text", "ReadFile", "x"),
        node("code", "PyFunc", "x"),
        const("c", "int_val: 1", "QINT8"),
        placeholder("p", "COMPLEX64"),
        node("v", "VariableV2"),
        node("all", "AddN", "odd:2", "text", "code", "c", "p", "v"),
    )
    assert run(graph, {"x": 3}, ["y"]) == {"y": 6}
    with pytest.raises(UnsupportedError, match=r'"Novel" \(at "odd"\)'):
        run(graph, {"x": 3}, ["odd:1"])
    with pytest.raises(UnsupportedError) as refusal:
        run(graph, {"x": 3}, ["all"])
    for part in "Novel", "touches files", "runs code", "Const of qint8", "freeze the graph":
        assert part in str(refusal.value)


@pytest.mark.parametrize("probes", [64, 1])
def test_many_words_are_found_as_few_are(probes, rng, monkeypatch):
    """They are then spans of one text, with an index that gives up after so many collisions."""
    monkeypatch.setattr(spans, "_MOST_PROBES", probes)
    words = [
        "".join(rng.choice(np.array([*"ab\0é"], object), size)) for size in rng.integers(1, 26, 600)
    ]
    keys = [*words[:300], "", words[0]]
    listed = " ".join(f'string_val: "{key}"'.replace("\0", "\\000") for key in keys)
    numbers = " ".join(f"int64_val: {number}" for number in range(len(keys)))
    shape = f"tensor_shape {{ dim {{ size: {len(keys)} }} }}"
    graph = load(
        placeholder("text", "STRING") + node("table", "HashTableV2"),
        const("keys", f"{listed} {shape}", "STRING") + const("ids", f"{numbers} {shape}", "INT64"),
        const("space", 'string_val: ""', "STRING") + const("other", "int64_val: -7", "INT64"),
        node("fill", "InitializeTableV2", "table", "keys", "ids"),
        node("split", "StringSplitV2", "text", "space"),
        node("found", "LookupTableFindV2", "table", "split:1", "other"),
    )
    ids = {key: number for number, key in enumerate(keys)}
    for some in words, words[:3]:
        found = run(graph, {"text": [" ".join(some[:9]), "", "\n".join(some[9:])]}, ["found"])
        assert found["found"] == [ids.get(word, -7) for word in some]


def test_words_cross_stages_whether_or_not_those_read_them():
    settings = dict.fromkeys(["left_pad", "right_pad"], 's: ""') | {"separator": 's: "+"'}
    settings |= {"ngram_widths": "list { i: 2 }", "pad_width": "i: 0"}
    settings |= {"preserve_short_sequences": "b: false"}
    graph = load(
        placeholder("text", "STRING") + const("space", 'string_val: ""', "STRING"),
        const("first", "int64_val: 0", "INT64"),
        const("ends", "int64_val: [0, 1] tensor_shape { dim { size: 2 } }", "INT64"),
        node("split", "StringSplitV2", "text", "space"),
        node("splits", "Mul", "split:2", "ends"),
        node("pairs", "StringNGrams", "split:1", "splits", **settings),
        node("head", "GatherV2", "split:1", "first", "first"),
    )
    words, executor = [f"w{n}é" for n in range(900)], flatgraph.Executor(graph)
    expected = {"pairs": [f"{a}+{b}" for a, b in itertools.pairwise(words)], "head": "w0é"}
    for wanted in ["pairs"], ["pairs", "head"]:
        result = executor.run({"text": [" ".join(words)]}, wanted)
        assert [result[name].tolist() for name in wanted] == [expected[name] for name in wanted]


def test_no_rule_for_real_numbers_gets_complex_ones():
    graph = load(
        const("c", "scomplex_val: 3 scomplex_val: 4 tensor_shape { dim { size: 3 } }", "COMPLEX64"),
        node("length", "ComplexAbs", "c"),
        node("root", "Sqrt", "c", T="type: DT_COMPLEX64"),
    )
    assert run(graph, {}, ["c", "length"]) == {"c": [[3, 4]] * 3, "length": [5] * 3}
    with pytest.raises(UnsupportedError, match="Sqrt of complex64"):
        run(graph, {}, ["root"])


@pytest.mark.parametrize("backend", ["reference", "jit"])
def test_an_assertion_that_a_merge_waits_for_fires_only_in_its_branch(backend):
    graph = load(
        X + placeholder("p", "BOOL") + placeholder("ok", "BOOL"),
        node("switch", "RefSwitch", "x", "p"),
        node("check", "Assert", "ok", "switch:1"),
        node("y", "RefMerge", "switch", "switch:1", "^check"),
    )
    for p, ok in (False, False), (True, True):
        assert run(graph, {"x": 3, "p": p, "ok": ok}, None, backend) == {"y": 3}
    with pytest.raises(InvalidArgumentError, match=r'assertion failed: "3\.0"'):
        run(graph, {"x": 3, "p": True, "ok": False}, None, backend)


def test_a_function_takes_attributes_from_its_caller_and_its_constants_are_weights():
    half = inner("half", "Const", value="tensor { dtype: DT_FLOAT float_val: 0.5 }")
    leak = inner("leak", "LeakyRelu", "a", alpha='placeholder: "slope"')
    scale = inner("scaled", "Mul", "leak:activations:0", "half:output:0")
    graph = load(
        X + node("y", "f", "x", slope="f: 0.25") + node("z", "f", "y", slope="f: 2"),
        library(function("f", "scaled:z:0", half, leak, scale)),
    )
    assert run(graph, {"x": -8}, ["leak", "z/leak", "z"]) == {"leak": -2, "z/leak": -2, "z": -1}
    assert run(graph, {"x": -8, "half": 1}) == {"z": -2}


def test_recursion_is_refused_and_calls_that_multiply_stop_at_the_limit():
    graph = load(DOUBLE, node("z", "f", "x"), library(function("f", "g:r:0", inner("g", "f", "a"))))
    assert run(graph, {"x": 1}, ["y"]) == {"y": 2}
    with pytest.raises(UnsupportedError, match="calls itself"):
        run(graph, {"x": 1}, ["z"])
    doubling = [
        function(f"f{n}", "q:r:0", inner("p", f"f{n + 1}", "a"), inner("q", f"f{n + 1}", "p:r:0"))
        for n in range(30)
    ]
    with pytest.raises(LimitExceededError, match="node limit"):
        load(X, node("y", "f0", "x"), library(*doubling, function("f30", "a")), node_limit=1000)


def test_a_short_list_of_values_repeats_its_last():
    graph = load(const("c", "tensor_shape { dim { size: 3 } } half_val: [0, 15360]", "HALF"))
    np.testing.assert_array_equal(run(graph, {})["c"], [0, 1, 1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (X + X, "two nodes have the name"),
        (node("y", "Neg", "z"), "not in the graph"),
        (X + node("y", "Neg", "x:one"), "names no output"),
        (X + node("y", "Neg", "x:1"), "has no output 1"),
        (node("y", "Identity", "y"), "cycle"),
        (X + node("y", "Switch", "x"), "takes 2 inputs"),
        (node("y", "Merge"), "no inputs"),
        (node("y", "Const"), "no value"),
        (const("c", 'tensor_content: "abc"'), "its data is not"),
        (X + node("y", "If", "x"), "not in the graph"),
        (X + node("y", "Case", "x"), "no branches"),
        (X + node("y", "f", "x", "x") + library(function("f", "a")), "gives 2 inputs"),
        (X + node("y", "f", "x") + library(function("f", "b")), "not in the graph"),
        ("node { attr { value { func { " * 400, "not a valid"),
        ("versions { producer: 1 }", "no nodes"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_graph_is_refused(text, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        load(text)


def tensor_array_read(flow, *awaited):
    """Element 0 of an array, after `first` has written x there and `second` to element 1."""
    of_floats = {"dtype": "type: DT_FLOAT"}
    return load(
        X,
        *(const(f"n{n}", f"int_val: {n}", "INT32") for n in range(3)),
        node("array", "TensorArrayV3", "n2", element_shape="shape {}", **of_floats),
        node("first", "TensorArrayWriteV3", "array", "n0", "x", "array:1"),
        node("copy", "Identity", "first"),
        node("second", "TensorArrayWriteV3", "array", "n1", "x", "copy"),
        node("fork", "TensorArrayWriteV3", "array", "n1", "x", "array:1"),
        node("group", "NoOp", "^first"),
        node("y", "TensorArrayReadV3", "array", "n0", flow, *awaited, **of_floats),
    )


@pytest.mark.parametrize("awaited", ["^first", "^copy", "^group", "^second"])
def test_a_tensor_array_read_never_misses_a_write_that_it_waits_for(awaited):
    for flow in ("array:1", "first", "copy", "second"):
        assert run(tensor_array_read(flow, awaited), {"x": 3}, ["y"]) == {"y": 3}
    with pytest.raises(UnsupportedError, match="do not follow one another"):
        run(tensor_array_read("fork", awaited), {"x": 3}, ["y"])


def test_an_integer_has_no_negative_power(backend):
    graph = load(placeholder("x", "INT32"), node("y", "Pow", "x", "x"))
    assert run(graph, {"x": [0, 3]}, backend=backend) == {"y": [1, 27]}
    with pytest.raises(InvalidArgumentError, match=r'"y".*negative power -2'):
        run(graph, {"x": [3, -2]}, backend=backend)


def test_sparse_to_dense_refuses_a_repeated_index_unless_told_not_to(backend):
    def dense(indices, **attributes):
        graph = load(
            placeholder("i", "INT32"),
            const("shape", "tensor_shape { dim { size: 1 } } int_val: 3", "INT32"),
            const("zero", "int_val: 0", "INT32"),
            node("y", "SparseToDense", "i", "shape", "i", "zero", **attributes),
        )
        return run(graph, {"i": indices}, backend=backend)["y"]

    assert dense([2, 1]) == dense([1, 2, 2], validate_indices="b: false") == [0, 1, 2]
    with pytest.raises(InvalidArgumentError, match="an index is repeated"):
        dense([1, 2, 2])
