"""The configuration's ConfigMap: read once at the start, then watched through kopf."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import kopf
import structlog
from msgspec import json

from scheduler.kube.client import ApiError, Client, retry_delays
from scheduler.kube.credentials import Credentials, Target
from scheduler.model.errors import InputError

log = structlog.get_logger()

KEY = "config.yaml"


@dataclass(frozen=True)
class ConfigMap:
    namespace: str
    name: str
    uid: str = ""
    data: Mapping[str, str] | None = None  # None if there is no such ConfigMap

    def __str__(self) -> str:
        return f"ConfigMap {self.namespace}/{self.name}"

    def content(self) -> bytes:
        if self.data is None:
            raise InputError(f"{self} does not exist; create it with the configuration under the key {KEY}")
        if KEY not in self.data and len(self.data) != 1:
            raise InputError(f"{self} must hold the configuration under the key {KEY}, or as its only key")
        return (self.data[KEY] if KEY in self.data else next(iter(self.data.values()))).encode()

    def _with(self, body: Mapping[str, Any]) -> "ConfigMap":
        return ConfigMap(self.namespace, self.name, body["metadata"]["uid"], dict(body.get("data") or {}))

    async def read(self, client: Client) -> "ConfigMap":
        try:
            body = await client.request("GET", f"/api/v1/namespaces/{self.namespace}/configmaps/{self.name}")
        except ApiError as error:
            if error.status != 404:
                raise
            return ConfigMap(self.namespace, self.name)
        return self._with(json.decode(body))

    async def changes(self, target: Target) -> AsyncIterator["ConfigMap"]:
        """Every version from now on, perhaps with repeats."""
        loop, versions, stop = asyncio.get_running_loop(), asyncio.Queue[ConfigMap](), threading.Event()

        def deliver(version: ConfigMap) -> None:
            if not stop.is_set():
                loop.call_soon_threadsafe(versions.put_nowait, version)

        # On its way out kopf cancels every task in its loop, so it gets a thread and a loop of its own.
        # It holds nothing that needs closing, and so simply ends with the process.
        threading.Thread(target=self._watch, args=(target, deliver, stop), name="kopf", daemon=True).start()
        try:
            while True:
                yield await versions.get()
        finally:
            stop.set()

    def _watch(self, target: Target, deliver: Callable[["ConfigMap"], None], stop: threading.Event) -> None:
        logging.getLogger("kopf._core.reactor.running").setLevel(logging.ERROR)  # it warns of not owning the signals
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry)
        async def log_in(**_: Any) -> kopf.ConnectionInfo:
            credentials = Credentials(target)
            scheme, _space, token = credentials.authorization.partition(" ")
            return kopf.ConnectionInfo(
                server=credentials.address, scheme=scheme or None, token=token or None, **credentials.tls_files()
            )

        @kopf.on.event("", "v1", "configmaps", registry=registry)
        async def on_event(event: kopf.RawEvent, **_: Any) -> None:
            deleted = event["type"] == "DELETED"
            deliver(ConfigMap(self.namespace, self.name) if deleted else self._with(event["object"]))

        delays = retry_delays(longest=60)
        while not stop.is_set():  # kopf gives up on an outage of a minute
            operator = kopf.operator(
                registry=registry, settings=self._settings(), standalone=True, namespaces=[self.namespace]
            )
            try:
                asyncio.run(operator)
            except Exception as error:
                log.warning("config_watch_interrupted", config_map=self.name, error=type(error).__name__)
            stop.wait(next(delays))

    def _settings(self) -> kopf.OperatorSettings:
        """kopf as a mere watcher: no scanning, Events or finalizers, and no SIGKILL after it fails."""
        settings = kopf.OperatorSettings()
        settings.scanning.disabled = True
        settings.posting.enabled = False
        settings.persistence.finalizer = "berth-scheduler/unused"  # or it strips other operators' kopf finalizers
        settings.process.ultimate_exiting_timeout = None
        settings.watching.server_timeout = 300
        settings.watching.client_timeout = 330
        # The role allows this one name, which a list or watch must then ask for.
        settings.watching.field_selectors["", "v1", "configmaps"] = f"metadata.name={self.name}"
        return settings
