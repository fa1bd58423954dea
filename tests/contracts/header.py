"""What a C header promises: its functions' types, its constants' values, and its structs' layouts."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

# A comment with these words, just above a struct, lets it grow. Only the library allocates such a one.
MAY_GROW = "may add fields at the end"


def _without_name(parameter: str) -> str:
    return re.sub(r"(?<=[ *])\w+(?=(\[.*\])?$)", "", parameter.strip()).strip()


def _declarations(code: str) -> Iterator[str]:
    yield from re.findall(r"typedef struct \w+ \w+", code)
    yield from (f"typedef enum {name}" for name in re.findall(r"typedef enum \{[^}]*\} (\w+)", code))
    for start, parameters in re.findall(r"([\w *]+)\(([^()]*)\);", code):
        start = re.sub(r"\bCOMPUTE_(API|CHECKED) ", "", start.strip())
        yield f"{start}({', '.join(map(_without_name, parameters.split(',')))})"


def _measurements(code: str) -> Iterator[tuple[str, str]]:
    """Each is a label, and an expression for the compiler."""
    for body in re.findall(r"enum \{([^}]*)\}", code):
        yield from ((f"{name} =", name) for name in re.findall(r"(?:^|,) *(\w+)", body))
    yield from ((f"{name} =", name) for name in re.findall(r"#define (\w+) \(?-?\d", code))
    for may_grow, body, struct in re.findall(r"(@ )?typedef struct \{([^}]*)\} (\w+)", code):
        if not may_grow:
            yield f"{struct} has a size of", f"sizeof({struct})"
        for kind, declarators in re.findall(r" *([\w ]+) ([^ ;]+(?: ?\*?\w+)?(?:, [^;]+)?);", body):
            for declarator in declarators.split(", "):
                name = re.findall(r"(\w+)(?:\[.*\])?$", declarator)[0]
                yield f"{struct} has {kind} {declarator} at", f"offsetof({struct}, {name})"


def header_promises(header: Path, scratch: Path) -> Iterator[str]:
    text = re.sub(
        r"/\*.*?\*/", lambda comment: "@" * (MAY_GROW in comment[0]), header.read_text(), flags=re.S
    )
    code = " ".join(text.split())
    yield from _declarations(code)
    lines = [f'printf("{label} %lld\\n", (long long){value});' for label, value in _measurements(code)]
    source = (
        f'#include <stddef.h>\n#include <stdio.h>\n#include "{header}"\nint main(void) {{{"".join(lines)}}}'
    )
    subprocess.run(["cc", "-x", "c", "-", "-o", scratch / "measure"], input=source, text=True, check=True)
    yield from subprocess.check_output([scratch / "measure"], text=True).splitlines()
