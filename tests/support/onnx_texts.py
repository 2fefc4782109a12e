"""Small ONNX models with control flow and functions, in ONNX's text syntax, and their inputs."""

import numpy as np
import onnx

X = np.linspace(-1, 1, 12, dtype="f4").reshape(4, 3)
CUBE = np.linspace(-1, 1, 24, dtype="f4").reshape(2, 4, 3)


def parsed(text, opset=21):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(header + text).SerializeToString()


def function(signature, nodes, opset=21, overload=""):
    return f"""
    <domain: "local", overload: "{overload}", opset_import: ["": {opset}, "local": 1]>
    {signature} {{ {nodes} }}"""


def counting_loop(operands, stop="again = Identity(going)"):
    return parsed(f"""
    g (float[4, 3] x, int64 n, bool go) => (float[3] total, float[?, 3] sums, int64[?] iterations)
    <int64 four = {{4}}, int64 huge = {{9223372036854775807}}, int64 one = {{1}},
     bool yes = {{1}}, float[3] zeros = {{0, 0, 0}}> {{
        total, sums, iterations = Loop({operands}, zeros)
        <body = step (int64 i, bool going, float[3] s)
            => (bool again, float[3] next, float[3] seen, int64 iteration) {{
            row = Gather(x, i)
            next = Add(s, row)
            seen = Identity(next)
            iteration = Add(i, one)
            {stop}
        }}>
    }}""")


def scalar_loop(count):
    return parsed(f"""
    g (float x, int64 n) => (float y) <int64 many = {{10000}}, bool yes = {{1}}> {{
        y = Loop({count}, yes, x) <body = step (int64 i, bool go, float s) => (bool on, float t) {{
            half = Constant <value_float = 0.5> ()
            scaled = Mul(s, half)
            number = Cast <to = 1> (i)
            t = Add(scaled, number)
            on = Identity(go)
        }}>
    }}""")


def scan(attributes, opset=21):
    return parsed(
        f"""
    g (float[3] start, float[?, ?] a, float[4, 3] b) => (float[3] end, float[?, ?] ys) {{
        end, ys = Scan(start, a, b) <num_scan_inputs = 2, {attributes}
            body = step (float[3] s, float[3] u, float[3] v) => (float[3] t, float[3] y) {{
            product = Mul(s, u)
            t = Add(product, v)
            y = Tanh(t)
        }}>
    }}""",
        opset,
    )


BATCHED_SCAN = parsed(
    """
g (int64[2] lengths, float[2, 3] start, float[2, 4, 3] a) => (float[2, 3] end, float[2, 4, 3] ys) {
    end, ys = Scan(lengths, start, a) <num_scan_inputs = 1, directions = [1],
        body = step (float[3] s, float[3] u) => (float[3] t, float[3] y) {
        t = Add(s, u)
        y = Tanh(t)
    }>
}""",
    8,
)

BRANCHES = parsed("""
g (float[4, 3] x, bool p, bool q) => (float[?, 3] y) <float two = {2}> {
    doubled = Mul(x, two)
    y = If(p) <
        then_branch = a () => (float[?, 3] inner) {
            inner = If(q) <
                then_branch = c () => (float[?, 3] r) { r = Add(doubled, x) },
                else_branch = d () => (float[?, 3] r) { r = Concat <axis = 0> (x, doubled) }>
        },
        else_branch = b () => (float[?, 3] r) <float three = {3}> { r = Mul(x, three) }>
}""")

NESTED_LOOPS = parsed("""
g (float[4, 3] x) => (float[4, 3] y, float[3, 2, 4, 3] all) <int64 two = {2}, int64 three = {3}> {
    y, all = Loop(three, "", x) <body = outer (int64 i, bool c, float[4, 3] a)
        => (bool d, float[4, 3] b, float[2, 4, 3] some) {
        d = Identity(c)
        b, some = Loop(two, "", a) <body = inner (int64 j, bool e, float[4, 3] u)
            => (bool f, float[4, 3] v, float[4, 3] w) {
            f = Identity(e)
            v = Add(u, x)
            w = Mul(v, a)
        }>
    }>
}""")

GROWING = parsed("""
g (float[4, 3] x, int64 n) => (float[?, 3] joined, float[?, 3] prefixes)
<int64[1] zero = {0}, int64 one = {1}> {
    none = SequenceEmpty()
    joined, parts = Loop(n, "", x, none) <body = step (int64 i, bool c, float[?, 3] a,
        seq(float[?, 3]) s) => (bool d, float[?, 3] b, seq(float[?, 3]) t) {
        d = Identity(c)
        b = Concat <axis = 0> (a, x)
        count = Add(i, one)
        end = Unsqueeze(count, zero)
        prefix = Slice(x, zero, end)
        t = SequenceInsert(s, prefix)
    }>
    prefixes = ConcatFromSequence <axis = 0> (parts)
}""")

