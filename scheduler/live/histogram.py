"""A histogram for the path of every pod. With one thread, it needs none of the locks that make the library's slow."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector


class Histogram(Collector):
    def __init__(self, name: str, text: str, labels: Sequence[str], bounds: list[float]) -> None:
        self._family = name, text, labels
        self._bounds = bounds
        self._counts: defaultdict[tuple[str, ...], list[int]] = defaultdict(lambda: [0] * (len(bounds) + 1))
        self._sums: defaultdict[tuple[str, ...], float] = defaultdict(float)
        if not labels:
            self._counts.setdefault((), [0] * (len(bounds) + 1))

    def observe(self, value: float, *labels: str) -> None:
        self._counts[labels][bisect_left(self._bounds, value)] += 1
        self._sums[labels] += value

    def collect(self) -> Iterator[Metric]:
        name, text, label_names = self._family
        family = HistogramMetricFamily(name, text, labels=label_names)
        bounds = [*(repr(bound).removesuffix(".0") for bound in self._bounds), "+Inf"]  # as Go prints them
        for labels, counts in self._counts.items():
            family.add_metric(labels, list(zip(bounds, accumulate(counts), strict=True)), self._sums[labels])
        yield family
