"""The pods of all our nodes, whatever their source: admitted or refused, and then run."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from scheduler.cache.cluster import Cluster
from scheduler.kubelet.admission import Refusal, refusal
from scheduler.kubelet.lifecycle import HOST_ADDRESS, Lifecycle, Status
from scheduler.kubelet.nodes import HollowNode
from scheduler.kubelet.settings import Settings
from scheduler.kubelet.workload import Workload

Publish = Callable[[Status], Awaitable[None]]


@dataclass(eq=False)
class Held:
    workload: Workload
    node: HollowNode
    status: Status  # if it has no lifecycle
    lifecycle: Lifecycle | None = None
    task: asyncio.Task[None] | None = None
    address: str = ""

    @property
    def current_status(self) -> Status:
        return self.lifecycle.status if self.lifecycle else self.status


class Pods:
    def __init__(self, settings: Settings, tasks: asyncio.TaskGroup) -> None:
        self.held: dict[str, Held] = {}  # by UID
        self.admitted = Cluster()
        self._settings = settings
        self._tasks = tasks
        self._addresses: set[str] = set()
        self._offers = self._offer_addresses()

    def take(self, workload: Workload, node: HollowNode, publish: Publish, then: Callable[[], Awaitable[None]]) -> None:
        """`then` is awaited once the pod has been refused, has finished or has stopped."""
        pod = workload.pod
        held = self.held[pod.uid] = Held(workload, node, {"phase": workload.status.phase})
        refused = None
        if not pod.finished:
            # One that runs already is not judged again: its node may since have lost the label that it needed.
            if workload.status.phase != "Running" and not pod.terminating:
                refused = refusal(workload, self.admitted, self._settings)
            held.address = "" if refused or workload.spec.host_network else workload.status.pod_ip or self._address()
            if not (refused or held.address or workload.spec.host_network):
                refused = Refusal("UnexpectedAdmissionError", f"no address is left in {self._settings.pod_cidr}")
            if refused:
                held.status = {
                    "phase": "Failed",
                    "reason": refused.reason,
                    "message": f"Pod was rejected: {refused.message}",
                }
            else:
                self._addresses.add(held.address)
                self.admitted.set_pod(pod.uid, pod)
                address = held.address or HOST_ADDRESS
                held.lifecycle = Lifecycle(workload, node.runtime, address, self._settings.image_bytes, publish)

        async def work() -> None:
            if held.lifecycle:
                await held.lifecycle.run()
                self._release(held)
            elif refused:
                await publish(held.status)
            await then()

        held.task = self._tasks.create_task(work())

    def update(self, workload: Workload) -> None:
        held = self.held[workload.pod.uid]
        held.workload = workload
        if held.lifecycle:
            held.lifecycle.update(workload)
        if workload.pod.finished:  # by someone else's word, too
            self._release(held)

    def drop(self, uid: str) -> None:
        if held := self.held.pop(uid, None):
            self._release(held)
            held.node.runtime.remove(uid)
            if held.task:
                held.task.cancel()

    def _release(self, held: Held) -> None:
        self.admitted.set_pod(held.workload.pod.uid, None)
        self._addresses.discard(held.address)
        held.address = ""

    def _address(self) -> str:
        tries = islice(self._offers, len(self._addresses) + 1)
        return next((address for address in tries if address not in self._addresses), "")

    def _offer_addresses(self) -> Iterator[str]:
        while True:
            yield from map(str, self._settings.pod_cidr.hosts())
