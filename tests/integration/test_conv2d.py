"""`computectl conv2d`: that it passes a right convolution, and fails one that is even slightly wrong."""

import json

import pytest

from harness import ROOT

SOURCE = (ROOT / "library/conv2d_nc1hwc0.op").read_text()
SMALL = {"N": 1, "HI": 6, "WI": 7, "CIN": 20, "COUT": 5, "KH": 3, "KW": 3}
SMALL |= dict.fromkeys(["PADL", "PADR", "PADT", "PADB"], 0) | dict.fromkeys(["SH", "SW", "DH", "DW"], 1)
TOTAL = "total[b, o1, i, j, o0]"


def conv2d(**changes):
    return ["conv2d", *(SMALL | changes).values()]


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module(devices=[{"backend": "cpu"}] * 2)


def test_prints_shapes_time_and_verdict(daemon):
    *shapes, time, verdict = daemon.computectl(*conv2d()).stdout.splitlines()
    assert shapes == [
        "x  f16[1, 20, 6, 7]  as f16[1, 2, 6, 7, 16]",
        "w  f16[5, 20, 3, 3]  as f16[2, 3, 3, 5, 16]",
        "y  f16[1, 5, 4, 5]   as f16[1, 1, 4, 5, 16]",
    ]
    assert " ms " in time and verdict == "Compare success."


@pytest.mark.parametrize(
    ("changes", "shape"),
    [
        ({"N": 2, "COUT": 35, "PADL": 4, "PADT": 1, "PADB": 2, "SH": 2, "DW": 3}, [2, 3, 4, 5, 16]),
        ({"CIN": 3, "KH": 2, "PADR": 3, "SW": 3, "DH": 5}, [1, 1, 1, 3, 16]),
        ({"CIN": 4000, "COUT": 32}, [1, 2, 4, 5, 16]),
        ({"CIN": 0}, [1, 1, 4, 5, 16]),
        ({"N": 0}, [0, 1, 4, 5, 16]),
    ],
)
def test_passes_the_built_in_op(daemon, changes, shape):
    report = daemon.query(*conv2d(**changes))
    assert report["success"] is True and report["y"] == shape and "mismatch" not in report


@pytest.mark.parametrize(("device", "name"), [("0", "cpu:0"), ("1", "cpu:1"), ("/CPU:1", "cpu:1")])
def test_runs_on_the_device_given(daemon, device, name):
    assert daemon.query(*conv2d(DEVICE=device))["device"] == name


@pytest.mark.parametrize("device", ["2", "9" * 30, "cuda:0"])
def test_names_a_missing_device(daemon, device):
    assert device in daemon.computectl(*conv2d(DEVICE=device), expect=1).stderr


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"SH": 0}, "SH (the vertical stride): expected a whole number from 1"),
        ({"DW": 0}, "DW (the horizontal dilation)"),
        ({"KW": 0}, "KW"),
        ({"PADL": -1}, "PADL"),
        ({"HI": "six"}, 'got "six"'),
        ({"HI": "6.5"}, 'got "6.5"'),
        ({"HI": ""}, 'got ""'),
        ({"N": 10**30}, "to 2147483647"),
        ({"DH": 4, "PADB": 2}, "the dilated kernel's height is 9, but the padded input's is only 8"),
        ({"KW": 2**31 - 1, "DW": 2**31 - 1}, "the dilated kernel's width"),
        ({"N": 2**31 - 1, "HI": 2**31 - 1, "WI": 2**31 - 1}, "x would be over"),
        ({"PADL": 10**6, "PADT": 10**6}, "y would be over"),
        ({"HI": 300, "WI": 300, "CIN": 2000, "COUT": 2000}, "too large to check"),
        ({"DEVICE": 0, "MORE": "extra"}, '"extra"'),
    ],
)
def test_refuses_bad_operands(daemon, changes, phrase):
    assert phrase in daemon.computectl(*conv2d(**changes), expect=2).stderr


def hiding_the_op(serve, right, wrong):
    assert right in SOURCE
    return serve({"wrong.op": SOURCE.replace(right, wrong)})


@pytest.mark.parametrize(
    ("right", "wrong", "index"),
    [
        (TOTAL, f"{TOTAL} * (i == 2 && j == 3 && o0 == 4 ? 1.001 : 1.0)", [0, 4, 2, 3]),
        (TOTAL, f"(i == 3 ? nan : {TOTAL})", [0, 0, 3, 0]),
        (f"{TOTAL} : 0", f"{TOTAL} : 1e-6", [0, 5, 0, 0]),
    ],
    ids=["one unit in the last place", "NaN", "spare channel"],
)
def test_names_the_first_wrong_element(serve, right, wrong, index):
    daemon = hiding_the_op(serve, right, wrong)
    result = daemon.computectl(*conv2d(), expect=1)
    assert "success" not in result.stdout and f"compare failed: y{index}" in result.stderr
    report = json.loads(daemon.computectl("--json", *conv2d(), expect=1).stdout)
    assert report["success"] is False and report["mismatch"]["index"] == index


def test_refuses_a_result_of_another_shape(serve):
    daemon = hiding_the_op(serve, "/ stride_w + 1", "/ stride_w")
    assert (
        "expected f16[1, 1, 4, 5, 16], got f16[1, 1, 4, 4, 16]"
        in daemon.computectl(*conv2d(), expect=1).stderr
    )
