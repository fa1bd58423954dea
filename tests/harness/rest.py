"""A daemon's REST port, through plain HTTP."""

import http.client
import json
import re
import socket
from collections.abc import Mapping
from typing import Any

from harness.daemon import Daemon

ANY_PORT = "127.0.0.1:0"


def http_address(daemon: Daemon) -> str:
    """HOST:PORT, as the log gives it."""
    return str(re.findall(r'listening on https?://([^\s"]+)', daemon.log)[-1])


def strict_json(text: bytes) -> Any:
    """Python's own reader takes NaN and Infinity, which are not JSON."""

    def refuse(word: str) -> None:
        raise ValueError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse) if text else None


def fetch(
    daemon: Daemon, path: str, body: Any = None, headers: Mapping[str, str] | None = None
) -> tuple[int, Any]:
    """A GET, or with a body a POST. A dictionary is sent as JSON, and an iterator in chunks."""
    connection = http.client.HTTPConnection(http_address(daemon), timeout=60)
    try:
        sent = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, sent, dict(headers or {}))
        response = connection.getresponse()
        return response.status, strict_json(response.read())
    finally:
        connection.close()


def scrape(daemon: Daemon, token: str = "") -> str:
    connection = http.client.HTTPConnection(http_address(daemon), timeout=60)
    try:
        connection.request("GET", "/metrics", headers={"Authorization": f"Bearer {token}"} if token else {})
        response = connection.getresponse()
        text = response.read().decode()
    finally:
        connection.close()
    if response.status != 200 or "version=0.0.4" not in response.getheader("Content-Type", ""):
        raise AssertionError(f"/metrics answered {response.status}: {text}")
    return text


def dial(daemon: Daemon) -> socket.socket:
    host, port = http_address(daemon).rsplit(":", 1)
    return socket.create_connection((host, int(port)), timeout=60)


def start_post(daemon: Daemon, path: str, size: int, body: bytes = b"", token: str = "") -> socket.socket:
    """Sends the headers of a POST of `size` bytes, and as much of it as `body` has."""
    connection = dial(daemon)
    identity = f"Authorization: Bearer {token}\r\n" if token else ""
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{identity}Content-Length: {size}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def read_reply(connection: socket.socket) -> tuple[int, Any]:
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, strict_json(response.read())
