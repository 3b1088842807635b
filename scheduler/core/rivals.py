"""What others do to our nodes. The API server binds without checking for room, so two schedulers can fill one gap."""

import numpy as np

from scheduler.cache.change import Change, On
from scheduler.cache.matching import repelled
from scheduler.cache.nodes import NodeTable
from scheduler.model.objects import Pod

_HARMLESS = (On(0), On.AssignedPodUpdateAnnotation, On.NodeUpdateAnnotation)  # a tuple, since a Flag's & is slow
_BURST_GAP_SECONDS = 0.25
_UNSEEN_PODS = 2  # how many a rival may be binding to one node


class Rivals:
    def __init__(self, nodes: NodeTable) -> None:
        self.disturbances = 0  # changes of nodes, or of the pods on them, that were not ours
        self._nodes = nodes
        self._disturbed: dict[int, int] = {}  # by row: that count as of its last
        self._last_bound: tuple[Pod, float] | None = None

    def disturbing(self, changes: list[Change]) -> list[Change]:
        """The watch's echo of our own binding changes nothing, so these are someone else's doing."""
        for change in changes:
            if change.row >= 0 and change.what not in _HARMLESS:
                self.disturbances += 1
                self._disturbed[change.row] = self.disturbances
        return changes

    def has_disturbed(self, node_name: str, since: int) -> bool:
        return self._disturbed.get(self._nodes.row_of[node_name], 0) > since

    def bound(self, pod: Pod, now: float) -> None:
        self._last_bound = pod, now

    def go_first(self, pod: Pod, node_name: str, now: float) -> bool:
        """Whether another scheduler is amid a burst, and may be taking the last room on the node that `pod` is on."""
        if not self._last_bound or now - self._last_bound[1] > _BURST_GAP_SECONDS or pod.group:
            return False
        theirs, nodes, row = self._last_bound[0].spec, self._nodes, self._nodes.row_of.get(node_name)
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
