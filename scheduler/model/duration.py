"""Go's durations, such as 15s or 1m30s."""

import re

from scheduler.model.errors import FieldError

_SECONDS_PER_UNIT = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]{{1,9}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS_PER_UNIT)})")


def seconds(duration: str | float, path: str = "") -> float:
    if duration == "0":
        return 0
    if not (duration and isinstance(duration, str)) or _PART.sub("", duration):
        raise FieldError(path, f"{duration!r} is not a duration such as 15s or 1m30s")
    return sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in _PART.findall(duration))
