"""What the core asks its caller to do."""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler.framework.extenders import ExtenderConfig
from scheduler.framework.profile import Profile
from scheduler.framework.victims import Candidate
from scheduler.model.objects import Condition, Pod

UNSCHEDULABLE = "Unschedulable"  # node autoscalers add machines for this reason, so it is never used for an error
SCHEDULER_ERROR = "SchedulerError"


class Bind(NamedTuple):
    """The pod's room is held. Bind it, and call `Core.bind_failed` if that fails."""

    pod: Pod
    node_name: str
    profile: Profile
    attempts: int
    queued_at: float
    extender: ExtenderConfig | None  # binds in place of the Bind plugins


class Unplaced(NamedTuple):
    """Tell the pod's owner why it waits."""

    pod: Pod
    profile: Profile
    condition: Condition
    cause: Exception | None = None


class Evict(NamedTuple):
    """Delete these pods for this one, and call `Core.eviction_stopped` for any that stay."""

    pod: Pod
    profile: Profile
    node_name: str
    victims: list[Pod]
    violations: int  # of disruption budgets


class Consult(NamedTuple):
    """Ask the extenders about these nodes or else these candidates, and always call `Core.consulted`."""

    pod: Pod
    extenders: list[ExtenderConfig]
    node_names: list[str]
    candidates: Sequence[Candidate]


Action = Bind | Unplaced | Evict | Consult
