"""The pods that workloads' controllers would create: those that are wanted, less those that exist."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from hashlib import sha256
from itertools import count, groupby, islice
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct, convert, field, json
from msgspec import ValidationError as ShapeError

from scheduler.model import wire
from scheduler.model.errors import FieldError
from scheduler.model.groups import group_of
from scheduler.model.objects import Pod
from scheduler.model.parse_rules import parse_selector
from scheduler.model.selectors import Selector
from scheduler.model.spelling import check_near_misses
from scheduler.offline.defaults import Manifest
from scheduler.offline.found import Controller, Found

MAKERS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job")
ROLLING = ("Deployment", "StatefulSet", "DaemonSet")
MAX_PODS = 1_000_000  # made in all: over six times the largest supported cluster

_HASH_LABEL = "pod-template-hash"
_DAEMONS_TOLERATE = {
    "NoExecute": ("not-ready", "unreachable"),
    "NoSchedule": ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"),
}
_Count = Annotated[int, Meta(ge=0)]


class _Marks(Struct):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Template(Struct):
    spec: dict[str, Any]
    metadata: _Marks = field(default_factory=_Marks)


class _Ordinals(Struct):
    start: _Count = 0


class _Claim(Struct):
    metadata: wire.Named
    spec: dict[str, Any]


class _Spec(Struct, rename="camel"):
    template: _Template
    replicas: _Count = 1
    selector: dict[str, Any] = {}
    ordinals: _Ordinals = field(default_factory=_Ordinals)
    volume_claim_templates: list[_Claim] = []
    pod_management_policy: str = "OrderedReady"
    parallelism: _Count = 1
    completions: _Count | None = None
    suspend: bool = False


class _Status(Struct):
    succeeded: _Count = 0
    conditions: tuple[wire.Condition, ...] = ()


class _Maker(Struct):
    metadata: wire.Metadata
    spec: _Spec
    status: _Status = field(default_factory=_Status)


class Made(NamedTuple):
    """A manifest, to be read once and copied under each name. A daemon is copied to each node that lacks it."""

    manifest: Manifest
    names: Sequence[str] = ()
    daemon_is_on: frozenset[str] | None = None


class Replicas:
    def __init__(self, makers: list[Found], pods: dict[Controller, list[Pod]], rolled: list[Found]) -> None:
        """The pods of the workloads in `rolled` are out of date."""
        self.made = 0
        self.replaced: list[Pod] = []
        self._out_of_date = {(each.identity.namespace, each.kind, each.identity.name) for each in rolled}
        self._present = {(each.identity.namespace, each.kind, each.identity.name) for each in makers}
        self._sets: defaultdict[Controller, list[Found]] = defaultdict(list)  # by their Deployment
        for each in makers:
            self._sets[each.identity.controller].append(each)
        self._names: defaultdict[str, set[str]] = defaultdict(set)  # by namespace
        self._owned: defaultdict[Controller, list[Pod]] = defaultdict(list)
        self._unowned: defaultdict[str, dict[int, list[Pod]]] = defaultdict(dict)  # by namespace, and shared labels
        for controller, controlled in pods.items():
            for _, alike in groupby(controlled, lambda pod: id(pod.labels)):
                self._take_in(controller, list(alike))

    def _take_in(self, controller: Controller, alike: list[Pod]) -> None:
        (namespace, kind, name), owners, labels = controller, [controller], alike[0].labels
        if kind == "ReplicaSet" and name.endswith(f"-{labels.get(_HASH_LABEL)}"):
            owners.append((namespace, "Deployment", name.rpartition("-")[0]))
        if owners[-1] in self._out_of_date:
            self.replaced += alike
            return
        if kind == "StatefulSet" and controller in self._present:
            self.replaced += [pod for pod in alike if pod.finished]
            alike = [pod for pod in alike if not pod.finished]
        self._names[namespace].update([pod.name for pod in alike])
        counted = [pod for pod in alike if not (pod.finished or (pod.terminating and kind != "DaemonSet"))]
        if counted and not kind:
            self._unowned[namespace].setdefault(id(labels), []).extend(counted)
        for owner in owners:
            self._owned[owner] += counted

    def missing(self, found: Found, earlier: Found | None) -> Iterator[Made]:
        """`earlier` is the object that it replaces. Raises `FieldError`."""
        kind, namespace, name = found.kind, found.identity.namespace or "", found.identity.name or ""
        if found.identity.controller in self._present:
            return
        manifest = found.manifest()
        if manifest["metadata"].get("deletionTimestamp"):
            return
        maker = _checked(manifest)
        spec, pod = maker.spec, _pod_of(maker.spec.template, namespace, kind, name)
        if earlier and "replicas" not in manifest["spec"]:  # as where an autoscaler sets them
            spec.replicas = _checked(earlier.manifest()).spec.replicas
        existing = [*self._owned[namespace, kind, name], *self._adoptable(namespace, kind, spec)]
        if kind == "StatefulSet":
            yield from self._ordinals(pod, name, spec)
        elif kind == "DaemonSet":
            tolerated = [(key, effect) for effect, keys in _DAEMONS_TOLERATE.items() for key in keys]
            tolerated += [("network-unavailable", "NoSchedule")] if pod["spec"].get("hostNetwork") else []
            pod["spec"]["tolerations"] = pod["spec"].get("tolerations", []) + [
                {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
                for key, effect in tolerated
            ]
            yield Made(pod, daemon_is_on=frozenset(name for each in existing for name in _nodes_of(each)))
        elif (wanted := (_wanted_by_job(maker) if kind == "Job" else spec.replicas) - len(existing)) > 0:
            self.count(wanted)
            if kind == "Deployment":
                yield from self._revision(pod, name, manifest["spec"])
            stem = f"{name}-{kind.lower()}" if (namespace, "StatefulSet", name) in self._present else name
            free = (f"{stem}-{number}" for number in count() if f"{stem}-{number}" not in self._names[namespace])
            names = list(islice(free, wanted))
            self._names[namespace].update(names)
            yield Made(pod, names)

    def count(self, pods: int) -> None:
        if self.made + pods > MAX_PODS:
            raise FieldError("spec", f"would make more than the limit of {MAX_PODS:,} pods")
        self.made += pods

    def _adoptable(self, namespace: str, kind: str, spec: _Spec) -> Iterator[Pod]:
        """Hand-written pods, and a simulator's, name no owner."""
        if kind == "ReplicationController" or not spec.selector:
            selector = Selector.of(_as(spec.selector or spec.template.metadata.labels, dict[str, str], "spec.selector"))
        else:
            selector = parse_selector(_as(spec.selector, wire.LabelSelector, "spec.selector"), "spec.selector")
        if not selector.matches(spec.template.metadata.labels):
            raise FieldError("spec.selector", "does not match the template's labels")
        for alike in (
            self._unowned[namespace].values() if selector.requirements and (spec.selector or kind != "Job") else ()
        ):
            has_a_revision = kind != "Deployment" or _HASH_LABEL in alike[0].labels  # which its ReplicaSets select by
            yield from alike if has_a_revision and selector.matches(alike[0].labels) else ()

    def _revision(self, pod: Manifest, name: str, spec: Manifest) -> Iterator[Made]:
        """Default spreading and `matchLabelKeys` go by the ReplicaSet, so the pods need one."""
        meta = pod["metadata"]
        revision, is_new = sha256(json.encode(spec["template"], order="sorted")).hexdigest()[:10], True
        for each in self._sets[meta["namespace"], "Deployment", name]:
            template = each.manifest().get("spec", {}).get("template", {})
            theirs = template.get("metadata", {}).get("labels", {}).pop(_HASH_LABEL, None)
            if theirs and template == spec["template"]:
                revision, is_new = theirs, False
        meta["labels"][_HASH_LABEL] = revision
        meta["ownerReferences"] = [_owner("ReplicaSet", f"{name}-{revision}")]
        if is_new:
            head = {"kind": "ReplicaSet", "metadata": {"namespace": meta["namespace"], "name": f"{name}-{revision}"}}
            yield Made(head | {"spec": {"selector": {"matchLabels": meta["labels"]}}})

    def _is_running(self, namespace: str, stateful_set: str) -> bool:
        return any(pod.node_name for pod in self._owned[namespace, "StatefulSet", stateful_set])

    def _ordinals(self, template: Manifest, name: str, spec: _Spec) -> Iterator[Made]:
        namespace, claims = template["metadata"]["namespace"], spec.volume_claim_templates
        replicas = spec.replicas
        is_gang = "schedulingGroup" in template["spec"] or group_of(namespace, template["metadata"]["labels"], None)
        if is_gang and spec.pod_management_policy != "Parallel" and not self._is_running(namespace, name):
            replicas = min(replicas, 1)  # the next comes only once the first runs, which waits for the next
        self.count(replicas)
        for ordinal in range(spec.ordinals.start, spec.ordinals.start + replicas):
            if (pod_name := f"{name}-{ordinal}") in self._names[namespace]:
                continue
            self._names[namespace].add(pod_name)
            pod, named = (
                deepcopy(template),
                {claim.metadata.name: f"{claim.metadata.name}-{pod_name}" for claim in claims},
            )
            pod["metadata"]["name"] = pod_name
            pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = pod_name
            pod["metadata"]["labels"]["apps.kubernetes.io/pod-index"] = str(ordinal)
            others = [
                each
                for each in _as(pod["spec"].get("volumes", []), list[Manifest], "spec.template.spec.volumes")
                if each.get("name") not in named
            ]
            pod["spec"]["volumes"] = others + [
                {"name": volume, "persistentVolumeClaim": {"claimName": claim}} for volume, claim in named.items()
            ]
            for claim in claims:
                meta = {"namespace": namespace, "name": named[claim.metadata.name]}
                yield Made({"kind": "PersistentVolumeClaim", "metadata": meta, "spec": claim.spec})
            yield Made(pod)


