"""What a gang asks for, what a trial of it found, and how both are put to its owner."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from scheduler.cache.gangs import Gangs
from scheduler.core.actions import GANG_INCOMPLETE, SCHEDULER_ERROR, UNSCHEDULABLE
from scheduler.framework.faults import PluginError
from scheduler.framework.plugin import Plugin
from scheduler.framework.profile import Profile
from scheduler.model.groups import Topology
from scheduler.model.objects import Condition, GroupRef, Pod


class Gang(NamedTuple):
    group: GroupRef
    members: dict[Pod, Profile]  # those that wait
    minimum: int | None  # None if its PodGroup does not exist
    placed: int
    topology: Topology | None

    @classmethod
    def of(cls, gangs: Gangs, group: GroupRef, members: dict[Pod, Profile]) -> "Gang":
        """Where members disagree, the strictest is followed."""
        minimum = max(filter(None, map(gangs.minimum, members)), default=None)
        topologies = sorted(filter(None, map(gangs.topology, members)), key=lambda each: not each.required)
        return cls(group, members, minimum, len(gangs.placed(group)), next(iter(topologies), None))

    @property
    def needed(self) -> int:
        return (self.minimum or 0) - self.placed

    def lack(self) -> Condition | None:
        """Why it cannot even be tried. Its reason is one for which no node autoscaler adds machines."""
        if self.minimum is None:
            return Condition(
                GANG_INCOMPLETE, f"Gang {self.group} waits for its PodGroup, which is missing or unreadable."
            )
        if len(self.members) < self.needed:
            has = self.placed + len(self.members)
            message = f"Gang {self.group} has {has} of the {self.minimum} pods that it needs."
            if has == 1 and any(pod.controller and pod.controller[0] == "StatefulSet" for pod in self.members):
                message += " A StatefulSet creates the others only with podManagementPolicy: Parallel."
            return Condition(GANG_INCOMPLETE, message)
        return None


class Miss(NamedTuple):
    """A member that found no node."""

    pod: Pod
    message: str
    blockers: dict[Plugin[Any] | None, Hashable]
    error: PluginError | None = None


@dataclass
class Plan:
    domain: str | None = None
    seats: dict[Pod, str] = field(default_factory=dict)  # each member's node, in the order of placing
    victims: list[Pod] = field(default_factory=list)
    violations: Counter[str] = field(default_factory=Counter)  # of disruption budgets, by node
    miss: Miss | None = None

    @property
    def cleared_nodes(self) -> list[str]:
        """Those that a victim leaves."""
        return list(dict.fromkeys(victim.node_name for victim in self.victims))

    @property
    def uses_all_room(self) -> bool:
        """Whether a member goes to each node that a victim leaves."""
        return set(self.cleared_nodes) <= set(self.seats.values())

    def verdict(self, gang: Gang) -> Condition:
        """Of one that falls short."""
        assert self.miss
        if self.miss.error:
            return Condition(SCHEDULER_ERROR, f"Gang {gang.group} failed at {self.miss.pod.name}: {self.miss.message}")
        key = gang.topology.key if gang.topology and gang.topology.required else ""
        needs = f"{gang.minimum} pod{'s' * (gang.minimum != 1)}{f' in one {key}' if key else ''}"
        where = f" in {self.domain}" if key and self.domain is not None else ""
        placed = f", of which {gang.placed} placed already" if gang.placed else ""
        return Condition(
            UNSCHEDULABLE,
            f"Gang {gang.group} needs {needs}, and {gang.placed + len(self.seats)} fit{where}{placed}. "
            f"The next, {self.miss.pod.name}, does not: {self.miss.message}",
        )
