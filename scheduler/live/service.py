"""The running scheduler: one loop that decides in short slices while it leads and its view is current."""

import asyncio
import gc
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import structlog

from scheduler.cache.change import Change
from scheduler.cache.cluster import Cluster
from scheduler.config.load import build_policy, notes
from scheduler.config.pool import Pool, confined, size
from scheduler.config.profiles import Registry, enabled_names
from scheduler.config.published import published
from scheduler.config.schema import Configuration
from scheduler.core.policy import Policy
from scheduler.core.queue import Place
from scheduler.core.scheduler import Core
from scheduler.kube.client import Client, patiently
from scheduler.kube.events import EventRecorder
from scheduler.kube.lease import Elector, LeaseSettings
from scheduler.kube.reads import check_access, current_version
from scheduler.kube.writer import Writer
from scheduler.live.background import within
from scheduler.live.binder import Binder
from scheduler.live.consulter import Consulter
from scheduler.live.dispatcher import Dispatcher
from scheduler.live.evictor import Evictor
from scheduler.live.feed import Feed
from scheduler.live.lag import Lag
from scheduler.live.metrics import Metrics
from scheduler.live.refresher import Refresher
from scheduler.live.reporter import Reporter
from scheduler.live.watchdog import watch_for_hangs
from scheduler.live.webhook_objects import WebhookObjects
from scheduler.model.calls import ApiError
from scheduler.model.errors import InputError
from scheduler.model.kinds import POD
from scheduler.model.objects import Pod
from scheduler.registry import ENFORCER

if TYPE_CHECKING:
    from scheduler.autoscale.service import Autoscale

log = structlog.get_logger()

_SLICE_SECONDS = 0.005  # then watches, bindings, the Lease and probes get their turn
_SLICE_SECONDS_WITH_AGENTS = 0.002  # an agent's request takes several turns of the loop
_RESUME_SECONDS = 0.1  # for a resumed watch to deliver what was missed, the end of which nothing marks
_BACKLOG_PODS = 200  # Events do not wait for fewer: in a full and busy cluster, some are always being retried
_FLUSH_SECONDS = 300  # as upstream
# Together these fit in a pod's default 30 s to stop.
_FINISH_BINDINGS_SECONDS = 15
_SEE_BINDINGS_SECONDS = 0.5
_FINISH_EVENTS_SECONDS = 5


