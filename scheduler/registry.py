"""The plugins that a configuration can name. Each is imported only if a profile uses it."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from scheduler.framework.plugin import Plugin

_MODULES = {
    "SchedulingGates": "scheduling_gates",
    "PrioritySort": "priority_sort",
    "NodeUnschedulable": "node_unschedulable",
    "NodeName": "node_name",
    "TaintToleration": "taint_toleration",
    "NodeAffinity": "node_affinity",
    "NodePorts": "node_ports",
    "NodeResourcesFit": "node_resources_fit",
    "VolumeRestrictions": "volume_restrictions",
    "NodeVolumeLimits": "node_volume_limits",
    "VolumeBinding": "volume_binding",
    "VolumeZone": "volume_zone",
    "PodTopologySpread": "pod_topology_spread",
    "InterPodAffinity": "inter_pod_affinity",
    "DefaultPreemption": "default_preemption",
    "NodeResourcesBalancedAllocation": "balanced_allocation",
    "ImageLocality": "image_locality",
    "DefaultBinder": "default_binder",
}


def _load(name: str) -> type[Plugin[Any]]:
    plugin: type[Plugin[Any]] = getattr(import_module(f"scheduler.plugins.{_MODULES[name]}"), name)
    return plugin


BUILT_IN: dict[str, Callable[[], type[Plugin[Any]]]] = {name: partial(_load, name) for name in _MODULES}
