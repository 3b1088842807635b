"""A scheduler name, and the plugins that serve it at each extension point."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from scheduler.cache.cluster import Cluster
from scheduler.framework.memo import Memo
from scheduler.framework.plugin import Plugin, Refusal
from scheduler.framework.step import Step, Stopwatch, filtering, scoring
from scheduler.model.objects import Pod

# Each extension point of the configuration, and the method that a plugin defines to extend it. The two stages that
# prepare come with the stage that they prepare for.
POINTS = {
    "preEnqueue": "pre_enqueue",
    "queueSort": "queue_sort",
    "preFilter": "filter",
    "filter": "filter",
    "postFilter": "post_filter",
    "preScore": "score",
    "score": "score",
    "reserve": "reserve",
    "permit": "permit",
    "preBind": "pre_bind",
    "bind": "bind",
    "postBind": "post_bind",
}


def defines(plugin: type[Plugin[Any]], method: str) -> bool:
    return getattr(plugin, method) is not getattr(Plugin, method)


class Profile:
    def __init__(
        self,
        name: str,
        cluster: Cluster,
        plugins: Mapping[str, Sequence[Plugin[Any]]],
        weights: Mapping[str, int],
        served: frozenset[str],
    ) -> None:
        self.name = name
        self.cluster = cluster
        self.weights = weights
        self.served = served  # the names of all our profiles
        self.held = Memo(cluster.nodes, cluster.nodes.all_changes, cluster.nominations.held)
        self.stopwatch = Stopwatch()
        self.reserve_denials: Counter[str] = Counter()
        self.steps: list[Step] = []

        def steps(members: Sequence[Plugin[Any]], method: str, adapt: Any = None) -> list[Step]:
            point = method.title().replace("_", "")
            made = [
                Step(each, point, adapt(each) if adapt else getattr(each, method), self.stopwatch) for each in members
            ]
            self.steps += made
            return made

        judges = [
            plugin for point in ("preFilter", "filter", "postFilter", "preScore", "score") for plugin in plugins[point]
        ]
        normalizers = [plugin for plugin in plugins["score"] if defines(type(plugin), "normalize_score")]
        self.pre_enqueue = steps(plugins["preEnqueue"], "pre_enqueue")
        (self.queue_sort,) = steps(plugins["queueSort"], "queue_sort")
        self.sign = steps(list(dict.fromkeys(judges)), "sign")
        self.pre_filter = steps(plugins["preFilter"], "pre_filter")
        self.filter = steps(plugins["filter"], "filter", filtering)
        self.post_filter = steps(plugins["postFilter"], "post_filter")
        self.pre_score = steps(plugins["preScore"], "pre_score")
        self.score = steps(plugins["score"], "score", scoring)
        self.normalize_score = {step.plugin: step for step in steps(normalizers, "normalize_score")}
        self.reserve = steps(plugins["reserve"], "reserve")
        self.unreserve = steps(plugins["reserve"][::-1], "unreserve")
        self.permit = steps(plugins["permit"], "permit")
        self.pre_bind = steps(plugins["preBind"], "pre_bind")
        self.bind = steps(plugins["bind"], "bind")
        self.post_bind = steps(plugins["postBind"], "post_bind")

    def gate(self, pod: Pod) -> tuple[Step, Refusal] | None:
        """What keeps the pod out of the queue, if anything."""
        for step in self.pre_enqueue:
            if refusal := step.call(pod):
                return step, refusal
        return None
