"""Another cluster, as a series of changes. It is only ever read."""

import asyncio
from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Raw, json

from scheduler.kube.client import Client
from scheduler.kube.informer import Informer
from scheduler.model.documents import without_nulls
from scheduler.model.kinds import READ_OFFLINE, Kind, by_name
from scheduler.model.objects import ApiObject
from scheduler.offline.defaults import Manifest
from scheduler.offline.found import EXPORTED
from scheduler.offline.scrub import scrub

Verb = Literal["Add", "Update", "Delete"]


class Happening(NamedTuple):
    verb: Verb
    manifest: Manifest


class ReadOnlyClient(Client):
    async def request(
        self, method: str, path: str, body: object = None, guard: Callable[[], None] | None = None
    ) -> bytes:
        if method != "GET":
            raise AssertionError(f"{method} {path} would write to the source cluster")
        return await super().request(method, path, body, guard)


class _Listener:
    def __init__(self, kind: Kind, happenings: asyncio.Queue[Happening], wake: Callable[[], None]) -> None:
        self.wake = wake
        self._head = {"apiVersion": kind.api_version, "kind": kind.name}
        self._happenings = happenings
        self._uids: dict[tuple[str, str], str] = {}

    def seen(self, subject: ApiObject, raw: Raw) -> None:
        key = getattr(subject, "namespace", ""), subject.name
        if self._uids.get(key, subject.uid) != subject.uid:  # it was replaced while the watch was broken
            self._delete(key)
        verb: Verb = "Update" if key in self._uids else "Add"
        self._uids[key] = subject.uid
        self._happenings.put_nowait(Happening(verb, scrub(self._head | without_nulls(json.decode(raw)))))

    def gone(self, subject: ApiObject) -> None:
        if self._uids.get(key := (getattr(subject, "namespace", ""), subject.name)) == subject.uid:
            self._delete(key)

    def _delete(self, key: tuple[str, str]) -> None:
        del self._uids[key]
        metadata = {"name": key[1]} | ({"namespace": key[0]} if key[0] else {})
        self._happenings.put_nowait(Happening("Delete", self._head | {"metadata": metadata}))


class Source:
    def __init__(self, client: ReadOnlyClient, tasks: asyncio.TaskGroup) -> None:
        self.happenings = asyncio.Queue[Happening]()
        self._client = client
        self._tasks = tasks
        self._watches: list[asyncio.Task[None]] = []

    async def start(self) -> list[Happening]:
        """What is there now, with each kind before those that refer to it. Later changes come in `happenings`."""
        for known in map(READ_OFFLINE.__getitem__, EXPORTED.values()):
            kind, listed = (
                by_name(known.name, known.api_version, known.plural, namespaced=known.namespaced),
                asyncio.Event(),
            )
            informer = Informer(self._client, kind, _Listener(kind, self.happenings, listed.set), may_give_up=True)
            self._watches.append(self._tasks.create_task(informer.run()))
            await listed.wait()
        return [self.happenings.get_nowait() for _ in range(self.happenings.qsize())]

    def stop(self) -> None:
        for watch in self._watches:
            watch.cancel()
