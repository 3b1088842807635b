"""From the objects that were found to a cluster's values. A bad object is noted and passed over."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field

from msgspec import Raw, json
from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.cache.matching import meets_rules, repelled
from scheduler.model.devices import DeviceClaim
from scheduler.model.errors import FieldError, InputError
from scheduler.model.kinds import KINDS, READ_OFFLINE, Kind
from scheduler.model.objects import ApiObject, Namespace, Node, Pod, PodSpec
from scheduler.model.pins import pinned_to
from scheduler.model.spelling import check_near_misses
from scheduler.offline import files
from scheduler.offline.admission import Admission, admission_in
from scheduler.offline.claim_templates import claim_templates, with_claims
from scheduler.offline.defaults import Manifest, fill_in
from scheduler.offline.found import Controller, Found, Identity, in_files
from scheduler.offline.replicas import MAKERS, ROLLING, Made, Replicas, template_of


@dataclass
class Snapshot:
    objects: list[ApiObject] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # the input is wrong, so the answer may be too
    notes: list[str] = field(default_factory=list)
    skipped: bool = False  # the files hold no workload, and objects of kinds that we do not read
    bystanders: set[tuple[str, str]] = field(
        default_factory=set
    )  # pods that wait in the live cluster, whatever the files say
    missing: dict[str, str] = field(default_factory=dict)  # the kinds that a live cluster did not give, each with why
    first_pods: dict[str, Pod] = field(default_factory=dict)  # that each workload makes, by its namespace/name

    @property
    def pods(self) -> list[Pod]:
        return [each for each in self.objects if isinstance(each, Pod)]

    def load_into(self, cluster: Cluster) -> None:
        """Everything but the pending pods, of which only the nominations count."""
        cluster.missing |= self.missing
        bound, nominated = {}, []
        for subject in self.objects:
            if not isinstance(subject, Pod):
                cluster.set_object(subject, exists=True)
            elif subject.node_name and not subject.finished:
                bound[subject.uid] = subject
            elif subject.nominated_node and not (subject.finished or subject.terminating):
                nominated.append(subject)
        cluster.load(bound)
        for pod in nominated:
            cluster.nominations.set(pod, pod.nominated_node)


def read_manifests(paths: list[str], namespace: str, live: Iterable[Found] = ()) -> Snapshot:
    """`namespace` is for objects that name none. The files' objects replace those of the same name in `live`."""
    snapshot = Snapshot()
    given = in_files(paths, snapshot.problems)
    if paths and not (given or snapshot.problems):  # as when the command that was to fill a pipe has failed
        raise InputError(f"{', '.join(map(files.display_name, paths))}: holds no objects")
    in_cluster = dict(_keyed(live, namespace))
    found, earlier = in_cluster.copy(), dict[str, Found]()
    for key, each in _keyed(given, namespace):
        if before := found.get(key):
            earlier.setdefault(key, before)
            if each.kind != "Namespace" and before.identity.is_stored == each.identity.is_stored:
                snapshot.notes.append(f"{each.where}: {key} is given twice; using this later one")
        found[key] = each
    _Reader(snapshot, found, earlier, in_cluster if given else ()).read_all()
    if skipped := Counter(each.kind for each in given if each.kind not in READ_OFFLINE):
        snapshot.skipped = not any(each.kind in MAKERS for each in given)
        snapshot.notes.append(f"skipped {', '.join(f'{count} {kind}' for kind, count in skipped.items())}")
    return snapshot


def _key(kind: str, namespace: str | None, name: str | None) -> str:
    return f"{kind} {namespace}/{name}" if namespace else f"{kind} {name}"


def _keyed(found: Iterable[Found], namespace: str) -> Iterator[tuple[str, Found]]:
    for number, each in enumerate(found, 1):
        if kind := READ_OFFLINE.get(each.kind):
            identity = each.identity
            identity.name = identity.name or f"{identity.generate_name}{number}"
            identity.namespace = (identity.namespace or namespace) if kind.namespaced else ""
            yield _key(kind.key, identity.namespace, identity.name), each


