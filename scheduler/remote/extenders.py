"""kube-scheduler's extender protocol. Requests have Go's capitalised keys; replies may have keys in any case."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from msgspec import Raw, convert, json

from scheduler.framework.faults import MOST_QUOTED
from scheduler.framework.remotes import ExtenderConfig, Veto
from scheduler.framework.victims import Candidate
from scheduler.model import wire
from scheduler.model.objects import Pod
from scheduler.remote.replies import bounded, fields_of, folded
from scheduler.remote.transport import Call, RemoteError, Transport

T = TypeVar("T")

POINTS_PER_SCORE = 10  # an extender scores to 10, and a plugin to 100
_NO_REASON = "node(s) were rejected by an extender"


class Originals(Protocol):
    """Objects as the API server has them, since an extender may read any field."""

    def node(self, name: str) -> Raw | None: ...
    async def pod(self, pod: Pod) -> Raw: ...


class Extenders:
    """Every method raises `RemoteError`, which names the extender, unless that one is ignorable."""

    def __init__(self, transport: Transport, originals: Originals) -> None:
        self._transport = transport
        self._originals = originals

    async def judge(
        self, pod: Pod, extenders: Sequence[ExtenderConfig], offered: list[str]
    ) -> tuple[list[str], dict[str, str], dict[str, int]]:
        """The nodes that they keep, the reason for each of the others, and the weighted points."""
        names = offered
        original, reasons = await self._originals.pod(pod), dict[str, str]()
        for extender in extenders:
            if extender.filter_verb and names:
                request = self._about_nodes(extender, original, names)
                answer = await self._call(extender, "filter", request, partial(_survivors, extender, names))
                if answer is not None:
                    names = answer[0]
                    reasons |= answer[1]
        points: dict[str, int] = {}
        if len(names) > 1:
            scorers = [self._prioritize(each, original, names) for each in extenders if each.prioritize_verb]
            for scores in await asyncio.gather(*scorers):
                for name, score in scores:
                    points[name] = bounded(points.get(name, 0) + score)
        dropped = () if names == offered else set(offered).difference(names)
        return names, {name: reasons.get(name) or _NO_REASON for name in dropped}, points

    async def _prioritize(self, extender: ExtenderConfig, pod: Raw, names: list[str]) -> list[tuple[str, int]]:
        with suppress(RemoteError):  # only a preference is lost
            scores = await self._call(extender, "prioritize", self._about_nodes(extender, pod, names), scores_in)
            return [(host, score * extender.weight * POINTS_PER_SCORE) for host, score in scores or () if score]
        return []

    async def vet(
        self, pod: Pod, extenders: Sequence[ExtenderConfig], candidates: Sequence[Candidate], veto: Veto
    ) -> Veto:
        original = await self._originals.pod(pod)
        evictable = {each.node_name: {other.uid: other for other in each.evictable} for each in candidates}
        for extender in extenders:
            offered = {uid: evictable[name][uid] for name, (uids, _) in veto.items() for uid in uids}
            forms: list[Any] = [{"UID": uid} for uid in offered]
            if not extender.node_cache_capable:
                forms = await asyncio.gather(*map(self._originals.pod, offered.values()))
            form_of = dict(zip(offered, forms, strict=True))
            offer = {
                name: {"Pods": [form_of[uid] for uid in uids], "NumPDBViolations": violations}
                for name, (uids, violations) in veto.items()
            }
            key = "NodeNameToMetaVictims" if extender.node_cache_capable else "NodeNameToVictims"
            request = {"Pod": original, "NodeNameToVictims": None, "NodeNameToMetaVictims": None, key: offer}
            answer = await self._call(extender, "preempt", request, partial(_veto, extender, evictable))
            veto = veto if answer is None else answer
            if not veto:
                break
        return veto

    async def bind(self, extender: ExtenderConfig, pod: Pod, node_name: str) -> bool:
        """False if it failed and is ignorable."""
        request = {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": node_name}
        return await self._call(extender, "bind", request, fields_of) is not None

    def _about_nodes(self, extender: ExtenderConfig, pod: Raw, names: list[str]) -> object:
        if extender.node_cache_capable:
            return {"Pod": pod, "Nodes": None, "NodeNames": names}
        items = [node for name in names if (node := self._originals.node(name))]
        return {"Pod": pod, "Nodes": {"metadata": {}, "items": items}, "NodeNames": None}

    async def _call(
        self, extender: ExtenderConfig, stage: str, request: object, read: Callable[[bytes], T]
    ) -> T | None:
        call = Call("extender", extender.url_prefix, stage, extender, getattr(extender, f"{stage}_verb"))
        try:
            return await self._transport.post(call, request, read)
        except RemoteError:
            if extender.ignorable:
                return None
            raise


def _survivors(extender: ExtenderConfig, offered: list[str], reply: bytes) -> tuple[list[str], dict[str, str]]:
    field = fields_of(reply)
    names = field("nodenames", list[str]) if extender.node_cache_capable else None
    if names is None:
        items = folded(field("nodes", dict[str, Raw])).get("items", b"null")
        names = [node.metadata.name for node in json.decode(items, type=list[wire.Object] | None) or ()]
    if names != offered and (strangers := set(names).difference(offered)):
        raise RemoteError(f"it kept the node {min(strangers)!r}, which it was not offered")
    reasons = (field("failednodes", dict[str, str]) or {}) | (field("failedandunresolvablenodes", dict[str, str]) or {})
    return names, {name: reason[:MOST_QUOTED] for name, reason in reasons.items()}


def scores_in(reply: bytes) -> list[tuple[str, int]]:
    entries = map(folded, json.decode(reply, type=list[dict[str, Any]] | None) or ())
    return convert([(each.get("host", ""), each.get("score", 0)) for each in entries], list[tuple[str, int]])


def _veto(extender: ExtenderConfig, evictable: Mapping[str, Mapping[str, Pod]], reply: bytes) -> Veto:
    veto = {}
    for name, raw in (fields_of(reply)("nodenametometavictims", dict[str, Raw]) or {}).items():
        field = fields_of(raw)
        uids = list(dict.fromkeys(folded(each).get("uid", "") for each in field("pods", list[dict[str, str]]) or ()))
        if name not in evictable:
            raise RemoteError(f"it chose the node {name!r}, which it was not offered")
        if strangers := set(uids).difference(evictable[name]):
            raise RemoteError(
                f"it chose the victim {min(strangers)!r}, which is not a pod on {name} that may be evicted"
            )
        if uids:
            veto[name] = uids, field("numpdbviolations", int) or 0
        elif not extender.ignorable:
            raise RemoteError(f"it chose no victim on {name}")
    return veto
