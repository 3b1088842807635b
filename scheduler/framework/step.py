"""One plugin at one extension point: the place where its calls are counted, timed, cached and guarded."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.framework.memo import Memo
from scheduler.framework.plugin import Plugin, Reads


class PluginError(Exception):
    """A plugin raised. That fails the attempt of one pod, and nothing else."""


@dataclass(slots=True)
class Stopwatch:
    """Times every step while `clock` is set. Whoever owns a clock sets it for a sample of the attempts."""

    clock: Callable[[], float] | None = None
    laps: list[tuple["Step", float]] = field(default_factory=list)


class Step:
    def __init__(self, plugin: Plugin[Any], point: str, method: Callable[..., Any], stopwatch: Stopwatch) -> None:
        self.plugin = plugin
        self.name = type(plugin).__name__
        self.point = point
        self.method = method
        self.calls = 0
        self.failures = 0
        self._stopwatch = stopwatch

    def call(self, *args: Any) -> Any:
        self.calls += 1
        try:
            clock = self._stopwatch.clock
            if clock is None:
                return self.method(*args)
            started = clock()
            result = self.method(*args)
            self._stopwatch.laps.append((self, clock() - started))
            return result
        except Exception as error:
            raise self.failed(error) from error

    def failed(self, error: Exception) -> PluginError:
        self.failures += 1
        return PluginError(f'running {self.point} plugin "{self.name}": {error or type(error).__name__}')


def filtering(plugin: Plugin[Any]) -> Callable[[Hashable, Rows], Mask]:
    """The plugin's filter, as a function that tells which rows fail."""

    def failing(signature: Hashable, rows: Rows) -> Mask:
        failed = None
        for rejection in plugin.filter(signature, rows):
            failed = rejection.nodes if failed is None else failed | rejection.nodes
        return np.zeros(len(rows), bool) if failed is None else failed

    if plugin.reads is Reads.CLUSTER:
        return failing
    memo = _memo(plugin, failing)
    return lambda signature, rows: (
        memo.get(signature).by_row if rows is plugin.nodes.all_rows else failing(signature, rows)
    )


def scoring(plugin: Plugin[Any]) -> Callable[[Hashable, Rows], Ints]:
    """The plugin's score. A single number stands for every row, which spares most pods most of the work."""
    if plugin.reads is Reads.CLUSTER:
        return plugin.score
    memo = _memo(plugin, plugin.score)

    def scores(signature: Hashable, rows: Rows) -> Ints:
        answers = memo.get(signature)
        return answers.by_row[:1] if plugin.reads is Reads.NODE and answers.uniform() else answers.by_row.take(rows)

    return scores


def _memo(plugin: Plugin[Any], compute: Callable[[Any, Rows], Any]) -> Memo:
    nodes = plugin.nodes
    return Memo(nodes, nodes.node_changes if plugin.reads is Reads.NODE else nodes.all_changes, compute)
