"""What each plugin said of each node in one attempt, in the shape of kube-scheduler-simulator's annotations."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any

import numpy as np
from msgspec import json

from scheduler.cache.arrays import Rows
from scheduler.core.hearing import Hearing
from scheduler.framework.attempt import Attempt
from scheduler.framework.plugin import SKIP, Only, Refusal
from scheduler.framework.remotes import Extender
from scheduler.model.objects import RESULT_PREFIX

HISTORY = f"{RESULT_PREFIX}result-history"
# These two are our own.
CUT = f"{RESULT_PREFIX}result-truncated"
MESSAGE = f"{RESULT_PREFIX}result-message"

_PER_NODE = ("filter-result", "postfilter-result", "score-result", "finalscore-result")
_OTHERS = ("prefilter-result-status", "prefilter-result", "prescore-result", "reserve-result", "permit-result")
_LATE = ("permit-result-timeout", "prebind-result", "bind-result")
_EXTENDERS = tuple(f"extender-{stage}-result" for stage in ("filter", "prioritize", "preempt", "bind"))
_LEAST_BYTES_PER_NODE = 250


@dataclass
class Result:
    values: defaultdict[str, dict[str, Any]] = field(
        default_factory=lambda: defaultdict(dict)
    )  # by key, without prefix
    ranked: list[str] = field(default_factory=list)  # the nodes that `values` covers, the most telling first
    node_count: int = 0
    selected: str = ""
    message: str = ""  # why the attempt failed

    def judge(self, hearing: Hearing, chosen: int | None, budget: int) -> None:
        attempt, nodes = hearing.attempt, hearing.attempt.profile.cluster.nodes
        scores = {}
        for step, answer in attempt.trace or ():
            if step.point == "Score":
                scores[step.name] = answer
            else:
                key = "prefilter-result-status" if step.point == "PreFilter" else "prescore-result"
                self.values[key][step.name] = status(answer)
                if isinstance(answer, Only):
                    self.values["prefilter-result"][step.name] = sorted(answer.names)
        for name, points in hearing.remote_scores().items() if scores else ():
            if name != Extender.__name__:
                scores[name] = points // attempt.profile.weights[name], points
        rows, self.node_count = _ranked(attempt, chosen, [final for _, final in scores.values()])
        rows = rows[: max(budget // _LEAST_BYTES_PER_NODE, 2)]
        self.ranked, self.selected = nodes.names_of(rows), "" if chosen is None else nodes.name(chosen)
        self._filters(hearing, rows)
        position = dict(zip(attempt.feasible.tolist(), range(len(attempt.feasible)), strict=True)) if scores else {}
        for row, name in zip(rows.tolist(), self.ranked, strict=True):
            if row in position:
                for index, key in enumerate(("score-result", "finalscore-result")):
                    self.values[key][name] = {each: _text(pair[index][position[row]]) for each, pair in scores.items()}
            elif not len(attempt.feasible):
                self.values["postfilter-result"][name] = {}

    def nominate(self, name: str) -> None:
        self.values["postfilter-result"][name] = {"DefaultPreemption": "preemption victim"}
        self.ranked = list(dict.fromkeys([name, *self.ranked]))

    def _filters(self, hearing: Hearing, rows: Rows) -> None:
        entries: list[dict[str, str]] = [{} for _ in rows]
        failed = [False] * len(rows)
        for plugins, rejections in hearing.attempt.rejections():
            masks = [(each.reason, each.nodes[rows].tolist()) for each in rejections]
            name = plugins[0].name
            for index, entry in enumerate(entries):
                if not failed[index]:
                    reasons = [reason for reason, mask in masks if mask[index]]
                    failed[index] = bool(reasons)
                    if name != Extender.__name__:
                        entry[name] = ", ".join(reasons) or "passed"
        self.values["filter-result"] = dict(zip(self.ranked, entries, strict=True))

    def annotations(self, most_nodes: int) -> dict[str, str]:
        kept = set(self.ranked[:most_nodes])
        keys = (*_PER_NODE, *_OTHERS, *_LATE, *(_EXTENDERS if any(key in self.values for key in _EXTENDERS) else ()))
        values = {key: self.values.get(key, {}) for key in keys}
        if len(kept) < self.node_count:
            values |= {key: {name: each for name, each in values[key].items() if name in kept} for key in _PER_NODE}
            values |= {key: _only(kept, values[key]) for key in (*_EXTENDERS, "prefilter-result") if key in values}
        encoded = {RESULT_PREFIX + key: json.encode(value, order="sorted").decode() for key, value in values.items()}
        cut = {CUT: f'{{"nodes":{self.node_count},"shown":{len(kept)}}}'} if len(kept) < self.node_count else {}
        message = {MESSAGE: self.message[:1024]} if self.message else {}
        return encoded | {f"{RESULT_PREFIX}selected-node": self.selected} | cut | message


def within_budget(result: Result, history: list[dict[str, str]], budget: int) -> dict[str, str]:
    """Adds the result to `history`, and returns the annotations. Older attempts go first, and then nodes."""
    count = len(result.ranked)
    while True:
        latest = result.annotations(count)
        size = sum(len(key) + len(value.encode()) for key, value in latest.items()) + len(HISTORY)
        in_history = len(json.encode(latest)) + 2
        if size + in_history <= budget or not count:
            break
        count = min(count - 1, int(count * budget / (size + in_history)))
    history.append(latest)
    while len(text := json.encode(history, order="sorted")) + size > budget and len(history) > 1:
        del history[0]
    return latest | {HISTORY: text.decode()}


def status(answer: object) -> str:
    return "" if answer is SKIP else answer.reason if isinstance(answer, Refusal) else "success"


def _text(score: Any) -> str:
    return f"{score:g}" if score.dtype.kind == "f" else str(score)


def _ranked(attempt: Attempt, chosen: int | None, scores: list[Any]) -> tuple[Rows, int]:
    """The chosen node first. Then, in turns, the next best and the next that failed for each reason."""
    feasible = attempt.feasible[np.argsort(-sum(scores), kind="stable")] if scores else attempt.feasible
    rejections = attempt.diagnose().rejections.values()
    groups = [each.nodes.nonzero()[0].tolist() for some in rejections for each in some]
    lanes = [feasible[lane::4].tolist() for lane in range(4)]  # four of the best for each that failed
    rows = dict.fromkeys(row for row in chain([chosen], *zip_longest(*lanes, *groups)) if row is not None)
    return np.array(list(rows), np.intp), len(rows)


def _only(kept: set[str], value: Any) -> Any:
    """An extender's reply, or a list of names, without the nodes that were cut."""
    if isinstance(value, list):
        names = (
            each.get("Host") or each.get("metadata", {}).get("name") if isinstance(each, dict) else each
            for each in value
        )
        return [each for each, name in zip(value, names, strict=True) if name in kept]
    if not isinstance(value, dict):
        return value
    by_node = ("FailedNodes", "FailedAndUnresolvableNodes", "NodeNameToMetaVictims")
    return {
        key: {name: each for name, each in item.items() if name in kept}
        if key in by_node and item
        else _only(kept, item)
        for key, item in value.items()
    }
