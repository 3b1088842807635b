"""Takes the core's actions, and hands each to the part that carries it out."""

import time
from collections.abc import Iterator

from scheduler.core.actions import SCHEDULER_ERROR, Action, Bind, Consult, Evict
from scheduler.core.queue import Place
from scheduler.core.scheduler import Core
from scheduler.live.binder import Binder
from scheduler.live.consulter import Consulter
from scheduler.live.evictor import Evictor
from scheduler.live.lag import Lag
from scheduler.live.metrics import Metrics
from scheduler.live.reporter import Reporter

_TIMED_ONE_IN = 50


class Dispatcher:
    def __init__(
        self,
        core: Core,
        lag: Lag,
        binder: Binder,
        evictor: Evictor,
        consulter: Consulter,
        reporter: Reporter,
        metrics: Metrics,
    ) -> None:
        self._core = core
        self._lag = lag
        self._binder = binder
        self._evictor = evictor
        self._consulter = consulter
        self._reporter = reporter
        self._metrics = metrics
        self._decisions = 0

    @property
    def busy(self) -> bool:
        """With work that Events should wait for."""
        is_consulting = self._consulter.brisk and self._core.queue.sizes[Place.IN_LINE] > 0
        return self._binder.congested or self._evictor.congested or is_consulting

    @property
    def backed_up(self) -> bool:
        return self._binder.full or self._evictor.congested or self._lag.too_long

    def decide_for(self, seconds: float) -> None:
        started = first = time.monotonic()
        actions = self._core.decide(first)
        while started - first < seconds and not self.backed_up:
            action = next(actions, None) if self._decisions % _TIMED_ONE_IN else self._timed(actions)
            if action is None:
                return
            self._decisions += 1
            self._carry_out(action, started)
            started = time.monotonic()

    def _timed(self, actions: Iterator[Action]) -> Action | None:
        steps = [step for profile in self._core.policy.profiles.values() for step in profile.steps]
        self._metrics.start_sample()
        for step in steps:
            step.sample(True)
        action = next(actions, None)
        for step in steps:
            step.sample(False)
        if action:
            self._metrics.end_sample(action.pod.spec.scheduler_name)
        return action

    def _carry_out(self, action: Action, started: float) -> None:
        if isinstance(action, Consult):
            self._consulter.submit(action)
            return
        if isinstance(action, Evict):
            self._metrics.preempting(len(action.victims))
            self._evictor.submit(action)
            return
        seconds = time.monotonic() - started
        self._metrics.decided(seconds)
        if isinstance(action, Bind):
            for error in action.lost_scores:
                self._metrics.plugin_log.failed(action.pod, error)
                self._reporter.score_lost(action, error)
            self._binder.submit(action, started)
            return
        self._binder.undo(action.pod, action.profile)
        result = "error" if action.condition.reason == SCHEDULER_ERROR else "unschedulable"
        self._metrics.attempted(result, action.profile, seconds)
        if action.cause:
            self._metrics.plugin_log.failed(action.pod, action.cause)
        if action.pod.uid in self._core.queue.entries:
            self._reporter.unplaced(action)
