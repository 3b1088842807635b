"""Neon's metrics: the names and labels of both generations. Gauges are read from the ledger at each scrape."""

from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from prometheus_client import Counter, Gauge, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, UnknownMetricFamily
from prometheus_client.registry import Collector

from scheduler.autoscale.host import Host
from scheduler.autoscale.ledger import Ledger
from scheduler.autoscale.runners import MIGRATION_KIND
from scheduler.model.kinds import VIRTUAL_MACHINE

MIGRATIONS = f"{MIGRATION_KIND.lower()}s"

_PREFIX = "autoscaling_plugin_"
_SECONDS = (1e-5, 1e-4, 0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 10, 20, 45)
_JOB_KINDS = (VIRTUAL_MACHINE.name, MIGRATION_KIND)
_CALL = ("method", "desired_availability_zone", "ignored_namespace")


class Metrics(Collector):
    def __init__(self, host: Host, ledger: Ledger) -> None:
        def made(kind: Any, name: str, text: str, *labels: str, **options: Any) -> Any:
            return kind(_PREFIX + name, text, labels, registry=host.registry, **options)

        self.operations = cache(made(Counter, "k8s_ops_total", "Writes to NeonVM.", "op", "kind", "outcome").labels)
        self.created = made(Counter, "migrations_created_total", "Migrations created.")
        self.create_failures = made(Counter, "migration_create_fails_total", "Failures to create one.")
        self.deleted = made(Counter, "migrations_deleted_total", "Finished migrations deleted.", "phase")
        self.delete_failures = made(Counter, "migration_delete_fails_total", "Failures to delete one.", "phase")
        self.jobs_waiting = made(Gauge, "eventqueue_depth", "Background jobs that wait for a worker.")
        self.jobs_added = made(Counter, "eventqueue_adds_total", "Background jobs queued.")
        self.waits = [
            made(Histogram, "eventqueue_duration_seconds", "A job's wait.", buckets=[10.0**n for n in range(-8, 4)]),
            made(Histogram, "reconcile_queue_wait_durations", "A job's wait.", buckets=_SECONDS),
        ]
        self.durations = made(Histogram, "reconcile_duration_seconds", "A job.", "kind", "outcome", buckets=_SECONDS)
        self.failing = made(Gauge, "reconcile_failing_objects", "Jobs whose last try failed.", "kind")
        self.panics = Tally(dict.fromkeys(_JOB_KINDS, 0))
        self.requests: Tally[tuple[str, ...]] = Tally()
        self.results: Tally[tuple[str, str, str]] = Tally()
        self.migration_events: Tally[str] = Tally()
        self._host = host
        self._ledger = ledger
        for kind in _JOB_KINDS:
            self.failing.labels(kind)
        host.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        ledger, nodes = self._ledger, self._host.cluster.nodes
        for key in [key for key in self.results if key[1] and not nodes.get(key[1])]:
            del self.results[key]
        results = {(code, node or "<none>", has): count for (code, node, has), count in self.results.items()}
        yield _family("extension_calls_total", "Calls of the plugin.", _CALL, ledger.calls)
        yield _family("extension_call_fails_total", "Those that failed.", (*_CALL, "status"), ledger.failed_calls)
        yield _family("resource_requests_total", "Agents' requests.", ["code"], self.requests)
        yield _family("resource_requests_results_total", "Those that parsed.", ["code", "node", "has_metrics"], results)
        # Not declared a counter, whose name would gain a suffix.
        panics = UnknownMetricFamily(f"{_PREFIX}reconcile_panics_count", "Jobs that met a bug.", labels=["kind"])
        yield _filled(panics, (((kind,), count) for kind, count in self.panics.items()))
        yield from self._nodes()
        yield from self._watchers()

    def _nodes(self) -> Iterator[Metric]:
        ledger, copied = self._ledger, self._ledger.settings.metric_labels
        cpu, mem, denied = {}, {}, {}
        for node in filter(None, self._host.cluster.nodes.nodes):
            labels = node.name, *(node.labels.get(key, "") for key in copied.values())
            totals, size = ledger.totals(node.name), ledger.size_of(node.name)
            fields = {
                "Total": size,
                "Watermark": ledger.settings.watermark(node.name, size),
                "Reserved": totals.reserved,
                "Committed": totals.committed,
                "Buffer": totals.buffer,
                "CapacityPressure": totals.pressure,
                "PressureAccountedFor": totals.migrating,
                "Migrating": totals.migrating,
            }
            for field, amounts in fields.items():
                cpu[*labels, field], mem[*labels, field] = amounts.cpu / 1000, amounts.mem
            if count := ledger.should_deny.get(node.name):
                denied[*labels, "false"] = count
        names = "node", *copied
        yield _family("node_cpu_resources_current", "The ledger, in cores.", (*names, "field"), cpu)
        yield _family("node_mem_resources_current", "The ledger, in bytes.", (*names, "field"), mem)
        yield _family(
            "reserve_should_deny_total", "Pods reserved past a node's size.", (*names, "ignored_namespace"), denied
        )

    def _watchers(self) -> Iterator[Metric]:
        informers, name = self._host.informers().items(), "watcher_instance"

        def tallied(which: str) -> dict[tuple[str, str], int]:
            return {(plural, key): n for plural, each in informers for key, n in getattr(each, which).items()}

        events = tallied("events") | {(MIGRATIONS, kind): count for kind, count in self.migration_events.items()}
        relists = {(plural,): max(each.calls["List"] - 1, 0) for plural, each in informers}
        alive = {(plural,): each.current for plural, each in informers}
        failing = {(plural,): each.failing_since is not None for plural, each in informers}
        yield _family("watchers_client_calls_total", "Lists and watches.", [name, "method"], tallied("calls"))
        yield _family("watchers_events_total", "Watch events.", [name, "type"], events)
        yield _family("watchers_errors_total", "Failed lists and watches.", [name, "source"], tallied("errors"))
        yield _family("watchers_relist_requests_total", "Lists after the first.", [name], relists)
        yield _family("watchers_alive_current", "1 while it watches.", [name], alive)
        yield _family("watchers_failing_current", "1 while it fails.", [name], failing)


def _family(name: str, text: str, labels: Sequence[str], values: Mapping[Any, float]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return _filled(kind(_PREFIX + name, text, labels=labels), values.items())


def _filled(family: Any, values: Iterable[tuple[Sequence[str], float]]) -> Metric:
    for labels, value in values:
        family.add_metric(labels, value)
    return family  # type: ignore[no-any-return]
