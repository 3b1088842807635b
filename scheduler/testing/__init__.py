"""Short builders of manifests, for tests, benchmarks and the demo."""

from scheduler.testing.builders import Manifest, budget, namespace, node, parse, pod, pod_term, service, spread

__all__ = ["Manifest", "budget", "namespace", "node", "parse", "pod", "pod_term", "service", "spread"]
