"""Judges one pod alone, and keeps everything that went into the verdict."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from scheduler.cache.gangs import KEPT_FOR
from scheduler.core.actions import Consult
from scheduler.core.gangs.plan import Gang, Plan
from scheduler.core.gangs.planner import Planner
from scheduler.core.gangs.room import by_eviction, could_evict
from scheduler.core.gangs.trial import Trials
from scheduler.core.hearing import Hearing
from scheduler.framework.faults import PluginError
from scheduler.framework.profile import Profile
from scheduler.framework.unsupported import why_unsupported
from scheduler.framework.victims import Candidate
from scheduler.model.objects import Pod
from scheduler.offline.manifests import Snapshot
from scheduler.offline.outside import Ask, never_asked


class NodeVerdict(Struct, gc=False):
    name: str
    feasible: bool = False
    reasons: list[str] = []
    scores: dict[str, int] = {}
    total: int = 0


class GangVerdict(Struct, gc=False):
    name: str
    minimum: int | None
    fit: int | None = None  # with those that are placed already; None if it cannot be tried
    nodes: dict[str, str] = {}  # where its waiting members would go, if its minimum can be placed
    victims: list[str] = []


@dataclass
class RejectedGroup:
    """Nodes that fail for the same reasons."""

    reasons: tuple[str, ...]
    nodes: list[str]
    advice: list[str]


@dataclass
class Explanation:
    pod: Pod
    profile: str
    message: str = ""
    nodes: list[NodeVerdict] = field(default_factory=list)
    rejected: list[RejectedGroup] = field(default_factory=list)
    preemption: Candidate | None = None
    gang: GangVerdict | None = None
    causes: list[str] = field(default_factory=list)  # plain ones, that come before any node is looked at
    failures: list[PluginError] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)  # the users' plugins and webhooks that alone block it
    passed_over: dict[str, list[str]] = field(default_factory=dict)  # the nodes that each webhook did not select


def find_pods(snapshot: Snapshot, names: list[str], namespace: str) -> tuple[list[Pod], list[str]]:
    """The pods that exist, and a complaint for each that does not."""
    named = {name.rpartition("/")[2] for name in names}
    pods = snapshot.first_pods | {pod.key: pod for pod in snapshot.pods if pod.name in named}
    found, missing = [], []
    for name in names:
        key = name if "/" in name else f"{namespace}/{name}"
        if key not in pods and key.startswith("pod/"):  # as `kubectl get -o name` prints it
            key = f"{namespace}/{key.removeprefix('pod/')}"
        if key in pods:
            found.append(pods[key])
            continue
        keys_by_name = {pod.name: other for other, pod in pods.items()} | {pod.name: pod.key for pod in snapshot.pods}
        nearest = get_close_matches(key.partition("/")[2], keys_by_name, n=1, cutoff=0.8)
        missing.append(f"there is no pod {key}" + (f'; did you mean "{keys_by_name[nearest[0]]}"?' if nearest else ""))
    return found, missing


def explain(pod: Pod, profile: Profile, ask: Ask = never_asked, others: Iterable[Pod] = ()) -> Explanation:
    """A member of a gang is judged alone, and then with those of the `others` that wait in its gang."""
    cluster, table = profile.cluster, profile.cluster.nodes
    result = Explanation(pod, profile.name)
    verdicts = {row: NodeVerdict(table.name(row)) for row in table.present.nonzero()[0].tolist()}
    result.nodes = list(verdicts.values())
    with cluster.trial():
        cluster.set_pod(pod.uid, None)
        try:
            result.message = why_unsupported(pod, profile)
            if not result.message:
                ours = _adopted(pod, profile)
                _judge(Hearing(profile, ours), ask, verdicts, result)
                if pod.condition and KEPT_FOR in pod.condition.message:
                    result.causes.append(f"this leaves out room that is kept for a gang: {pod.condition.message[:-1]}")
                if pod.group and not (pod.node_name or profile.gate(pod)):
                    _judge_gang(ours, profile, others, ask, result)
                return result
        except PluginError as error:
            result = Explanation(pod, profile.name, str(error), failures=[error])
    result.nodes = [NodeVerdict(verdict.name, reasons=[result.message]) for verdict in verdicts.values()]
    return result


def _adopted(pod: Pod, profile: Profile) -> Pod:
    is_ours = pod.spec.scheduler_name == profile.name
    return replace(pod, node_name="", spec=pod.spec if is_ours else replace(pod.spec, scheduler_name=profile.name))


def _judge_gang(pod: Pod, profile: Profile, others: Iterable[Pod], ask: Ask, result: Explanation) -> None:
    assert pod.group
    cluster, scheduler_name = profile.cluster, result.pod.spec.scheduler_name
    siblings = [
        pod if other.uid == pod.uid else _adopted(other, profile)
        for other in others
        if other.group == pod.group
        and (other.spec.scheduler_name == scheduler_name or other.spec.scheduler_name in profile.served)
        and not (other.node_name or other.finished or other.terminating)
        and not (profile.gate(other) or why_unsupported(other, profile))
    ]
    gang = Gang.of(cluster.gangs, pod.group, dict.fromkeys([*siblings, pod], profile))
    if lack := gang.lack():
        result.message, result.gang = lack.message, GangVerdict(str(gang.group), gang.minimum)
    if lack or gang.needed <= 0 or (gang.minimum == 1 and not gang.topology):
        result.preemption = None if lack else result.preemption
        return
    heard = {each.uid: Hearing.in_advance(profile, each, ()) for each in gang.members if profile.webhooks}
    for hearing in heard.values():
        while question := hearing.question():
            _hear(hearing, question, ask)
    cluster.random.seed(0)
    planner = Planner(cluster, Trials(cluster, gang, heard))
    plan, result.message, result.preemption = planner.fit(), "", None
    result.gang = GangVerdict(str(gang.group), gang.minimum, gang.placed + len(plan.seats))
    if len(plan.seats) < gang.needed:
        result.message = plan.verdict(gang).message
        plan = (not heard and could_evict(cluster, planner) and by_eviction(planner, [], {})) or Plan()
    result.gang.nodes = {member.name: node_name for member, node_name in plan.seats.items()}
    result.gang.victims = [victim.key for victim in plan.victims]


def _hear(hearing: Hearing, question: Consult, ask: Ask) -> None:
    answer = ask(question)
    if isinstance(answer, Exception):
        raise PluginError(str(answer))
    hearing.accept(question, answer)


def _judge(hearing: Hearing, ask: Ask, verdicts: dict[int, NodeVerdict], result: Explanation) -> None:
    attempt, profile, pod = hearing.attempt, hearing.attempt.profile, hearing.attempt.pod
    while question := hearing.question():
        _hear(hearing, question, ask)
    feasible = [verdicts[row] for row in attempt.feasible.tolist()]
    for verdict in feasible:
        verdict.feasible = True
    if feasible:
        for name, scores in hearing.scores().items():
            for verdict, score in zip(feasible, np.broadcast_to(scores, len(feasible)).tolist(), strict=True):
                verdict.scores[name] = score
                verdict.total += score
        result.failures = list(attempt.lost_scores.values())
        result.causes = [f"it would be placed without one score: {error}" for error in result.failures]
        if later := dict.fromkeys(step.name for step in (*profile.reserve, *profile.permit) if step.custom):
            result.causes.append(f"{', '.join(later)} may still hold it at Reserve or Permit, which only simulate runs")
        if hearing.selection:
            result.passed_over = {judge: sorted(names) for judge, names in hearing.selection.reasons.items() if names}
    else:
        diagnosis = attempt.diagnose()
        while isinstance(remedy := hearing.remedy(diagnosis), Consult):
            _hear(hearing, remedy, ask)
        result.message = f"{diagnosis.message} {remedy.note}".rstrip()
        result.preemption = remedy.candidates[0] if remedy.candidates else None
        result.unseen = [] if remedy.candidates else attempt.unseen_blockers(diagnosis)
    if gated := profile.gate(pod):
        result.message = gated[1].reason
        result.causes.append(f"it is not tried while {result.message}")

    authors = {}
    for plugins, rejections in attempt.rejections(thorough=True):
        for reason, nodes, _ in rejections:
            authors[reason] = plugins[0]
            for row in (nodes & profile.cluster.nodes.present).nonzero()[0].tolist():
                verdicts[row].reasons.append(reason)
    groups: dict[tuple[str, ...], list[int]] = {}
    for row, verdict in verdicts.items():
        if verdict.reasons:
            verdict.reasons = list(dict.fromkeys(verdict.reasons))
            groups.setdefault(tuple(verdict.reasons), []).append(row)
    # The nodes with the fewest objections are the nearest to fitting.
    for reasons, rows in sorted(groups.items(), key=lambda group: (len(group[0]), -len(group[1]))):
        plugins = list(dict.fromkeys(authors[reason] for reason in reasons))
        advice = [
            line for each in plugins for line in each.advise(attempt.signatures.get(each), np.array(rows)).splitlines()
        ]
        result.rejected.append(RejectedGroup(reasons, [verdicts[row].name for row in rows], advice))
