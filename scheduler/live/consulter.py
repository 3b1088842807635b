"""Carries the core's questions to the extenders, and their answers back."""

import asyncio
import time
from collections.abc import Sequence

import aiohttp
import structlog
from msgspec import Raw, json

from scheduler.config.schema import seconds
from scheduler.core.actions import Consult
from scheduler.core.scheduler import Core
from scheduler.framework.extenders import ExtenderConfig, Verdict, Veto
from scheduler.kube.client import ApiError, Client
from scheduler.live.background import Background
from scheduler.live.feed import Feed
from scheduler.live.metrics import Metrics
from scheduler.model import wire
from scheduler.model.objects import Pod
from scheduler.remote.extenders import Extenders
from scheduler.remote.transport import ExtenderError, Transport

log = structlog.get_logger()

_DEFAULT_TIMEOUT_SECONDS = 5
_BRISK_SECONDS = 0.1


class Consulter:
    def __init__(self, client: Client, core: Core, feed: Feed, metrics: Metrics) -> None:
        self.brisk = False  # whether the last answer came quickly
        self._client = client
        self._core = core
        self._feed = feed
        self._metrics = metrics
        self._transports: dict[ExtenderConfig, Transport] = {}
        self._session = aiohttp.ClientSession(
            cookie_jar=aiohttp.DummyCookieJar(), connector=aiohttp.TCPConnector(limit=0)
        )
        self.extenders = Extenders(self._transports, self._session, self, self._record)
        self._fetches = asyncio.Semaphore(16)
        self._work = Background()

    def prepare(self, configs: Sequence[ExtenderConfig]) -> None:
        """Raises for TLS material that cannot be read. Earlier ones stay, for the calls that are under way."""
        self._transports |= {
            config: Transport(config, seconds(config.http_timeout) or _DEFAULT_TIMEOUT_SECONDS) for config in configs
        }

    def submit(self, action: Consult) -> None:
        self._work.start(self._carry_out(action))

    async def abandon(self) -> None:
        await self._work.cancel()

    async def aclose(self) -> None:
        await self._session.close()

    def node(self, name: str) -> Raw | None:
        return self._feed.original_nodes.get(name)

    async def pod(self, pod: Pod) -> Raw:
        """One that has gone meanwhile is sent as its name alone."""
        if original := self._feed.original_pods.get(pod.uid):
            return original
        try:
            async with self._fetches:
                fetched = await self._client.request("GET", pod.path)
            if json.decode(fetched, type=wire.Object).metadata.uid == pod.uid:
                return Raw(fetched)
        except ApiError as error:
            if error.status != 404:
                raise
        return Raw(json.encode({"metadata": {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}}))

    async def _carry_out(self, action: Consult) -> None:
        started = time.monotonic()
        answer: Verdict | Veto | Exception
        try:
            if action.candidates:
                answer = await self.extenders.vet(action.pod, action.extenders, action.candidates)
            else:
                answer = await self.extenders.judge(action.pod, action.extenders, action.node_names)
        except (ExtenderError, ApiError) as error:
            answer = error
        except Exception as error:  # unanswered, it would hold up every pod that needs these extenders
            log.exception("extender_call_failed", pod=action.pod.key)
            answer = error
        self.brisk = time.monotonic() - started < _BRISK_SECONDS
        self._core.consulted(action, answer)
        self._feed.wake()

    def _record(self, extender: ExtenderConfig, call: str, took: float, error: ExtenderError | None) -> None:
        self._metrics.extender_called(extender.url_prefix, call, took, failed=error is not None)
        if error and (extender.ignorable or call == "prioritize"):  # any other is reported on the pod
            log.warning("extender_ignored", error=str(error))
