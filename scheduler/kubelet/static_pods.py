"""Pods from a folder or a URL. Each node runs its own copy, and shows it to the API server as a mirror pod."""

import asyncio
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import aiohttp
import structlog
from msgspec import json

from scheduler.kubelet.api import Api
from scheduler.kubelet.lifecycle import Status
from scheduler.kubelet.nodes import HollowNode
from scheduler.kubelet.pods import Pods
from scheduler.kubelet.settings import Settings
from scheduler.kubelet.workload import MIRROR, workload_of
from scheduler.model.errors import FieldError, InputError
from scheduler.model.kinds import POD
from scheduler.model.objects import Pod
from scheduler.model.spelling import check_near_misses
from scheduler.offline import files
from scheduler.offline.admission import admission_in
from scheduler.offline.defaults import Manifest, fill_in
from scheduler.offline.found import in_text

log = structlog.get_logger()

_MAX_BYTES = 10 * 2**20  # the kubelet's own limit
_HTTP_SECONDS = 10


class StaticPods:
    def __init__(self, settings: Settings, pods: Pods, api: Api | None) -> None:
        self.problems: dict[str, str] = {}  # by file or URL
        self.mirrors: dict[str, Pod] = {}  # those on our nodes, by UID
        self._settings = settings
        self._pods = pods
        self._api = api
        self._manifests: dict[tuple[str, str], list[Manifest]] = {}  # the last good ones, by source and place
        self._wanted: dict[str, Manifest] = {}  # by UID
        self._mirror_uids: dict[str, str] = {}

    def read_files(self) -> None:
        folder = Path(self._settings.manifest_path)
        try:
            paths = (
                sorted(p for p in folder.iterdir() if p.name[0] != "." and p.is_file())
                if not folder.is_file()
                else [folder]
            )
        except OSError as error:
            self._note(str(folder), f"{folder}: {error.strerror}")
            return
        self.problems.pop(str(folder), None)
        names = set(map(str, paths))
        self._manifests = {key: kept for key, kept in self._manifests.items() if key[0] != "file" or key[1] in names}
        for name in sorted(names):
            try:
                if data := files.read(name, _MAX_BYTES):  # a file is empty for a moment while it is saved
                    self._accept("file", name, data)
            except InputError as error:
                self._note(name, str(error))

    async def read_url(self) -> None:
        url = self._settings.manifest_url
        try:
            timeout = aiohttp.ClientTimeout(_HTTP_SECONDS)
            async with aiohttp.request("GET", url, timeout=timeout, raise_for_status=True) as response:
                data = bytearray()
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > _MAX_BYTES:
                        raise InputError(f"--manifest-url: larger than {_MAX_BYTES:,} bytes")
            self._accept("http", "--manifest-url", bytes(data))
        except InputError as error:
            self._note("--manifest-url", str(error))
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:  # whose text may hold the URL's credentials
            self._note("--manifest-url", f"--manifest-url: {getattr(error, 'status', None) or type(error).__name__}")

    async def reconcile(self, nodes: dict[str, HollowNode]) -> None:
        before, self._wanted = self._wanted, {}
        for (source, _), manifests in self._manifests.items():
            for manifest in (_on_node(each, name, source) for each in manifests for name in nodes):
                self._wanted[manifest["metadata"]["annotations"][MIRROR]] = manifest
        for uid in before.keys() - self._wanted.keys():
            self._pods.drop(uid)
            self._mirror_uids.pop(uid, None)
        for uid, manifest in self._wanted.items():
            if uid not in self._pods.held:
                raw = json.encode(manifest | {"metadata": manifest["metadata"] | {"uid": uid}})
                pod, source = POD.read(raw)[0], manifest["metadata"]["annotations"]["kubernetes.io/config.source"]
                assert isinstance(pod, Pod)
                self._pods.take(
                    workload_of(pod, raw, source), nodes[pod.node_name], partial(self._publish, uid), _nothing
                )
        if self._api:
            await self._mirror(self._api, nodes)

    async def _mirror(self, api: Api, nodes: dict[str, HollowNode]) -> None:
        shown = {}
        for mirror in list(self.mirrors.values()):
            if mirror.annotations[MIRROR] in self._wanted and not mirror.terminating:
                shown[mirror.annotations[MIRROR]] = mirror.uid
            else:
                await api.tell("DELETE", mirror.path, {"gracePeriodSeconds": 0, "preconditions": {"uid": mirror.uid}})

        async def show(uid: str, manifest: Manifest) -> None:
            meta, node = manifest["metadata"], nodes.get(manifest["spec"]["nodeName"])
            if uid not in shown and node:
                owner = {
                    "apiVersion": "v1",
                    "kind": "Node",
                    "name": node.node.name,
                    "uid": node.node.uid,
                    "controller": True,
                }
                body = manifest | {"metadata": meta | {"ownerReferences": [owner]}}
                body["spec"] = {
                    key: value for key, value in body["spec"].items() if key not in ("priority", "preemptionPolicy")
                }
                if created := await api.tell("POST", POD.path_in(meta["namespace"]), body):
                    shown[uid] = created["metadata"]["uid"]
            if uid in shown and uid in self._pods.held and self._mirror_uids.get(uid) != shown[uid]:
                self._mirror_uids[uid] = shown[uid]
                await self._publish(uid, self._pods.held[uid].current_status)

        await asyncio.gather(*(show(uid, manifest) for uid, manifest in self._wanted.items()))

    async def _publish(self, uid: str, status: Status) -> None:
        if self._api and uid in self._mirror_uids and uid in self._pods.held:
            patch = {"metadata": {"uid": self._mirror_uids[uid]}, "status": status}
            await self._api.tell("PATCH", f"{self._pods.held[uid].workload.pod.path}/status", patch)

    def _accept(self, source: str, place: str, data: bytes) -> None:
        problems: list[str] = []
        manifests = []
        for each in in_text(data, place, problems):
            try:
                if each.kind != "Pod" or not each.identity.name:
                    raise FieldError("", "only a Pod with a name can be static")
                manifest = each.manifest()
                manifest["metadata"].setdefault("namespace", "default")
                check_near_misses(manifest, POD.decoder.type)
                pod: Any = POD.read(json.encode(manifest))[0]
                workload_of(pod, json.encode(manifest))
                fill_in("Pod", manifest, admission_in((), problems))
                manifests.append(manifest)
            except (FieldError, ValueError, TypeError, AttributeError) as error:
                problems.append(f"{place}: {each.kind} {each.identity.name}: {error}")
        if problems:
            raise InputError(problems[0])
        self._manifests[source, place] = manifests
        self.problems.pop(place, None)

    def _note(self, place: str, problem: str) -> None:
        if self.problems.get(place) != problem:
            log.warning("static_pods_unreadable", error=problem)
        self.problems[place] = problem


def _on_node(manifest: Manifest, node_name: str, source: str) -> Manifest:
    """Its UID is a hash, so a changed manifest is another pod."""
    uid = sha256(json.encode([manifest, node_name, source], order="sorted")).hexdigest()[:32]
    meta = manifest["metadata"]
    marks = {MIRROR: uid, "kubernetes.io/config.hash": uid, "kubernetes.io/config.source": source}
    metadata = {"name": f"{meta['name']}-{node_name}", "namespace": meta["namespace"], "labels": meta.get("labels", {})}
    metadata["annotations"] = meta.get("annotations", {}) | marks
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": manifest["spec"] | {"nodeName": node_name}}


async def _nothing() -> None:
    pass
