"""A pod goes only where its device claims are allocated, or can be. They are allocated and reserved on the way."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Rows
from scheduler.cache.change import Change, On
from scheduler.cache.cluster import Cluster
from scheduler.cache.matching import meets_rules
from scheduler.devices import writes
from scheduler.devices.allocator import Allocator, Obstacle
from scheduler.devices.inventory import Inventory
from scheduler.framework.attempt import Attempt, Diagnosis
from scheduler.framework.plugin import SKIP, Api, OrSkip, Plugin, PluginArgs, Refusal, Rejection, Remedy
from scheduler.model.devices import MOST_CONSUMERS, DeviceClaim
from scheduler.model.kinds import DEVICE_CLAIM, DEVICES, Kind
from scheduler.model.objects import ClaimRef, Pod

_WATCH_SECONDS = 60


class Wanted(NamedTuple):
    namespace: str = ""
    name: str = ""
    uid: str = ""
    refs: tuple[ClaimRef, ...] = ()
    served: tuple[str, ...] = ()  # its extended resources that a device class stands for


_NOTHING = Wanted()


class DynamicResources(Plugin[Wanted]):
    class Args(PluginArgs, frozen=True):
        # Neither has an effect: the search is bounded in steps, and binding conditions are not supported.
        filter_timeout: str = "10s"
        binding_timeout: str | None = None

    wakes_on = On.NodeAdd | On.NodeUpdateLabel | On.DeviceUpdate | On.AssignedPodDelete
    watches = DEVICES
    costly = True  # so that a selector's error counts only on a node that the pod could have

    def __init__(self, args: Args, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._inventory = cluster.tracker(Inventory, lambda: Inventory(cluster))
        self._allocator = Allocator(cluster, self._inventory)

    def sign(self, pod: Pod) -> Wanted:
        by_class = self._inventory.extended_resources
        served = tuple(name for name, _ in pod.spec.requests.amounts if name in by_class) if by_class else ()
        if not pod.device_claims:
            return Wanted(served=served) if served else _NOTHING
        return Wanted(pod.namespace, pod.name, pod.uid, pod.device_claims, served)

    def needs(self, pod: Pod) -> tuple[Kind, ...]:
        return self.watches if pod.device_claims else ()

    def awaits(self, wanted: Wanted) -> list[Hashable]:
        return [(DEVICE_CLAIM.key, wanted.namespace, ref.name) for ref in wanted.refs]

    def hint(self, wanted: Wanted, change: Change) -> bool:
        """A pod that leaves may have been promised devices. One that still lacks a claim waits for that alone."""
        if change.old_pod and not change.old_pod.device_claims:
            return False
        return all((wanted.namespace, ref.name) in self._inventory.claims for ref in wanted.refs)

    def minds(self, wanted: Wanted, other: Pod) -> bool:
        return False

    def pre_enqueue(self, pod: Pod) -> Refusal | None:
        """A claim from a template comes within moments, so the pod is not called unschedulable for that."""
        for ref in pod.device_claims if DEVICE_CLAIM.key not in self.cluster.missing else ():
            if ref.template and (pod.namespace, ref.name) not in self._inventory.claims:
                return Refusal(f'waiting for a ResourceClaim to be made from template "{ref.template}"')
        return None

    def pre_filter(self, wanted: Wanted) -> Refusal | OrSkip:
        for name in wanted.served:
            if not self.nodes.resource(name).offering_nodes:
                raise ValueError(self._no_claim_is_made(name))
        if not wanted.refs:
            return SKIP
        return next((Refusal(problem) for ref in wanted.refs if (problem := self._problem(ref, wanted))), None)

    def post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        """Some nodes offer the resource themselves, and others only through the class."""
        served = self.sign(attempt.pod).served
        return Remedy(f"On nodes without a device plugin, {self._no_claim_is_made(served[0])}.") if served else None

    def _no_claim_is_made(self, resource: str) -> str:
        device_class = self._inventory.extended_resources[resource]
        return f"{resource} needs a claim on device class {device_class}, which berth does not make; give the pod one"

    def _problem(self, ref: ClaimRef, wanted: Wanted) -> str:
        inventory, title = self._inventory, f"{wanted.namespace}/{ref.name}"
        claim = inventory.claims.get((wanted.namespace, ref.name))
        if claim is None:
            return f'could not find ResourceClaim "{title}"' if ref.name else "ResourceClaim not created yet"
        if claim.terminating:
            return f'resourceclaim "{claim.name}" is being deleted'
        if ref.template and claim.owner_uid != wanted.uid:
            return f"ResourceClaim {title} was not created for pod {wanted.namespace}/{wanted.name} (pod is not owner)"
        if (promise := inventory.promises.get(claim.uid)) and not promise.pods:  # until its last write is settled
            return f"resource claim {title} is in the process of being allocated"
        allocation = inventory.allocation_of(claim)
        if fault := allocation.fault if allocation else claim.spec.fault:
            raise ValueError(f"claim {title}: {fault}")
        if allocation:
            is_full = len(inventory.consumers(claim) - {wanted.uid}) >= MOST_CONSUMERS
            return "resourceclaim in use" if is_full else inventory.rival_of(claim)
        for option in (option for options in claim.spec.requests for option in options):
            if ("", option.device_class) not in inventory.classes:
                return f"request {option.name}: device class {option.device_class} does not exist"
        return ""

    def _claims(self, wanted: Wanted) -> list[DeviceClaim]:
        names = dict.fromkeys(ref.name for ref in wanted.refs)
        return [claim for name in names if (claim := self._inventory.claims.get((wanted.namespace, name)))]

    def _unallocated(self, wanted: Wanted) -> list[DeviceClaim]:
        return [claim for claim in self._claims(wanted) if not self._inventory.allocation_of(claim)]

    def filter(self, wanted: Wanted, rows: Rows) -> Iterator[Rejection]:
        if isinstance(refusal := self.pre_filter(wanted), Refusal):  # a profile may have left out PreFilter
            yield Rejection(refusal.reason, rows >= 0)
            return
        if claims := self._unallocated(wanted):
            codes, obstacles = self._allocator.obstacles(tuple(claim.spec for claim in claims), rows)
            for code in (np.bincount(codes)[1:].nonzero()[0] + 1).tolist():
                if obstacles[code].is_error:
                    raise ValueError(obstacles[code].text)
                yield Rejection(obstacles[code].text, codes == code)
        for allocation in filter(None, map(self._inventory.allocation_of, self._claims(wanted))):
            yield Rejection("resourceclaim not available on the node", ~meets_rules(self.nodes, allocation.reach, rows))

    def advise(self, wanted: Wanted, rows: Rows) -> str:
        advice = []
        for claim in self._claims(wanted) if self.pre_filter(wanted) is None else ():
            if allocation := self._inventory.allocation_of(claim):
                if not meets_rules(self.nodes, allocation.reach, rows[:1])[0]:
                    advice.append(f"claim {claim.name} is allocated, and needs a node with {allocation.reach}")
            else:
                shortfalls = self._allocator.shortfalls(claim.spec, int(rows[0]))
                advice += [f"on {self.nodes.name(rows[0])}, claim {claim.name}: {each}" for each in shortfalls]
        return "\n".join(advice)

    def reserve(self, pod: Pod, node_name: str) -> Refusal | None:
        if not pod.device_claims:
            return None
        inventory, wanted = self._inventory, self.sign(pod)
        if claims := self._unallocated(wanted):
            promises = self._allocator.allocate(tuple(claim.spec for claim in claims), self.nodes.row_of[node_name])
            if isinstance(promises, Obstacle):
                return Refusal(promises.text)
            for claim, promise in zip(claims, promises, strict=True):
                inventory.promise(claim, promise)
        for claim in self._claims(wanted):
            if claim.uid in inventory.promises:
                inventory.promises[claim.uid].pods.add(pod.uid)
        return None

    def unreserve(self, pod: Pod, node_name: str) -> None:
        for claim in self._claims(self.sign(pod)):
            self._inventory.withdraw(claim, pod.uid)

    async def pre_bind(self, api: Api, pod: Pod, node_name: str) -> None:
        """Waits to see its writes. The watch has then shown any rival's before them, for the binder's last check."""
        if not pod.device_claims:
            return
        for claim in self._claims(self.sign(pod)):
            written = await writes.reserve(api, claim, self._inventory.promises.get(claim.uid), pod)
            if not await api.until(lambda: self._has_seen(written), _WATCH_SECONDS):  # noqa: B023
                raise writes.ClaimError(claim, "was written, but the watch does not show it")
        for claim in self._claims(self.sign(pod)):
            if pod.uid not in claim.consumers:
                raise writes.ClaimError(claim, "is no longer reserved for the pod")

    def _has_seen(self, written: DeviceClaim) -> bool:
        claim = self._inventory.claims.get((written.namespace, written.name))
        return claim is None or int(claim.version) >= int(written.version)

    async def undo_pre_bind(self, api: Api, pod: Pod) -> None:
        """Also frees a claim that was allocated for a node that the pod can no longer have."""
        for claim in self._claims(self.sign(pod)):
            in_doubt = (promise := self._inventory.promises.get(claim.uid)) and promise.written_over is not None
            is_unused = (claim.protected or in_doubt) and self._inventory.consumers(claim) <= {pod.uid}
            if is_unused or in_doubt or pod.uid in claim.consumers:
                with suppress(writes.ClaimError):
                    await writes.release(api, await writes.fetch(api, claim), pod)
