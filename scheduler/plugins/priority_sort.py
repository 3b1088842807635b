"""Higher priorities go first."""

from scheduler.framework.plugin import Plugin
from scheduler.model.objects import Pod


class PrioritySort(Plugin[Pod]):
    def queue_sort(self, pod: Pod) -> int:
        return -pod.spec.priority
