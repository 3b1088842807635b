"""The objects that scheduling reads. Like pods share one `PodSpec`, and their labels and annotations."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import chain

from msgspec import Struct
from msgspec.structs import astuple

from scheduler.model import wire
from scheduler.model.rules import AffinityTerm, HostPort, NodeRules, SpreadConstraint, Taint, Toleration
from scheduler.model.selectors import Labels, PodQuery, Selector, Value

# Resource name and amount, sorted by name. CPU is in millicores; everything else is in whole units.
Amounts = tuple[tuple[str, int], ...]

NOT_STARTED = 2**40  # later than any pod that has

RESULT_PREFIX = "kube-scheduler-simulator.sigs.k8s.io/"

_DROPPED = ("kubectl.kubernetes.io/last-applied-configuration", RESULT_PREFIX, "scheduler-simulator/")
_NO_ANNOTATIONS: Labels = {}
_SHARED_CHARACTERS = 2048  # keeps what `_shared` holds on to small

_shared: Callable[[tuple[tuple[str, str], ...]], Labels] = lru_cache(maxsize=4096)(dict)


def kept_annotations(given: Labels) -> Labels:
    """Without kubectl's copy of the manifest, which holds environment values, or the results that a sandbox writes."""
    if not given:
        return _NO_ANNOTATIONS
    pairs = tuple([pair for pair in given.items() if not pair[0].startswith(_DROPPED)])
    return _shared(pairs) if sum(map(len, chain(*pairs))) <= _SHARED_CHARACTERS else dict(pairs)


class Requests(Value, frozen=True):
    """What a pod asks of its node."""

    amounts: Amounts = ()
    # Scoring pretends that a container without a CPU or memory request makes a small one, so that such pods
    # do not all pile onto one node. Upstream derives that in one way for the pod being placed (`incoming`), and in
    # another for the pods already on a node (`resident`); the two differ only with pod-level resources.
    incoming: Amounts = ()
    resident: Amounts = ()
    containers: tuple[int, int] = (0, 0)  # the plain sum of CPU and of memory, without init containers or overhead


class PodSpec(Struct, frozen=True, eq=False, gc=False):
    scheduler_name: str
    priority: int = 0
    preempts: bool = True
    grace_seconds: int = 30
    requests: Requests = Requests()
    host_ports: tuple[HostPort, ...] = ()
    images: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    node_rules: NodeRules = NodeRules()
    node_selector: Labels = {}  # this and the next are `node_rules` as they were written, for webhooks
    node_terms: tuple[wire.NodeSelectorTerm, ...] = ()
    affinity: tuple[AffinityTerm, ...] = ()
    spread: tuple[SpreadConstraint, ...] = ()
    gates: tuple[str, ...] = ()
    node_features: frozenset[str] = frozenset()  # that its node must declare
    fault: str = ""  # a field that cannot be read, which rules out placing the pod


class Condition(Value, frozen=True):
    """A `PodScheduled` condition whose status is False, and the nomination that is written with it."""

    reason: str
    message: str
    nominated_node: str = ""


class Disk(Value, frozen=True):
    """An in-tree volume. Two pods on a node that share one of its `locks` must both only read."""

    locks: frozenset[str]
    read_only: bool
    attachment: tuple[str, str] | None = None  # the CSI driver that it has migrated to, and its handle there


class DiskLock(Value, frozen=True):
    name: str
    read_only: bool


class ClaimRef(Value, frozen=True):
    """One of a pod's device claims."""

    alias: str  # its name within the pod
    name: str  # empty until it has been made from its template
    template: str = ""


class GroupRef(Value, frozen=True):
    """A gang."""

    kind: str  # of its PodGroup, or empty if labels alone describe it
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Pod(Struct, frozen=True, eq=False, gc=False):
    uid: str
    namespace: str
    name: str
    labels: Labels
    spec: PodSpec
    annotations: Labels = {}
    node_name: str = ""
    version: str = ""
    controller: tuple[str, str] | None = None  # kind and name
    owners: tuple[wire.Owner, ...] = ()  # those that are custom resources
    created: str = ""  # RFC 3339, in UTC
    claims: tuple[str, ...] = ()  # here and not in the spec, since a StatefulSet's replicas differ in them
    ephemeral_claims: tuple[str, ...] = ()  # those of `claims` that are made for this pod
    disks: tuple[Disk, ...] = ()
    device_claims: tuple[ClaimRef, ...] = ()
    group: GroupRef | None = None
    daemon: bool = False  # a DaemonSet's pod or a static one, which stays as long as its node
    terminating: bool = False
    preempted: bool = False  # terminating because a scheduler evicted it
    finished: bool = False
    started: int = NOT_STARTED  # seconds since 1970
    nominated_node: str = ""
    failure: str = ""  # status.reason of a failed pod
    condition: Condition | None = None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"

    @property
    def named_claims(self) -> tuple[tuple[str, str], ...]:
        """The namespace and name of each claim that is not ephemeral."""
        if not self.claims:
            return ()
        return tuple((self.namespace, name) for name in self.claims if name not in self.ephemeral_claims)

    def asks_same_as(self, other: "Pod") -> bool:
        """Whether any scheduler must judge the two alike."""
        same_spec = self.spec is other.spec or astuple(self.spec) == astuple(other.spec)
        same_marks = (self.labels, self.annotations) == (other.labels, other.annotations)
        same_owners = (self.controller, self.owners) == (other.controller, other.owners)
        return same_spec and same_marks and same_owners and self.device_claims == other.device_claims


def selects(query: PodQuery, pod: Pod | None) -> bool:
    return pod is not None and query.matches(pod.namespace, pod.labels, pod.terminating)


class Node(Struct, frozen=True, gc=False):
    uid: str
    name: str
    labels: Labels
    allocatable: Mapping[str, int]
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    images: Mapping[str, int] = {}  # name to size in bytes
    annotations: Labels = {}
    created: str | None = None
    ready: wire.NodeCondition | None = None
    features: frozenset[str] = frozenset()


class Record(Struct, frozen=True, gc=False):
    """An object other than a pod or a node."""

    uid: str
    kind: str
    namespace: str
    name: str


class Namespace(Record, frozen=True):
    labels: Labels


class Annotated(Record, frozen=True):
    """An object of which only the name and annotations matter."""

    annotations: Labels
    version: str


class Workload(Record, frozen=True):
    """A Service or controller. Its selector says which pods default spreading keeps apart."""

    selector: Selector


class Budget(Record, frozen=True):
    """A PodDisruptionBudget."""

    selector: Selector
    allowed: int
    disrupted: frozenset[str]  # the names of pods that `allowed` has already paid for
    version: str


ApiObject = Pod | Node | Record
