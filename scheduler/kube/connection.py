"""One kept-alive HTTP/1.1 connection to the API server, parsed by llhttp.

aiohttp's client spends as much CPU on a binding as deciding it does. What this leaves out (redirects, cookies,
compression) the API does not need.
"""

import asyncio
import logging
import random
import re
import socket
import struct
import time
from base64 import b64encode
from contextlib import suppress
from functools import lru_cache

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser
from yarl import URL

from scheduler.kube.credentials import Credentials

_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 90  # the server ends a request after 60, and we ask it to end a watch before this
_IDLE_SECONDS = 50  # load balancers commonly drop a silent connection after 60
_READ_BYTES = 2**20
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
        # Not structlog, which one-shot commands leave writing to standard output.
        logging.getLogger("kube-apiserver").warning("the API server warns: %s", re.sub(r"\\(.)", r"\1", text))


class Connection:
    """Every failure is an `OSError`."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._parser = HttpResponseParser(self)
        self._body: list[bytes] = []
        self._reusable_until = 0.0
        self._framed = False  # otherwise the body ends with the connection
        self.status = 0
        self.retry_after = b""
        self.complete = False

    @classmethod
    async def open(cls, credentials: Credentials) -> "Connection":
        server = credentials.server
        first_hop = credentials.proxy or server
        async with asyncio.timeout(_CONNECT_SECONDS):
            secure_proxy = credentials.proxy is not None and first_hop.scheme == "https"
            reader, writer = await asyncio.open_connection(
                first_hop.raw_host, first_hop.port, ssl=secure_proxy or None, limit=_READ_BYTES
            )
            try:
                for option in _KEEP_ALIVE:
                    writer.get_extra_info("socket").setsockopt(*option)
                if credentials.proxy:
                    await cls(reader, writer)._tunnel(credentials.proxy, server)
                if server.scheme == "https":
                    await writer.start_tls(credentials.tls, server_hostname=credentials.server_name or server.raw_host)
            except BaseException:
                writer.transport.abort()
                raise
        return cls(reader, writer)

    async def _tunnel(self, proxy: URL, server: URL) -> None:
        address = f"{server.host_subcomponent}:{server.port}"
        login = b64encode(f"{proxy.user}:{proxy.password or ''}".encode()).decode()
        authorization = f"Proxy-Authorization: Basic {login}\r\n" if proxy.user else ""
        await self.send(f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n{authorization}\r\n".encode())
        if self.status != 200:
            raise ConnectionError(f"the proxy {proxy.host} answered {self.status}")

    @property
    def reusable(self) -> bool:
        return time.monotonic() < self._reusable_until and not (self._writer.is_closing() or self._reader.at_eof())

    def close(self) -> None:
        # After a plain close, the kernel would go on sending a request that we have given up, for minutes.
        if not (self.status or self._writer.is_closing()) and (raw := self._writer.get_extra_info("socket")):
            with suppress(OSError):
                raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
        self._writer.transport.abort()

    async def send(self, request: bytes) -> None:
        """Returns once the reply's status is known."""
        self.status, self.retry_after, self.complete, self._reusable_until = 0, b"", False, 0
        self._framed = False
        self._writer.write(request)
        while not self.status:
            await self._receive()

    async def read_some(self) -> bytes:
        """The next part of the body, or b"" at its end."""
        while not (self._body or self.complete):
            await self._receive()
        return self._take_body()

    async def read_all(self) -> bytes:
        while not self.complete:
            await self._receive()
        return self._take_body()

    def _take_body(self) -> bytes:
        body, self._body = b"".join(self._body), []
        return body

    async def _receive(self) -> None:
        # A bare timer, since asyncio.timeout costs several times as much.
        alarm = asyncio.get_running_loop().call_later(_SILENCE_SECONDS, self._give_up)
        try:
            data = await self._reader.read(_READ_BYTES)
        finally:
            alarm.cancel()
        if not data:
            if self._framed or not self.status:
                raise ConnectionError("it closed the connection")
            self.complete = True  # httptools has no way to tell the parser
            return
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            raise ConnectionError("its reply is not HTTP") from None

    def _give_up(self) -> None:
        self._reader.set_exception(TimeoutError())

    # The parser calls these.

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
