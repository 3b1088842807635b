"""Objects from YAML and JSON files. A file that cannot be parsed is an error; a bad object is noted and passed over."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar
from unicodedata import normalize

import msgspec
from msgspec import Raw, Struct, ValidationError, json
from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.model.documents import split_documents, without_nulls
from scheduler.model.errors import FieldError, InputError, did_you_mean
from scheduler.model.kinds import KINDS, Kind
from scheduler.model.objects import ApiObject, Namespace, Pod, PodSpec
from scheduler.model.spelling import check_near_misses
from scheduler.offline import files
from scheduler.offline.defaults import SYSTEM_PRIORITIES, Classes, Priority, fill_in

_Shape = TypeVar("_Shape")

_FOLDED_KINDS = {name.casefold() for name in KINDS}
_POD_MAKERS = ("StatefulSet", "ReplicaSet", "ReplicationController")
_DEFAULT_CLASS_MARKS = tuple(f"storageclass.{stage}kubernetes.io/is-default-class" for stage in ("", "beta."))


@dataclass
class Snapshot:
    objects: list[ApiObject] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # the input is wrong, so the answer may be too
    notes: list[str] = field(default_factory=list)
    skipped: bool = False  # objects of kinds that we do not read, or whose pods we do not make

    @property
    def pods(self) -> list[Pod]:
        return [each for each in self.objects if isinstance(each, Pod)]

    def load_into(self, cluster: Cluster) -> None:
        """Everything but the pending pods, of which only the nominations count."""
        for subject in self.objects:
            if not isinstance(subject, Pod):
                cluster.set_object(subject, exists=True)
        for pod in self.pods:
            if pod.node_name and not pod.finished:
                cluster.set_pod(pod.uid, pod)
            elif pod.nominated_node and not (pod.finished or pod.terminating):
                cluster.nominations.set(pod, pod.nominated_node)


class _Identity(Struct, rename="camel", gc=False):
    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    creation_timestamp: str | None = None


class _Head(Struct, rename="camel", gc=False):
    kind: str = ""
    api_version: str = ""
    metadata: _Identity | None = None
    items: list[Raw] | msgspec.UnsetType | None = msgspec.UNSET


class _PriorityClass(Struct, rename="camel"):
    value: int = 0
    global_default: bool | None = None
    preemption_policy: str | None = None


class _Annotations(Struct):
    annotations: dict[str, str] | None = None


class _Annotated(Struct):
    metadata: _Annotations


class _Found(NamedTuple):
    where: str
    kind: str
    identity: _Identity
    raw: Raw


_decode_head = json.Decoder(_Head).decode


def read_manifests(paths: list[str], namespace: str) -> Snapshot:
    """`namespace` is for objects that name none."""
    snapshot, found = Snapshot(), list[_Found]()
    for path in files.expand(paths):
        name, data = files.display_name(path), files.read(path)
        try:
            for number, document in enumerate(split_documents(data), 1):
                found += _objects_in(document, name, f"document {number}", "", snapshot.problems)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        except RecursionError:
            raise InputError(f"{name}: nested too deeply") from None

    if not (found or snapshot.problems):  # as when the command that was to fill a pipe has failed
        raise InputError(f"{', '.join(map(files.display_name, paths))}: holds no objects")

    classes = Classes(_priorities(found, snapshot.problems), _default_storage_class(found, snapshot.problems))
    by_name: dict[str, ApiObject] = {}
    owners_of_uids: dict[str, str] = {}
    for number, each in enumerate(found, 1):
        if kind := KINDS.get(each.kind):
            identity = each.identity
            identity.name = identity.name or (identity.generate_name and f"{identity.generate_name}{number}")
            identity.namespace = (identity.namespace or namespace) if kind.namespaced else ""
            key = f"{kind.name} {identity.namespace}/{identity.name}".replace(" /", " ")
            if subject := _read(each, kind, key, classes, snapshot.problems):
                # Copies of one manifest that differ only in name are different objects.
                if owners_of_uids.setdefault(subject.uid, key) != key or not subject.uid:
                    subject = replace(subject, uid=key)
                if key in by_name and kind.name != "Namespace":
                    snapshot.notes.append(f"{each.where}: {key} is given twice; using this later one")
                by_name[key] = subject
    snapshot.objects = list(by_name.values())
    # Every namespace has this label, whether or not the files define the namespace.
    for name in sorted({pod.namespace for pod in snapshot.pods if f"Namespace {pod.namespace}" not in by_name}):
        snapshot.objects.append(Namespace(name, "Namespace", "", name, {"kubernetes.io/metadata.name": name}))
    if skipped := Counter(each.kind for each in found if _is_skipped(each)):
        snapshot.skipped = True
        listed = ", ".join(f"{count} {kind}" for kind, count in skipped.items())
        snapshot.notes.append(f"skipped {listed}; only Pods are placed")
    return snapshot


def _is_skipped(found: _Found) -> bool:
    """A workload that was never in a cluster has made no pods."""
    return found.kind not in (*KINDS, "PriorityClass") or (found.kind in _POD_MAKERS and not found.identity.uid)


def _objects_in(raw: Raw, file: str, position: str, implied_kind: str, problems: list[str]) -> Iterator[_Found]:
    try:
        is_array = bytes(memoryview(raw)[:1]) == b"["
        head = _Head(items=json.decode(raw, type=list[Raw])) if is_array else _decode_head(raw)
    except ValidationError as error:
        problems.append(f"{file}: {position}: not a Kubernetes object: {FieldError.from_msgspec(error)}")
        return
    kind = head.kind or implied_kind
    if head.items is not msgspec.UNSET and (not kind or kind.endswith("List")):
        for index, item in enumerate(head.items or ()):
            yield from _objects_in(item, file, f"{position}, items[{index}]", kind.removesuffix("List"), problems)
    elif kind not in KINDS and "".join(filter(str.isalnum, normalize("NFKC", kind))).casefold() in (*_FOLDED_KINDS, ""):
        problems.append(
            f"{file}: {position}: kind: {f'unknown kind {kind!r}' if kind else 'is missing'}{did_you_mean(kind, KINDS)}"
        )
    elif kind in KINDS and not (head.metadata and (head.metadata.name or head.metadata.generate_name)):
        problems.append(f"{file}: {position}: metadata.name: is missing from this {kind}")
    elif kind not in KINDS or head.api_version.rpartition("/")[0] in (
        "",
        KINDS[kind].api_version.rpartition("/")[0],
    ):  # not, say, Knative's Service
        yield _Found(file, kind, head.metadata or _Identity(), raw)


def _decoded(
    found: list[_Found], kind: str, shape: type[_Shape], problems: list[str]
) -> Iterator[tuple[_Identity, _Shape]]:
    for each in found:
        if each.kind == kind:
            try:
                yield each.identity, json.decode(each.raw, type=shape)
            except ValidationError as error:
                problems.append(f"{each.where}: {kind} {each.identity.name}: {FieldError.from_msgspec(error)}")


def _priorities(found: list[_Found], problems: list[str]) -> dict[str, Priority]:
    priorities = dict(SYSTEM_PRIORITIES)
    named = [each for each in found if each.identity.name]
    for identity, given in _decoded(named, "PriorityClass", _PriorityClass, problems):
        priorities |= dict.fromkeys(
            [identity.name or "", *([""] if given.global_default else [])], (given.value, given.preemption_policy or "")
        )
    return priorities


def _default_storage_class(found: list[_Found], problems: list[str]) -> str:
    """As the API server chooses among several: the newest, and then the first by name."""
    marked = [
        identity
        for identity, given in _decoded(found, "StorageClass", _Annotated, problems)
        if "true" in map((given.metadata.annotations or {}).get, _DEFAULT_CLASS_MARKS)
    ]
    marked.sort(key=lambda each: each.name or "")
    return max(marked, key=lambda each: each.creation_timestamp or "", default=_Identity()).name or ""


def _read(found: _Found, kind: Kind, key: str, classes: Classes, problems: list[str]) -> ApiObject | None:
    identity = found.identity
    try:
        subject = _parse(found, kind, classes)
    except FieldError as error:
        problems.append(f"{found.where}: {key}: {error}")
        spec = json.decode(found.raw).get("spec")
        if kind.name != "Pod" or (isinstance(spec, dict) and spec.get("nodeName")):
            return None
        # It stays in the answer, as a pod that cannot be placed.
        return Pod(key, identity.namespace or "", identity.name or "", {}, PodSpec("", fault=str(error)))
    if isinstance(subject, Pod) and subject.spec.fault:
        problems.append(f"{found.where}: {key}: {subject.spec.fault}")
    return subject


def _parse(found: _Found, kind: Kind, classes: Classes) -> ApiObject:
    identity = found.identity
    if identity.uid and identity.creation_timestamp:  # it came from an API server, and most likely needs nothing
        with suppress(FieldError):
            subject = kind.read(found.raw)[0]
            if getattr(subject, "namespace", "") == identity.namespace:
                return subject
    try:
        manifest = without_nulls(json.decode(found.raw))
    except ValidationError as error:  # a number too large for any type
        raise FieldError.from_msgspec(error) from None
    manifest["metadata"] |= {"name": identity.name, "namespace": identity.namespace}
    check_near_misses(manifest, kind.decoder.type)
    kind.read(json.encode(manifest))  # names a field of the wrong type before the defaults trip over it
    try:
        fill_in(kind.name, manifest, classes)
    except (TypeError, AttributeError):
        raise FieldError("spec", "limits, priorityClassName or an affinity term has the wrong type") from None
    return kind.read(json.encode(manifest))[0]
