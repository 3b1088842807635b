"""Whether our view of the pods is behind the API server's, and what brings it up to date.

Each binding of ours is a probe: once the server has accepted it, the watch owes us an event.
"""

import asyncio
import time

import structlog

from scheduler.live.feed import Feed
from scheduler.model.kinds import POD

log = structlog.get_logger()

_LAGGING_SECONDS = 0.5
_SILENT_SECONDS = 3
_HOPELESS_SECONDS = 30
_LEAST_PATIENCE_SECONDS = 0.2
_PODS_LISTED_PER_SECOND = 20_000


class Lag:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._owed: dict[str, float] = {}  # by UID, the oldest first: when the binding was accepted

    def bound(self, uid: str) -> None:
        self._owed[uid] = time.monotonic()

    def seen(self, uid: str) -> None:
        self._owed.pop(uid, None)

    @property
    def seconds(self) -> float:
        return time.monotonic() - next(iter(self._owed.values())) if self._owed else 0

    @property
    def too_long(self) -> bool:
        """We would miss other schedulers' bindings as well."""
        return self.seconds > _LAGGING_SECONDS

    async def watch_for_silence(self) -> None:
        """A new connection usually cures it. If it does not, a new list will."""
        was_silent = False
        while True:
            version = self._feed.version(POD)
            await asyncio.sleep(_SILENT_SECONDS)
            is_silent = self._feed.current and self.seconds > _SILENT_SECONDS and self._feed.version(POD) == version
            if is_silent:
                log.warning("watch_silent", kind=POD.name)
                self._feed.resume_all()  # the others likely share its dead path
                if was_silent:
                    self._feed.restart(POD, listing=True)
            was_silent = is_silent
            if self._feed.current and self.seconds > _HOPELESS_SECONDS:  # as for a pod that can no longer be read
                self._owed.clear()
                self._feed.wake()

    async def settled(self) -> None:
        while self._owed:
            await self._feed.progress()

    async def catch_up(self, version: int, pod_count: int) -> None:
        """To a version of the store. Any later event proves that; in a quiet cluster only a new list can."""
        try:
            async with asyncio.timeout(max(_LEAST_PATIENCE_SECONDS, pod_count / _PODS_LISTED_PER_SECOND / 2)):
                while self._feed.version(POD) < version:
                    await self._feed.progress()
        except TimeoutError:
            self._feed.restart(POD, listing=True)
