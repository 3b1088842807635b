"""Carries out bindings in the background: PreBind, Bind and PostBind.

A pod's room is given back only when its binding certainly did not happen. Until then it stays charged, and the
watch, not the reply, is what finally shows the pod as bound.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import islice

import structlog

from scheduler.core.actions import Bind
from scheduler.core.rivals import LONGEST_WAIT_SECONDS
from scheduler.core.scheduler import Core
from scheduler.framework.faults import PluginError
from scheduler.framework.plugin import SKIP, Api
from scheduler.framework.profile import Profile
from scheduler.framework.step import Step
from scheduler.kube.client import retry_delays
from scheduler.kube.writer import CONNECTIONS, NotLeaderError, Writer
from scheduler.live.background import Background
from scheduler.live.consulter import Consulter
from scheduler.live.feed import Feed
from scheduler.live.lag import Lag
from scheduler.live.metrics import Metrics
from scheduler.live.reporter import Reporter
from scheduler.model import nesting, wire
from scheduler.model.calls import ApiError
from scheduler.model.objects import Pod
from scheduler.remote.transport import RemoteError

log = structlog.get_logger()

# Deciding stops at this many bindings ready to send, so that a late urgent pod never waits behind thousands.
# It resumes at half: deciding in batches keeps the arrays in the processor's cache.
_MOST_READY = 256
_TRIES_BEFORE_WARNING = 3
_SLOW_SECONDS = 2
_UNDO_TRIES = 8
_TRUSTED_SECONDS = 1
_NO_WAIT_SECONDS = 0.001
_LATE_COMMIT_SECONDS = 7  # etcd's own timeout, for a write that the API server has given up
# For users' plugins. PreBind may wait as long as volumes do; Bind occupies one of the connections.
_PLUGIN_SECONDS = {"PreBind": 600, "Bind": 60, "PostBind": 60, "UndoPreBind": 60}


class _NoLongerFitsError(Exception):
    pass


class _WithdrawnError(Exception):
    """The pod was bound or deleted while it waited."""


class _Rechecking:
    """The API as a Bind plugin gets it. A binding that waits for a rate limit or a connection is checked again."""

    def __init__(self, writer: Writer, check: Callable[[], None]) -> None:
        self.until = writer.until
        self._writer = writer
        self._check = check
        self._checked_at = time.monotonic()

    async def request(self, method: str, path: str, body: object = None) -> bytes:
        return await self._writer.request(method, path, body, self._recheck if path.endswith("/binding") else None)

    def _recheck(self) -> None:
        if time.monotonic() - self._checked_at > _NO_WAIT_SECONDS:
            self._check()


class Binder:
    def __init__(
        self,
        core: Core,
        feed: Feed,
        lag: Lag,
        writer: Writer,
        reporter: Reporter,
        metrics: Metrics,
        consulter: Consulter,
    ) -> None:
        self.full = False
        self._debug = log.debug  # a look-up through structlog's proxy costs more than the call
        self._core = core
        self._writer = writer
        self._reporter = reporter
        self._metrics = metrics
        self._feed = feed
        self._lag = lag
        self._consulter = consulter
        self._connections = asyncio.Semaphore(CONNECTIONS)
        self._extender_connections = asyncio.Semaphore(CONNECTIONS)  # apart, so that a hung one holds up no other pod
        self._ready = 0  # being sent, or waiting for a connection; one that waits to be retried holds up nobody
        self._preparing: set[asyncio.Task[None] | None] = set()  # those in PreBind, which may wait for minutes
        self._work = Background()
        self._interrupted: dict[str, tuple[Pod, Profile]] = {}  # by UID: PreBind or its undoing was cut short
        self._undoing: dict[str, asyncio.Event] = {}  # by UID, each set when that has ended

    @property
    def congested(self) -> bool:
        return self._ready > CONNECTIONS

    def submit(self, bind: Bind, started: float) -> None:
        self._count_ready(+1)
        self._work.start(self._carry_out(bind, started))

    def undo(self, pod: Pod, profile: Profile) -> None:
        """For a pod that is left unplaced."""
        if profile.undo_pre_bind and pod.uid not in self._undoing:
            self._undoing[pod.uid] = asyncio.Event()
            self._work.start(self._undo(pod, profile))

    def took_office(self) -> None:
        while self._interrupted:
            self.undo(*self._interrupted.popitem()[1])

    async def request(self, method: str, path: str, body: object = None) -> bytes:
        """PreBind's writes share the connections of the bindings that they lead to."""
        self._count_ready(+1)
        try:
            async with self._connections:
                return await self._writer.request(method, path, body)
        finally:
            self._count_ready(-1)

    async def until(self, condition: Callable[[], bool], seconds: float) -> bool:
        return await self._writer.until(condition, seconds)

    async def finished(self) -> None:
        """Pods that still wait for their volumes are left to the next leader."""
        await asyncio.sleep(0)  # a task that is cancelled before it starts would stay counted as ready
        for task in self._work.tasks & self._preparing:
            task.cancel()
        await self._work.finished()

    async def abandon(self) -> bool:
        """Gives up every binding under way, and returns whether there was one: it may yet be applied."""
        return await self._work.cancel()

    def _count_ready(self, step: int) -> None:
        self._ready += step
        if self._ready >= _MOST_READY:
            self.full = True
        elif step < 0 and self._ready in (_MOST_READY // 2, CONNECTIONS):
            self.full = False
            self._feed.wake()

    async def _carry_out(self, bind: Bind, started: float) -> None:
        self._count_ready(-1)
        try:
            await self._prepare(bind)
            if not await self._bind(bind, started):
                self.undo(bind.pod, bind.profile)
                return
        except _WithdrawnError:
            self.undo(bind.pod, bind.profile)
            return
        except Exception as error:
            if bind.pod.uid not in self._core.placements:
                self.undo(bind.pod, bind.profile)
            self._core.bind_failed(bind.pod.uid, error, time.monotonic())
            self._feed.wake()
            return
        if bind.pod.uid in self._core.placements and not bind.extender:  # which may bind later, or never
            self._lag.bound(bind.pod.uid)
        self._metrics.bound(bind, started, time.monotonic())
        self._reporter.scheduled(bind)
        if self._core.witness:
            self._core.witness.concluded(bind.pod, None)
        self._debug("pod_bound", pod=bind.pod.key, node=bind.node_name)
        for step in bind.profile.post_bind:
            try:
                await self._run(step, bind, self._writer)
            except PluginError as error:
                log.warning("post_bind_failed", pod=bind.pod.key, error=str(error))

    async def _prepare(self, bind: Bind) -> None:
        task = asyncio.current_task()
        self._preparing.add(task)
        may_wait = bind.pod.claims or bind.pod.device_claims
        nominating = asyncio.get_running_loop().call_later(_SLOW_SECONDS, self._nominate, bind) if may_wait else None
        try:
            if bind.not_before:
                await asyncio.sleep(bind.not_before - time.monotonic())
            # Only once, or a busy rival could starve the pod.
            if bind.attempts == 1 and self._core.rivals.go_first(bind.pod, bind.node_name, time.monotonic()):
                await self._give_way(bind)
            if undoing := self._undoing.get(bind.pod.uid):
                await undoing.wait()
            for step in bind.profile.pre_bind:
                await self._run(step, bind, self)
        except (asyncio.CancelledError, NotLeaderError):
            self._interrupted[bind.pod.uid] = bind.pod, bind.profile
            raise
        finally:
            self._preparing.remove(task)
            if nominating:
                nominating.cancel()

    async def _give_way(self, bind: Bind) -> None:
        since, patience = time.monotonic(), self._core.rivals.patience
        await self.until(lambda: (now := time.monotonic()) - since >= patience(now), LONGEST_WAIT_SECONDS)
        self._check(bind, False, since)  # or PreBind could tie a volume to a node that has no room left

    def _nominate(self, bind: Bind) -> None:
        """So that node autoscalers spare the node while the pod waits for it."""
        if self._core.nominating(bind.pod.uid):
            self._work.start(self._reporter.nominate(bind))

    async def _undo(self, pod: Pod, profile: Profile) -> None:
        try:
            for step in profile.undo_pre_bind:
                for delay in islice(retry_delays(), _UNDO_TRIES):
                    if pod.uid in self._core.cluster.pods:  # it has been placed again, or is bound after all
                        return
                    try:
                        pending = step.call(self, pod)
                        await (self._timed(step, pending) if step.custom else pending)
                        break
                    except NotLeaderError:
                        raise
                    except Exception as error:
                        log.warning("undo_failed", pod=pod.key, error=str(step.failed(error)))
                        if not (isinstance(error, ApiError) and (error.passing or error.status == 409)):
                            break
                    await asyncio.sleep(delay)
        except (asyncio.CancelledError, NotLeaderError) as error:
            self._interrupted[pod.uid] = pod, profile
            if isinstance(error, asyncio.CancelledError):
                raise
        finally:
            self._undoing.pop(pod.uid).set()

    async def _bind(self, bind: Bind, decided_at: float) -> bool:
        """Whether the pod is now on our node. If it is gone or elsewhere, the watch settles it. Raises if unbound."""
        may_have_applied, may_apply_until = False, 0.0
        for tries, delay in enumerate(retry_delays(), 1):
            try:
                return await self._send(bind, partial(self._check, bind, tries > 1, decided_at))
            except _WithdrawnError:
                return may_have_applied and self._seen_on_node(bind)
            except (PluginError, RemoteError, _NoLongerFitsError) as failure:
                cause = failure.cause if isinstance(failure, PluginError) else None
                error = cause if isinstance(cause, ApiError) else None
                # Someone else's binder may have bound the pod before it failed.
                may_have_applied |= isinstance(failure, RemoteError) or any(step.custom for step in bind.profile.bind)
                if error and error.passing:
                    if error.unclear:
                        may_have_applied, may_apply_until = True, time.monotonic() + _LATE_COMMIT_SECONDS
                elif not (may_have_applied or (error and error.status in (404, 409))):
                    raise
                else:
                    await self.until(
                        lambda: bind.pod.uid not in self._core.placements, may_apply_until - time.monotonic()
                    )
                    if (outcome := await self._look(bind, failure)) is not None:
                        return outcome
                log.warning("binding_retried", pod=bind.pod.key, node=bind.node_name, error=str(failure))
                if tries >= _TRIES_BEFORE_WARNING and bind.pod.uid in self._core.placements:
                    self._reporter.warn(bind.pod, f"{failure}; still trying")
                await asyncio.sleep(max(delay, error.retry_after if error else 0))
            await self._feed.synced()
        raise AssertionError("the delays never end")

    async def _send(self, bind: Bind, check: Callable[[], None]) -> bool:
        if bind.extender:
            async with self._extender_connections:
                check()
                self._writer.guard()
                if await self._consulter.extenders.bind(bind.extender, bind.pod, bind.node_name):
                    return True
        self._count_ready(+1)
        try:
            async with self._connections:
                check()
                api = _Rechecking(self._writer, check)
                for step in bind.profile.bind:
                    if await self._run(step, bind, api) is not SKIP:
                        return not step.custom or await self._confirm(step, bind)
                raise PluginError("every Bind plugin skipped the pod")
        finally:
            self._count_ready(-1)

    async def _confirm(self, step: Step, bind: Bind) -> bool:
        """On a plugin's word alone, a pod that it forgot to bind would hold its room and wait for ever."""
        complaint = f'running Bind plugin "{step.name}": it neither bound the pod nor returned SKIP'
        outcome = await self._look(bind, PluginError(complaint, step.name))
        if outcome is None:
            raise PluginError(f'cannot tell whether plugin "{step.name}" bound the pod', step.name)
        return outcome

    def _check(self, bind: Bind, retry: bool, decided_at: float) -> None:
        """Checks a decision again if it has aged, or its node or its claims may have changed since."""
        placement = self._core.placements.get(bind.pod.uid)
        if placement is None or placement.node_name != bind.node_name:
            raise _WithdrawnError
        aged = (
            retry
            or placement.waited
            or self._core.rivals.has_disturbed(bind.node_name, placement.disturbances)
            or time.monotonic() - decided_at > _TRUSTED_SECONDS
        )
        if (aged or bind.pod.claims or bind.pod.device_claims) and (why := placement.objection()):
            raise _NoLongerFitsError(f"node {bind.node_name} no longer fits: {why}")

    def _seen_on_node(self, bind: Bind) -> bool:
        pod = self._core.cluster.pods.get(bind.pod.uid)
        return pod is not None and pod.node_name == bind.node_name

    async def _look(self, bind: Bind, failure: Exception) -> bool | None:
        """`_bind`'s answer, read from the server; None if the server does not say."""
        try:
            pod = nesting.decode(await self._writer.request("GET", bind.pod.path), wire.Pod)
        except ApiError as error:
            return False if (error.status, error.about) == (404, bind.pod.name) else None
        if pod.metadata.uid == bind.pod.uid and not pod.spec.node_name:
            raise failure
        return (pod.metadata.uid, pod.spec.node_name) == (bind.pod.uid, bind.node_name)

    async def _run(self, step: Step, bind: Bind, api: Api) -> object:
        pending = step.call(api, bind.pod, bind.node_name)
        try:
            outcome = await (self._timed(step, pending) if step.custom else pending)
        except (NotLeaderError, _NoLongerFitsError, _WithdrawnError):
            raise
        except Exception as error:
            outcome = step.failed(error)
        if self._core.witness:
            self._core.witness.ran(step, bind.pod, outcome)
        if isinstance(outcome, PluginError):
            raise outcome
        return outcome

    async def _timed(self, step: Step, pending: Awaitable[object]) -> object:
        started = time.monotonic()
        try:
            return await asyncio.wait_for(pending, _PLUGIN_SECONDS[step.point])
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            raise RuntimeError("it awaited something that was cancelled") from None
        finally:
            self._metrics.awaited(step, time.monotonic() - started)
