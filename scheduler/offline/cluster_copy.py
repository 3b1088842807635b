"""A live cluster, read once: its objects, and what the berth schedulers deployed in it say of themselves."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from msgspec import Raw, json

from scheduler.kube.client import Client, patiently
from scheduler.kube.credentials import Target
from scheduler.kube.lease import LEASE_LABEL, PROFILES_ANNOTATION
from scheduler.kube.reads import list_pages
from scheduler.model.calls import ApiError
from scheduler.model.errors import FieldError
from scheduler.model.kinds import KINDS, NODE, POD, READ_OFFLINE, VIRTUAL_MACHINE, WEBHOOK, Kind
from scheduler.offline.found import SNAPSHOT_VERSION, Found, objects_in
from scheduler.offline.manifests import Snapshot
from scheduler.offline.scrub import scrub


@dataclass(frozen=True)
class Deployed:
    lease: str  # namespace/name
    has_leader: bool
    profiles: str  # the JSON of its configuration's `profiles`


@dataclass(frozen=True)
class ClusterCopy:
    snapshot: Snapshot
    deployed: list[Deployed]
    namespace: str


@dataclass(frozen=True)
class Manifests:
    """Scrubbed."""

    found: list[Found]
    notes: list[str]
    deployed: list[Deployed]
    namespace: str
    missing: dict[str, str]

    def as_snapshot(self) -> Iterator[bytes]:
        """A list as kubectl prints one, with an object on each line."""
        yield b'{"apiVersion":"v1","kind":"List","berthSnapshot":%d,"items":[' % SNAPSHOT_VERSION
        for index, each in enumerate(self.found):
            yield (b",\n" if index else b"\n") + bytes(each.raw)
        yield b"\n]}\n"


def copy_manifests(target: Target) -> Manifests:
    return asyncio.run(_copy_manifests(target))


async def _copy_manifests(target: Target) -> Manifests:
    found, notes, missing = list[Found](), list[str](), dict[str, str]()
    async with Client(target) as client:
        for kind in READ_OFFLINE.values():
            async for raw in _items(client, kind, notes, missing):
                manifest = scrub({"apiVersion": kind.api_version, "kind": kind.name} | json.decode(raw))
                found += objects_in(Raw(json.encode(manifest)), "the cluster", kind.plural, "", notes)
        return Manifests(found, notes, await _deployed(client, notes), client.credentials.namespace, missing)


def copy_cluster(target: Target) -> ClusterCopy:
    return asyncio.run(_copy(target))


async def _copy(target: Target) -> ClusterCopy:
    snapshot = Snapshot()
    async with Client(target) as client:
        for kind in KINDS.values():
            async for raw in _items(client, kind, snapshot.notes, snapshot.missing):
                try:
                    snapshot.objects.append(kind.read(raw)[0])
                except FieldError as error:
                    snapshot.notes.append(f"passing over {kind.name} {json.decode(raw)['metadata']['name']}: {error}")
        return ClusterCopy(snapshot, await _deployed(client, snapshot.notes), client.credentials.namespace)


async def _items(client: Client, kind: Kind, notes: list[str], missing: dict[str, str]) -> AsyncIterator[Raw]:
    try:
        async for items, _ in list_pages(client, kind):
            for raw in items:
                yield raw
    except ApiError as error:
        if not ((error.status == 403 and kind not in (NODE, POD)) or (error.status == 404 and kind.optional)):
            raise
        missing[kind.key] = str(error)
        if error.status == 403 and kind not in (WEBHOOK, VIRTUAL_MACHINE):
            notes.append(f"you may not list {kind.plural}, so they are left out")


async def _deployed(client: Client, notes: list[str]) -> list[Deployed]:
    """Our own service account may list Leases only in its namespace."""
    for scope in ("", f"/namespaces/{client.credentials.home_namespace}"):
        path = f"/apis/coordination.k8s.io/v1{scope}/leases?labelSelector={LEASE_LABEL}"
        try:
            body = await patiently(partial(client.request, "GET", path))
        except ApiError as error:
            if error.status != 403:
                raise
        else:
            return [_from_lease(lease) for lease in json.decode(body)["items"]]
    notes.append("you may not list Leases, so a deployed berth cannot be found")
    return []


def _from_lease(lease: Any) -> Deployed:
    meta, spec = lease["metadata"], lease["spec"]
    has_leader = False
    if spec.get("holderIdentity") and spec.get("renewTime"):
        expiry = datetime.fromisoformat(spec["renewTime"]) + timedelta(seconds=spec.get("leaseDurationSeconds", 0))
        has_leader = expiry > datetime.now(UTC)
    profiles = meta.get("annotations", {}).get(PROFILES_ANNOTATION, "[]")
    return Deployed(f"{meta['namespace']}/{meta['name']}", has_leader, profiles)
