"""What a plugin imports from `scheduler`."""

from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.cache.change import Change, On
from scheduler.cache.cluster import Cluster
from scheduler.custom.node_plugin import NodePlugin
from scheduler.custom.views import NodeView, PodView
from scheduler.framework.attempt import Attempt, Diagnosis
from scheduler.framework.plugin import SKIP, Api, Only, Plugin, PluginArgs, Reads, Refusal, Rejection, Remedy, Wait
from scheduler.framework.victims import Candidate
from scheduler.model.calls import ApiError, MergePatch
from scheduler.model.errors import FieldError
from scheduler.model.objects import Pod

__all__ = [
    "SKIP",
    "Api",
    "ApiError",
    "Attempt",
    "Candidate",
    "Change",
    "Cluster",
    "Diagnosis",
    "FieldError",
    "Ints",
    "Mask",
    "MergePatch",
    "NodePlugin",
    "NodeView",
    "On",
    "Only",
    "Plugin",
    "PluginArgs",
    "Pod",
    "PodView",
    "Reads",
    "Refusal",
    "Rejection",
    "Remedy",
    "Rows",
    "Wait",
]
