"""Carries the core's questions to extenders and webhooks, and their answers back."""

import asyncio
import time

import structlog
from msgspec import Raw, json

from scheduler.core.actions import Consult
from scheduler.core.policy import Policy
from scheduler.core.scheduler import Core
from scheduler.framework.remotes import ExtenderConfig, Verdict, Veto
from scheduler.kube.client import Client
from scheduler.live.background import Background
from scheduler.live.feed import Feed
from scheduler.live.metrics import Metrics
from scheduler.model import wire
from scheduler.model.calls import ApiError
from scheduler.model.objects import Pod
from scheduler.remote.consultant import Consultant
from scheduler.remote.extenders import Extenders
from scheduler.remote.transport import Call, RemoteError, Transport

log = structlog.get_logger()

_BRISK_SECONDS = 0.1


class Consulter:
    def __init__(self, client: Client, core: Core, feed: Feed, metrics: Metrics) -> None:
        self.brisk = False  # whether the last answer came quickly
        self._client = client
        self._core = core
        self._feed = feed
        self._metrics = metrics
        self.transport = Transport(self._record)
        self.extenders = Extenders(self.transport, self)
        self._consultant = Consultant(core.cluster, self.transport, self.extenders)
        self._fetches = asyncio.Semaphore(16)
        self._work = Background()

    def prepare(self, policy: Policy) -> None:
        """Raises for TLS material that cannot be read."""
        self.transport.prepare((f"extender {each.url_prefix}", each) for each in policy.extenders)
        self.transport.prepare((each.name, each.spec()) for each in policy.webhooks if not each.object_name)

    def submit(self, action: Consult) -> None:
        self._work.start(self._carry_out(action))

    async def abandon(self) -> None:
        await self._work.cancel()

    async def aclose(self) -> None:
        await self.transport.aclose()

    def node(self, name: str) -> Raw | None:
        return self._feed.original_nodes.get(name)

    async def pod(self, pod: Pod) -> Raw:
        """One that has gone meanwhile is sent as its name alone."""
        if original := self._feed.original_pods.get(pod.uid):
            return original
        try:
            async with self._fetches:
                fetched = await self._client.decoded(Raw, "GET", pod.path)
            if json.decode(fetched, type=wire.Object).metadata.uid == pod.uid:
                return fetched
        except ApiError as error:
            if error.status != 404:
                raise
        return Raw(json.encode({"metadata": {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}}))

    async def _carry_out(self, action: Consult) -> None:
        started = time.monotonic()
        answer: Verdict | Veto | Exception
        try:
            answer = await self._consultant.answer(action)
        except (RemoteError, ApiError) as error:
            answer = error
        except Exception as error:  # unanswered, it would hold up every pod that needs these servers
            log.exception("remote_call_failed", pod=action.pod.key)
            answer = error
        self.brisk = time.monotonic() - started < _BRISK_SECONDS
        self._core.consulted(action, answer)
        self._feed.wake()

    def _record(self, call: Call, took: float, error: RemoteError | None) -> None:
        self._metrics.remote_called(call, took, failed=error is not None)
        ignored = isinstance(call.endpoint, ExtenderConfig) and (call.endpoint.ignorable or call.stage == "prioritize")
        if error and ignored:  # any other is reported on the pod
            log.warning("extender_ignored", error=str(error))
