"""How a sandbox starts. The simulator's own `SimulatorConfiguration` can say most of it."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta, Struct

from scheduler.kube.credentials import Target
from scheduler.model import spelling, wire
from scheduler.model.documents import one_object
from scheduler.model.errors import InputError
from scheduler.model.selectors import EVERYTHING, Selector
from scheduler.offline import files


@dataclass(frozen=True)
class Settings:
    port: int
    folder: str | None = None
    node_count: int | None = None  # by default a few, unless nodes come from elsewhere
    paths: list[str] = field(default_factory=list)
    allowed_origins: list[str] = field(default_factory=list)
    annotates: bool = True
    mode: Literal["", "import", "sync", "replay"] = ""
    source: Target = field(default_factory=Target)
    selector: Selector = EVERYTHING
    recording: str = ""


class SimulatorConfiguration(Struct, rename="camel"):
    kind: Literal["SimulatorConfiguration"] = "SimulatorConfiguration"
    port: Annotated[int, Meta(ge=0, lt=2**16)] = 0
    cors_allowed_origin_list: list[str] = []
    kube_config: str = ""
    kube_scheduler_config_path: str = ""
    external_import_enabled: bool = False
    resource_import_label_selector: wire.LabelSelector | None = None
    resource_sync_enabled: bool = False
    replay_enabled: bool = False
    record_file_path: str = ""


def read_simulator_configuration(path: str) -> SimulatorConfiguration:
    """Its addresses of etcd and the API server, and any other key, are ignored."""
    data = files.read(path, 2**20)
    try:
        given = spelling.respelled(one_object(data, "SimulatorConfiguration"), SimulatorConfiguration)
        spelling.check_near_misses(given, SimulatorConfiguration)
        return spelling.convert(
            spelling.respelled(given, SimulatorConfiguration, drop_unknown=True), SimulatorConfiguration
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
