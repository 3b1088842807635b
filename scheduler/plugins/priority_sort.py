"""Higher priorities go first."""

from scheduler.framework.plugin import Plugin
from scheduler.model.objects import Pod


class PrioritySort(Plugin[Pod]):
    def queue_sort(self, pod: Pod) -> tuple[bool, int]:
        # In the form that users' keys are given, since both are in the queue just after a change of configuration.
        return False, -pod.spec.priority