class _Reader:
    def __init__(
        self, snapshot: Snapshot, found: dict[str, Found], earlier: dict[str, Found], background: Container[str]
    ) -> None:
        self._background = background  # the keys of a live cluster's objects, if there are files to set against them
        self._earlier = earlier
        self._snapshot = snapshot
        self._found = found
        self._others = [each for each in found.values() if each.kind != "Pod"]  # a few in a hundred, in a dump
        self._admission = admission_in(self._others, snapshot.problems)

    def read_all(self) -> None:
        snapshot, found = self._snapshot, self._found
        makers = [each for each in self._others if each.kind in MAKERS]
        controlled = self._read_subjects()
        rolled = [key for key, each in self._earlier.items() if each.kind in ROLLING and self._has_changed(key)]
        snapshot.notes += [f"{key} has a new template, so all its pods are placed anew" for key in rolled]
        replicas, nodes = Replicas(makers, controlled if makers else {}, [found[key] for key in rolled]), Cluster()
        for pod in replicas.replaced:
            found[_key("Pod", pod.namespace, pod.name)].subject = None
        for each in self._others if any(each.kind == "DaemonSet" for each in makers) else ():
            if isinstance(each.subject, Node):
                nodes.set_object(each.subject, exists=True)
        for key, each in found.items():
            first_new = len(snapshot.objects)
            if each.subject:
                snapshot.objects.append(each.subject)
            if each.kind in MAKERS and (each.subject or each.kind not in KINDS):
                self._expand(each, key, replicas, nodes)
            if key in self._background and key not in self._earlier:
                waiting = (pod for pod in snapshot.objects[first_new:] if isinstance(pod, Pod) and not pod.node_name)
                snapshot.bystanders.update((pod.namespace, pod.name) for pod in waiting)
        if templates := claim_templates(self._others, snapshot.problems):
            snapshot.objects = [each for subject in snapshot.objects for each in with_claims(subject, templates)]
            pods_by_uid = {pod.uid: pod for pod in snapshot.pods}
            snapshot.first_pods = {key: pods_by_uid[pod.uid] for key, pod in snapshot.first_pods.items()}
        # Every namespace has this label, whether or not the files define the namespace.
        snapshot.objects += [
            Namespace(name, "Namespace", "", name, {"kubernetes.io/metadata.name": name})
            for name in sorted({pod.namespace for pod in snapshot.pods})
            if not self._is_read(_key("Namespace", "", name))
        ]
        snapshot.notes += dict.fromkeys(self._admission.notes)

    def _read_subjects(self) -> dict[Controller, list[Pod]]:
        """Sets each one's `subject`, and returns the pods among them."""
        owners_of_uids, controlled = dict[str, str](), defaultdict[Controller, list[Pod]](list)
        for key, each in self._found.items():
            if each.kind in KINDS and (subject := self._subject(each, key)):
                # Copies of one manifest that differ only in name are different objects.
                is_unique = subject.uid and owners_of_uids.setdefault(subject.uid, key) == key
                each.subject = subject if is_unique else replace(subject, uid=key)
                if isinstance(each.subject, Pod):
                    controlled[each.identity.controller].append(each.subject)
        return controlled

    def _is_read(self, key: str) -> bool:
        return key in self._found and self._found[key].subject is not None

    def _has_changed(self, key: str) -> bool:
        try:
            old, new = (self._made(template_of(each[key])) for each in (self._earlier, self._found))
        except FieldError:
            return True  # it is reported when the pods are made
        assert isinstance(old, Pod)
        assert isinstance(new, Pod)
        # A snapshot may have left some annotations out.
        return not old.asks_same_as(replace(new, annotations=old.annotations)) or old.claims != new.claims

    def _made(self, manifest: Manifest) -> ApiObject:
        meta, kind = manifest["metadata"], KINDS[manifest["kind"]]
        identity = Identity(meta["name"], namespace=meta["namespace"])
        return _parse(Found("", kind.name, identity, Raw(json.encode(manifest))), kind, self._admission)

    def _expand(self, maker: Found, key: str, replicas: Replicas, nodes: Cluster) -> None:
        try:
            made = [
                subject
                for each in replicas.missing(maker, self._earlier.get(key))
                for subject in self._copies(each, replicas, nodes)
            ]
        except FieldError as error:
            self._snapshot.problems.append(f"{maker.where}: {key}: {error}")
            return
        self._snapshot.objects += made
        if first := next((each for each in made if isinstance(each, Pod)), None):
            self._snapshot.first_pods[f"{first.namespace}/{maker.identity.name}"] = first

    def _copies(self, made: Made, replicas: Replicas, nodes: Cluster) -> Iterator[ApiObject]:
        kind, meta = KINDS[made.manifest["kind"]], made.manifest["metadata"]
        try:
            subject = self._made(made.manifest)
            if isinstance(subject, Pod) and subject.spec.fault:
                raise FieldError("", subject.spec.fault)
        except FieldError as error:
            raise error.under("spec.template" if kind.name == "Pod" else "spec.volumeClaimTemplates") from None
        if isinstance(subject, Pod) and made.daemon_is_on is not None:
            copies: Iterable[ApiObject] = _daemons(subject, made.daemon_is_on, replicas, nodes)
        else:
            copies = (replace(subject, name=name) for name in made.names or [subject.name])
        for copy in copies:
            if not self._is_read(key := _key(kind.name, meta["namespace"], copy.name)):
                yield replace(copy, uid=key)

    def _subject(self, found: Found, key: str) -> ApiObject | None:
        identity, problems = found.identity, self._snapshot.problems
        try:
            subject = found.subject or _parse(found, KINDS[found.kind], self._admission)
        except FieldError as error:
            problems.append(f"{found.where}: {key}: {error}")
            spec = json.decode(found.raw).get("spec")
            if found.kind != "Pod" or (isinstance(spec, dict) and spec.get("nodeName")):
                return None
            # It stays in the answer, as a pod that cannot be placed.
            return Pod(key, identity.namespace or "", identity.name or "", {}, PodSpec("", fault=str(error)))
        if (isinstance(subject, Pod) and subject.spec.fault) or (
            isinstance(subject, DeviceClaim) and subject.spec.fault and not identity.is_stored
        ):
            problems.append(f"{found.where}: {key}: {subject.spec.fault}")
        return subject


