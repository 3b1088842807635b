"""A kubelet's calls to the API server, which it repeats until they go through."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import structlog
from msgspec import json

from scheduler.kube.client import Client, retry_delays
from scheduler.kube.credentials import Target
from scheduler.model.calls import ApiError

log = structlog.get_logger()

_CONNECTIONS = 16


class ChaoticClient(Client):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.chance = 0.0

    async def request(
        self, method: str, path: str, body: object = None, guard: Callable[[], None] | None = None
    ) -> bytes:
        self._maybe_fail()
        return await super().request(method, path, body, guard)

    def stream(self, path: str) -> AbstractAsyncContextManager[Callable[[], Awaitable[bytes]]]:  # type: ignore[override]
        self._maybe_fail()
        return super().stream(path)

    def _maybe_fail(self) -> None:
        if random.random() < self.chance:
            raise ApiError(0, "connection reset by peer (--chaos-chance)")


class Api:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._connections = asyncio.Semaphore(_CONNECTIONS)

    async def call(self, method: str, path: str, body: object = None) -> Any:
        """None if the object is gone, or another has its name. Raises `ApiError` for any other refusal."""
        for delay in retry_delays():
            try:
                async with self._connections:
                    return json.decode(await self.client.request(method, path, body))
            except ApiError as error:
                if error.status in (404, 409) or (error.status == 422 and "metadata.uid" in str(error)):
                    return None
                if not error.passing:
                    raise
                await asyncio.sleep(max(delay, error.retry_after))
        raise AssertionError("the delays never end")

    async def tell(self, method: str, path: str, body: object = None) -> Any:
        """As `call`, but a refusal is only logged, since it concerns one object."""
        try:
            return await self.call(method, path, body)
        except ApiError as error:
            log.warning("write_refused", path=path, error=str(error))
            return None
