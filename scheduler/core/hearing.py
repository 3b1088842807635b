"""One attempt, with what extenders and webhooks have said of it. It decides what to ask them next.

They filter and score first, and then webhooks select. If no node is left, they vet the candidates for preemption.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scheduler.cache.arrays import Ints, Rows, highest
from scheduler.core.actions import Consult
from scheduler.framework.attempt import Attempt, Diagnosis
from scheduler.framework.plugin import Plugin, Remedy
from scheduler.framework.profile import Profile
from scheduler.framework.reasons import PASSED, by_reason
from scheduler.framework.remotes import ExtenderConfig, Hooks, Verdict, Veto
from scheduler.framework.trial import clears_the_way
from scheduler.framework.victims import Candidate
from scheduler.model.objects import Pod

_MOST_VETTINGS = 5  # each offers the next batch of candidates, after webhooks have refused a whole one
_NO_CANDIDATE = Remedy("preemption: no candidate node for preemption")


class Hearing:
    """Raises `PluginError`, from the constructor or any method, if a plugin fails."""

    def __init__(
        self, profile: Profile, pod: Pod, extenders: Sequence[ExtenderConfig] = (), *, traced: bool = False
    ) -> None:
        self._hooks = profile.hooks()
        self._extenders = extenders
        self._nodes = profile.cluster.nodes
        self.attempt = Attempt(profile, pod, traced=traced)
        self.moved = False  # the cluster, since the first question
        self.is_in_advance = False
        self._has_new_room = False
        self.verdict: Verdict | None = None
        self.selection: Verdict | None = None
        self.relenting: list[Plugin[Any]] = []  # those that stood in the way of a remedy
        self._offered: list[str] | None = None  # the nodes that passed our filters when we first asked
        self._totals: dict[str, int] = {}  # as offered for selection
        self._vetted: tuple[Sequence[Candidate], Veto] | None = None
        self._pods_then: dict[str, set[str]] = {}  # on each candidate's node, when it was offered
        self._refused: list[list[str]] = []  # candidates' nodes, by batch

    @classmethod
    def in_advance(cls, profile: Profile, pod: Pod, extenders: Sequence[ExtenderConfig]) -> "Hearing":
        """For a gang's member, before the trial. That moves pods, so the nodes are offered whatever is on them."""
        hearing = cls(profile, pod, extenders)
        hearing.is_in_advance = True
        hearing.attempt.feasible = hearing.attempt.usable().nonzero()[0]
        return hearing

    def question(self) -> Consult | None:
        attempt, hooks, count = self.attempt, self._hooks, len(self.attempt.feasible)
        if not (count and (self._extenders or any(hooks))):
            return None
        judges = [each for each in self._extenders if each.filter_verb or each.prioritize_verb]
        filters = self._has_filters()
        if self.verdict is None and self.selection is None and (filters or ((judges or hooks.score) and count > 1)):
            self._offered = self._nodes.names_of(attempt.feasible)
            return Consult(attempt.pod, judges, hooks._replace(select=()), self._offered)
        if self.selection is None and hooks.select:
            totals = self._total().tolist() if count > 1 else [0]
            self._totals = dict(zip(self._nodes.names_of(attempt.feasible), totals, strict=True))
            ranked = sorted(self._totals, key=lambda name: (-self._totals[name], name))
            self._offered = self._offered or ranked
            return Consult(attempt.pod, (), Hooks(select=hooks.select), ranked, self._totals)
        return None

    def _has_filters(self) -> bool:
        return bool(self._hooks.filter) or any(each.filter_verb for each in self._extenders)

    def accept(self, question: Consult, answer: Verdict | Veto) -> None:
        if not isinstance(answer, Verdict):
            self._vetted = question.candidates, answer
        elif question.hooks.select:
            self.selection = answer
            self._apply_selection()
        else:
            self.verdict = answer
            self._narrow(answer)

    def renew(self) -> None:
        """Judges the pod again, since the cluster has moved."""
        self.moved = True
        self.attempt = Attempt(self.attempt.profile, self.attempt.pod, traced=self.attempt.trace is not None)
        fitting = self._nodes.names_of(self.attempt.feasible)
        if self.verdict:
            self._narrow(self.verdict)
        elif self.is_in_advance and self._has_filters():  # there was no node to ask them about
            self.attempt.feasible = self.attempt.feasible[:0]
        self._apply_selection()
        self._has_new_room |= not set(fitting).issubset(self._offered or ())

    @property
    def outdated(self) -> bool:
        """Whether no node is left only because one was never offered, or because those selected have filled."""
        was_selected = self.selection is not None and bool(self.selection.kept)
        return not len(self.attempt.feasible) and (self._has_new_room or was_selected)

    def _apply_selection(self) -> None:
        """Only a veto of them all makes the nodes unfit. Otherwise they keep their scores, and merely cannot win."""
        if self.selection and not self.selection.kept:
            self._narrow(self.selection)

    def _narrow(self, verdict: Verdict) -> None:
        attempt, size = self.attempt, len(self._nodes.all_rows)
        for judge, reasons in verdict.reasons.items():
            texts, codes = {PASSED: 0}, np.zeros(size, np.intp)
            for row in attempt.feasible.tolist() if reasons else ():
                codes[row] = texts.setdefault((reasons.get(self._nodes.name(row), ""), False), len(texts))
            attempt.reject(attempt.profile.remotes[judge], by_reason(codes, list(texts), judge))
        attempt.feasible = attempt.feasible[self._per_row(dict.fromkeys(verdict.kept, 1)) > 0]

    def _per_row(self, by_name: dict[str, int]) -> Ints:
        """For the feasible nodes."""
        return np.array([by_name.get(name, 0) for name in self._nodes.names_of(self.attempt.feasible)], np.int64)

    def scores(self) -> dict[str, Ints]:
        """Of the feasible nodes, by plugin, extender or webhook."""
        return self.attempt.scores() | self.remote_scores()

    def remote_scores(self) -> dict[str, Ints]:
        return {judge: self._per_row(points) for judge, points in self.verdict.points.items()} if self.verdict else {}

    def _total(self) -> Ints:
        total = np.zeros(len(self.attempt.feasible), np.int64)
        for scores in self.scores().values():
            total += scores
        return total

    def best(self) -> Rows:
        """The nodes that tie for the pod. There may be none, if those that were selected have since filled."""
        if self.selection is None:
            return self.attempt.best(self.remote_scores().values())
        selected = self._per_row(dict.fromkeys(self.selection.kept, 1)) > 0
        rows, totals = self.attempt.feasible[selected], self._per_row(self._totals)[selected]
        if len(nominated := self.attempt.nominated_among(rows)):
            return nominated
        return rows[totals == highest(totals)] if len(rows) else rows

    @property
    def incomplete(self) -> bool:
        """Whether a node that was dropped for a failed call may in truth fit."""
        return self.verdict is not None and self.verdict.incomplete

    def remedy(self, diagnosis: Diagnosis) -> Remedy | Consult:
        """What PostFilter offers, or else the question that must first be asked about it."""
        attempt, hooks = self.attempt, self._hooks._replace(score=())
        if self.incomplete or self.selection:
            return Remedy("")
        vetoers = [each for each in self._extenders if each.preempt_verb]
        if self._vetted:
            (offered, veto), self._vetted = self._vetted, None
            chosen = self._best_left(offered, veto)
            if chosen and self._pods_on(chosen.node_name) >= self._pods_then[chosen.node_name]:
                return Remedy("", [chosen])
            # If a pod has left the chosen node meanwhile, fewer victims may do, so it is looked at again.
            self._refused.append([] if chosen else [candidate.node_name for candidate in offered])
            judges = [*(["Extender"] if vetoers else []), *(hook.name for stage in hooks for hook in stage)]
            self.relenting = [attempt.profile.remotes[judge] for judge in judges]
            if not (any(hooks) or chosen) or len(self._refused) == _MOST_VETTINGS:
                return _NO_CANDIDATE
        evictable = diagnosis.evictable.copy()
        evictable[self._nodes.rows_of(name for batch in self._refused for name in batch)] = False
        attempt.every_candidate = bool(vetoers) or any(hooks)
        tried, remedy = attempt.remedy(diagnosis._replace(evictable=evictable))
        if not remedy.candidates:
            self.relenting += tried
            return _NO_CANDIDATE if self._refused else remedy
        if attempt.every_candidate:
            self._pods_then = {each.node_name: self._pods_on(each.node_name) for each in remedy.candidates}
            return Consult(attempt.pod, vetoers, hooks, candidates=remedy.candidates)
        return remedy

    def _pods_on(self, node_name: str) -> set[str]:
        return {pod.uid for row in self._nodes.rows_of([node_name]) for pod in self._nodes.pods(row)}

    def _best_left(self, offered: Sequence[Candidate], veto: Veto) -> Candidate | None:
        """The best candidate that they left, if evicting its victims would still let the pod in."""
        profile, cluster, candidates = self.attempt.profile, self.attempt.profile.cluster, []
        for candidate in offered:
            name = candidate.node_name
            uids, violations = veto.get(name, ([], 0))
            victims = [cluster.pods[uid] for uid in uids if uid in cluster.pods and cluster.pods[uid].node_name == name]
            protected = len(cluster.budgets.protected(victims))
            if victims and (candidate.may_violate or not protected):
                candidates.append(candidate._replace(victims=victims, violations=max(violations, protected)))
        ranked = sorted(candidates, key=lambda each: each.cost)
        return next(
            (each for each in ranked if clears_the_way(profile, self.attempt.pod, each.node_name, each.victims)), None
        )
