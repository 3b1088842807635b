"""What a kubelet needs of a container runtime, and one that only keeps the books."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from scheduler.kubelet.settings import Settings


class DeadContainer(NamedTuple):
    pod_uid: str
    name: str
    exit_code: int
    finished_at: float


class Runtime(Protocol):
    images: dict[str, int]  # name to bytes, the least recently used first
    dead: list[DeadContainer]  # the oldest first

    @property
    def disk_is_low(self) -> bool: ...

    async def pull(self, pod_uid: str, images: Sequence[str], size_bytes: int) -> bool:
        """False if the disk is too full. The images stay until the pod is removed."""
        ...

    def exited(self, pod_uid: str, containers: Sequence[str], exit_code: int) -> None: ...
    def remove(self, pod_uid: str) -> None: ...
    def collect_garbage(self) -> None: ...


class SimulatedRuntime:
    def __init__(self, settings: Settings, images: Mapping[str, int] = {}) -> None:
        self.images = dict(images)
        self.dead: list[DeadContainer] = []
        self._settings = settings
        self._in_use: dict[str, Sequence[str]] = {}  # by pod
        self._next_pull = 0.0

    @property
    def disk_is_low(self) -> bool:
        return self._settings.disk_bytes - sum(self.images.values()) < self._settings.low_disk_bytes

    async def pull(self, pod_uid: str, images: Sequence[str], size_bytes: int) -> bool:
        self._in_use[pod_uid] = images
        for image in images:
            if image not in self.images:
                await self._wait_for_the_registry()
                self._free_disk(0 if image in self.images else size_bytes)
                if image not in self.images and sum(self.images.values()) + size_bytes > self._settings.disk_bytes:
                    return False
            self.images[image] = self.images.pop(image, size_bytes)
        return True

    def exited(self, pod_uid: str, containers: Sequence[str], exit_code: int) -> None:
        self.dead += [DeadContainer(pod_uid, name, exit_code, time.time()) for name in containers]
        self._forget_containers()

    def remove(self, pod_uid: str) -> None:
        for image in self._in_use.pop(pod_uid, ()):
            if image in self.images:
                self.images[image] = self.images.pop(image)
        self.dead = [each for each in self.dead if each.pod_uid != pod_uid]

    def collect_garbage(self) -> None:
        self._forget_containers()
        self._free_disk(0)

    async def _wait_for_the_registry(self) -> None:
        if self._settings.registry_qps > 0:
            interval, now = 1 / self._settings.registry_qps, time.monotonic()
            slot = max(self._next_pull, now - interval * (self._settings.registry_burst - 1))
            self._next_pull = slot + interval
            await asyncio.sleep(slot - now)

    def _free_disk(self, arriving_bytes: int) -> None:
        settings, used = self._settings, sum(self.images.values()) + arriving_bytes
        if 100 * used <= settings.image_gc_high_percent * settings.disk_bytes:
            return
        needed = {image for images in self._in_use.values() for image in images}
        for image in [image for image in self.images if image not in needed]:
            if 100 * used > settings.image_gc_low_percent * settings.disk_bytes:
                used -= self.images.pop(image)

    def _forget_containers(self) -> None:
        settings, seen, kept = self._settings, Counter[tuple[str, str]](), list[DeadContainer]()
        for each in reversed(self.dead):
            seen[each.pod_uid, each.name] += 1
            is_surplus = 0 <= settings.maximum_dead_per_container < seen[
                each.pod_uid, each.name
            ] or 0 <= settings.maximum_dead_containers <= len(kept)
            if not is_surplus or time.time() - each.finished_at < settings.minimum_container_ttl_seconds:
                kept.append(each)
        self.dead = kept[::-1]
