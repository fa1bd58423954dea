"""How a model is trained."""

import math
import operator
from dataclasses import dataclass

from compute_client._errors import InvalidArgumentError

OPTIMIZERS = {"adam": "OPTIMIZER_ADAM", "sgd": "OPTIMIZER_SGD"}
LOSSES = {"cross_entropy": "LOSS_CROSS_ENTROPY", "mse": "LOSS_MEAN_SQUARED_ERROR"}
USUAL_MOMENTUM = 0.9


def check_count(name: str, value: int, lowest: int = 1) -> int:
    if not hasattr(value, "__index__") or not lowest <= value < 1 << 63:
        raise InvalidArgumentError(f"{name}: expected a whole number from {lowest}, got {value!r}")
    return operator.index(value)


def check_positive(name: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise InvalidArgumentError(f"{name}: expected a number above 0, got {value!r}")
    return float(value)


@dataclass(frozen=True)
class Method:
    optimizer: str
    loss: str
    learning_rate: float
    momentum: float
    seed: int
    precision: str

    def start_fields(self) -> dict[str, object]:
        return vars(self) | {"optimizer": OPTIMIZERS[self.optimizer], "loss": LOSSES[self.loss]}

    def identity(self) -> dict[str, object]:
        """What no later call can change."""
        return {name: value for name, value in vars(self).items() if name != "learning_rate"}


def check_method(
    optimizer: str, loss: str, learning_rate: float, momentum: float | None, seed: int, precision: str
) -> Method:
    for name, value, choices in (("optimizer", optimizer, OPTIMIZERS), ("loss", loss, LOSSES)):
        if value not in choices:
            raise InvalidArgumentError(f"{name}: expected {' or '.join(choices)}, got {value!r}")
    if momentum is None:
        momentum = USUAL_MOMENTUM if optimizer == "sgd" else 0
    elif optimizer != "sgd":
        raise InvalidArgumentError('momentum goes with optimizer="sgd"')
    rate = check_positive("learning_rate", learning_rate)
    return Method(optimizer, loss, rate, float(momentum), check_count("seed", seed, 0), precision)
