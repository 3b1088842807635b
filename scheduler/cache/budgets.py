"""Disruption budgets, less the evictions of ours that their status does not show yet."""

from collections import Counter
from collections.abc import Callable, Iterable

from scheduler.cache.label_index import BySelector
from scheduler.model.objects import Budget, Pod


class Budgets:
    def __init__(self) -> None:
        self._index: BySelector[Budget] = BySelector()
        self._spent: dict[str, set[str]] = {}  # UIDs: of the budget, and of its pods that we evicted

    def replace(self, old: Budget | None, new: Budget | None, still_runs: Callable[[str], bool]) -> None:
        if old:
            self._index.remove(old)
            # A status that is written after a pod began to terminate has counted it.
            uncounted = set(filter(still_runs, self._spent.pop(old.uid, ())))
            if new and uncounted:
                self._spent[new.uid] = uncounted
        if new:
            self._index.add(new, frozenset([new.namespace]), new.selector)

    def covering(self, pod: Pod) -> list[Budget]:
        """An empty selector covers the whole namespace, where kube-scheduler 1.34 takes it to cover nothing."""
        return [
            budget
            for budget in self._index.candidates(pod.namespace, pod.labels)
            if budget.namespace == pod.namespace and budget.selector.matches(pod.labels)
        ]

    def record(self, pod: Pod, *, evicted: bool) -> None:
        for spent in self._spent.values():  # all, since its labels may have changed
            spent.discard(pod.uid)
        for budget in self.covering(pod) if evicted else ():
            self._spent.setdefault(budget.uid, set()).add(pod.uid)

    def protected(self, pods: Iterable[Pod]) -> set[str]:
        """The UIDs of the pods whose eviction would break a budget, if they all went in this order."""
        taken: Counter[str] = Counter()
        breaking = set()
        for pod in pods:
            for budget in self.covering(pod):
                spent = self._spent.get(budget.uid, ())
                if pod.name not in budget.disrupted and pod.uid not in spent:
                    taken[budget.uid] += 1
                    if taken[budget.uid] + len(spent) > budget.allowed:
                        breaking.add(pod.uid)
        return breaking
