"""Keeps a listener up to date with every object of one kind: a paged list, then a watch that resumes."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from typing import Protocol
from urllib.parse import urlencode

import structlog
from msgspec import DecodeError, Raw, Struct, field, json

from scheduler.kube.client import ApiError, Client, Status, retry_delays
from scheduler.model import wire
from scheduler.model.errors import FieldError
from scheduler.model.kinds import Kind
from scheduler.model.objects import ApiObject

log = structlog.get_logger()

_PAGE_SIZE = 1000  # 10 MB of large pods, which holds up the loop for tens of milliseconds


class Listener(Protocol):
    def seen(self, subject: ApiObject) -> None: ...
    def gone(self, subject: ApiObject) -> None: ...
    def wake(self) -> None:
        """A batch of objects was delivered, or the informer became current."""


class _ListMetadata(Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = field(default="", name="continue")


class _Page(Struct):
    metadata: _ListMetadata
    items: list[Raw] | None = None


class _WatchEvent(Struct, gc=False):
    type: str
    object: Raw


_decode_event = json.Decoder(_WatchEvent).decode
_decode_object = json.Decoder(wire.Object).decode


async def list_pages(client: Client, kind: Kind) -> AsyncIterator[tuple[list[Raw], str]]:
    """Each page's objects, with the version at which the whole list was taken."""
    query = {"limit": str(_PAGE_SIZE), "fieldSelector": kind.field_selector}
    while True:
        try:
            page = json.decode(await client.request("GET", f"{kind.path}?{urlencode(query)}"), type=_Page)
        except DecodeError:
            raise ApiError(
                0, f"{client.credentials.address} does not answer as an API server does; check its address"
            ) from None
        yield page.items or [], page.metadata.resource_version
        if not page.metadata.next_page:
            return
        query["continue"] = page.metadata.next_page


class Informer:
    def __init__(self, client: Client, kind: Kind, listener: Listener) -> None:
        self.kind = kind
        self.current = False  # listed, and watching
        self._client = client
        self._listener = listener
        self._known: dict[str, ApiObject] = {}
        self._version = ""
        self._ever_current = False

    async def run(self) -> None:
        """Starts with a fresh list. It gives up only if it has never worked, which means that the set-up is wrong."""
        self._version = ""
        delays = retry_delays()
        while True:
            try:
                if not self._version:
                    await self._list()
                started, version = time.monotonic(), self._version
                await self._watch()
                if version != self._version or time.monotonic() - started > 1:
                    delays = retry_delays()
                else:
                    await asyncio.sleep(next(delays))
            except ApiError as error:
                self.current = False
                expired = error.status == 410 or "Too large resource version" in str(error)
                if not (self._ever_current or expired or (error.status and error.passing)):
                    raise
                if expired:
                    self._version = ""
                log.warning("watch_interrupted", kind=self.kind.name, error=str(error))
                await asyncio.sleep(max(next(delays), error.retry_after))

    async def _list(self) -> None:
        vanished = dict(self._known)
        async for items, version in list_pages(self._client, self.kind):  # noqa: B007 (the last page's is kept)
            for raw in items:
                if subject := self._read(raw)[0]:
                    vanished.pop(subject.uid, None)
                    self._deliver(subject, exists=True)
        for subject in vanished.values():
            self._deliver(subject, exists=False)
        self._version = version

    async def _watch(self) -> None:
        query = {
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": random.randrange(300, 600),
            "fieldSelector": self.kind.field_selector,
        }
        async with self._client.stream(f"{self.kind.path}?{urlencode(query)}") as read:
            self.current = self._ever_current = True
            self._listener.wake()
            partial = b""
            while chunk := await read():
                *lines, partial = (partial + chunk).split(b"\n")
                for line in lines:
                    self._take(line)
                self._listener.wake()

    def _take(self, line: bytes) -> None:
        try:
            event = _decode_event(line)
        except DecodeError:
            raise ApiError(0, "the watch sent something other than an event") from None
        if event.type == "ERROR":
            status = json.decode(event.object, type=Status)
            raise ApiError(status.code, status.message)
        if event.type == "BOOKMARK":
            self._version = _decode_object(event.object).metadata.resource_version
            return
        subject, self._version = self._read(event.object)
        if subject:
            self._deliver(subject, exists=event.type != "DELETED")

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

    def _deliver(self, subject: ApiObject, *, exists: bool) -> None:
        if exists:
            self._known[subject.uid] = subject
            self._listener.seen(subject)
        else:
            self._known.pop(subject.uid, None)
            self._listener.gone(subject)
