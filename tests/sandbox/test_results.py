import json

from scheduler.core.actions import Bind
from scheduler.model.objects import RESULT_PREFIX
from scheduler.sandbox.results import CUT, HISTORY, Result, within_budget
from scheduler.testing import node, pod
from tests.support.core import core_with

LIMIT = 262_144


def result_of(*manifests):
    result, core = Result(), core_with(*manifests)
    core.witness = type("Witness", (), {"judged": lambda _, *how: result.judge(*how, LIMIT)})()
    core.witness.permitted = core.witness.concluded = lambda *_: None
    return result, next(core.decide(0))


def size(annotations):
    return sum(len(key) + len(value.encode()) for key, value in annotations.items())


def test_three_thousand_nodes_are_cut_to_the_chosen_the_best_and_some_of_each_failure():
    nodes = [node(f"node-{n}", cpu=str(2 + n)) for n in range(2998)]
    result, binding = result_of(*nodes, node("small", cpu="1"), node("off", unschedulable=True), pod("p", cpu="2"))

    annotations = within_budget(result, [], LIMIT)

    assert isinstance(binding, Bind)
    assert LIMIT * 0.8 < size(annotations) <= LIMIT
    assert annotations.pop(f"{RESULT_PREFIX}selected-node") == binding.node_name
    values = {key.removeprefix(RESULT_PREFIX): json.loads(value) for key, value in annotations.items()}
    assert {binding.node_name, "small", "off"} <= values["filter-result"].keys()
    assert "node-0" not in values["finalscore-result"]
    assert values["result-truncated"] == {"nodes": 3000, "shown": len(values["filter-result"])}


def test_history_goes_before_any_node_does():
    result, history = result_of(*(node(f"node-{n}") for n in range(20)), pod("p", cpu="9"))[0], []
    for _ in range(200):
        annotations = within_budget(result, history, 50_000)
    assert (CUT in annotations, size(annotations) <= 50_000) == (False, True)
    assert 2 < len(json.loads(annotations[HISTORY])) < 200
