from itertools import permutations

from msgspec import json
from msgspec.structs import astuple

from scheduler.model import wire
from scheduler.testing import parse, pod
from scheduler.testing.storage import uses
from tests.support.tables import cases


def container(name, cpu, **fields):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **fields}


SIDECAR, INIT = container("sidecar", "1", restartPolicy="Always"), container("init", "3")


@cases(
    ("spec", "amounts"),
    {
        "a sidecar runs beside a later init container": (
            {"cpu": "1", "initContainers": [SIDECAR, INIT], "overhead": {"cpu": "250m"}},
            {"cpu": 4250},
        ),
        "but not beside an earlier one": (
            {"cpu": "1", "initContainers": [INIT, SIDECAR], "overhead": {"cpu": "250m"}},
            {"cpu": 3250},
        ),
        "pod-level resources and a container's GPU both count": (
            {"requests": {"nvidia.com/gpu": "1"}, "resources": {"requests": {"cpu": "4"}}},
            {"cpu": 4000, "nvidia.com/gpu": 1},
        ),
        "fractions are summed before they are rounded": (
            {"containers": [{"resources": {"requests": {"memory": "500m"}}}] * 2},
            {"memory": 1},
        ),
    },
)
def test_requests(spec, amounts):
    assert dict(parse(pod("p", **spec)).spec.requests.amounts) == amounts


@cases(
    ("asked", "allocated", "actual", "pending", "cpu_milli"),
    {
        "a growth is charged before it is applied": (["3", "1"], ["1", "1"], ["1", "1"], "Deferred", 4000),
        "a shrink is charged until it is applied": (["1", "1"], ["1", "1"], ["3", "1"], None, 4000),
        "a swap between containers costs nothing": (["3", "1"], ["1", "3"], ["1", "3"], None, 4000),
        "an infeasible spec does not count": (["64", "1"], ["1", "1"], ["1", "1"], "Infeasible", 2000),
    },
)
def test_a_resized_pod_is_charged_the_largest_sum(asked, allocated, actual, pending, cpu_milli):
    manifest = pod("p", containers=[container(name, cpu) for name, cpu in zip("ab", asked, strict=True)])
    manifest["status"] = {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": pending}] if pending else [],
        "containerStatuses": [
            container(name, applied, allocatedResources={"cpu": granted})
            for name, granted, applied in zip("ab", allocated, actual, strict=True)
        ],
    }
    assert dict(parse(manifest).spec.requests.amounts) == {"cpu": cpu_milli}


def test_replicas_share_one_spec_though_their_token_volumes_differ():
    first, second = (
        parse(pod(name, cpu="1", labels={"app": "web"}, on=name, volumes=[{"name": f"token-{name}", "projected": {}}]))
        for name in "ab"
    )
    assert first.spec is second.spec
    assert first.labels is second.labels


def named(*names, operator="In"):
    return {"key": "metadata.name", "operator": operator, "values": list(names)}


def requiring(*terms, **fields):
    affinity = {"nodeAffinity": {wire.REQUIRED: {"nodeSelectorTerms": list(terms)}, wire.PREFERRED: [LIKES_A_GPU]}}
    return pod("p", cpu="1", affinity=affinity, nodeSelector={"os": "linux"}, **fields)


HAS_A_GPU = {"matchExpressions": [{"key": "gpu", "operator": "Exists"}]}
LIKES_A_GPU = {"weight": 1, "preference": HAS_A_GPU}


def test_a_daemon_set_s_pods_share_all_but_their_node():
    first, second, again = (parse(requiring({"matchFields": [named(name)]})).spec for name in "aba")
    assert first.requests is second.requests
    assert first is again


@cases(
    ("terms", "rules"),
    {
        "one name": ([{"matchFields": [named("a")]}], "os=linux and (metadata.name=a)"),
        "not that name": ([{"matchFields": [named("a", operator="NotIn")]}], "os=linux and (metadata.name NotIn a)"),
        "a name and a label": (
            [{"matchFields": [named("a")]} | HAS_A_GPU],
            "os=linux and (gpu Exists, metadata.name=a)",
        ),
        "either name": (
            [{"matchFields": [named("a")]}, {"matchFields": [named("b")]}],
            "os=linux and (metadata.name=a) or (metadata.name=b)",
        ),
        "both names": ([{"matchFields": [named("a"), named("b")]}], "os=linux and (metadata.name=a, metadata.name=b)"),
        "two names in one": ([{"matchFields": [named("a", "b")]}], "os=linux and (a term that matches nothing)"),
    },
)
def test_a_pod_that_names_a_node_keeps_all_its_rules(terms, rules):
    spec = parse(requiring(*terms)).spec
    assert str(spec.node_rules) == rules
    assert len(spec.node_rules.preferred) == 1
    assert json.decode(json.encode(spec.node_terms)) == terms


def test_a_rule_that_cannot_be_read_is_named_and_the_pod_is_still_charged():
    term = {"topologyKey": "zone", "labelSelector": {"matchExpressions": [{"key": "app", "operator": "in"}]}}
    spec = parse(
        pod("p", cpu="1", affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    ).spec

    assert "podAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].labelSelector" in spec.fault
    assert 'did you mean "In"' in spec.fault
    assert spec.requests.amounts == (("cpu", 1000),)


def test_annotations_are_kept_for_later_replicas_unless_they_are_large():
    for note, shared in (("short", True), ("long" * 1000, False)):
        first, _, second = (parse(pod("p", annotations={"note": text})) for text in (note, "between", note))
        assert first.annotations == second.annotations == {"note": note}
        assert (first.annotations is second.annotations) == shared


def test_a_pod_takes_nothing_from_the_one_before_it():
    def marked(**metadata):
        return pod("p") | {"metadata": pod("p")["metadata"] | metadata}

    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "set", "controller": True}
    unplaced = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    statuses = {
        "startTime": "2030-01-01T00:00:00Z",
        "phase": "Failed",
        "nominatedNodeName": "a",
        "conditions": [unplaced],
    }
    variants = [
        *(pod("p"), pod("other"), pod("p", namespace="other"), pod("p", labels={"a": "b"}), pod("p", cpu="1")),
        *(pod("p", annotations={"a": "b"}), pod("p", on="a"), pod("p", volumes=uses("data"))),
        pod("p", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]),
        pod("p", schedulingGroup={"podGroupName": "gang"}),
        *(marked(uid="1"), marked(resourceVersion="1"), marked(ownerReferences=[owner])),
        *(marked(**{f"{event}Timestamp": "2030-01-01T00:00:00Z"}) for event in ("creation", "deletion")),
        *(pod("p") | {"status": {key: value}} for key, value in statuses.items()),
    ]

    def read_after(earlier, manifest):
        parse(earlier)
        return repr(astuple(parse(manifest)))

    stranger = pod("stranger", cpu="7", labels={"like": "none"})
    assert len({read_after(stranger, each) for each in variants}) == len(variants)
    for earlier, later in permutations(variants, 2):
        assert read_after(earlier, later) == read_after(stranger, later)
