"""Where schedules come from, and which wins."""

import re

import numpy as np

from harness import parse_model, rejected

X = {"x": np.float32([1, 2, 3])}
MODEL = parse_model("(float[n] x) => (float[n] y) { y = Neg(x) }")


def op(name):
    return f"op {name}(x: f32[n]) -> (y: f32[n]) {{ y[i] = -x[i] }}\n"


def block(function, directive="split i by 2 into outer, inner", when=""):
    return f"schedule {function}.y on cpu {when} {{\n  {directive}\n}}\n"


def origin(daemon, function, *options, length=8):
    printed = daemon.computectl(
        "explain", function, f"x=f32[{length}]", "--stage", "schedule", *options
    ).stdout
    return re.search(r"# (?:from )?(.*)\nschedule", printed)[1]


def listed(daemon):
    entries = daemon.query("models")
    return {
        entry["name"]: (entry["kind"], entry["state"]) for entry in entries if entry["origin"] != "built_in"
    }


def negates(daemon, function):
    return daemon.infer(function, X)["y"].tolist() == [-1, -2, -3]


def test_the_request_beats_an_upload_then_model_dir_then_the_ops_file(serve):
    daemon = serve({"f.op": op("f") + block("f")})
    assert origin(daemon, "f") == "f.op:2"
    daemon.write("models/tuned.op", block("f"))
    daemon.computectl("reload")
    assert origin(daemon, "f") == "tuned.op:1"
    for name in "earlier.op", "mine.op":
        daemon.computectl("load", daemon.write(name, block("f")))
        assert origin(daemon, "f") == f"{name}:1"
    daemon.write("asked.op", block("f"))
    assert origin(daemon, "f", "--schedule", "asked.op") == "asked.op:1"
    daemon.computectl("unload", "mine.op")
    daemon.computectl("unload", "earlier")
    assert origin(daemon, "f") == "tuned.op:1"


def test_the_same_order_holds_where_a_model_calls_the_op(serve):
    model = parse_model("(float[n] x) => (float[n] y) { y = computed.f(x) }")
    daemon = serve({"f.op": op("f") + block("f"), "m.onnx": model})
    assert origin(daemon, "m") == "f.op:2"
    daemon.write("models/tuned.op", block("f"))
    daemon.computectl("reload")
    daemon.computectl("load", daemon.write("private.onnx", model))
    assert origin(daemon, "m") == origin(daemon, "private") == "tuned.op:1"
    daemon.computectl("load", daemon.write("mine.op", block("f") + block("m", "vectorize i")))
    assert (origin(daemon, "m"), origin(daemon, "private")) == ("mine.op:4", "mine.op:1")
    daemon.write("asked.op", block("f"))
    assert origin(daemon, "m", "--schedule", "asked.op") == "asked.op:1"
    assert "ignored" not in daemon.computectl("explain", "m", "x=f32[8]", "--schedule", "asked.op").stdout
    assert negates(daemon, "private")
    daemon.write("asked.op", block("f").replace("f.y", "f.z"))
    refusal = daemon.computectl("run", "m", "x=f32[8]", "--schedule", "asked.op", expect=1).stderr
    assert "asked.op:1:" in refusal and 'no stage "z"' in refusal


def test_a_model_that_has_its_ops_name_takes_the_blocks_of_that_name(serve):
    daemon = serve({"f.op": op("f")})
    model = parse_model("(float[n] x) => (float[n] z) { z = computed.f(x) }")
    daemon.computectl("load", daemon.write("f.onnx", model))
    daemon.write("asked.op", block("f").replace("f.y", "f.z"))
    assert origin(daemon, "f", "--schedule", "asked.op") == "asked.op:1"


