"""Replies as Go decodes them: keys in any case, and null for the zero value."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from msgspec import Raw, json

from scheduler.remote.transport import RemoteError

T = TypeVar("T")

MOST_POINTS = 2**50  # neither protocol limits scores, and their sum must fit in 64 bits

_decode_fields = json.Decoder(dict[str, Raw] | None).decode


def folded(fields: Mapping[str, T] | None) -> dict[str, T]:
    return {key.lower(): value for key, value in (fields or {}).items()}


def fields_of(reply: bytes | Raw) -> Callable[[str, Any], Any]:
    """Gives a function that decodes one field of the reply. Raises if the reply reports an error."""
    fields = folded(_decode_fields(reply))

    def field(name: str, shape: Any) -> Any:
        return json.decode(fields.get(name, b"null"), type=shape | None)

    if error := field("error", str):
        raise RemoteError(error)
    return field


def bounded(points: int) -> int:
    return max(-MOST_POINTS, min(points, MOST_POINTS))
