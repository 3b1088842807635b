"""One plugin at one extension point: the place where its calls are counted, timed, cached and guarded."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.framework.faults import PluginError
from scheduler.framework.memo import Memo
from scheduler.framework.plugin import Plugin, Reads


@dataclass(slots=True)
class Stopwatch:
    """Whoever owns a clock sets these."""

    clock: Callable[[], float] = float
    record: Callable[["Step", float], None] = lambda _step, _seconds: None


class Step:
    def __init__(self, plugin: Plugin[Any], point: str, method: Callable[..., Any], stopwatch: Stopwatch) -> None:
        self.plugin = plugin
        self.name = plugin.name
        self.custom = plugin.custom
        self.point = point
        self.bare = method
        self.calls = 0
        self.failures = 0
        self._instrumented = plugin.instrumented(point, method)
        self._stopwatch = stopwatch
        self.sample(False)

    def sample(self, is_sampled: bool) -> None:
        """Users' plugins are always timed, and ours only in a sample of attempts."""
        self.run = self._timed if is_sampled or self.custom else self._instrumented

    def call(self, *args: Any) -> Any:
        """An attempt does the same inline for its forty cheap calls, which this layer would make twice as dear."""
        self.calls += 1
        try:
            return self.run(*args)
        except Exception as error:
            raise self.failed(error) from None

    def _timed(self, *args: Any) -> Any:
        watch = self._stopwatch
        started = watch.clock()
        try:
            return self._instrumented(*args)
        finally:
            watch.record(self, watch.clock() - started)

    def failed(self, error: Exception) -> PluginError:
        if isinstance(error, PluginError):  # another plugin's, from a trial
            return error
        self.failures += 1
        return self.plugin.failure(self.point, error)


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
    # Pods that are pinned to different nodes share the answers of a plugin that cannot itself pin them.
    is_shared = plugin.reads is Reads.NODE and not (plugin.custom or plugin.extends("pre_filter"))

    def kept(signature: Hashable, rows: Rows) -> Mask:
        if rows is plugin.nodes.all_rows:
            return memo.get(signature).by_row
        return memo.get(signature).by_row[rows] if is_shared else failing(signature, rows)

    return kept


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
    memo = Memo(nodes, nodes.node_changes if plugin.reads is Reads.NODE else nodes.all_changes, compute)
    plugin.on_new_data.append(memo.clear)
    return memo
