"""The contracts as they are now, each as a line that stays true for as long as it is kept."""

import hashlib
import inspect
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet

import compute_client
from contracts import BASELINE, STORED
from contracts.header import header_promises
from harness.daemon import BUILD, ROOT

# A configuration with a key that is not known, at each place where there are keys.
PLACES = {
    "": "{?}",
    "cache.": "cache: {?}",
    "log.": "log: {?}",
    "limits.": "limits: {?}",
    "listen.": "listen: [{?}]",
    "listen.tls.": "listen: [{tls: {?}}]",
    "http.": "http: {?}",
    "clients.NAME.": "clients: {name: {?}}",
    "devices.": "devices: [{?}]",
}


def _output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def _enumerators(scope: str, enumerations: Any) -> Iterator[str]:
    for enumeration in enumerations:
        yield from (f"{scope}.{enumeration.name}.{each.name} = {each.number}" for each in enumeration.value)


def _messages(scope: str, messages: Any) -> Iterator[str]:
    for message in messages:
        name = f"{scope}.{message.name}"
        for field in message.field:
            kind = field.type_name[1:] or FieldDescriptorProto.Type.Name(field.type)[len("TYPE_") :].lower()
            repeated = "repeated " if field.label == field.LABEL_REPEATED else ""
            choice = (
                f" in {message.oneof_decl[field.oneof_index].name}" if field.HasField("oneof_index") else ""
            )
            yield f"{name}.{field.name} = {field.number}: {repeated}{kind}{choice}"
        yield from _enumerators(name, message.enum_type)
        yield from _messages(name, message.nested_type)


def protocol_promises(root: Path, protos: list[Path]) -> Iterator[str]:
    command = [
        "protoc-c",
        "--descriptor_set_out=/dev/stdout",
        *(str(path.relative_to(root)) for path in protos),
    ]
    for file in FileDescriptorSet.FromString(subprocess.check_output(command, cwd=root)).file:
        yield from _enumerators(file.package, file.enum_type)
        yield from _messages(file.package, file.message_type)
        for service in file.service:
            for method in service.method:
                takes = "stream " * method.client_streaming + method.input_type[1:]
                gives = "stream " * method.server_streaming + method.output_type[1:]
                yield f"{file.package}.{service.name}/{method.name}({takes}) -> {gives}"


def _library() -> Iterator[str]:
    library = BUILD / "lib/libcompute.so"
    yield from re.findall(r"soname: \[.*\]", _output("readelf", "--dynamic", library))
    yield from _output("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()


def _parameters(name: str, function: Any) -> Iterator[str]:
    """A new parameter with no default would break callers too."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    is_optional = {
        each.name: each.default is not each.empty or "VAR" in each.kind.name for each in parameters
    }
    yield f"{name}({', '.join(each for each, optional in is_optional.items() if not optional)})"
    for place, each in enumerate(parameters):
        if is_optional[each.name]:
            yield f"{name} takes {each.name}" + (f" at {place}" if each.kind < each.KEYWORD_ONLY else "")


def _python() -> Iterator[str]:
    members = {name: getattr(compute_client, name) for name in compute_client.__all__}
    for name, kind in list(members.items()):
        if inspect.isclass(kind) and not issubclass(kind, Exception):
            own = {**getattr(kind, "__annotations__", {}), **vars(kind)}
            members |= {f"{name}.{each}": own[each] for each in own if each[0] != "_" or each == "__call__"}
    for name, member in members.items():
        yield from _parameters(name, member) if inspect.isfunction(member) else [name]


def _flags(text: str) -> Iterator[str]:
    for short, long, value in re.findall(r"^ +(?:(-\w),? +)?(--[\w-]+)( [A-Z])?", text, re.MULTILINE):
        yield from (flag + " VALUE" * bool(value) for flag in (short, long) if flag)


def _commands() -> Iterator[str]:
    yield from (f"computed {flag}" for flag in _flags(_output(BUILD / "bin/computed", "--help")))
    overview = _output(BUILD / "bin/computectl", "--help")
    everywhere = set(_flags(overview))
    yield from (f"computectl {flag}" for flag in everywhere)
    for command in re.findall(r"^  (\w+)", overview.split("Commands:")[1].split("\n\n")[0], re.MULTILINE):
        own = set(_flags(_output(BUILD / "bin/computectl", command, "--help"))) - everywhere
        yield from (f"computectl {command} {flag}".strip() for flag in ("", *own))


def _settings(scratch: Path) -> Iterator[str]:
    """The refusal of a key lists those that there are."""
    file = scratch / "computed.yaml"
    for place, text in PLACES.items():
        file.write_text(text.replace("?", "unheard_of: 1"))
        command = [str(BUILD / "bin/computed"), "--check-config", "--config", str(file)]
        refusal = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        for keys in re.findall(r"here there are (.*)\)", refusal):
            yield from (place + key for key in keys.split(", "))


def _samples() -> Iterator[str]:
    for path in filter(Path.is_file, STORED.rglob("*")):
        yield f"{path.relative_to(STORED)} {hashlib.sha256(path.read_bytes()).hexdigest()[:16]}"


def current() -> set[str]:
    protos = [path for path in ROOT.glob("proto/*.proto") if path.name != "onnx.proto"]  # which we only read
    with tempfile.TemporaryDirectory() as scratch:
        kinds = {
            "protocol": protocol_promises(ROOT, protos),
            "compute.h": header_promises(ROOT / "client/compute.h", Path(scratch)),
            "libcompute": _library(),
            "python": _python(),
            "command": _commands(),
            "setting": _settings(Path(scratch)),
            "stored": _samples(),
        }
        return {f"{kind}: {promise}" for kind, promises in kinds.items() for promise in promises}


def recorded() -> set[str]:
    return set(BASELINE.read_text().splitlines())
