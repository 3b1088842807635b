"""A hollow kubelet's settings. Names and defaults are the kubelet's own, wherever it has them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network
from uuid import uuid4

from scheduler.model.rules import Taint

HOLLOW = "berth-scheduler/hollow"  # the label and the taint of a node that we registered
OWNER = "berth-scheduler/hollow-owner"  # a label that tells one process's nodes from another's
SOURCES = frozenset(["api", "file", "http"])


@dataclass(frozen=True)
class Settings:
    names: tuple[str, ...] = ("hollow",)
    identity: str = field(default_factory=lambda: uuid4().hex)
    register_node: bool = True
    adopts: bool = False  # every Node that appears; only the sandbox, which owns its cluster, may
    capacity: Mapping[str, str] = field(default_factory=lambda: {"cpu": "4", "memory": "16Gi", "pods": "110"})
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    # Reserved for benchmarks, so that no Service ever sends traffic to a real host.
    pod_cidr: IPv4Network | IPv6Network = field(default_factory=lambda: IPv4Network("198.18.0.0/15"))
    status_seconds: float = 10
    lease_seconds: float = 10
    sync_seconds: float = 60
    allow_privileged: bool = True
    host_network_sources: frozenset[str] = SOURCES

    manifest_path: str = ""
    manifest_url: str = ""
    file_check_seconds: float = 20
    http_check_seconds: float = 20

    registry_qps: float = 5
    registry_burst: int = 10
    disk_bytes: int = 100 * 2**30
    image_bytes: int = 200 * 2**20
    image_gc_high_percent: int = 85
    image_gc_low_percent: int = 80
    low_disk_bytes: int = 256 * 2**20
    minimum_container_ttl_seconds: float = 0
    maximum_dead_containers: int = -1  # no limit
    maximum_dead_per_container: int = 1
