"""Writes to NeonVM's objects: each within a timeout, and those in the background tried until they succeed."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable

import structlog

from scheduler.autoscale.metrics import Metrics
from scheduler.autoscale.settings import Settings
from scheduler.kube.writer import NotLeaderError, Writer
from scheduler.model.calls import ApiError

log = structlog.get_logger()

_OPERATIONS = {"POST": "Create", "PATCH": "Patch", "DELETE": "Delete"}
_REASONS = {0: "no answer", 403: "forbidden", 404: "not found", 409: "conflict", 422: "invalid", 429: "throttled"}

Work = Callable[[], Awaitable[bool | None]]  # true to be run again after the pause


class Jobs:
    def __init__(self, writer: Writer, settings: Settings, metrics: Metrics) -> None:
        self._writer = writer
        self._settings = settings
        self._metrics = metrics
        self._workers = asyncio.Semaphore(settings.workers)
        self._closed = False
        self._running: dict[tuple[str, Hashable], asyncio.Task[None]] = {}

    async def write(self, kind: str, method: str, path: str, body: object) -> bytes:
        """Raises `ApiError` or `NotLeaderError`."""
        if self._closed:
            raise NotLeaderError
        seconds = self._settings.args.crud_timeout_seconds
        try:
            try:
                async with asyncio.timeout(seconds):
                    reply = await self._writer.request(method, path, body)
            except TimeoutError:
                raise ApiError(0, f"the API server did not answer within {seconds} s") from None
        except ApiError as error:
            reason = _REASONS.get(error.status, "server" if error.status >= 500 else "refused")
            self._metrics.operations(_OPERATIONS[method], kind, f"error: {reason}").inc()
            raise
        self._metrics.operations(_OPERATIONS[method], kind, "success").inc()
        return reply

    def submit(self, kind: str, key: Hashable, work: Work, pause_seconds: float) -> None:
        """Unless that job is under way already: `work` must look at how things stand when it runs."""
        if (kind, key) not in self._running:
            self._running[kind, key] = asyncio.create_task(self._persist(kind, key, work, pause_seconds))

    def close(self) -> None:
        """Before a handover, after which the writer stays open for Events."""
        self._closed = True
        self.cancel_all()

    def cancel_all(self) -> None:
        for task in self._running.values():
            task.cancel()
        self._running.clear()

    async def _persist(self, kind: str, key: Hashable, work: Work, pause_seconds: float) -> None:
        failures, failing = 0, self._metrics.failing.labels(kind)
        try:
            while True:
                try:
                    again, problem = await self._once(kind, work), ""
                except NotLeaderError:
                    return
                except ApiError as error:
                    again, problem = True, str(error)
                except Exception as error:
                    self._metrics.panics[kind] += 1
                    log.exception("autoscale_job_failed", kind=kind)
                    again, problem = True, str(error)
                failing.inc(bool(problem) - bool(failures))
                failures = failures + 1 if problem else 0
                if failures == self._settings.args.log_successive_failures_threshold:
                    log.warning("autoscale_job_failing", kind=kind, object=str(key), error=problem)
                if not again:
                    return
                await asyncio.sleep(pause_seconds)
        finally:
            failing.dec(bool(failures))
            if self._running.get((kind, key)) is asyncio.current_task():
                del self._running[kind, key]

    async def _once(self, kind: str, work: Work) -> bool | None:
        queued, outcome = time.monotonic(), "failure"
        self._metrics.jobs_added.inc()
        with self._metrics.jobs_waiting.track_inprogress():
            await self._workers.acquire()
        started = time.monotonic()
        for histogram in self._metrics.waits:
            histogram.observe(started - queued)
        try:
            again, outcome = await work(), "success"
        finally:
            self._workers.release()
            self._metrics.durations.labels(kind, outcome).observe(time.monotonic() - started)
        return again
