"""The web page's files, and the routes that only it uses."""

from collections.abc import Iterator
from functools import partial
from importlib.resources import files
from itertools import islice

import yaml
from aiohttp import web
from msgspec import json

from scheduler.core.queue import Place
from scheduler.core.scheduler import Core
from scheduler.model import wire
from scheduler.model.calls import MergePatch
from scheduler.model.errors import FieldError, InputError
from scheduler.model.kinds import POD, READ_OFFLINE, Kind
from scheduler.model.objects import RESULT_PREFIX, Node, Pod
from scheduler.model.rules import ZONE_LABEL
from scheduler.offline.defaults import Manifest
from scheduler.offline.found import in_text
from scheduler.sandbox.guard import HttpError, reply
from scheduler.sandbox.parts import Sandbox
from scheduler.sandbox.resources import for_each, path_of
from scheduler.sandbox.results import HISTORY
from scheduler.sandbox.simulator_api import refuse_if_any

_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
_MOST_LISTED = 200
_MOST_REASONS, _MOST_PER_REASON = 20, 30


def routes(sandbox: Sandbox) -> list[web.RouteDef]:
    return [
        web.get("/", _file),
        web.get(r"/{name:[a-z]+\.(?:js|css)}", _file),
        web.get("/page/state", partial(_state, sandbox)),
        web.get("/page/configuration", partial(_configuration, sandbox)),
        web.get("/page/objects/{kind}", partial(_list, sandbox)),
        web.post("/page/objects", partial(_create, sandbox)),
        web.get("/page/objects/{kind}/{name}", partial(_read, sandbox)),
        web.put("/page/objects/{kind}/{name}", partial(_edit, sandbox)),
        web.delete("/page/objects/{kind}/{name}", partial(_delete, sandbox)),
    ]


async def _file(request: web.Request) -> web.Response:
    name = request.match_info.get("name", "index.html")
    file = files("scheduler.sandbox") / "static" / name
    if not file.is_file():
        raise web.HTTPNotFound
    return web.Response(body=file.read_bytes(), content_type=_TYPES[name.rpartition(".")[2]], charset="utf-8")


async def _state(sandbox: Sandbox, request: web.Request) -> web.Response:
    """From the scheduler's cache, and bounded, so that its size does not grow with the pods."""
    core, words = sandbox.service.core, request.query.get("q", "").lower().split()
    table = core.cluster.nodes
    waiting = list(_waiting(core))
    found = [
        pod for pod in (*(pod for pod, _ in waiting), *core.cluster.pods.values()) if words and _matches(pod, words)
    ]
    hosts, keys = {pod.node_name for pod in found}, {pod.key for pod in found}
    nodes = []
    for row, node in enumerate(table.nodes):
        if node:
            sizes = {
                name: [table.requested(row).get(name, 0), node.allocatable.get(name, 0)]
                for name in ("cpu", "memory", "pods")
            }
            is_open = not (node.unschedulable or any(taint.repels(()) for taint in node.taints))
            is_match = not words or node.name in hosts or _matches(node, words)
            nodes.append(
                {"name": node.name, "zone": node.labels.get(ZONE_LABEL, ""), "open": is_open, "match": is_match} | sizes
            )
    groups: dict[str, list[Pod]] = {}
    for pod, reason in waiting:
        if not words or pod.key in keys:
            groups.setdefault(reason, []).append(pod)
    commonest = sorted(groups.items(), key=lambda group: -len(group[1]))[:_MOST_REASONS]
    return reply(
        {
            "nodes": nodes,
            "placed": len(core.cluster.pods),
            "pending": len(waiting),
            "reasons": [
                {"message": text, "count": len(pods), "pods": list(map(_brief, pods[:_MOST_PER_REASON]))}
                for text, pods in commonest
            ],
            "found": list(islice((_brief(pod) for pod in found if pod.node_name), _MOST_LISTED)),
        }
    )


def _waiting(core: Core) -> Iterator[tuple[Pod, str]]:
    for uid, entry in core.queue.entries.items():
        if uid not in core.placements:
            told = entry.pod.condition.message if entry.pod.condition else "In the queue"
            yield entry.pod, entry.gate if entry.place is Place.GATED else told
    for pod in core.foreign.values():
        yield pod, f"No profile serves the schedulerName {pod.spec.scheduler_name}."


