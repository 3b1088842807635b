"""Data from outside the cluster, such as prices or load, for either kind of plugin."""

from typing import Any

from scheduler.framework.faults import NoDataError


class _NotYet:
    def __get__(self, plugin: object, owner: type | None = None) -> Any:
        if plugin is None:
            return self
        raise NoDataError("its refresh() has not yet succeeded")


class Refreshing:
    refresh_seconds: float = 60
    # What `refresh` last returned. Until then, reading it fails the call, unless the class gives a first value.
    data: Any = _NotYet()

    def refresh(self) -> Any:
        """Fetches and returns new data. It runs in a thread of its own, so it may block, and must change nothing."""
        raise NotImplementedError
