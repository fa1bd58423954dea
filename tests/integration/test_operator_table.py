"""The operator table against the manual and the tests."""

import re
import subprocess
from collections import Counter

from test_operators import COMBINERS

from harness import BUILD, ROOT

PAGE = ROOT / "docs/operators.md"


def test_the_manual_lists_the_table():
    fresh = subprocess.run(
        [BUILD / "manual/operator_table", PAGE], capture_output=True, text=True, check=True
    )
    assert fresh.stdout == PAGE.read_text(), "run `make operator-table`"


def listed_operators():
    table = PAGE.read_text().split("<!--")[1]
    return re.findall(r"^\|[^|]*\| ([\w.]+) \|", table, re.MULTILINE)


def test_no_operator_has_two_definitions():
    assert [name for name, count in Counter(listed_operators()).items() if count > 1] == []


def test_every_operator_has_a_test():
    operators = {name.rpartition(".")[2] for name in listed_operators()} - {"Operator"}
    tests = "".join(path.read_text() for path in (ROOT / "tests/integration").glob("test_*.py"))
    assert len(operators) > 100
    assert (
        operators - set(re.findall(r"\w+", tests)) - {f"Reduce{each}" for each in COMBINERS.split()} == set()
    )