def _matches(subject: Pod | Node, words: list[str]) -> bool:
    name = subject.key if isinstance(subject, Pod) else subject.name
    text = " ".join([name, *map("=".join, subject.labels.items())]).lower()
    return all(word in text for word in words)


def _brief(pod: Pod) -> dict[str, str]:
    return {"namespace": pod.namespace, "name": pod.name, "node": pod.node_name}


async def _configuration(sandbox: Sandbox, _: web.Request) -> web.Response:
    editable = {key: value for key, value in sandbox.configuration.document.items() if key in ("profiles", "extenders")}
    return reply({"yaml": _yaml(editable)})


def _named(request: web.Request) -> tuple[Kind, str, str]:
    kind = READ_OFFLINE.get(request.match_info["kind"])
    if kind is None:
        raise web.HTTPNotFound
    return kind, request.query.get("namespace", ""), request.match_info.get("name", "")


async def _existing(sandbox: Sandbox, request: web.Request) -> Manifest:
    found = await sandbox.resources.get(*_named(request))
    if found is None:
        raise HttpError(404, "it has been deleted")
    return found


async def _list(sandbox: Sandbox, request: web.Request) -> web.Response:
    names = []
    async for raw in sandbox.resources.items(_named(request)[0]):
        meta = json.decode(raw, type=wire.Object).metadata
        names.append({"namespace": meta.namespace, "name": meta.name})
        if len(names) > _MOST_LISTED:
            break
    return reply({"objects": names[:_MOST_LISTED], "more": len(names) > _MOST_LISTED})


async def _read(sandbox: Sandbox, request: web.Request) -> web.Response:
    found, table = await _existing(sandbox, request), sandbox.service.core.cluster.nodes
    meta = found["metadata"]
    meta.pop("managedFields", None)
    history = meta.get("annotations", {}).get(HISTORY, "[]")
    meta["annotations"] = {
        key: value for key, value in meta.get("annotations", {}).items() if not key.startswith(RESULT_PREFIX)
    }
    pods = [pod for row in table.rows_of([meta["name"]]) for pod in table.pods(row)] if found["kind"] == "Node" else []
    return reply({"object": found, "yaml": _yaml(found), "history": history, "pods": list(map(_brief, pods))})


async def _manifests(request: web.Request) -> list[Manifest]:
    problems: list[str] = []
    try:
        manifests = [each.manifest() for each in in_text(await request.read(), "the text", problems)]
    except (InputError, FieldError) as error:
        raise HttpError(400, error) from None
    refuse_if_any(problems if manifests or problems else ["the text holds no object"], 400)
    return manifests


async def _create(sandbox: Sandbox, request: web.Request) -> web.Response:
    manifests = await _manifests(request)
    async with sandbox.loader.turn:
        refuse_if_any(await sandbox.loader.load(manifests), 400)
    return web.Response(status=204)


async def _edit(sandbox: Sandbox, request: web.Request) -> web.Response:
    """The whole object is replaced, so that a deleted line takes effect; only the results stay."""
    edited, current, path = (await _manifests(request))[0], await _existing(sandbox, request), path_of(*_named(request))
    meta, marks = edited["metadata"], current["metadata"].get("annotations", {})
    if not isinstance(meta.setdefault("annotations", {}), dict):
        raise HttpError(400, "metadata.annotations: must be a map")
    meta["annotations"] |= {key: value for key, value in marks.items() if key.startswith(RESULT_PREFIX)}
    meta["resourceVersion"] = current["metadata"]["resourceVersion"]
    await sandbox.resources.call("PUT", f"{path}?fieldValidation=Strict", edited)
    if current["kind"] == "Node" and isinstance(status := edited.get("status"), dict):
        sizes = {
            key: dict.fromkeys(current["status"].get(key, ())) | status[key]
            for key in ("capacity", "allocatable")
            if isinstance(status.get(key), dict)
        }
        await sandbox.resources.call("PATCH", f"{path}/status", MergePatch(status=sizes))
    return web.Response(status=204)


async def _delete(sandbox: Sandbox, request: web.Request) -> web.Response:
    (kind, namespace, name), table = _named(request), sandbox.service.core.cluster.nodes
    pods = [pod for row in table.rows_of([name]) for pod in table.pods(row)] if kind.name == "Node" else []
    await sandbox.resources.delete(kind, namespace, name)
    await for_each(pods, lambda pod: sandbox.resources.delete(POD, pod.namespace, pod.name))
    return web.Response(status=204)


def _yaml(document: object) -> str:
    return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)
