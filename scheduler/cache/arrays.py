"""The array types that the cache and the plugins exchange."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]  # row numbers in the node table
Mask = NDArray[np.bool_]
Ints = NDArray[np.signedinteger[Any]]

# Each cache of per-node arrays holds this many cells: 16 MB of int64, or 400 arrays at 5,000 nodes. A much larger
# cluster gets more, since it has no fewer applications.
_CELLS_PER_CACHE = 2_000_000
_FEWEST_ARRAYS, _MOST_ARRAYS = 256, 2048


def array_limit(rows: int) -> int:
    """How many arrays of this length a cache may hold."""
    return max(_FEWEST_ARRAYS, min(_MOST_ARRAYS, _CELLS_PER_CACHE // rows))


# On a few thousand numbers, these take half the time of the arrays' own min() and max().
def lowest(values: Ints) -> int:
    return values.item(values.argmin())


def highest(values: Ints) -> int:
    return values.item(values.argmax())
