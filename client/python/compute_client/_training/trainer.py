"""Epochs and single steps."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from compute_client._arrays import Data
from compute_client._atomic import check_writable, write_atomically
from compute_client._errors import InvalidArgumentError, UnavailableError
from compute_client._reports import Signature
from compute_client._training.bookmark import hash_examples
from compute_client._training.examples import Examples, Inputs, check_examples
from compute_client._training.feed import Feed
from compute_client._training.interrupts import deferred_interrupt
from compute_client._training.method import Method, check_count, check_positive
from compute_client._training.order import shuffled_rows
from compute_client._training.results import Epoch, Metrics, Totals
from compute_client._training.state import State


@dataclass(frozen=True)
class _Course:
    """One call of `fit`."""

    examples: Examples
    test: Examples | None
    batch_size: int
    learning_rate: float
    identity: dict[str, object]
    is_interrupted: Callable[[], bool]


class Trainer:
    """A copy of a model's weights, with its optimizer's state, on the daemon. `Function.trainer` makes one.

    It serves one thread at a time. `inputs` is an array or a dict of them, whose first axis counts examples.
    """

    def __init__(self, state: State, signature: Signature, method: Method) -> None:
        self._state, self._signature, self._method = state, signature, method
        # While calls of `fit` are catching up with a checkpoint, the epochs that they have asked for.
        self._replayed: int | None = 0
        self._identity = method.identity() | ({"model": signature.digest} if signature.digest else {})
        with state.resuming():
            state.bookmark.check_identity(self._identity)
        state.bookmark.identity |= self._identity

    @property
    def steps(self) -> int:
        """How many batches it has learnt from, a checkpoint's included."""
        return self._state.steps

    def fit(
        self,
        inputs: Inputs,
        labels: Data,
        *,
        epochs: int = 1,
        batch_size: int = 32,
        test: tuple[Inputs, Data] | None = None,
        learning_rate: float | None = None,
        on_epoch: Callable[[Epoch], object] | None = None,
    ) -> list[Epoch]:
        """Trains for more epochs, each in a new order. It skips those that a resumed checkpoint has had."""
        examples, tested = self._check(inputs, labels), self._check(*test) if test else None
        batch_size, rate = check_count("batch_size", batch_size), self._rate(learning_rate)
        identity = self._identify(examples, rate, batch_size)
        goal = self._plan(check_count("epochs", epochs), identity)
        if goal is None:
            return []
        with deferred_interrupt() as is_interrupted:
            course = _Course(examples, tested, batch_size, rate, identity, is_interrupted)
            return self._persevere(course, goal, on_epoch or (lambda _: None))

    def step(self, inputs: Inputs, labels: Data, *, learning_rate: float | None = None) -> Metrics:
        """Learns from one batch, and gives its measures from just before."""
        examples = self._check(inputs, labels)
        return self._run_in_order(examples, len(examples), self._rate(learning_rate))

    def evaluate(self, inputs: Inputs, labels: Data, *, batch_size: int = 32) -> Metrics:
        """Measures as in inference, and changes nothing."""
        return self._run_in_order(self._check(inputs, labels), check_count("batch_size", batch_size), None)

    def export(self) -> bytes:
        """The ONNX model with the weights as they are now, for `Client.load` or any runtime."""
        with deferred_interrupt():
            return b"".join(self._state.stream.fetch("FILE_MODEL"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes that model, whole or not at all."""
        check_writable(Path(path))
        write_atomically(Path(path), [self.export()])

    def save_checkpoint(self, path: str | os.PathLike[str] | None = None) -> None:
        """Writes all that a later trainer needs to go on from here, by default to `checkpoint`."""
        chosen = Path(path).absolute() if path else self._state.path
        if not chosen:
            raise InvalidArgumentError("give a path, here or as the trainer's checkpoint=")
        check_writable(chosen)
        with deferred_interrupt():
            self._state.save(chosen)

    def close(self) -> None:
        """Frees its memory on the daemon. What has not been saved is lost."""
        self._state.stream.close()

    def __enter__(self) -> "Trainer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check(self, inputs: Inputs, labels: Data) -> Examples:
        return check_examples(self._signature, inputs, labels, has_classes=self._method.loss != "mse")

    def _rate(self, given: float | None) -> float:
        return self._method.learning_rate if given is None else check_positive("learning_rate", given)

    def _run_in_order(self, examples: Examples, batch_size: int, rate: float | None) -> Metrics:
        feed = Feed(examples, np.arange(len(examples)), batch_size, Totals(), rate)
        with deferred_interrupt() as is_interrupted:
            self._state.run(feed, is_interrupted)
        return feed.totals.metrics()

    # ---- Epochs ----

    def _identify(self, examples: Examples, rate: float, batch_size: int) -> dict[str, object]:
        """Hashing takes as long as an epoch of a small model, so it is done only for a checkpoint."""
        data = {"data": hash_examples(examples)} if self._state.path else {}
        return self._identity | data | {"lr": rate, "batch": batch_size}

    def _plan(self, epochs: int, identity: dict[str, object]) -> int | None:
        """How many epochs will be finished after this call, or None if the checkpoint is from a later one."""
        bookmark = self._state.bookmark
        if self._replayed is None:
            bookmark.totals = Totals()
            return bookmark.epochs + epochs
        place, goal = (bookmark.epochs, bookmark.totals.rows), self._replayed + epochs
        if place > (goal, 0):
            self._replayed = goal
            return None
        with self._state.resuming():
            bookmark.check_identity(identity)
        self._replayed = None
        return goal

    def _persevere(self, course: _Course, goal: int, on_epoch: Callable[[Epoch], object]) -> list[Epoch]:
        state, history = self._state, dict[int, Epoch]()
        state.bookmark.identity = course.identity
        self._save_progress()  # so that going back never undoes an earlier call
        while state.bookmark.epochs < goal and not course.is_interrupted():
            try:
                epoch = self._run_epoch(course, is_last=state.bookmark.epochs + 1 == goal)
            except UnavailableError as loss:
                state.recover(loss, course.is_interrupted)
                state.bookmark.identity = course.identity
                continue
            if epoch:
                history[epoch.number] = epoch
                on_epoch(epoch)
        self._save_progress()
        return list(history.values())

    def _save_progress(self) -> None:
        if self._state.path and not self._state.is_saved:
            self._state.save(self._state.path)

    def _run_epoch(self, course: _Course, is_last: bool) -> Epoch | None:
        """None if it was interrupted."""
        bookmark = self._state.bookmark
        order = shuffled_rows(len(course.examples), self._method.seed, bookmark.epochs)
        feeds = [Feed(course.examples, order, course.batch_size, bookmark.totals, course.learning_rate)]
        if course.test:
            feeds.append(Feed(course.test, np.arange(len(course.test)), course.batch_size, Totals(), None))
        if not all(self._complete(feed, course.is_interrupted) for feed in feeds):
            return None
        bookmark.epochs, bookmark.totals = bookmark.epochs + 1, Totals()
        if is_last:
            self._save_progress()
        return Epoch(
            bookmark.epochs, feeds[0].totals.metrics(), feeds[1].totals.metrics() if course.test else None
        )

    def _complete(self, feed: Feed, is_interrupted: Callable[[], bool]) -> bool:
        while not feed.is_done and not is_interrupted():
            self._state.run(feed, lambda: is_interrupted() or self._state.is_due)
            if self._state.is_due:
                self._save_progress()
        return feed.is_done
