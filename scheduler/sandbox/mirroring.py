"""Plays another cluster's changes into the sandbox: once, continuously, or from a recording."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from scheduler.model.calls import ApiError
from scheduler.model.errors import BerthError, InputError
from scheduler.model.selectors import Selector
from scheduler.sandbox.copies import is_left_out
from scheduler.sandbox.loading import title
from scheduler.sandbox.parts import Sandbox
from scheduler.sandbox.resources import path_of
from scheduler.sandbox.source import Happening, Source


async def import_once(sandbox: Sandbox, source: Source, selector: Selector) -> list[str]:
    """A complaint for each object that was refused."""
    latest = {}
    for verb, manifest in await source.start():
        latest[title(manifest)] = None if verb == "Delete" else manifest
    wanted = [each for each in latest.values() if each and selector.matches(each["metadata"].get("labels", {}))]
    return await sandbox.loader.load(wanted, strict=False)


async def follow(sandbox: Sandbox, source: Source, complain: Callable[[str], None]) -> None:
    while True:
        happening = await source.happenings.get()
        try:
            async with sandbox.loader.turn:
                await _play(sandbox, happening)
        except BerthError as error:
            complain(f"{title(happening.manifest)}: {error}")


async def replay(sandbox: Sandbox, happenings: Iterable[tuple[str, Happening]]) -> None:
    waiting = sandbox.service.core.queue.entries
    for place, happening in happenings:
        is_pod = happening.manifest["kind"] == "Pod"
        try:
            if is_pod:
                await sandbox.loader.seen()
            if not await _play(sandbox, happening):
                raise InputError("it was never added")
        except BerthError as error:
            raise InputError(f"{place}: {title(happening.manifest)}: {error}") from None
        if is_pod or waiting:  # or else nothing could be scheduled, and a thousand nodes need not wait for each other
            await sandbox.loader.settled()
    await sandbox.loader.settled()


async def _play(sandbox: Sandbox, happening: Happening) -> bool:
    """False if it concerns an object that is not here."""
    verb, manifest = happening
    kind, meta = await sandbox.resources.kind_of(manifest), manifest["metadata"]
    if is_left_out(manifest):
        return True
    # An update of a bound pod would bring the other scheduler's choice with it. Only its end counts.
    if verb == "Update" and kind.name == "Pod" and manifest.get("spec", {}).get("nodeName"):
        if (phase := manifest.get("status", {}).get("phase")) in ("Succeeded", "Failed"):
            with suppress(ApiError):  # it is gone, or has ended here
                path = f"{path_of(kind, meta.get('namespace', ''), meta['name'])}/status"
                ended = await sandbox.resources.call("PATCH", path, {"status": {"phase": phase}})
                sandbox.loader.wrote(kind, ended["metadata"]["resourceVersion"])
        return True
    existing = await sandbox.resources.get(kind, meta.get("namespace", ""), meta["name"]) if "name" in meta else None
    if verb == "Delete" and existing:
        version = await sandbox.resources.delete(kind, meta.get("namespace", ""), meta["name"])
        sandbox.loader.wrote(kind, "" if existing.get("status", {}).get("phase") == "Succeeded" else version)
    elif verb == ("Update" if existing else "Add"):
        with sandbox.loader.holding():  # or a kubelet could start a pod that arrives finished
            await sandbox.loader.put(manifest, strict=False)
            await sandbox.loader.kubelets_have_seen()
    # Our scheduler may have evicted a pod that the other cluster deletes later.
    return verb == "Add" or existing is not None or kind.name == "Pod"
