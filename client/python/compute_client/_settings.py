"""Where settings come from: the caller, the environment, client.yaml, the defaults. The first wins."""

import codecs
import os
import socket
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from compute_client._errors import InvalidArgumentError

VARIABLES = {
    "address": "COMPUTED_ADDRESS",
    "token": "COMPUTED_TOKEN",
    "ca": "COMPUTED_CA",
    "cert": "COMPUTED_CERT",
    "key": "COMPUTED_KEY",
    "insecure": "COMPUTED_INSECURE",
    "visible_devices": "COMPUTE_VISIBLE_DEVICES",
}
FILES = ("ca", "cert", "key")
SWITCH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
NULLS = ("~", "null", "Null", "NULL")
CURLY_QUOTES = tuple("\u201c\u201d\u201e\u2018\u2019")
CAUSES = {  # of a syntax error, by how its line starts
    b"\t": "YAML does not allow tabs here; indent with spaces",
    b"```": "found a Markdown code fence; remove its line, and the one that closes it",
}
SYSTEM_SOCKET = Path("/run/computed/computed.sock")


@dataclass(frozen=True)
class Settings:
    address: str
    insecure: bool
    expects_tls: bool  # the caller itself gave one of the files
    token: str | None = field(default=None, repr=False)
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    visible_devices: str | None = None


def resolve_settings(given: Mapping[str, str | None]) -> Settings:
    from_environment = ((name, os.environ.get(variable)) for name, variable in VARIABLES.items())
    values: dict[str, str] = {}
    for name, value in (*given.items(), *from_environment, *_read_file(_file_path())):
        # An empty value counts as none, except that an empty list of devices hides them all.
        if value is not None and (value or name == "visible_devices"):
            values.setdefault(name, value)
    insecure = values.pop("insecure", "false")
    if insecure.lower() not in SWITCH:
        raise InvalidArgumentError(f'insecure: expected true or false, got "{insecure}"')
    address = values.pop("address", None) or f"unix:{_find_socket()}"
    return Settings(address, SWITCH[insecure.lower()], any(given.get(name) for name in FILES), **values)


# ---- client.yaml ----


def _file_path() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or _home() / ".config", "computed/client.yaml")


def _read_file(path: Path) -> Iterator[tuple[str, str]]:
    """Each value as it was typed, so that a token such as 0123 is not a number."""
    lines: dict[str, int] = {}
    for key, value in _parse(path) if os.access(path, os.F_OK) else ():
        line = key.start_mark.line + 1
        place = f"{path}:{line}"
        if not isinstance(key, yaml.ScalarNode) or not isinstance(value, yaml.ScalarNode):
            raise InvalidArgumentError(f"{place}: expected a name and one value")
        name, text = key.value, value.value.strip()
        if not value.style and text.startswith(CURLY_QUOTES):
            raise InvalidArgumentError(
                f'{place}: a name or a value starts with a curly quote; retype it as "'
            )
        if name not in VARIABLES:
            raise InvalidArgumentError(f'{place}: no setting "{name}"; there is: {" ".join(VARIABLES)}')
        if name in lines:
            raise InvalidArgumentError(
                f'{place}: "{name}" is set already, on line {lines[name]}; keep one of the two'
            )
        lines[name] = line
        if value.style or text not in NULLS:
            yield name, _resolve_path(path.parent, text) if name in FILES and text else text


def _parse(path: Path) -> "list[tuple[yaml.Node, yaml.Node]]":
    """A stray `---` makes an empty document, which is harmless."""
    roots = [root for root in _compose(path) if root.value]
    if len(roots) > 1:
        place = f"{path}:{roots[1].start_mark.line + 1}"
        raise InvalidArgumentError(f"{place}: a second YAML document starts here; remove the `---` above it")
    if roots and not isinstance(roots[0], yaml.MappingNode):
        place = f"{path}:{roots[0].start_mark.line + 1}"
        raise InvalidArgumentError(
            f'{place}: expected lines such as "address: unix:PATH", with a space after the colon'
        )
    return list(roots[0].value) if roots else []


def _compose(path: Path) -> "list[yaml.Node]":
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {path}: {error.strerror}") from None
    if b"\0" not in data:  # as UTF-16 has
        data = data.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    try:
        return list(yaml.compose_all(data, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
    except yaml.MarkedYAMLError as error:  # whose own text would quote the line, which may hold the token
        number = error.problem_mark.line
        line = b"".join(data.removeprefix(codecs.BOM_UTF8).splitlines()[number : number + 1]).lstrip(b" ")
        causes = (cause for start, cause in CAUSES.items() if line.startswith(start))
        raise InvalidArgumentError(
            f"{path}:{number + 1}: {next(causes, f'not valid YAML: {error.problem}')}"
        ) from None
    except yaml.YAMLError:
        raise InvalidArgumentError(f"{path}: not text; save the file as UTF-8 text") from None


def _resolve_path(folder: Path, path: str) -> str:
    return str(_home() / path[2:] if path.startswith("~/") else folder / path)


# ---- The default socket ----


def _home() -> Path:
    return Path(os.path.expanduser("~"))  # noqa: PTH111, since Path.home() fails for a user with no account


def _folder_from_environment(variable: str) -> Path | None:
    """The XDG specification has a relative path ignored."""
    folder = os.environ.get(variable, "")
    return Path(folder) if folder.startswith("/") else None


def _own_sockets() -> list[Path]:
    if os.geteuid() == 0:
        return [SYSTEM_SOCKET, Path("/var/lib/computed/computed.sock")]
    runtime = _folder_from_environment("XDG_RUNTIME_DIR")
    state = _folder_from_environment("XDG_STATE_HOME") or _home() / ".local/state"
    return [folder / "computed/computed.sock" for folder in (runtime, state) if folder]


def _is_listening(path: Path) -> bool:
    """A socket's file outlives a daemon that was killed, so only a connection tells."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return True


def _find_socket() -> Path:
    paths = [*_own_sockets(), SYSTEM_SOCKET]
    return next(filter(_is_listening, paths), paths[0])
