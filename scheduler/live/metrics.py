"""The metrics. Names, labels and buckets are kube-scheduler's wherever the meaning is the same.

What the core counts in plain integers is read here only when Prometheus scrapes.
"""

from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import accumulate
from operator import mul
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from scheduler.core.actions import Bind
from scheduler.core.queue import Place
from scheduler.core.scheduler import Core
from scheduler.framework.profile import Profile
from scheduler.kube.events import EventRecorder
from scheduler.live.histogram import Histogram
from scheduler.model.objects import Pod
from scheduler.version import __version__

_RESULTS = ("scheduled", "unschedulable", "error")
# The kubelet's reasons for refusing a pod at admission. It also says OutOf<any extended resource>.
_KUBELET_REASONS = frozenset(
    {"OutOfcpu", "OutOfmemory", "OutOfpods", "OutOfephemeral-storage", "NodePorts", "NodeAffinity", "NodeName"}
    | {"TaintToleration", "TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError"}
)


class Metrics:
    def __init__(self, core: Core, events: EventRecorder, lease_name: str, leading: Callable[[], bool]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._state = _State(core, events, leading)
        registry.register(self._state)

        def counter(name: str, text: str, *labels: str) -> Callable[..., Counter]:
            return cache(Counter(f"scheduler_{name}", text, labels, registry=registry).labels)

        def histogram(name: str, text: str, scale: tuple[float, float, int], *labels: str) -> Histogram:
            first, factor, count = scale
            made = Histogram(
                f"scheduler_{name}", text, labels, list(accumulate([factor] * (count - 1), mul, initial=first))
            )
            registry.register(made)
            return made

        self._attempts = counter("schedule_attempts_total", "Attempts to schedule a pod.", "result", "profile")
        self._rejections = counter("kubelet_rejections_total", "Pods of ours that their kubelet refused.", "reason")
        self._reloads = counter("config_reloads_total", "Changes of the watched configuration.", "result")
        self._attempt_seconds = histogram(
            "scheduling_attempt_duration_seconds", "Deciding and binding.", (0.001, 2, 15), "result", "profile"
        )
        self._algorithm_seconds = histogram("scheduling_algorithm_duration_seconds", "Deciding.", (0.001, 2, 15))
        self._sli_seconds = histogram(
            "pod_scheduling_sli_duration_seconds", "From entering the queue to being bound.", (0.01, 2, 20), "attempts"
        )
        self._pod_attempts = histogram("pod_scheduling_attempts", "Attempts that a bound pod took.", (1, 2, 5))
        self._victims = histogram("preemption_victims", "Pods evicted for one pod at a time.", (1, 2, 7))
        self._extender_seconds = histogram(
            "extender_call_duration_seconds", "Calls to extenders.", (0.001, 2, 15), "extender", "call", "result"
        )
        self._point_seconds = histogram(
            "framework_extension_point_duration_seconds",
            "All plugins at an extension point, in a sample of attempts.",
            (0.0001, 2, 12),
            *("extension_point", "status", "profile"),
        )
        self._plugin_seconds = histogram(
            "plugin_execution_duration_seconds",
            "One plugin at an extension point, in a sample of attempts.",
            (0.00001, 1.5, 20),
            *("plugin", "extension_point", "status"),
        )
        self._config_ok = Gauge(
            "scheduler_config_last_reload_successful",
            "0 while the watched configuration is refused.",
            registry=registry,
        )
        leader = Gauge("leader_election_master_status", "1 on the leader, 0 on a standby.", ["name"], registry=registry)
        leader.labels(lease_name).set_function(leading)
        Gauge("scheduler_build_info", "berth's version.", ["version"], registry=registry).labels(__version__).set(1)

        self._config_ok.set(1)
        for result in ("success", "failure"):
            self._reloads(result)
        for reason in ("OutOfcpu", "OutOfmemory", "OutOfpods"):
            self._rejections(reason)

    def watch(self, profiles: Mapping[str, Profile]) -> None:
        """Follows these profiles from now on. Counters carry on from the ones that they replace."""
        self._state.replace(list(profiles.values()))
        for name in profiles:
            for result in _RESULTS:
                self._attempts(result, name)

    def decided(self, seconds: float) -> None:
        self._algorithm_seconds.observe(seconds)

    def attempted(self, result: str, profile: Profile, seconds: float) -> None:
        self._attempts(result, profile.name).inc()
        self._attempt_seconds.observe(seconds, result, profile.name)

    def bound(self, bind: Bind, started: float, now: float) -> None:
        self.attempted("scheduled", bind.profile, now - started)
        self._pod_attempts.observe(bind.attempts)
        self._sli_seconds.observe(now - bind.queued_at, str(bind.attempts) if bind.attempts < 15 else "15+")

    def preempting(self, victims: int) -> None:
        self._victims.observe(victims)

    def extender_called(self, name: str, call: str, seconds: float, *, failed: bool) -> None:
        self._extender_seconds.observe(seconds, name, call, "error" if failed else "success")

    def timed(self, profile: Profile) -> None:
        """Publishes what the profile's stopwatch has measured."""
        by_point: defaultdict[str, float] = defaultdict(float)
        for step, seconds in profile.stopwatch.laps:
            self._plugin_seconds.observe(seconds, step.name, step.point, "Success")
            by_point[step.point] += seconds
        for point, seconds in by_point.items():
            self._point_seconds.observe(seconds, point, "Success", profile.name)
        profile.stopwatch.laps.clear()

    def failed_on_node(self, pod: Pod) -> None:
        if pod.failure in _KUBELET_REASONS:
            self._rejections(pod.failure).inc()
        elif pod.failure.startswith("OutOf"):
            self._rejections("OutOfExtendedResources").inc()

    def reloaded(self, *, accepted: bool) -> None:
        self._reloads("success" if accepted else "failure").inc()
        self._config_ok.set(accepted)


class _State(Collector):
    def __init__(self, core: Core, events: EventRecorder, leading: Callable[[], bool]) -> None:
        self._core = core
        self._events = events
        self._leading = leading
        self._profiles: list[Profile] = []
        self._calls: Tally[tuple[str, ...]] = Tally()
        self._failures: Tally[tuple[str, ...]] = Tally()
        self._denials: Tally[tuple[str, ...]] = Tally()

    def replace(self, profiles: list[Profile]) -> None:
        self._take_counts()
        self._profiles = profiles

    def _take_counts(self) -> None:
        for profile in self._profiles:
            for step in profile.steps:
                self._calls[step.name, step.point] += step.calls
                self._failures[step.name, step.point] += step.failures
                step.calls = step.failures = 0
            for name in {*profile.reserve_denials, *(step.name for step in profile.filter + profile.reserve)}:
                self._denials[name,] += profile.reserve_denials.pop(name, 0)

    def collect(self) -> Iterator[Metric]:
        self._take_counts()
        core, queue = self._core, self._core.queue
        incoming = {(place.value, event): count for (place, event), count in queue.incoming.items()}
        sizes = {("nodes",): core.cluster.nodes.count, ("pods",): len(core.cluster.pods)}
        yield _family("plugin_method_calls_total", "Attempts that reached it.", ["plugin", "method"], self._calls)
        yield _family("plugin_method_failures_total", "Errors that it raised.", ["plugin", "method"], self._failures)
        post_filters = sum(count for (_, point), count in self._calls.items() if point == "PostFilter")
        yield _family("preemption_attempts_total", "Attempts that reached PostFilter.", [], {(): post_filters})
        yield _family("reserve_denied_total", "Chosen nodes refused after all.", ["plugin"], self._denials)
        yield _family("queue_incoming_pods_total", "Pods added to a queue, by cause.", ["queue", "event"], incoming)
        yield _family(
            "cache_size", "Objects in the cache.", ["type"], sizes | {("assumed_pods",): len(core.placements)}
        )
        yield _family("events_waiting", "Events not yet written.", [], {(): len(self._events.waiting)})
        yield _family("events_dropped_total", "Events given up on.", [], {(): self._events.dropped})
        if self._leading():  # a standby queues the same pods, which a sum would count twice
            pending = {(place.value,): queue.sizes[place] for place in Place if place not in (Place.OUT, Place.IN_LINE)}
            pending["active",] += queue.sizes[Place.IN_LINE]
            blocked = Tally({(step.name, profile.name): 0 for profile in self._profiles for step in profile.filter})
            blocked.update(
                (type(plugin).__name__, entry.profile.name)
                for entry in queue.entries.values()
                if entry.place in (Place.PARKED, Place.GATED)
                for plugin in entry.blockers
                if plugin
            )
            yield _family("pending_pods", "Pending pods, by queue.", ["queue"], pending)
            yield _family("unschedulable_pods", "Parked pods, by rejecting plugin.", ["plugin", "profile"], blocked)


def _family(name: str, text: str, labels: list[str], values: Mapping[Any, int]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"scheduler_{name}", text, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family
