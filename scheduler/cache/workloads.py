"""Services and controllers, kept to answer one question: which pods are this pod's siblings?"""

from collections.abc import Mapping

from scheduler.cache.label_index import BySelector
from scheduler.model.objects import Pod, Workload
from scheduler.model.selectors import EVERYTHING, Selector


class Workloads:
    def __init__(self, records: Mapping[str, Mapping[tuple[str, str], Workload]]) -> None:
        self._records = records
        self._services: BySelector[Workload] = BySelector()

    def replace(self, old: Workload | None, new: Workload | None) -> None:
        if old and _is_selecting_service(old):
            self._services.remove(old)
        if new and _is_selecting_service(new):
            self._services.add(new, frozenset([new.namespace]), new.selector)

    def siblings(self, pod: Pod) -> Selector:
        """Selects the pods that share all of this pod's Services and its controller; empty if it has none."""
        selector = EVERYTHING
        for service in self._services.candidates(pod.namespace, pod.labels):
            if service.namespace == pod.namespace and service.selector.matches(pod.labels):
                selector &= service.selector
        owner = pod.controller and self._records[pod.controller[0]].get((pod.namespace, pod.controller[1]))
        return selector & owner.selector if owner else selector


def _is_selecting_service(workload: Workload) -> bool:
    return workload.kind == "Service" and bool(workload.selector.requirements)
