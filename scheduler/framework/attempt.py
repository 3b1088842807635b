"""One pod's pass through the filters and scorers. It reads the cluster and changes nothing."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from scheduler.cache.arrays import Ints, Mask, Rows, highest
from scheduler.framework.plugin import SKIP, Only, Plugin, Refusal, Rejection
from scheduler.framework.profile import Profile
from scheduler.framework.scoring import summed, weighted
from scheduler.framework.step import Step
from scheduler.model.objects import Pod

NO_NODES = "no nodes available to schedule pods"


class Diagnosis(NamedTuple):
    message: str
    blamed: dict[Plugin[Any], Mask]  # the nodes on which each plugin was the first to fail


class Attempt:
    """Raises `PluginError`, from the constructor or any method, if a plugin fails."""

    def __init__(self, profile: Profile, pod: Pod) -> None:
        self._profile = profile
        self._pod = pod
        self._nodes = profile.cluster.nodes
        self.signatures: dict[Plugin[Any], Hashable] = {step.plugin: step.call(pod) for step in profile.sign}
        self._skipped: set[Plugin[Any]] = set()
        self._refusal: tuple[Step, Refusal] | None = None
        self._narrowed_by: list[Step] = []
        self._candidates = self._pre_filter()
        self.feasible = self._filter()

    def _pre_filter(self) -> Rows:
        names: frozenset[str] | None = None
        for step in self._profile.pre_filter:
            answer = step.call(self.signatures[step.plugin])
            if answer is SKIP:
                self._skipped.add(step.plugin)
            elif isinstance(answer, Only):
                names = answer.names if names is None else names & answer.names
                self._narrowed_by.append(step)
            elif isinstance(answer, Refusal):
                self._refusal = step, answer
                return self._nodes.all_rows[:0]
        if names is None:
            return self._nodes.all_rows
        return np.array(sorted(self._nodes.row_of[name] for name in names if self._nodes.get(name)), np.intp)

    def _filter(self) -> Rows:
        rows = self._candidates
        if not len(rows):
            return rows
        everywhere = rows is self._nodes.all_rows
        failed = ~self._nodes.at(self._nodes.present, rows)
        for step in self._profile.filter:
            if step.plugin not in self._skipped:
                failed |= step.call(self.signatures[step.plugin], rows)
        return (~failed).nonzero()[0] if everywhere else rows[~failed]

    def scores(self, *, deciding_only: bool = False) -> Iterator[tuple[str, Ints]]:
        """Each plugin's normalised and weighted scores of the feasible nodes.

        A single number stands for them all. It cannot change the choice, so `deciding_only` leaves it out.
        """
        profile = self._profile
        skipped = {step.plugin for step in profile.pre_score if step.call(self.signatures[step.plugin]) is SKIP}
        for step in profile.score:
            if step.plugin not in skipped:
                scores = step.call(self.signatures[step.plugin], self.feasible)
                if deciding_only and len(scores) == 1:
                    continue
                if normalize := profile.normalize_score.get(step.plugin):
                    scores = normalize.call(scores)
                yield step.name, weighted(scores, profile.weights[step.name])

    def best(self) -> Rows:
        """The feasible nodes that tie for the highest total."""
        if len(self.feasible) == 1:
            return self.feasible
        total = summed([scores for _, scores in self.scores(deciding_only=True)], self.feasible)
        return self.feasible[np.flatnonzero(total == highest(total))]

    def rejections(self) -> Iterator[tuple[list[Plugin[Any]], list[Rejection]]]:
        """Every plugin's objections to every row, in the order in which the plugins run."""
        rows = self._nodes.all_rows
        if self._refusal:
            step, refusal = self._refusal
            yield [step.plugin], [Rejection(refusal.reason, self._nodes.present)]
            return
        if self._narrowed_by:
            excluded = np.ones(len(rows), bool)
            excluded[self._candidates] = False
            reason = f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(step.name for step in self._narrowed_by))}]"
            yield [step.plugin for step in self._narrowed_by], [Rejection(reason, excluded)]
        for step in self._profile.filter:
            if step.plugin not in self._skipped:
                try:
                    rejections = list(step.plugin.filter(self.signatures[step.plugin], rows))
                except Exception as error:
                    raise step.failed(error) from error
                yield [step.plugin], rejections if step.plugin.gives_every_reason else _first_only(rejections)

    def diagnose(self) -> Diagnosis:
        """Why nodes failed. As in kube-scheduler's message, a node counts under its first failing plugin only."""
        if not self._nodes.count:
            return Diagnosis(NO_NODES, {})
        remaining = self._nodes.present
        counts: Counter[str] = Counter()
        blamed: dict[Plugin[Any], Mask] = {}
        for plugins, rejections in self.rejections():
            failed = np.zeros(len(remaining), bool)
            for reason, nodes in rejections:
                counts[reason] += int(np.count_nonzero(nodes & remaining))
                failed |= nodes & remaining
            if failed.any():
                blamed |= dict.fromkeys(plugins, failed)
                remaining = remaining & ~failed
            if not remaining.any():
                break
        if self._refusal:
            reasons = self._refusal[1].reason
        else:
            reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items() if count))
        parts = [f"0/{self._nodes.count} nodes are available: {reasons}."]
        if not len(self.feasible):
            parts += [step.call(self._pod) for step in self._profile.post_filter]
        return Diagnosis(" ".join(filter(None, parts)), blamed)


def _first_only(rejections: list[Rejection]) -> list[Rejection]:
    kept: list[Rejection] = []
    earlier: Mask = np.zeros(1, bool)
    for reason, nodes in rejections:
        kept.append(Rejection(reason, nodes & ~earlier))
        earlier = earlier | nodes
    return kept
