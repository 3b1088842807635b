"""Arithmetic that several scorers share. It follows upstream's step for step, since a rounding decides ties."""

from functools import lru_cache, reduce
from operator import add
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from scheduler.cache.arrays import Ints, Mask, Rows, highest, lowest
from scheduler.cache.nodes import SCORED_MAX, NodeTable
from scheduler.framework.faults import AnswerError
from scheduler.framework.plugin import MAX_SCORE, PluginArgs
from scheduler.model.objects import Amounts
from scheduler.model.requests import is_scalar

# Whether each node offers a resource. Usually all do, and a plain True then saves array operations.
Offered = Mask | bool


class WeightedResource(PluginArgs, frozen=True):
    name: str
    weight: Annotated[int, Meta(ge=0, le=100)] = 1  # 0 means the default, as upstream


DEFAULT_RESOURCES = (WeightedResource("cpu"), WeightedResource("memory"))


@lru_cache(maxsize=4096)
def scored_amounts(resources: tuple[WeightedResource, ...], requests: Amounts) -> list[tuple[WeightedResource, int]]:
    """The resources that a pod is scored on, each with its request. One such as a GPU counts only if requested."""
    asked = dict(requests)
    return [
        (resource, min(asked.get(resource.name, 0), SCORED_MAX))
        for resource in resources
        if resource.name in asked or not (is_scalar(resource.name) or resource.name == "pods")
    ]


def usage_with(nodes: NodeTable, name: str, amount: int, rows: Rows, *, assumed: bool) -> tuple[Ints, Ints, Offered]:
    """How much of a resource each node would use with `amount` added, up to all that it has; that all; and if any."""
    resource = nodes.resource(name)
    allocatable = nodes.at(resource.allocatable, rows)
    used = nodes.at(resource.assumed if assumed else resource.requested, rows) + amount
    return np.minimum(used, allocatable), allocatable, resource.offering_nodes == nodes.count or resource.offered[rows]


def share_of_highest(scores: Ints) -> Ints:
    return scores * MAX_SCORE // (highest(scores) or 1)


def round_half_up(values: NDArray[np.float64]) -> Ints:
    """Go's `math.Round` from 0 up, but for the one float just below a half. NumPy's own rounds a half to even."""
    return (values + 0.5).astype(np.int64)


def whole_scores(scores: NDArray[Any]) -> Ints:
    """A user's final scores, which nothing else has checked."""
    least, most = lowest(scores), highest(scores)
    if not 0 <= least <= most <= MAX_SCORE:
        raise AnswerError(most if least >= 0 else least, f"scores from 0 to {MAX_SCORE}")
    return (scores + 0.5).astype(np.int64) if scores.dtype.kind == "f" else scores.astype(np.int64, copy=False)


def compact(scores: NDArray[Any]) -> Ints:
    """Final scores, cut to whole numbers. Those of hundreds of signatures then stay in the processor's cache."""
    return scores.astype(np.int16)


def summed(parts: list[Ints], rows: Rows) -> Ints:
    return reduce(add, parts) if parts else np.zeros(len(rows), np.int64)
