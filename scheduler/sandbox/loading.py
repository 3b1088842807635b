"""Brings objects into the sandbox. Nothing is scheduled until all are in, so the result does not depend on timing."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby

from scheduler.kubelet.fleet import Fleet
from scheduler.live.service import Service
from scheduler.model.calls import ApiError, MergePatch
from scheduler.model.errors import BerthError
from scheduler.model.kinds import CLAIM, KINDS, POD_GROUP, Kind
from scheduler.offline.defaults import Manifest
from scheduler.sandbox.copies import is_left_out, portable, stand_in
from scheduler.sandbox.resources import AT_ONCE, Resources, for_each, path_of
from scheduler.testing.builders import open_crd

_OTHERS = "any other kind"
# Pods come before their controllers, which then adopt them and make no more.
_ORDER = (
    *("CustomResourceDefinition", "Namespace", "PriorityClass", "RuntimeClass", "StorageClass", _OTHERS),
    *("PersistentVolumeClaim", "Node", "PersistentVolume", "Pod", "ReplicaSet", "ReplicationController"),
)
_LAST = ("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob")
_RULES_FOR_NEW_PODS = ("LimitRange", "ResourceQuota")  # copied pods may be older than these
_NOT_READY = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_ADMISSION_TRIES = 10  # admission learns of a new class a moment after it is stored
_NODE_SECONDS, _SETTLE_SECONDS = 120, 10


class Loader:
    def __init__(self, resources: Resources, service: Service, fleet: Fleet) -> None:
        self.turn = asyncio.Lock()  # imports, resets and changes of configuration go one at a time
        self._resources = resources
        self._service = service
        self._fleet = fleet
        self._unseen: dict[str, int] = {}  # by plural: the version of our last write
        self._new_nodes: set[str] = set()
        self._last_bound_pod = 0  # the version of our last write to one

    @contextmanager
    def holding(self) -> Iterator[None]:
        self._fleet.holds += 1
        try:
            with self._service.holding():
                yield
        finally:
            self._fleet.holds -= 1
            self._fleet.wake()

    async def load(self, manifests: Iterable[Manifest], *, strict: bool = True) -> list[str]:
        """Merges them in, and returns a complaint for each that was refused."""
        problems: list[str] = []
        wanted = sorted((each for each in manifests if not is_left_out(each)), key=_stage)
        has_groups = any(each.get("apiVersion") == POD_GROUP.api_version for each in wanted)
        if has_groups and POD_GROUP.key in self._service.core.cluster.missing:
            wanted.insert(0, open_crd(POD_GROUP.name, POD_GROUP.api_version))

        async def put(manifest: Manifest) -> None:
            try:
                await self.put(manifest, strict=strict)
            except BerthError as error:
                problems.append(f"{title(manifest)}: {error}")

        with self.holding():
            for (stage, is_pending), batch in groupby(wanted, _stage):
                # Pending pods go one by one, since their order is that of the queue.
                await for_each(batch, put, 1 if is_pending else AT_ONCE)
                # For new kinds to be served, and admission to know of classes.
                if stage <= _ORDER.index("RuntimeClass"):
                    await asyncio.sleep(0.05 if stage else 1)
            await self.seen()
            await self.kubelets_have_seen()
        return problems

    async def put(self, given: Manifest, *, strict: bool = True) -> None:
        """`strict` refuses unknown fields, unless another API server has stored the object."""
        kind = await self._resources.kind_of(given)
        try:
            manifest = portable(given)
            meta, status = manifest["metadata"], dict(manifest.get("status") or {})
            meta |= {"namespace": meta.get("namespace") or "default"}
            if not kind.namespaced:
                del meta["namespace"]
            if kind.name == "PersistentVolume" and (claimed := manifest.get("spec", {}).get("claimRef")):
                await self._point_at_our_claim(claimed, status.get("phase") == "Bound")
        except (AttributeError, TypeError, ValueError) as error:
            raise BerthError(f"a field has the wrong type: {error}") from None
        stored = await self._store(kind, manifest, strict=strict and "uid" not in given["metadata"])
        status = _status_to_keep(kind, status, stored)
        if any(stored.get("status", {}).get(key) != value for key, value in status.items()):
            path = path_of(kind, meta.get("namespace", ""), stored["metadata"]["name"])
            stored = await self._resources.call("PATCH", f"{path}/status", MergePatch(status=status))
        if kind.name == "Pod" and stored["spec"].get("nodeName"):
            self._last_bound_pod = max(self._last_bound_pod, int(stored["metadata"]["resourceVersion"]))
        if kind.name == "Node":
            self._new_nodes.add(stored["metadata"]["name"])
        if kind.name != "Pod" or stored["status"].get("phase") != "Succeeded":  # which the scheduler does not watch
            self.wrote(kind, stored["metadata"]["resourceVersion"])

    async def _store(self, kind: Kind, manifest: Manifest, *, strict: bool) -> Manifest:
        """Makes whatever it lacks to be admitted."""
        namespace = manifest["metadata"].get("namespace")
        for attempt in range(_ADMISSION_TRIES):
            try:
                return await self._resources.apply(kind, manifest, strict=strict)
            except ApiError as error:
                lacking: Manifest | None = None
                if (error.status, error.about) == (404, namespace):
                    lacking = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
                elif (error.status, kind.name, strict) == (403, "Pod", False):
                    lacking = stand_in(manifest["spec"], str(error).partition(" is forbidden")[2])
                if not lacking:
                    raise
            await self._resources.apply(await self._resources.kind_of(lacking), lacking)
            await asyncio.sleep(0.01 * attempt)
        return await self._resources.apply(kind, manifest, strict=strict)

    def wrote(self, kind: Kind, version: str) -> None:
        if version and kind.name in KINDS:
            self._unseen[kind.plural] = max(self._unseen.get(kind.plural, 0), int(version))

    async def kubelets_have_seen(self) -> None:
        with suppress(TimeoutError):
            await _until(lambda: self._fleet.pods_version >= self._last_bound_pod, _SETTLE_SECONDS)

    async def seen(self) -> None:
        """Waits until the scheduler knows of our writes, and every new node can take pods."""
        nodes, informers = self._service.core.cluster.nodes, self._service.informers()
        unseen, self._unseen = self._unseen, {}
        with suppress(TimeoutError):
            await _until(
                lambda: all(
                    int(informers[key].version or 0) >= unseen[key] for key in unseen.keys() & informers.keys()
                ),
                _SETTLE_SECONDS,
            )

        def all_ready() -> bool:
            for name in list(self._new_nodes):
                node = nodes.get(name)
                is_tainted = node and any(taint.key in _NOT_READY for taint in node.taints)
                if not node or (node.ready and node.ready.status == "True" and not is_tainted):
                    self._new_nodes.remove(name)
            return not self._new_nodes

        try:
            await _until(all_ready, _NODE_SECONDS)
        except TimeoutError:
            late, self._new_nodes = self._new_nodes, set()
            raise BerthError(f"{len(late)} nodes, such as {min(late)}, did not become Ready") from None

    async def settled(self) -> None:
        """Waits, too, until the scheduler has nothing left to do."""
        await self.seen()
        core = self._service.core
        with suppress(TimeoutError):  # a pod may wait for a volume, or a permit
            await _until(lambda: core.next_due() != 0 and not (core.placements or core.queue.busy), _SETTLE_SECONDS)

    async def _point_at_our_claim(self, reference: Manifest, is_bound: bool) -> None:
        reference.pop("resourceVersion", None)
        if reference.pop("uid", None) or is_bound:
            claim = await self._resources.get(CLAIM, reference.get("namespace", ""), reference.get("name", ""))
            reference |= {"uid": claim["metadata"]["uid"]} if claim else {}


def title(manifest: Manifest) -> str:
    meta = manifest["metadata"]
    parts = meta.get("namespace"), meta.get("name") or meta.get("generateName")
    return f"{manifest['kind']} {'/'.join(filter(None, parts))}"


def _stage(manifest: Manifest) -> tuple[int, bool]:
    kind, spec = manifest["kind"], manifest.get("spec")
    is_late = kind in _LAST or (kind in _RULES_FOR_NEW_PODS and "uid" in manifest["metadata"])
    stage = len(_ORDER) if is_late else _ORDER.index(kind if kind in _ORDER else _OTHERS)
    return stage, kind == "Pod" and not (isinstance(spec, dict) and spec.get("nodeName"))


def _status_to_keep(kind: Kind, status: Manifest, stored: Manifest) -> Manifest:
    """Controllers and kubelets here write the rest."""
    if kind.name == "Node":
        sizes = {"allocatable": status["capacity"]} if "capacity" in status else {}
        return sizes | {key: status[key] for key in ("capacity", "allocatable", "images") if key in status}
    if kind.name == "Pod":
        is_placed = stored["spec"].get("nodeName") and status.get("phase", "Pending") != "Pending"
        return {key: value for key, value in status.items() if key != "qosClass"} if is_placed else {}
    if kind.name == "ResourceClaim" and "allocation" in status:  # its consumers have new UIDs here
        return {"allocation": status["allocation"]}
    return status if kind.name in ("PersistentVolume", "PersistentVolumeClaim", "VolumeAttachment") else {}


async def _until(condition: Callable[[], bool], seconds: float) -> None:
    deadline, pause = time.monotonic() + seconds, 0.001
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        await asyncio.sleep(pause := min(2 * pause, 0.05))
