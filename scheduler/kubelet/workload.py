"""A pod as a kubelet reads it: what the scheduler reads, and how its containers are to behave."""

from typing import NamedTuple

from msgspec import Raw, field, json

from scheduler.model import wire
from scheduler.model.errors import FieldError
from scheduler.model.objects import Pod
from scheduler.model.quantity import parse_milli

MIRROR = "kubernetes.io/config.mirror"

_PREFIX = "berth-scheduler/"
_JOB_SECONDS = 1
_LARGEST = {"run-seconds": 10**9, "stop-seconds": 10**9, "exit-code": 255, "image-size": 2**60}


class _Security(wire.Wire):
    privileged: bool = False


class Container(wire.Wire):
    name: str = ""
    image: str = ""
    restart_policy: str = ""
    security_context: _Security | None = None


class Spec(wire.Wire):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    restart_policy: str = "Always"
    host_network: bool = False


class _Restarts(wire.Wire):
    restart_count: int = 0


class Status(wire.Wire):
    phase: str = ""
    pod_ip: str = field(default="", name="podIP")
    start_time: str | None = None
    conditions: tuple[wire.Condition, ...] = ()
    container_statuses: tuple[_Restarts, ...] = ()


class _Metadata(wire.Metadata):
    deletion_grace_period_seconds: int = 0


class _Pod(wire.Wire):
    metadata: _Metadata
    spec: Spec
    status: Status = field(default_factory=Status)


class Behaviour(NamedTuple):
    run_seconds: float | None  # None is for ever
    exit_code: int
    stop_seconds: float
    image_bytes: int | None


class Workload(NamedTuple):
    pod: Pod
    spec: Spec
    status: Status
    grace_seconds: int  # once it is being deleted
    of_a_job: bool
    source: str = "api"

    @property
    def readiness(self) -> str:
        return next((each.status for each in self.status.conditions if each.type == "Ready"), "")

    def behaviour(self) -> Behaviour:
        """Raises `FieldError`."""
        given = {}
        for name, largest in _LARGEST.items():
            if (text := self.pod.annotations.get(_PREFIX + name)) is not None:
                try:
                    has_a_unit = name.endswith("seconds") and text[-1:].isalpha()  # 5m would be 0.005
                    given[name] = 0 if has_a_unit else parse_milli(text) / 1000
                    if has_a_unit or given[name] > largest:
                        raise FieldError("", f"must be a plain number, up to {largest:,}")
                except FieldError as error:
                    raise error.under(f"annotation {_PREFIX}{name}") from None
        finishes = self.of_a_job or "exit-code" in given
        return Behaviour(
            given.get("run-seconds", _JOB_SECONDS if finishes else None),
            int(given.get("exit-code", 0)),
            given.get("stop-seconds", 0),
            int(given["image-size"]) if "image-size" in given else None,
        )


_decode = json.Decoder(_Pod).decode


def workload_of(pod: Pod, raw: Raw | bytes, source: str = "api") -> Workload:
    given = _decode(raw)
    of_a_job = any(owner.kind == "Job" for owner in given.metadata.owner_references)
    return Workload(pod, given.spec, given.status, given.metadata.deletion_grace_period_seconds, of_a_job, source)
