"""Says which plugin has stopped the scheduling loop, and on which pod.

It is an alarm signal and not a thread, since a runaway regular expression never lets another thread run.
"""

import asyncio
import signal
import traceback
from types import FrameType
from typing import Any

import structlog

from scheduler.custom.views import PodView
from scheduler.framework.faults import frames
from scheduler.framework.plugin import Plugin
from scheduler.model.objects import Pod

log = structlog.get_logger()

_HUNG_SECONDS = 5
_REPEAT_SECONDS = 20


async def watch_for_hangs() -> None:
    signal.signal(signal.SIGALRM, _report)
    try:
        while True:
            signal.setitimer(signal.ITIMER_REAL, _HUNG_SECONDS, _REPEAT_SECONDS)
            await asyncio.sleep(1)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _report(_signal: int, innermost: FrameType | None) -> None:
    stack = list(traceback.walk_stack(innermost))[::-1]
    variables = [frame.f_locals for frame, _ in stack]
    owners = [owner for each in variables if isinstance(owner := each.get("self"), Plugin) and owner.custom]
    if owners:
        # The outermost is the pod that is being placed, and not one that a trial moves.
        pods = [pod for each in variables if isinstance(pod := _pod_in(each), Pod | PodView)]
        pod = f"{pods[0].namespace}/{pods[0].name}" if pods else ""
        log.error("plugin_hung", plugin=owners[-1].name, pod=pod, stack=frames(traceback.StackSummary.extract(stack)))


def _pod_in(variables: dict[str, Any]) -> object:
    return getattr(variables.get("entry") or variables.get("bind"), "pod", None) or variables.get("pod")
