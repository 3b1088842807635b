"""An agent's request, and the permit that it gets.

A VM never uses more than it holds: its agent asks before growing, and reports only after shrinking. So an increase is
charged before it is written down, and a decrease is released only after.
"""

from operator import sub
from typing import Any, NamedTuple

from msgspec import Struct, field

from scheduler.autoscale.accounts import Account
from scheduler.autoscale.ledger import Key, Ledger
from scheduler.autoscale.runners import APPROVED, REQUESTED, UNIT
from scheduler.autoscale.sizes import ZERO, Size, WireSize, decode, each, to_json
from scheduler.cache.change import Change
from scheduler.model.errors import FieldError

_VERSIONS = (6, 7)  # the protocol's v4.0 and v5.0


class _PodName(Struct):
    namespace: str = ""
    name: str = ""


class WireRequest(Struct, rename="camel"):
    proto_version: int = 0
    pod: _PodName = field(default_factory=_PodName)
    compute_unit: WireSize | None = None
    resources: WireSize | None = None
    last_permit: WireSize | None = None
    metrics: Any = None


class Request(NamedTuple):
    pod: Key
    unit: Size
    wanted: Size
    last_permit: Size | None = None
    metrics: object = None


def decode_request(body: bytes) -> WireRequest:
    return decode(body, WireRequest)


def parse_request(given: WireRequest) -> Request:
    if given.proto_version not in _VERSIONS:
        raise FieldError("protoVersion", f"is {given.proto_version}, and must be {' or '.join(map(str, _VERSIONS))}")
    unit = given.compute_unit.parse("computeUnit") if given.compute_unit else ZERO
    if not all(unit):
        raise FieldError(f"computeUnit.{'mem' if unit.cpu else 'vCPUs'}", "must be above 0")
    if given.resources is None:
        raise FieldError("resources", "is missing")
    last_permit = given.last_permit.parse("lastPermit") if given.last_permit else None
    return Request(
        (given.pod.namespace, given.pod.name), unit, given.resources.parse("resources"), last_permit, given.metrics
    )


def decide(ledger: Ledger, account: Account, request: Request) -> tuple[Size, list[Change]]:
    """The permit, with any increase already charged. Record it, and then call `settle`."""
    runner, node_name = account.runner, account.pod.node_name
    assert runner is not None
    assert runner.spec is not None
    account.metrics, base = request.metrics, account.held()
    if not runner.scales:  # it is charged only what it uses, so nothing more may be promised
        return each(min, request.wanted, base), []
    if request.last_permit:  # the agent may be using it already, whatever the node has left
        base = each(max, base, each(min, request.last_permit, runner.spec.max))
    permit = each(min, request.wanted, base)
    if permit != request.wanted and not (runner.role or account.chosen or len(ledger.running(runner.vm)) > 1):
        others = each(sub, ledger.totals(node_name).reserved, ledger.part(account).reserved)
        free = each(
            lambda total, used, own: max(0, total - used - own), ledger.size_of(node_name), others, account.charge(base)
        )
        room = each(lambda amount, factor: amount * factor // 1000, free, account.overcommit)
        most = each(lambda held, spare, unit: held + spare // unit * unit, base, room, request.unit)
        permit = each(min, request.wanted, most)
    standing = each(max, base, permit), each(sub, request.wanted, permit), False
    if standing == (account.grant, account.pressure, account.unknown_grant):
        return permit, []
    account.grant, account.pressure, account.unknown_grant = standing
    return permit, ledger.book(account)


def to_record(account: Account, request: Request, permit: Size) -> dict[str, str]:
    """The annotations to write to the VM: all three, or none if it has them already."""
    sizes = {UNIT: request.unit, REQUESTED: request.wanted, APPROVED: permit}
    is_there = not account.in_doubt and all(account.recorded(key) == size for key, size in sizes.items())
    if is_there or account.grant is None:
        return {}
    return {key: to_json(size) for key, size in sizes.items()}


def settle(ledger: Ledger, account: Account, permit: Size) -> list[Change]:
    if account.grant in (None, permit):
        return []
    account.grant = permit
    return ledger.book(account)


def unrecorded(ledger: Ledger, vm: Key, *, just_bound: bool = False) -> dict[str, str]:
    """What the VM must be given if it shows less than we have granted, or nothing at all though we bound its pod."""
    for account in ledger.running(vm):
        recorded = account.recorded(APPROVED)
        if account.grant and account.vm and not (recorded and each(max, recorded, account.grant) == recorded):
            return {APPROVED: to_json(each(max, account.grant, recorded or ZERO))}
    for account in ledger.running(vm) if just_bound else ():
        if account.runner and account.runner.scales and not (account.recorded(APPROVED) or account.unknown_grant):
            return {APPROVED: to_json(account.held())}
    return {}
