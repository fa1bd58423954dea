"""`explain --stage graph --format dot`, as Graphviz reads it."""

import json
import subprocess

import pytest

from harness import parse_model

OPS = '''
op layers(a: f32[m, p], b: f32[p, n]) -> (y: f32[m, n], z: f32[m, n]) {
  c[i < m, j < n] = sum[k < p](a[i, k] * b[k, j])
  y[i, j] = max(c[i, j], 0)
  z[i, j] = y[i, j] + y[i, j] * y[0, j]
}
schedule layers.c on cpu { inline }
schedule layers.y on cpu { layout b as j / 4, k, j % 4 }

op by_hand(x: f32[n]) -> (y: f32[n])
kernel by_hand on cpu """ for (long i = 0; i < n; i++) y[i] = x[i]; """
'''
NAMES = ['a"]; x -> y; //', "ends\\", "\\N\\l&lt;<b>{|}", "层/é", "two\nlines", "long" * 5000]
SHOWN = [*NAMES[:4], "two\\x0alines", "long" * 50 + "..."]


def oddly_named():
    chain = "\n".join(f"t{index + 1} = Softmax(t{index})" for index in range(len(NAMES)))
    model = parse_model(f"(float[4, 8] t0) => (float[4, 8] t{len(NAMES)}) {{ {chain} }}")
    for node, name in zip(model.graph.node, NAMES, strict=True):
        node.name = name
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = NAMES[0]
    return model


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module({"ops.op": OPS, "odd.onnx": oddly_named()})


def draw(daemon, *call):
    """Gives the lines that Graphviz draws for each cluster and box, and the edges between first lines."""
    source = daemon.computectl("explain", *call, "--stage", "graph", "--format", "dot").stdout
    result = subprocess.run(["dot", "-Tjson"], input=source, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    graph = json.loads(result.stdout)
    lines = [[step["text"] for step in item["_ldraw_"] if step["op"] == "T"] for item in graph["objects"]]
    return lines, sorted((lines[edge["tail"]][0], lines[edge["head"]][0]) for edge in graph["edges"])


def test_shows_groups_shapes_and_layouts(daemon):
    lines, edges = draw(daemon, "layers", "a=f32[3,5]", "b=f32[5,8]")
    assert ["kernel", "c", "y"] in lines
    assert ["y", "f32[3, 8]", "row-major", "inlines c"] in lines
    assert ["b.packed", "f32[5, 8]", "layout i1 / 4, i0, i1 % 4"] in lines
    assert edges == [("a", "y"), ("b", "b.packed"), ("b.packed", "y"), ("y", "y"), ("y", "z"), ("z", "z")]


def test_shows_a_hand_written_kernel(daemon):
    lines, edges = draw(daemon, "by_hand", "x=f32[5]")
    assert lines[0][0] == "hand-written kernel" and ("x", "y") in edges


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90"])
def test_any_name_is_shown_as_it_is(daemon, target):
    lines, _ = draw(daemon, "odd", "t0=f32[4,8]", "--target", target)
    assert set(SHOWN) <= {line for item in lines for line in item}


@pytest.mark.parametrize("options", [["--format", "svg"], ["--format", "dot", "--stage", "loops"]])
def test_refuses_other_formats_and_stages(daemon, options):
    assert "--format" in daemon.computectl("explain", "by_hand", "x=f32[5]", *options, expect=2).stderr
