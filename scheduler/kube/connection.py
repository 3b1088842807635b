"""One kept-alive HTTP/1.1 connection to the API server, parsed by llhttp.

aiohttp's client spends as much CPU on a binding as deciding it does. What this leaves out (redirects, cookies,
compression) the API does not need.
"""

import asyncio
import logging
import random
import re
import socket
import ssl
import struct
import time
from base64 import b64encode
from collections.abc import Awaitable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser
from yarl import URL

from scheduler.kube.credentials import Credentials

server_log = logging.getLogger("kube-apiserver")  # one-shot commands leave structlog writing to standard output

_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 90  # the server ends a request after 60, and we ask it to end a watch before this
_IDLE_SECONDS = 50  # load balancers commonly drop a silent connection after 60
_READ_BYTES = 2**20  # ahead of a slow reader
_NO_LINGER = struct.pack("ii", 1, 0)
# So that a watch whose peer has vanished fails after 11 s. macOS has another name for the first.
_KEEP_ALIVE = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, getattr(socket, "TCP_KEEPALIVE", 0) or socket.TCP_KEEPIDLE, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 2),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
]


def watch_seconds() -> int:
    """A kind that does not change gets no bookmarks, so only the watch's end shows that the server is still there."""
    return int(_SILENCE_SECONDS * random.uniform(0.6, 0.9))


@lru_cache(maxsize=256)
def _warn_once(header: bytes) -> None:
    """Of a deprecated API, an unknown field, or an admission policy. Codes other than 299 come from caches."""
    for text in re.findall(r'299 \S+ "((?:[^"\\]|\\.)*)"', header.decode(errors="replace")):
        server_log.warning("the API server warns: %s", re.sub(r"\\(.)", r"\1", text))


class Connection(asyncio.Protocol):
    """Every failure is an `OSError`."""

    _transport: asyncio.Transport
    _tcp: asyncio.Transport  # beneath any TLS, which in uvloop would drop its last bytes if paused itself

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._parser = HttpResponseParser(self)
        self._body: list[bytes] = []
        self._unread = 0  # bytes
        self._framed = False  # otherwise the body ends with the connection
        self._failure: OSError | None = None
        self._news = self._loop.create_future()
        self._waiting_since = self._reusable_until = 0.0
        self._alarm: asyncio.TimerHandle | None = None
        self.status = 0
        self.retry_after = b""
        self.complete = False

    @classmethod
    async def open(cls, credentials: Credentials) -> "Connection":
        server, proxy, loop = credentials.server, credentials.proxy, asyncio.get_running_loop()
        first_hop = proxy or server
        async with asyncio.timeout(_CONNECT_SECONDS):
            tcp, connection = await loop.create_connection(cls, first_hop.raw_host or "", first_hop.port or 0)
            try:
                for option in _KEEP_ALIVE:
                    tcp.get_extra_info("socket").setsockopt(*option)
                if proxy:
                    await connection._tunnel(proxy, server)
                if server.scheme == "https":
                    await connection._secure(credentials.tls, credentials.server_name or server.raw_host)
            except BaseException:
                tcp.abort()
                raise
        return connection

    async def _secure(self, context: ssl.SSLContext, host: str | None) -> None:
        secured = await self._loop.start_tls(self._transport, self, context, server_hostname=host)
        if secured is None or secured.is_closing():  # a clean close amid the handshake is not raised
            raise ConnectionError("it closed the connection")
        self._transport = secured

    async def _tunnel(self, proxy: URL, server: URL) -> None:
        if proxy.scheme == "https":
            await self._secure(ssl.create_default_context(), proxy.raw_host)
        address = f"{server.host_subcomponent}:{server.port}"
        login = b64encode(f"{proxy.user}:{proxy.password or ''}".encode()).decode()
        authorization = f"Proxy-Authorization: Basic {login}\r\n" if proxy.user else ""
        await self.send(f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n{authorization}\r\n".encode())
        if self.status != 200:
            raise ConnectionError(f"the proxy {proxy.host} answered {self.status}")
        self._parser = HttpResponseParser(self)  # or all that follows would be this reply's body

    @property
    def reusable(self) -> bool:
        return time.monotonic() < self._reusable_until and not (self._failure or self._transport.is_closing())

    def close(self) -> None:
        # After a plain close, the kernel would go on sending a request that we have given up, for minutes.
        if not (self.status or self._transport.is_closing()) and (raw := self._transport.get_extra_info("socket")):
            with suppress(OSError):
                raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
        self._transport.abort()

    async def send(self, request: bytes) -> None:
        """Returns once the reply's status is known."""
        self.status, self.retry_after, self.complete, self._reusable_until = 0, b"", False, 0
        self._framed = False
        if not self._transport.is_closing():
            self._transport.write(request)
        while not self.status:
            await self._more()

    async def read_some(self) -> bytes:
        """The next part of the body, or b"" at its end."""
        while not (self._body or self.complete):
            await self._more()
        return self._take_body()

    async def read_all(self) -> bytes:
        while not self.complete:
            await self._more()
        return self._take_body()

    def _take_body(self) -> bytes:
        body, self._body = b"".join(self._body), []
        self._read_on()
        return body

    def _read_on(self) -> None:
        if self._unread > _READ_BYTES and not self._tcp.is_closing():
            self._tcp.resume_reading()
        self._unread = 0

    def _more(self) -> Awaitable[None]:
        if self._failure:
            raise self._failure
        self._read_on()
        self._news, self._waiting_since = self._loop.create_future(), time.monotonic()
        # One timer serves many requests, since setting one for each would cost as much as parsing its reply.
        self._alarm = self._alarm or self._loop.call_later(_SILENCE_SECONDS, self._check_silence)
        return self._news

    def _check_silence(self) -> None:
        self._alarm, left = None, self._waiting_since + _SILENCE_SECONDS - time.monotonic()
        if left > 0:
            self._alarm = self._loop.call_later(left, self._check_silence)
        elif not self._news.done():
            self._fail(TimeoutError())

    def _fail(self, error: OSError) -> None:
        self._failure = self._failure or error
        self._wake()

    def _wake(self) -> None:
        if not self._news.done():
            self._news.set_result(None)

    # The transport calls these.

    def connection_made(self, transport: Any) -> None:
        self._transport = self._tcp = transport

    def data_received(self, data: bytes) -> None:
        self._unread += len(data)
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self._fail(ConnectionError("its reply is not HTTP"))
        if self._unread > _READ_BYTES and not self._tcp.is_closing():
            self._tcp.pause_reading()
        self._wake()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, error: Exception | None) -> None:
        if self._alarm:
            self._alarm.cancel()
        if self.status and not (self._framed or error or self._failure):
            self.complete = True  # httptools has no way to tell the parser
        self._fail(error if isinstance(error, OSError) else ConnectionError("it closed the connection"))

    # The parser calls these.

    def on_message_begin(self) -> None:
        if self.complete:  # nobody asked, and it must not pass for the reply to another request
            raise ConnectionError

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name in (b"content-length", b"transfer-encoding"):
            self._framed = True
        elif name == b"retry-after":
            self.retry_after = value
        elif name == b"warning":
            _warn_once(value)

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # a 1xx only precedes the reply
            self.status = status

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        self.complete = bool(self.status)
        if self.complete and self._parser.should_keep_alive():
            self._reusable_until = time.monotonic() + _IDLE_SECONDS
