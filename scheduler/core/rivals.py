"""What others do to our nodes. The API server binds without checking for room, so two schedulers can fill one gap."""

from typing import NamedTuple

import numpy as np

from scheduler.cache.change import Change, On
from scheduler.cache.matching import repelled
from scheduler.cache.nodes import NodeTable
from scheduler.model.objects import Pod, PodSpec

_HARMLESS = (On(0), On.AssignedPodUpdateAnnotation, On.NodeUpdateAnnotation)  # a tuple, since a Flag's & is slow
_BURST_GAP_SECONDS = 0.25
_BRIEF_WAIT_SECONDS = 1
LONGEST_WAIT_SECONDS = 5
_UNSEEN_PODS = 2  # how many a rival may be binding to one node
_ONCE_GATED = "SchedulingGated"  # the reason stays after the last gate has gone


class _Binding(NamedTuple):
    spec: PodSpec
    seen_at: float
    bound_at: float


class Rivals:
    def __init__(self, nodes: NodeTable) -> None:
        self.disturbances = 0  # changes of nodes, or of the pods on them, that were not ours
        self._nodes = nodes
        self._disturbed: dict[int, int] = {}  # by row: that count as of its last
        self._last_bound: _Binding | None = None
        self._undecided: dict[str, float] = {}  # by UID, in order: when a rival's pod without a verdict was seen

    def disturbing(self, changes: list[Change]) -> list[Change]:
        """The watch's echo of our own binding changes nothing, so these are someone else's doing."""
        for change in changes:
            if change.row >= 0 and change.what not in _HARMLESS:
                self.disturbances += 1
                self._disturbed[change.row] = self.disturbances
        return changes

    def has_disturbed(self, node_name: str, since: int) -> bool:
        return self._disturbed.get(self._nodes.row_of[node_name], 0) > since

    def waiting(self, pod: Pod, now: float) -> None:
        if not pod.spec.gates and (pod.condition is None or pod.condition.reason == _ONCE_GATED):
            self._undecided[pod.uid] = now

    def forget(self, uid: str) -> None:
        self._undecided.pop(uid, None)

    def bound(self, pod: Pod, now: float) -> None:
        self._last_bound = _Binding(pod.spec, self._undecided.get(pod.uid, now), now)

    def patience(self, now: float) -> float:
        """For how many seconds in all a pod gives way to another scheduler's burst. It is 0 if there is none."""
        last = self._last_bound
        if last is None or now - last.bound_at > LONGEST_WAIT_SECONDS:
            return 0
        # A busy server spaces bindings out, but any pod that the rival has yet to answer for may be on its way.
        # One that much later pods have overtaken is stuck.
        if self._undecided and last.seen_at - next(reversed(self._undecided.values())) < LONGEST_WAIT_SECONDS:
            return LONGEST_WAIT_SECONDS
        return _BRIEF_WAIT_SECONDS if now - last.bound_at <= _BURST_GAP_SECONDS else 0

    def go_first(self, pod: Pod, node_name: str, now: float) -> bool:
        """Whether another scheduler is amid a burst, and may be taking the last room on the node that `pod` is on."""
        if not (self._last_bound and self.patience(now)) or pod.group:
            return False
        theirs, nodes, row = self._last_bound.spec, self._nodes, self._nodes.row_of.get(node_name)
        if (
            row is None
            or pod.spec.priority > theirs.priority
            or repelled(nodes, theirs.tolerations, np.array([row]))[0]
        ):
            return False
        ours = dict(pod.spec.requests.amounts)
        return any(
            name in ours and nodes.resource(name).free[row] < _UNSEEN_PODS * amount
            for name, amount in theirs.requests.amounts
        )
