"""Events, as `kubectl describe` shows them. They wait their turn behind everything else."""

import asyncio
import time
from collections import deque
from itertools import islice
from typing import NamedTuple

import structlog

from scheduler.kube.client import retry_delays
from scheduler.kube.lease import micro_time
from scheduler.kube.writer import CONNECTIONS, NotLeaderError, Writer
from scheduler.model.calls import ApiError

log = structlog.get_logger()

MAX_WAITING = 200_000  # more than one for every pod in the largest supported cluster
_TRIES = 8
_PATIENCE_SECONDS = 30  # with a backlog of bindings
NOTE_BYTES = 1024  # the API server's limit


class Subject(NamedTuple):
    kind: str
    namespace: str
    name: str
    uid: str
    api_version: str = "v1"


class Event(NamedTuple):
    subject: Subject
    reporter: str
    type: str
    reason: str
    action: str
    note: str
    first_ns: int  # of the wall clock; with the subject, it names the Event
    repeats: int = 0


def shortened(text: str, most_bytes: int) -> str:
    encoded = text.encode()
    return text if len(encoded) <= most_bytes else encoded[: most_bytes - 4].decode(errors="ignore") + " ..."


class EventRecorder:
    def __init__(self, writer: Writer, instance: str) -> None:
        self.waiting: deque[Event] = deque(maxlen=MAX_WAITING)
        self.dropped = 0
        self._writer = writer
        self._instance = instance[:128]
        self._open = False
        self._sending = 0
        self._work = asyncio.Event()
        self._complained_at = -float("inf")

    @property
    def overdue(self) -> bool:
        return bool(self.waiting) and time.time_ns() - self.waiting[0].first_ns > _PATIENCE_SECONDS * 10**9

    def record(self, event: Event) -> None:
        self.dropped += len(self.waiting) == MAX_WAITING
        self.waiting.append(event)
        self.set_open(self._open)

    def set_open(self, is_open: bool) -> None:
        """While closed, Events only queue up."""
        self._open = is_open
        if is_open and self.waiting:
            self._work.set()

    async def run(self) -> None:
        await asyncio.gather(*(self._drain() for _ in range(CONNECTIONS)))

    async def flushed(self) -> None:
        while self.waiting or self._sending:  # noqa: ASYNC110 (once, at exit)
            await asyncio.sleep(0.02)

    async def _drain(self) -> None:
        while True:
            await self._work.wait()
            while self._open and self.waiting:
                self._sending += 1
                delivered = await self._deliver(self.waiting.popleft())
                self.dropped += not delivered
                self._sending -= 1
            self._work.clear()

    async def _deliver(self, event: Event) -> bool:
        for delay in islice(retry_delays(), _TRIES):
            try:
                await self._send(event)
            except NotLeaderError:
                return False
            except ApiError as error:
                if error.status == 409:  # an earlier try went through
                    return True
                if time.monotonic() - self._complained_at > 60:
                    self._complained_at = time.monotonic()
                    log.warning("event_not_written", reason=event.reason, error=str(error))
                if not error.passing:
                    return False
                await asyncio.sleep(delay)
            else:
                return True
        return False

    async def _send(self, event: Event) -> None:
        subject = event.subject
        collection = f"/apis/events.k8s.io/v1/namespaces/{subject.namespace or 'default'}/events"
        name = f"{subject.name[:230].rstrip('.-')}.{event.first_ns:x}"
        series = None
        if event.repeats:
            series = {"count": event.repeats + 1, "lastObservedTime": micro_time(time.time())}
            try:
                await self._writer.request("PATCH", f"{collection}/{name}", {"series": series})
                return
            except ApiError as error:
                if error.status != 404:  # which means that it expired
                    raise
        body = {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": name},
            "eventTime": micro_time(event.first_ns / 1e9),
            "series": series,
            "reportingController": event.reporter[:63].rstrip(".-"),
            "reportingInstance": self._instance,
            "regarding": dict(zip(("kind", "namespace", "name", "uid", "apiVersion"), subject, strict=True)),
            "type": event.type,
            "reason": event.reason,
            "action": event.action,
            "note": shortened(event.note, NOTE_BYTES),
        }
        await self._writer.request("POST", collection, body)
