"""Prefers the node whose CPUs are really the least busy, as Prometheus sees them through node-exporter."""

import json
import math
import os
from typing import NamedTuple
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from scheduler import NodePlugin, NodeView, PluginArgs, PodView

QUERY = (
    '(1 - avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[%ds])))'
    " * on (instance) group_left (nodename) node_uname_info"
)
GUESSED_MILLICORES = 100  # for a pod that requests no CPU


class Sample(NamedTuple):
    since: float  # the start of its window: a pod that started later is not fully in it
    busy: dict[str, float]  # from 0 to 1, by node


class RealLoad(NodePlugin):
    class Args(PluginArgs, frozen=True):
        url: str
        window_seconds: int = 120
        refresh_seconds: float = 15

    data = Sample(0, {})  # until Prometheus answers, requests stand in for load

    def __init__(self, args: Args) -> None:
        super().__init__(args)
        self.refresh_seconds = args.refresh_seconds

    def refresh(self) -> Sample:
        query = urlencode({"query": QUERY % self.args.window_seconds})
        request = Request(f"{self.args.url.rstrip('/')}/api/v1/query?{query}")
        if token := os.environ.get("PROMETHEUS_TOKEN", "").strip():
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        with urlopen(request, timeout=10) as response:
            series = json.load(response)["data"]["result"]
        if not series:
            raise LookupError("Prometheus has no recent samples from node-exporter")
        busy = {each["metric"]["nodename"]: float(each["value"][1]) for each in series}
        taken_at = series[0]["value"][0]
        return Sample(taken_at - self.args.window_seconds, {node: n for node, n in busy.items() if math.isfinite(n)})

    def sign(self, pod: PodView) -> int:
        return millicores(pod)

    def score(self, pod: PodView, node: NodeView) -> float:
        # Without the pods that the sample has not seen, a whole burst would go to the node that was idlest.
        measured = self.data.busy.get(node.name)
        since = -math.inf if measured is None else self.data.since
        unseen = [each for each in node.pods if each.started is None or each.started > since]
        load = max(measured or 0, 0) + sum(map(millicores, [pod, *unseen])) / max(node.allocatable["cpu"], 1)
        return 100 * max(1 - load, 0)


def millicores(pod: PodView) -> int:
    return pod.requests["cpu"] or GUESSED_MILLICORES