SEQUENCES = parsed("""
g (float[4, 3] x, int64 i) => (float[?] picked, float[?, ?] stacked, int64 count, float[4, ?] parts,
    float[?, ?] chunk) <int64 last = {-1}, int64 two = {2}, int64[2] sizes = {1, 2}> {
    rows = SplitToSequence <keepdims = 0> (x)
    picked = SequenceAt(rows, i)
    more = SequenceInsert(rows, picked, last)
    fewer = SequenceErase(more, i)
    least = SequenceErase(fewer)
    count = SequenceLength(least)
    stacked = ConcatFromSequence <axis = -1, new_axis = 1> (least)
    ragged = SplitToSequence <axis = 1> (x, sizes)
    mapped = SequenceMap(ragged, ragged, picked) <body = each (float[4, ?] a, float[4, ?] b,
        float[3] c) => (float[4, ?] r) {
        top = ReduceMax <keepdims = 0> (c)
        square = Mul(a, b)
        r = Add(square, top)
    }>
    parts = ConcatFromSequence <axis = 1> (mapped)
    chunks = SplitToSequence <axis = -1> (x, two)
    chunk = SequenceAt(chunks, last)
}""")

OPTIONALS = parsed("""
g (float[4, 3] x, bool p) => (bool has, float[4, 3] y) {
    maybe = If(p) <
        then_branch = a () => (optional(float[4, 3]) r) { r = Optional(x) },
        else_branch = b () => (optional(float[4, 3]) r) { r = Optional <type = float[4, 3]> () }>
    has = OptionalHasElement(maybe)
    y = If(has) <
        then_branch = c () => (float[4, 3] r) { r = OptionalGetElement(maybe) },
        else_branch = d () => (float[4, 3] r) { r = Neg(x) }>
}""")

FUNCTIONS = parsed(
    """
g (float[4, 3] x) => (float[4, 3] y, float[4, 3] z) {
    [first] y = local.Outer <slope = 0.25> (x)
    [second] z = local.Leak(x)
}"""
    + function(
        "Outer <slope> (a) => (b)",
        "[leak] c = local.Leak <slope: float = @slope> (a)\n [twice] b = Add(c, c)",
    )
    + function(
        "Leak <slope: float = 0.5> (a) => (b)", "[relu] b = LeakyRelu <alpha: float = @slope> (a)"
    )
)

_SCANNED = {"start": X[0], "a": X[::-1].copy(), "b": X}
_COUNTED = {"x": X, "n": np.array(3), "go": np.array(True)}

EXAMPLES = {
    "constant count": (counting_loop('four, ""'), _COUNTED),
    "fed count": (counting_loop("n, go"), _COUNTED),
    "no iterations": (counting_loop("n, go"), _COUNTED | {"n": np.array(0)}),
    "never begun": (counting_loop("four, go"), _COUNTED | {"go": np.array(False)}),
    "bounded": (counting_loop("four, yes", "again = Less(iteration, n)"), _COUNTED),
    "unbounded": (counting_loop("huge, yes", "again = Less(iteration, n)"), _COUNTED),
    "condition alone": (counting_loop('"", go', "again = Less(iteration, n)"), _COUNTED),
    "nested loops": (NESTED_LOOPS, {"x": X}),
    "growing": (GROWING, {"x": X, "n": np.array(3)}),
    "scan": (scan("", 9), _SCANNED),
    "scan backward": (
        scan("scan_input_directions = [0, 1], scan_output_directions = [1],"),
        _SCANNED,
    ),
    "scan across": (
        scan("scan_input_axes = [-1, 0], scan_output_axes = [-1],"),
        _SCANNED | {"a": X.T.copy()},
    ),
    "batched scan": (BATCHED_SCAN, {"lengths": np.array([4, 2]), "start": X[:2], "a": CUBE}),
    **{
        f"branches {p} {q}": (BRANCHES, {"x": X, "p": np.array(p), "q": np.array(q)})
        for p, q in ((True, True), (True, False), (False, True))
    },
    **{f"sequences {i}": (SEQUENCES, {"x": X, "i": np.array(i)}) for i in (1, -3)},
    **{f"optionals {p}": (OPTIONALS, {"x": X, "p": np.array(p)}) for p in (True, False)},
    "functions": (FUNCTIONS, {"x": X}),
}
