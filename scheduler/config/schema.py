"""The shape of `kubescheduler.config.k8s.io/v1`, with its defaults."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from scheduler.framework.remotes import ExtenderConfig

DEFAULT_SCHEDULER_NAME = "berth"

_Percentage = Annotated[int, Meta(ge=0, le=100)]
_Seconds = Annotated[int, Meta(gt=0, le=2**31)]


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
    select: PluginSet = PluginSet()  # KubeAdmiral's stage, for webhooks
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
