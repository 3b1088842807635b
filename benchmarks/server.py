"""The benchmarks' extenders and webhook, as a process of their own."""

import sys
from collections.abc import Callable
from typing import Any

import uvloop
from aiohttp import web
from msgspec import Raw, json

from benchmarks.price_rule import merit, objection
from benchmarks.workloads import WORKLOADS

# What an extender that caches nodes would know. It is the fastest kind, since only names are sent.
LABELS = {each["metadata"]["name"]: each["metadata"]["labels"] for each in WORKLOADS["plugin"].nodes()}


def extender_filter(request: Any) -> object:
    failed = {name: reason for name in request["NodeNames"] if (reason := objection(LABELS[name]))}
    return {"NodeNames": [name for name in request["NodeNames"] if name not in failed], "FailedNodes": failed}


def extender_prioritize(request: Any) -> object:
    app = request["Pod"]["metadata"]["labels"]["app"]
    return [{"Host": name, "Score": merit(app, LABELS[name]) // 10} for name in request["NodeNames"]]


def webhook_filter(request: Any) -> object:
    return {"selected": objection(request["cluster"]["metadata"]["labels"]) is None}


def webhook_score(request: Any) -> object:
    return {"score": merit(request["schedulingUnit"]["labels"]["app"], request["cluster"]["metadata"]["labels"])}


def route(path: str, answer: Callable[[Any], object], shape: Any = Any) -> web.RouteDef:
    async def handle(request: web.Request) -> web.Response:
        body = json.encode(answer(json.decode(await request.read(), type=shape)))
        return web.Response(body=body, content_type="application/json")

    return web.post(path, handle)


if __name__ == "__main__":
    app = web.Application()
    app.add_routes(
        [
            route("/keep-all", lambda request: {"NodeNames": request["NodeNames"]}, dict[str, Raw]),
            route("/extender/filter", extender_filter),
            route("/extender/prioritize", extender_prioritize),
            route("/webhook/filter", webhook_filter),
            route("/webhook/score", webhook_score),
        ]
    )
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=uvloop.new_event_loop())
