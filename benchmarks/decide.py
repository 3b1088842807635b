"""Times the core alone on the same workloads: no API server, no HTTP."""

import time
from random import Random

from benchmarks.workloads import WORKLOADS, Workload
from scheduler.cache.cluster import Cluster
from scheduler.config.load import build_policy, default_configuration
from scheduler.core.actions import Bind
from scheduler.core.scheduler import Core
from scheduler.registry import Registry
from scheduler.testing import parse


def microseconds_per_pod(workload: Workload) -> float:
    cluster = Cluster()
    core = Core(cluster, build_policy(default_configuration(), Registry(), cluster), Random(0))
    for manifest in [*workload.nodes(), *workload.setting(workload), *workload.pods()]:
        core.seen(parse(manifest), 0)
    started = time.process_time()
    placed = sum(isinstance(action, Bind) for action in core.decide(0))
    return 1e6 * (time.process_time() - started) / placed


if __name__ == "__main__":
    for workload in map(WORKLOADS.get, ("plain", "constrained", "varied", "small", "volumes")):
        print(f"{microseconds_per_pod(workload):5.0f} µs per decision: {workload.title}")
