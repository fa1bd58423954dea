"""The order of an epoch's rows."""

import numpy as np

from compute_client._arrays import Array


def _draws(state: int, count: int) -> Array:
    """SplitMix64's first `count`."""
    mixed = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(
        state % (1 << 64)
    )
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


def shuffled_rows(rows: int, seed: int, epoch: int) -> Array:
    """Fisher and Yates's, inside out."""
    state = int(_draws(int(_draws(seed, 1)[0]) + epoch, 1)[0])
    order = [0] * rows
    for row, place in enumerate((_draws(state, rows) % np.arange(1, rows + 1, dtype=np.uint64)).tolist()):
        order[row] = order[place]
        order[place] = row
    return np.array(order)
