"""A scheduler name, and the plugins that serve it at each extension point."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.framework.gang_rules import GangRules
from scheduler.framework.memo import Memo
from scheduler.framework.plugin import MAX_SCORE, Plugin, Refusal
from scheduler.framework.remotes import STAGES, Extender, Hook, Hooks, Remote, Webhook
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
    "select": "select",
    "reserve": "reserve",
    "permit": "permit",
    "preBind": "pre_bind",
    "bind": "bind",
    "postBind": "post_bind",
}

_NO_HOOKS = Hooks()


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
        # Narrow numbers add up several times faster.
        self.score_type = np.int16 if MAX_SCORE * sum(weights.values()) < 2**15 else np.int64
        self.served = served  # the names of all our profiles
        self.held = Memo(cluster.nodes, cluster.nodes.all_changes, cluster.nominations.held)
        self.stopwatch = Stopwatch()
        self.reserve_denials: Counter[str] = Counter()
        self.steps: list[Step] = []
        self.plugins = list(dict.fromkeys(plugin for members in plugins.values() for plugin in members))
        self.webhooks = [plugin for plugin in self.plugins if isinstance(plugin, Webhook)]
        self.gangs = next((plugin for plugin in self.plugins if isinstance(plugin, GangRules)), None)
        self.watched = {kind for plugin in self.plugins for kind in plugin.watches}
        self.deprived = lru_cache(maxsize=1)(self._deprived)
        self.remotes: dict[str, Remote] = {each.name: each for each in (Extender(None, cluster), *self.webhooks)}
        self._staged = [[each for each in plugins[stage] if isinstance(each, Webhook)] for stage in STAGES]
        plugins = {point: [each for each in members if each not in self.webhooks] for point, members in plugins.items()}
        # Ours go first, so a user's filter sees only nodes that could take the pod.
        plugins |= {point: sorted(plugins[point], key=lambda each: each.custom) for point in ("preFilter", "filter")}

        def steps(members: Sequence[Plugin[Any]], method: str, adapt: Any = None) -> list[Step]:
            point = method.title().replace("_", "")
            made = [
                Step(each, point, adapt(each) if adapt else getattr(each, method), self.stopwatch) for each in members
            ]
            self.steps += made
            return made

        self.deciders = [plugin for point in ("preFilter", "filter", "postFilter") for plugin in plugins[point]]
        judges = [*self.deciders, *plugins["preScore"], *plugins["score"]]
        normalizers = [plugin for plugin in plugins["score"] if plugin.normalizes]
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
        undoers = [plugin for plugin in plugins["preBind"] if plugin.extends("undo_pre_bind")]
        self.undo_pre_bind = steps(undoers[::-1], "undo_pre_bind")
        self.bind = steps(plugins["bind"], "bind")
        self.post_bind = steps(plugins["postBind"], "post_bind")

    def _deprived(self, missing: tuple[str, ...]) -> list[Plugin[Any]]:
        """The plugins that watch one of these kinds."""
        return [plugin for plugin in self.plugins if any(kind.key in missing for kind in plugin.watches)]

    def hooks(self) -> Hooks:
        """Raises `PluginError` if a webhook's object is missing, or lacks a path that the profile needs."""
        if not self.webhooks:
            return _NO_HOOKS
        hooks = {each: Hook(each.name, each.spec(), self.weights.get(each.name, 1)) for each in self.webhooks}
        staged = zip(STAGES, self._staged, strict=True)
        return Hooks(*([hooks[each] for each in members if hooks[each].spec.path(stage)] for stage, members in staged))

    def gate(self, pod: Pod) -> tuple[Step, Refusal] | None:
        """What keeps the pod out of the queue, if anything."""
        for step in self.pre_enqueue:
            if refusal := step.call(pod):
                return step, refusal
        return None

    def signature(self, step: Step, pod: Pod) -> Hashable:
        try:
            return step.plugin.sign(pod)  # type: ignore[no-any-return]
        except Exception as error:
            raise step.failed(error) from None
