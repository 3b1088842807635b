"""The paths given to `-f` and `--config`, as names and bytes."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import BinaryIO

from scheduler.model.documents import Text
from scheduler.model.errors import InputError

MAX_BYTES = 4 * 2**30  # 150,000 pods as kubectl indents them

_LARGE = 2**26  # a smaller file is copied within a tenth of a second
_SUFFIXES = (".yaml", ".yml", ".json")


def expand(paths: Iterable[str]) -> Iterator[str]:
    """A folder stands for the manifests directly in it, in order of name, as with kubectl."""
    for path in paths:
        if path == "-" or not Path(path).is_dir():
            yield path
            continue
        found = sorted(str(file) for file in Path(path).glob("[!.]*") if file.suffix.lower() in _SUFFIXES)
        if not found:
            raise InputError(f"{path}: holds no {', '.join(_SUFFIXES)} file")
        yield from found


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


def read(path: str, limit: int = MAX_BYTES) -> bytes:
    try:
        if path == "-":
            return _read_at_most(sys.stdin.buffer, limit)
        if (size := Path(path).stat().st_size) > limit:
            raise OverflowError
        with Path(path).open("rb") as file:
            return _read_at_most(file, limit, size)
    except OSError as error:
        raise InputError(f"{display_name(path)}: {error.strerror}; check the path") from None
    except OverflowError:
        raise InputError(f"{display_name(path)}: larger than the limit of {limit:,} bytes") from None


def view(path: str) -> Text:
    """As `read`, but a large file is mapped. If it then shrinks, reading the lost part ends the process."""
    with suppress(OSError):
        if path != "-" and _LARGE <= Path(path).stat().st_size <= MAX_BYTES:
            with Path(path).open("rb") as file:
                return mmap(file.fileno(), 0, access=ACCESS_READ)
    return read(path)


def _read_at_most(file: BinaryIO, limit: int, expected: int = 0) -> bytes:
    chunks, size = [], 0
    while chunk := file.read(max(expected - size, 2**20)):  # joining a single chunk copies nothing
        chunks.append(chunk)
        size += len(chunk)
        if size > limit:
            raise OverflowError
    return b"".join(chunks)
