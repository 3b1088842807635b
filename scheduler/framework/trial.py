"""Whether a pod fits on one node, asked afresh. Trials ask it often, so it is neither cached nor counted as a call."""

from typing import Any, NamedTuple

import numpy as np

from scheduler.framework.plugin import SKIP, Only, Plugin, Refusal
from scheduler.framework.profile import Profile
from scheduler.framework.step import Step
from scheduler.model.objects import Pod


class Objection(NamedTuple):
    plugin: Plugin[Any]
    reasons: list[str]


def ruled_out_by(steps: list[Step]) -> str:
    """The reason of a node that PreFilter left out."""
    return f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(step.name for step in steps))}]"


def objection(profile: Profile, pod: Pod, row: int) -> Objection | None:
    """The first plugin that refuses the node. The pod must fit both with the nominees ahead of it and without them."""
    return objection_of_nominees(profile, pod, row) or objection_as_it_is(profile, pod, row)


def clears_the_way(profile: Profile, pod: Pod, node_name: str, victims: list[Pod]) -> bool:
    cluster = profile.cluster
    if cluster.nodes.get(node_name) is None:
        return False
    with cluster.trial():
        for victim in victims:
            cluster.set_pod(victim.uid, None)
        return objection(profile, pod, cluster.nodes.row_of[node_name]) is None


def objection_of_nominees(profile: Profile, pod: Pod, row: int) -> Objection | None:
    with profile.cluster.trial():
        return objection_as_it_is(profile, pod, row) if place_nominees(profile, pod, row) else None


def place_nominees(profile: Profile, pod: Pod, row: int) -> bool:
    """Within a trial, puts on the node those whose room the pod may not take. Returns whether there are any."""
    nominees = profile.cluster.nominations.ahead_of(pod, profile.cluster.nodes.name(row))
    for nominee in nominees:
        profile.cluster.set_pod(nominee.uid, nominee)
    return bool(nominees)


def objection_as_it_is(profile: Profile, pod: Pod, row: int) -> Objection | None:
    rows, prepared = np.array([row]), {step.plugin for step in profile.pre_filter}
    for step in profile.filter:
        plugin = step.plugin
        try:
            signature = plugin.sign(pod)
            answer = plugin.pre_filter(signature) if plugin in prepared else None
            if isinstance(answer, Refusal):
                return Objection(plugin, [answer.reason])
            if isinstance(answer, Only) and profile.cluster.nodes.name(row) not in answer.names:
                return Objection(plugin, [ruled_out_by([step])])
            if answer is not SKIP:
                reasons = [rejection.reason for rejection in plugin.filter(signature, rows) if rejection.nodes[0]]
                if reasons:
                    return Objection(plugin, reasons if plugin.gives_every_reason else reasons[:1])
        except Exception as error:
            raise step.failed(error) from None
    return None
