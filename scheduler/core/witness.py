"""Someone who is told how each attempt went. Only the sandbox has one."""

from typing import TYPE_CHECKING, Protocol

from scheduler.core.placements import Placement
from scheduler.framework.plugin import Refusal
from scheduler.framework.step import Step
from scheduler.model.objects import Condition, Pod

if TYPE_CHECKING:
    from scheduler.core.hearing import Hearing


class Witness(Protocol):
    def judged(self, hearing: "Hearing", row: int | None) -> None:
        """Before the pod is charged to the node that was chosen, if one was."""

    def permitted(self, placement: Placement, refused: tuple[Step, Refusal] | None, now: float) -> None: ...

    def ran(self, step: Step, pod: Pod, outcome: object) -> None:
        """One of the stages that follow a decision. The outcome may be its exception."""

    def concluded(self, pod: Pod, condition: Condition | None) -> None:
        """None if the pod was bound."""
