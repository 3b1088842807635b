"""Places every pending pod with the same core as the live scheduler, on a clock that never moves."""

from random import Random

from msgspec import Struct
from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.core.actions import Bind
from scheduler.core.scheduler import Core, Policy
from scheduler.model.objects import PodSpec
from scheduler.offline.manifests import Snapshot

_SEED = 0  # for ties, so that the same files always give the same answer


class Outcome(Struct, gc=False):
    namespace: str
    name: str
    node: str | None = None
    message: str = ""


def simulate(snapshot: Snapshot, policy: Policy, cluster: Cluster) -> list[Outcome]:
    """One outcome for each pod that was pending, in the order of the files."""
    core = Core(cluster, policy, Random(_SEED))
    snapshot.load_into(cluster)
    outcomes: dict[str, Outcome] = {}
    adopted: dict[PodSpec, PodSpec] = {}
    for pod in snapshot.pods:
        if pod.node_name or pod.finished or pod.terminating:
            continue
        profile = policy.profile_or_first(pod.spec.scheduler_name)
        if pod.spec not in adopted:
            adopted[pod.spec] = replace(pod.spec, scheduler_name=profile.name)
        core.seen(replace(pod, spec=adopted[pod.spec]), 0)
        refusal = profile.gate(pod)
        outcomes[pod.uid] = Outcome(pod.namespace, pod.name, message=refusal[1].reason if refusal else "")

    for action in core.decide(0):
        outcome = outcomes[action.pod.uid]
        if isinstance(action, Bind):
            outcome.node, outcome.message = action.node_name, ""
            core.seen(replace(action.pod, node_name=action.node_name), 0)
        else:
            outcome.message = action.condition.message
    return list(outcomes.values())
