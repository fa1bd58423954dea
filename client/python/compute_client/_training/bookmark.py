"""What a checkpoint holds for its client: which training it belongs to, and how far that has come."""

import json
from dataclasses import asdict, dataclass, field, fields
from hashlib import sha256
from typing import Any

import numpy as np

from compute_client._arrays import bytes_of, datatype_of
from compute_client._errors import FailedPreconditionError
from compute_client._training.examples import Examples
from compute_client._training.results import Totals

VERSION_KEY, VERSION = "computectl_train", 1
KEYWORDS = {"batch": "batch_size", "lr": "learning_rate"}  # where ours differ from the stored names


@dataclass
class Bookmark:
    identity: dict[str, Any] = field(default_factory=dict)  # all that decides the result, but for the epochs
    epochs: int = 0  # that are finished
    totals: Totals = field(default_factory=Totals)  # of the next

    def write(self) -> bytes:
        stored = {VERSION_KEY: VERSION, "identity": self.identity, "epochs": self.epochs}
        return json.dumps(stored | asdict(self.totals)).encode()

    def check_identity(self, ours: dict[str, Any]) -> None:
        """A model that this client did not upload has no hash, and so only the daemon checks it."""
        for key, value in ours.items():
            theirs = self.identity.get(key, value)
            if theirs != value:
                other = {"model": "another model", "data": "other data"}.get(key)
                raise FailedPreconditionError(
                    f"it was made with {other or f'{KEYWORDS.get(key, key)}={theirs!r}'}"
                )


def read_bookmark(data: bytes) -> Bookmark:
    try:
        stored = json.loads(data)
        if stored[VERSION_KEY] > VERSION:
            raise FailedPreconditionError("it needs a newer compute_client")
        totals = Totals(**{each.name: stored[each.name] for each in fields(Totals)})
        return Bookmark(dict(stored["identity"]), int(stored["epochs"]), totals)
    except (KeyError, TypeError, ValueError):
        raise FailedPreconditionError("it was made by neither compute_client nor computectl") from None


def hash_examples(examples: Examples) -> str:
    digest = bytes(32)
    for column in examples.columns:
        name = datatype_of(column).lower().replace("fp", "f").replace("uint", "u").replace("int", "i")
        for part in (name.encode(), np.array(column.shape, "<i8").tobytes(), bytes_of(column)):
            digest = sha256(digest + sha256(part).digest()).digest()
    return digest.hex()
