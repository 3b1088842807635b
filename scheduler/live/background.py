"""Work that the scheduling loop starts and does not wait for."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any


class Background:
    def __init__(self, on_finish: Callable[[], None] = lambda: None) -> None:
        self._on_finish = on_finish
        self.tasks: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._finish)

    def _finish(self, task: asyncio.Task[None]) -> None:
        self.tasks.remove(task)
        self._on_finish()

    async def finished(self) -> None:
        if self.tasks:
            await asyncio.wait(self.tasks)

    async def cancel(self) -> bool:
        """Returns whether anything was under way."""
        await asyncio.sleep(0)  # a task that is cancelled before it starts runs none of its clean-up
        cancelled = [task for task in self.tasks if task.cancel()]
        await self.finished()
        return bool(cancelled)


async def within(seconds: float, work: Awaitable[object]) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(work, seconds)
