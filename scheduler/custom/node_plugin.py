"""The short way to write a rule: one pod and one node at a time."""

from collections.abc import Hashable
from typing import Any, ClassVar, Literal

from scheduler.custom.views import NodeView, PodView
from scheduler.framework.outside_data import Refreshing
from scheduler.framework.plugin import PluginArgs


class NodePlugin(Refreshing):
    """Define `filter`, `score` or both. The class name is the plugin's name in the configuration.

    They run on the scheduling thread, so they must not wait for anything: fetch outside data in `refresh`.
    """

    Args: ClassVar[type[PluginArgs]] = PluginArgs
    # If set, `score` may return any number, or None for the worst, and berth scales the results.
    better: ClassVar[Literal["higher", "lower"] | None] = None

    def __init__(self, args: Any) -> None:
        self.args = args

    def sign(self, pod: PodView) -> Hashable:
        """A promise that the answers depend only on this value, the node and `data`. They are then kept."""
        raise NotImplementedError

    def filter(self, pod: PodView, node: NodeView) -> str | None:
        """None if the pod may go there, or else the reason, such as "node(s) had no price"."""
        raise NotImplementedError

    def score(self, pod: PodView, node: NodeView) -> float | None:
        """From 0 to 100, where more is better; but see `better`."""
        raise NotImplementedError
