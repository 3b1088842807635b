"""Takes the sandbox's cluster back to what it held when it started."""

from msgspec import json

from scheduler.kube.connection import server_log
from scheduler.model import wire
from scheduler.model.calls import ApiError, MergePatch
from scheduler.model.errors import BerthError
from scheduler.model.kinds import NAMESPACE, Kind
from scheduler.offline.found import EXPORTED
from scheduler.offline.replicas import MAKERS
from scheduler.sandbox.loading import Loader
from scheduler.sandbox.resources import Resources, for_each, path_of

_NOT_RESET = ("Event", "Lease", "IPAddress")  # they expire, or go with their owners
# First whatever could refuse a deletion, and then each controller before what it would make again.
_FIRST = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "CronJob", "Deployment", *MAKERS[1:], "Pod")
_LAST = ("CustomResourceDefinition", "Namespace")
_PASSES = 10


class Baseline:
    def __init__(self, resources: Resources, loader: Loader) -> None:
        self._resources = resources
        self._loader = loader
        self._uids: set[str] = set()
        self._namespaces: list[str] = []

    async def take(self) -> None:
        async def note(kind: Kind) -> None:
            self._uids.update([meta.uid for meta in await self._strangers(kind)])

        # We list every kind, which is not for the user to be warned of.
        server_log.addFilter(lambda record: "v1 Endpoints is deprecated" not in record.getMessage())
        self._namespaces = [meta.name for meta in await self._strangers(NAMESPACE)]
        await for_each(await self._kinds(), note)

    async def restore(self) -> None:
        kinds, unmarked = await self._kinds(), MergePatch(metadata={"labels": None, "annotations": None})
        for name in self._namespaces:
            await self._resources.call("PATCH", path_of(NAMESPACE, "", name), unmarked)
        for _ in range(_PASSES):
            if not sum([await self._clear(kind) for kind in kinds]):
                return
            # A controller may have made a last pod. Other kinds, such as service accounts, are meant to return.
            kinds = [kind for kind in kinds if kind.name in (*MAKERS, *EXPORTED.values())]
        raise BerthError("objects keep coming back; stop whatever creates them")

    async def _kinds(self) -> list[Kind]:
        kinds = [kind for kind in await self._resources.all_kinds() if kind.name not in _NOT_RESET]
        order = {name: index - len(_FIRST) for index, name in enumerate(_FIRST)} | {
            name: n for n, name in enumerate(_LAST, 1)
        }
        return sorted(kinds, key=lambda kind: order.get(kind.name, 0))

    async def _strangers(self, kind: Kind) -> list[wire.Metadata]:
        try:
            found = [json.decode(raw, type=wire.Object).metadata async for raw in self._resources.items(kind)]
        except ApiError as error:
            if error.status != 404:  # its CRD has just gone
                raise
            return []
        return [
            wire.Metadata(meta.name, namespace=meta.namespace, uid=meta.uid)
            for meta in found
            if meta.uid not in self._uids
        ]

    async def _clear(self, kind: Kind) -> int:
        async def delete(meta: wire.Metadata) -> None:
            version = await self._resources.delete(kind, meta.namespace, meta.name)
            if kind.name == "Node":
                self._loader.wrote(kind, version)
            # It is empty by now, and its controller would take seconds to find that out.
            if kind.name == NAMESPACE.name and (left := await self._resources.get(kind, "", meta.name)):
                try:
                    await self._resources.call("PUT", f"{path_of(kind, '', meta.name)}/finalize", left | {"spec": {}})
                except ApiError as error:
                    if error.status not in (404, 409):
                        raise

        strangers = await self._strangers(kind)
        await for_each(strangers, delete)
        return len(strangers)
