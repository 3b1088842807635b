"""Services and controllers, kept to answer one question: which pods are this pod's siblings?"""

from scheduler.cache.label_index import BySelector
from scheduler.model.objects import Pod, Workload
from scheduler.model.selectors import EVERYTHING, Selector


class Workloads:
    def __init__(self) -> None:
        self._by_name: dict[tuple[str, str, str], Workload] = {}
        self._services: BySelector[Workload] = BySelector()

    def get(self, kind: str, namespace: str, name: str) -> Workload | None:
        return self._by_name.get((kind, namespace, name))

    def replace(self, old: Workload | None, new: Workload | None) -> None:
        if old:
            del self._by_name[old.kind, old.namespace, old.name]
            if _is_selecting_service(old):
                self._services.remove(old)
        if new:
            self._by_name[new.kind, new.namespace, new.name] = new
            if _is_selecting_service(new):
                self._services.add(new, frozenset([new.namespace]), new.selector)

    def siblings(self, pod: Pod) -> Selector:
        """Selects the pods that share all of this pod's Services and its controller; empty if it has none."""
        selector = EVERYTHING
        for service in self._services.candidates(pod.namespace, pod.labels):
            if service.namespace == pod.namespace and service.selector.matches(pod.labels):
                selector &= service.selector
        owner = pod.controller and self.get(pod.controller[0], pod.namespace, pod.controller[1])
        return selector & owner.selector if owner else selector


def _is_selecting_service(workload: Workload) -> bool:
    return workload.kind == "Service" and bool(workload.selector.requirements)
