"""A pod waits until its scheduling gates are removed."""

from scheduler.cache.change import On
from scheduler.framework.plugin import Plugin, Refusal
from scheduler.model.objects import Pod


class SchedulingGates(Plugin[Pod]):
    wakes_on = On(0)  # only an update of the pod itself helps, and that always retries it

    def pre_enqueue(self, pod: Pod) -> Refusal | None:
        return Refusal(f"waiting for scheduling gates: [{' '.join(pod.spec.gates)}]") if pod.spec.gates else None
