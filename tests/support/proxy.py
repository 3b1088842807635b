"""A loopback proxy in front of the real API server, which a test can make fail."""

import asyncio
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web


@dataclass
class Fault:
    """What happens to requests whose method and path contain `match`, until `times` runs out."""

    match: str
    times: int = 1
    applied: bool = False  # whether the server gets the request first
    status: int | None = None  # None resets the connection
    reply: dict | None = None  # the body with that status
    retry_after: int = 0
    hold: threading.Event | None = None  # or the request only waits for this


class Proxy:
    def __init__(self, plane, port):
        self.kubeconfig = plane.write_kubeconfig(f"proxy-{port}", plane.token, server=f"http://127.0.0.1:{port}")
        self.faults = []
        self.requests = []
        self.answered = []
        self.blind = False  # watches stay open and deliver nothing: all, or the one at this path
        self._plane = plane
        self._tls = ssl.create_default_context(cafile=plane.ca_file)
        self._watches = set()

    def count(self, text):
        return sum(text in request for request in self.requests)

    def cut_watches(self):
        for transport in list(self._watches):
            self.loop.call_soon_threadsafe(transport.abort)

    async def handle(self, request):
        line, body = f"{request.method} {request.path_qs}", await request.read()
        self.requests.append(line)
        fault = next((fault for fault in self.faults if fault.times and fault.match in line), None)
        if fault:
            fault.times -= 1
            if not fault.hold:
                if fault.applied:
                    (await self._forward(request, body)).close()
                if fault.status is None:
                    request.transport.abort()
                if fault.status == 200:
                    return web.Response()
                headers = {"Retry-After": str(fault.retry_after)} if fault.retry_after else {}
                return web.json_response(
                    fault.reply or {"message": "injected"}, status=fault.status or 500, headers=headers
                )
            while not fault.hold.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        async with await self._forward(request, body) as upstream:
            self.answered.append(line)
            response = web.StreamResponse(status=upstream.status, headers={"Content-Type": upstream.content_type})
            if is_watch := "watch" in request.query:
                self._watches.add(request.transport)
            with suppress(ConnectionError):
                await response.prepare(request)
                async for chunk in upstream.content.iter_any():
                    if not (is_watch and self.blind in (True, request.path)):
                        await response.write(chunk)
            return response

    async def _forward(self, request, body):
        headers = {key: request.headers[key] for key in ("Authorization", "Content-Type") if key in request.headers}
        url = self._plane.server + request.raw_path
        return await self.session.request(request.method, url, data=body or None, headers=headers, ssl=self._tls)

    async def start(self, listener):
        self.loop = asyncio.get_running_loop()
        self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        self.runner = web.ServerRunner(web.Server(self.handle, handler_cancellation=True), shutdown_timeout=0.05)
        await self.runner.setup()
        await web.SockSite(self.runner, listener).start()

    async def stop(self):
        await self.runner.cleanup()
        await self.session.close()


@contextmanager
def proxy_to(plane):
    listener = socket.create_server(("127.0.0.1", 0))
    proxy, loop = Proxy(plane, listener.getsockname()[1]), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    asyncio.run_coroutine_threadsafe(proxy.start(listener), loop).result()
    try:
        yield proxy
    finally:
        asyncio.run_coroutine_threadsafe(proxy.stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
