"""JSON from the API server, which stores objects that nest up to 10,000 deep, in `managedFields` for one.

msgspec recurses even through what it skips, and raises `RecursionError` at about 1,000 levels on Python 3.11. One
such object would make a whole list or watch unreadable, so its depths are cut off.
"""

import re
from collections.abc import Callable
from functools import cache, reduce
from typing import Any, TypeVar

from msgspec import json

T = TypeVar("T")

CUT = b'{"berth-scheduler/nested-too-deeply":{}}'  # stands for what was cut off

_KEPT_LEVELS = 100
# A `Raw` that only just passed would fail when it is read further down the stack, so we decode inside this many arrays.
_MARGIN = 50
_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+(?:([\[{])|([\]}]))?')


def decode(data: bytes, shape: type[T]) -> T:
    """Raises `DecodeError`."""
    decode_padded = _decoder(shape)  # type: ignore[arg-type]
    padded = b"".join((b"[" * _MARGIN, data, b"]" * _MARGIN))
    try:
        value = decode_padded(padded)
    except RecursionError:
        value = decode_padded(_cut(padded, _MARGIN + _KEPT_LEVELS))
    for _ in range(_MARGIN):
        (value,) = value
    return value  # type: ignore[no-any-return]


@cache
def _decoder(shape: Any) -> Callable[[bytes], Any]:
    return json.Decoder(reduce(lambda inner, _: tuple[inner], range(_MARGIN), shape)).decode  # type: ignore[valid-type]


def _cut(data: bytes, levels: int) -> bytes:
    parts, start, depth = [], 0, 0
    for match in _NEXT_BRACKET.finditer(data):
        if match[1]:
            depth += 1
            if depth == levels + 1:
                parts.append(data[start : match.start(1)])
                start = len(data)
        elif match[2]:
            depth -= 1
            if depth == levels:
                start = match.end()
    return CUT.join([*parts, data[start:]])
