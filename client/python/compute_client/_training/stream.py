"""One Train call, and so one copy of a model's weights on the daemon."""

import queue
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from compute_client._channel import PART_BYTES, Channel
from compute_client._errors import FailedPreconditionError, InternalError
from compute_client._protocol import Message, request_for

IN_FLIGHT = 3


def _end(requests: "queue.SimpleQueue[Message]", call: Any) -> None:
    requests.put(None)
    call.cancel()


class Stream:
    """Any failure ends it, as it does on the daemon."""

    def __init__(self, channel: Channel, start: dict[str, object], checkpoint: bytes) -> None:
        self._channel = channel
        self._requests: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._call = channel.converse("Train", iter(self._requests.get, None))
        self._fault = ""
        self.close = weakref.finalize(self, _end, self._requests, self._call)
        with self._exchange():
            self._requests.put(request_for("Train", start={**start, "checkpoint_bytes": len(checkpoint)}))
            for offset in range(0, len(checkpoint), PART_BYTES):
                self._requests.put(
                    request_for("Train", checkpoint_piece=checkpoint[offset : offset + PART_BYTES])
                )
            self.started = self._receive().started

    def run(self, requests: Iterable[Message], take_steps: Callable[[Any], None]) -> None:
        """Sends batches a few ahead of their answers, so that the device never waits."""
        with self._exchange():
            unanswered = 0
            for request in requests:
                self._requests.put(request)
                unanswered += 1
                if unanswered == IN_FLIGHT:
                    take_steps(self._receive().stepped.steps)
                    unanswered -= 1
            for _ in range(unanswered):
                take_steps(self._receive().stepped.steps)

    def fetch(self, file: str, client_state: bytes = b"") -> list[bytes]:
        with self._exchange():
            self._requests.put(request_for("Train", fetch={"file": file, "client_state": client_state}))
            pieces = [self._receive().piece]
            while not pieces[-1].last:
                pieces.append(self._receive().piece)
            return [piece.data for piece in pieces]

    @contextmanager
    def _exchange(self) -> Iterator[None]:
        if not self.close.alive:
            raise FailedPreconditionError(f"the training has ended{self._fault}")
        try:
            yield
        except BaseException as fault:
            self._fault = f": {str(fault) or type(fault).__name__}"
            self.close()
            raise

    def _receive(self) -> Message:
        try:
            return next(self._call)
        except grpc.RpcError as error:
            raise self._channel.explain(error) from None
        except StopIteration:
            raise InternalError("the daemon ended the training without an answer") from None
