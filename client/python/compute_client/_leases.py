"""Renews the leases of a client's tensors, and frees those that the program has dropped."""

import queue
import threading
import time
from collections import deque
from contextlib import suppress

from compute_client._channel import Channel
from compute_client._errors import ComputeError, NotFoundError
from compute_client._protocol import request_for

RENEWALS_IN_LEASE = 3
SHORTEST_PERIOD, LONGEST_PERIOD = 0.01, 3600.0
TIME_LIMIT = 5.0  # and so how long a daemon that hangs can hold up a program's exit


def _period_for(lease_seconds: float) -> float:
    return min(max(lease_seconds / RENEWALS_IN_LEASE, SHORTEST_PERIOD), LONGEST_PERIOD)


class Leases:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._lock = threading.Lock()  # over the next four
        self._handles: set[str] = set()
        self._period = LONGEST_PERIOD
        self._due_at = time.monotonic() + LONGEST_PERIOD
        self._thread: threading.Thread | None = None

        self._dropped: deque[str] = deque()
        self._freeing = threading.Lock()
        self._wakes: queue.SimpleQueue[bool] = queue.SimpleQueue()  # False ends the thread

    def add(self, handle: str, lease_seconds: float) -> None:
        with self._lock:
            self._handles.add(handle)
            self._plan_renewal(time.monotonic(), lease_seconds)
            if not self._thread:
                self._thread = threading.Thread(target=self._serve, name="compute_client leases", daemon=True)
                self._thread.start()

    def free(self, handle: str) -> None:
        """One that has gone already is no fault."""
        with self._lock:
            if handle not in self._handles:
                return
            self._handles.remove(handle)
        with suppress(NotFoundError):
            self._channel.ask("FreeTensor", handle=handle)

    def drop(self, handle: str) -> None:
        """For the garbage collector, which may run in any thread at any point. So it takes no lock."""
        self._dropped.append(handle)
        self._wakes.put(True)

    def free_dropped(self) -> None:
        """When this returns, their memory is free for the next call."""
        with self._freeing:
            dropped = {self._dropped.popleft() for _ in range(len(self._dropped))}
            with self._lock:
                dropped &= self._handles
            with suppress(ComputeError):  # they then go with their leases
                self._free_together(list(dropped))
            with self._lock:  # only now: if closing cuts that call short, it frees them itself
                self._handles -= dropped

    def close(self) -> None:
        """Frees every tensor. The garbage collector may call it, but only once no tensor is left to add."""
        self._wakes.put(False)
        with suppress(ComputeError):
            self._free_together(list(self._handles))
        self._handles = set()

    def _free_together(self, handles: list[str]) -> None:
        if not handles:
            return
        try:
            request = request_for("FreeTensor", handle=handles[0], more_handles=handles[1:])
            self._channel.call("FreeTensor", request, TIME_LIMIT)
        except NotFoundError:  # and so none was freed
            gone, _ = self._renew(handles)
            if gone:
                self._free_together(list(set(handles) - gone))

    def _renew(self, handles: list[str]) -> tuple[set[str], float]:
        response = self._channel.call(
            "RenewTensors", request_for("RenewTensors", handles=handles), TIME_LIMIT
        )
        return set(response.not_found), response.lease_seconds

    def _plan_renewal(self, since: float, lease_seconds: float) -> None:
        self._period = _period_for(lease_seconds)
        if since + self._period < self._due_at:
            self._due_at = since + self._period
            self._wakes.put(True)

    def _renew_all(self) -> None:
        """One that fails is made again when the next is due."""
        began = time.monotonic()
        with self._lock:
            handles = list(self._handles)
            self._due_at = began + (self._period if handles else LONGEST_PERIOD)
        if handles:
            gone, lease_seconds = self._renew(handles)
            with self._lock:
                self._handles -= gone
                self._plan_renewal(began, lease_seconds)

    def _wait(self) -> bool:
        try:
            return self._wakes.get(timeout=max(self._due_at - time.monotonic(), 0))
        except queue.Empty:
            return True

    def _serve(self) -> None:
        while self._wait():
            with suppress(
                ValueError, ComputeError
            ):  # gRPC's ValueError is for a channel that has just closed
                self.free_dropped()
                if time.monotonic() >= self._due_at:
                    self._renew_all()
