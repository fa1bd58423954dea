"""Files at and beyond the limits of the language get an answer, or an error that says where and why."""

from collections.abc import Iterable

import numpy as np
import pytest


def op(*lines: str, schedule: Iterable[str] = ()) -> str:
    block = "".join(f"  {line}\n" for line in schedule)
    body = "".join(f"  {line}\n" for line in lines)
    return f"op f(x: f32[n]) -> (y: f32[n]) {{\n{body}}}\n" + (
        block and f"schedule f.y on cpu {{\n{block}}}\n"
    )


def lets(count: int, first: str, step: str, use: str = "x[i] + @") -> str:
    """Each let is `step` of the one before, which `@` stands for."""
    later = (f"let a{i + 1} = {step.replace('@', f'a{i}')}" for i in range(count))
    return op(f"let a0 = {first}", *later, f"y[i] = {use.replace('@', f'a{count}')}")


def chain(count: int, step: str, inlined: bool = False) -> str:
    """Each tensor is `step` of the one before, which `@` stands for."""
    later = (f"t{i + 1}[i < n] = {step.replace('@', f't{i}')}" for i in range(count))
    blocks = "".join(f"schedule f.t{i} on cpu {{ inline }}\n" for i in range(count + 1) if inlined)
    return op("t0[i < n] = x[i]", *later, f"y[i] = t{count}[i]") + blocks


def nested(count: int, first: str, step: str) -> str:
    """`step` around `first`, over and over. `@` stands for what is inside, and `#` for the depth."""
    before, after = step.split("@")
    opening = "".join(before.replace("#", str(depth)) for depth in range(count))
    return opening + first + "".join(after.replace("#", str(depth)) for depth in reversed(range(count)))


def balanced(terms: list[str]) -> str:
    half = len(terms) // 2
    return f"({balanced(terms[:half])} + {balanced(terms[half:])})" if half else terms[0]


def splits(count: int, factor: int, *then: str) -> str:
    cuts = (f"split {f'o{i}' if i else 'i'} by {factor} into o{i + 1}, p{i + 1}" for i in range(count))
    return op(COPY, schedule=[*cuts, *then])


COPY = "y[i] = x[i]"
SUM = "y[i] = sum[k < n](x[k])"
ONES = np.ones(8, np.float32)


def shuffles(count: int) -> str:
    """Each round is a split, whose halves are swapped and fused again."""
    rounds = (
        (
            f"split {f'f{i}' if i else 'i'} by {i % 5 + 2} into a{i}, b{i}",
            f"reorder b{i}, a{i}",
            f"fuse b{i}, a{i} into f{i + 1}",
        )
        for i in range(count)
    )
    return op(COPY, schedule=[line for lines in rounds for line in lines])


def terms(count: int, term: str) -> str:
    return op("y[i] = " + balanced([term.replace("#", str(i)) for i in range(count)]))


def value(text: str) -> str:
    return op(f"y[i] = {text}")