class Service:
    def __init__(
        self,
        client: Client,
        config: Configuration,
        registry: Registry,
        lease: LeaseSettings,
        tasks: asyncio.TaskGroup,
        *,
        pool: Pool | None = None,
        is_alone: bool = False,
    ) -> None:
        identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._pool = pool or []
        config = self.config = confined(config, self._pool)
        self._is_alone = is_alone
        self._synced = False
        self._lease_seconds = lease.duration_seconds
        self._client = client
        self._registry = registry
        self._tasks = tasks
        self._elector = Elector(client, lease, identity) if config.leader_election.leader_elect else None
        self._in_office = False
        self._stopping = False
        self._handed_over = False
        self._wakeup = asyncio.Event()
        self._holds = 0

        cluster = Cluster()
        self.core = Core(cluster, build_policy(config, registry, cluster))
        self._writer = Writer(client, lambda: self._leading() or self._handed_over)
        self.events = EventRecorder(self._writer, identity)
        self._refresher = Refresher(self.core, tasks, self._wakeup.set)
        self._feed = Feed(client, self.core, tasks, self._wakeup.set, self._pod_settled)
        self._lag = Lag(self._feed)
        self.metrics = Metrics(self.core, self.events, self._refresher, self._lag, lease.name, self._leading)
        self._reporter = Reporter(self.core, self._writer, self.events)
        self.informers = self._feed.informers
        self.consulter = Consulter(client, self.core, self._feed, self.metrics)
        self._binder = Binder(
            self.core, self._feed, self._lag, self._writer, self._reporter, self.metrics, self.consulter
        )
        self._evictor = Evictor(self.core, self._feed, self._lag, self._writer, self._reporter)
        self._dispatcher = Dispatcher(
            self.core, self._lag, self._binder, self._evictor, self.consulter, self._reporter, self.metrics
        )
        self._webhook_objects = WebhookObjects(
            client, self.core, self.consulter.transport, self.events, self._feed.wake
        )
        self.autoscale = self._autoscale() if _enforces(config) else None

    def _autoscale(self) -> "Autoscale":
        from scheduler.autoscale.host import Host
        from scheduler.autoscale.service import Autoscale

        core, feed = self.core, self._feed
        parts = feed.informers, self._client, self._writer, self.metrics.registry
        return Autoscale(Host(core.cluster, core.placements, self._in_charge, feed.synced, self._changed, *parts))

    def _in_charge(self) -> bool:
        return self._leading() and self._feed.current

    def _changed(self, changes: list[Change]) -> None:
        if changes:
            self.core.changed(changes, time.monotonic())
            self._wakeup.set()

    async def run(self) -> None:
        self.consulter.prepare(self.core.policy)
        self._tasks.create_task(watch_for_hangs())
        if self._elector:
            await patiently(self._elector.check)
        if self.autoscale:
            await self.autoscale.start(self._tasks)
        self._adopt(self.config, self.core.policy)
        await asyncio.gather(self._feed.synced(), self._webhook_objects.sync(), self._refresher.head_start())
        gc.freeze()  # or the first full collection would stop the loop to scan all that was just loaded
        self._synced = True
        core = self.core
        log.info("caches_synced", nodes=core.cluster.nodes.count, pending=len(core.queue.entries))
        if self._pool and not size(self._pool, core.cluster.nodes):  # no error, since a pool may scale from zero
            log.warning("pool_is_empty", selector=self._pool)
        for work in (self._decide_forever, self._flush_forever, self._reporter.run, self.events.run):
            self._tasks.create_task(work())
        self._tasks.create_task(self._webhook_objects.run())
        self._tasks.create_task(self._lag.watch_for_silence())
        if self.autoscale:
            self.autoscale.synced()
        if not self._elector:
            self._take_office()
            return
        while not self._stopping:
            await self._serve_a_term(self._elector)

    @property
    def ready(self) -> bool:
        if self.autoscale and not (self._leading() and self._feed.has_listed):  # agents call the newest Ready pod
            return False
        return self._synced and not self._blind()

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Decides nothing meanwhile."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            self._wakeup.set()

    def _blind(self) -> bool:
        """Whether a watch has failed for so long that another replica should have the chance to do better."""
        return self._feed.failing_for(self._lease_seconds)

    async def _serve_a_term(self, elector: Elector) -> None:
        others_wrote = await elector.acquire(fit=lambda: self._feed.current)
        taking_office = self._tasks.create_task(self._catch_up_and_take_office(elector, others_wrote))
        try:
            await elector.hold(fit=lambda: not self._blind())
        finally:
            taking_office.cancel()
        log.warning("stopped_leading", lease=elector.settings.name)
        self._in_office = False
        self.events.set_open(False)
        if self.autoscale:
            self.autoscale.left_office()
        await self._abandon_work()
        self.core.start_over(time.monotonic())

    async def _catch_up_and_take_office(self, elector: Elector, others_wrote: bool) -> None:
        """Our watch may not yet show the last leader's final bindings. Its other writes were conditional."""
        if others_wrote and self.autoscale:  # but for its grants
            self._feed.list_again()
        elif others_wrote:
            self._feed.resume_all()  # nothing has probed a standby's watches, so one may be silent
            try:
                version = elector.handed_over_at or int(await current_version(self._client, POD))
                await self._lag.catch_up(version, len(self.core.cluster.pods))
            except ApiError:
                self._feed.restart(POD, listing=True)
            await self._feed.synced()
            await asyncio.sleep(_RESUME_SECONDS)
        self._take_office()

    async def _abandon_work(self) -> bool:
        """Returns whether a binding was under way."""
        await self.consulter.abandon()
        await self._evictor.abandon()
        unsettled = await self._binder.abandon()
        self._reporter.forget_all()
        self._writer.recall()  # conditions and Events have no task of their own to cancel
        return unsettled

    async def stop(self, running: asyncio.Task[None]) -> None:
        """Finishes the bindings in flight while `running` still renews the Lease, and then hands over."""
        self._stopping = True
        log.info("stopping")
        if self.autoscale:
            self.autoscale.stopped = True
        await within(_FINISH_BINDINGS_SECONDS, self._binder.finished())
        unsettled = await self._abandon_work()
        if self.autoscale:
            self.autoscale.stop_writing()
        await within(_SEE_BINDINGS_SECONDS, self._lag.settled())
        is_current = self._in_charge() and not (self._lag.seconds or self.core.policy.extenders)
        self._handed_over = self._leading()  # only Events are left, which cannot conflict with the next leader
        running.cancel()
        await asyncio.wait([running])
        if unsettled:  # one may still be on its way, so the next leader must wait out the Lease
            log.warning("bindings_unsettled")
        elif self._elector:
            await self._elector.release(self._feed.last_pod_event if is_current else None)
        if self._handed_over:
            self.events.set_open(True)
            await within(_FINISH_EVENTS_SECONDS, self.events.flushed())

    async def reconfigure(self, config: Configuration) -> None:
        """Raises, and changes nothing, if it cannot take effect."""
        config = confined(config, self._pool)
        if _enforces(config) != _enforces(self.config):
            raise InputError(f"enabling or disabling {ENFORCER} needs a restart")
        policy = build_policy(config, self._registry, self.core.cluster)
        for kind in policy.watches:
            if not (kind.optional or self._feed.watches(kind)):
                await check_access(self._client, kind)
        self.consulter.prepare(policy)
        self._adopt(config, policy)
        self.core.reconfigure(policy, time.monotonic())

    def _adopt(self, config: Configuration, policy: Policy) -> None:
        self.config = config
        self._feed.keep_originals(bool(policy.extenders))
        self._feed.watch(policy.watches)
        self._writer.limit(config.client_connection.qps, config.client_connection.burst)
        self.metrics.watch(policy.profiles)
        self._refresher.follow(policy)
        self._webhook_objects.reconfigured()
        if self._elector:
            self._elector.profiles = published(config.profiles)
        for note in notes(config, self._registry, is_alone=self._is_alone):
            log.warning("configuration_note", note=note)
        self._wakeup.set()

    def _leading(self) -> bool:
        return self._in_office and (self._elector is None or self._elector.leading())

    def _take_office(self) -> None:
        log.info("started_leading", profiles=list(self.core.policy.profiles))
        self._in_office = True
        self._binder.took_office()
        if self.autoscale:
            self.autoscale.took_office()
        self._wakeup.set()

    def _pod_settled(self, pod: Pod) -> None:
        self._reporter.forget(pod.uid)
        self._lag.seen(pod.uid)
        core = self.core
        if (
            pod.failure
            and self._leading()
            and pod.uid in core.cluster.pods
            and pod.spec.scheduler_name in core.policy.profiles
        ):
            self.metrics.failed_on_node(pod)

    async def _decide_forever(self) -> None:
        while not self._stopping:
            self._wakeup.clear()
            if self._may_decide():
                self._dispatcher.decide_for(_SLICE_SECONDS_WITH_AGENTS if self.autoscale else _SLICE_SECONDS)
            due = self.core.next_due()
            wait = None if due is None else due - time.monotonic()
            is_queue_long = self.core.queue.sizes[Place.ACTIVE] > _BACKLOG_PODS
            backlog = self._dispatcher.busy or (is_queue_long and self._feed.current)
            self.events.set_open(self._leading() and (self.events.overdue or not backlog))
            if wait is None or not self._may_decide():
                await self._wakeup.wait()
            else:
                await (_let_watches_deliver() if wait <= 0 else within(wait, self._wakeup.wait()))

    def _may_decide(self) -> bool:
        return not (self._dispatcher.backed_up or self._stopping or self._holds) and self._in_charge()

    async def _flush_forever(self) -> None:
        while True:
            await asyncio.sleep(_FLUSH_SECONDS)
            self.core.flush(time.monotonic())
            self._wakeup.set()


async def _let_watches_deliver() -> None:
    """In one turn of the loop the sockets are read, and in the next the informers pass on what came."""
    await asyncio.sleep(0)
    await asyncio.sleep(0)


def _enforces(config: Configuration) -> bool:
    return any(ENFORCER in enabled_names(profile) for profile in config.profiles)
