"""No team may have more than a few pods on one node."""

from typing import Annotated

from msgspec import Meta

from scheduler import NodePlugin, NodeView, PluginArgs, PodView


class TeamCap(NodePlugin):
    class Args(PluginArgs, frozen=True):
        label: str = "team"
        max_pods: Annotated[int, Meta(ge=1)] = 3

    def sign(self, pod: PodView) -> str | None:
        return pod.labels.get(self.args.label)

    def filter(self, pod: PodView, node: NodeView) -> str | None:
        team = self.sign(pod)
        if team is not None and sum(self.sign(other) == team for other in node.pods) >= self.args.max_pods:
            return f"node(s) had reached the cap for team {team}"
        return None
