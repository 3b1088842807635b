"""kube-scheduler-simulator's HTTP API."""

import asyncio
from functools import partial
from typing import Any

from aiohttp import web
from msgspec import DecodeError, Raw, json

from scheduler.model.documents import one_object
from scheduler.model.errors import BerthError, FieldError, InputError
from scheduler.model.kinds import KINDS, READ_OFFLINE
from scheduler.offline.defaults import Manifest
from scheduler.offline.found import EXPORTED, objects_in
from scheduler.remote.transport import Call, RemoteError
from scheduler.sandbox import watch_stream
from scheduler.sandbox.copies import is_built_in
from scheduler.sandbox.extender_proxy import as_shown
from scheduler.sandbox.guard import HttpError, reply
from scheduler.sandbox.parts import Sandbox

_MOST_PROBLEMS = 5


def routes(sandbox: Sandbox) -> list[web.RouteDef]:
    return [
        web.get("/api/v1/schedulerconfiguration", partial(_get_configuration, sandbox)),
        web.post("/api/v1/schedulerconfiguration", partial(_set_configuration, sandbox)),
        web.put("/api/v1/reset", partial(_reset, sandbox)),
        web.get("/api/v1/export", partial(_export, sandbox)),
        web.post("/api/v1/import", partial(_import, sandbox)),
        web.get("/api/v1/listwatchresources", partial(watch_stream.stream, sandbox.resources.client)),
        web.post("/api/v1/extender/{stage:filter|prioritize|preempt|bind}/{id}", partial(_proxy, sandbox)),
    ]


async def document_in(request: web.Request, status: int) -> Manifest:
    """JSON or YAML."""
    try:
        return await asyncio.to_thread(one_object, await request.read(), "object")
    except (InputError, DecodeError, RecursionError) as error:
        raise HttpError(status, error) from None


def refuse_if_any(problems: list[str], status: int) -> None:
    if problems:
        more = f"\nand {len(problems) - _MOST_PROBLEMS:,} more" if problems[_MOST_PROBLEMS:] else ""
        raise HttpError(status, "\n".join(problems[:_MOST_PROBLEMS]) + more)


async def _get_configuration(sandbox: Sandbox, _: web.Request) -> web.Response:
    return reply(sandbox.configuration.document)


async def _set_configuration(sandbox: Sandbox, request: web.Request) -> web.Response:
    given = await document_in(request, 500)
    async with sandbox.loader.turn:
        await sandbox.configuration.adopt(
            sandbox.configuration.with_profiles_of(given, strict="strict" in request.query)
        )
    return web.Response(status=202)


async def _reset(sandbox: Sandbox, _: web.Request) -> web.Response:
    await sandbox.reset()
    return web.Response(status=202)


async def _export(sandbox: Sandbox, _: web.Request) -> web.Response:
    export: dict[str, Any] = {"schedulerConfig": sandbox.configuration.document}
    for key, kind in EXPORTED.items():
        items = [raw async for raw in sandbox.resources.items(READ_OFFLINE[kind])]
        has_built_ins = kind in ("Namespace", "PriorityClass")
        export[key] = [
            raw for raw in items if not (has_built_ins and is_built_in(kind, json.decode(raw)["metadata"]["name"]))
        ]
    return reply(export)


async def _import(sandbox: Sandbox, request: web.Request) -> web.Response:
    fields = {key.lower(): value for key, value in (await document_in(request, 400)).items()}
    problems, manifests, config = list[str](), list[Manifest](), fields.get("schedulerconfig")
    for key, kind in (*EXPORTED.items(), ("items", "")):  # the last for a snapshot, or kubectl's list
        if not isinstance(items := fields.get(key.lower(), []), list):
            raise HttpError(400, f"{key}: must be a list")
        for index, item in enumerate(items):
            for each in objects_in(Raw(json.encode(item)), "the body", f"{key}[{index}]", kind, problems):
                try:
                    manifests.append(each.manifest())
                    if each.kind in KINDS:
                        KINDS[each.kind].read(each.raw)
                except FieldError as error:
                    problems.append(f"{key}[{index}]: {error}")
    refuse_if_any(problems + ([] if isinstance(config, dict | None) else ["schedulerConfig: must be an object"]), 400)
    async with sandbox.loader.turn:
        with sandbox.loader.holding():
            if config is not None:
                await sandbox.configuration.adopt(sandbox.configuration.whole(config))
            refuse_if_any(await sandbox.loader.load(manifests, strict=False), 500)
    return web.Response()


async def _proxy(sandbox: Sandbox, request: web.Request) -> web.Response:
    stage, extenders = request.match_info["stage"], sandbox.service.config.extenders
    try:
        index = int(request.match_info["id"])
        body = json.decode(await request.read(), type=dict[str, Raw])
    except (ValueError, RecursionError) as error:
        raise HttpError(400, error) from None
    if not 0 <= index < len(extenders):
        raise HttpError(404, f"there are {len(extenders)} extenders")
    extender = extenders[index]
    if not (verb := getattr(extender, f"{stage}_verb")):
        raise BerthError(f"extender {extender.url_prefix} has no {stage}Verb")
    try:
        call = Call("extender", extender.url_prefix, stage, extender, verb)
        return reply(await sandbox.service.consulter.transport.post(call, body, partial(as_shown, extender, stage)))
    except RemoteError as error:
        raise HttpError(500, error) from None
