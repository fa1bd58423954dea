"""What a search starts from: seeds out of the tests and the docs, and a dictionary out of its source."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

import onnx

from conformance.cases import DATA, SUITES

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests/fuzz/cases"
LARGEST_SEED = 4096
C_STRING = r'"(?:[^"\\\n]|\\.)*"'

# The source whose words are a target's dictionary.
SOURCES = {
    "onnx": ["compiler/onnx/**/*.c"],
    "language": ["compiler/lang/*.c", "compiler/schedule/*.[ch]", "common/dtype.h"],
    "config": ["config/*.c", "common/quantity.c", "common/address.c"],
    "npy": ["client/computectl/np[yz].c"],
    "pbtxt": ["daemon/repository/*.c", "proto/inference.proto"],
    "infer": [
        "daemon/service/parameters.c",
        "daemon/service/routes.[ch]",
        "proto/parameters.h",
        "common/dtype.h",
    ],
    "rest": ["daemon/http/*_json.c", "daemon/http/routes.c", "proto/inference.proto", "common/dtype.h"],
}
NUMBERS = [
    "0",
    "-1",
    "65536",
    "2147483647",
    "4294967296",
    "4611686018427387904",
    "9223372036854775807",
    "1e308",
]

# What marks a text in the tests and the docs as one of a target's.
MARKS = {
    "language": r"^\s*(op \w+\(|schedule \S+ .*\{)",
    "config": r"^(listen|devices|clients|limits|http|cache|state_dir):",
    "pbtxt": r"max_batch_size:|data_type:|version_policy|ensemble_scheduling|instance_group",
}


def dictionary(target: str) -> str:
    words = set(NUMBERS)
    for path in (path for pattern in SOURCES[target] for path in ROOT.glob(pattern)):
        pattern = r"(\w+) = \d+[; ]" if path.suffix == ".proto" else r'"([\w.:/<>|=*-]{2,32})"'
        words.update(re.findall(pattern, path.read_text(), re.ASCII))
    return "".join(f'"{word}"\n' for word in sorted(words))


def _texts() -> Iterator[str]:
    for path in (*ROOT.glob("library/*.op"), *ROOT.glob("docs/examples/*.op"), *ROOT.glob("config/*.yaml")):
        yield path.read_text()
    for path in ROOT.glob("docs/*.md"):
        yield from re.findall(r"^```\w*\n(.*?)^```", path.read_text(), re.MULTILINE | re.DOTALL)
    for path in ROOT.glob("tests/integration/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value
    for path in ROOT.glob("tests/unit/**/*.c"):
        for run in re.findall(rf"(?:{C_STRING}\s*)+", path.read_text()):
            yield (
                "".join(part[1:-1] for part in re.findall(C_STRING, run))
                .replace("\\n", "\n")
                .replace('\\"', '"')
            )


def _with_their_ops(texts: list[str]) -> Iterator[str]:
    """A schedule does nothing without its op."""
    ops = {name: text for text in reversed(texts) for name in re.findall(r"\bop (\w+)\(", text)}
    for text in texts:
        scheduled = re.match(r"\s*schedule (\w+)", text)
        yield ops.get(scheduled[1], "") + text if scheduled else text


def _with_constant_operands(folder: Path) -> onnx.ModelProto:
    """Small inputs after the first become weights, since many are shapes or axes, which must make sense."""
    model = onnx.load(folder / "model.onnx")
    for place, value in reversed(list(enumerate(model.graph.input))[1:]):
        path = folder / f"test_data_set_0/input_{place}.pb"
        if value.type.HasField("tensor_type") and path.exists() and path.stat().st_size < 128:
            model.graph.initializer.append(onnx.load_tensor(path))
            model.graph.initializer[-1].name = value.name
            del model.graph.input[place]
    return model


def _models() -> Iterator[bytes]:
    """Of ONNX's own cases, one for each set of operators and attributes."""
    kinds = {}
    for folder in (folder for suite in SUITES for folder in sorted((DATA / suite).glob("test_*"))):
        if "expanded" not in folder.name and (folder / "model.onnx").stat().st_size < LARGEST_SEED:
            nodes = onnx.load(folder / "model.onnx").graph.node
            kinds[frozenset((node.op_type, *(each.name for each in node.attribute)) for node in nodes)] = (
                folder
            )
    for folder in kinds.values():
        yield _with_constant_operands(folder).SerializeToString()


def seeds(target: str) -> Iterator[bytes]:
    yield from (path.read_bytes() for path in (CASES / target).glob("*"))
    if target == "onnx":
        yield from _models()
    if target in MARKS:
        texts = [text for text in _texts() if re.search(MARKS[target], text, re.MULTILINE)]
        yield from (
            text.encode(errors="replace") for text in _with_their_ops(texts) if len(text) < LARGEST_SEED
        )
