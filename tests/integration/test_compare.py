"""`computectl compare`, on our dumps and on other tools'. No daemon runs."""

import io
import json
import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import BUILD

VERDICTS = ("right", "wrong", "abnormal")
COMMAND = [BUILD / "bin/computectl", "compare", "--truth_value_dir", "truth", "--test_value_dir=test"]
VALUES = np.array([[0.1, -2, 3e-8], [np.nan, np.inf, 1e4]], np.float32)
VALUES_TEXT = "0.1\n-2\n3e-08\nnan\ninf\n10000\n"


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(truth, test, *options, expect=1, **settings):
        for folder, files in ("truth", truth), ("test", test):
            (tmp_path / folder).mkdir(exist_ok=True)
            for name, content in files.items():
                (tmp_path / folder / name).write_bytes(
                    content.encode() if isinstance(content, str) else content
                )
        result = subprocess.run(
            [*COMMAND, *options], capture_output=True, text=True, errors="replace", **settings
        )
        assert result.returncode == expect, result.stdout + result.stderr
        return result

    return run


def report(verdict):
    with Path(f"output_{verdict}.txt").open(errors="replace") as file:
        return [dict(field.split(": ", 1) for field in line.rstrip("\n").split("\t")) for line in file]


def test_version_1_of_the_reports(compare, tmp_path):
    truth = {"a_output_0_1": "1\n3\n", "b_output_0_2": "1\n3\n", "c_output_1_3": "1\n"}
    result = compare(truth, {"a_output_0_5": "1\n3\n", "b_output_0_6": "2\n3\n"}, "-o", "new/reports")
    assert [(tmp_path / f"new/reports/output_{verdict}.txt").read_text() for verdict in VERDICTS] == [
        "truth_file: truth/a_output_0_1\ttest_file: test/a_output_0_5\ttensor_name: a_output_0\t"
        "iteration: 0\terror_rate: 0\tmse: 0\tis_same_size: true\tversion: 1\n",
        "truth_file: truth/b_output_0_2\ttest_file: test/b_output_0_6\ttensor_name: b_output_0\t"
        "iteration: 0\terror_rate: 0.25\tmse: 0.5\tis_same_size: true\tversion: 1\n",
        "truth_file: truth/c_output_1_3\ttest_file: -\ttensor_name: c_output_1\titeration: 0\t"
        "error_rate: nan\tmse: nan\tis_same_size: false\treason: only the truth has it\tversion: 1\n",
    ]
    assert "first bad node: b (b_output_0, iteration 0): its error rate is 0.25" in result.stdout


@pytest.mark.parametrize(
    ("truth", "test", "verdict", "rate"),
    [
        ("10\n-10\n", "10\n-11\n", "right", 0.05),
        ("10\n-10\n", "10\n-11.01\n", "wrong", 0.0505),
        ("0\n0\n", "0\n-0\n", "right", 0),
        ("0\n", "1e-30\n", "wrong", np.inf),
        ("", "\n\n", "right", 0),
        ("nan\n-inf\n2\n", "nan\n-inf\n3\n", "wrong", 0.5),
        ("1e308\n1e308\n", "-1e308\n1e308\n", "wrong", 1),
    ],
)
def test_error_rate(compare, truth, test, verdict, rate):
    compare({"t": truth}, {"t": test}, expect=int(verdict != "right"))
    (line,) = report(verdict)
    assert float(line["error_rate"]) == pytest.approx(rate)


def test_reads_what_other_tools_write(compare):
    nans = [
        "NaN",
        "-nan",
        "+NAN",
        "nan(ind)",
        "-nan(0x8000)",
        "1.#QNAN0",
        "-1.#IND00e+000",
        "NaNQ",
        ".nan",
        "sNaN",
    ]
    infinities = ["Inf", "+Infinity", "1.#INF", ".inf", "∞", "1e999"]
    cases = {word: ("nan", word) for word in nans} | {word: ("inf", word) for word in infinities}
    cases |= {word: ("-150", word) for word in ["-1.5E+02", "-.15e3", "-1.5D+02", "-150.", "-0x96p0"]}
    cases |= {"minus": ("-inf\n-inf", "-1.#INF00\n-∞"), "bools": ("1\n0\n", "True\nfalse\n")}
    layouts = ["\ufeff1\r\n2\r\n", "\n1\n\n \t\n2", "1\r2\r", "  1 \t\n\t+2\n"]
    cases |= {f"layout{index}": ("1\n2\n", text) for index, text in enumerate(layouts)}
    truth, test = ({f"case {name}": pair[side] for name, pair in cases.items()} for side in (0, 1))
    compare(truth, test, "--threshold=0", expect=0)
    assert len(report("right")) == len(cases)


