"""Watches low-volume objects through kopf, as a mere watcher: no scanning, Events or finalizers."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple

import kopf
import structlog

from scheduler.kube.client import retry_delays
from scheduler.kube.credentials import Credentials, Target

log = structlog.get_logger()


class Watched(NamedTuple):
    api_version: str
    plural: str
    namespace: str = ""  # all of them
    field_selector: str = ""
    label_selector: str = ""


async def events(target: Target, watched: Watched) -> AsyncIterator[kopf.RawEvent]:
    """Every version from now on, perhaps with repeats. A deletion during an outage is missed."""
    loop, queue, stop = asyncio.get_running_loop(), asyncio.Queue[kopf.RawEvent](), threading.Event()

    def deliver(event: kopf.RawEvent) -> None:
        if not stop.is_set():
            loop.call_soon_threadsafe(queue.put_nowait, event)

    # On its way out kopf cancels every task in its loop, so it gets a thread and a loop of its own.
    # It holds nothing that needs closing, and so simply ends with the process.
    threading.Thread(target=_watch, args=(target, watched, deliver, stop), name="kopf", daemon=True).start()
    try:
        while True:
            yield await queue.get()
    finally:
        stop.set()


def _watch(target: Target, watched: Watched, deliver: Callable[[kopf.RawEvent], None], stop: threading.Event) -> None:
    logging.getLogger("kopf._core.reactor.running").setLevel(logging.ERROR)  # it warns of not owning the signals
    registry, (group, _, version) = kopf.OperatorRegistry(), watched.api_version.rpartition("/")

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.ConnectionInfo:
        credentials = Credentials(target)
        scheme, _space, token = credentials.authorization.partition(" ")
        return kopf.ConnectionInfo(
            server=credentials.address, scheme=scheme or None, token=token or None, **credentials.tls_files()
        )

    @kopf.on.event(group, version, watched.plural, registry=registry)
    async def on_event(event: kopf.RawEvent, **_: Any) -> None:
        deliver(event)

    delays = retry_delays(longest=60)
    while not stop.is_set():  # kopf gives up on an outage of a minute
        settings = _settings()
        if watched.field_selector:
            settings.watching.field_selectors[group, version, watched.plural] = watched.field_selector
        if watched.label_selector:
            settings.watching.label_selectors[group, version, watched.plural] = watched.label_selector
        operator = kopf.operator(
            registry=registry,
            settings=settings,
            standalone=True,
            namespaces=[watched.namespace] if watched.namespace else [],
            clusterwide=not watched.namespace,
        )
        try:
            asyncio.run(operator)
        except Exception as error:
            log.warning("kopf_watch_interrupted", resource=watched.plural, error=type(error).__name__)
        stop.wait(next(delays))


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.persistence.finalizer = "berth-scheduler/unused"  # or it strips other operators' kopf finalizers
    settings.process.ultimate_exiting_timeout = None  # or it kills the process ten minutes after it fails
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    return settings
