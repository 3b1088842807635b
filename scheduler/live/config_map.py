"""The configuration's ConfigMap: read once at the start, then watched through kopf."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import json

from scheduler.kube.client import Client, patiently
from scheduler.kube.credentials import Target
from scheduler.kube.kopf_watch import Watched, events
from scheduler.model.calls import ApiError
from scheduler.model.errors import InputError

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
        path = f"/api/v1/namespaces/{self.namespace}/configmaps/{self.name}"
        try:
            body = await patiently(lambda: client.request("GET", path))
        except ApiError as error:
            if error.status != 404:
                raise
            return ConfigMap(self.namespace, self.name)
        return self._with(json.decode(body))

    async def changes(self, target: Target) -> AsyncIterator["ConfigMap"]:
        """Every version from now on, perhaps with repeats."""
        # The role allows this one name, which a list or watch must then ask for.
        async for event in events(target, Watched("v1", "configmaps", self.namespace, f"metadata.name={self.name}")):
            yield ConfigMap(self.namespace, self.name) if event["type"] == "DELETED" else self._with(event["object"])
