"""One pod's way from the queue to a `Bind`: the attempt, the extenders, Reserve and Permit."""

from collections.abc import Callable
from random import Random

from scheduler.cache.arrays import Rows
from scheduler.core.actions import SCHEDULER_ERROR, UNSCHEDULABLE, Bind, Consult
from scheduler.core.consultations import Consultations, Paused, apply_verdict, vetted
from scheduler.core.pending import Pending
from scheduler.core.placements import Placement
from scheduler.core.preemption import Preemption
from scheduler.core.queue import Entry, Place
from scheduler.framework.attempt import Attempt
from scheduler.framework.extenders import Verdict, Veto
from scheduler.framework.plugin import Refusal
from scheduler.framework.step import PluginError, Step
from scheduler.framework.unsupported import why_unsupported
from scheduler.model.objects import Condition


class Cycle:
    def __init__(self, pending: Pending, consultations: Consultations, preemption: Preemption, random: Random) -> None:
        self._pending = pending
        self._nodes = pending.cluster.nodes
        self._consultations = consultations
        self._preemption = preemption
        self._random = random

    def start(self, entry: Entry) -> None:
        self._guarded(entry, lambda: self._attempt(entry))

    def resume(self, question: Consult, answer: Verdict | Veto | Exception) -> None:
        paused = self._consultations.resume(question)
        if paused and isinstance(answer, Exception):
            self._fail_with(paused.entry, answer, None)
        elif paused and not isinstance(answer, Exception):
            self._guarded(paused.entry, lambda: self._conclude(paused, answer))

    def ask_permit_again(self, placement: Placement) -> None:
        entry = self._pending.queue.entries[placement.pod.uid]
        self._guarded(entry, lambda: self._permit(entry, placement, None))

    def _guarded(self, entry: Entry, work: Callable[[], None]) -> None:
        try:
            work()
        except PluginError as error:
            self._fail_with(entry, error, error)

    def _fail_with(self, entry: Entry, error: Exception, bug: Exception | None) -> None:
        self._pending.nominate(entry, "")  # or a dead extender would keep a node empty for ever
        self._pending.fail(entry, Condition(SCHEDULER_ERROR, str(error)), cause=bug)

    def _attempt(self, entry: Entry) -> None:
        pod = entry.pod
        judges = [each for each in self._pending.policy.extenders_of(pod) if each.filter_verb or each.prioritize_verb]
        if judges and self._consultations.must_wait(entry, judges):
            return
        entry.attempts += 1
        if message := why_unsupported(pod):
            self._pending.fail(entry, Condition(SCHEDULER_ERROR, message), {})
            return
        attempt = Attempt(entry.profile, pod)
        if not len(attempt.feasible):
            self._preemption.no_fit(entry, attempt)
        elif judges and (len(attempt.feasible) > 1 or any(each.filter_verb for each in judges)):
            self._consultations.ask(Consult(pod, judges, self._nodes.names_of(attempt.feasible), ()), entry, attempt)
        else:
            self._reserve(entry, attempt.best())

    def _conclude(self, paused: Paused, answer: Verdict | Veto) -> None:
        """Goes on with an attempt that the extenders have answered. The cluster may have moved meanwhile."""
        entry, moved = paused.entry, paused.version != self._consultations.version()
        attempt = Attempt(entry.profile, entry.pod) if moved else paused.attempt
        fitting = attempt.feasible
        if isinstance(answer, Verdict):
            points = apply_verdict(attempt, answer, self._pending.extender)
            if len(attempt.feasible):
                self._reserve(entry, attempt.best(points))
                return
            entry.profile.reserve_denials["Extender"] += bool(answer.kept)
        if moved and not set(self._nodes.names_of(fitting)) <= set(paused.feasible_names):
            self._pending.admit(entry)  # room has appeared that they were not asked about, so evict nobody yet
            return
        remedy = None if isinstance(answer, Verdict) else vetted(attempt, paused.question, answer)
        self._preemption.no_fit(entry, attempt, remedy)
        if moved and entry.place is Place.PARKED and self._pending.extender in entry.blockers:
            self._pending.admit(entry)  # a change that it missed may alter their answer

    def _reserve(self, entry: Entry, best: Rows) -> None:
        placement = self._pending.place(entry, self._nodes.name(best[self._random.randrange(len(best))]))
        self._permit(entry, placement, placement.reserve())

    def _permit(self, entry: Entry, placement: Placement, refused: tuple[Step, Refusal] | None) -> None:
        pending, pod = self._pending, entry.pod
        pending.awaiting_permit.pop(pod.uid, None)
        if refused := refused or placement.permit(pending.now):
            pending.fail(entry, Condition(UNSCHEDULABLE, f"0/1 nodes are available: 1 {refused[1].reason}."))
        elif placement.deadlines:
            pending.awaiting_permit[pod.uid], placement.waited = placement, True
        else:
            queued_at = pending.now if entry.queued_at is None else entry.queued_at
            binder = next((each for each in pending.policy.extenders_of(pod) if each.bind_verb), None)
            pending.outbox.append(Bind(pod, placement.node_name, entry.profile, entry.attempts, queued_at, binder))