def test_a_file_of_schedules_is_listed_but_is_no_function(serve):
    daemon = serve({"ops.op": op("f"), "f.op": block("f")})
    daemon.computectl("load", daemon.write("mine.op", block("f")))
    files = dict.fromkeys(["f.op", "mine.op"], ("schedules", "ready"))
    assert listed(daemon) == {"f": ("op", "ready"), **files}
    assert not files.keys() & {model.name for model in daemon.client.get_model_repository_index().models}
    assert negates(daemon, "f")
    with rejected("NOT_FOUND", "file of schedules"):
        daemon.infer("f.op", X)
    assert "only schedules" in daemon.computectl("run", "mine.op", "x=f32[2]", expect=1).stderr


def test_models_and_built_in_ops_take_schedules_from_a_file_that_has_ops_too(serve):
    schedules = block("m", "vectorize i0", "when n >= 8") + "schedule row_sum.b on cpu {\n  parallel i\n}\n"
    daemon = serve({"m.onnx": MODEL, "mixed.op": op("f") + schedules})
    assert [origin(daemon, "m", length=length) for length in (7, 8)] == ["automatic", "mixed.op:2"]
    assert "mixed.op:5" in daemon.computectl("explain", "row_sum", "a=f32[4,4]", "--stage", "schedule").stdout
    assert negates(daemon, "m") and negates(daemon, "f")


def test_an_upload_is_replaced_by_the_next_of_its_name(serve):
    daemon = serve({"f.op": op("f")})
    daemon.computectl("load", daemon.write("mine.op", op("g") + block("f")))
    assert origin(daemon, "f") == "mine.op:2"
    daemon.computectl("load", daemon.write("mine.op", op("g")))
    assert (origin(daemon, "f"), list(listed(daemon))) == ("automatic", ["f", "g"])


def test_model_dirs_schedules_are_for_public_functions(serve):
    daemon = serve({"f.op": op("f"), "tuned.op": block("f")})
    daemon.computectl("load", daemon.write("mine.op", op("f")))
    assert origin(daemon, "f") == "automatic"


def test_a_changed_schedule_gets_a_new_plan_and_no_other_function_does(serve):
    daemon = serve({"ops.op": op("f") + op("g"), "tuned.op": block("f")})
    for directive, plans in ("split i by 2 into outer, inner", 2), ("vectorize i", 3), ("vectorize i", 3):
        daemon.write("models/tuned.op", block("f", directive))
        daemon.computectl("reload")
        assert negates(daemon, "f") and negates(daemon, "g")
        assert daemon.query("status")["plans_compiled"] == plans


def test_an_illegal_block_harms_only_the_function_that_it_names(serve):
    daemon = serve({"ops.op": op("f") + op("g"), "tuned.op": block("g") + block("f", "bind i to block.x")})
    with rejected("INVALID_ARGUMENT", "tuned.op:5:3:"):
        daemon.infer("f", X)
    assert negates(daemon, "g")
    daemon.computectl("load", daemon.write("mine.op", block("f")))
    assert negates(daemon, "f")


def test_a_file_that_does_not_parse_leaves_the_earlier_one_in_force(serve):
    daemon = serve({"f.op": op("f"), "tuned.op": block("f"), "broken.op": block("f", "split i")})
    assert "broken.op:2:10:" in daemon.query("models", "broken")[0]["reason"]
    daemon.write("models/tuned.op", "schedule f")
    daemon.computectl("reload")
    assert "tuned.op:1:" in daemon.query("models", "tuned.op")[0]["reason"]
    assert origin(daemon, "f") == "tuned.op:1" and negates(daemon, "f")
    assert "bad.op:1:" in daemon.computectl("load", daemon.write("bad.op", "schedule f"), expect=1).stderr


def test_explain_says_when_a_schedule_is_all_for_other_functions(serve):
    daemon = serve({"negate.op": op("negate")})
    explain = ["explain", "negate", "x=f32[8]", "--stage", "schedule", "--schedule", "mine.op"]
    daemon.write("mine.op", block("negat"))
    assert "no block for negate, only for negat\n" in daemon.computectl(*explain).stdout
    daemon.write("mine.op", block("negat") + block("negate"))
    assert "ignored" not in daemon.computectl(*explain).stdout
