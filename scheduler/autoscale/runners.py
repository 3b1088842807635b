"""What a pod says of the VM that it runs. NeonVM's controller copies a VM's labels and annotations to its pod."""

from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from scheduler.autoscale.sizes import Quantity, Size, WireSize, amount, decode
from scheduler.model.errors import FieldError
from scheduler.model.kinds import VIRTUAL_MACHINE
from scheduler.model.objects import Pod

UNIT = "autoscaling.neon.tech/scaling-unit"
REQUESTED = "internal.autoscaling.neon.tech/resources-requested"
APPROVED = "internal.autoscaling.neon.tech/resources-approved"
MIGRATION_KIND = "VirtualMachineMigration"
NO_OVERCOMMIT = Size(1000, 1000)

_RESOURCES = "vm.neon.tech/resources"
_OVERCOMMIT = "vm.neon.tech/overcommit"
_BOUNDS = "autoscaling.neon.tech/bounds"
_CACHED = 4096

_Count = Annotated[int, Meta(ge=0, lt=2**31)]


class Spec(NamedTuple):
    min: Size
    max: Size
    use: Size
    slot_bytes: int
    overcommit: Size  # each factor, in thousandths


class Runner(NamedTuple):
    vm: tuple[str, str]  # namespace and name
    vm_uid: str
    spec: Spec | None  # None if it cannot be read
    bounds: tuple[Size, Size] | None
    approved: Size | None
    scales: bool
    auto_migrates: bool
    always_migrates: bool
    migration: str
    role: Literal["source", "target", ""]
    faults: list[str]
    unplaceable: str  # the fault that keeps it off every node


class _Cpus(Struct):
    use: Quantity
    min: Quantity | None = None
    max: Quantity | None = None


class _Slots(Struct):
    use: _Count
    min: _Count | None = None
    max: _Count | None = None


class _Resources(Struct, rename="camel"):
    cpus: _Cpus
    memory_slots: _Slots
    memory_slot_size: Quantity


class _Overcommit(Struct):
    cpu: Quantity | None = None
    memory: Quantity | None = None


class _Bound(Struct):
    cpu: Quantity
    mem: Quantity


class _Bounds(Struct):
    min: _Bound
    max: _Bound


def runner_of(pod: Pod) -> Runner | None:
    """None for an ordinary pod."""
    owners = {owner.kind: owner for owner in pod.owners if owner.api_version == VIRTUAL_MACHINE.api_version}
    vm, migration = owners.get(VIRTUAL_MACHINE.name), owners.get(MIGRATION_KIND)
    if not (vm or migration):
        return None
    marks, faults = pod.annotations, []
    spec, bounds, approved = None, None, None
    try:
        spec = _spec(marks.get(_RESOURCES), marks.get(_OVERCOMMIT, "{}"))
    except FieldError as error:
        faults.append(str(error))
    try:
        approved = recorded_size(APPROVED, marks.get(APPROVED))
    except FieldError as error:
        faults.append(str(error))
    unplaceable = faults[0] if faults else ""  # bounds only refine a guess
    try:
        bounds = _bounds(marks[_BOUNDS]) if _BOUNDS in marks else None
    except FieldError as error:
        faults.append(str(error))
    return Runner(
        vm=(pod.namespace, vm.name if vm else pod.labels.get("vm.neon.tech/name", "")),
        vm_uid=vm.uid if vm else "",
        spec=spec,
        bounds=bounds,
        approved=approved,
        scales=pod.labels.get("autoscaling.neon.tech/enabled") == "true",
        auto_migrates=pod.labels.get("autoscaling.neon.tech/auto-migration-enabled") == "true",
        always_migrates=pod.labels.get("autoscaling.neon.tech/testing-only-always-migrate") == "true",
        migration=migration.name if migration else "",
        role=("target" if migration.controller else "source") if migration else "",
        faults=faults,
        unplaceable=unplaceable,
    )


@lru_cache(maxsize=_CACHED)
def recorded_size(annotation: str, text: str | None) -> Size | None:
    try:
        return None if text is None else decode(text, WireSize).parse()
    except FieldError as error:
        raise _in(annotation, error) from None


@lru_cache(maxsize=_CACHED)
def _spec(resources: str | None, overcommit: str) -> Spec:
    try:
        if resources is None:
            raise FieldError("", "is missing")
        given = decode(resources, _Resources)
        slot = amount("memory", given.memory_slot_size, "memorySlotSize")
        sizes = []
        for which in ("min", "max", "use"):
            cpu, slots = getattr(given.cpus, which), getattr(given.memory_slots, which)
            cpu, slots = given.cpus.use if cpu is None else cpu, given.memory_slots.use if slots is None else slots
            sizes.append(Size(amount("cpu", cpu, f"cpus.{which}"), slots * slot))
    except FieldError as error:
        raise _in(_RESOURCES, error) from None
    return Spec(sizes[0], sizes[1], sizes[2], slot, _factors(overcommit))


def _factors(text: str) -> Size:
    try:
        given = decode(text, _Overcommit | None) or _Overcommit()  # type: ignore[arg-type]
        named = {"cpu": given.cpu, "memory": given.memory}
        factors = {key: amount("cpu", 1 if factor is None else factor, key) for key, factor in named.items()}
        for key, thousandths in factors.items():
            if not thousandths:
                raise FieldError(key, "must be above 0")
    except FieldError as error:
        raise _in(_OVERCOMMIT, error) from None
    return Size(*factors.values())


@lru_cache(maxsize=_CACHED)
def _bounds(text: str) -> tuple[Size, Size]:
    try:
        given = decode(text, _Bounds)
        least, most = (
            Size(amount("cpu", bound.cpu, f"{key}.cpu"), amount("memory", bound.mem, f"{key}.mem"))
            for key, bound in (("min", given.min), ("max", given.max))
        )
    except FieldError as error:
        raise _in(_BOUNDS, error) from None
    return least, most


def _in(annotation: str, error: FieldError) -> FieldError:
    return FieldError(f"annotation {annotation}", str(error))
