"""One pod's pass through the filters and scorers. It reads the cluster and changes nothing."""

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from scheduler.cache.arrays import Ints, Mask, Rows, highest
from scheduler.framework.faults import PluginError
from scheduler.framework.plugin import SKIP, Only, Plugin, Reads, Refusal, Rejection, Remedy
from scheduler.framework.profile import Profile
from scheduler.framework.scoring import summed, whole_scores
from scheduler.framework.step import Step
from scheduler.framework.trial import objection_of_nominees, ruled_out_by
from scheduler.model.objects import Amounts, Pod
from scheduler.model.requests import shortage

NO_NODES = "no nodes available to schedule pods"


class Diagnosis(NamedTuple):
    message: str
    rejections: dict[Plugin[Any], list[Rejection]]  # of the nodes on which each plugin was the first to fail
    evictable: Mask  # the nodes on which eviction might help


def no_node_message(node_count: int, reasons: Counter[str]) -> str:
    listed = ", ".join(sorted(f"{count} {reason}" for reason, count in reasons.items() if count))
    return f"0/{node_count} nodes are available: {listed}."


class Attempt:
    """Raises `PluginError`, from the constructor or any method, if a plugin fails."""

    def __init__(self, profile: Profile, pod: Pod, *, traced: bool = False) -> None:
        self.profile = profile
        self.pod = pod
        # If asked for: each answer at PreFilter and PreScore, and each scorer's raw and weighted scores.
        self.trace: list[tuple[Step, Any]] | None = [] if traced else None
        self._nodes = profile.cluster.nodes
        self.lost_scores: dict[Plugin[Any], PluginError] = {}  # a user's scorer that fails is only a lost preference
        self.signatures = self._sign()
        self._asked: dict[Plugin[Any], Rows] = {}  # of each costly filter
        self._skipped: set[Plugin[Any]] = set()
        self._refusal: tuple[Step, Refusal] | None = None
        self._narrowed_by: list[Step] = []
        self._candidates = self._pre_filter()
        self._late: list[tuple[Plugin[Any], list[Rejection]]] = []  # of nodes that passed the filters
        self.feasible = self._filter()
        self.met_nominees = False  # whether a node was refused for a nominee's rules
        if profile.cluster.nominations.by_node:
            self._respect_nominations()
        self.objectors: set[Plugin[Any]] = set()  # that refused a node in PostFilter's trials
        self.moves = 0  # of pods, in those trials
        # The core sets these, for PostFilter.
        self.stuck_nodes: Container[str] = ()
        self.every_candidate = False
        self.in_haste = False  # the first candidate will do, and no advice is wanted

    def _sign(self) -> dict[Plugin[Any], Hashable]:
        signatures, pod = {}, self.pod
        for step in self.profile.sign:
            step.calls += 1
            try:
                signatures[step.plugin] = step.run(pod)
            except Exception as error:
                if step.plugin in self.profile.deciders:
                    raise step.failed(error) from None
                self._lose_score(step, error)
        return signatures

    def _lose_score(self, step: Step, error: Exception) -> None:
        if not step.custom:
            raise step.failed(error) from None
        self.lost_scores[step.plugin] = step.failed(error)

    def _respect_nominations(self) -> None:
        """Room is checked for all nodes at once. Only where more than room may matter does a node get a trial."""
        nodes, nominations = self._nodes, self.profile.cluster.nominations
        own_row = nodes.row_of.get(nominations.node_of(self.pod.uid))
        for plugin, amounts in self._rooms():
            rejections = []
            for name, amount in amounts or ():
                held = self.profile.held.get((self.pod.spec.priority, name)).by_row
                short = nodes.resource(name).free - held < amount
                if own_row is not None:  # what is held there includes its own
                    short[own_row] = nodes.resource(name).free[own_row] < held[own_row]
                rejections.append(Rejection(shortage(name), short, True))
            self.reject(plugin, rejections)

        doubtful = dict.fromkeys(each.node_name for each in nominations.imposing.values())
        feasible = np.zeros(len(nodes.all_rows), bool)
        feasible[self.feasible] = True
        for name in list(doubtful if self.room()[1] else nominations.by_node):
            row = nodes.row_of.get(name)
            if row is not None and feasible[row] and (refused := objection_of_nominees(self.profile, self.pod, row)):
                self.met_nominees = True
                self.reject(
                    refused.plugin, [Rejection(reason, nodes.all_rows == row, True) for reason in refused.reasons]
                )

    def reject(self, plugin: Plugin[Any], rejections: list[Rejection]) -> None:
        """Takes nodes out of `feasible`."""
        self._late.append((plugin, rejections))
        for rejection in rejections:
            self.feasible = self.feasible[~rejection.nodes[self.feasible]]

    def room(self) -> tuple[Amounts, bool]:
        """What the pod needs free on a node, and whether the pods there matter in no other way."""
        rooms = [amounts for _, amounts in self._rooms()]
        return tuple(dict(need for amounts in rooms for need in amounts or ()).items()), None not in rooms

    def usable(self) -> Mask:
        """The nodes that pass the filters which read only the node, whatever pods are there."""
        failed = ~self._nodes.present
        for step in self.profile.filter:
            if step.plugin.reads is Reads.NODE and not step.custom and step.plugin not in self._skipped:
                failed |= step.bare(self.signatures[step.plugin], self._nodes.all_rows)
        return ~failed

    def _rooms(self) -> list[tuple[Plugin[Any], Amounts | None]]:
        """Of each filter that looks at a node's pods."""
        active = (step.plugin for step in self.profile.filter if step.plugin not in self._skipped)
        return [(plugin, plugin.room(self.signatures[plugin])) for plugin in active if plugin.reads is not Reads.NODE]

    def _pre_filter(self) -> Rows:
        names: frozenset[str] | None = None
        for step in self.profile.pre_filter:
            step.calls += 1
            try:
                answer = step.run(self.signatures[step.plugin])
            except Exception as error:
                raise step.failed(error) from None
            if self.trace is not None:
                self.trace.append((step, answer))
            if answer is SKIP:
                self._skipped.add(step.plugin)
            elif isinstance(answer, Only):
                names = answer.names if names is None else names & answer.names
                self._narrowed_by.append(step)
            elif answer:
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
        for step in self.profile.filter:
            if step.plugin in self._skipped:
                continue
            if step.plugin.costly:
                left = (~failed).nonzero()[0]
                asked = self._asked[step.plugin] = left if everywhere else rows[left]
                failed[left] = step.call(self.signatures[step.plugin], asked)
            else:
                failed |= step.call(self.signatures[step.plugin], rows)
        return (~failed).nonzero()[0] if everywhere else rows[~failed]

    def scores(self, *, deciding_only: bool = False) -> dict[str, Ints]:
        """Each plugin's normalised and weighted scores of the feasible nodes.

        A single number stands for them all. It cannot change the choice, so `deciding_only` leaves it out.
        """
        scores = {}
        for step in self._scorers():
            step.calls += 1
            try:
                raw: Ints = step.run(self.signatures[step.plugin], self.feasible)
                if len(raw) == 1 and (step.custom or self.trace is not None):  # it must still be checked, or shown
                    raw = raw.repeat(len(self.feasible))
                elif len(raw) == 1 and deciding_only:
                    continue
                scores[step.name] = self._weighted(step, raw)
            except Exception as error:
                self._lose_score(step, error)
                continue
            if self.trace is not None:
                self.trace.append((step, (raw, scores[step.name])))
        return scores

    def _scorers(self) -> list[Step]:
        """Those that PreScore leaves."""
        skipped = []
        for step in self.profile.pre_score:
            if step.plugin in self.lost_scores:
                continue
            step.calls += 1
            try:
                answer = step.run(self.signatures[step.plugin])
            except Exception as error:
                self._lose_score(step, error)
                continue
            if self.trace is not None:
                self.trace.append((step, answer))
            if answer is SKIP:
                skipped.append(step.plugin)
        skipped += self.lost_scores
        return [step for step in self.profile.score if step.plugin not in skipped]

    def _weighted(self, step: Step, raw: Ints) -> Ints:
        normalize, weight = self.profile.normalize_score.get(step.plugin), self.profile.weights[step.name]
        normal = normalize.call(raw) if normalize else raw
        scores: Ints = (whole_scores(normal) if step.custom else normal).astype(self.profile.score_type, copy=False)
        return scores if weight == 1 else scores * weight

    def best(self, extra_scores: Iterable[Ints] = ()) -> Rows:
        """The feasible nodes that tie for the highest total."""
        if len(self.feasible) == 1:
            return self.feasible
        if self.profile.cluster.nominations.by_node and len(nominated := self.nominated_among(self.feasible)):
            return nominated
        total = summed([*self.scores(deciding_only=True).values(), *extra_scores], self.feasible)
        ties: Rows = (total == highest(total)).nonzero()[0]  # indexing by the mask itself takes twice as long
        return self.feasible[ties]

    def nominated_among(self, rows: Rows) -> Rows:
        """The node on which room was made for the pod beats any score."""
        row = self._nodes.row_of.get(self.profile.cluster.nominations.node_of(self.pod.uid))
        return rows[:0] if row is None else rows[rows == row]

    def rejections(self, *, thorough: bool = False) -> Iterator[tuple[list[Plugin[Any]], list[Rejection]]]:
        """Every plugin's objections, in the order in which the plugins run.

        Those of a costly plugin cover the nodes that an earlier one rejected only if `thorough`.
        """
        rows = self._nodes.all_rows
        if self._refusal:
            step, refusal = self._refusal
            yield [step.plugin], [Rejection(refusal.reason, self._nodes.present)]
            return
        if self._narrowed_by:
            excluded = np.ones(len(rows), bool)
            excluded[self._candidates] = False
            yield [step.plugin for step in self._narrowed_by], [Rejection(ruled_out_by(self._narrowed_by), excluded)]
        for step in self.profile.filter:
            if step.plugin not in self._skipped:
                try:
                    rejections = self._objections(step.plugin, thorough)
                except Exception as error:
                    raise step.failed(error) from None
                yield [step.plugin], rejections if step.plugin.gives_every_reason else _first_only(rejections)
        for plugin, rejections in self._late:
            yield [plugin], rejections

    def _objections(self, plugin: Plugin[Any], thorough: bool) -> list[Rejection]:
        signature, rows = self.signatures[plugin], self._nodes.all_rows
        if not plugin.costly:
            return list(plugin.filter(signature, rows))
        if thorough:
            with suppress(Exception):  # it need not cope with nodes that it is never asked about
                return list(plugin.filter(signature, rows))
        asked = self._asked.get(plugin, rows[:0])
        return [each._replace(nodes=np.isin(rows, asked[each.nodes])) for each in plugin.filter(signature, asked)]

    def unseen_blockers(self, diagnosis: Diagnosis) -> list[str]:
        """The users' plugins that block the pod, if by the built-in filters alone it fits, as autoscalers believe."""
        names = [plugin.name for plugin in diagnosis.rejections if plugin.custom]
        failed = ~self._nodes.present
        for step in self.profile.filter if names else ():
            if not (step.custom or step.plugin in self._skipped):
                failed |= step.bare(self.signatures[step.plugin], self._nodes.all_rows)
        return [] if failed.all() else names

    def diagnose(self) -> Diagnosis:
        """Why nodes failed. As in kube-scheduler's message, a node counts under its first failing plugin only."""
        remaining = self._nodes.present
        evictable = np.zeros(len(remaining), bool)
        counts: Counter[str] = Counter()
        blamed: dict[Plugin[Any], list[Rejection]] = {}
        for plugins, rejections in self.rejections():
            unexplained = remaining
            for reason, nodes, eviction_helps in rejections:
                first_here = nodes & unexplained
                if count := int(np.count_nonzero(first_here)):
                    counts[reason] += count
                    remaining = remaining & ~first_here
                    evictable |= first_here & eviction_helps
                    for plugin in plugins:
                        blamed.setdefault(plugin, []).append(Rejection(reason, first_here))
            if not remaining.any():
                break
        message = no_node_message(self._nodes.count, counts)
        if self._refusal:
            message = f"0/{self._nodes.count} nodes are available: {self._refusal[1].reason}."
        return Diagnosis(message if self._nodes.count else NO_NODES, blamed, evictable)

    def remedy(self, diagnosis: Diagnosis) -> tuple[list[Plugin[Any]], Remedy]:
        """Runs PostFilter until a plugin finds a way. Without one, it names the plugins that may relent."""
        tried, notes = [], []
        for step in self.profile.post_filter:
            if remedy := step.call(self, diagnosis):
                tried.append(step.plugin)
                notes.append(remedy.note)
                if remedy.candidates:
                    return tried, Remedy(" ".join(filter(None, notes)), remedy.candidates)
        return [*tried, *self.objectors], Remedy(" ".join(filter(None, notes)))


def _first_only(rejections: list[Rejection]) -> list[Rejection]:
    kept: list[Rejection] = []
    earlier: Mask = np.zeros(1, bool)
    for rejection in rejections:
        kept.append(rejection._replace(nodes=rejection.nodes & ~earlier))
        earlier = earlier | rejection.nodes
    return kept
