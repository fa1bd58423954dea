"""A pass over some examples, which may pause between requests."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from compute_client._arrays import Array
from compute_client._channel import PART_BYTES
from compute_client._errors import ComputeError, InvalidArgumentError, UnavailableError, error_for
from compute_client._protocol import Message
from compute_client._training.examples import Examples
from compute_client._training.results import Totals
from compute_client._training.stream import Stream

# A request has as many steps as take this long, which spreads its cost and keeps a pause prompt.
REQUEST_SECONDS = 0.05
MOST_STEPS = 256


@dataclass
class Feed:
    examples: Examples
    order: Array
    batch_size: int
    totals: Totals  # which also say where it goes on from
    learning_rate: float | None  # None only measures
    steps_taken: int = 0

    @property
    def is_done(self) -> bool:
        return self.totals.rows >= len(self.order)

    def run(self, stream: Stream, should_pause: Callable[[], bool]) -> None:
        """Sends at least one request. When it returns, all have been answered."""
        self._steps, self._sent, self._answered_at = 1, self.totals.rows, time.monotonic()
        try:
            stream.run(self._requests(should_pause), self._take_steps)
        except UnavailableError:
            raise
        except ComputeError as error:
            row = self.examples.first_not_finite(self.order[self.totals.rows : self._sent])
            if row is None:
                raise
            raise error_for(error.code, f"{error}: row {row} holds a NaN or an infinity") from None

    def _requests(self, should_pause: Callable[[], bool]) -> Iterator[Message]:
        batch_size = min(self.batch_size, len(self.order))
        batch_bytes = batch_size * sum(column[:1].nbytes for column in self.examples.columns)
        most_steps = min(max(PART_BYTES // batch_bytes, 1), MOST_STEPS)
        settings = {"learning_rate": self.learning_rate} if self.learning_rate else {"evaluate": True}
        while self._sent < len(self.order):
            rows = self.order[self._sent : self._sent + min(self._steps, most_steps) * batch_size]
            self._sent += len(rows)
            yield self.examples.request(rows, batch_size=batch_size, **settings)
            if should_pause():
                return

    def _take_steps(self, steps: Sequence[Message]) -> None:
        for step in steps:
            if not math.isfinite(step.loss):
                raise InvalidArgumentError(f"the loss is {'NaN' if math.isnan(step.loss) else 'infinite'}")
            self.totals.rows += step.rows
            self.totals.labels += step.labels
            self.totals.correct += step.correct
            self.totals.skipped += step.skipped
            self.totals.loss_sum += step.loss * step.rows
        self.steps_taken += len(steps) if self.learning_rate else 0
        earlier, self._answered_at = self._answered_at, time.monotonic()
        fitting = int(REQUEST_SECONDS * len(steps) / max(self._answered_at - earlier, 1e-6))
        self._steps = min(max(fitting, 1), 2 * self._steps, MOST_STEPS)