# Each source is made when it is needed, since some are large.
REFUSED = {
    "parentheses": (lambda: value(nested(100_000, "x[i]", "(@)")), "nest at most 256"),
    "negations": (lambda: value("-" * 100_000 + "x[i]"), "nest at most 256"),
    "long sum": (lambda: value("x[i] + " * 50_000 + "1"), "nest at most 256"),
    "nodes": (lambda: terms(100_000, "x[i]"), "at most 200000 names"),
    "wide sum": (lambda: terms(30_000, "x[i] * #.5"), "over 1000 distinct"),
    "wide index": (lambda: terms(5000, "i / (# + 2)"), "over 1000 distinct"),
    "reductions": (lambda: terms(5000, "sum[k < n](x[k] * #.5)"), "at most 16 reductions"),
    "remainders": (lambda: value(f"x[{nested(60, 'i', '(@ * 3 + #) % n')}]"), "over 8 deep"),
    "halving lets": (lambda: lets(200, "n", "@ / 2 + @ % 3"), "over 8 deep"),
    "squaring lets": (lambda: lets(900, "n * 0.125", "@ * @ + 0.5"), "over 1000 deep"),
    "magnitudes": (lambda: value(f"pad(x[{nested(40, 'i', 'abs(@ - #)')}], 0)"), "over 4000 parts"),
    "large kernel": (lambda: chain(10, "pad(@[2 * i + 1], 1) + pad(@[2 * i], 1)", inlined=True), "too large"),
    "statements": (lambda: chain(5000, "@[i] + 1"), "at most 1000 statements"),
    "requirements": (
        lambda: op(*(f"require n != {i + 9}" for i in range(45_000)), COPY),
        "at most 1000 statements",
    ),
    "inlining": (lambda: chain(990, "@[i * 2 % n] + @[(i * 3 + 1) % n]", inlined=True), "use compute_root"),
    "blocks": (lambda: op(COPY) + "schedule f.y on cpu {}\n" * 500_000, "at most 20000 schedule blocks"),
    "directives": (lambda: op(COPY, schedule=["reorder i"] * 1_000_000), "at most 64 directives"),
    "factor": (lambda: splits(1, 10**12), "from 1 to 16777216"),
    "factors": (lambda: splits(5, 1 << 24), "tiles of over 16777216"),
    "splits": (lambda: splits(62, 1), "at most 61 loops"),
    "fuses": (lambda: shuffles(12), "at most 4 `fuse`"),
    "unrolling": (lambda: splits(1, 1 << 24, "unroll p1"), "the limit is 1024"),
}

ANSWERED = {
    "blank lines": (lambda: op(COPY) + "\n" * (15 << 20), 1),
    "long name": (lambda: op(f"{'t' * (1 << 20)}[i < n] = x[i]", f"y[i] = {'t' * (1 << 20)}[i]"), 1),
    "checked reads": (lambda: value(nested(80, "x[i]", "x[i64(@) - 1]")), 1),
    "padded reads": (lambda: terms(80, "pad(x[i + #], 1)"), 80),
    "searches": (lambda: value(nested(16, "x[i]", "f32(argmax[k# < n](x[k#] + @))")), 0),
    "remainders": (lambda: value(f"x[{nested(8, 'i', '(@ * 3 + #) % n')}]"), 1),
    "halving lets": (lambda: lets(8, "n", "@ / 2 + @ % 3", "pad(x[i + @], 1)"), 1),
    "squaring lets": (lambda: lets(400, "n * 0.125", "@ * @"), 2),
    "statements": (lambda: chain(990, "@[i] + 1"), 991),
    "rotations": (lambda: chain(990, "@[(i + 1) % n]"), 1),
    "factor": (lambda: splits(1, 1 << 24), 1),
    "splits": (lambda: splits(60, 1), 1),
    "fuses": (lambda: shuffles(4), 1),
    "unrolling": (lambda: splits(10, 2, *(f"unroll p{i + 1}" for i in range(10))), 1),
}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module()


def refusal(daemon, source):
    daemon.write("extreme.op", source)
    return daemon.computectl("run", "extreme.op", "x=f32[8]", expect=1).stderr


@pytest.mark.parametrize("case", REFUSED)
def test_past_a_limit_is_a_located_error(daemon, case):
    source, cause = REFUSED[case]
    message = refusal(daemon, source())
    assert "extreme.op:" in message and cause in message


def test_a_file_that_is_too_large_is_not_read(daemon):
    assert "16 MiB" in refusal(daemon, op(COPY) + "#" * (16 << 20))


@pytest.mark.parametrize("case", ANSWERED)
def test_within_the_limits_is_answered(daemon, case):
    source, answer = ANSWERED[case]
    daemon.write("extreme.op", source())
    assert daemon.run("extreme.op", {"x": ONES})["y"].tolist() == [answer] * len(ONES)
