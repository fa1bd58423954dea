"""The connection: calls by a method's name, with our headers, that fail with our exceptions."""

from collections.abc import Iterable, Iterator
from typing import Any

import grpc

from compute_client._credentials import Route, make_credentials, make_headers, parse_address
from compute_client._errors import ComputeError, FailedPreconditionError, error_for
from compute_client._protocol import METHODS, Message, message_class, request_for
from compute_client._settings import Settings

PART_BYTES = 1 << 20  # of a file or a tensor that is sent as a stream

OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    # A new client must not inherit another's wait before redialling.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
)


class Channel:
    """Threads may share one. It dials when it is first used, and again whenever the daemon has gone."""

    def __init__(self, settings: Settings) -> None:
        self.address = settings.address
        uri, self._route = parse_address(settings.address)
        self._headers = make_headers(settings, self._route)
        credentials = make_credentials(settings, self._route)
        if credentials:
            self._channel = grpc.secure_channel(uri, credentials, OPTIONS)
        else:
            self._channel = grpc.insecure_channel(uri, OPTIONS)
        self._stubs: dict[str, Any] = {}
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        self._channel.close()

    def ask(self, method: str, /, **fields: object) -> Message:
        return self.call(method, request_for(method, **fields))

    def call(self, method: str, request: Message, timeout: float | None = None) -> Message:
        try:
            return self._stub("unary_unary", method)(request, metadata=self._headers, timeout=timeout)
        except grpc.RpcError as error:
            raise self.explain(error) from None

    def send(self, method: str, parts: Iterable[Message]) -> Message:
        """If `parts` raises, the call is cancelled, and so the daemon keeps nothing."""
        faults: list[Exception] = []

        def watched() -> Iterator[Message]:  # on a thread of gRPC's, which would only log a fault
            try:
                yield from parts
            except Exception as fault:
                faults.append(fault)
                raise

        try:
            return self._stub("stream_unary", method)(watched(), metadata=self._headers)
        except grpc.RpcError as error:
            raise faults[0] if faults else self.explain(error) from None

    def converse(self, method: str, requests: Iterator[Message]) -> Any:
        """Gives gRPC's iterator of responses, whose errors are for `explain`."""
        return self._stub("stream_stream", method)(requests, metadata=self._headers)

    def explain(self, error: Any) -> ComputeError:
        code, message = error.code().name, error.details() or ""
        if code == "UNAVAILABLE" and message.startswith(
            ("failed to connect", "DNS resolution", "errors resolving")
        ):
            advice = (
                " over TLS; check that it listens there, and that `ca` signed its certificate for that name"
                if self._route is Route.TLS
                else "; start computed, or give another address"
            )
            message = f"no daemon answers at {self.address}{advice}: {message}"
        return error_for(code, message, dict(error.trailing_metadata() or ()).get("x-request-id"))

    def _stub(self, kind: str, name: str) -> Any:
        if self._is_closed:
            raise FailedPreconditionError("the client is closed")
        if name not in self._stubs:
            method = METHODS[name]
            self._stubs[name] = getattr(self._channel, kind)(
                f"/{method.containing_service.full_name}/{name}",
                message_class(method.input_type.full_name).SerializeToString,
                message_class(method.output_type.full_name).FromString,
            )
        return self._stubs[name]
