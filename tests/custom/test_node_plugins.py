import math
from decimal import Decimal

import numpy as np
import pytest

from scheduler import NodePlugin
from scheduler.core.actions import SCHEDULER_ERROR, Evict
from scheduler.testing import PluginError, judge, node, parse, place, pod
from tests.support.core import core_with, outcomes, see
from tests.support.tables import cases
from tests.support.world import World


def rule(**members):
    return type("Rule", (NodePlugin,), members | {"__module__": __name__})


def priced(name, price, **fields):
    return node(name, labels={"price": str(price)}, **fields)


def by_app(self, pod):
    return pod.labels.get("app")


class Cheap(NodePlugin):
    def filter(self, pod, node):
        return None if "price" in node.labels else "node(s) had no price"

    def score(self, pod, node):
        return 100 - int(node.labels["price"])


@pytest.mark.parametrize("plugin", [Cheap, type("Signed", (Cheap,), {"sign": by_app})])
def test_a_score_may_rely_on_the_filter(plugin):
    nodes = [priced("a", 30), priced("b", 10), node("c")]
    assert judge(plugin, pod("p"), *nodes) == {"a": 70, "b": 90, "c": "node(s) had no price"}
    assert place(plugin, *nodes, pod("p")) == {"p": "b"}


def test_a_filter_need_not_cope_with_nodes_that_the_built_in_ones_reject():
    plugin = rule(filter=lambda self, pod, node: "dear" if int(node.labels["price"]) > 5 else None)
    nodes = [priced("a", 9), node("control", taints=["control:NoSchedule"])]
    assert judge(plugin, pod("p"), *nodes) == {"a": "dear", "control": "node(s) had untolerated taint(s)"}


def test_the_views():
    seen = {}
    marks = {"labels": {"l": "1"}, "annotations": {"a": "2", "kubectl.kubernetes.io/last-applied-configuration": "x"}}
    old = pod("old", cpu="1", on="n") | {"status": {"startTime": "1970-01-02T00:00:00Z"}}
    look = rule(filter=lambda self, pod, node: seen.update(pod=pod, node=node, pods=node.pods, used=node.requested))

    place(look, node("n", **marks), old, pod("p", namespace="shop", memory="1Ki", priority=7, **marks))

    new, host = seen["pod"], seen["node"]
    assert (new.namespace, new.name, new.priority, new.started) == ("shop", "p", 7, None)
    assert (new.labels, new.annotations, host.annotations) == ({"l": "1"}, {"a": "2"}, {"a": "2"})
    assert (new.requests["memory"], new.requests["cpu"], host.allocatable["cpu"]) == (1024, 0, 4000)
    assert (seen["used"], [(each.name, each.started) for each in seen["pods"]]) == (
        {"cpu": 1000, "pods": 1},
        [("old", 86400)],
    )
    for mapping in (new.labels, new.annotations, new.requests, host.labels, host.allocatable, seen["used"]):
        with pytest.raises(TypeError):
            mapping["x"] = 1
    with pytest.raises(AttributeError):
        new.name = "other"


@cases(
    ("better", "raw", "scaled"),
    {
        "as given, rounded": (None, [0, 49.5, np.int64(100)], [0, 50, 100]),
        "lower is better": ("lower", [Decimal("0.1"), 0.2, 0.5], [100, 75, 0]),
        "higher is better": ("higher", [-1e308, 0, 1e308], [0, 50, 100]),
        "None comes last": ("lower", [3, None, 3], [100, 0, 100]),
        "all None": ("higher", [None, None, None], [0, 0, 0]),
    },
)
def test_scaling(better, raw, scaled):
    plugin = rule(better=better, score=lambda self, pod, node: raw[int(node.name)])
    assert list(judge(plugin, pod("p"), node("0"), node("1"), node("2")).values()) == scaled


def exits(*_):
    raise SystemExit(1)


@cases(
    ("answer", "problem"),
    {
        "an exception": (lambda: {}["price"], "KeyError: 'price' (test_node_plugins.py:"),
        "an exit": (exits, "RuntimeError: it tried to exit"),
        "a boolean": (lambda: False, "it returned False, and must return None or a reason (on node a)"),
        "an empty reason": (lambda: "", "it returned ''"),
    },
)
def test_a_wrong_filter_fails_its_own_pod_alone(answer, problem):
    plugin = rule(filter=lambda self, pod, node: answer() if pod.name == "bad" else None)
    failure, binding = core_with(node("a"), pod("bad"), pod("good"), plugins=[plugin]).decide(0)
    assert failure.condition.reason == SCHEDULER_ERROR
    assert failure.condition.message.startswith(f'running Filter plugin "Rule": {problem}')
    assert binding.pod.name == "good"


