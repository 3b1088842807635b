import numpy as np
import pytest

from scheduler import Candidate, Plugin, Reads, Refusal, Rejection, Remedy, Wait
from scheduler.core.actions import SCHEDULER_ERROR, Bind, Evict
from scheduler.testing import judge, node, parse, place, pod
from tests.support.core import core_with, outcomes, policy_for, see
from tests.support.tables import cases


def plugin(**members):
    return type("Rule", (Plugin,), members)


def passes(*_):
    return []


@cases(
    "members",
    {
        "a gate's boolean": {"pre_enqueue": lambda *_: True},
        "an unhashable signature": {"sign": lambda *_: {}, "filter": passes},
        "PreFilter's text": {"pre_filter": lambda *_: "no", "filter": passes},
        "a bare mask": {"filter": lambda self, _, rows: rows > 0},
        "a short mask": {"filter": lambda *_: [Rejection("no", np.zeros(1, bool))]},
        "integers for a mask": {"filter": lambda self, _, rows: [Rejection("no", rows)]},
        "Reserve's text": {"reserve": lambda *_: "no"},
        "a wait without a time": {"permit": lambda *_: Wait(None)},
    },
)
def test_a_wrong_type_is_an_error_in_the_plugins_name(members):
    core = core_with(node("a"), node("b"), pod("p"), plugins=[plugin(**members)])
    (failure,) = core.decide(0)
    assert (failure.condition.reason, failure.cause.plugin) == (SCHEDULER_ERROR, "Rule")
    assert not core.cluster.pods


@cases(
    "members",
    {
        "a list": {"score": lambda *_: [1, 2]},
        "out of range": {"score": lambda self, _, rows: rows + 100},
        "not a number": {"score": lambda self, _, rows: rows * np.nan},
        "scaled out of range": {"score": lambda self, _, rows: rows, "normalize_score": lambda self, raw: raw - 1},
        "PreScore's boolean": {"pre_score": lambda *_: True, "score": lambda self, _, rows: rows},
    },
)
def test_a_wrong_score_is_only_a_lost_preference(members):
    (binding,) = core_with(node("a"), node("b"), pod("p"), plugins=[plugin(**members)]).decide(0)
    assert [lost.plugin for lost in binding.lost_scores] == ["Rule"]


def test_it_sees_only_rows_with_a_node_and_may_return_a_column_of_the_cache():
    class Roomy(Plugin):
        reads = Reads.NODE_AND_PODS

        def sign(self, pod):
            return None

        def score(self, _, rows):
            assert all(self.nodes.nodes[row] for row in rows)
            return self.nodes.resource("cpu").free[rows]

        def normalize_score(self, scores):
            return scores / scores.max() * 100

    cluster = node("a"), node("b", cpu="8"), pod("orphan", on="gone")
    assert judge(Roomy, pod("p"), *cluster) == {"a": 50, "b": 100}


def test_queue_sort_orders_the_pods_even_by_keys_of_mixed_types():
    by_label = plugin(queue_sort=lambda self, pod: pod.labels.get("turn", 0))
    pods = [pod("last", cpu="2", labels={"turn": "b"}), pod("next", cpu="2", labels={"turn": "a"}), pod("x", cpu="2")]
    assert place(by_label, node("n"), *pods) == {"last": None, "next": "n", "x": "n"}


def test_a_gate_opens_on_the_changes_that_it_names():
    gate = plugin(pre_enqueue=lambda self, pod: None if self.nodes.count > 1 else Refusal("too few nodes"))
    core = core_with(node("a"), pod("p"), plugins=[gate])
    assert outcomes(core) == {}
    see(core, node("b"))
    assert list(outcomes(core)) == ["p"]


@cases(
    ("victim", "problem"),
    {
        "a sound choice": ("big", None),
        "in vain": ("tiny", "would not fit"),
        "an equal": ("peer", "with a lower priority"),
        "on another node": ("far", "must be pods on a"),
    },
)
def test_post_filter_can_evict_but_never_wrongly(victim, problem):
    chooser = plugin(post_filter=lambda self, *_: Remedy("", [Candidate("a", [self.cluster.pods[victim]])]))
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "Rule"}], "disabled": [{"name": "DefaultPreemption"}]}}}
    running = [pod("big", cpu="2", on="a"), pod("tiny", on="a"), pod("peer", cpu="2", priority=5, on="a")]
    cluster = [node("a"), *running, pod("far", on="b"), pod("p", cpu="2", priority=5)]

    told, *evictions = core_with(*cluster, plugins=[chooser], profiles=[profile]).decide(0)

    assert [type(each) for each in evictions] == ([] if problem else [Evict])
    assert (problem or "Insufficient cpu") in told.condition.message


@pytest.mark.parametrize("method", ["room", "minds"])
def test_a_wrong_aid_to_preemption_evicts_nobody(method):
    rule = plugin(filter=lambda self, _, rows: [Rejection("no", rows >= 0, True)], **{method: lambda *_: 1 / 0})
    core = core_with(node("a"), pod("low", on="a"), pod("p", priority=5), plugins=[rule])
    (failure,) = core.decide(0)
    assert not isinstance(failure, Bind | Evict)
    assert failure.cause.plugin == "Rule"


def test_post_filter_evicts_nobody_for_a_pod_that_never_preempts():
    chooser = plugin(post_filter=lambda self, *_: Remedy("", [Candidate("a", [self.cluster.pods["low"]])]))
    polite = pod("p", cpu="4", priority=5, preemptionPolicy="Never")
    assert place(chooser, node("a"), pod("low", cpu="4", on="a"), polite) == {"p": None}


def test_a_nominee_does_not_slip_past_a_gate_that_failed():
    nominee = pod("p", cpu="4") | {"status": {"nominatedNodeName": "a"}}
    core = core_with(node("a"), pod("old", on="a"), nominee, plugins=[plugin(pre_enqueue=lambda *_: 1 / 0)])
    outcomes(core)
    core.gone(parse(pod("old", on="a")), 0)
    assert "a" not in outcomes(core).values()


def test_the_order_of_the_queue_can_change_while_pods_wait():
    core = core_with(node("a"), pod("y", cpu="4"), pod("x", cpu="4"))
    profile = {"plugins": {"queueSort": {"enabled": [{"name": "Rule"}], "disabled": [{"name": "*"}]}}}
    core.reconfigure(policy_for(core.cluster, [profile], [plugin(queue_sort=lambda self, pod: pod.name)]), 0)
    assert outcomes(core)["x"] == "a"


def test_a_function_of_a_label_keeps_its_fractions():
    rule = plugin(score=lambda self, _, rows: 100 * self.nodes.label("x").apply(lambda value: float(value or 0), rows))
    assert judge(rule, pod("p"), node("a", labels={"x": "0.25"}), node("b")) == {"a": 25, "b": 0}
