"""HTTP to the API server. Every failure is an `ApiError` whose text tells a person what to do."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

import aiohttp
import msgspec
from yarl import URL

from scheduler.kube.credentials import Credentials, Target
from scheduler.model.errors import BerthError
from scheduler.version import __version__

MERGE_PATCH = "application/strategic-merge-patch+json"

_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=70, sock_connect=10)  # the server itself gives up after 60 s
_STREAM_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=90)  # a healthy watch sends a bookmark every 60 s
_REFRESH_SECONDS = 60
_RELOAD_SECONDS = 5  # after a 401, at most this often


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""


class ApiError(BerthError):
    """`status` is 0 if no answer came."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        advice = {401: "check the credentials", 403: "grant that permission, as the role in charts/berth does"}
        needs_advice = status == 401 or (status == 403 and " cannot " in message)
        super().__init__(f"{message}; {advice[status]}" if needs_advice else message)
        self.status = status
        self.retry_after = retry_after

    @property
    def unclear(self) -> bool:
        """Whether the request may have been applied all the same."""
        return self.status in (0, 408) or self.status >= 500

    @property
    def passing(self) -> bool:
        """Whether the same request may succeed later."""
        return self.unclear or self.status == 429


def retry_delays(longest: float = 10) -> Iterator[float]:
    delay = 0.1
    while True:
        yield delay * random.uniform(0.8, 1.2)
        delay = min(delay * 2, longest)


class Client:
    """Connections are kept alive and never queued for, so the Lease and the watches cannot wait behind writes."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self.credentials = Credentials(target)
        self._refreshed_at = self._reloaded_at = time.monotonic()
        self._refreshing = asyncio.Lock()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"berth/{__version__}", "Accept": "application/json", "Accept-Encoding": "identity"},
        )

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def request(self, method: str, path: str, body: object = None) -> bytes:
        """`path` must already be URL-encoded. A PATCH is a strategic merge."""
        try:
            return await (await self._open(method, path, body, _REQUEST_TIMEOUT)).read()
        except (aiohttp.ClientError, OSError) as error:
            raise self._unreachable(error) from error

    @asynccontextmanager
    async def stream(self, path: str) -> AsyncIterator[aiohttp.StreamReader]:
        try:
            async with await self._open("GET", path, None, _STREAM_TIMEOUT) as response:
                yield response.content
        except (aiohttp.ClientError, OSError) as error:
            raise self._unreachable(error) from error

    async def fresh_credentials(self) -> Credentials:
        if time.monotonic() - self._refreshed_at > _REFRESH_SECONDS:
            self._refreshed_at = time.monotonic()  # other requests go on with the old token meanwhile
            await asyncio.to_thread(self.credentials.refresh)
        return self.credentials

    async def _open(
        self, method: str, path: str, body: object, limits: aiohttp.ClientTimeout, *, may_reload: bool = True
    ) -> aiohttp.ClientResponse:
        credentials = await self.fresh_credentials()
        headers = {"Content-Type": MERGE_PATCH if method == "PATCH" else "application/json"}
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        response = await self._session.request(
            method,
            URL(credentials.server + path, encoded=True),
            data=None if body is None else msgspec.json.encode(body),
            headers=headers,
            ssl=credentials.tls,
            server_hostname=credentials.server_name,
            proxy=credentials.proxy,
            timeout=limits,
            allow_redirects=False,
        )
        if response.status < 300:
            return response
        refusal = _refusal(response, await response.read())
        if response.status == 401 and may_reload and await self._reload(credentials):
            return await self._open(method, path, body, limits, may_reload=False)
        raise refusal

    async def _reload(self, refused: Credentials) -> bool:
        """Reads the kubeconfig again, since some tokens and certificates change in no other way."""
        async with self._refreshing:
            if self.credentials is refused and time.monotonic() - self._reloaded_at > _RELOAD_SECONDS:
                self._reloaded_at = time.monotonic()
                try:
                    self.credentials = await asyncio.to_thread(Credentials, self._target)
                except BerthError as error:
                    raise ApiError(401, str(error)) from None
        return self.credentials is not refused

    def _unreachable(self, error: Exception) -> ApiError:
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            cause = f"{error.certificate_error}; check the kubeconfig's certificate authority"
        else:
            detail = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
            # A response error's own text would include the request's headers, and so the token.
            text = detail.message if isinstance(detail, aiohttp.ClientResponseError) else str(detail)
            cause = f"{' '.join(text.split()) or 'timed out'}; check that it runs and that the kubeconfig names it"
        return ApiError(0, f"cannot reach the API server at {self.credentials.server}: {cause}")


def _refusal(response: aiohttp.ClientResponse, body: bytes) -> ApiError:
    try:
        message = msgspec.json.decode(body, type=Status).message
    except msgspec.DecodeError:  # a proxy's page
        message = ""
    if response.status == 401 or not message:
        message = f"the API server at {response.url.origin()} answered {response.status} {response.reason}"
    retry_after = response.headers.get("Retry-After", "")
    return ApiError(response.status, message, min(int(retry_after), 60) if retry_after.isdecimal() else 0)
