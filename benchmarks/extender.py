"""A trivial extender, as a process of its own: its filter keeps every node."""

import sys

import uvloop
from aiohttp import web
from msgspec import Raw, json


async def keep_all(request: web.Request) -> web.Response:
    names = json.decode(await request.read(), type=dict[str, Raw])["NodeNames"]
    return web.Response(body=json.encode({"NodeNames": names}), content_type="application/json")


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/filter", keep_all)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=uvloop.new_event_loop())
