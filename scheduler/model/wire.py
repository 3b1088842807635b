"""The parts of the API's JSON that scheduling reads. Decoding skips every field that is not named here."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from scheduler.model.quantity import Int32, Int64
from scheduler.model.rules import Taint, Toleration

ResourceList = dict[str, str | Int64 | float]

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Wire(Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Present(Wire):
    """An object of which only the presence matters."""


class Named(Wire):
    name: str = ""


class Owner(Struct, rename="camel", omit_defaults=True, gc=False, frozen=True):
    """A `Wire` that can be hashed."""

    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Wire):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    creation_timestamp: str | None = None
    owner_references: tuple[Owner, ...] = ()
    deletion_timestamp: str | None = None
    finalizers: tuple[str, ...] = ()

    def identity(self, kind: str) -> tuple[str, str, str, str]:
        """A record's first fields."""
        return self.uid, kind, self.namespace, self.name

    @property
    def controller_uid(self) -> str:
        return next((owner.uid for owner in self.owner_references if owner.controller), "")


class Object(Wire):
    metadata: Metadata


class Expression(Wire):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Wire):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


class NodeSelectorTerm(Wire):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Wire):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class PreferredNodeTerm(Wire):
    weight: Int32
    preference: NodeSelectorTerm = field(default_factory=NodeSelectorTerm)


class NodeAffinity(Wire):
    required: NodeSelector | None = field(default=None, name=REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = field(default=(), name=PREFERRED)


class PodAffinityTerm(Wire):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class PreferredPodTerm(Wire):
    weight: Int32
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Wire):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=REQUIRED)
    preferred: tuple[PreferredPodTerm, ...] = field(default=(), name=PREFERRED)


class Affinity(Wire):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Wire):
    max_skew: Int32
    topology_key: str
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: Int32 = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"


class Port(Wire):
    host_port: Int32 = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = ""


class Resources(Wire):
    requests: ResourceList = {}


class Mount(Wire):
    bind_mount_options: tuple[str, ...] = ()


class RestartRule(Wire):
    action: str = ""


class Container(Wire):
    name: str = ""
    image: str = ""
    resources: Resources = field(default_factory=Resources)
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[Mount, ...] = ()


class DiskSource(Wire):
    """The fields by which the in-tree sources name a disk. Each has only its own."""

    volume_id: str = field(default="", name="volumeID")
    disk_uri: str = field(default="", name="diskURI")
    pd_name: str = ""
    iqn: str = ""
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class DiskSources(Wire):
    """The in-tree sources that kube-scheduler has rules for."""

    aws_elastic_block_store: DiskSource | None = None
    azure_disk: DiskSource | None = None
    cinder: DiskSource | None = None
    gce_persistent_disk: DiskSource | None = None
    iscsi: DiskSource | None = None
    portworx_volume: DiskSource | None = None
    rbd: DiskSource | None = None


class ClaimSource(Wire):
    claim_name: str


class Volume(DiskSources):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Present | None = None


class PodClaim(Wire):
    """In a pod's spec, or in its status for a claim that was made from a template."""

    name: str
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class SchedulingGroup(Wire):
    pod_group_name: str = ""


class PodSpec(Wire):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    priority: Int32 = 0
    preemption_policy: str = ""
    host_network: bool = False
    host_users: bool = True
    termination_grace_period_seconds: Int64 = 30
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: ResourceList = {}
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    workload_ref: Present | None = None


class ContainerStatus(Wire):
    name: str = ""
    allocated_resources: ResourceList = {}
    resources: Resources | None = None


class Condition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class PodStatus(Wire):
    allocated_resources: ResourceList = {}
    resources: Resources | None = None
    nominated_node_name: str = ""
    start_time: datetime | None = None
    phase: str = ""
    reason: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodClaim, ...] = ()


class Pod(Object):
    spec: PodSpec
    status: PodStatus = field(default_factory=PodStatus)


class NodeSpec(Wire):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class Image(Wire):
    names: tuple[str, ...] | None = None
    size_bytes: Int64 = 0


class NodeCondition(Condition):
    last_transition_time: str | None = None


class NodeStatus(Wire):
    conditions: tuple[NodeCondition, ...] = ()
    allocatable: ResourceList = {}
    images: tuple[Image, ...] = ()
    declared_features: frozenset[str] = frozenset()


class Node(Object):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)


class SelectsByLabels(Wire):
    selector: dict[str, str] = {}


class SelectsByExpressions(Wire):
    selector: LabelSelector = field(default_factory=LabelSelector)


class Service(Object):
    """Also a ReplicationController."""

    spec: SelectsByLabels = field(default_factory=SelectsByLabels)


class ReplicaSet(Object):
    """Also a StatefulSet."""

    spec: SelectsByExpressions = field(default_factory=SelectsByExpressions)


class BudgetSpec(Wire):
    selector: LabelSelector | None = None


class BudgetStatus(Wire):
    disruptions_allowed: Int32 = 0
    disrupted_pods: dict[str, str] = {}


class Budget(Object):
    spec: BudgetSpec = field(default_factory=BudgetSpec)
    status: BudgetStatus = field(default_factory=BudgetStatus)
