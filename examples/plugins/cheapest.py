"""Prefers the node on which a CPU costs least, by a label that holds each node's price per hour."""

import math

from scheduler import NodePlugin, NodeView, PluginArgs, PodView


class Cheapest(NodePlugin):
    class Args(PluginArgs, frozen=True):
        label: str = "example.com/hourly-price"

    better = "lower"

    def sign(self, pod: PodView) -> None:
        """The answer is the same for every pod."""

    def score(self, pod: PodView, node: NodeView) -> float | None:
        try:
            price = float(node.labels[self.args.label]) / node.allocatable["cpu"]
        except (KeyError, ValueError, ZeroDivisionError):
            return None  # a node with no price scores as the dearest
        return price if math.isfinite(price) else None