def _daemons(template: Pod, has_one: frozenset[str], replicas: Replicas, cluster: Cluster) -> Iterator[Pod]:
    """One pinned to each node that it selects and tolerates."""
    nodes, spec = cluster.nodes, template.spec
    rows = nodes.present.nonzero()[0]
    rows = rows[meets_rules(nodes, spec.node_rules, rows) & ~repelled(nodes, spec.tolerations, rows)]
    names = [name for name in nodes.names_of(rows) if name not in has_one]
    replicas.count(len(names))
    for name in names:
        yield replace(template, name=f"{template.name}-{name}", spec=pinned_to(spec, name))


def _parse(found: Found, kind: Kind, admission: Admission) -> ApiObject:
    identity = found.identity
    if identity.is_stored:
        try:
            subject = kind.read(found.raw)[0]
            if getattr(subject, "namespace", "") == identity.namespace:
                return subject
        except FieldError:
            pass  # it may only hold a null; if not, the checks below say more
    manifest = found.manifest()
    manifest["metadata"] |= {"name": identity.name, "namespace": identity.namespace}
    check_near_misses(manifest, kind.decoder.type)
    kind.read(json.encode(manifest))  # names a field of the wrong type before the defaults trip over it
    try:
        fill_in(kind.name, manifest, admission)
    except (TypeError, AttributeError):
        raise FieldError("spec", "limits, a class's name or an affinity term has the wrong type") from None
    return kind.read(json.encode(manifest))[0]
