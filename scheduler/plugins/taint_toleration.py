"""Taints keep off the pods that do not tolerate them; `PreferNoSchedule` ones only lower the score."""

from collections.abc import Iterator

from scheduler.cache.arrays import Ints, Rows
from scheduler.cache.change import On
from scheduler.cache.matching import repelled
from scheduler.framework.plugin import MAX_SCORE, Plugin, Reads, Rejection
from scheduler.framework.scoring import share_of_highest
from scheduler.model.objects import Pod
from scheduler.model.rules import Taint, Toleration

Tolerations = tuple[Toleration, ...]


class TaintToleration(Plugin[Tolerations]):
    reads = Reads.NODE
    wakes_on = On.NodeAdd | On.NodeUpdateTaint

    def sign(self, pod: Pod) -> Tolerations:
        return pod.spec.tolerations

    def filter(self, tolerations: Tolerations, rows: Rows) -> Iterator[Rejection]:
        yield Rejection("node(s) had untolerated taint(s)", repelled(self.nodes, tolerations, rows))

    def score(self, tolerations: Tolerations, rows: Rows) -> Ints:
        def objections(taints: tuple[Taint, ...] | None) -> int:
            return sum(
                taint.effect == "PreferNoSchedule" and not taint.tolerated_by(tolerations) for taint in taints or ()
            )

        return self.nodes.taints().apply(objections, rows)

    def normalize_score(self, scores: Ints) -> Ints:
        return MAX_SCORE - share_of_highest(scores)

    def advise(self, tolerations: Tolerations, rows: Rows) -> str:
        column = self.nodes.taints()
        taints = column.values[column.codes[rows[0]]] or ()
        missing = ", ".join(str(taint) for taint in taints if taint.repels(tolerations))
        return f"to use {self.nodes.name(rows[0])}, tolerate {missing}"
