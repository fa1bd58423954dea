"""Guards, the check of numerics, and the names that a bad index is reported under."""

import numpy as np
import pytest

from harness import assert_agrees, assert_near, parse_model, random_array, rejected
from harness.batches import batched_answers, outputs_of, queue_up, runs_saved
from harness.gpus import BACKENDS, gpu_environment
from harness.kept import KeptTensors, call_request
from harness.networks import image_inputs, minilm, resnet18, token_inputs
from harness.team import Member, entries

GUARD = {"compute_guard": True}
NUMERICS = {"compute_check_numerics": True}
X = np.arange(1, 6, dtype=np.float32)


def op_with_kernels(name, signature, body):
    kernels = "".join(f'kernel {name} on {target} """ {body} """\n' for target in ("cpu", "cuda", "opencl"))
    return f"op {name}{signature}\n{kernels}"


OPS = "".join(
    [
        op_with_kernels(
            "spill",
            "(x: T[n]; index = 0) -> (y: T[n])",
            "for (long i = 0; i < n; i++) y[i] = x[i]; y[index] = 1;",
        ),
        op_with_kernels(
            "too_far", "(x: f32[n]) -> (y: f32[n])", "for (long i = 0; i <= n; i++) y[i] = x[i];"
        ),
        op_with_kernels(
            "scribble",
            "(x: f32[n]) -> (y: f32[n])",
            """
#ifndef __OPENCL_VERSION__
#define __global
#endif
            ((volatile __global float *)x)[0] = 9; ((volatile __global float *)x)[n] = 9;""",
        ),
    ]
)


def vector_model(nodes, weights=None):
    return parse_model(f"(float[n] x) => (float[m] y) {{ {nodes} }}", weights)


def loop_of(body):
    return vector_model(
        f"""["loop"] y = Loop(turns, "", x) <body = b(int64 i, bool c, float[n] s) => (bool on, float[n] t) {{
                on = Identity(c)  {body} }}>""",
        {"turns": np.int64(100)},
    )


MODELS = {
    "middle": vector_model('a = Neg(x)  ["net/bad"] b = computed.too_far(a)  y = Relu(b)'),
    "weighted": vector_model("s = computed.scribble(w)  y = Add(x, s)", {"w": X}),
    "counting": loop_of("t = Add(s, x)"),
    "bad_turn": loop_of("t = computed.too_far(s)"),
    "doubling": loop_of("t = Mul(s, s)"),
    "root_turn": loop_of("a = Neg(s)  r = Sqrt(a)  t = Add(r, s)"),
    "chain": vector_model('a = Neg(x)  ["root"] b = Sqrt(a)  ["log"] c = Log(b)  y = Add(c, x)'),
    "masked": parse_model(
        """(float[n, m] x, bool[n, m] keep) => (float[n, m] y) {
            s = Where(keep, x, hidden)  t = Mul(s, half)  ["softmax"] y = Softmax(t) }""",
        {"hidden": np.float32(-np.inf), "half": np.float32(0.5)},
    ),
    "exp": vector_model('["exp"] y = Exp(x)'),
    "narrow": parse_model('(float[n] x) => (float16[n] y) { ["cast"] y = Cast<to=10>(x) }'),
    "bad_weights": vector_model(
        '["root"] r = Sqrt(w)  s = ReduceSum(r)  y = Add(x, s)', {"w": -np.ones(5000, np.float32)}
    ),
    "embed": parse_model(
        """(int64[n] word, int64[n] kind) => (float[n, 4] y) {
            ["by_word"] a = Gather(words, word)  ["by_kind"] b = Gather(kinds, kind)
            c = Add(a, b)  y = Relu(c) }""",
        {"words": random_array(9, 4), "kinds": random_array(2, 4)},
    ),
}
FILES = {f"{name}.onnx": model for name, model in MODELS.items()} | {"ops.op": OPS}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module(FILES, devices=[{"backend": "cpu"}, {"backend": "cpu"}])


@pytest.fixture(scope="module", params=["cpu", "mock", pytest.param("opencl", marks=pytest.mark.gpu)])
def anywhere(request, serve_on_gpu):
    return request.getfixturevalue("daemon") if request.param == "cpu" else serve_on_gpu(request.param, FILES)


def worker_ids(daemon):
    return [device["pid"] for device in daemon.query("devices")]


@pytest.mark.parametrize(
    ("dtype", "index", "side", "offset"),
    [(np.float32, 5, "footer", 20), (np.float32, -1, "header", -4), (np.int8, 3000, "footer", 3000)],
)
def test_an_overstep_is_named_and_the_worker_carries_on(anywhere, dtype, index, side, offset):
    x, workers = X.astype(dtype), worker_ids(anywhere)
    with rejected("INTERNAL", 'kernel "spill"', f'{side} of output "y"', f"offset {offset},"):
        anywhere.infer("spill", {"x": x}, index=index, **GUARD)
    assert anywhere.infer("spill", {"x": x}, index=4, **GUARD)["y"].tolist() == [1, 2, 3, 4, 1]
    assert worker_ids(anywhere) == workers


def test_copying_one_footer_to_another_is_an_overstep(anywhere):
    with rejected("INTERNAL", 'node "net/bad"', 'kernel "too_far"', 'footer of intermediate "b"'):
        anywhere.infer("middle", {"x": X}, **GUARD)


