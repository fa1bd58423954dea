"""What a training measures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metrics:
    """Means over some examples."""

    loss: float
    accuracy: float | None
    """From 0 to 1. Mean squared error has none."""
    skipped: int
    """Steps whose gradients overflowed in f16, and which so only lowered the loss scale."""

    def __str__(self) -> str:
        return f"loss {self.loss:.4g}" + ("" if self.accuracy is None else f", accuracy {self.accuracy:.2%}")


@dataclass(frozen=True)
class Epoch:
    number: int
    """From 1."""
    train: Metrics
    """Of each batch, just before the model learnt from it."""
    test: Metrics | None

    def __str__(self) -> str:
        return f"epoch {self.number}: {self.train}" + (f"; test {self.test}" if self.test else "")


@dataclass
class Totals:
    """Of the steps so far in one pass over some examples."""

    rows: int = 0
    labels: int = 0
    correct: int = 0
    skipped: int = 0
    loss_sum: float = 0.0  # of each step's loss times its rows

    def metrics(self) -> Metrics:
        return Metrics(
            self.loss_sum / self.rows, self.correct / self.labels if self.labels else None, self.skipped
        )
