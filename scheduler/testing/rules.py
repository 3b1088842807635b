"""Runs a plugin beside the default ones, through the same core as the live scheduler, with no cluster."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import json

from scheduler.cache.cluster import Cluster
from scheduler.config.load import build_policy, default_configuration, parse_configuration
from scheduler.core.policy import Policy
from scheduler.custom.loading import adopt
from scheduler.custom.node_plugin import NodePlugin
from scheduler.framework.faults import PluginError
from scheduler.framework.plugin import Plugin
from scheduler.model.objects import Pod
from scheduler.offline import explain as explaining
from scheduler.offline.manifests import Snapshot
from scheduler.offline.simulate import simulate
from scheduler.registry import Registry
from scheduler.testing.builders import Manifest, parse

Args = Mapping[str, Any] | None


def place(
    plugin: type, *manifests: Manifest, args: Args = None, data: Any = None, weight: int = 10
) -> dict[str, str | None]:
    """Each pending pod's node, or None. `data` stands for what `refresh` returns. A failure of the plugin is raised."""
    placed = _place(_adopted(plugin), manifests, args, data, weight)
    if issubclass(plugin, NodePlugin) and plugin.sign is not NodePlugin.sign:
        unsigned = type(plugin.__name__, (adopt(plugin),), {"keeps_answers": False})
        if _place(unsigned, manifests, args, data, weight) != placed:
            raise PluginError(f"{plugin.__name__} places differently without sign, which must return all that it reads")
    return placed


def _place(
    plugin: type[Plugin[Any]], manifests: Iterable[Manifest], args: Args, data: Any, weight: int
) -> dict[str, str | None]:
    cluster = Cluster()
    outcomes, failures = simulate(_snapshot(manifests), _policy(plugin, cluster, args, data, weight), cluster)
    if failures:
        raise failures[0] from failures[0].cause
    return {f"{each.namespace}/{each.name}".removeprefix("default/"): each.node for each in outcomes}


def judge(
    plugin: type, pod: Manifest, *manifests: Manifest, args: Args = None, data: Any = None
) -> dict[str, int | str]:
    """For each node, the plugin's score from 0 to 100, or else why the pod cannot go there."""
    cluster, subject = Cluster(), parse(pod)
    assert isinstance(subject, Pod), "the second argument must be a pod"
    policy = _policy(_adopted(plugin), cluster, args, data, 1)
    _snapshot(manifests).load_into(cluster)
    result = explaining.explain(subject, policy.profile_or_first(""))
    if result.failures:
        raise result.failures[0] from result.failures[0].cause
    return {node.name: ", ".join(node.reasons) or node.scores.get(plugin.__name__, 0) for node in result.nodes}


def _adopted(plugin: type) -> type[Plugin[Any]]:
    if not isinstance(plugin, type):
        raise TypeError("the first argument must be a plugin's class")
    return adopt(plugin)


def _snapshot(manifests: Iterable[Manifest]) -> Snapshot:
    if not all(isinstance(each, dict) for each in manifests):
        raise TypeError("each manifest must be an argument of its own: put * before a list")
    return Snapshot(list(map(parse, manifests)))


def _policy(plugin: type[Plugin[Any]], cluster: Cluster, args: Args, data: Any, weight: int) -> Policy:
    name, registry, default = plugin.__name__, Registry([plugin]), default_configuration()
    plugins: dict[str, Any] = {"multiPoint": {"enabled": [{"name": name, "weight": weight}]}}
    if registry.load(name).extends("queue_sort"):
        plugins["queueSort"] = {"disabled": [{"name": "PrioritySort"}]}
    profile = {"plugins": plugins, "pluginConfig": [{"name": name, "args": args or {}}]}
    text = json.encode({"apiVersion": default.api_version, "kind": default.kind, "profiles": [profile]})
    policy = build_policy(parse_configuration(text, name, registry), registry, cluster)
    for each in policy.profile_or_first("").plugins:
        if each.name == name and data is not None:
            each.take(data)
    return policy
