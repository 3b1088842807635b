"""A gang's preemption: nobody is evicted unless its whole minimum then fits, and each of those is nominated."""

from collections.abc import Callable

from scheduler.core.gangs.plan import Plan
from scheduler.core.gangs.planner import Planner
from scheduler.core.gangs.room import by_eviction, could_evict
from scheduler.core.pending import Pending
from scheduler.core.preemption import MAX_ROUNDS, Preemption
from scheduler.core.queue import Preemptor
from scheduler.model.objects import Pod


def plan_evictions(pending: Pending, preemption: Preemption, planner: Planner, history: Preemptor) -> Plan | None:
    """Its victims are only the new ones: there are none while it waits for those of an earlier plan."""
    cluster, leaving = pending.cluster, dict[str, list[Pod]]()
    preemption.forget_unstuck(history)
    members = planner.trials.gang.members
    foremost = max(members, key=lambda pod: pod.spec.priority)  # a victim of one member may outrank another
    for name in dict.fromkeys(cluster.nominations.node_of(pod.uid) for pod in members):
        if name not in history.stuck_nodes and (victims := preemption.leaving(foremost, name)):
            leaving[name] = victims
    if history.deadline is not None and pending.now >= history.deadline:
        history.stuck_nodes |= {name: [pod.uid for pod in victims] for name, victims in leaving.items()}
        leaving = {}
    awaited = [pod for victims in leaving.values() for pod in victims]
    plan = by_eviction(planner, awaited, history.stuck_nodes) if could_evict(cluster, planner) else None
    if plan is None or not (plan.victims or awaited) or (plan.victims and history.rounds >= MAX_ROUNDS):
        history.deadline = None
        return None
    if plan.victims or history.deadline is None:
        history.deadline = preemption.deadline_for([*plan.victims, *awaited])
    return plan


def carry_out(
    pending: Pending, preemption: Preemption, plan: Plan, history: Preemptor, tell: Callable[[], None]
) -> None:
    """`tell` parks the members. It comes between, since a nomination must be written before its evictions."""
    entries, by_node = pending.queue.entries, dict[str, list[Pod]]()
    for pod, node_name in plan.seats.items():
        preemption.claim(entries[pod.uid], node_name)
    for victim in plan.victims:
        by_node.setdefault(victim.node_name, []).append(victim)
    fresh = {name: preemption.doom(victims) for name, victims in by_node.items()}
    history.rounds += any(fresh.values())
    tell()
    beneficiaries = {node_name: entries[pod.uid] for pod, node_name in plan.seats.items()}
    for name, victims in by_node.items():
        preemption.evict(beneficiaries[name], name, victims, fresh[name], plan.violations[name])
