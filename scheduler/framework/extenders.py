"""Extenders as the core sees them: their configuration, and what they answer."""

from typing import Annotated, NamedTuple

from msgspec import Meta, field

from scheduler.framework.plugin import Plugin, PluginArgs
from scheduler.model.objects import Pod


class ManagedResource(PluginArgs, frozen=True):
    name: str
    ignored_by_scheduler: bool = False


class TlsConfig(PluginArgs, frozen=True, omit_defaults=True):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""


class ExtenderConfig(PluginArgs, frozen=True, omit_defaults=True):
    url_prefix: str  # also its name
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    http_timeout: str | float = "5s"
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False
    enable_https: bool = field(default=False, name="enableHTTPS")
    tls_config: TlsConfig = TlsConfig()

    @property
    def skips_verification(self) -> bool:
        tls = self.tls_config
        return tls.insecure or (self.enable_https and not (tls.ca_file or tls.ca_data))

    def handles(self, pod: Pod) -> bool:
        asked = dict(pod.spec.requests.amounts)  # an extended resource's limit is also its request
        return not self.managed_resources or any(each.name in asked for each in self.managed_resources)


class Verdict(NamedTuple):
    """The extenders' answer about a pod's feasible nodes."""

    kept: list[str]
    reasons: dict[str, str]  # by node
    points: dict[str, int]  # by node, weighted


# Their answer about the candidates for preemption: per node, the victims' UIDs and the budget violations.
Veto = dict[str, tuple[list[str], int]]


class Extender(Plugin[None]):
    """Stands for all extenders among a pod's blockers. Any change may alter their answer."""
