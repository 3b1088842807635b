"""`/metrics` and the probes. They share the scheduling loop's thread, so a stuck loop fails its liveness probe."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from scheduler.model.errors import BerthError


def probes(registry: CollectorRegistry, ready: Callable[[], bool]) -> list[web.RouteDef]:
    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        families = list(registry.collect())  # here, where the state is; writing thousands of lines can go elsewhere
        body = await asyncio.to_thread(encode, SimpleNamespace(collect=lambda: families))
        return web.Response(body=body, headers={"Content-Type": content_type})

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def synced(_: web.Request) -> web.Response:
        return (
            web.Response(text="ok")
            if ready()
            else web.Response(status=503, text="not synced, or a standby that must not get agents' calls")
        )

    routes = {"/metrics": metrics, "/healthz": alive, "/livez": alive, "/readyz": synced}
    return [web.get(path, handler) for path, handler in routes.items()]


def runner_of(routes: list[web.RouteDef]) -> web.BaseRunner:
    app = web.Application()
    app.add_routes(routes)
    return web.AppRunner(app, access_log=None, shutdown_timeout=1)


@asynccontextmanager
async def listening(
    runner: web.BaseRunner, host: str, port: int, setting: str, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls, backlog=1024).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise BerthError(
                f"cannot listen on {host}:{port}: {cause}; choose another address with {setting}"
            ) from None
        yield
    finally:
        await runner.cleanup()
