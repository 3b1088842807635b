"""The objects in a file, whatever holds them: documents, kubectl's lists, our snapshots, or a simulator's export."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from sys import intern
from typing import Any, Literal
from unicodedata import normalize

from msgspec import UNSET, Raw, Struct, UnsetType, ValidationError, json

from scheduler.model import wire
from scheduler.model.documents import MAX_DEPTH, Text, as_one_json, split_documents, without_nulls
from scheduler.model.errors import FieldError, InputError, did_you_mean
from scheduler.model.kinds import DEVICE_CLAIM, READ_OFFLINE, Kind, kind_of
from scheduler.model.objects import ApiObject
from scheduler.model.parse_pod import parse_pod
from scheduler.model.parse_spec import APPLICATIONS
from scheduler.offline import files

SNAPSHOT_VERSION = 1
EXPORTED = {
    "namespaces": "Namespace",
    "priorityClasses": "PriorityClass",
    "storageClasses": "StorageClass",
    "pvcs": "PersistentVolumeClaim",
    "nodes": "Node",
    "pvs": "PersistentVolume",
    "pods": "Pod",
}

Controller = tuple[str, str, str]  # its namespace, kind and name; the last two are empty if there is none

_FOLDED_KINDS = {"", *(name.casefold() for name in READ_OFFLINE)}


class Identity(Struct, rename="camel", gc=False):
    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    creation_timestamp: str | None = None
    owner_references: tuple[wire.Owner, ...] | None = None

    @property
    def is_stored(self) -> bool:
        """Whether it came from an API server, which has applied its defaults."""
        return bool(self.uid and self.creation_timestamp)

    @property
    def controller(self) -> Controller:
        for each in self.owner_references or ():
            if each.controller:
                return self.namespace or "", each.kind, each.name
        return self.namespace or "", "", ""


class Found(Struct, gc=False):
    where: str
    kind: str  # with its group, if it only shares a name with one of ours
    identity: Identity
    raw: Raw
    subject: ApiObject | None = None  # once it has been read, if it belongs in the cluster

    def manifest(self) -> dict[str, Any]:
        try:
            manifest: dict[str, Any] = {"metadata": {}} | without_nulls(json.decode(self.raw))
        except ValidationError as error:  # a number too large for any type
            raise FieldError.from_msgspec(error) from None
        known = READ_OFFLINE.get(self.kind)
        return manifest | {"kind": known.name, "apiVersion": known.api_version} if known else manifest


class _Head(Struct, rename="camel", gc=False):
    kind: str = ""
    api_version: str = ""
    metadata: Identity | None = None
    items: list[Raw] | UnsetType | None = UNSET
    berth_snapshot: int = 0


class _WholePod(wire.Pod, kw_only=True):
    kind: Literal["Pod", ""] = ""
    api_version: Literal["v1", ""] = ""


_decode_head = json.Decoder(_Head).decode
_interned: Callable[[tuple[wire.Owner, ...]], tuple[wire.Owner, ...]] = lru_cache(maxsize=APPLICATIONS)(tuple)
_decode_pod = json.Decoder(_WholePod).decode


def in_files(paths: Iterable[str], problems: list[str]) -> list[Found]:
    """A file that cannot be parsed is an error; a bad object is added to `problems` and passed over."""
    return [
        each for path in files.expand(paths) for each in in_text(files.view(path), files.display_name(path), problems)
    ]


def in_text(data: Text, name: str, problems: list[str]) -> list[Found]:
    try:
        if head := as_one_json(data, _Head):  # which saves a pass over a large dump
            return list(objects_in(Raw(data), name, "document 1", "", problems, head))
        documents = enumerate(split_documents(bytes(data)), 1)
        return [each for number, raw in documents for each in objects_in(raw, name, f"document {number}", "", problems)]
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except RecursionError:
        raise InputError(f"{name}: nested deeper than {MAX_DEPTH} levels") from None


def objects_in(
    raw: Raw, file: str, position: str, implied_kind: str, problems: list[str], head: _Head | None = None
) -> Iterator[Found]:
    try:
        is_array = memoryview(raw)[0] == ord("[")
        head = head or (_Head(items=json.decode(raw, type=list[Raw])) if is_array else _decode_head(raw))
        lists = {} if head.kind or implied_kind or head.metadata or is_array else _exported_lists(raw)
    except ValidationError as error:
        problems.append(f"{file}: {position}: not a Kubernetes object: {FieldError.from_msgspec(error)}")
        return
    if head.berth_snapshot > SNAPSHOT_VERSION:
        raise InputError(f"is a snapshot of version {head.berth_snapshot}; read it with a newer berth")
    kind = head.kind or implied_kind
    known = READ_OFFLINE.get(kind)
    if head.items is not UNSET and (not kind or kind.endswith("List")):
        lists = {"items": head.items or []}
    for key, items in lists.items():
        item_kind = EXPORTED.get(key) or kind.removesuffix("List")
        for index, item in enumerate(items):
            if item_kind in ("", "Pod") and (found := _stored_pod(item, file, item_kind)):
                yield found
            else:
                yield from objects_in(item, file, f"{position}, {key}[{index}]", item_kind, problems)
    if lists:
        return
    is_named = head.metadata and (head.metadata.name or head.metadata.generate_name)
    if not known and "".join(filter(str.isalnum, normalize("NFKC", kind))).casefold() in _FOLDED_KINDS:
        problem = f"unknown kind {kind!r}" if kind else "is missing"
        problems.append(f"{file}: {position}: kind: {problem}{did_you_mean(kind, READ_OFFLINE)}")
    elif head.items and not is_named:
        problems.append(f"{file}: {position}: kind: {kind!r} has items, which only a List can")
    elif known and not is_named:
        problems.append(f"{file}: {position}: metadata.name: is missing from this {kind}")
    elif (ours := kind_of(kind, head.api_version)) and _is_of_another_shape(ours, head.api_version):
        problems.append(f"{file}: {position}: apiVersion: {head.api_version} is not read; use {ours.api_version}")
    else:
        namesake = f"{kind}.{head.api_version.rpartition('/')[0]}" if known else kind  # such as Knative's Service
        yield Found(file, ours.key if ours else namesake, head.metadata or Identity(), raw)


def _stored_pod(raw: Raw, file: str, implied_kind: str) -> Found | None:
    """Nearly all of a dump is pods as the API server gave them, and those need no look at their head first."""
    try:
        meta = (decoded := _decode_pod(raw)).metadata
        owners = _interned(meta.owner_references)
        identity = Identity(meta.name, None, intern(meta.namespace), meta.uid, meta.creation_timestamp, owners)
        is_whole = (decoded.kind or implied_kind) and identity.is_stored and meta.name and meta.namespace
        return Found(file, "Pod", identity, raw, parse_pod(decoded)) if is_whole else None
    except (ValidationError, FieldError):
        return None  # the ordinary way says why


def _is_of_another_shape(kind: Kind, api_version: str) -> bool:
    return kind.api_version == DEVICE_CLAIM.api_version and api_version not in ("", kind.api_version)


def _exported_lists(raw: Raw) -> dict[str, list[Raw]]:
    fields = {key.lower(): value for key, value in json.decode(raw, type=dict[str, Raw]).items()}
    return {
        key: json.decode(fields[key.lower()], type=list[Raw] | None) or [] for key in EXPORTED if key.lower() in fields
    }
