"""Which configuration judges a pod of a live cluster, and the plain reasons for which none may be looking at it."""

from dataclasses import dataclass

from msgspec import DecodeError, json

from scheduler.cache.cluster import Cluster
from scheduler.config.load import build_policy, default_configuration, parse_configuration
from scheduler.config.profiles import Registry
from scheduler.config.schema import Configuration
from scheduler.framework.profile import Profile
from scheduler.model.errors import InputError
from scheduler.model.objects import Pod
from scheduler.offline.cluster_copy import Deployed


@dataclass(frozen=True)
class Judge:
    profile: Profile
    source: str  # of its configuration
    causes: list[str]


def choose_judge(
    pod: Pod, deployed: list[Deployed], given: Configuration | None, registry: Registry, cluster: Cluster
) -> Judge:
    name = pod.spec.scheduler_name
    ranked = sorted(deployed, key=lambda each: (name not in _scheduler_names(each), not each.has_leader))
    nearest = ranked[0] if ranked else None

    causes = []
    if nearest is None:
        causes.append("no berth scheduler has led in this cluster; check that its pods run")
    elif name not in _scheduler_names(nearest):
        running = [each for each in deployed if each.has_leader] or deployed
        served = ", ".join(sorted({served for each in running for served in _scheduler_names(each)}))
        causes.append(f"its schedulerName is {name}, which no berth profile serves; berth serves {served}")
    elif not nearest.has_leader:
        causes.append(f"berth has no live leader: nobody holds the Lease {nearest.lease}; check that its pods run")
    if len(rivals := [each.lease for each in deployed if each.has_leader and name in _scheduler_names(each)]) > 1:
        causes.append(f"the holders of the Leases {' and '.join(rivals)} all serve {name} at once; stop all but one")

    if given:
        config, source = given, "the configuration from --config"
    elif nearest:
        config, source = _configuration(nearest, registry), f"the deployed configuration (Lease {nearest.lease})"
    else:
        config, source = default_configuration(), "the default configuration"
    policy = build_policy(config, registry, cluster)
    if nearest is None and name not in policy.profiles:
        causes.append(f"its schedulerName is {name}, which no profile of {source} serves")
    return Judge(policy.profile_or_first(name), source, causes)


def _scheduler_names(deployed: Deployed) -> list[str]:
    try:
        return [
            str(profile.get("schedulerName"))
            for profile in json.decode(deployed.profiles, type=list[dict[str, object]])
        ]
    except DecodeError:
        return []


def _configuration(deployed: Deployed, registry: Registry) -> Configuration:
    default = default_configuration()
    text = (
        f'{{"apiVersion": "{default.api_version}", "kind": "{default.kind}", '
        f'"leaderElection": {{"leaderElect": false}}, "profiles": {deployed.profiles}}}'
    )
    try:
        return parse_configuration(text.encode(), f"the deployed configuration (Lease {deployed.lease})", registry)
    except InputError as error:
        raise InputError(f"{error}; run `berth explain` in the scheduler's pod, or pass --config") from None
