"""Dynamic Resource Allocation's objects, from the wire's shapes to ours."""

import re
from functools import lru_cache
from sys import intern
from typing import Any

from msgspec import ValidationError, convert, json

from scheduler.model import nesting, spelling, wire
from scheduler.model import wire_devices as shapes
from scheduler.model.devices import (
    FINALIZER,
    MOST_DEVICES,
    Allocation,
    ClaimSpec,
    Device,
    DeviceClaim,
    DeviceClass,
    Option,
    PoolId,
    Setting,
    Slice,
    Trait,
)
from scheduler.model.errors import FieldError, did_you_mean
from scheduler.model.parse_rules import parse_node_affinity
from scheduler.model.requests import parse_resources
from scheduler.model.rules import NodeRules

_ATTRIBUTE_TYPES = {"int": int, "bool": bool, "string": str, "version": str}
_SHARED_SPEC_BYTES = 16_384


def reach_of(selector: wire.NodeSelector | None, path: str) -> NodeRules:
    return parse_node_affinity(wire.NodeAffinity(required=selector), path)


def parse_slice(given: shapes.Slice) -> Slice:
    spec = given.spec
    if not (spec.node_name or spec.node_selector or spec.all_nodes or spec.per_device_node_selection):
        raise FieldError("spec", "needs one of nodeName, nodeSelector and allNodes")
    pool, devices = (intern(spec.driver), spec.pool.name), []
    for index, fields in enumerate(spec.devices or ()):
        try:
            devices.append(_device(pool, fields))
        except FieldError as error:
            raise error.under(f"spec.devices[{index}]") from None
    return Slice(
        *given.metadata.identity("ResourceSlice"),
        pool=pool,
        generation=spec.pool.generation,
        pool_size=spec.pool.resource_slice_count,
        node_name=spec.node_name,
        reach=reach_of(spec.node_selector, "spec.nodeSelector"),
        term=next(iter(spec.node_selector.node_selector_terms), None) if spec.node_selector else None,
        devices=tuple(devices),
    )


def _device(pool: PoolId, fields: dict[str, Any]) -> Device:
    try:
        device = convert(fields, shapes.Device)
    except ValidationError as error:
        raise FieldError.from_msgspec(error) from None
    unsupported = [key for key, value in fields.items() if value and key not in shapes.Device.__struct_encode_fields__]
    attributes: dict[str, Trait] = {}
    for name, typed in device.attributes.items():
        kind, value = next(iter(typed.items()), ("", ""))
        if kind not in _ATTRIBUTE_TYPES:
            unsupported.append(f"attributes of type {kind}")
        elif type(value) is not _ATTRIBUTE_TYPES[kind]:
            raise FieldError(f"attributes.{name}.{kind}", f"{value!r} is not of that type")
        else:
            attributes[_qualified(name, pool)] = _shared(kind, value)
    sizes = parse_resources({name: each.value for name, each in device.capacity.items()}, "capacity")
    capacity = {_qualified(name, pool): _shared("quantity", milli) for name, milli in sizes.items()}
    return Device((*pool, intern(device.name)), attributes, capacity, device.taints, "".join(unsupported[:1]))


def _qualified(name: str, pool: PoolId) -> str:
    return intern(name if "/" in name else f"{pool[0]}/{name}")


@lru_cache(maxsize=4096)
def _shared(kind: str, value: str | int | bool) -> Trait:
    return kind, value


def _uncut(text: bytes, path: str) -> bytes:
    """Or the driver would get other parameters than were written."""
    if nesting.CUT in text:
        raise FieldError(path, "is nested too deeply")
    return text


def parse_device_class(given: shapes.DeviceClass) -> DeviceClass:
    return DeviceClass(
        *given.metadata.identity("DeviceClass"),
        selectors=tuple(each.cel.expression for each in given.spec.selectors),
        configs=tuple(_uncut(json.encode(each.opaque), "spec.config") for each in given.spec.config),
        extended_resource=given.spec.extended_resource_name,
    )


