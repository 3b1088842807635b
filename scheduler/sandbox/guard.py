"""Keeps other web sites away from the sandbox's server, and gives every failure the simulator's shape."""

from collections.abc import Awaitable, Callable, Container
from http import HTTPStatus

from aiohttp import web
from msgspec import json

from scheduler.model.errors import BerthError

_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Vary": "Origin",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class HttpError(Exception):
    def __init__(self, status: int, detail: object) -> None:
        super().__init__(str(detail))
        self.status = status


def reply(data: object, status: int = 200) -> web.Response:
    return web.Response(body=json.encode(data), status=status, content_type="application/json")


def guard(app: web.Application, allowed_origins: Container[str]) -> None:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        origin = request.headers.get("Origin")
        try:
            if _host_of(request) not in _LOCAL_HOSTS:  # a name that someone has pointed at this machine
                raise HttpError(403, "use localhost or 127.0.0.1")
            if origin not in (None, f"http://{request.host}") and origin not in allowed_origins:
                raise HttpError(403, "this origin is not allowed; see --allow-origin")
            if request.method == "OPTIONS" and origin:
                wanted = request.headers.get("Access-Control-Request-Headers", "")
                methods = {"Access-Control-Allow-Methods": "GET, POST, PUT, DELETE"}
                return web.Response(status=204, headers=methods | {"Access-Control-Allow-Headers": wanted})
            return await handler(request)
        except (HttpError, web.HTTPException, BerthError) as error:
            status = 500 if isinstance(error, BerthError) else error.status
            return reply({"message": HTTPStatus(status).phrase, "detail": str(error)}, status)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)
        if (origin := request.headers.get("Origin")) and origin in allowed_origins:
            response.headers.update({"Access-Control-Allow-Origin": origin, "Access-Control-Allow-Credentials": "true"})

    app.middlewares.append(check)
    app.on_response_prepare.append(add_headers)


def _host_of(request: web.Request) -> str | None:
    try:
        return request.url.host
    except ValueError:
        return None
