"""Child processes that never outlive us, however we end."""

import ctypes
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from scheduler.model.errors import BerthError

T = TypeVar("T")

_PR_SET_PDEATHSIG = 1


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def running(
    command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Call it from a thread that outlives the child: on Linux, the kernel kills the child when that thread ends."""
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    with log.open("ab") as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=env,
            start_new_session=True,  # so that Ctrl-C reaches only us, and we stop things in order
            preexec_fn=(lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)) if prctl else None,
        )
    try:
        yield process
    finally:
        process.kill()  # nothing that it stores is kept
        process.wait()


def wait_for(condition: Callable[[], T | None], what: str, seconds: float = 60) -> T:
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise BerthError(f"gave up after {seconds:g} s waiting for {what}")
        time.sleep(0.05)
    return result
