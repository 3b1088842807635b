"""AutoscaleEnforcer's part of the running scheduler."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import structlog
from aiohttp import web

from scheduler.autoscale import dump
from scheduler.autoscale.agents import Agents
from scheduler.autoscale.host import Host
from scheduler.autoscale.jobs import Jobs
from scheduler.autoscale.ledger import Ledger
from scheduler.autoscale.metrics import Metrics
from scheduler.autoscale.migrations import Migrations
from scheduler.autoscale.recorder import Recorder

log = structlog.get_logger()

Handler = Callable[[web.BaseRequest], Awaitable[web.Response]]


class Autoscale:
    def __init__(self, host: Host) -> None:
        self.stopped = False
        self._host = host
        ledger = self._ledger = host.cluster.trackers[Ledger]
        metrics = Metrics(host, ledger)
        self._jobs = Jobs(host.writer, ledger.settings, metrics)
        self._migrations = Migrations(host, ledger, self._jobs, metrics)
        recorder = Recorder(host, ledger, self._jobs)
        self._agents = Agents(host, ledger, recorder, metrics)
        ledger.on_node_change = self._migrations.node_changed
        ledger.on_vm_change = recorder.check
        ledger.on_vm_bound = partial(recorder.check, just_bound=True)
        ledger.on_fault = lambda pod, fault: log.warning("vm_unreadable", pod=pod.key, error=fault)

    def servers(self, agent_port: int) -> dict[str, tuple[int, Handler]]:
        """By the setting that chooses the port."""
        servers: dict[str, tuple[int, Handler]] = {"--agent-listen": (agent_port, self._agents.handle)}
        if wanted := self._ledger.settings.args.dump_state:
            state = self._ledger, self._host.cluster.nodes, self._migrations.deletions, lambda: self.stopped
            servers["dumpState.port"] = wanted.port, partial(dump.handle, *state)
        return servers

    async def start(self, tasks: asyncio.TaskGroup) -> None:
        """While the caches load, since kopf's start holds up the loop for a moment."""
        await self._migrations.check_access()
        tasks.create_task(self._migrations.move_vms())
        tasks.create_task(self._migrations.clean_up())

    def synced(self) -> None:
        self._ledger.started = True

    def took_office(self) -> None:
        self._migrations.took_office()

    def stop_writing(self) -> None:
        self._jobs.close()

    def left_office(self) -> None:
        self._jobs.cancel_all()
        self._migrations.left_office()
        self._host.changed(self._ledger.forget_decisions())
