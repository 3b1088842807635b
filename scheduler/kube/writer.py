"""The one gate that every write passes: the rate limit, the server's pleas to slow down, and the Lease."""

import asyncio
import time
from collections.abc import Callable

from scheduler.kube.client import Client, retry_delays
from scheduler.model.calls import ApiError

# For bindings, and as many for Events, which over a slow link could otherwise never catch up. Twice as many bind
# no faster, and beside another scheduler kubelets then reject more pods, since a binding that has left is past recall.
CONNECTIONS = 32


class NotLeaderError(Exception):
    def __init__(self) -> None:
        super().__init__("this replica no longer leads")


class Writer:
    def __init__(self, client: Client, permitted: Callable[[], bool]) -> None:
        self._client = client
        self._permitted = permitted
        self._paused_until = 0.0
        self.limit(0, 0)

    def limit(self, per_second: float, burst: int) -> None:
        """No limit unless `per_second` is positive."""
        self._interval = 1 / per_second if per_second > 0 else 0
        self._allowance = self._interval * max(burst - 1, 0)
        self._next_slot = 0.0

    async def request(
        self, method: str, path: str, body: object = None, check: Callable[[], None] | None = None
    ) -> bytes:
        """`check` runs after every wait, and stops the request by raising."""

        def guard() -> None:
            self.guard()
            if check:
                check()

        now = time.monotonic()
        slot = max(self._next_slot, now - self._allowance)
        self._next_slot = slot + self._interval
        if (wait := max(slot, self._paused_until) - now) > 0:
            try:
                await asyncio.sleep(wait)
            except asyncio.CancelledError:
                self._next_slot -= self._interval  # or writes that time out and are repeated would starve all others
                raise
        try:
            return await self._client.request(method, path, body, guard)
        except ApiError as error:
            if error.status == 429:
                self._paused_until = max(self._paused_until, time.monotonic() + error.retry_after)
            raise

    async def until(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        for delay in retry_delays(longest=0.5, first=0.01):
            if time.monotonic() > deadline or condition():
                break
            await asyncio.sleep(delay)
        return condition()

    def recall(self) -> None:
        """Once the Lease is lost. A network that heals would otherwise deliver what it has been holding."""
        if not self._permitted():
            self._client.recall_guarded()

    def guard(self) -> None:
        if not self._permitted():
            raise NotLeaderError
