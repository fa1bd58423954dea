"""A training's state: the stream that holds it, and the checkpoint that can bring it back."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from compute_client._atomic import check_writable, write_atomically
from compute_client._errors import FailedPreconditionError, InvalidArgumentError, UnavailableError, error_for
from compute_client._session import Session
from compute_client._training.bookmark import Bookmark, read_bookmark
from compute_client._training.feed import Feed
from compute_client._training.stream import Stream

LOG = logging.getLogger("compute_client")

# By default, saving takes no more than about a twentieth of the time.
USUAL_INTERVAL, INTERVAL_PER_SAVE = 30.0, 20
PATIENCE, RETRY_PAUSE = 120.0, 0.2
MOST_LOSSES = 5  # with no new checkpoint between them


class State:
    def __init__(
        self, session: Session, start: dict[str, object], path: Path | None, every: float | None
    ) -> None:
        self._session, self._start, self._every = session, start, every
        self.path = path
        self.steps = self._losses = 0
        if path:
            check_writable(path)
        self._open()

    @property
    def is_due(self) -> bool:
        return self.path is not None and time.monotonic() >= self._due_at

    @property
    def is_saved(self) -> bool:
        return self._place() == self._saved_place

    def run(self, feed: Feed, should_pause: Callable[[], bool]) -> None:
        earlier = self.steps - feed.steps_taken
        try:
            feed.run(self.stream, should_pause)
        finally:
            self.steps = earlier + feed.steps_taken

    def save(self, path: Path) -> None:
        began = time.monotonic()
        write_atomically(path, self.stream.fetch("FILE_CHECKPOINT", self.bookmark.write()))
        if path == self.path:
            self._losses = self._losses if self.is_saved else 0
            self._plan_checkpoint(time.monotonic() - began)

    def recover(self, loss: UnavailableError, is_interrupted: Callable[[], bool]) -> None:
        """Goes back to the checkpoint, once the worker or the daemon has returned. Otherwise it raises."""
        self._losses += 1
        if not self.path or self._losses >= MOST_LOSSES:
            raise loss
        LOG.warning("%s; trying again", loss)
        give_up = time.monotonic() + PATIENCE
        while time.monotonic() < give_up and not is_interrupted():
            time.sleep(RETRY_PAUSE)
            try:
                return self._open()
            except UnavailableError as again:
                loss = again
        raise loss

    @contextmanager
    def resuming(self) -> Iterator[None]:
        """Says which checkpoint was refused."""
        try:
            yield
        except (FailedPreconditionError, InvalidArgumentError) as error:
            message = f"cannot resume from {self.path}: {error}\nTo start afresh, remove that file."
            raise error_for(error.code, message) from None

    def _open(self) -> None:
        if self.path and self.path.exists():
            with self.resuming():
                checkpoint = self.path.read_bytes()
                if not checkpoint:
                    raise InvalidArgumentError("it is empty")
                self.stream = Stream(self._session.channel, self._start, checkpoint)
                self.bookmark = read_bookmark(self.stream.started.client_state)
            epochs, rows = self.bookmark.epochs, self.bookmark.totals.rows
            LOG.warning("resuming from %s, after %d epochs and %d rows", self.path, epochs, rows)
        else:
            self.stream, self.bookmark = Stream(self._session.channel, self._start, b""), Bookmark()
        self.steps = self.stream.started.steps
        self._plan_checkpoint(0)

    def _place(self) -> tuple[int, int, int]:
        return self.steps, self.bookmark.epochs, self.bookmark.totals.rows

    def _plan_checkpoint(self, seconds_to_save: float) -> None:
        self._saved_place = self._place()
        self._due_at = time.monotonic() + (
            self._every or max(USUAL_INTERVAL, INTERVAL_PER_SAVE * seconds_to_save)
        )
