"""Two ways in which a trial can make room for a member: by eviction, or by waiting for pods to end."""

from collections.abc import Mapping

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.core.gangs.plan import Plan
from scheduler.core.gangs.planner import Planner
from scheduler.core.hearing import Hearing
from scheduler.framework.plugin import Remedy
from scheduler.framework.trial import objection
from scheduler.framework.victims import Candidate
from scheduler.model.objects import GroupRef, Pod, PodSpec

_MOST_MOVES = 10_000  # of pods, for one member


def could_evict(cluster: Cluster, planner: Planner) -> bool:
    members = planner.trials.gang.members
    highest = max((pod.spec.priority for pod in members if pod.spec.preempts), default=None)
    return highest is not None and min(cluster.priorities, default=highest) < highest


def by_eviction(planner: Planner, leaving: list[Pod], stuck_nodes: Mapping[str, object]) -> Plan | None:
    """`leaving` are victims of an earlier plan that are on their way out."""
    group = planner.trials.gang.group

    def evict(hearing: Hearing) -> Candidate | None:
        hearing.attempt.stuck_nodes, hearing.attempt.in_haste = stuck_nodes, True
        remedy = hearing.remedy(hearing.attempt.diagnose())
        candidates = remedy.candidates if isinstance(remedy, Remedy) else ()
        return next((each for each in candidates if all(pod.group != group for pod in each.victims)), None)

    plan = planner.with_room_made(evict, leaving, dict.fromkeys(stuck_nodes, 1))
    return planner.sparing(plan, leaving) if plan and plan.uses_all_room else None


def by_waiting(cluster: Cluster, planner: Planner, shunned: Mapping[str, int]) -> Plan | None:
    """Where the gang would fit once other pods have ended, on the nodes that are nearest to that. None if nowhere."""
    nodes, group = cluster.nodes, planner.trials.gang.group
    marks = np.zeros(len(nodes.all_rows), np.int64)
    for name, count in shunned.items():
        marks[nodes.rows_of([name])] = count
    in_vain: dict[tuple[object, PodSpec], list[int]] = {}  # the rows that would not do even if emptied

    def outlast(hearing: Hearing) -> Candidate | None:
        attempt, focus = hearing.attempt, cluster.gangs.focus
        usable, lack = attempt.usable(), np.zeros(len(marks))
        for name, amount in attempt.room()[0]:
            usable = usable & (nodes.resource(name).allocatable >= amount) & nodes.resource(name).offered
            lack += np.maximum(amount - nodes.resource(name).free, 0) / amount
        if focus and focus.topology and focus.topology.required:
            key = focus.topology.key
            domain = focus.domain if focus.domain is not None else cluster.gangs.domain(group, key)
            usable = usable & nodes.label(key).among([domain or ""], nodes.all_rows)
        tried = in_vain.setdefault((focus, attempt.pod.spec), [])
        rows = np.setdiff1d(usable.nonzero()[0], tried, assume_unique=True)
        for row in rows[np.lexsort((nodes.resource("pods").requested[rows], lack[rows], marks[rows]))].tolist():
            if attempt.moves > _MOST_MOVES:
                break
            if victims := _ending_for(hearing, row, group):
                return Candidate(nodes.name(row), victims)
            tried.append(row)
        return None

    return planner.with_room_made(outlast, [], shunned)


def _ending_for(hearing: Hearing, row: int, group: GroupRef) -> list[Pod]:
    """The pods whose end would let the member onto the node: enough for its requests, or else all. Empty if none do."""
    attempt, cluster = hearing.attempt, hearing.attempt.profile.cluster
    others = [pod for pod in cluster.nodes.pods(row) if not (pod.daemon or pod.group == group)]
    needs = attempt.room()[0]
    victims: list[Pod] = []
    with cluster.trial():
        for pod in others:
            cluster.supposed_ended.add(pod.uid)
            cluster.set_pod(pod.uid, None)
            victims.append(pod)
            attempt.moves += 1
            has_room = all(cluster.nodes.resource(name).free[row] >= amount for name, amount in needs)
            if has_room and objection(attempt.profile, attempt.pod, row) is None:
                return victims
    cluster.supposed_ended.difference_update(pod.uid for pod in victims)
    return []