def test_a_kept_input_is_guarded_and_left_unharmed(anywhere):
    kept = KeptTensors(anywhere)
    handle = kept.put(X)
    with rejected("INTERNAL", 'footer of input "x"'):
        kept.call("scribble", {"x": handle}, **GUARD)
    output = kept.call("spill", {"x": handle}, index=4, compute_keep=True, **GUARD)["y"]
    assert kept.get(output).tolist() == [1, 2, 3, 4, 1]


def test_weights_are_guarded(anywhere):
    with rejected("INTERNAL", 'footer of weight "w"'):
        anywhere.infer("weighted", {"x": X}, **GUARD)


def test_a_loop_is_guarded_at_each_turn(anywhere):
    assert_near(anywhere.infer("counting", {"x": X}, **GUARD)["y"], 101 * X)
    with rejected("INTERNAL", 'node "loop"', "footer"):
        anywhere.infer("bad_turn", {"x": X}, **GUARD)


def test_an_empty_buffer_has_guards(daemon):
    with rejected("INTERNAL", "footer", "offset 0,"):
        daemon.infer("too_far", {"x": X[:0]}, **GUARD)


def test_computectl_guards_each_segment_and_each_repeat(daemon):
    refusal = daemon.computectl("run", "middle", "x=f32[5]", "--guard", "--place", "net/*=cpu:1", expect=1)
    assert 'node "net/bad"' in refusal.stderr
    assert daemon.query("bench", "spill", "x=f32[5]", "index=4", "-n", 3, "--guard")["median_ms"] > 0


def test_guarded_requests_are_not_batched(daemon):
    batched_answers(daemon, "exp", [{"x": X}] * 6)
    saved = runs_saved(daemon, "exp")
    for call in queue_up(daemon, [call_request("exp", {"x": X}, **GUARD)] * 6):
        assert_near(outputs_of(call)["y"], np.exp(X))
    assert runs_saved(daemon, "exp") == saved


def test_the_setting_guards_every_request_and_the_quota_counts_guards(serve):
    clients = entries(ops={"admin": True}, frugal={"memory": "40KiB"})
    daemon = serve({"ops.op": OPS}, clients=clients)
    ops, frugal = Member(daemon, "ops"), Member(daemon, "frugal")
    frugal.infer("spill", {"x": X})
    daemon.configure(guard=True)
    ops.computectl("reload")
    with rejected("INTERNAL", "footer"):
        ops.infer("too_far", {"x": X}, compute_guard=False)
    with rejected("RESOURCE_EXHAUSTED"):
        frugal.infer("spill", {"x": X})


def test_the_first_maker_of_a_nan_is_named(anywhere):
    with rejected("INVALID_ARGUMENT", 'node "root" makes a NaN', '"b" has 5 NaN'):
        anywhere.infer("chain", {"x": X}, **NUMERICS)


def test_what_came_in_is_only_passed_on(daemon):
    assert np.isnan(daemon.infer("chain", {"x": X * np.nan}, **NUMERICS, **GUARD)["y"]).all()


def test_a_mask_may_be_infinite_but_may_not_hide_a_whole_row(daemon):
    inputs = {"x": random_array(3, 3), "keep": np.tri(3, dtype=bool)}
    assert_agrees(daemon.infer("masked", inputs, **NUMERICS), MODELS["masked"], inputs)
    with rejected("INVALID_ARGUMENT", 'node "softmax" makes a NaN'):
        daemon.infer("masked", inputs | {"keep": np.tri(3, k=-1, dtype=bool)}, **NUMERICS)


@pytest.mark.parametrize(
    ("model", "x", "phrase"),
    [
        ("exp", [-np.inf, 1000], 'node "exp" makes an infinity: "y" has 1 +inf'),
        ("narrow", [1, -1e6], 'node "cast" makes an infinity: "y" has 1 -inf'),
        ("bad_weights", [1, 2], 'node "root" makes a NaN'),
        ("root_turn", [1, 2], 'it starts in "r"'),
        ("doubling", [1, 2], 'node "loop" makes an infinity'),
    ],
)
def test_other_makers(daemon, model, x, phrase):
    arguments = daemon.input_arguments({"x": np.float32(x)})
    assert phrase in daemon.computectl("run", model, *arguments, "--check-numerics", expect=1).stderr


@pytest.mark.parametrize(("word", "kind", "read"), [(9, 0, "word"), (8, 2, "kind")])
def test_a_bad_index_names_its_node_and_its_tensor(anywhere, word, kind, read):
    with rejected("INVALID_ARGUMENT", f'embed: node "by_{read}" reads "{read}s": the index'):
        anywhere.infer("embed", {"word": np.int64([0, word]), "kind": np.int64([1, kind])})


@pytest.mark.long
@pytest.mark.parametrize("stand_in", ["cpu", "opencl"])
@pytest.mark.parametrize(("network", "make_inputs"), [(resnet18, image_inputs), (minilm, token_inputs)])
def test_sound_networks_pass_both_checks(serve, tmp_path, stand_in, network, make_inputs):
    model, inputs = network(), make_inputs()
    environment = gpu_environment(stand_in, tmp_path) if stand_in in BACKENDS else None
    daemon = serve({"m.onnx": model}, devices=[{"backend": stand_in}], environment=environment)
    for checks in GUARD, NUMERICS:
        assert_agrees(daemon.infer("m", inputs, **checks), model, inputs)