def parse_device_claim(given: shapes.Claim) -> DeviceClaim:
    meta, status, text = given.metadata, given.status, bytes(given.spec)
    return DeviceClaim(
        *meta.identity("ResourceClaim"),
        version=meta.resource_version,
        spec=(_shared_spec if len(text) <= _SHARED_SPEC_BYTES else parse_claim_spec)(text),
        allocation=_allocation(status.allocation) if status.allocation else None,
        consumers=frozenset(each.uid for each in status.reserved_for),
        protected=FINALIZER in meta.finalizers,
        terminating=meta.deletion_timestamp is not None,
        owner_uid=meta.controller_uid,
    )


def _allocation(given: shapes.Allocation) -> Allocation:
    results = given.devices.results
    return Allocation(
        devices=tuple((each.driver, each.pool, each.device) for each in results if not each.admin_access),
        reach=reach_of(given.node_selector, "status.allocation.nodeSelector"),
        fault="berth does not support bindingConditions" if any(each.binding_conditions for each in results) else "",
    )


def parse_claim_spec(text: bytes) -> ClaimSpec:
    """A spec that cannot be read stops only its own allocation: the devices that the claim has still count."""
    try:
        devices = spelling.convert(json.decode(_uncut(text, "devices.config")), shapes.ClaimSpec).devices
        requests = tuple(_options(each, f"devices.requests[{n}]") for n, each in enumerate(devices.requests or ()))
        if (least := sum(min(each.count or 1 for each in options) for options in requests)) > MOST_DEVICES:
            raise FieldError("devices.requests", f"asks for {least} devices, and a claim can hold {MOST_DEVICES}")
        _check_references(devices, requests)
    except FieldError as error:
        if re.fullmatch(r"devices.requests\[\d+\].(deviceClassName|selectors|allocationMode|count)", error.path):
            return ClaimSpec(fault=f"spec.{error.path}: belongs under exactly")
        is_feature = error.problem.startswith("unknown key") and "did you mean" not in error.problem
        return ClaimSpec(fault=f"berth does not support spec.{error.path}" if is_feature else str(error.under("spec")))
    return ClaimSpec(
        requests=requests,
        matches=tuple(Setting(each.match_attribute, each.requests) for each in devices.constraints),
        configs=tuple(Setting(json.encode(each.opaque).decode(), each.requests) for each in devices.config),
    )


_shared_spec = lru_cache(maxsize=1024)(parse_claim_spec)


def _check_references(devices: shapes.Devices, requests: tuple[tuple[Option, ...], ...]) -> None:
    names = {name for options in requests for each in options for name in (each.name, each.name.partition("/")[0])}
    lists = {"constraints": [each.requests for each in devices.constraints]}
    for field, settings in (lists | {"config": [each.requests for each in devices.config]}).items():
        for index, named in enumerate(settings):
            for name in set(named) - names:
                problem = f"there is no request {name}{did_you_mean(name, names)}"
                raise FieldError(f"devices.{field}[{index}].requests", problem)
    for index, constraint in enumerate(devices.constraints):
        if "/" not in constraint.match_attribute:
            raise FieldError(
                f"devices.constraints[{index}].matchAttribute", "needs a domain, such as the driver's name"
            )


def _options(request: shapes.Request, path: str) -> tuple[Option, ...]:
    if bool(request.exactly) == bool(request.first_available):
        raise FieldError(path, "needs either exactly or firstAvailable")
    if any(
        each and each.count and each.allocation_mode == "All" for each in (request.exactly, *request.first_available)
    ):
        raise FieldError(path, "cannot have a count with allocationMode All")
    return tuple(
        Option(
            name=request.name if request.exactly else f"{request.name}/{given.name}",
            device_class=given.device_class_name,
            selectors=tuple(each.cel.expression for each in given.selectors),
            count=None if given.allocation_mode == "All" else given.count or 1,
            admin=given.admin_access,
            tolerations=given.tolerations,
        )
        for given in ([request.exactly] if request.exactly else request.first_available)
    )
