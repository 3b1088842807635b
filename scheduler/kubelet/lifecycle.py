"""One admitted pod, from its first pull to the end of its containers."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from scheduler.kubelet.runtime import Runtime
from scheduler.kubelet.workload import Container, Workload
from scheduler.live.background import within
from scheduler.live.reporter import timestamp
from scheduler.model.errors import FieldError

HOST_ADDRESS = "192.0.2.1"  # reserved for documentation

_PULL_RETRY_SECONDS = 10
_FIRST_RESTART_SECONDS, _LONGEST_RESTART_SECONDS = 10, 300  # the first restart is at once

Status = dict[str, Any]


class Lifecycle:
    def __init__(
        self,
        workload: Workload,
        runtime: Runtime,
        address: str,
        image_bytes: int,
        publish: Callable[[Status], Awaitable[None]],
    ) -> None:
        self.workload = workload
        self.status: Status = {"phase": workload.status.phase or "Pending"}
        self._runtime = runtime
        self._address = address
        self._image_bytes = image_bytes
        self._publish = publish
        self._started = workload.status.start_time or timestamp()
        self._restarts = max((each.restart_count for each in workload.status.container_statuses), default=0)
        self._deleted = asyncio.Event()
        self.started = asyncio.Event()
        self.update(workload)

    def update(self, workload: Workload) -> None:
        self.workload = workload
        if workload.pod.terminating:
            self._deleted.set()

    @property
    def is_running(self) -> bool:
        return any(each["ready"] for each in self.status.get("containerStatuses", ())) and not self._deleted.is_set()

    def running_status(self) -> Status:
        return self._status("Running", {"running": {"startedAt": timestamp()}})

    async def run(self) -> None:
        """Returns when the pod has finished, or has stopped for its deletion."""
        workload, uid = self.workload, self.workload.pod.uid
        size = self._behaviour("image_bytes") or self._image_bytes
        while not (self._deleted.is_set() or await self._runtime.pull(uid, workload.pod.spec.images, size)):
            self.started.set()
            await self._set(self._status("Pending", _waiting("ErrImagePull", "no space left on device")))
            await within(_PULL_RETRY_SECONDS, self._deleted.wait())
        is_news = not (workload.status.phase == "Running" and workload.readiness == "True")
        exits = 0
        while not self._deleted.is_set():
            await self._set(self.running_status(), is_news)
            self.started.set()
            seconds = self._behaviour("run_seconds")
            await (self._deleted.wait() if seconds is None else within(seconds, self._deleted.wait()))
            if self._deleted.is_set():
                await asyncio.sleep(min(self._behaviour("stop_seconds") or 0, self.workload.grace_seconds))
                break
            code, policy = self._behaviour("exit_code") or 0, workload.spec.restart_policy
            self._runtime.exited(uid, [each.name for each in workload.spec.containers], code)
            if policy == "Never" or (policy == "OnFailure" and not code):
                await self._set(self._status("Failed" if code else "Succeeded", _terminated(code)))
                return
            if exits:
                await self._set(
                    self._status("Running", _waiting("CrashLoopBackOff", "back-off restarting the container"))
                )
                pause = min(_FIRST_RESTART_SECONDS * 2 ** min(exits - 1, 10), _LONGEST_RESTART_SECONDS)
                await within(pause, self._deleted.wait())
            exits, self._restarts, is_news = exits + 1, self._restarts + 1, True
        if workload.of_a_job:  # its controller waits for a final phase
            await self._set(self._status("Failed", _terminated(143)))

    def _behaviour(self, name: str) -> Any:
        try:
            return getattr(self.workload.behaviour(), name)
        except FieldError:  # it was edited after its admission
            return None

    async def _set(self, status: Status, is_news: bool = True) -> None:
        self.status = status
        if is_news:
            await self._publish(status)

    def _status(self, phase: str, state: Status) -> Status:
        spec, now, is_ready = self.workload.spec, timestamp(), "running" in state
        truths = dict.fromkeys(["Ready", "ContainersReady"], is_ready)
        truths |= {"PodScheduled": True, "Initialized": True, "PodReadyToStartContainers": "terminated" not in state}
        done = _terminated(0) if phase != "Pending" else state
        return {
            "phase": phase,
            "startTime": self._started,
            "hostIP": HOST_ADDRESS,
            "hostIPs": [{"ip": HOST_ADDRESS}, {"$patch": "replace"}],
            "podIP": self._address,
            "podIPs": [{"ip": self._address}, {"$patch": "replace"}],
            "conditions": [
                {"type": name, "status": str(holds)} | ({} if name == "PodScheduled" else {"lastTransitionTime": now})
                for name, holds in truths.items()
            ],
            "initContainerStatuses": [
                self._container(each, state if each.restart_policy == "Always" else done, 0)
                for each in spec.init_containers
            ],
            "containerStatuses": [self._container(each, state, self._restarts) for each in spec.containers],
        }

    def _container(self, container: Container, state: Status, restarts: int) -> Status:
        ours = (each for each in reversed(self._runtime.dead) if each[:2] == (self.workload.pod.uid, container.name))
        last = next(ours, None) if restarts else None
        return {
            "name": container.name,
            "image": container.image,
            "imageID": "",
            "state": state,
            "lastState": _terminated(last.exit_code) if last else {},
            "ready": "running" in state,
            "started": "running" in state,
            "restartCount": restarts,
        }


def _waiting(reason: str, message: str) -> Status:
    return {"waiting": {"reason": reason, "message": message}}


def _terminated(code: int) -> Status:
    return {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed", "finishedAt": timestamp()}}
