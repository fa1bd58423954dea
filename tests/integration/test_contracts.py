"""Programs keep working: nothing in the baseline goes or changes, and anything may be added."""

import pytest

import contracts.__main__ as recorder
from contracts.header import header_promises
from contracts.promises import current, protocol_promises, recorded

PROTO = """syntax = "proto3"; package p;
service S { rpc Call(M) returns (M); }
message M { enum E { A = 0; B = 1; } message N { int32 n = 1; } E e = 1; oneof o { string s = 2; } }"""
HEADER = """typedef enum { FIRST, SECOND } Kind;
enum { FLAG = 1 << 0 };
typedef struct { const char *name, *value; } Setting;
/* Later versions may add fields at the end. */
typedef struct { int rank; double loss; } Step;
typedef int Visitor(const Step *step);
const char *call(const Setting *settings, unsigned count, char out[8]);"""


def test_every_promise_is_kept():
    broken = sorted(recorded() - current())
    assert not broken, "restore these, and add what is new beside them:\n" + "\n".join(broken)


def test_a_break_is_not_recorded(monkeypatch, tmp_path):
    monkeypatch.setattr(recorder, "BASELINE", tmp_path / "baseline.txt")
    monkeypatch.setattr(recorder, "recorded", lambda: {"a", "b"})
    monkeypatch.setattr(recorder, "current", lambda: {"a", "c"})
    assert recorder.main() == 1 and not recorder.BASELINE.exists()
    monkeypatch.setattr(recorder, "current", lambda: {"c", "b", "a"})
    assert recorder.main() == 0 and recorder.BASELINE.read_text() == "a\nb\nc\n"


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("E e = 1;", "E e = 1; bool more = 3;", False),
        ("B = 1;", "B = 1; C = 2;", False),
        ("B = 1", "B = 2", True),
        ("E e = 1", "E e = 3", True),
        ("E e", "E renamed", True),
        ("int32", "sint32", True),
        ("int32", "repeated int32", True),
        ("E e = 1; oneof o {", "oneof o { E e = 1;", True),
        ("returns (M)", "returns (stream M)", True),
        ("package p", "package q", True),
    ],
)
def test_a_change_to_a_protocol_is_judged(tmp_path, old, new, breaks):
    def promises(text):
        (tmp_path / "a.proto").write_text(text)
        return set(protocol_promises(tmp_path, [tmp_path / "a.proto"]))

    assert bool(promises(PROTO) - promises(PROTO.replace(old, new))) == breaks


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("SECOND", "SECOND, THIRD", False),
        ("double loss;", "double loss; int more;", False),
        ("unsigned count", "unsigned renamed", False),
        ("FIRST,", "FIRST, BETWEEN,", True),
        ("1 << 0", "1 << 1", True),
        ("*value;", "*value, *more;", True),
        ("*name, *value", "*value, *name", True),
        ("int rank", "float rank", True),
        ("unsigned count", "long count", True),
        ("const char *call", "char *call", True),
        ("int Visitor", "void Visitor", True),
    ],
)
def test_a_change_to_a_header_is_judged(tmp_path, old, new, breaks):
    def promises(text):
        (tmp_path / "a.h").write_text(text)
        return set(header_promises(tmp_path / "a.h", tmp_path))

    assert bool(promises(HEADER) - promises(HEADER.replace(old, new))) == breaks
