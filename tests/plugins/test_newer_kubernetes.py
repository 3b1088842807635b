"""What Kubernetes 1.35 to 1.37 add to scheduling. No such server runs here, so these follow the API's types."""

from copy import deepcopy

from scheduler.offline.scrub import scrub
from scheduler.testing import node, parse, pod
from scheduler.testing.devices import device_class
from scheduler.testing.storage import DRIVER, claim, csi_driver, csi_node, uses, volume
from tests.support.core import core_with, feasible, judge, outcomes, see
from tests.support.tables import cases


def declaring(name, *features):
    manifest = node(name)
    manifest["status"]["declaredFeatures"] = list(features)
    return manifest


def container(**fields):
    return [{"name": "c", "image": "i", **fields}]


@cases(
    ("spec", "feature"),
    {
        "a rule that restarts all": (
            {"initContainers": container(restartPolicyRules=[{"action": "RestartAllContainers"}])},
            "RestartAllContainersOnContainerExits",
        ),
        "the host's network in a user namespace": (
            {"hostNetwork": True, "hostUsers": False},
            "UserNamespacesHostNetworkSupport",
        ),
        "mount options": (
            {"containers": container(volumeMounts=[{"name": "v", "bindMountOptions": ["noexec"]}])},
            "VolumeBindMountOptions",
        ),
    },
)
def test_a_pod_waits_for_a_node_that_declares_its_feature(spec, feature):
    core = core_with(declaring("a", "Other"), pod("p", **spec))
    assert outcomes(core) == {"p": "0/1 nodes are available: 1 node(s) didn't match Pod's required features."}
    see(core, declaring("a", "Other", feature))
    assert outcomes(core) == {"p": "a"}
    assert parse(scrub(deepcopy(pod("p", **spec)))).spec.node_features == {feature}, "a snapshot must keep it"


def test_near_misses_need_no_feature():
    rules = container(restartPolicyRules=[{"action": "Restart"}], volumeMounts=[{"name": "v"}])
    assert feasible(pod("p", hostNetwork=True, containers=rules), node("a")) == {"a"}
    assert feasible(pod("p", hostUsers=False), node("a")) == {"a"}


@cases(
    ("operator", "ours", "taint", "fits"),
    {
        "Gt matches a greater taint": ("Gt", "900", "950", True),
        "but not an equal one": ("Gt", "950", "950", False),
        "Lt matches a lesser one": ("Lt", "-3", "-10", True),
        "a leading zero is no number": ("Gt", "1", "0950", False),
        "nor is a plus": ("Gt", "+1", "950", False),
        "nor an underscore": ("Gt", "1", "9_50", False),
        "nor more than 64 bits": ("Gt", "1", str(2**63), False),
    },
)
def test_numeric_tolerations(operator, ours, taint, fits):
    tolerant = pod("p", tolerations=[{"key": "sla", "operator": operator, "value": ours}])
    assert bool(feasible(tolerant, node("a", taints=[f"sla={taint}:NoSchedule"]))) == fits


@cases(
    ("asked", "allocated", "actual", "pending", "cpu_milli"),
    {
        "a growth is charged at once": ("4", "2", "2", "Deferred", 4000),
        "a shrink is charged until it is applied": ("1", "1", "3", "", 3000),
        "an infeasible spec does not count": ("64", "2", "2", "Infeasible", 2000),
    },
)
def test_a_resize_of_the_whole_pod(asked, allocated, actual, pending, cpu_milli):
    status = {"allocatedResources": {"cpu": allocated}, "resources": {"requests": {"cpu": actual}}}
    status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": pending}]
    manifest = pod("p", resources={"requests": {"cpu": asked}}) | {"status": status}
    assert dict(parse(manifest).spec.requests.amounts) == {"cpu": cpu_milli}


def test_a_resource_that_only_a_device_class_serves_is_not_called_insufficient():
    served, wanting = device_class(extendedResourceName="example.com/gpu"), pod("p", requests={"example.com/gpu": "2"})
    told = judge(wanting, node("a"), served).message
    assert "example.com/gpu needs a claim on device class gpu" in told
    assert "Insufficient" not in told
    implicit = pod("p", requests={"deviceclass.resource.kubernetes.io/gpu": "1"})
    assert "needs a claim" in judge(implicit, node("a"), served).message

    assert "needs a claim" in judge(wanting, node("a", resources={"example.com/gpu": "1"}), served).message
    assert feasible(wanting, node("a"), node("b", resources={"example.com/gpu": "2"}), served) == {"b"}


def test_a_driver_can_insist_on_being_installed():
    cluster = [node("a"), node("b"), csi_node("a", {"other": 9}), claim("c", bound_to="v"), volume("v")]
    user = pod("p", volumes=uses("c"))
    assert feasible(user, *cluster, csi_driver(DRIVER)) == {"a", "b"}

    core = core_with(*cluster, csi_driver(DRIVER) | {"spec": {"preventPodSchedulingIfMissing": True}}, user)
    assert outcomes(core) == {"p": f"0/2 nodes are available: 2 {DRIVER} CSI driver is not installed on the node."}
    see(core, csi_node("b", {}) | {"spec": {"drivers": [{"name": DRIVER, "nodeID": "b"}]}})
    assert outcomes(core) == {"p": "b"}
