"""A configuration file's bytes, checked and turned into the core's policy."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.config.extenders import check_extenders, with_ignored_resources
from scheduler.config.profiles import (
    Registry,
    build_profile,
    enabled_names,
    multi_point,
    plugin_args,
    plugin_sets,
    with_complete_args,
)
from scheduler.config.schema import Configuration, LeaderElection, ProfileConfig
from scheduler.core.policy import Policy
from scheduler.framework.remotes import WEBHOOK_PREFIX
from scheduler.model import spelling
from scheduler.model.documents import one_object, without_nulls
from scheduler.model.duration import seconds
from scheduler.model.errors import FieldError, InputError

MAX_BYTES = 2**20  # what a ConfigMap can hold

_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


def parse_configuration(data: bytes, source: str, registry: Registry) -> Configuration:
    """A configuration that `build_policy` will accept. `source` names it in errors."""
    try:
        if len(data) > MAX_BYTES:
            raise InputError(f"larger than {MAX_BYTES:,} bytes")
        document = one_object(data, "KubeSchedulerConfiguration; `berth config default` prints one to start from")
        if (kind := document.get("kind")) not in (None, "KubeSchedulerConfiguration"):
            raise FieldError("kind", f"must be KubeSchedulerConfiguration, not {kind}")
        config = _with_defaults(spelling.convert(document, Configuration))
        _check(config)
        config = replace(config, profiles=tuple(_completed(config, registry)))
        build_policy(config, registry, Cluster())
    except (InputError, msgspec.DecodeError) as error:
        raise InputError(f"{source}: {error}") from None
    except RecursionError:
        raise InputError(f"{source}: nested too deeply") from None
    return config


def _completed(config: Configuration, registry: Registry) -> Iterator[ProfileConfig]:
    for index, profile in enumerate(config.profiles):
        try:
            yield with_complete_args(profile, registry)
        except FieldError as error:
            raise error.under(f"profiles[{index}]") from None


def default_configuration() -> Configuration:
    return _with_defaults(Configuration("kubescheduler.config.k8s.io/v1", "KubeSchedulerConfiguration"))


def build_policy(config: Configuration, registry: Registry, cluster: Cluster) -> Policy:
    profiles, served = {}, frozenset(profile.scheduler_name for profile in config.profiles)
    for index, given in enumerate(config.profiles):
        try:
            if given.scheduler_name in profiles:
                raise FieldError("schedulerName", f"an earlier profile is also named {given.scheduler_name}")
            profiles[given.scheduler_name] = build_profile(given, registry, cluster, served)
            if len({profile.queue_sort.name for profile in profiles.values()}) > 1:
                raise FieldError("plugins.queueSort", "must be the same in every profile, since they share one queue")
        except FieldError as error:
            raise error.under(f"profiles[{index}]") from None
    extenders = tuple(sorted(config.extenders, key=lambda extender: extender.ignorable))
    return Policy(profiles, config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds, extenders)


def notes(config: Configuration, registry: Registry, *, is_alone: bool = False) -> list[str]:
    """What is valid in the file, but probably not what its author wants. `is_alone`: there is no other scheduler."""
    enabled = {ref.name for each in config.profiles for given in plugin_sets(each).values() for ref in given.enabled}
    configured = {entry.name for profile in config.profiles for entry in profile.plugin_config}
    found = []
    for name in (*registry.given, *sorted(name for name in configured if name.startswith(WEBHOOK_PREFIX))):
        if name not in enabled:
            found.append(f"{name} has no effect, since no profile enables it; add it to plugins.multiPoint.enabled")
    for profile in config.profiles:
        for name in enabled_names(profile):
            found += registry.load(name).notes_on(plugin_args(profile, name, registry), profile.scheduler_name)
    for extender in config.extenders:
        if extender.skips_verification:
            found.append(
                f"the certificate of extender {extender.url_prefix} is not verified; give it a CA in tlsConfig"
            )
    if _serves_default(config) and not is_alone:
        found.append("a profile is named default-scheduler, so `berth run` would compete with the cluster's own")
    if hazard := lease_hazard(config, config.leader_election.resource_namespace):
        found.append(f"`berth run` will refuse {hazard}")
    return found


def lease_hazard(config: Configuration, namespace: str) -> str:
    election = config.leader_election
    is_theirs = election.leader_elect and (namespace, election.resource_name) == ("kube-system", "kube-scheduler")
    if is_theirs and not _serves_default(config):
        return "leaderElection.resourceName: holding kube-scheduler's Lease would stop it; choose another name"
    return ""


def _serves_default(config: Configuration) -> bool:
    return any(profile.scheduler_name == "default-scheduler" for profile in config.profiles)


def spelled_out(config: Configuration, registry: Registry) -> dict[str, Any]:
    """The configuration as plain data, with every default plugin and arg written in."""
    document = msgspec.json.decode(msgspec.json.encode(config))
    for profile, written in zip(config.profiles, document["profiles"], strict=True):
        everywhere = multi_point(profile)
        points = {point: given for point, given in written["plugins"].items() if given}
        written["plugins"] = points | {"multiPoint": {"disabled": [{"name": "*"}], "enabled": everywhere}}
        written["pluginConfig"] = [
            {"name": name, "args": args}
            for name in enabled_names(profile)
            if (args := msgspec.to_builtins(plugin_args(profile, name, registry)))
        ]
    plain: dict[str, Any] = without_nulls(msgspec.json.decode(msgspec.json.encode(document)))
    return plain


def _with_defaults(config: Configuration) -> Configuration:
    profiles, election = config.profiles or (ProfileConfig(),), config.leader_election
    # Upstream's default, kube-scheduler's own Lease, would stop the cluster's scheduler whenever we led.
    election = replace(election, resource_name=election.resource_name or profiles[0].scheduler_name)
    profiles = tuple(with_ignored_resources(profile, config.extenders) for profile in profiles)
    return replace(config, profiles=profiles, leader_election=election)


def _check(config: Configuration) -> None:
    check_extenders(config.extenders)
    if config.pod_max_backoff_seconds < config.pod_initial_backoff_seconds:
        raise FieldError("podMaxBackoffSeconds", "must be at least podInitialBackoffSeconds")
    for index, profile in enumerate(config.profiles):
        _check_name(profile.scheduler_name, f"profiles[{index}].schedulerName")
    try:
        _check_election(config.leader_election)
    except FieldError as error:
        raise error.under("leaderElection") from None


def _check_name(name: str, path: str) -> None:
    if name and not _OBJECT_NAME.fullmatch(name):
        raise FieldError(path, f"{name!r} is not a valid name: use lower-case letters, digits, - and .")


def _check_election(election: LeaderElection) -> None:
    if election.resource_lock not in ("", "leases"):
        raise FieldError("resourceLock", 'must be "leases"')
    _check_name(election.resource_name, "resourceName")
    _check_name(election.resource_namespace, "resourceNamespace")
    lease = seconds(election.lease_duration, "leaseDuration")
    renew = seconds(election.renew_deadline, "renewDeadline")
    retry = seconds(election.retry_period, "retryPeriod")
    if not election.leader_elect:
        return
    if retry <= 0:
        raise FieldError("retryPeriod", "must be greater than zero")
    if renew <= retry:
        raise FieldError("renewDeadline", "must be longer than retryPeriod")
    if lease <= renew:
        raise FieldError("leaseDuration", "must be longer than renewDeadline")
