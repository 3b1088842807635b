"""Pods whose attempt is paused while extenders are asked.

Pods that need the same extenders form a line and go one at a time, so that an answer can reflect the last placement.
Lines do not wait for each other, so a dead extender holds up only the pods that need it.
"""

from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.core.actions import Consult
from scheduler.core.pending import Pending
from scheduler.core.queue import Entry
from scheduler.framework.attempt import Attempt
from scheduler.framework.extenders import Extender, ExtenderConfig, Verdict, Veto
from scheduler.framework.plugin import Rejection, Remedy
from scheduler.framework.trial import objection

_NO_REASON = "node(s) were rejected by an extender"
_MOST_REASONS = 20  # in one message; an extender may word a different one for each node


class Paused(NamedTuple):
    question: Consult
    entry: Entry
    ticket: int  # the entry's: if that changes, the pod has been queued afresh, and the answer is of no use
    attempt: Attempt
    feasible_names: list[str]
    version: tuple[int, int]


class Consultations:
    def __init__(self, pending: Pending) -> None:
        self._pending = pending
        self._queue = pending.queue
        self._paused: dict[int, Paused] = {}  # by the question's identity

    def version(self) -> tuple[int, int]:
        """Differs after any change of the cluster."""
        return self._pending.changes_seen, self._pending.cluster.nodes.all_changes.version

    def must_wait(self, entry: Entry, extenders: list[ExtenderConfig]) -> bool:
        line = _line_for(extenders)
        if line in self._queue.busy:
            self._queue.line_up(entry, line)
        return line in self._queue.busy

    def ask(self, question: Consult, entry: Entry, attempt: Attempt) -> None:
        passed_filters = question.node_names or self._pending.cluster.nodes.names_of(attempt.passed_filters)
        self._paused[id(question)] = Paused(question, entry, entry.ticket, attempt, passed_filters, self.version())
        self._queue.busy.add(_line_for(question.extenders))
        self._pending.outbox.append(question)

    def resume(self, question: Consult) -> Paused | None:
        paused = self._paused.pop(id(question), None)
        if paused is None:
            return None
        self._queue.busy.discard(_line_for(question.extenders))
        return paused if paused.entry.ticket == paused.ticket else None

    def forget_all(self) -> None:
        self._paused.clear()
        self._queue.busy.clear()


def _line_for(extenders: list[ExtenderConfig]) -> str:
    return " ".join(extender.url_prefix for extender in extenders)


def apply_verdict(attempt: Attempt, verdict: Verdict, blocker: Extender) -> Ints:
    """Narrows the attempt to the nodes that the extenders kept, and returns their points for each row."""
    nodes = blocker.nodes

    def rows_of(names: list[str]) -> list[int]:
        return [row for row in map(nodes.row_of.get, names) if row is not None]

    dropped = np.zeros(len(nodes.all_rows), bool)
    dropped[attempt.feasible] = True
    dropped[rows_of(verdict.kept)] = False
    if dropped.any():
        by_reason: dict[str, list[int]] = {}
        for row in dropped.nonzero()[0].tolist():
            by_reason.setdefault(verdict.reasons.get(nodes.name(row)) or _NO_REASON, []).append(row)
        groups = sorted(by_reason.items(), key=lambda group: -len(group[1]))
        named = [Rejection(reason, np.isin(nodes.all_rows, rows)) for reason, rows in groups[:_MOST_REASONS]]
        for rejection in named:
            dropped &= ~rejection.nodes
        attempt.reject(blocker, [*named, Rejection(_NO_REASON, dropped)])

    points = np.zeros(len(nodes.all_rows), np.int64)
    known = [name for name in verdict.points if name in nodes.row_of]
    points[rows_of(known)] = [verdict.points[name] for name in known]
    return points


def vetted(attempt: Attempt, offered: Consult, veto: Veto) -> Remedy:
    """The best candidate that the extenders left, if evicting its victims would still let the pod in."""
    cluster, candidates = attempt.profile.cluster, []
    for candidate in offered.candidates:
        uids, violations = veto.get(candidate.node_name, ([], 0))
        name = candidate.node_name
        victims = [cluster.pods[uid] for uid in uids if uid in cluster.pods and cluster.pods[uid].node_name == name]
        protected = len(cluster.budgets.protected(victims))
        if victims and cluster.nodes.get(name) and (candidate.may_violate or not protected):
            candidates.append(candidate._replace(victims=victims, violations=max(violations, protected)))
    for candidate in sorted(candidates, key=lambda each: each.cost):
        with cluster.trial():
            for victim in candidate.victims:
                cluster.set_pod(victim.uid, None)
            if not objection(attempt.profile, attempt.pod, cluster.nodes.row_of[candidate.node_name]):
                return Remedy("", [candidate])
    return Remedy("preemption: no candidate node for preemption")
