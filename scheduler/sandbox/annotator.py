"""Watches every attempt, and writes its results onto the pod. It never holds up a binding."""

import asyncio
from typing import Any

import structlog
from msgspec import json

from scheduler.core.hearing import Hearing
from scheduler.core.placements import Placement
from scheduler.core.scheduler import Core
from scheduler.framework.plugin import Refusal
from scheduler.framework.step import Step
from scheduler.kube.client import Client
from scheduler.model.calls import ApiError
from scheduler.model.objects import Condition, Pod
from scheduler.sandbox.results import CUT, MESSAGE, Result, status, within_budget

log = structlog.get_logger()

_POD_LIMIT_BYTES = 262_144  # the API server's, for all of a pod's annotations
_MARGIN_BYTES = 32_768  # for kubectl's last-applied copy, which we do not keep
# With thousands of pods each gets less, or etcd would fill.
_CLUSTER_BYTES, _LEAST_BYTES = 64 * 2**20, 12_288
_CONNECTIONS = 4


class Annotator:
    def __init__(self, client: Client, core: Core) -> None:
        self._client = client
        self._core = core
        self._open: dict[str, Result] = {}  # by UID
        self._histories: dict[str, list[dict[str, str]]] = {}
        self._unwritten: dict[str, tuple[Pod, list[Result]]] = {}
        self._writing: set[str] = set()
        self._work = asyncio.Event()

    def judged(self, hearing: Hearing, row: int | None) -> None:
        self._result(hearing.attempt.pod.uid).judge(hearing, row, self._budget(hearing.attempt.pod))

    def permitted(self, placement: Placement, refused: tuple[Step, Refusal] | None, now: float) -> None:
        values = self._result(placement.pod.uid).values
        for step in (*placement.profile.reserve, *placement.profile.permit):
            key, waits = f"{step.point.lower()}-result", step in placement.deadlines
            if refused and refused[0] is step:
                values[key][step.name] = refused[1].reason
                return
            values[key][step.name] = "wait" if waits else "success"
            if step.point == "Permit":
                timeout = f"{round(placement.deadlines[step] - now, 3):g}s" if waits else "0s"
                values["permit-result-timeout"].setdefault(step.name, timeout)

    def ran(self, step: Step, pod: Pod, outcome: object) -> None:
        if step.point != "PostBind":
            said = str(outcome) if isinstance(outcome, Exception) else status(outcome)
            self._result(pod.uid).values[f"{step.point.lower()}-result"][step.name] = said

    def replied(self, uid: str, stage: str, url_prefix: str, reply: Any) -> None:
        if uid in self._core.queue.entries or uid in self._open:
            self._result(uid).values[f"extender-{stage}-result"][url_prefix] = reply

    def concluded(self, pod: Pod, condition: Condition | None) -> None:
        result = self._open.pop(pod.uid, None) or Result()
        if condition:
            result.message = condition.message
            if condition.nominated_node and result.values["postfilter-result"]:
                result.nominate(condition.nominated_node)
        self._unwritten.setdefault(pod.uid, (pod, []))[1].append(result)
        self._work.set()

    def forget_all(self) -> None:
        for kept in (self._open, self._histories, self._unwritten):
            kept.clear()

    async def run(self) -> None:
        await asyncio.gather(self._sweep(), *(self._write_forever() for _ in range(_CONNECTIONS)))

    def _result(self, uid: str) -> Result:
        return self._open.get(uid) or self._open.setdefault(uid, Result())

    def _budget(self, pod: Pod) -> int:
        pods = len(self._core.cluster.pods) + len(self._core.queue.entries)
        own = sum(len(key) + len(value.encode()) for key, value in pod.annotations.items())
        return min(max(_CLUSTER_BYTES // max(pods, 1), _LEAST_BYTES), _POD_LIMIT_BYTES - _MARGIN_BYTES - own)

    async def _write_forever(self) -> None:
        while True:
            uid = next((uid for uid in self._unwritten if uid not in self._writing), None)
            if uid is None:
                self._work.clear()
                await self._work.wait()
                continue
            (pod, results), history = self._unwritten.pop(uid), self._histories.setdefault(uid, [])
            for result in results:
                annotations = within_budget(result, history, self._budget(pod))
            stale = dict.fromkeys({CUT, MESSAGE, *(key for each in history for key in each)})
            self._writing.add(uid)
            try:
                patch = {"metadata": {"uid": uid, "annotations": stale | annotations}}
                await self._client.request("PATCH", pod.path, patch)
            except ApiError as error:
                if error.status not in (404, 409) and "metadata.uid" not in str(error):
                    log.warning("results_not_written", pod=pod.key, error=str(error))
            finally:
                self._writing.remove(uid)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(10)
            waiting = self._core.queue.entries
            for uid in [uid for uid in self._histories if uid not in waiting and uid not in self._unwritten]:
                if uid not in self._open:
                    del self._histories[uid]
            for uid in [uid for uid in self._open if uid not in waiting and uid not in self._core.cluster.pods]:
                del self._open[uid]


def uid_in(request: Any) -> str:
    """Of the pod in a request to an extender."""
    fields = {key.lower(): value for key, value in json.decode(json.encode(request)).items()}
    return str(fields.get("poduid") or (fields.get("pod") or {}).get("metadata", {}).get("uid", ""))
