"""kube-scheduler's extender protocol. Requests have Go's capitalised keys; replies may have keys in any case."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

import aiohttp
from msgspec import DecodeError, Raw, convert, json

from scheduler.framework.extenders import ExtenderConfig, Verdict, Veto
from scheduler.framework.victims import Candidate
from scheduler.model import wire
from scheduler.model.objects import Pod
from scheduler.remote.transport import ExtenderError, Transport

T = TypeVar("T")

_POINTS_PER_SCORE = 10  # an extender scores to 10, and a plugin to 100
_MOST_POINTS = 2**50  # scores are not limited by the protocol, and their sum must fit in 64 bits
_MOST_QUOTED = 300


class Originals(Protocol):
    """Objects as the API server has them, since an extender may read any field."""

    def node(self, name: str) -> Raw | None: ...
    async def pod(self, pod: Pod) -> Raw: ...


class Extenders:
    """Every method raises `ExtenderError`, which names the extender, unless that one is ignorable."""

    def __init__(
        self,
        transports: Mapping[ExtenderConfig, Transport],
        session: aiohttp.ClientSession,
        originals: Originals,
        record: Callable[[ExtenderConfig, str, float, ExtenderError | None], None],
    ) -> None:
        self._transports = transports
        self._session = session
        self._originals = originals
        self._record = record

    async def judge(self, pod: Pod, extenders: Sequence[ExtenderConfig], names: list[str]) -> Verdict:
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
                    points[name] = max(-_MOST_POINTS, min(points.get(name, 0) + score, _MOST_POINTS))
        return Verdict(names, reasons, points)

    async def _prioritize(self, extender: ExtenderConfig, pod: Raw, names: list[str]) -> list[tuple[str, int]]:
        with suppress(ExtenderError):  # only a preference is lost
            scores = await self._call(extender, "prioritize", self._about_nodes(extender, pod, names), _scores)
            return [(host, score * extender.weight * _POINTS_PER_SCORE) for host, score in scores or () if score]
        return []

    async def vet(self, pod: Pod, extenders: Sequence[ExtenderConfig], candidates: Sequence[Candidate]) -> Veto:
        original = await self._originals.pod(pod)
        evictable = {each.node_name: {other.uid: other for other in each.evictable} for each in candidates}
        veto: Veto = {each.node_name: ([victim.uid for victim in each.victims], each.violations) for each in candidates}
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
        return await self._call(extender, "bind", request, _fields) is not None

    def _about_nodes(self, extender: ExtenderConfig, pod: Raw, names: list[str]) -> object:
        if extender.node_cache_capable:
            return {"Pod": pod, "Nodes": None, "NodeNames": names}
        items = [node for name in names if (node := self._originals.node(name))]
        return {"Pod": pod, "Nodes": {"metadata": {}, "items": items}, "NodeNames": None}

    async def _call(self, extender: ExtenderConfig, call: str, request: object, read: Callable[[bytes], T]) -> T | None:
        clock = asyncio.get_running_loop().time
        started, verb = clock(), getattr(extender, f"{call}_verb")
        try:
            answer = read(await self._transports[extender].post(self._session, verb, json.encode(request)))
        except (ExtenderError, DecodeError, RecursionError) as cause:
            problem = cause if isinstance(cause, ExtenderError) else f"its reply is malformed: {cause}"
            error = ExtenderError(f"extender {extender.url_prefix} failed to {call}: {str(problem)[:_MOST_QUOTED]}")
            self._record(extender, call, clock() - started, error)
            if extender.ignorable:
                return None
            raise error from None
        self._record(extender, call, clock() - started, None)
        return answer


def _folded(fields: Mapping[str, T] | None) -> dict[str, T]:
    return {key.lower(): value for key, value in (fields or {}).items()}


def _fields(reply: bytes | Raw) -> Callable[[str, Any], Any]:
    """Gives a function that decodes one field of the reply. Raises if the reply reports an error."""
    fields = _folded(json.decode(reply, type=dict[str, Raw] | None))

    def field(name: str, shape: Any) -> Any:
        return json.decode(fields.get(name, b"null"), type=shape | None)

    if error := field("error", str):
        raise ExtenderError(error)
    return field


def _survivors(extender: ExtenderConfig, offered: list[str], reply: bytes) -> tuple[list[str], dict[str, str]]:
    field = _fields(reply)
    names = field("nodenames", list[str]) if extender.node_cache_capable else None
    if names is None:
        items = _folded(field("nodes", dict[str, Raw])).get("items", b"null")
        names = [node.metadata.name for node in json.decode(items, type=list[wire.Object] | None) or ()]
    if names != offered and (strangers := set(names).difference(offered)):
        raise ExtenderError(f"it kept the node {min(strangers)!r}, which it was not offered")
    reasons = (field("failednodes", dict[str, str]) or {}) | (field("failedandunresolvablenodes", dict[str, str]) or {})
    return names, {name: reason[:_MOST_QUOTED] for name, reason in reasons.items()}


def _scores(reply: bytes) -> list[tuple[str, int]]:
    entries = map(_folded, json.decode(reply, type=list[dict[str, Any]] | None) or ())
    return convert([(each.get("host", ""), each.get("score", 0)) for each in entries], list[tuple[str, int]])


def _veto(extender: ExtenderConfig, evictable: Mapping[str, Mapping[str, Pod]], reply: bytes) -> Veto:
    veto = {}
    for name, raw in (_fields(reply)("nodenametometavictims", dict[str, Raw]) or {}).items():
        field = _fields(raw)
        uids = list(dict.fromkeys(_folded(each).get("uid", "") for each in field("pods", list[dict[str, str]]) or ()))
        if name not in evictable:
            raise ExtenderError(f"it chose the node {name!r}, which it was not offered")
        if strangers := set(uids).difference(evictable[name]):
            raise ExtenderError(
                f"it chose the victim {min(strangers)!r}, which is not a pod on {name} that may be evicted"
            )
        if uids:
            veto[name] = uids, field("numpdbviolations", int) or 0
        elif not extender.ignorable:
            raise ExtenderError(f"it chose no victim on {name}")
    return veto
