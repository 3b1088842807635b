"""Runs each plugin's `refresh` in a thread, on the leader and on a standby, and hands its data to the core."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import structlog

from scheduler.core.policy import Policy
from scheduler.core.scheduler import Core
from scheduler.custom.fetching import fetch
from scheduler.framework.faults import PluginError
from scheduler.framework.plugin import Plugin
from scheduler.live.background import within

log = structlog.get_logger()

_HEAD_START_SECONDS = 2
_RETRY_SECONDS = 5  # after a failure, if the plugin's own interval is longer
_OVERDUE_SECONDS = 60


@dataclass
class Source:
    plugin: Plugin[Any]
    data: Any = None
    fresh_at: float = field(default_factory=time.monotonic)  # until it has data, when it was started
    failures: int = 0
    tried: asyncio.Event = field(default_factory=asyncio.Event)


class Refresher:
    def __init__(self, core: Core, tasks: asyncio.TaskGroup, wake: Callable[[], None]) -> None:
        self.sources: dict[tuple[str, str], Source] = {}  # by plugin and profile
        self._core = core
        self._tasks = tasks
        self._wake = wake
        self._running: list[asyncio.Task[None]] = []

    def follow(self, policy: Policy) -> None:
        """A plugin whose args have not changed keeps its data through a change of configuration."""
        for task in self._running:
            task.cancel()
        earlier, self.sources = self.sources, {}
        for profile, plugin in policy.refreshing:
            old = earlier.get((plugin.name, profile.name)) or Source(plugin)
            source = self.sources[plugin.name, profile.name] = Source(plugin, failures=old.failures)
            if old.data is not None and old.plugin.args == plugin.args:
                source.data, source.fresh_at = old.data, old.fresh_at
                plugin.take(old.data)
        self._running = [self._tasks.create_task(self._keep_fresh(source)) for source in self.sources.values()]

    async def head_start(self) -> None:
        """At the start, so that a backlog is not placed a moment before the data that should guide it."""
        deadline = time.monotonic() + _HEAD_START_SECONDS
        for source in list(self.sources.values()):
            await within(deadline - time.monotonic(), source.tried.wait())

    async def _keep_fresh(self, source: Source) -> None:
        while True:
            pause = source.plugin.refresh_seconds
            try:
                source.data, source.fresh_at = await _in_a_thread(source.plugin), time.monotonic()
            except PluginError as error:
                source.failures += 1
                pause = min(pause, _RETRY_SECONDS)
                log.warning("plugin_refresh_failed", plugin=source.plugin.name, error=str(error))
            else:
                self._core.refreshed(source.plugin, source.data, time.monotonic())
                self._wake()
            source.tried.set()
            await asyncio.sleep(pause)


async def _in_a_thread(plugin: Plugin[Any]) -> Any:
    """Not the loop's pool: a call that hangs there would keep the process from exiting."""
    future = Future[Any]()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(fetch(plugin, asyncio.run))
        except PluginError as error:
            future.set_exception(error)

    threading.Thread(target=work, name=f"refresh {plugin.name}", daemon=True).start()
    done = asyncio.wrap_future(future)
    while not (await asyncio.wait([done], timeout=_OVERDUE_SECONDS))[0]:
        log.warning("plugin_refresh_overdue", plugin=plugin.name)
    return done.result()
