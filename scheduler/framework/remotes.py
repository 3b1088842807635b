"""Extenders and webhooks as the core sees them: their configuration, and what they answer."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, field

from scheduler.cache.change import On
from scheduler.cache.cluster import Cluster
from scheduler.framework.faults import PluginError
from scheduler.framework.plugin import Plugin, PluginArgs
from scheduler.model.endpoints import WEBHOOK_KIND, Endpoint, WebhookSpec
from scheduler.model.objects import Pod

WEBHOOK_PREFIX = "Webhook/"
STAGES = ("filter", "score", "select")


class ManagedResource(PluginArgs, frozen=True):
    name: str
    ignored_by_scheduler: bool = False


class ExtenderConfig(Endpoint, frozen=True):
    """Its `url_prefix` is also its name."""

    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False
    enable_https: bool = field(default=False, name="enableHTTPS")

    @property
    def skips_verification(self) -> bool:
        tls = self.tls_config
        return tls.insecure or (self.enable_https and not (tls.ca_file or tls.ca_data))

    def handles(self, pod: Pod) -> bool:
        asked = dict(pod.spec.requests.amounts)  # an extended resource's limit is also its request
        return not self.managed_resources or any(each.name in asked for each in self.managed_resources)


class Remote(Plugin[None]):
    """Stands among a pod's blockers for a server, whose answer any change may alter."""

    wakes_on = ~On.AssignedPodUpdateAnnotation


class Extender(Remote):
    """All the extenders together."""


class Webhook(Remote):
    """Each webhook is a subclass, named `Webhook/NAME`. Without args, the object named NAME is its spec."""

    Args = WebhookSpec
    custom = True

    def __init__(self, args: WebhookSpec, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self.object_name = self.name.removeprefix(WEBHOOK_PREFIX) if args == WebhookSpec() else ""
        self.listed_at: list[str] = []  # the stages that name it, and do not merely inherit it from multiPoint
        if not self.object_name:
            args.check()

    @classmethod
    def extends(cls, method: str) -> bool:
        return method in STAGES

    def spec(self) -> WebhookSpec:
        if not self.object_name:
            return self.args  # type: ignore[no-any-return]
        record = self.cluster.records[WEBHOOK_KIND].get(("", self.object_name))
        if record is None:
            raise PluginError(
                f"{self.name} has no pluginConfig args, and there is no valid {WEBHOOK_KIND} named {self.object_name}"
            )
        spec: WebhookSpec = record.spec
        for stage in self.listed_at:
            if not spec.path(stage):
                raise PluginError(f"{self.name} is enabled at {stage}, but its {WEBHOOK_KIND} has no {stage}Path")
        return spec


def webhook_named(name: str) -> type[Plugin[Any]]:
    return type(name, (Webhook,), {})


class Hook(NamedTuple):
    """A webhook as it was configured when an attempt began."""

    name: str
    spec: WebhookSpec
    weight: int


class Hooks(NamedTuple):
    filter: Sequence[Hook] = ()
    score: Sequence[Hook] = ()
    select: Sequence[Hook] = ()


class Verdict(NamedTuple):
    """The answer about some nodes. A judge is a webhook's name, or "Extender"."""

    kept: list[str]
    reasons: dict[str, dict[str, str]]  # by judge and node
    points: dict[str, dict[str, int]]  # by judge and node, weighted
    incomplete: bool = False  # a node was dropped because a call failed


# The answer about the candidates for preemption: per node, the victims' UIDs and the budget violations.
Veto = dict[str, tuple[list[str], int]]
