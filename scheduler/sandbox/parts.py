"""The sandbox's parts, wired together: a scheduler, hollow kubelets, and the means to fill and empty their cluster."""

import asyncio
from contextlib import suppress

from msgspec import DecodeError

from scheduler.config.schema import Configuration
from scheduler.framework.remotes import ExtenderConfig
from scheduler.kube.client import Client
from scheduler.kube.lease import LeaseSettings
from scheduler.kubelet.fleet import Fleet
from scheduler.kubelet.settings import Settings
from scheduler.live.service import Service
from scheduler.model.errors import BerthError
from scheduler.offline.defaults import Manifest
from scheduler.registry import Registry
from scheduler.remote.transport import Call
from scheduler.sandbox.annotator import Annotator, uid_in
from scheduler.sandbox.configuration import Adapt, CurrentConfiguration
from scheduler.sandbox.control_plane import HEARTBEAT_SECONDS
from scheduler.sandbox.extender_proxy import as_shown
from scheduler.sandbox.loading import Loader
from scheduler.sandbox.reset import Baseline
from scheduler.sandbox.resources import Resources

_LEASE = LeaseSettings("kube-system", "berth-sandbox", 86_400, 80_000, 1)  # it outlasts a busy or sleeping machine
_ZONES = "abc"
_SIZES = (("4", "16Gi"), ("8", "32Gi"), ("16", "64Gi"))


class Sandbox:
    def __init__(
        self,
        client: Client,
        tasks: asyncio.TaskGroup,
        config: Configuration,
        registry: Registry,
        *,
        annotates: bool,
        adapt: Adapt,
    ) -> None:
        self.resources = Resources(client)
        self.service = Service(client, adapt(config), registry, _LEASE, tasks, is_alone=True)
        self.configuration = CurrentConfiguration(self.service, registry, config, adapt)
        self._fleet = Fleet(Settings(names=(), adopts=True, lease_seconds=HEARTBEAT_SECONDS), tasks, client)
        self.loader = Loader(self.resources, self.service, self._fleet)
        self._baseline = Baseline(self.resources, self.loader)
        self._annotator = Annotator(client, self.service.core)
        self._tasks = tasks
        self._node_count = 0
        if annotates:
            self.service.core.witness = self._annotator
            self.service.consulter.transport.on_reply = self._replied

    async def start(self, node_count: int) -> None:
        self._node_count = node_count
        self._tasks.create_task(self.service.run())
        self._tasks.create_task(self._annotator.run())
        await asyncio.gather(self._fleet.start(), self._baseline.take())
        while not self.service.ready:  # noqa: ASYNC110 (once)
            await asyncio.sleep(0.02)
        await self._add_nodes()

    async def reset(self) -> None:
        async with self.loader.turn:
            with self.loader.holding():
                await self._baseline.restore()
                await self.configuration.restore()
                self._annotator.forget_all()
                await self._add_nodes()

    async def _add_nodes(self) -> None:
        self.service.core.cluster.random.seed(0)
        if problems := await self.loader.load(map(_node, range(self._node_count))):
            raise BerthError(problems[0])

    def _replied(self, call: Call, request: object, reply: bytes) -> None:
        if isinstance(call.endpoint, ExtenderConfig):
            with suppress(DecodeError, AttributeError):  # a request through the proxy may be of any shape
                self._annotator.replied(
                    uid_in(request), call.stage, call.name, as_shown(call.endpoint, call.stage, reply)
                )


def _node(index: int) -> Manifest:
    name, (cpu, memory) = f"node-{index}", _SIZES[index // len(_ZONES) % len(_SIZES)]
    labels = {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": f"zone-{_ZONES[index % len(_ZONES)]}"}
    labels |= {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    status = {"capacity": {"cpu": cpu, "memory": memory, "ephemeral-storage": "100Gi", "pods": "110"}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}
