"""The rule that the benchmarks serve in every way: a node needs a price, and a lower one is better."""

from collections.abc import Mapping

from scheduler import NodePlugin, NodeView, PodView


def objection(node_labels: Mapping[str, str]) -> str | None:
    return None if "price" in node_labels else "node(s) had no price"


def merit(app: str, node_labels: Mapping[str, str]) -> int:
    """Half of the applications care half as much."""
    return 100 - int(node_labels["price"]) // (2 if app[-1] in "02468" else 1)


class Unsigned(NodePlugin):
    def filter(self, pod: PodView, node: NodeView) -> str | None:
        return objection(node.labels)

    def score(self, pod: PodView, node: NodeView) -> int:
        return merit(pod.labels["app"], node.labels)


class Signed(Unsigned):
    def sign(self, pod: PodView) -> str:
        return pod.labels["app"]