@cases(
    ("members", "problem"),
    {
        "an exception": ({"score": lambda *_: 1 / 0}, "ZeroDivisionError"),
        "too high": ({"score": lambda *_: 101}, "it returned 101, and must return a number from 0 to 100"),
        "negative": ({"score": lambda *_: -1}, "it returned -1"),
        "text": ({"score": lambda *_: "5"}, "it returned '5'"),
        "a boolean": ({"score": lambda *_: True}, "it returned True"),
        "nothing": ({"score": lambda *_: None}, "it returned None"),
        "not a number": ({"score": lambda *_: math.nan, "better": "lower"}, "it returned nan"),
        "beyond a float": ({"score": lambda *_: 10**400, "better": "lower"}, "OverflowError"),
        "an unhashable signature": ({"score": lambda *_: 1, "sign": lambda *_: []}, "must return something hashable"),
        "no data yet": ({"score": lambda self, *_: self.data}, "its refresh() has not yet succeeded"),
    },
)
def test_a_wrong_score_is_only_a_lost_preference(members, problem):
    cluster = node("small"), node("big", cpu="64", memory="1Ti"), pod("p", cpu="1", memory="1Gi")
    (binding,) = core_with(*cluster, plugins=[rule(**members)]).decide(0)
    (lost,) = binding.lost_scores
    assert (binding.node_name, lost.plugin) == ("big", "Rule")
    assert problem in str(lost)
    with pytest.raises(PluginError):
        place(rule(**members), *cluster)


def test_credentials_in_an_exception_are_masked(monkeypatch):
    monkeypatch.setenv("PRICE_TOKEN", "s3cret-one\n")
    plugin = rule(filter=lambda *_: int("s3cret-one Bearer s3cret-two https://me:s3cret-three@host"))
    message = outcomes(core_with(node("a"), pod("p"), plugins=[plugin]))["p"]
    assert "$PRICE_TOKEN Bearer *** https://***@host" in message


@cases(
    ("members", "again"),
    {
        "unsigned: every node": ({}, ["a", "b", "c"]),
        "signed: the node that changed": ({"sign": by_app}, ["c"]),
        "signed, and reading pods: the one that got a pod too": ({"sign": by_app, "reads": "requested"}, ["a", "c"]),
    },
)
def test_which_nodes_are_asked_about_again(members, again):
    asked = []

    def note(self, pod, node):
        asked.append(node.name)
        getattr(node, members.get("reads", "name"))
        return None if node.name == "a" else "no"

    core = core_with(node("a"), node("b"), node("c"), pod("1"), plugins=[rule(filter=note, **members)])
    outcomes(core)
    see(core, node("c", annotations={"new": "yes"}), pod("2"))
    assert outcomes(core) == {"2": "a"}
    assert asked == ["a", "b", "c", *again]


class OnePerNode(NodePlugin):
    def filter(self, pod, node):
        if node.annotations.get("open") != "yes":
            return "closed"
        return "taken" if any(other.annotations.get("hog") for other in node.pods) else None


OPEN, HOG = {"annotations": {"open": "yes"}}, {"annotations": {"hog": "yes"}}


@pytest.mark.parametrize("plugin", [OnePerNode, type("Signed", (OnePerNode,), {"sign": by_app})])
@cases(
    "cure",
    {
        "a node's annotation": lambda core: see(core, node("a", **OPEN)),
        "a new node": lambda core: see(core, node("c", **OPEN)),
        "a pod's departure": lambda core: core.gone(parse(pod("hog", on="b")), 0),
        "a pod's annotation": lambda core: see(core, pod("hog", on="b")),
    },
)
def test_a_rejected_pod_is_tried_again_only_when_that_may_help(plugin, cure):
    core = core_with(node("a"), node("b", **OPEN), pod("hog", on="b", **HOG), pod("p"), plugins=[plugin])
    (waits,) = core.decide(0)
    assert waits.condition.message == "0/2 nodes are available: 1 closed, 1 taken."
    see(core, pod("bystander", on="b"))
    assert outcomes(core) == {}
    cure(core)
    assert outcomes(core)["p"] in "abc"


