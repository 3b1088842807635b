"""Keeps a listener up to date with every object of one kind: a paged list, then a watch that resumes."""

import asyncio
import time
from collections import Counter
from typing import Protocol

import structlog
from msgspec import Raw, json

from scheduler.kube.client import Client, retry_delays
from scheduler.kube.reads import WatchEvent, list_pages, served, watch
from scheduler.model import wire
from scheduler.model.calls import ApiError
from scheduler.model.errors import FieldError
from scheduler.model.kinds import Kind
from scheduler.model.objects import ApiObject

log = structlog.get_logger()

_BRIEF_OUTAGE_SECONDS = 0.5
_PATIENCE_SECONDS = 3  # with a kind that we can do without, before we do
_MISSING_RETRY_SECONDS = 5


class Listener(Protocol):
    def seen(self, subject: ApiObject, raw: Raw) -> None: ...
    def gone(self, subject: ApiObject) -> None: ...
    def wake(self) -> None:
        """A batch of objects was delivered, or the informer became current."""


class Dependant(Protocol):
    def missing(self, kind: Kind, why: str) -> None:
        """With no reason, it can be had again."""

    def has_essentials(self, seconds: float) -> bool:
        """Whether the kinds that it cannot do without have been watched for this long."""


_decode_object = json.Decoder(wire.Object).decode


class Informer:
    def __init__(
        self,
        client: Client,
        kind: Kind,
        listener: Listener,
        *,
        may_give_up: bool,
        dependant: Dependant | None = None,
    ) -> None:
        """With `may_give_up`, a failure before it has ever worked is raised, since the set-up must be wrong.

        A `dependant` goes on without the kind instead.
        """
        self.kind = self._served = kind
        self.current = False  # listed and watching, or known to be missing
        self._dependant = dependant
        self._has_worked = False
        self._missing = ""
        self.current_since: float | None = None
        self.failing_since: float | None = None
        self.calls: Counter[str] = Counter()  # List or Watch
        self.errors: Counter[str] = Counter()  # List, Watch or Watch.Event
        self.events: Counter[str] = Counter()  # by type
        self._client = client
        self._listener = listener
        self._known: dict[str, ApiObject] = {}
        self.version = ""
        self._may_give_up = may_give_up

    async def run(self) -> None:
        """Starts with a list, unless it has a version to resume from."""
        delays = retry_delays()
        while True:
            try:
                resumed = bool(self.version)
                if not resumed:
                    await self._list()
                started, version, failing_since = time.monotonic(), self.version, self.failing_since
                await self._watch(resumed=resumed)
                if version == self.version and time.monotonic() - started < 1:
                    self.version, self.failing_since = "", failing_since
                    raise ApiError(410, "the watch ended at once, with no event")
                delays = retry_delays()
            except ApiError as error:
                self.errors["Watch.Event" if self.current else "Watch" if self.version else "List"] += 1
                if self.current and not self._missing and time.monotonic() - started > 1:
                    delays = retry_delays()
                self.failing_since = self.failing_since or time.monotonic()
                if self._should_go_without(error, time.monotonic() - self.failing_since):
                    self._go_without(error)
                    await asyncio.sleep(min(next(delays), _MISSING_RETRY_SECONDS))
                    continue
                self.current, self.current_since = False, None
                expired = error.status == 410 or "Too large resource version" in str(error)
                if self._may_give_up and not (self._has_worked or expired or (error.status and error.passing)):
                    raise
                if expired:
                    self.version = ""
                log.warning("watch_interrupted", kind=self.kind.name, error=str(error))
                await asyncio.sleep(max(next(delays), error.retry_after))

    def _should_go_without(self, error: ApiError, failing_for: float) -> bool:
        """Not during an outage of the whole server, nor for the refusals that one gives while it starts."""
        if not self._dependant:
            return False
        if self._missing or (error.status in (403, 404) and not self._has_worked):
            return True
        return failing_for > _PATIENCE_SECONDS and self._dependant.has_essentials(_PATIENCE_SECONDS)

    def _go_without(self, error: ApiError) -> None:
        if not self._missing:
            (log.info if error.status == 404 else log.warning)("kind_missing", kind=self.kind.key, error=str(error))
        self.version, self.current, self.failing_since = "", True, None
        self._set_missing(str(error))

    def _set_missing(self, why: str) -> None:
        if self._dependant and why != self._missing:
            self._missing = why
            self._dependant.missing(self.kind, why)
        self._listener.wake()

    def forget_all(self) -> None:
        for subject in list(self._known.values()):
            self._deliver(subject, None)

    async def _list(self) -> None:
        self.calls["List"] += 1
        vanished = dict(self._known)
        self._served = await served(self._client, self.kind)
        async for items, version in list_pages(self._client, self._served):  # noqa: B007 (the last page's is kept)
            for raw in items:
                if subject := self._read(raw)[0]:
                    vanished.pop(subject.uid, None)
                    self._deliver(subject, raw)
        for subject in vanished.values():
            self._deliver(subject, None)
        self.version = version

    async def _watch(self, *, resumed: bool) -> None:
        self.calls["Watch"] += 1
        async with watch(self._client, self._served, self.version) as batches:
            # Nothing marks the end of a resumed watch's backlog, so after a real outage only a list can catch up.
            if resumed and self.failing_since and time.monotonic() - self.failing_since > _BRIEF_OUTAGE_SECONDS:
                self.version = ""
                return
            self.current, self.failing_since, self._has_worked = True, None, True
            self.current_since = self.current_since or time.monotonic()
            self._set_missing("")
            async for events in batches:
                for event in events:
                    self._take(event)
                self._listener.wake()

    def _take(self, event: WatchEvent) -> None:
        self.events[event.type] += 1
        if event.type == "BOOKMARK":
            self.version = _decode_object(event.object).metadata.resource_version
            return
        subject, self.version = self._read(event.object)
        if subject:
            self._deliver(subject, None if event.type == "DELETED" else event.object)

    def _read(self, raw: Raw) -> tuple[ApiObject | None, str]:
        """For an object that cannot be read, the last copy that could: its deletion must still take effect."""
        try:
            return self.kind.read(raw)
        except FieldError as error:
            meta = _decode_object(raw).metadata
            log.error(
                "object_unreadable", kind=self.kind.name, namespace=meta.namespace, name=meta.name, error=str(error)
            )
            return self._known.get(meta.uid), meta.resource_version

    def _deliver(self, subject: ApiObject, raw: Raw | None) -> None:
        if raw is not None:
            self._known[subject.uid] = subject
            self._listener.seen(subject, raw)
        else:
            self._known.pop(subject.uid, None)
            self._listener.gone(subject)
