"""Pods whose attempt is paused while extenders or webhooks are asked.

Pods that need the same servers form a line and go one at a time, so that an answer can reflect the last placement.
Lines do not wait for each other, so a dead server holds up only the pods that need it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler.core.actions import Consult
from scheduler.core.hearing import Hearing
from scheduler.core.pending import Pending
from scheduler.core.queue import Entry
from scheduler.framework.remotes import ExtenderConfig


class Paused(NamedTuple):
    question: Consult
    entry: Entry
    ticket: int  # the entry's: if that changes, the pod has been queued afresh, and the answer is of no use
    hearing: Hearing
    line: str
    version: tuple[int, int]


class Consultations:
    def __init__(self, pending: Pending) -> None:
        self._pending = pending
        self._queue = pending.queue
        self._paused: dict[int, Paused] = {}  # by the question's identity

    def version(self) -> tuple[int, int]:
        """Differs after any change of the cluster."""
        return self._pending.changes_seen, self._pending.cluster.nodes.all_changes.version

    def must_wait(self, entry: Entry, extenders: Sequence[ExtenderConfig]) -> bool:
        line = self._line_for(entry, extenders)
        if line in self._queue.busy:
            self._queue.line_up(entry, line)
        return line in self._queue.busy

    def ask(self, question: Consult, entry: Entry, hearing: Hearing) -> None:
        if self.must_wait(entry, question.extenders):
            return
        line = self._line_for(entry, question.extenders)
        self._paused[id(question)] = Paused(question, entry, entry.ticket, hearing, line, self.version())
        self._queue.busy.add(line)
        self._pending.outbox.append(question)

    def resume(self, question: Consult) -> Paused | None:
        paused = self._paused.pop(id(question), None)
        if paused is None:
            return None
        self._queue.busy.discard(paused.line)
        return paused if paused.entry.ticket == paused.ticket else None

    def forget_all(self) -> None:
        self._paused.clear()
        self._queue.busy.clear()

    def _line_for(self, entry: Entry, extenders: Sequence[ExtenderConfig]) -> str:
        webhooks = [webhook.name for webhook in entry.profile.webhooks]
        if webhooks:  # its questions follow each other, and must all stay in one line
            extenders = self._pending.policy.extenders_of(entry.pod)
        return " ".join([*webhooks, *(extender.url_prefix for extender in extenders)])