def test_npy_equals_its_text_and_itself(compare):
    arrays = [VALUES, VALUES.astype(">f4"), np.asfortranarray(VALUES), VALUES.astype(np.float16)]
    arrays.append(np.array(VALUES_TEXT.split(), np.float64))
    test = {f"n{index}_output_0_{index}.npy": npy(array) for index, array in enumerate(arrays)}
    truth = {f"n{index}_output_0_9": VALUES_TEXT for index in range(len(arrays))}
    truth |= {"ids.npy": npy(np.int8([-3, 4])), "none.npy": npy(np.zeros((0, 3))), "both.npy": npy(VALUES)}
    test |= {"ids.txt": "-3\n4\n", "none": "", "both.npy": npy(np.asfortranarray(VALUES))}
    compare(truth, test, "--threshold=0", expect=0)
    assert len(report("right")) == len(test)
    compare({"both.npy": npy(VALUES * 2)}, {})
    assert [line["error_rate"] for line in report("wrong")] == ["0.5"]


def test_says_why_a_pair_is_abnormal(compare, tmp_path):
    cases = {
        "short": ("1\n", "length is 2, but the test's is 1"),
        "long": ("1\ninf\n3\n4\n", "length is 2, but the test's is 4"),
        "nan": ("nan\ninf\n", "element 0 is nan, but the truth is 1"),
        "sign": ("1\n-inf\n", "element 1 is -inf"),
        "finite": ("1\n2\n", "element 1 is 2"),
        "comma": ("\r\n1\r\n\r\n2,5\r\n", 'line 4: expected one number, got "2,5"'),
        "row": ("1 inf\n", "line 1"),
        "nul": ("1\0\ninf\n", "line 1"),
        "endless": ("0" * 5000 + "1\ninf\n", "line 1"),
        "wide": ("1\ninf\n".encode("utf-16"), "UTF-16"),
        "cut": (npy(VALUES)[:-1], "needs 24 bytes"),
        "strings": (npy(np.array(["a", "b"])), "strings"),
    }
    (tmp_path / "test").mkdir()
    os.mkfifo(tmp_path / "test/pipe")
    compare(dict.fromkeys([*cases, "pipe"], "1\ninf\n"), {name: case[0] for name, case in cases.items()})
    reasons = {line["tensor_name"]: line["reason"] for line in report("abnormal")}
    assert "not a plain file" in reasons["pipe"]
    for name, (_, phrase) in cases.items():
        assert phrase in reasons[name]


def test_unreadable_files_are_not_the_same_size(compare):
    compare({"cut": npy(VALUES)[:-1]}, {"cut": npy(VALUES[0])[:-1]})
    assert [line["is_same_size"] for line in report("abnormal")] == ["false"]


def test_repeats_pair_in_rising_order(compare):
    truth = {f".loop.add_output_0_{order}": str(value) for order, value in [(2, 1), (10, 2), (100, 3)]}
    test = {f".loop.add_output_0_{order}": str(value) for order, value in [(9, 1), (11, 5)]}
    summary = json.loads(compare(truth, test, "--json").stdout)
    assert [[line["iteration"] for line in report(verdict)] for verdict in VERDICTS] == [["0"], ["1"], ["2"]]
    assert [summary[verdict] for verdict in VERDICTS] == [1, 1, 1]
    assert summary["first_bad"]["node"] == ".loop.add" and summary["first_bad"]["error_rate"] == 1.5


def test_the_first_bad_node_is_the_first_that_ran(compare):
    names = ["a_output_0_10", "z_output_0_9", "layer_1", "layer_2"]
    test = dict(zip(names, ["nan", "2", "1", "1"], strict=True)) | {"extra_output_0_0": "1"}
    assert "first bad node: z " in compare(dict.fromkeys(names, "1"), test).stdout
    assert [line["tensor_name"] for line in report("right")] == ["layer_1", "layer_2"]


def test_passes_over_what_is_no_tensor(compare, tmp_path):
    (tmp_path / "test/folder").mkdir(parents=True)
    for _ in range(2):
        compare({"a": "1", ".DS_Store": "x"}, {"a": "1"}, "-o", "truth", expect=0)


def test_a_name_cannot_break_a_report(compare):
    result = compare({"a\tb\n\x1b[2J\udcff": "1"}, {}, "--json")
    assert len(report("abnormal")) == 1 and json.loads(result.stdout)["abnormal"] == 1


@pytest.mark.parametrize(
    ("options", "status", "phrase"),
    [
        (["--threshold", "-1"], 2, "--threshold"),
        (["--threshold", "nan"], 2, "--threshold"),
        (["--threshold", "5%"], 2, "--threshold"),
        (["--test_value_dir", "absent"], 1, "absent"),
        (["--truth_value_dir", "test"], 1, "no files"),
        (["-o", "truth/a"], 1, "truth/a"),
    ],
)
def test_refuses(compare, options, status, phrase):
    assert phrase in compare({"a": "1"}, {}, *options, expect=status).stderr


def test_memory_does_not_grow_with_a_tensor(compare):
    count, limit = 2_500_000, 16 << 20

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    compare({"a.npy": npy(np.ones(count))}, {"a": "      1\n" * count}, expect=0, preexec_fn=limit_memory)
