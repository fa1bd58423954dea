"""What an address means, and what may travel to it."""

import ipaddress
import os
import re
import ssl
from enum import Enum, auto
from pathlib import Path
from typing import Any
from urllib.parse import quote

import grpc

from compute_client._errors import FailedPreconditionError, InvalidArgumentError
from compute_client._settings import Settings

LONGEST_SOCKET_PATH = 107
LONGEST_HEADER = 2048


class Route(Enum):
    UNIX = auto()
    LOOPBACK = auto()
    CLEAR = auto()
    TLS = auto()


def parse_address(address: str) -> tuple[str, Route]:
    """Gives gRPC's URI for it."""
    if address.startswith("unix:"):
        path = os.fsencode(address.removeprefix("unix:"))
        if not 0 < len(path) <= LONGEST_SOCKET_PATH:
            raise InvalidArgumentError(
                f'address "{address}": a socket\'s path has 1 to {LONGEST_SOCKET_PATH} bytes'
            )
        return f"unix:{quote(path)}", Route.UNIX
    parts = re.fullmatch(r"(tls://)?([^/?#@\s]+):([0-9]+)", address)
    if not parts or not 0 < int(parts[3]) <= 0xFFFF:
        raise InvalidArgumentError(f'address "{address}": expected unix:PATH, HOST:PORT or tls://HOST:PORT')
    route = Route.TLS if parts[1] else Route.LOOPBACK if _is_loopback(parts[2]) else Route.CLEAR
    return f"dns:///{parts[2]}:{parts[3]}", route


def _is_loopback(host: str) -> bool:
    try:
        if host.startswith("[") and host.endswith("]"):
            return ipaddress.IPv6Address(host[1:-1]) == ipaddress.IPv6Address("::1")
        return host.lower() == "localhost" or ipaddress.IPv4Address(host).is_loopback
    except ValueError:
        return False


def make_headers(settings: Settings, route: Route) -> tuple[tuple[str, str], ...]:
    if settings.token and route is Route.CLEAR and not settings.insecure:
        raise FailedPreconditionError(
            f"the token would travel in clear to {settings.address}; "
            f"use tls://{settings.address}, or allow it with insecure=True"
        )
    headers = []
    if settings.token:
        headers.append(("authorization", _header_value(f"Bearer {settings.token}", "the token")))
    if settings.visible_devices is not None:
        devices = _header_value(settings.visible_devices, "COMPUTE_VISIBLE_DEVICES")
        headers.append(("compute-visible-devices", devices))
    return tuple(headers)


def _header_value(value: str, what: str) -> str:
    """The message does not quote the value, which may be a secret."""
    if len(value) > LONGEST_HEADER or not value.isascii() or not value.isprintable():
        raise InvalidArgumentError(f"{what} must be one short line of printable ASCII")
    return value


# ---- TLS. gRPC would report a bad file only as a failure to connect, so they are checked here. ----


def make_credentials(settings: Settings, route: Route) -> Any:
    """None for a channel without TLS."""
    if route in (Route.LOOPBACK, Route.CLEAR) and settings.expects_tls:
        raise InvalidArgumentError(
            f"`ca`, `cert` and `key` are for TLS; write the address as tls://{settings.address}"
        )
    if route is not Route.TLS:
        return None
    roots = _read_certificate("ca", settings.ca) if settings.ca else _system_roots()
    if settings.cert and settings.key:
        chain = _read_certificate("cert", settings.cert)
        return grpc.ssl_channel_credentials(roots, _read_key(settings.key, settings.cert), chain)
    if settings.cert or settings.key:
        raise InvalidArgumentError("`cert` and `key` go together; give both or neither")
    return grpc.ssl_channel_credentials(roots)


def _system_roots() -> bytes | None:
    """Left to itself, grpcio would trust only the list that it was built with."""
    path = ssl.get_default_verify_paths().cafile
    return Path(path).read_bytes() if path and "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH" not in os.environ else None


def _read(setting: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidArgumentError(f"{setting}: cannot read {path}: {error.strerror}") from None


def _read_certificate(setting: str, path: str) -> bytes:
    text = _read(setting, path)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except ssl.SSLError:
        raise InvalidArgumentError(f"{setting}: {path} has no certificate in PEM form") from None
    return text


def _read_key(path: str, certificate: str) -> bytes:
    text = _read("key", path)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(certificate, path, password="")
    except ssl.SSLError as error:
        is_another = error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED")
        fault = "is not the key of `cert`" if is_another else "has no unencrypted private key in PEM form"
        raise InvalidArgumentError(f"key: {path} {fault}") from None
    return text
