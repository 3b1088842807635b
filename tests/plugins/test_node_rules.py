"""Taints, cordons, node affinity and images."""

from scheduler.testing import node, pod
from tests.support.core import expression, feasible, judge, required, scores
from tests.support.tables import cases


@cases(
    ("toleration", "nodes"),
    {
        "none": ({"key": "other"}, {"soft"}),
        "key and value": ({"key": "k", "value": "v"}, {"hard", "evicting", "soft"}),
        "another value": ({"key": "k", "value": "w"}, {"soft"}),
        "one effect": ({"key": "k", "operator": "Exists", "effect": "NoExecute"}, {"evicting", "soft"}),
        "everything": ({"operator": "Exists"}, {"hard", "evicting", "soft", "cordoned"}),
        "an operator that we do not know": ({"key": "k", "operator": "Gt", "value": "v"}, {"soft"}),
    },
)
def test_tolerations(toleration, nodes):
    effects = {"hard": "NoSchedule", "evicting": "NoExecute", "soft": "PreferNoSchedule"}
    cluster = [node("cordoned", unschedulable=True), *(node(name, taints=[f"k=v:{effects[name]}"]) for name in effects)]
    assert feasible(pod("p", tolerations=[toleration]), *cluster) == nodes


def named(*names):
    return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]} for name in names]}


NODES = [node("a", labels={"gen": "3"}), node("b", labels={"gen": "10"}), node("c", labels={"gen": "1_1"}), node("d")]


@cases(
    ("terms", "nodes"),
    {
        "NotIn takes a missing label": ([expression("gen", "NotIn", "3")], "bcd"),
        "Gt compares plain integers only": ([expression("gen", "Gt", "4")], "b"),
        "terms are alternatives": ([expression("gen", "Lt", "4"), expression("gen", "DoesNotExist")], "ad"),
        "an empty term matches nothing": ([{}], ""),
        "an unreadable term matches nothing": ([expression("gen", "Gt", "old"), named("d")], "d"),
        "by name": ([named("a"), named("absent")], "a"),
    },
)
def test_required_node_affinity(terms, nodes):
    assert feasible(pod("p", affinity=required("nodeAffinity", *terms)), *NODES) == set(nodes)


@cases(
    ("terms", "message"),
    {
        "two names at once": ([named("a", "b")], "pod affinity terms conflict."),
        "the named node is too small": (
            [named("a")],
            "1 Insufficient cpu, 3 node(s) didn't satisfy plugin(s) [NodeAffinity].",
        ),
    },
)
def test_messages_for_pods_pinned_by_name(terms, message):
    result = judge(pod("p", cpu="9", affinity=required("nodeAffinity", *terms)), *NODES)
    assert result.message == f"0/4 nodes are available: {message}"


def test_an_image_counts_by_the_share_of_nodes_that_have_it():
    has = {"app:latest": 1000 * 2**20}
    assert scores("ImageLocality", pod("p", image="app"), node("a", images=has)) == {"a": 100}
    assert scores("ImageLocality", pod("p", image="app"), node("a", images=has), node("b")) == {"a": 48, "b": 0}
