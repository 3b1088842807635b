"""How a long-running command starts, hears that it must stop, and ends."""

import asyncio
import gc
import signal
from collections.abc import Coroutine
from typing import Any

import uvloop

from scheduler.model.errors import BerthError


class StoppedError(Exception):
    """Ends the task group, and with it every background task."""


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    gc.freeze()  # what start-up made lives to the end
    try:
        uvloop.run(work)
    except ExceptionGroup as group:
        expected, bugs = group.split((BerthError, StoppedError))
        if bugs or not expected:
            raise
        first: BaseException = expected
        while isinstance(first, ExceptionGroup):
            first = first.exceptions[0]
        if isinstance(first, BerthError):
            raise first from None


def stop_requested() -> asyncio.Event:
    stop = asyncio.Event()
    hangup = () if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else (signal.SIGHUP,)  # as under nohup
    for number in (signal.SIGTERM, signal.SIGINT, *hangup):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
