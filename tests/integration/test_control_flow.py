"""If, Loop, Scan, recurrent cells and sizes that depend on data, against ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness import assert_agrees, assert_near, parse_model, random_array, rejected
from harness.kept import KeptTensors

NUMBERS = {"zero": np.int64(0), "one": np.int64(1), "first": [0], "half": np.float32(0.5)}


def model(text, opset=21):
    return parse_model(text, NUMBERS, opset)


def cell(operator, gates, directions=1, units=5, outputs=("y", "h"), **attributes):
    """With every optional input. The sizes of `x`, and so the batch, are left open."""
    weights = {
        "w": random_array(directions, gates * units, 3, seed=1),
        "r": random_array(directions, gates * units, units, seed=2) / 2,
        "b": random_array(directions, 2 * gates * units, seed=3),
    }
    states = ["h0", "c0"] if operator == "LSTM" else ["h0"]
    if operator == "LSTM":
        weights["p"] = random_array(directions, 3 * units, seed=4)
    names = ["x", "w", "r", "b", "lengths", *states, *list(weights)[3:]]
    graph = helper.make_graph(
        [helper.make_node(operator, names, outputs, hidden_size=units, **attributes)],
        "cell",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["steps", "batch", 3])]
        + [helper.make_tensor_value_info("lengths", TensorProto.INT32, ["batch"])]
        + [helper.make_tensor_value_info(s, TensorProto.FLOAT, [directions, "batch", units]) for s in states],
        [helper.make_empty_tensor_value_info(name) for name in outputs if name],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


MODELS = {
    "counted": model("""(float[n] x) => (float[k] y, float[k] z) {
        twice = Add(x, x)  positive = Greater(twice, half)  ones = Cast<to=7>(positive)
        count = ReduceSum(ones)  y = Slice(twice, first, count)
        z = ConstantOfShape<value=float[1] {3}>(count) }"""),
    "by_shape": model("""(float[n] x) => (float[k] y) {
        n = Size(x)  single = Equal(n, one)
        y = If(single) <then_branch = a() => (float[k] t) { t = Concat<axis=0>(x, x) },
                        else_branch = b() => (float[k] e) <float w = {4}> { e = Mul(x, w) }> }"""),
    "by_data": model("""(float[n] x) => (float[k] y) {
        r = Relu(x)  sum = ReduceSum<keepdims=0>(x)  high = Greater(sum, half)
        y = If(high) <then_branch = a() => (float[k] t) { t = Concat<axis=0>(r, x) },
                      else_branch = b() => (float[k] e) { e = Neg(r) }> }"""),
    "halving": model("""(float[n] x, int64 most) => (float[n] y, float[t] sums) {
        go = Less(zero, one)  w = Mul(x, half)
        y, sums = Loop(most, go, x)
            <body = b(int64 i, bool c, float[n] s) => (bool on, float[n] next, float sum) {
            next = Mul(s, half)  both = Add(next, w)  sum = ReduceSum<keepdims=0>(both)
            top = ReduceMax<keepdims=0>(next)  on = Greater(top, half) }> }"""),
    "counting": model("""(float[n] x, int64 most) => (float[n] y, float[t, n] all) {
        y, all = Loop(most, "", x)
            <body = b(int64 i, bool c, float[n] s) => (bool on, float[n] next, float[n] row) {
            on = Identity(c)  f = Cast<to=1>(i)  next = Add(s, x)  row = Add(x, f) }> }"""),
    "growing": model("""(float[n] x, int64 most) => (float[k] y) {
        y = Loop(most, "", x) <body = b(int64 i, bool c, float[k] s) => (bool on, float[l] next) {
            on = Identity(c)  end = Unsqueeze(i, first)  head = Slice(x, first, end)
            next = Concat<axis=0>(s, head) }> }"""),
    "nested": model("""(float[n] x, int64 most) => (float[n] y) {
        y = Loop(most, "", x) <body = outer(int64 i, bool c, float[n] s) => (bool on, float[n] next) {
            on = Identity(c)  sum = ReduceSum<keepdims=0>(s)  high = Greater(sum, half)
            next = If(high) <then_branch = a() => (float[n] t) { t = Neg(s) },
                             else_branch = b() => (float[n] e) {
                e = Loop(i, "", s) <body = inner(int64 j, bool d, float[n] u) => (bool also, float[n] v) {
                    also = Identity(d)  v = Add(u, half) }> }> }> }"""),
    "ragged": model("""(float[n] x, int64 most) => (float[t, k] y) {
        y = Loop(most, "") <body = b(int64 i, bool c) => (bool on, float[k] head) {
            on = Identity(c)  end = Unsqueeze(i, first)  head = Slice(x, first, end) }> }"""),
    "scan": model("""(float[n] s0, float[n, t] a, float[t, n] b) => (float[n] s, float[n, t] y) {
        s, y = Scan(s0, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
                               scan_output_axes = [1], scan_output_directions = [1],
            body = step(float[n] p, float[n] u, float[n] v) => (float[n] q, float[n] row) {
                m = Mul(p, u)  q = Add(m, v)  row = Neg(q) }> }"""),
    "optional": model("""(float[n] x) => (float[n] y, bool has) {
        o = Optional(x)  has = OptionalHasElement(o)  y = OptionalGetElement(o) }"""),
    "sequences": model("""(float[3, n] x) => (float[n, k] y, float[l] z, int64 count) {
        twice = Add(x, x)  rows = SplitToSequence<keepdims=0>(twice)  fewer = SequenceErase(rows, one)
        top = SequenceAt(rows, zero)  at = NonZero(top)  size = Size(at)  real = Cast<to=1>(size)
        scaled = Mul(top, real)  more = SequenceInsert(fewer, scaled, zero)  same = Identity(more)
        y = ConcatFromSequence<axis=-1, new_axis=1>(same)
        pair = SequenceConstruct(top, scaled)  z = ConcatFromSequence<axis=0>(pair)
        none = SequenceEmpty()  single = SequenceInsert(none, top)  count = SequenceLength(single) }"""),
    "rnn": cell("RNN", 1, direction="reverse", activations=["LeakyRelu"], activation_alpha=[0.2], clip=1.5),
    "gru": cell("GRU", 3, outputs=("", "h")),
    "gru_linear": cell("GRU", 3, 2, direction="bidirectional", linear_before_reset=1),
    "lstm": cell(
        "LSTM",
        4,
        2,
        outputs=("y", "h", "c"),
        direction="bidirectional",
        activations=["HardSigmoid", "Tanh", "Softsign", "Sigmoid", "ScaledTanh", "Tanh"],
        activation_alpha=[0.3, 0.9],
        activation_beta=[0.4, 1.1],
    ),
    "lstm_coupled": cell("LSTM", 4, input_forget=1, clip=0.7),
}
FILES = {f"{name}.onnx": model for name, model in MODELS.items()}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module(FILES)


def check(daemon, name, **inputs):
    arrays = {key: np.asarray(value) for key, value in inputs.items()}
    assert_agrees(daemon.infer(name, arrays), MODELS[name], arrays, optimised=False)


def plans(daemon):
    return daemon.query("status")["plans_compiled"]


def floats(*values):
    return np.array(values, np.float32)


def check_cell(daemon, name, steps, lengths):
    inputs = {"x": random_array(steps, len(lengths), 3), "lengths": np.array(lengths, np.int32)}
    for seed, state in enumerate(MODELS[name].graph.input[2:]):
        directions, _, units = (dim.dim_value for dim in state.type.tensor_type.shape.dim)
        inputs[state.name] = random_array(directions, len(lengths), units, seed=seed + 5)
    check(daemon, name, **inputs)


def test_a_new_count_compiles_nothing(daemon):
    check(daemon, "counted", x=floats(1, 0, 1))
    before = plans(daemon)
    for length in 9, 40, 500:
        check(daemon, "counted", x=np.abs(random_array(length)))
    assert plans(daemon) == before
    check(daemon, "counted", x=floats(0, 0, 0))


def test_a_condition_on_shapes_needs_no_run(daemon):
    for x in floats(1), floats(1, 2, 3):
        before = plans(daemon)
        check(daemon, "by_shape", x=x)
        assert plans(daemon) == before + 1


def test_a_computed_condition_compiles_each_branch_once(daemon):
    before = plans(daemon)
    for x in floats(1, 2), floats(-5, 2), floats(3, -1, 4), floats(-3, 1, -4):
        check(daemon, "by_data", x=x)
    assert plans(daemon) == before + 3


def test_a_loop_ends_by_its_condition_or_its_count(daemon):
    for most in 100, 3:
        check(daemon, "halving", x=floats(300, 2, 5), most=most)


def test_a_long_loop_is_never_unrolled(daemon):
    check(daemon, "counting", x=floats(1, 2, 3), most=5)
    before = plans(daemon)
    check(daemon, "counting", x=np.arange(700, dtype=np.float32), most=4001)
    assert plans(daemon) == before
    outputs = daemon.infer("counting", {"x": floats(1, 2), "most": np.array(0)})
    assert (outputs["y"].tolist(), outputs["all"].shape) == ([1, 2], (0, 2))


@pytest.mark.long
@pytest.mark.parametrize("name", ["growing", "nested"])
def test_turns_that_differ(daemon, name):
    check(daemon, name, x=floats(1, 2, 3, 4, -1), most=9)
    before = plans(daemon)
    check(daemon, name, x=floats(1, 2, 3, 4, -1), most=30)
    assert plans(daemon) == before


def test_rows_must_keep_their_shape(daemon):
    with rejected("INVALID_ARGUMENT", "rows of one shape"):
        daemon.infer("ragged", {"x": floats(1, 2, 3), "most": np.array(3)})


@pytest.mark.parametrize("steps", [1, 6])
def test_scan(daemon, steps):
    check(daemon, "scan", s0=random_array(3), a=random_array(3, steps), b=random_array(steps, 3, seed=1))


def test_sequences_pass_over_a_cut(daemon):
    check(daemon, "sequences", x=random_array(3, 4).clip(0))


def test_inputs_and_outputs_may_be_kept(daemon):
    kept, x = KeptTensors(daemon), np.arange(700, dtype=np.float32)
    outputs = kept.call("counting", {"x": kept.put(x), "most": np.array(5)}, compute_keep=True)
    assert_near(kept.get(outputs["y"]), 6 * x)
    assert_near(kept.get(outputs["all"]), x + np.arange(5)[:, None])


@pytest.mark.long
def test_parts_may_be_pinned(serve):
    daemon = serve(FILES, devices=[{"backend": "cpu"}, {"backend": "cpu"}])
    inputs = {"x": floats(300, 2, 5), "most": np.array(100)}
    for pin in "w=cpu:1", "y=cpu:1":
        outputs = daemon.infer("halving", inputs, device="cpu:0", compute_place=pin)
        assert_agrees(outputs, MODELS["halving"], inputs)


def test_optional(daemon):
    check(daemon, "optional", x=floats(1, 2))


@pytest.mark.parametrize(
    "name",
    [
        "lstm",
        *(
            pytest.param(name, marks=pytest.mark.long)
            for name in ("rnn", "gru", "gru_linear", "lstm_coupled")
        ),
    ],
)
def test_cell(daemon, name):
    check_cell(daemon, name, 7, [7, 3, 0, 1])
    before = plans(daemon)
    check_cell(daemon, name, 12, [12, 11])
    assert plans(daemon) == before
    with rejected("INVALID_ARGUMENT", "out of range"):
        check_cell(daemon, name, 4, [4, 5])


@pytest.mark.long
@pytest.mark.parametrize("stand_in", ["mock", "opencl"])
def test_on_a_gpu(serve_on_gpu, stand_in):
    daemon = serve_on_gpu(stand_in, FILES)
    check(daemon, "counted", x=floats(1, 0, 1, 4))
    check(daemon, "counting", x=floats(1, 2, 3), most=50)
    check(daemon, "halving", x=floats(300, 2, 5), most=100)
    check_cell(daemon, "lstm", 7, [7, 3])


def test_requests_side_by_side_keep_their_own_sizes(daemon):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda seed: check(daemon, "by_data", x=random_array(6, seed=seed)), range(32)))


def test_bench_times_all_parts_and_explain_says_where_it_stops(daemon):
    arguments = ["counting", *daemon.input_arguments({"x": floats(1, 2, 3), "most": np.array(20)})]
    timed = daemon.query("bench", *arguments, "-n", 3)
    assert timed["runs"] == 3 and timed["launches"] > 20
    assert "first part" in daemon.computectl("explain", *arguments, "--stage", "graph").stdout


def test_an_endless_loop_ends_by_max_run_time(serve):
    endless = model("""(float[2] x) => (float[2] y) {
        y = Loop("", "", x) <body = b(int64 i, bool c, float[2] s) => (bool on, float[2] next) {
            on = Identity(c)  next = Neg(s) }> }""")
    daemon = serve({"endless.onnx": endless}, limits={"max_run_time": "200ms"})
    with rejected("DEADLINE_EXCEEDED", "max_run_time"):
        daemon.infer("endless", {"x": floats(1, 2)})


def test_subgraphs_are_checked_at_load(serve):
    def branching(node):
        return model(f"""(float[n] x, bool c) => (float[n] y) {{
            y = If(c) <then_branch = a() => (float[n] t) {{ t = Neg(x) }},
                       else_branch = b() => (float[n] e) {{ {node} }}>  late = Neg(x) }}""")

    carrying = model("""(float[n] x, bool c) => (int64 n) { none = SequenceEmpty()
        all = Loop(one, c, none) <body = b(int64 i, bool d, seq(float[n]) s) => (bool on, seq(float[n]) t) {
            on = Identity(d)  t = SequenceInsert(s, x) }>  n = SequenceLength(all) }""")
    broken = {
        "lacking": branching("e = Unheard(x)"),
        "early": branching("e = Neg(late)"),
        "carrying": carrying,
    }
    daemon = serve({f"{name}.onnx": each for name, each in broken.items()})
    inputs = {"x": floats(1), "c": np.array(True)}
    with rejected("UNIMPLEMENTED", "loops that carry sequences"):
        daemon.infer("carrying", inputs)
    with rejected("UNIMPLEMENTED", "operator Unheard"):
        daemon.infer("lacking", inputs)
    with rejected("INVALID_ARGUMENT", '"late" is read before it is made'):
        daemon.infer("early", inputs)
