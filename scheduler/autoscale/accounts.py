"""What one pod holds, and what that adds to its node's totals."""

from contextlib import suppress
from dataclasses import dataclass
from operator import sub
from typing import NamedTuple

from scheduler.autoscale.runners import APPROVED, NO_OVERCOMMIT, Runner, recorded_size
from scheduler.autoscale.sizes import ZERO, Size, each
from scheduler.model.errors import FieldError
from scheduler.model.objects import Annotated, Pod


class Totals(NamedTuple):
    """One pod's part, or a node's sum. All but `committed` and `pressure` are after overcommit."""

    occupied: Size = ZERO  # what Filter counts: `reserved`, and the ignored namespaces too
    reserved: Size = ZERO
    committed: Size = ZERO
    buffer: Size = ZERO  # the part of `reserved` that is only a guess
    pressure: Size = ZERO  # asked for and refused
    migrating: Size = ZERO


@dataclass(slots=True, eq=False)
class Account:
    pod: Pod
    runner: Runner | None
    vm: Annotated | None = None  # the newest version that we know
    # Once we have answered its agent, this is the truth, and the annotations are only a copy that lags.
    grant: Size | None = None
    unknown_grant: bool = False  # it ran before we started, so it may hold a permit that nobody recorded
    pressure: Size = ZERO
    metrics: object = None
    chosen: bool = False  # for a migration that has not yet begun
    may_reconsider: bool = False  # that choice, since its migration could not be created
    vm_deleted: bool = False
    # A write is under way or has failed, and may have been applied, so `vm` is not to be trusted.
    in_doubt: bool = False
    rests: int = 0  # after migrations that failed
    rests_until: float = 0

    def recorded(self, annotation: str) -> Size | None:
        """On the VM."""
        with suppress(FieldError):  # the next write replaces it
            return recorded_size(annotation, self.vm.annotations.get(annotation) if self.vm else None)
        return None

    def granted(self) -> Size | None:
        if not (self.runner and self.runner.scales):
            return None
        if self.grant:
            return self.grant
        on_pod, on_vm = self.runner.approved, self.recorded(APPROVED)
        return each(max, on_pod, on_vm) if on_pod and on_vm else on_pod or on_vm

    def held(self) -> Size:
        """Without any buffer."""
        spec, granted = self.runner.spec if self.runner else None, self.granted()
        use = spec.use if spec else Size(*self.pod.spec.requests.containers)
        return each(max, use, granted) if granted else use

    def limits(self) -> tuple[Size, Size]:
        if self.runner and self.runner.spec:
            return self.runner.bounds or (self.runner.spec.min, self.runner.spec.max)
        return self.held(), self.held()

    @property
    def overcommit(self) -> Size:
        return self.runner.spec.overcommit if self.runner and self.runner.spec else NO_OVERCOMMIT

    def charge(self, held: Size) -> Size:
        factors = self.overcommit
        return Size(held.cpu * 1000 // factors.cpu, held.mem * 1000 // factors.mem)

    def totals(self) -> Totals:
        held = self.held()
        certain = charge = self.charge(held)
        if self.unknown_grant and not self.granted():
            held = each(max, held, self.limits()[1])
            charge = self.charge(held)
        leaves = self.chosen or (self.runner is not None and self.runner.role == "source")
        buffer = ZERO if charge is certain else each(sub, charge, certain)
        return Totals(charge, charge, held, buffer, self.pressure, certain if leaves else ZERO)
