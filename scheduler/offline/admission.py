"""The objects by which the API server's admission plugins complete a pod or a claim."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec import Struct, ValidationError, convert

from scheduler.model import wire
from scheduler.model.errors import FieldError
from scheduler.model.requests import parse_resources
from scheduler.offline.found import Found, Identity

_Shape = TypeVar("_Shape")

_DEFAULT_CLASS_MARKS = tuple(f"storageclass.{stage}kubernetes.io/is-default-class" for stage in ("", "beta."))


class PriorityClass(Struct, rename="camel", frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class _Overhead(Struct, rename="camel", frozen=True):
    pod_fixed: wire.ResourceList = {}


class _Scheduling(Struct, rename="camel", frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: list[dict[str, Any]] = []


class RuntimeClass(Struct):
    overhead: _Overhead = _Overhead()
    scheduling: _Scheduling = _Scheduling()


class _Limit(Struct, rename="camel"):
    type: str = ""
    min: wire.ResourceList = {}
    max: wire.ResourceList = {}
    default: wire.ResourceList = {}
    default_request: wire.ResourceList = {}


class _Limits(Struct):
    limits: list[_Limit] = []


class _LimitRange(Struct):
    spec: _Limits


@dataclass
class Admission:
    priorities: dict[str, PriorityClass] = field(default_factory=dict)  # by name, and under "" the global default
    runtimes: dict[str, RuntimeClass] = field(default_factory=dict)
    default_requests: dict[str, wire.ResourceList] = field(default_factory=dict)  # of a container, by namespace
    default_storage: str = ""
    notes: list[str] = field(default_factory=list)


def admission_in(everything: Iterable[Found], problems: list[str]) -> Admission:
    found = [
        each for each in everything if each.kind in ("PriorityClass", "RuntimeClass", "LimitRange", "StorageClass")
    ]

    def decoded(kind: str, shape: type[_Shape]) -> Iterator[tuple[Identity, _Shape]]:
        for each in (each for each in found if each.kind == kind):
            try:
                given = convert(each.manifest(), shape)
                for limit in given.spec.limits if isinstance(given, _LimitRange) else ():
                    parse_resources(limit.min | limit.max | limit.default | limit.default_request, "spec.limits")
                yield each.identity, given
            except (ValidationError, FieldError) as error:
                problem = error if isinstance(error, FieldError) else FieldError.from_msgspec(error)
                problems.append(f"{each.where}: {kind} {each.identity.name}: {problem}")

    result = Admission()
    result.priorities["system-cluster-critical"] = PriorityClass(2_000_000_000)
    result.priorities["system-node-critical"] = PriorityClass(2_000_001_000)
    for identity, priority in decoded("PriorityClass", PriorityClass):
        result.priorities |= dict.fromkeys([identity.name or "", *([""] if priority.global_default else [])], priority)
    result.runtimes = {identity.name or "": given for identity, given in decoded("RuntimeClass", RuntimeClass)}
    for identity, given in decoded("LimitRange", _LimitRange):
        requests: wire.ResourceList = {}
        for limit in (limit for limit in given.spec.limits if limit.type == "Container"):
            requests |= limit.min | limit.max | limit.default | limit.default_request  # each stands in for the next
        result.default_requests[identity.namespace or ""] = requests | result.default_requests.get(
            identity.namespace or "", {}
        )

    marked = [
        identity
        for identity, storage in decoded("StorageClass", wire.Object)
        if "true" in map(storage.metadata.annotations.get, _DEFAULT_CLASS_MARKS)
    ]
    marked.sort(key=lambda each: each.name or "")  # among several, the API server takes the newest, and then by name
    result.default_storage = max(marked, key=lambda each: each.creation_timestamp or "", default=Identity()).name or ""
    return result
