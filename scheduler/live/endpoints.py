"""`/metrics` and the probes. They share the scheduling loop's thread, so a stuck loop fails its liveness probe."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from scheduler.model.errors import BerthError


@asynccontextmanager
async def serving(host: str, port: int, registry: CollectorRegistry, ready: Callable[[], bool]) -> AsyncIterator[None]:
    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(registry), headers={"Content-Type": content_type})

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def synced(_: web.Request) -> web.Response:
        return web.Response(text="ok") if ready() else web.Response(status=503, text="the caches have not synced")

    app = web.Application()
    routes = {"/metrics": metrics, "/healthz": alive, "/livez": alive, "/readyz": synced}
    app.add_routes(web.get(path, handler) for path, handler in routes.items())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise BerthError(f"cannot listen on {host}:{port}: {cause}; choose another address with --listen") from None
        yield
    finally:
        await runner.cleanup()
