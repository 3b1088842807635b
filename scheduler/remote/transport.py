"""JSON over kept-alive HTTP to extenders and webhooks, within a timeout and a limit on the reply's size."""

import asyncio
import ssl
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

import aiohttp
from msgspec import DecodeError, json

from scheduler.framework.faults import quoted
from scheduler.model.endpoints import Endpoint
from scheduler.model.errors import InputError

T = TypeVar("T")

MAX_REPLY_BYTES = {
    "extender": 256 * 2**20,  # it may repeat every node: 5,000 of 50 kB
    "webhook": 16 * 2**20,  # at most, every node's name
}


class RemoteError(Exception):
    pass


class NoAnswerError(RemoteError):
    pass


class Call(NamedTuple):
    kind: str  # extender or webhook
    name: str
    stage: str
    endpoint: Endpoint
    path: str
    headers: Mapping[str, str] = {}


class _Prepared(NamedTuple):
    tls: ssl.SSLContext
    server_name: str | None
    timeout_seconds: float


class Transport:
    def __init__(self, record: Callable[[Call, float, RemoteError | None], None] = lambda *_: None) -> None:
        self.on_reply: Callable[[Call, object, bytes], None] = lambda *_: None
        self._record = record
        self._prepared: dict[Endpoint, _Prepared] = {}
        self._session = aiohttp.ClientSession(
            cookie_jar=aiohttp.DummyCookieJar(),
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            headers={"Content-Type": "application/json"},
        )

    async def aclose(self) -> None:
        await self._session.close()

    def prepare(self, named: Iterable[tuple[str, Endpoint]]) -> None:
        """Reads their TLS material afresh, and raises `InputError` for any that cannot be read."""
        self._prepared |= {endpoint: _prepare(name, endpoint) for name, endpoint in named}

    async def post(self, call: Call, request: object, read: Callable[[bytes], T]) -> T:
        """Raises a `RemoteError` that names the server, as `read` may too."""
        started = time.monotonic()
        try:
            reply = await self._exchange(call, json.encode(request))
            self.on_reply(call, request, reply)
            answer = read(reply)
        except (RemoteError, InputError, DecodeError, RecursionError) as cause:
            problem = str(cause) if isinstance(cause, RemoteError | InputError) else f"its reply is malformed: {cause}"
            title = f"extender {call.name}" if call.kind == "extender" else call.name
            kind = NoAnswerError if isinstance(cause, NoAnswerError) else RemoteError
            error = kind(f"{title} failed to {call.stage}: {quoted(problem)}")
            self._record(call, time.monotonic() - started, error)
            raise error from None
        self._record(call, time.monotonic() - started, None)
        return answer

    async def _exchange(self, call: Call, body: bytes) -> bytes:
        if call.endpoint not in self._prepared:
            self.prepare([(call.name, call.endpoint)])
        tls, server_name, seconds = self._prepared[call.endpoint]
        (prefix, mark, query), limit = call.endpoint.url_prefix.partition("?"), MAX_REPLY_BYTES[call.kind]
        url = f"{prefix.rstrip('/')}/{call.path}{mark}{query}"
        try:
            async with (
                asyncio.timeout(seconds),
                self._session.post(
                    url,
                    data=body,
                    headers=call.headers,
                    ssl=tls,
                    server_hostname=server_name,
                    allow_redirects=call.kind == "webhook",
                ) as response,
            ):
                if response.status != 200:
                    where = f" for {response.url.path}" if response.status == 404 else ""
                    raise RemoteError(f"it answered {response.status}{where}")
                reply = bytearray()
                async for chunk in response.content.iter_any():
                    reply += chunk
                    if len(reply) > limit:
                        raise RemoteError(f"its reply is larger than {limit:,} bytes")
                return bytes(reply)
        except TimeoutError:
            raise NoAnswerError(f"it did not answer within {seconds:g} s") from None
        except aiohttp.TooManyRedirects:
            raise RemoteError("it redirects without end") from None
        except aiohttp.ClientResponseError:
            raise RemoteError("its reply is not HTTP") from None
        except aiohttp.ClientConnectorError as error:  # whose own text holds an object's address in memory
            cause = getattr(error, "certificate_error", None) or error.os_error
            raise NoAnswerError(f"cannot connect to {error.host}:{error.port}: {cause}") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:  # the last for a host or login it cannot encode
            raise NoAnswerError(str(error) or type(error).__name__) from None


def _prepare(name: str, endpoint: Endpoint) -> _Prepared:
    try:
        context = _tls_context(endpoint)
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: tlsConfig: {error}; check its files and data") from None
    server_name = endpoint.tls_config.server_name if endpoint.url_prefix.lower().startswith("https:") else ""
    return _Prepared(context, server_name or None, endpoint.timeout_seconds)


def _tls_context(endpoint: Endpoint) -> ssl.SSLContext:
    tls = endpoint.tls_config
    authority = tls.ca_data or (Path(tls.ca_file).read_bytes() if tls.ca_file else b"")
    # Bundles have comments in any language, and ssl takes only ASCII.
    context = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") or None)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go accepts what this refuses
    if endpoint.skips_verification:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if tls.cert_data or tls.cert_file:
        if not (tls.key_data or tls.key_file):
            raise ValueError("a certificate needs keyData or keyFile")
        parts = [
            data or Path(file).read_bytes()
            for data, file in ((tls.cert_data, tls.cert_file), (tls.key_data, tls.key_file))
        ]
        with tempfile.NamedTemporaryFile(buffering=0) as chain:  # ssl reads a key only from a file
            chain.write(b"\n".join(parts))
            context.load_cert_chain(chain.name, password=b"")  # or an encrypted key would prompt on the terminal
    return context
