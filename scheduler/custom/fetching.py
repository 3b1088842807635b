"""One call of a plugin's `refresh`."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Any

from scheduler.framework.plugin import Plugin


def fetch(plugin: Plugin[Any], run: Callable[[Coroutine[Any, Any, Any]], Any]) -> Any:
    """Blocks, and raises `PluginError`. `run` completes a `refresh` that is async."""
    try:
        data = plugin.refresh()
        data = run(data) if inspect.iscoroutine(data) else data
        if data is None:
            raise TypeError("it returned None, and must return the new data")
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # such as the CancelledError of a task of its own
        raise plugin.failure("Refresh", error) from None
    return data
