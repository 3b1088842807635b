"""A property of nodes, such as one label's value, as a column of small integers."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.model.objects import Node

V = TypeVar("V", bound=Hashable)

MISSING = 0  # the code of a node without the property, and of a row without a node


class Column(Generic[V]):
    """Rows with equal values have equal codes. A value's code is freed for reuse when its last row changes."""

    def __init__(self, read: Callable[[Node], V | None], nodes: list[Node | None]) -> None:
        self._read = read
        self.codes: NDArray[np.intp] = np.zeros(len(nodes), np.intp)
        self.values: list[V | None] = [None]
        self._code_of: dict[V, int] = {}
        self._uses = [0]
        self._free: list[int] = []
        self._rows_with_value = 0
        self._lacking: set[int] = set()
        for row, node in enumerate(nodes):
            self.update(row, node)

    def update(self, row: int, node: Node | None) -> None:
        value = self._read(node) if node else None
        self._lacking.discard(row)
        if node and value is None:
            self._lacking.add(row)
        old = int(self.codes[row])
        old_value = self.values[old]
        if value == old_value:
            return
        if old_value is not None:
            self._rows_with_value -= 1
            self._uses[old] -= 1
            if not self._uses[old]:
                del self._code_of[old_value]
                self.values[old] = None
                self._free.append(old)
        self.codes[row] = MISSING if value is None else self._take(value)

    def _take(self, value: V) -> int:
        if value not in self._code_of:
            if not self._free:
                self._free.append(len(self.values))
                self.values.append(None)
                self._uses.append(0)
            self._code_of[value] = self._free.pop()
        code = self._code_of[value]
        self.values[code] = value
        self._uses[code] += 1
        self._rows_with_value += 1
        return code

    @property
    def complete(self) -> bool:
        """Whether every node has a value."""
        return not self._lacking

    def code(self, value: V) -> int:
        return self._code_of.get(value, MISSING)

    def among(self, values: Iterable[V], rows: Rows) -> Mask:
        codes = [self._code_of[value] for value in values if value in self._code_of]
        if len(codes) == 1:
            return self.codes[rows] == codes[0]  # type: ignore[no-any-return]
        table = np.zeros(len(self.values), bool)
        table[codes] = True
        return table[self.codes[rows]]

    def apply(self, function: Callable[[V | None], int], rows: Rows) -> Ints:
        """`function` of each row's value, called once per distinct value."""
        codes = self.codes[rows]
        if len(codes) < len(self.values):
            return _numbers([function(self.values[code]) for code in codes.tolist()])
        return _numbers([function(value) for value in self.values])[codes]

    def sums(self, per_row: Ints, where: Mask | None = None) -> Ints:
        """The sum of `per_row` for each code."""
        occupied = per_row != 0  # few rows hold the pods that one rule counts
        counted = (occupied if where is None else occupied & where).nonzero()[0]
        return np.bincount(self.codes.take(counted), per_row.take(counted), len(self.values)).astype(np.int64)

    def domain_sums(self, per_row: Ints, rows: Rows) -> Ints:
        """For each of `rows`, the sum of `per_row` over the nodes with its value, or 0 if its node has none."""
        if self.complete and len(self._code_of) == self._rows_with_value:
            return per_row.take(rows)  # as with host names, each node is a domain of its own
        sums = self.sums(per_row)
        sums[MISSING] = 0
        return sums.take(self.codes.take(rows))


def _numbers(values: list[int]) -> Ints:
    """A user's function may return fractions, which must not be cut."""
    array = np.array(values)
    return array if array.dtype.kind == "f" and values else array.astype(np.int64, copy=False)
