"""The simulator's record files: JSON Lines of `time`, `event` and `resource`."""

import asyncio
import codecs
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import DecodeError, Raw, Struct, json

from scheduler.kube.credentials import Target
from scheduler.live.background import within
from scheduler.live.process import StoppedError, stop_requested
from scheduler.model.errors import FieldError, InputError
from scheduler.offline import files
from scheduler.offline.found import objects_in
from scheduler.sandbox.source import Happening, ReadOnlyClient, Source, Verb


class _Line(Struct):
    event: Verb
    resource: Raw
    time: Any = None


def read(path: str) -> Iterator[tuple[str, Happening]]:
    """Each with its file and line."""
    data = files.read(path)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    for number, text in enumerate(data.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        if text.strip():
            problems: list[str] = []
            try:
                line = json.decode(text, type=_Line)
                found = [each.manifest() for each in objects_in(line.resource, path, f"line {number}", "", problems)]
            except (DecodeError, UnicodeDecodeError, RecursionError, FieldError) as error:
                raise InputError(f"{path}: line {number}: {FieldError.from_msgspec(error)}") from None
            if problems:
                raise InputError(problems[0])
            yield from ((f"{path}: line {number}", Happening(line.event, manifest)) for manifest in found)


async def record(target: Target, path: str, seconds: float | None) -> None:
    async with ReadOnlyClient(target) as client, asyncio.TaskGroup() as tasks:
        source, stop = Source(client, tasks), stop_requested()
        first = await source.start()  # before the file is opened, so that a wrong address costs no earlier recording
        try:
            descriptor = os.open(Path(path), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; check the path") from None
        with os.fdopen(descriptor, "wb") as file:

            def write(happenings: list[Happening]) -> None:
                now = datetime.now(UTC)
                file.writelines(
                    json.encode({"time": now, "event": verb, "resource": each}) + b"\n" for verb, each in happenings
                )
                file.flush()

            async def follow() -> None:
                while True:
                    write([await source.happenings.get()])

            write(first)
            following = tasks.create_task(follow())
            await (within(seconds, stop.wait()) if seconds else stop.wait())
            following.cancel()
            write([source.happenings.get_nowait() for _ in range(source.happenings.qsize())])
        raise StoppedError
