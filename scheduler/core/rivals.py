"""What others do to our nodes. The API server binds without checking for room, so two schedulers can fill one gap."""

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


class Rivals:
    def __init__(self, nodes: NodeTable) -> None:
        self.disturbances = 0  # changes of nodes, or of the pods on them, that were not ours
        self._nodes = nodes
        self._disturbed: dict[int, int] = {}  # by row: that count as of its last
        self._last_bound: tuple[Pod, float] | None = None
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
        if pod.condition is None:
            self._undecided[pod.uid] = now

    def forget(self, uid: str) -> None:
        self._undecided.pop(uid, None)

    def bound(self, pod: Pod, now: float) -> None:
        self._last_bound = pod, now

    def patience(self, pod: Pod, node_name: str, now: float) -> float:
        """For how many seconds in all `pod` gives way to another scheduler, as things stand."""
        if not self._last_bound or pod.group:
            return 0
        theirs, bound_at = self._last_bound
        # A busy server spaces its bindings out, but any pod that it has yet to answer for may be on its way.
        if self._undecided and now - min(bound_at, next(reversed(self._undecided.values()))) < LONGEST_WAIT_SECONDS:
            seconds = LONGEST_WAIT_SECONDS
        else:
            seconds = _BRIEF_WAIT_SECONDS if now - bound_at <= _BURST_GAP_SECONDS else 0
        return seconds if seconds and self._contend(pod.spec, theirs.spec, node_name) else 0

    def _contend(self, ours: PodSpec, theirs: PodSpec, node_name: str) -> bool:
        """Whether pods like theirs may be taking the last room on the node that ours is charged to."""
        nodes, row = self._nodes, self._nodes.row_of.get(node_name)
        if row is None or ours.priority > theirs.priority or repelled(nodes, theirs.tolerations, np.array([row]))[0]:
            return False
        asked = dict(ours.requests.amounts)
        return any(
            name in asked and nodes.resource(name).free[row] < _UNSEEN_PODS * amount
            for name, amount in theirs.requests.amounts
        )
