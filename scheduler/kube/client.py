"""HTTP to the API server. Every failure is an `ApiError` whose text tells a person what to do."""

import asyncio
import os
import random
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from http.client import responses
from itertools import islice
from typing import Self, TypeVar
from urllib.parse import quote

import msgspec

from scheduler.kube.connection import Connection
from scheduler.kube.credentials import Credentials, Target
from scheduler.model import nesting
from scheduler.model.calls import ApiError
from scheduler.model.errors import BerthError
from scheduler.version import __version__

T = TypeVar("T")

_PATIENT_RETRIES = 7  # about 15 s
_REFRESH_SECONDS = 60
_RELOAD_SECONDS = 5  # after a 401, at most this often


class _Details(msgspec.Struct, frozen=True):
    name: str = ""


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""
    details: _Details = _Details()


def retry_delays(longest: float = 10, first: float = 0.1) -> Iterator[float]:
    delay = first
    while True:
        yield delay * random.uniform(0.8, 1.2)
        delay = min(delay * 2, longest)


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Waits out a 429, which a busy server gives, and so does one that is still filling its cache of a kind."""
    for delay in islice(retry_delays(), _PATIENT_RETRIES):
        try:
            return await call()
        except ApiError as error:
            if error.status != 429:
                raise
            await asyncio.sleep(max(delay, error.retry_after))
    return await call()


class Client:
    """Connections are kept alive and never queued for, so the Lease and the watches cannot wait behind writes."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.credentials = Credentials(target)
        self._refreshed_at = time.monotonic()
        self._reloaded_at = -float("inf")
        self._reloading = asyncio.Lock()
        self._idle: list[Connection] = []
        self._guarded: set[Connection] = set()  # those whose request had a guard, and has no reply yet

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._close_idle()

    async def request(
        self, method: str, path: str, body: object = None, guard: Callable[[], None] | None = None
    ) -> bytes:
        """A query in `path` must be URL-encoded. A PATCH is a strategic merge, unless `body` has a `media_type`.

        `guard` runs at the last moment before the request leaves, and stops it by raising.
        """
        try:
            return await self._finish(await self._start(method, path, body, guard))
        except OSError as error:
            raise self._unreachable(error) from error

    def recall_guarded(self) -> None:
        """Fails every request that passed a guard and has no reply yet."""
        for connection in self._guarded:
            connection.close()

    async def decoded(self, shape: type[T], method: str, path: str, body: object = None) -> T:
        try:
            return nesting.decode(await self.request(method, path, body), shape)
        except msgspec.DecodeError:
            raise ApiError(
                0, f"{self.credentials.address} does not answer as an API server; check the address"
            ) from None

    @asynccontextmanager
    async def stream(self, path: str) -> AsyncIterator[Callable[[], Awaitable[bytes]]]:
        """Gives a function that returns the reply's next bytes, and b"" at its end."""
        try:
            connection = await self._start("GET", path, None, None)
            try:
                yield connection.read_some
            finally:
                connection.close()
        except OSError as error:
            raise self._unreachable(error) from error

    async def _start(
        self, method: str, path: str, body: object, guard: Callable[[], None] | None, *, may_reload: bool = True
    ) -> Connection:
        """A connection on which a successful reply has begun."""
        if time.monotonic() - self._refreshed_at > _REFRESH_SECONDS:
            self._refreshed_at = time.monotonic()  # other requests go on with the old token meanwhile
            with suppress(Exception):  # the old token may still work, and a 401 reports the cause if it does not
                await asyncio.to_thread(self.credentials.refresh)
        credentials = self.credentials
        request = _encode(credentials, method, path, body)
        connection = self._take_idle() or await Connection.open(credentials)
        try:
            if guard:
                guard()
                self._guarded.add(connection)
            await connection.send(request)
        except BaseException:
            connection.close()
            raise
        finally:
            self._guarded.discard(connection)
        status, retry_after = connection.status, connection.retry_after
        if status < 300:
            return connection
        refusal = _status_in(await self._finish(connection))
        message = refusal.message
        if status == 401 and may_reload and await self._reload(credentials):
            return await self._start(method, path, body, guard, may_reload=False)
        if status == 401 or not message:
            message = f"the API server at {credentials.address} answered {status} {responses.get(status, '')}"
        raise ApiError(status, message, min(int(retry_after), 60) if retry_after.isdigit() else 0, refusal.details.name)

    async def _finish(self, connection: Connection) -> bytes:
        try:
            return await connection.read_all()
        finally:
            if connection.reusable:
                self._idle.append(connection)
            else:
                connection.close()

    def _take_idle(self) -> Connection | None:
        while self._idle:
            connection = self._idle.pop()
            if connection.reusable:
                return connection
            connection.close()
        return None

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def _reload(self, refused: Credentials) -> bool:
        """Reads the kubeconfig again, since some tokens and certificates change in no other way."""
        async with self._reloading:
            if self.credentials is refused and time.monotonic() - self._reloaded_at > _RELOAD_SECONDS:
                self._reloaded_at = time.monotonic()
                try:
                    self.credentials = await asyncio.to_thread(Credentials, self.target)
                except BerthError as error:
                    raise ApiError(401, str(error)) from None
            self._close_idle()  # they may present the old certificate
        return self.credentials is not refused

    def _unreachable(self, error: OSError) -> ApiError:
        advice = "check that it runs and that the kubeconfig names it"
        if isinstance(error, ssl.SSLCertVerificationError):
            cause, advice = error.verify_message, "check the kubeconfig's certificate authority"
        elif isinstance(error, TimeoutError):
            cause = "it did not answer in time"
            self._close_idle()  # they likely lead to the same dead end
        else:
            cause = os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else str(error)
        return ApiError(0, f"cannot reach the API server at {self.credentials.address}: {cause}; {advice}")


def _encode(credentials: Credentials, method: str, path: str, body: object) -> bytes:
    content = b"" if body is None else msgspec.json.encode(body)
    media_type = getattr(body, "media_type", f"application/{'strategic-merge-patch+' * (method == 'PATCH')}json")
    return (
        f"{method} {credentials.path_prefix}{quote(path, safe='/?&=%+')} HTTP/1.1\r\n"
        f"{credentials.headers}"
        f"User-Agent: berth/{__version__}\r\n"
        "Accept: application/json\r\n"
        f"Content-Type: {media_type}\r\n"
        f"Content-Length: {len(content)}\r\n\r\n"
    ).encode() + content


def _status_in(body: bytes) -> Status:
    try:
        return msgspec.json.decode(body, type=Status)
    except msgspec.DecodeError:  # a proxy's page
        return Status()
