"""What a pod's unallocated claims would get on a node, or why they would get nothing."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Raw

from scheduler.cache.arrays import Ints, Rows
from scheduler.cache.cluster import Cluster
from scheduler.devices.inventory import Inventory, Offer, Promise
from scheduler.devices.search import Ask, OutOfStepsError, Problem, Search, Solution
from scheduler.framework.memo import Memo
from scheduler.model import wire
from scheduler.model.devices import MOST_DEVICES, Allocation, ClaimSpec, Device, DeviceId, Option, Slice
from scheduler.model.parse_devices import reach_of

_CANNOT = "cannot allocate all claims"
_TIMED_OUT = "timed out trying to allocate devices"
# Of the search, at about 2 µs each: for one node, and for all nodes together, after which each gets only a few.
_NODE_STEPS, _TOTAL_STEPS, _FEW_STEPS = 20_000, 200_000, 100
_MOST_REMEMBERED = 4096

Specs = tuple[ClaimSpec, ...]


class Obstacle(NamedTuple):
    text: str
    is_error: bool = False  # a selector's, which fails the pod and not just the node


class _Grant(NamedTuple):
    claim: int
    option: Option
    devices: list[tuple[Device, Slice]]


class Allocator:
    def __init__(self, cluster: Cluster, inventory: Inventory) -> None:
        self._inventory = inventory
        self._memo = Memo(cluster.nodes, inventory.changes, self._judge)
        self._codes: dict[Obstacle, int] = {Obstacle(""): 0}
        self._solved: dict[Problem, Solution | None] = {}
        self._steps = _TOTAL_STEPS

    def obstacles(self, specs: Specs, rows: Rows) -> tuple[Ints, list[Obstacle]]:
        """For each row, an index into the list. 0 means that the claims can be allocated there."""
        if len(self._codes) > _MOST_REMEMBERED:
            self._codes = {Obstacle(""): 0}
            self._memo.clear()
        return self._memo.get(specs).by_row.take(rows), list(self._codes)

    def allocate(self, specs: Specs, row: int) -> list[Promise] | Obstacle:
        self._steps = _TOTAL_STEPS
        grants = self._grants(specs, self._inventory.offers(row))
        if isinstance(grants, Obstacle):
            return grants
        return [self._promise(spec, [each for each in grants if each.claim == n]) for n, spec in enumerate(specs)]

    def shortfalls(self, spec: ClaimSpec, row: int) -> Iterator[str]:
        """Why the claim cannot be allocated on the node, request by request."""
        if isinstance(self.allocate((spec,), row), Obstacle):
            posed = _NodeProblem(self._inventory, (spec,), self._inventory.offers(row))
            for option in (option for options in spec.requests for option in options):
                free, matching = posed.candidates(option)
                wanted = f"{option.count or 'all'} of class {option.device_class}"
                yield f"request {option.name} needs {wanted}; {matching} match, and {len(free)} of those can be had"
            yield from (f"its devices must agree in {each.value}" for each in spec.matches)

    def _judge(self, specs: Specs, rows: Rows) -> Ints:
        self._steps, by_offers, codes = _TOTAL_STEPS, dict[tuple[Offer, ...], int](), []
        for row in rows.tolist():
            offers = tuple(self._inventory.offers(row))
            if offers not in by_offers:
                found = self._grants(specs, offers)
                by_offers[offers] = (
                    self._codes.setdefault(found, len(self._codes)) if isinstance(found, Obstacle) else 0
                )
            codes.append(by_offers[offers])
        return np.array(codes, np.intp)

    def _grants(self, specs: Specs, offers: Sequence[Offer]) -> list[_Grant] | Obstacle:
        posed = _NodeProblem(self._inventory, specs, offers)
        if posed.error:
            return Obstacle(posed.error, is_error=True)
        try:
            solution = self._solve(posed.problem)
        except OutOfStepsError:
            return Obstacle(_TIMED_OUT)
        if solution is None:
            return Obstacle(posed.omission or _CANNOT)
        requests = [(claim, options) for claim, spec in enumerate(specs) for options in spec.requests]
        return [
            _Grant(claim, options[option], [posed.devices[number] for number in numbers])
            for (claim, options), (option, numbers) in zip(requests, solution, strict=True)
        ]

    def _solve(self, problem: Problem) -> Solution | None:
        if problem not in self._solved:
            if len(self._solved) >= _MOST_REMEMBERED:
                self._solved.clear()
            allowed = max(min(_NODE_STEPS, self._steps), _FEW_STEPS)
            search = Search(problem, MOST_DEVICES, allowed)
            try:
                self._solved[problem] = search.solve()
            finally:
                self._steps -= allowed - search.steps
        return self._solved[problem]

    def _promise(self, spec: ClaimSpec, grants: list[_Grant]) -> Promise:
        results = [
            dict[str, Any](zip(("driver", "pool", "device"), device.id, strict=True), request=option.name)
            | ({"adminAccess": True} if option.admin else {})
            | ({"tolerations": option.tolerations} if option.tolerations else {})
            for _, option, devices in grants
            for device, _ in devices
        ]
        options, by_class = [grant.option for grant in grants], dict[str, list[str]]()
        for option in options:
            by_class.setdefault(option.device_class, []).append(option.name)
        configs = [
            {"source": "FromClass", "opaque": Raw(opaque), "requests": names}
            for name, names in by_class.items()
            for opaque in self._inventory.classes["", name].configs
        ] + [
            {"source": "FromClaim", "opaque": Raw(each.value)} | ({"requests": each.requests} if each.requests else {})
            for each in spec.configs
            if not each.requests or any(option.is_among(each.requests) for option in options)
        ]
        selector = _node_selector([source for grant in grants for _, source in grant.devices])
        taken = tuple(device.id for _, option, devices in grants if not option.admin for device, _ in devices)
        document: dict[str, Any] = {"devices": {"results": results, "config": configs}}
        document |= {"nodeSelector": selector} if selector else {}
        return Promise(Allocation(taken, reach_of(selector, "")), document)


class _NodeProblem:
    """The claims and one node's devices, as a problem for the search."""

    def __init__(self, inventory: Inventory, specs: Specs, offers: Sequence[Offer]) -> None:
        self.devices: list[tuple[Device, Slice]] = []  # by number
        self.error = ""
        self.omission = ""  # why some devices were left out, if that is not the usual reason
        self._inventory = inventory
        self._offers = offers
        self._numbers: dict[tuple[DeviceId, int], int] = {}
        self.problem: Problem = tuple(
            [
                tuple([self._ask(claim, spec, option) for option in options])
                for claim, spec in enumerate(specs)
                for options in spec.requests
            ]
        )

    def _ask(self, claim: int, spec: ClaimSpec, option: Option) -> Ask:
        found, matching = self.candidates(option)
        matches = []
        if spec.matches:
            constraints = {n: each.value for n, each in enumerate(spec.matches) if option.is_among(each.requests)}
            found = [each for each in found if all(name in each[0].attributes for name in constraints.values())]
            for number, name in constraints.items():
                matches.append(((claim, number), tuple([device.attributes[name] for device, _ in found])))
        # A claim that only watches devices competes with no other claim for them.
        contest = claim if option.admin and all(each.admin for options in spec.requests for each in options) else -1
        numbers = []
        for each in found:
            numbers.append(self._numbers.setdefault((each[0].id, contest), len(self.devices)))
            if numbers[-1] == len(self.devices):
                self.devices.append(each)
        return Ask(claim, option.count or max(matching, 1), tuple(numbers), tuple(matches))

    def candidates(self, option: Option) -> tuple[list[tuple[Device, Slice]], int]:
        """The devices that it could have, and the number that match."""
        device_class, is_taken = self._inventory.classes["", option.device_class], self._inventory.is_taken
        expressions, found, matching = device_class.selectors + option.selectors, [], 0
        for offer in self._offers:
            if offer.flaw and not (option.count and offer.usable):
                self.omission = f"node(s) had a resource pool that {offer.flaw}"
                if option.count:
                    continue
                return [], 0
            for device, verdict in offer.judged(expressions):
                if not verdict:
                    continue
                matching += 1
                if not option.admin and is_taken(device.id):
                    continue
                if verdict is not True:
                    self.error = f"request {option.name}, of class {option.device_class}: {verdict}"
                elif device.unsupported:
                    self.omission = f"node(s) had devices with {device.unsupported}, which berth does not support"
                elif not (device.taints and any(taint.repels(option.tolerations) for taint in device.taints)):
                    found.append((device, offer.slice))
        return found, matching


def _node_selector(sources: list[Slice]) -> wire.NodeSelector | None:
    """For the nodes that reach all these slices."""
    if name := next((each.node_name for each in sources if each.node_name), ""):
        return wire.NodeSelector((wire.NodeSelectorTerm((), (wire.Expression("metadata.name", "In", (name,)),)),))
    merged = wire.NodeSelectorTerm()
    for term in filter(None, (each.term for each in sources)):
        merged.match_expressions += tuple(e for e in term.match_expressions if e not in merged.match_expressions)
        merged.match_fields += tuple(e for e in term.match_fields if e not in merged.match_fields)
    return wire.NodeSelector((merged,)) if merged.match_expressions or merged.match_fields else None