def template_of(found: Found) -> Manifest:
    """Raises `FieldError`."""
    template = _checked(found.manifest()).spec.template
    return _pod_of(template, found.identity.namespace or "", found.kind, found.identity.name or "")


def _as(value: object, shape: Any, path: str) -> Any:
    try:
        return convert(value, shape)
    except ShapeError as error:
        raise FieldError.from_msgspec(error).under(path) from None


def _checked(manifest: Manifest) -> _Maker:
    check_near_misses(manifest, _Maker)
    maker: _Maker = _as(manifest, _Maker, "")
    _as(maker.spec.template.spec.get("tolerations", []), list[Manifest], "spec.template.spec.tolerations")
    return maker


def _pod_of(template: _Template, namespace: str, kind: str, name: str) -> Manifest:
    labels = template.metadata.labels | dict.fromkeys(
        ["job-name", "batch.kubernetes.io/job-name"] * (kind == "Job"), name
    )
    meta = {"namespace": namespace, "name": name, "labels": labels, "annotations": template.metadata.annotations}
    return {"kind": "Pod", "metadata": meta | {"ownerReferences": [_owner(kind, name)]}, "spec": template.spec}


def _owner(kind: str, name: str) -> Manifest:
    api_version = {"ReplicationController": "v1", "Job": "batch/v1"}.get(kind, "apps/v1")
    return {"apiVersion": api_version, "kind": kind, "name": name, "controller": True}


def _wanted_by_job(job: _Maker) -> int:
    spec, status = job.spec, job.status
    if spec.suspend or any(each.type in ("Complete", "Failed") and each.status == "True" for each in status.conditions):
        return 0
    if spec.completions is None:
        return 0 if status.succeeded else spec.parallelism
    return min(spec.parallelism, spec.completions - status.succeeded)


def _nodes_of(daemon: Pod) -> Iterable[str]:
    terms = daemon.spec.node_rules.required or ()
    return [daemon.node_name] if daemon.node_name else (n for t in terms for each in t.names for n in each.values)
