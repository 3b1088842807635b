"""Requirements that berth cannot evaluate. No configuration turns this off: such a pod is never bound."""

from scheduler.model.objects import Pod

_GANG_LABELS = frozenset(["pod-group.scheduling.sigs.k8s.io/name", "scheduling.x-k8s.io/pod-group"])


def why_unsupported(pod: Pod) -> str:
    """What to tell the pod's owner, or "" if the pod can be judged."""
    spec = pod.spec
    if spec.fault:
        return f"berth cannot read this pod: {spec.fault}"
    if spec.has_device_claims:
        need = "device claims (spec.resourceClaims)"
    elif spec.has_group or not _GANG_LABELS.isdisjoint(pod.labels):
        need = "gang scheduling (a pod group)"
    else:
        return ""
    return f"This pod needs {need}, which berth does not support yet. Give it another schedulerName."
