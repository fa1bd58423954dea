"""One client's connection, and the judge of what it is told."""

import random
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import grpc
import numpy as np

from harness.daemon import CHANNEL_OPTIONS, Parameter
from harness.kept import KeptTensors, call_request, outputs_of
from harness.models import Array
from soak.upheavals import Admin

LOST_AFTER_SECONDS = 120
TOLERANCE = 1e-3

# Failures that are no fault in a client of that name, whatever it asks.
LOTS = {"victim": {"CANCELLED"}, "guest": {"UNAUTHENTICATED"}, "rationed": {"RESOURCE_EXHAUSTED"}}


class Credentials(grpc.UnaryUnaryClientInterceptor, grpc.StreamUnaryClientInterceptor):  # type: ignore[misc]
    """Gives every call a token, and a deadline if it has none."""

    def __init__(self, token: str) -> None:
        self.metadata = [("authorization", f"Bearer {token}")]

    def intercept_unary_unary(self, proceed: Any, details: Any, request: Any) -> Any:
        timeout = details.timeout or LOST_AFTER_SECONDS
        return proceed(
            SimpleNamespace(method=details.method, timeout=timeout, metadata=self.metadata), request
        )

    intercept_stream_unary = intercept_unary_unary


class Visitor:
    def __init__(self, admin: Admin, name: str, choices: random.Random) -> None:
        self.admin, self.name, self.choices = admin, name, choices
        self.generator = np.random.default_rng(choices.getrandbits(64))
        self.outcomes: Counter[str] = Counter()
        self.connect()
        self.begin()

    def connect(self) -> None:
        self.channel = grpc.insecure_channel(self.admin.daemon.address, CHANNEL_OPTIONS)
        self.api = KeptTensors(
            self.admin.daemon, grpc.intercept_channel(self.channel, Credentials(self.name))
        )

    def begin(self) -> None:
        """Upheavals that are over by now excuse nothing."""
        self._past = self.admin.ended.copy()

    def _excuses(self, needs_shaky: bool) -> set[str]:
        met = self.admin.begun - self._past
        excuses = set(LOTS.get(self.name, ()))
        if met["kill"] > 1:  # a request is tried again only once
            excuses.add("INTERNAL")
        if met["drain"] and (needs_shaky or self.name == "confined"):
            excuses.add("UNAVAILABLE")
        return excuses

    def may_have_lost_tensors(self) -> bool:
        met = self.admin.begun - self._past
        return bool(met["kill"] or met["drain"])

    @contextmanager
    def allowing(self, *codes: str, needs_shaky: bool = False) -> Iterator[None]:
        """What is inside may fail with these codes, or with one that an upheaval explains."""
        try:
            yield
            outcome = "OK"
        except grpc.FutureCancelledError:
            outcome = "CANCELLED"
        except grpc.RpcError as error:
            outcome = error.code().name
            is_lost = outcome == "FAILED_PRECONDITION" and "lost" in error.details()
            is_excused = is_lost and needs_shaky and self.may_have_lost_tensors()
            if not is_excused and outcome not in {*codes, *self._excuses(needs_shaky)}:
                raise AssertionError(f"{self.name} got {outcome}: {error.details()}") from error
        self.outcomes[outcome] += 1

    def rows(self, most: int, width: int) -> Array:
        return self.generator.standard_normal((self.choices.randint(1, most), width), np.float32)

    def send(
        self, function: str, x: Array | str, deadline: float | None = None, **parameters: Parameter
    ) -> Any:
        """Gives the call's future."""
        return self.api.stub.ModelInfer.future(
            call_request(function, {"x": x}, **parameters), timeout=deadline
        )

    def check(self, actual: Array, *right: Array) -> None:
        """Any of the `right` answers will do."""
        if not any(actual.shape == each.shape and np.abs(actual - each).max() < TOLERANCE for each in right):
            raise AssertionError(f"{self.name} got a wrong answer:\n{actual}\nand not\n{right[0]}")

    def expect(
        self, call: Any, *right: Array, codes: tuple[str, ...] = (), needs_shaky: bool = False
    ) -> None:
        with self.allowing(*codes, needs_shaky=needs_shaky):
            self.check(outputs_of(call.result())["y"], *right)

    def expect_refusal(self, call: Any, code: str) -> None:
        with self.allowing(code):
            call.result()
            raise AssertionError(f"{self.name} got an answer, and not {code}")
