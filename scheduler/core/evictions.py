"""What the core remembers of preemption: who is on the way out, and how long and how often a pod may wait for that."""

from dataclasses import dataclass, field

from scheduler.cache.cluster import Cluster
from scheduler.model.objects import Pod

MAX_ROUNDS = 5  # of evictions for one pod; more would mean that its room is taken as fast as it is freed
_OVERDUE_SECONDS = 60  # past its grace period, a victim counts as stuck


@dataclass(slots=True)
class Preemptor:
    """One pending pod's history."""

    rounds: int = 0
    deadline: float | None = None  # for its victims to be gone
    stuck_nodes: set[str] = field(default_factory=set)


class Evictions:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._doomed: set[str] = set()  # chosen as victims, and not yet seen gone

    def doom(self, victims: list[Pod]) -> list[Pod]:
        """Returns those that still need to be evicted."""
        fresh = [victim for victim in victims if not (victim.terminating or victim.uid in self._doomed)]
        self._doomed.update(victim.uid for victim in victims)
        for victim in fresh:
            self._cluster.record_eviction(victim, evicted=True)
        return fresh

    def reprieve(self, victim: Pod) -> None:
        self._doomed.discard(victim.uid)
        self._cluster.record_eviction(victim, evicted=False)

    def reprieve_all(self) -> None:
        for pod in [self._cluster.pods[uid] for uid in self._doomed if uid in self._cluster.pods]:
            self.reprieve(pod)

    def forget(self, uid: str) -> None:
        self._doomed.discard(uid)

    def awaited_until(self, pod: Pod, history: Preemptor, now: float) -> float | None:
        """If the pod's nominated node is still being cleared for it, until when that is worth waiting for."""
        cluster = self._cluster
        name = cluster.nominations.node_of(pod.uid)
        if cluster.nodes.get(name) is None or name in history.stuck_nodes:
            return None
        leaving = [
            other
            for other in cluster.nodes.pods(cluster.nodes.row_of[name])
            if other.spec.priority < pod.spec.priority and (other.preempted or other.uid in self._doomed)
        ]
        if not leaving:
            return None
        if history.deadline is None:
            history.deadline = now + max(other.spec.grace_seconds for other in leaving) + _OVERDUE_SECONDS
        if now < history.deadline:
            return history.deadline
        history.stuck_nodes.add(name)
        return None
