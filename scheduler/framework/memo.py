"""Per-node answers, kept per signature and brought up to date by asking again for the changed rows alone."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from scheduler.cache.arrays import Rows, array_limit
from scheduler.cache.change_log import ChangeLog
from scheduler.cache.nodes import NodeTable


@dataclass(slots=True)
class Answers:
    by_row: NDArray[Any]
    version: int
    _uniform: bool | None = None

    def uniform(self) -> bool:
        if self._uniform is None:
            self._uniform = bool((self.by_row == self.by_row[0]).all())
        return self._uniform


class Memo:
    def __init__(self, nodes: NodeTable, changes: ChangeLog, compute: Callable[[Any, Rows], NDArray[Any]]) -> None:
        self._nodes = nodes
        self._changes = changes
        self._compute = compute
        self._answers: OrderedDict[Hashable, Answers] = OrderedDict()

    def clear(self) -> None:
        self._answers.clear()

    def get(self, signature: Hashable) -> Answers:
        answers, version = self._answers.get(signature), self._changes.version
        if answers is not None:
            self._answers.move_to_end(signature)
            if answers.version == version:
                return answers
            changed = self._changes.since(answers.version)
            if changed is not None and len(changed) < len(answers.by_row):
                answers.by_row[changed] = self._compute(signature, changed)
                answers.version, answers._uniform = version, None
                return answers
        rows = self._nodes.all_rows
        answers = self._answers[signature] = Answers(self._compute(signature, rows), version)
        while len(self._answers) > array_limit(len(rows)):
            self._answers.popitem(last=False)
        return answers
