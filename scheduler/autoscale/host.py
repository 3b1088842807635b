"""What the parts that do I/O need from the running scheduler."""

from collections.abc import Awaitable, Callable, Container, Mapping
from typing import NamedTuple

from prometheus_client import CollectorRegistry

from scheduler.cache.change import Change
from scheduler.cache.cluster import Cluster
from scheduler.kube.client import Client
from scheduler.kube.informer import Informer
from scheduler.kube.writer import Writer


class Host(NamedTuple):
    cluster: Cluster
    unbound: Container[str]  # the UIDs of pods that are placed, and not yet seen bound
    in_charge: Callable[[], bool]  # it leads, and its view is current
    synced: Callable[[], Awaitable[None]]
    changed: Callable[[list[Change]], None]
    informers: Callable[[], Mapping[str, Informer]]  # by plural
    client: Client
    writer: Writer
    registry: CollectorRegistry
