"""The API's two ways to read a kind: a paged list, and a watch."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from urllib.parse import urlencode

from msgspec import DecodeError, Raw, Struct, field, json

from scheduler.kube.client import Client, Status, patiently
from scheduler.kube.connection import watch_seconds
from scheduler.model import nesting
from scheduler.model.calls import ApiError
from scheduler.model.kinds import Kind

_PAGE_SIZE = 1000  # 10 MB of large pods, which holds up the loop for tens of milliseconds


class _ListMetadata(Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = field(default="", name="continue")


class _Page(Struct):
    metadata: _ListMetadata
    items: list[Raw] | None = None


class WatchEvent(Struct, gc=False):
    type: str
    object: Raw


async def _page(client: Client, kind: Kind, query: str) -> _Page:
    try:
        return await patiently(lambda: client.decoded(_Page, "GET", f"{kind.path}?{query}"))
    except ApiError as error:
        if kind.optional and error.status == 404:
            advice = "" if kind.api_version.partition("/")[0].endswith(".k8s.io") else "; install its CRD"
            raise ApiError(404, f"the cluster does not serve {kind.name} in {kind.api_version}{advice}") from None
        raise


async def served(client: Client, kind: Kind) -> Kind:
    """In the one version that the cluster has."""
    if not kind.older_version:
        return kind
    try:
        await _page(client, kind, "limit=1")
    except ApiError as error:
        if error.status != 404:
            raise
        kind = replace(kind, api_version=kind.older_version)
    return replace(kind, older_version="")


async def list_pages(client: Client, kind: Kind) -> AsyncIterator[tuple[list[Raw], str]]:
    """Each page's objects, with the version at which the whole list was taken."""
    query = {"limit": str(_PAGE_SIZE), "fieldSelector": kind.field_selector}
    kind = await served(client, kind)
    page = await _page(client, kind, urlencode(query))
    while page.metadata.next_page:
        # The server prepares the next page while the caller reads this one.
        following = asyncio.create_task(_page(client, kind, urlencode(query | {"continue": page.metadata.next_page})))
        try:
            await asyncio.sleep(0)  # in one turn of the loop the request is made,
            await asyncio.sleep(0)  # and by the next it has left
            yield page.items or [], page.metadata.resource_version
            page = await following
        finally:
            following.cancel()
    yield page.items or [], page.metadata.resource_version


async def check_access(client: Client, kind: Kind) -> None:
    """Raises unless we may both list and watch the kind."""
    version = await current_version(client, kind)

    async def open_watch() -> None:
        async with watch(client, kind, version):
            pass

    await patiently(open_watch)


async def current_version(client: Client, kind: Kind) -> str:
    return (await _page(client, kind, "limit=1")).metadata.resource_version


@asynccontextmanager
async def watch(client: Client, kind: Kind, version: str) -> AsyncIterator[AsyncIterator[list[WatchEvent]]]:
    """Gives the events after `version`, bookmarks among them, in batches as they arrive."""
    query = {
        "watch": "true",
        "resourceVersion": version,
        "allowWatchBookmarks": "true",
        "timeoutSeconds": watch_seconds(),
        "fieldSelector": kind.field_selector,
    }
    async with client.stream(f"{kind.path}?{urlencode(query)}") as read:
        yield _batches(read)


async def _batches(read: Callable[[], Awaitable[bytes]]) -> AsyncIterator[list[WatchEvent]]:
    partial = b""
    while chunk := await read():
        *lines, partial = (partial + chunk).split(b"\n")
        try:
            events = nesting.decode(b"[%b]" % b",".join(lines), list[WatchEvent])
        except DecodeError:
            raise ApiError(0, "the watch sent something other than an event") from None
        for event in events:
            if event.type == "ERROR":
                status = json.decode(event.object, type=Status)
                raise ApiError(status.code, status.message)
        if events:
            yield events
