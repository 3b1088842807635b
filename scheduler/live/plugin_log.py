"""Logs plugins' failures and slow calls. A plugin that is wrong for one pod is often wrong for thousands."""

import time
import traceback

import structlog

from scheduler.framework.faults import PluginError, frames
from scheduler.framework.step import Step
from scheduler.model.objects import Pod

log = structlog.get_logger()

_GAP_SECONDS = 10


class PluginLog:
    def __init__(self) -> None:
        self._quiet_until: dict[tuple[str, ...], float] = {}

    def failed(self, pod: Pod, error: PluginError) -> None:
        if self._is_due(error.plugin, "failed"):
            stack = frames(traceback.extract_tb(error.cause.__traceback__)) if error.cause else []
            log.error("plugin_failed", plugin=error.plugin, pod=pod.key, error=str(error), stack=stack)

    def slow(self, step: Step, seconds: float) -> None:
        if self._is_due(step.name, step.point):
            log.warning("plugin_slow", plugin=step.name, method=step.point, seconds=round(seconds, 3))

    def _is_due(self, *key: str) -> bool:
        now = time.monotonic()
        if now < self._quiet_until.get(key, now):
            return False
        self._quiet_until[key] = now + _GAP_SECONDS
        return True
