"""A live cluster, read once: its objects, and what the berth schedulers deployed in it say of themselves."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import json

from scheduler.kube.client import Client
from scheduler.kube.credentials import Target
from scheduler.kube.informer import list_pages
from scheduler.kube.lease import LEASE_LABEL, PROFILES_ANNOTATION
from scheduler.model.calls import ApiError
from scheduler.model.errors import FieldError
from scheduler.model.kinds import KINDS, Kind
from scheduler.offline.manifests import Snapshot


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


def copy_cluster(target: Target) -> ClusterCopy:
    return asyncio.run(_copy(target))


async def _copy(target: Target) -> ClusterCopy:
    snapshot = Snapshot()
    async with Client(target) as client:
        for kind in KINDS.values():
            try:
                await _list(client, kind, snapshot)
            except ApiError as error:
                if not (kind.optional and error.status in (403, 404)):
                    raise
        return ClusterCopy(snapshot, await _deployed(client, snapshot), client.credentials.namespace)


async def _list(client: Client, kind: Kind, snapshot: Snapshot) -> None:
    async for items, _ in list_pages(client, kind):
        for raw in items:
            try:
                snapshot.objects.append(kind.read(raw)[0])
            except FieldError as error:
                snapshot.notes.append(f"passing over {kind.name} {json.decode(raw)['metadata']['name']}: {error}")


async def _deployed(client: Client, snapshot: Snapshot) -> list[Deployed]:
    """Our own service account may list Leases only in its namespace."""
    for scope in ("", f"/namespaces/{client.credentials.home_namespace}"):
        try:
            body = await client.request(
                "GET", f"/apis/coordination.k8s.io/v1{scope}/leases?labelSelector={LEASE_LABEL}"
            )
        except ApiError as error:
            if error.status != 403:
                raise
        else:
            return [_from_lease(lease) for lease in json.decode(body)["items"]]
    snapshot.notes.append("you may not list Leases, so a deployed berth cannot be found")
    return []


def _from_lease(lease: Any) -> Deployed:
    meta, spec = lease["metadata"], lease["spec"]
    has_leader = False
    if spec.get("holderIdentity") and spec.get("renewTime"):
        expiry = datetime.fromisoformat(spec["renewTime"]) + timedelta(seconds=spec.get("leaseDurationSeconds", 0))
        has_leader = expiry > datetime.now(UTC)
    profiles = meta.get("annotations", {}).get(PROFILES_ANNOTATION, "[]")
    return Deployed(f"{meta['namespace']}/{meta['name']}", has_leader, profiles)
