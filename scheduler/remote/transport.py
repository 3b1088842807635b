"""JSON over HTTP to one extender, within its timeout and a limit on the reply's size."""

import ssl
import tempfile
from pathlib import Path

import aiohttp

from scheduler.framework.extenders import ExtenderConfig
from scheduler.model.errors import InputError

MAX_REPLY_BYTES = 256 * 2**20  # a reply may repeat every node: 5,000 of 50 kB


class ExtenderError(Exception):
    pass


class Transport:
    def __init__(self, config: ExtenderConfig, timeout_seconds: float) -> None:
        self._config = config
        self._timeout_seconds = timeout_seconds
        try:
            self._tls = _tls_context(config)
        except (OSError, ValueError) as error:
            raise InputError(f"extender {config.url_prefix}: tlsConfig: {error}; check its files and data") from None

    async def post(self, session: aiohttp.ClientSession, verb: str, body: bytes) -> bytes:
        try:
            async with session.post(
                f"{self._config.url_prefix.rstrip('/')}/{verb}",
                data=body,
                headers={"Content-Type": "application/json"},
                ssl=self._tls,
                server_hostname=self._config.tls_config.server_name or None if self._is_https else None,
                timeout=aiohttp.ClientTimeout(total=self._timeout_seconds),
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    raise ExtenderError(f"it answered {response.status}")
                reply = bytearray()
                async for chunk in response.content.iter_any():
                    reply += chunk
                    if len(reply) > MAX_REPLY_BYTES:
                        raise ExtenderError(f"its reply is larger than {MAX_REPLY_BYTES:,} bytes")
                return bytes(reply)
        except TimeoutError:
            raise ExtenderError(f"it did not answer within {self._timeout_seconds:g} s") from None
        except aiohttp.ClientResponseError:
            raise ExtenderError("its reply is not HTTP") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ExtenderError(str(error) or type(error).__name__) from None

    @property
    def _is_https(self) -> bool:
        return self._config.url_prefix.startswith("https:")


def _tls_context(config: ExtenderConfig) -> ssl.SSLContext:
    tls = config.tls_config
    authority = tls.ca_data or (Path(tls.ca_file).read_bytes() if tls.ca_file else b"")
    context = ssl.create_default_context(cadata=authority.decode() or None)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go accepts what this refuses
    if config.skips_verification:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if tls.cert_data or tls.cert_file:
        parts = [
            data or Path(file).read_bytes()
            for data, file in ((tls.cert_data, tls.cert_file), (tls.key_data, tls.key_file))
        ]
        with tempfile.NamedTemporaryFile(buffering=0) as chain:  # ssl reads a key only from a file
            chain.write(b"\n".join(parts))
            context.load_cert_chain(chain.name)
    return context
