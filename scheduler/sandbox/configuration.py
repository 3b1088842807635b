"""The scheduler's configuration, as the simulator's API shows and replaces it."""

from collections.abc import Callable
from typing import Any

from msgspec import json
from msgspec.structs import replace

from scheduler.config.load import parse_configuration, spelled_out
from scheduler.config.profiles import RETIRED
from scheduler.config.schema import ClientConnection, Configuration, LeaderElection
from scheduler.live.service import Service
from scheduler.model.errors import InputError
from scheduler.model.spelling import respelled
from scheduler.offline.defaults import Manifest
from scheduler.registry import Registry

Adapt = Callable[[Configuration], Configuration]  # from the one that is shown to the one that runs

_HEAD = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
_DEFAULT_NAME = "default-scheduler"


def first_configuration(given: Configuration | None, registry: Registry) -> Configuration:
    both = {"parallelism": 16, "profiles": [{"schedulerName": name} for name in (_DEFAULT_NAME, "berth")]}
    return given or parse_configuration(json.encode(_HEAD | both), "the default configuration", registry)


def for_sandbox(config: Configuration) -> Configuration:
    """It is the only scheduler here, and the API server is its own. It holds a Lease so that `explain` finds it."""
    return replace(config, leader_election=LeaderElection(), client_connection=ClientConnection())


def for_copied_cluster(config: Configuration) -> Configuration:
    """An extender binds with its own credentials, and so perhaps the real pod of the same name."""
    return for_sandbox(replace(config, extenders=tuple(replace(each, bind_verb="") for each in config.extenders)))


class CurrentConfiguration:
    def __init__(self, service: Service, registry: Registry, first: Configuration, adapt: Adapt) -> None:
        self._adapt = adapt
        self._service = service
        self._registry = registry
        self._first = first, spelled_out(first, registry)
        self.document = self._first[1]

    def with_profiles_of(self, given: Manifest, *, strict: bool) -> tuple[Configuration, Manifest]:
        """Only `profiles` and `extenders` are taken, each as a whole."""
        if strict:
            self._checked(given)
        else:
            given = _tolerated(given)
        kept = {key: value for key, value in self.document.items() if key not in ("profiles", "extenders")}
        return self._checked(kept | {key: given[key] for key in ("profiles", "extenders") if key in given})

    def whole(self, given: Manifest) -> tuple[Configuration, Manifest]:
        return self._checked(_tolerated(given) | _HEAD)

    async def adopt(self, checked: tuple[Configuration, Manifest]) -> None:
        await self._service.reconfigure(self._adapt(checked[0]))
        self.document = checked[1]

    async def restore(self) -> None:
        await self.adopt(self._first)

    def _checked(self, document: Manifest) -> tuple[Configuration, Manifest]:
        profiles = document.get("profiles") or [{}]
        if not (isinstance(profiles, list) and all(isinstance(each, dict) for each in profiles)):
            raise InputError("the configuration: profiles: must be a list of objects")
        document = _HEAD | document | {"profiles": [{"schedulerName": _DEFAULT_NAME} | each for each in profiles]}
        return parse_configuration(json.encode(document), "the configuration", self._registry), document


def _tolerated(given: Manifest) -> Manifest:
    """As Go reads it: keys in any case, and unknown ones ignored. Older exports also enable plugins that are gone."""
    document: Manifest = respelled(given, Configuration, drop_unknown=True)

    def without_retired(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_retired(item) for key, item in value.items()}
        if isinstance(value, list):
            return [
                without_retired(each)
                for each in value
                if not (isinstance(each, dict) and str(each.get("name")) in RETIRED)
            ]
        return value

    return document | ({"profiles": without_retired(document["profiles"])} if "profiles" in document else {})
