"""Keeps each grant on its VM, where it survives a restart. Writes to one VM go out one at a time."""

import asyncio
from functools import partial
from weakref import WeakValueDictionary

from scheduler.autoscale.grants import unrecorded
from scheduler.autoscale.host import Host
from scheduler.autoscale.jobs import Jobs
from scheduler.autoscale.ledger import Key, Ledger
from scheduler.model.calls import ApiError, MergePatch
from scheduler.model.kinds import VIRTUAL_MACHINE
from scheduler.model.objects import Annotated


class Recorder:
    def __init__(self, host: Host, ledger: Ledger, jobs: Jobs) -> None:
        self._host = host
        self._ledger = ledger
        self._jobs = jobs
        self._locks = WeakValueDictionary[Key, asyncio.Lock]()

    def turn(self, vm: Key) -> asyncio.Lock:
        return self._locks.get(vm) or self._locks.setdefault(vm, asyncio.Lock())

    async def write(self, vm: Key, annotations: dict[str, str]) -> None:
        """In the VM's turn. Never to the pod: NeonVM's controller would delete from it what the VM lacks."""
        self._ledger.writing_to(vm)
        path = f"{VIRTUAL_MACHINE.path_in(vm[0])}/{vm[1]}"
        patch = MergePatch(metadata={"annotations": annotations})
        written = VIRTUAL_MACHINE.read(await self._jobs.write(VIRTUAL_MACHINE.name, "PATCH", path, patch))[0]
        assert isinstance(written, Annotated)
        self._host.changed(self._ledger.vm_written(written))

    def check(self, vm: Key, *, just_bound: bool = False) -> None:
        """A write that timed out can land after a later one, and anyone may edit a VM."""
        if (just_bound or vm not in self._locks) and unrecorded(self._ledger, vm, just_bound=just_bound):
            pause = self._ledger.settings.args.patch_retry_wait_seconds
            self._jobs.submit(VIRTUAL_MACHINE.name, vm, partial(self._catch_up, vm, just_bound), pause)

    async def _catch_up(self, vm: Key, just_bound: bool) -> bool:
        async with self.turn(vm):
            annotations = unrecorded(self._ledger, vm, just_bound=just_bound)
            try:
                if annotations:
                    await self.write(vm, annotations)
            except ApiError as error:
                if (error.status, error.about) != (404, vm[1]):
                    raise
                return False
        return bool(annotations)  # to look again after the pause, which is also the least gap between two writes
