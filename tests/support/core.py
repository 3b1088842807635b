"""The core, driven by manifests and a clock that the test moves."""

import json

from scheduler.cache.cluster import Cluster
from scheduler.config.load import build_policy, parse_configuration
from scheduler.core.actions import Bind, Evict
from scheduler.core.scheduler import Core
from scheduler.custom.loading import adopt
from scheduler.offline.explain import explain
from scheduler.registry import Registry
from scheduler.testing import parse
from tests.support.cli import configuration


def policy_for(cluster, profiles=(), plugins=(), **fields):
    """`plugins` are classes, enabled after the defaults unless `profiles` are given."""
    registry = Registry(map(adopt, plugins))
    if plugins and not profiles:
        profiles = [{"plugins": {"multiPoint": {"enabled": [{"name": plugin.__name__} for plugin in plugins]}}}]
    config = parse_configuration(json.dumps(configuration(*profiles, **fields)).encode(), "test", registry)
    return build_policy(config, registry, cluster)


def core_with(*manifests, profiles=(), plugins=(), **fields):
    cluster = Cluster()
    core = Core(cluster, policy_for(cluster, profiles, plugins, **fields))
    cluster.random.seed(0)
    see(core, *manifests)
    return core


def see(core, *manifests, now=0):
    for manifest in manifests:
        core.seen(parse(manifest), now)


def outcomes(core, now=0):
    """For each pod that was tried, its node or else its message."""
    return {
        action.pod.name: action.node_name if isinstance(action, Bind) else action.condition.message
        for action in core.decide(now)
        if not isinstance(action, Evict)
    }


def judge(pod, *manifests, profile=None):
    core = core_with(*manifests, profiles=[profile] if profile else [])
    return explain(parse(pod), core.policy.profiles["berth"])


def feasible(pod, *manifests, profile=None):
    return {node.name for node in judge(pod, *manifests, profile=profile).nodes if node.feasible}


def scores(plugin, pod, *manifests, profile=None):
    return {node.name: node.scores.get(plugin) for node in judge(pod, *manifests, profile=profile).nodes}


def required(side, *terms):
    rule = {"nodeSelectorTerms": list(terms)} if side == "nodeAffinity" else list(terms)
    return {side: {"requiredDuringSchedulingIgnoredDuringExecution": rule}}


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}
