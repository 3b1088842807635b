"""Neon's configuration file, of either generation or a mix of the two."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, TypeVar

from msgspec import Meta, field

from scheduler.autoscale.sizes import Size, each
from scheduler.framework.plugin import PluginArgs
from scheduler.model.errors import FieldError
from scheduler.model.rules import ZONE_LABEL

T = TypeVar("T")

_Share = Annotated[float, Meta(gt=0, le=1)]
_Score = Annotated[float, Meta(ge=0, le=1)]
_Positive = Annotated[int, Meta(gt=0, lt=2**31)]
_METRIC_LABEL = re.compile(r"(?!__|(node|field|ignored_namespace)$)[a-zA-Z_][a-zA-Z0-9_]*")


class _Section(PluginArgs, frozen=True, omit_defaults=True):
    pass


class _Resource(_Section, frozen=True):
    watermark: _Share | None = None
    system: Any = None


class _Curve(_Section, frozen=True):
    min_usage_score: _Score | None = None
    max_usage_score: _Score | None = None
    score_peak: _Score | None = None


class _Scoring(_Curve, frozen=True):
    randomize: bool | None = None


class _NodeConfig(_Curve, frozen=True):
    cpu: _Resource = _Resource()
    memory: _Resource = _Resource()
    compute_unit: Any = None


class _Override(_Section, frozen=True):
    nodes: tuple[str, ...]
    config: _NodeConfig


class DumpState(_Section, frozen=True):
    port: Annotated[int, Meta(gt=0, lt=2**16)] = 10298
    timeout_seconds: _Positive = 5


class NeonArgs(_Section, frozen=True):
    scheduler_name: Annotated[str, Meta(min_length=1)]
    # Since v0.42.
    watermark: _Share | None = None
    scoring: _Scoring = _Scoring()
    ignored_namespaces: frozenset[str] | None = None
    reconcile_workers: _Positive | None = None
    node_metric_labels: dict[str, str] = {}
    crud_timeout_seconds: _Positive = field(default=1, name="k8sCRUDTimeoutSeconds")
    patch_retry_wait_seconds: _Positive = 1
    log_successive_failures_threshold: _Positive = 10
    startup_event_handling_timeout_seconds: _Positive = 15  # without effect: objects are handled as they are listed
    # Before it.
    node_config: _NodeConfig = _NodeConfig()
    randomize_scores: bool | None = None
    ignore_namespaces: frozenset[str] | None = None
    event_queue_workers: _Positive | None = None
    node_group_label: str = field(default="", name="k8sNodeGroupLabel")
    availability_zone_label: str = field(default="", name="k8sAvailabilityZoneLabel")
    do_migration: bool = True
    migration_deletion_retry_seconds: _Positive = 5
    dump_state: DumpState | None = None
    # Retired by 2024.
    node_defaults: _NodeConfig = _NodeConfig()
    node_overrides: tuple[_Override, ...] = ()
    compute_unit: Any = None
    mem_block_size: Any = None


Watermarks = tuple[Fraction, Fraction]


@dataclass(frozen=True)
class Settings:
    """The keys that have several spellings, settled. The others are in `args`."""

    args: NeonArgs
    watermarks: Watermarks
    watermarks_by_node: dict[str, Watermarks]
    min_usage_score: float
    max_usage_score: float
    score_peak: float
    randomize: bool
    ignored_namespaces: frozenset[str]
    workers: int
    metric_labels: dict[str, str]  # a metric's label, and the node's label that fills it

    def watermark(self, node_name: str, total: Size) -> Size:
        shares: Any = self.watermarks_by_node.get(node_name, self.watermarks)
        return each(lambda amount, share: math.floor(amount * share), total, shares)


def settle(args: NeonArgs) -> Settings:
    old = {"nodeConfig": args.node_config, "nodeDefaults": args.node_defaults}

    def watermark(resource: str) -> float:
        spellings: dict[str, float | None] = {
            f"{key}.{resource}.watermark": getattr(given, resource).watermark for key, given in old.items()
        }
        return _agreed(0.9, {"watermark": args.watermark} | spellings)

    def curve(name: str, key: str, shipped: float) -> float:
        sections = {"scoring": args.scoring} | old
        spellings: dict[str, float | None] = {f"{at}.{key}": getattr(given, name) for at, given in sections.items()}
        return _agreed(shipped, spellings)

    cpu, memory = watermark("cpu"), watermark("memory")
    by_node = {
        name: _exactly(override.config.cpu.watermark or cpu, override.config.memory.watermark or memory)
        for override in reversed(args.node_overrides)  # the first match wins
        for name in override.nodes
    }
    namespaces = {"ignoredNamespaces": args.ignored_namespaces, "ignoreNamespaces": args.ignore_namespaces}
    return Settings(
        args=args,
        watermarks=_exactly(cpu, memory),
        watermarks_by_node=by_node,
        min_usage_score=curve("min_usage_score", "minUsageScore", 0.5),
        max_usage_score=curve("max_usage_score", "maxUsageScore", 0),
        score_peak=curve("score_peak", "scorePeak", 0.8),
        randomize=_agreed(
            False, {"scoring.randomize": args.scoring.randomize, "randomizeScores": args.randomize_scores}
        ),
        ignored_namespaces=_agreed(frozenset(), namespaces),
        workers=_agreed(
            16, {"reconcileWorkers": args.reconcile_workers, "eventQueueWorkers": args.event_queue_workers}
        ),
        metric_labels=_metric_labels(args),
    )


def retired_keys(args: NeonArgs) -> list[str]:
    given = {"computeUnit": args.compute_unit, "memBlockSize": args.mem_block_size}
    sections = {"nodeConfig": args.node_config, "nodeDefaults": args.node_defaults}
    sections |= {
        f"nodeOverrides[{index}].config": override.config for index, override in enumerate(args.node_overrides)
    }
    for key, section in sections.items():
        given[f"{key}.computeUnit"] = section.compute_unit
        given |= {f"{key}.cpu.system": section.cpu.system, f"{key}.memory.system": section.memory.system}
    return [key for key, value in given.items() if value is not None]


def _agreed(default: T, spellings: dict[str, T | None]) -> T:
    given = [(key, value) for key, value in spellings.items() if value is not None]
    for key, value in given[1:]:
        if value != given[0][1]:
            raise FieldError(given[0][0], f"disagrees with {key}; keep one of them")
    return given[0][1] if given else default


def _exactly(cpu: float, memory: float) -> Watermarks:
    return Fraction(str(cpu)), Fraction(str(memory))  # as written, or 0.29 of 100 would be 28


def _metric_labels(args: NeonArgs) -> dict[str, str]:
    labels = dict(args.node_metric_labels)
    for name in labels:
        if not _METRIC_LABEL.fullmatch(name):
            raise FieldError(f"nodeMetricLabels.{name}", "is not a free name for a metric's label")
    for name, key, given, default in (
        ("node_group", "k8sNodeGroupLabel", args.node_group_label, ""),
        ("availability_zone", "k8sAvailabilityZoneLabel", args.availability_zone_label, ZONE_LABEL),
    ):
        labels[name] = _agreed(default, {f"nodeMetricLabels.{name}": labels.get(name), key: given or None})
    return dict(sorted(labels.items()))
