"""Neon's own configuration file, which stands in for args."""

from functools import cache
from pathlib import Path
from typing import Any

from scheduler.autoscale.enforcer import AutoscaleEnforcer
from scheduler.autoscale.settings import NeonArgs, settle
from scheduler.model import spelling
from scheduler.model.documents import one_object
from scheduler.model.errors import InputError

_DEFAULT_PATH = "/etc/scheduler-plugin-config/autoscale-enforcer-config.json"
_MAX_BYTES = 2**20  # what a ConfigMap can hold


def enforcer_reading(path: str | None) -> type[AutoscaleEnforcer]:
    read_once = staticmethod(cache(lambda: _read(path or _DEFAULT_PATH)))
    return type(AutoscaleEnforcer.__name__, (AutoscaleEnforcer,), {"read_file": read_once})


def _read(path: str) -> dict[str, Any]:
    try:
        with Path(path).open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise InputError(f"larger than {_MAX_BYTES:,} bytes")
        document = one_object(data, "JSON object: the value of autoscale-enforcer-config.json in Neon's ConfigMap")
        given: dict[str, Any] = spelling.respelled(document, NeonArgs)
        settle(spelling.convert({"schedulerName": "any"} | given, NeonArgs))  # so that an error names the file
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}; give AutoscaleEnforcer args, or a file with --neon-config"
        ) from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return given
