"""Which rows changed since a given moment, so that a cached array is patched and not computed again."""

import numpy as np

from scheduler.cache.arrays import Rows

_KEPT = 2048  # further behind than this, computing every row is as quick


class ChangeLog:
    def __init__(self) -> None:
        self._version = 0
        self._unseen_row = -1  # the last one recorded, until someone reads the version
        self._rows = np.zeros(2 * _KEPT, np.intp)
        self._end = 0

    @property
    def version(self) -> int:
        self._unseen_row = -1
        return self._version

    def record(self, row: int) -> None:
        if row == self._unseen_row:  # a trial changes one row many times over
            return
        self._unseen_row = row
        if self._end == len(self._rows):
            self._rows = np.concatenate((self._rows[_KEPT:], self._rows[:_KEPT]))
            self._end = _KEPT
        self._rows[self._end] = row
        self._end += 1
        self._version += 1

    def forget(self) -> None:
        """Makes every earlier version too old to patch."""
        self._version += _KEPT + 1

    def since(self, version: int) -> Rows | None:
        """The rows changed after `version`, perhaps with repeats, or None if that is too long ago."""
        behind = self._version - version
        return self._rows[self._end - behind : self._end] if behind <= _KEPT else None
