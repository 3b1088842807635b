"""For every node at once: which existing volume a claim would get there, or whether one could be made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Mask, Rows
from scheduler.cache.cluster import Cluster
from scheduler.cache.matching import meets_rules
from scheduler.model.rules import NodeRules
from scheduler.model.storage import Claim, Volume

_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_MOST_REMEMBERED_ROWS = 2_000_000
NONE = -1


class Plan(NamedTuple):
    volumes: list[Volume]
    choices: dict[str, Rows]  # for each claim's name and each row: an index into `volumes`, or NONE to provision
    impossible: Mask
    short_of_space: Mask


class Matcher:
    def __init__(self, cluster: Cluster) -> None:
        self._nodes = cluster.nodes
        self._storage = cluster.storage
        self._rows_of: dict[NodeRules, Rows] = {}
        self._version = self._remembered = 0

    def plan(self, claims: Sequence[Claim]) -> Plan:
        """The smallest claim chooses first, and takes the smallest volume that will do."""
        size = len(self._nodes.all_rows)
        plan = Plan([], {}, np.zeros(size, bool), np.zeros(size, bool))
        numbers: dict[str, int] = {}
        pinned = {claim.name: name for claim in claims if (name := self._selected_node(claim))}
        for claim in sorted(claims, key=lambda claim: (claim.name not in pinned, claim.size_bytes)):
            choice = np.full(size, NONE)
            if claim.name in pinned:
                plan.impossible[self._nodes.all_rows != self._nodes.row_of.get(pinned[claim.name], NONE)] = True
            elif volumes := self._suitable(claim, len(claims)):
                for volume in volumes:
                    if numbers.setdefault(volume.name, len(numbers)) == len(plan.volumes):
                        plan.volumes.append(volume)
                reaches = [self._reach(volume.reach) for volume in volumes]
                rows = np.concatenate(reaches)
                offered = np.repeat([numbers[volume.name] for volume in volumes], [len(reach) for reach in reaches])
                for earlier in plan.choices.values():
                    untaken = earlier[rows] != offered
                    rows, offered = rows[untaken], offered[untaken]
                served, first = np.unique(rows, return_index=True)
                choice[served] = offered[first]
            plan.choices[claim.name] = choice
            undecided = (choice == NONE) & ~(plan.impossible | plan.short_of_space)
            if undecided.any():
                allowed, spacious = self._provisioning(claim)
                plan.impossible[undecided & ~allowed] = True
                plan.short_of_space[undecided & allowed & ~spacious] = True
        plan.short_of_space[plan.impossible] = False
        return plan

    def _selected_node(self, claim: Claim) -> str:
        promise = self._storage.promises.get(claim.key)
        return promise.node_name if promise and not promise.volume_name else claim.selected_node

    def _suitable(self, claim: Claim, most_per_reach: int) -> list[Volume]:
        """Smallest first. Of the volumes with one reach, no more can be chosen than the pod has claims."""
        for volume in self._storage.volumes_meant_for(claim):
            if volume.grade == claim.grade and volume.size_bytes >= claim.size_bytes and not volume.terminating:
                return [volume]
        taken: dict[NodeRules, int] = {}
        suitable = []
        for volume in sorted(self._storage.free_volumes(claim.grade), key=lambda volume: volume.size_bytes):
            if (
                volume.size_bytes >= claim.size_bytes
                and taken.get(volume.reach, 0) < most_per_reach
                and claim.access_modes <= volume.access_modes
                and claim.selector.matches(volume.labels)
            ):
                taken[volume.reach] = taken.get(volume.reach, 0) + 1
                suitable.append(volume)
        return suitable

    def _provisioning(self, claim: Claim) -> tuple[Mask, Mask]:
        """Where the claim's class may make a volume, and where its driver has space for it."""
        made_by = self._storage.class_of(claim)
        if made_by is None or made_by.provisioner == _NO_PROVISIONER:
            return self._mask([]), self._mask([])
        allowed, driver = self._mask([made_by.reach]), self._storage.driver(made_by.provisioner)
        if not (driver and driver.reports_capacity):
            return allowed, allowed
        pools = self._storage.capacities(made_by.name)
        return allowed, self._mask([pool.reach for pool in pools if pool.largest_bytes >= claim.size_bytes])

    def _mask(self, reaches: list[NodeRules]) -> Mask:
        mask = np.zeros(len(self._nodes.all_rows), bool)
        if reaches:
            mask[np.concatenate([self._reach(reach) for reach in reaches])] = True
        return mask

    def _reach(self, rules: NodeRules) -> Rows:
        if self._version != self._nodes.node_changes.version or self._remembered > _MOST_REMEMBERED_ROWS:
            self._rows_of, self._version, self._remembered = {}, self._nodes.node_changes.version, 0
        if rules not in self._rows_of:
            self._rows_of[rules] = meets_rules(self._nodes, rules, self._nodes.all_rows).nonzero()[0]
            self._remembered += len(self._rows_of[rules]) + 32  # an array's own overhead
        return self._rows_of[rules]
