"""berth: a second scheduler for Kubernetes. These names are its plugin API; everything else may change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scheduler.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """On demand, so that `berth --help` loads no NumPy."""
    if name == "__all__" or name[:1].isupper():
        return getattr(import_module("scheduler.api"), name)
    raise AttributeError(f"module 'scheduler' has no attribute {name!r}")
