"""The shape of `kubescheduler.config.k8s.io/v1`, with its defaults."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from scheduler.framework.extenders import ExtenderConfig
from scheduler.model.errors import FieldError

DEFAULT_SCHEDULER_NAME = "berth"

_Percentage = Annotated[int, Meta(ge=0, le=100)]
_Seconds = Annotated[int, Meta(gt=0, le=2**31)]

_SECONDS_PER_UNIT = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"([0-9]{{1,9}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS_PER_UNIT)})")


def seconds(duration: str | float, path: str = "") -> float:
    """A Go duration, such as 15s or 1m30s."""
    if duration == "0":
        return 0
    if not (duration and isinstance(duration, str)) or _DURATION_PART.sub("", duration):
        raise FieldError(path, f"{duration!r} is not a duration such as 15s or 1m30s")
    return sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in _DURATION_PART.findall(duration))


class _Section(Struct, frozen=True, rename="camel"):
    pass


class PluginRef(_Section, frozen=True, omit_defaults=True):
    name: str
    weight: Annotated[int, Meta(ge=0, lt=2**31)] = 0  # 0 means 1, as upstream


class PluginSet(_Section, frozen=True, omit_defaults=True):
    enabled: tuple[PluginRef, ...] = ()
    disabled: tuple[PluginRef, ...] = ()


class Plugins(_Section, frozen=True, omit_defaults=True):
    multi_point: PluginSet = PluginSet()
    pre_enqueue: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    pre_bind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    post_bind: PluginSet = PluginSet()


class PluginConfig(_Section, frozen=True):
    name: str
    args: dict[str, Any] = {}


class ProfileConfig(_Section, frozen=True):
    scheduler_name: Annotated[str, Meta(min_length=1, max_length=253)] = DEFAULT_SCHEDULER_NAME
    plugins: Plugins = Plugins()
    plugin_config: tuple[PluginConfig, ...] = ()
    percentage_of_nodes_to_score: _Percentage | None = None


class LeaderElection(_Section, frozen=True):
    leader_elect: bool = True
    lease_duration: str | float = "15s"
    renew_deadline: str | float = "10s"
    retry_period: str | float = "2s"
    resource_lock: str = "leases"
    resource_name: str = ""  # the first profile's name
    resource_namespace: str = ""  # our own


class ClientConnection(_Section, frozen=True):
    kubeconfig: str = ""
    qps: float = 0.0  # no limit
    burst: Annotated[int, Meta(ge=0)] = 100
    content_type: str | None = None
    accept_content_types: str | None = None


class Configuration(_Section, frozen=True):
    api_version: Literal["kubescheduler.config.k8s.io/v1"]
    kind: Literal["KubeSchedulerConfiguration"]
    leader_election: LeaderElection = LeaderElection()
    client_connection: ClientConnection = ClientConnection()
    pod_initial_backoff_seconds: _Seconds = 1
    pod_max_backoff_seconds: _Seconds = 10
    profiles: tuple[ProfileConfig, ...] = ()
    extenders: tuple[ExtenderConfig, ...] = ()
    # Accepted, so that an existing file works unchanged, but without meaning here.
    parallelism: Annotated[int, Meta(gt=0)] | None = None
    percentage_of_nodes_to_score: _Percentage | None = None
    enable_profiling: bool | None = None
    enable_contention_profiling: bool | None = None
    delay_cache_until_active: bool | None = None
