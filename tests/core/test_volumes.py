from scheduler.testing import node, parse, pod
from scheduler.testing.storage import attachment, claim, csi_node, storage_class, uses, volume
from tests.support.core import core_with, judge, outcomes, see
from tests.support.tables import cases

BASE = [node("a"), node("b"), storage_class()]
NO_VOLUME = "0/2 nodes are available: 2 node(s) didn't find available persistent volumes to bind."
ONE_SLOT = [node("a"), csi_node("a", {"disk.example.com": 1}), claim("c", bound_to="v"), volume("v")]
OTHER = [claim("other", bound_to="w"), volume("w")]
HOLDER = pod("holder", on="a", volumes=uses("other"))
EXCLUSIVE = [node("a"), claim("c", bound_to="v", accessModes=["ReadWriteOncePod"]), volume("v")]


def test_two_pods_never_get_one_volume_until_the_first_gives_it_up():
    pods = [pod(name, volumes=uses(name)) for name in ("one", "two")]
    core = core_with(*BASE, volume("v", at="b"), claim("one"), claim("two"), *pods)
    assert outcomes(core) == {"one": "b", "two": NO_VOLUME}
    core.bind_failed("one", Exception("timed out"), 0)
    assert outcomes(core)["two"] == "b"


def test_pods_that_share_an_unbound_claim_go_to_one_node():
    pods = [pod(f"p{n}", cpu="1", volumes=uses("c")) for n in range(3)]
    for storage in ([volume("v", at="a"), volume("w", at="b")], [storage_class(provisioner="disk.example.com")]):
        assert len(set(outcomes(core_with(*BASE, *storage, claim("c"), *pods)).values())) == 1


def test_each_claim_takes_the_smallest_volume_that_will_do():
    volumes = [volume(f"v{size}", f"{size}Gi", at="a") for size in (9, 1, 3, 5)]
    core = core_with(*BASE, *volumes, claim("x", "3Gi"), claim("y", "2Gi"), pod("p", volumes=uses("x", "y")))
    outcomes(core)
    assert {key[1]: each.volume_name for key, each in core.cluster.storage.promises.items()} == {"y": "v3", "x": "v5"}


@cases(
    ("cluster", "seen", "gone"),
    {
        "the claim appears": ([*BASE, volume("v", at="a")], claim("c"), None),
        "the volume turns available": (
            [*BASE, claim("c"), volume("v", at="a") | {"status": {}}],
            volume("v", at="a"),
            None,
        ),
        "an immediate claim is bound": (
            [*BASE, claim("c", of=""), volume("v", at="a")],
            claim("c", bound_to="v"),
            None,
        ),
        "a bound claim's volume appears": ([*BASE, claim("c", bound_to="v")], volume("v", at="a"), None),
        "its class appears": ([node("a"), claim("c")], storage_class(provisioner="disk.example.com"), None),
        "a pod frees a slot": ([*ONE_SLOT, *OTHER, HOLDER], None, HOLDER),
        "a volume is detached": ([*ONE_SLOT, *OTHER, attachment("w", "a")], None, attachment("w", "a")),
        "the limit rises": ([*ONE_SLOT, *OTHER, HOLDER], csi_node("a", {"disk.example.com": 2}), None),
        "the only user leaves": ([*EXCLUSIVE, pod("user", on="a", volumes=uses("c"))], None, pod("user")),
    },
)
def test_a_pod_is_retried_at_once_when(cluster, seen, gone):
    core = core_with(*cluster, pod("p", volumes=uses("c")))
    assert "nodes are available" in outcomes(core)["p"]
    see(core, seen) if seen else core.gone(parse(gone), 0)
    assert outcomes(core) == {"p": "a"}


@cases(
    "cluster",
    {
        "a slot": [*ONE_SLOT, *OTHER, HOLDER],
        "an exclusive claim": [*EXCLUSIVE, pod("holder", on="a", volumes=uses("c"))],
    },
)
def test_preemption_frees(cluster):
    chosen = judge(pod("p", priority=1, volumes=uses("c")), *cluster, pod("bystander", on="a")).preemption
    assert [victim.name for victim in chosen.victims] == ["holder"]


def test_a_volume_is_free_again_when_the_claim_that_it_was_promised_to_is_deleted():
    pods = [pod(name, volumes=uses(name)) for name in ("one", "two")]
    core = core_with(*BASE, volume("v", at="b"), claim("one"), claim("two"), *pods)
    outcomes(core)
    core.gone(parse(claim("one")), 0)
    assert outcomes(core) == {"two": "b"}
