"""A KubeAdmiral scheduler webhook: python server.py [PORT]

It keeps pods off nodes labelled example.com/draining, prefers free memory, and selects from the best three.
"""

import sys

from aiohttp import web
from kubernetes.utils import parse_quantity

routes = web.RouteTableDef()


@routes.post("/filter")
async def filter_node(request: web.Request) -> web.Response:
    node = (await request.json())["cluster"]
    return web.json_response({"selected": "example.com/draining" not in node["metadata"].get("labels", {})})


@routes.post("/score")
async def score_node(request: web.Request) -> web.Response:
    available = (await request.json())["cluster"]["status"]["resources"]["available"]
    return web.json_response({"score": int(parse_quantity(available.get("memory", 0)))})


@routes.post("/select")
async def select_nodes(request: web.Request) -> web.Response:
    best_first = (await request.json())["clusterScores"]
    return web.json_response({"selectedClusterNames": [each["cluster"]["metadata"]["name"] for each in best_first[:3]]})


if __name__ == "__main__":
    app = web.Application(client_max_size=256 * 2**20)  # select gets every feasible node
    app.add_routes(routes)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8080, access_log=None)