def test_preemption_evicts_what_the_filter_minds_and_nothing_where_it_cannot_help():
    closed = node("closed"), pod("cheapest", on="closed", priority=-5, cpu="4")
    taken = node("taken", **OPEN), pod("hog", on="taken", **HOG), pod("innocent", on="taken")
    core = core_with(*closed, *taken, pod("urgent", cpu="1", priority=9), plugins=[OnePerNode])
    (eviction,) = (action for action in core.decide(0) if isinstance(action, Evict))
    assert [victim.name for victim in eviction.victims] == ["hog"]


@cases(
    ("nodes", "unseen"),
    {
        "it fits by the built-in rules": ([node("a"), node("small", cpu="1")], ["Cheap"]),
        "it fits nowhere anyway": ([node("small", cpu="1")], []),
    },
)
def test_whether_autoscalers_will_see_why_it_waits(nodes, unseen):
    first = {"plugins": {"multiPoint": {"enabled": [{"name": "Cheap"}]}, "filter": {"enabled": [{"name": "Cheap"}]}}}
    (waits,) = core_with(*nodes, pod("p", cpu="2"), plugins=[Cheap], profiles=[first]).decide(0)
    assert list(waits.unseen) == unseen


def test_a_signed_filter_that_only_now_gets_as_far_as_the_pods_may_preempt():
    core = core_with(
        node("a"),
        pod("hog", on="a", **HOG),
        pod("p", priority=9),
        plugins=[type("Signed", (OnePerNode,), {"sign": by_app})],
    )
    outcomes(core)
    see(core, node("a", **OPEN))
    assert any(isinstance(action, Evict) for action in core.decide(0))


@cases("answer", {"a reason": lambda: "\ud800", "an exception": lambda: {}.pop(getattr(0, "\ud800"))})
def test_text_that_is_not_unicode_can_still_be_written(answer):
    message = outcomes(core_with(node("a"), pod("p"), plugins=[rule(filter=lambda *_: answer())]))["p"]
    assert b"?" in message.encode()


def test_place_notices_a_signature_that_leaves_something_out():
    plugin = rule(sign=by_app, filter=lambda self, pod, node: pod.annotations.get("refuse"))
    with pytest.raises(PluginError, match="places differently without sign"):
        place(plugin, node("a"), pod("first"), pod("second", annotations={"refuse": "yes"}))


def test_a_reason_for_each_node_does_not_make_a_message_of_each():
    plugin = rule(filter=lambda self, pod, node: f"{node.name} is no good")
    message = outcomes(core_with(*(node(f"n{n}") for n in range(50)), pod("p"), plugins=[plugin]))["p"]
    assert (message.count("is no good"), "30 node(s) were rejected by Rule for other reasons" in message) == (20, True)


def test_new_data_drops_kept_answers_and_wakes_the_pods_that_waited_for_it():
    plugin = rule(
        sign=by_app, refresh=lambda _: set(), filter=lambda self, pod, node: None if node.name in self.data else "no"
    )
    core = core_with(node("a"), node("b"), pod("p"), plugins=[plugin])
    ((_, running),) = core.policy.refreshing
    assert "has not yet succeeded" in outcomes(core)["p"]
    core.refreshed(running, set(), 0)
    assert outcomes(core) == {"p": "0/2 nodes are available: 2 no."}
    core.refreshed(running, {"b"}, 0)
    assert outcomes(core) == {"p": "b"}


class Fussy(NodePlugin):
    """It reads everything that a view shows."""

    def filter(self, pod, node):
        app = pod.labels.get("app")
        if app and node.annotations.get("app") == app:
            return "reserved"
        alike = [other for other in node.pods if app in (other.labels.get("app"), other.annotations.get("app"))]
        return "crowded" if sum(not other.terminating for other in alike) >= 2 else None

    def score(self, pod, node):
        spare = node.allocatable["cpu"] - node.requested["cpu"] - pod.requests["cpu"]
        return (spare + 7 * len(node.labels) + 11 * len(node.taints) + len(node.annotations)) % 101


class SignedFussy(Fussy):
    def sign(self, pod):
        return pod.labels.get("app"), pod.requests["cpu"]


@pytest.mark.parametrize("seed", range(20))
def test_a_plugin_with_sign_places_exactly_as_without_it(seed):
    worlds = World(seed, [Fussy]), World(seed, [SignedFussy])
    for world in worlds:
        world.live(rounds=10)
    assert worlds[0].history == worlds[1].history
