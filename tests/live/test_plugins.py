import pytest

from scheduler.sandbox.processes import wait_for
from scheduler.testing import node, pod
from tests.support.cli import berth, enabling, plugin_file
from tests.support.live import bound_node, events_of, node_of, pod_path, scheduler, settled_condition
from tests.support.tables import cases


def with_rule(plane, folder, source, config=None, **options):
    return scheduler(plane, "--plugin", plugin_file(folder, source), config=config or enabling("Rule"), **options)


def test_a_rejected_pod_says_that_no_node_will_come_and_is_bound_when_one_changes(plane, tmp_path):
    source = """
    class Rule(NodePlugin):
        def filter(self, pod, node):
            return None if "price" in node.annotations else "node(s) had no price"
    """
    plane.create([node("a"), pod("p"), pod("huge", cpu="99")])
    with with_rule(plane, tmp_path, source) as running:
        assert settled_condition(plane, "p")["message"] == "0/1 nodes are available: 1 node(s) had no price."
        told = {name: wait_for(lambda n=name: events_of(plane, n, "FailedScheduling"), "it") for name in ("p", "huge")}
        assert [name for name, (event,) in told.items() if "no node will be added" in event["message"]] == ["p"]
        assert running.metric("scheduler_pods_blocked_by_custom_rules") == 1

        explain = "explain", "p", "--kubeconfig", plane.kubeconfig
        assert "leaves out the plugin Rule: this command lacks it" in berth(*explain).stdout
        assert "no node will be added" in berth(*explain, "--plugin", tmp_path / "rule.py").stdout

        plane.request("PATCH", "/api/v1/nodes/a", {"metadata": {"annotations": {"price": "1"}}})
        assert bound_node(plane, "p") == "a"
        assert running.metric("scheduler_pods_blocked_by_custom_rules") == 0


def test_failures_and_slowness_reach_the_pod_the_log_and_the_metrics(plane, tmp_path):
    source = """
    import os, time

    class Rule(NodePlugin):
        def filter(self, pod, node):
            time.sleep(0.1 * (pod.name == "slow"))
            if pod.name == "bad":
                raise ValueError(os.environ["API_TOKEN"])

        def score(self, pod, node):
            return 500 if pod.name == "unscored" else 1
    """
    plane.create([node("a"), node("b"), *map(pod, ["bad", "unscored", "slow"])])
    with with_rule(plane, tmp_path, source, env={"API_TOKEN": "hunter-two"}) as running:
        assert bound_node(plane, "unscored")
        assert bound_node(plane, "slow")
        condition = settled_condition(plane, "bad")
        (warning,) = wait_for(lambda: events_of(plane, "unscored", "ScoreFailed"), "the warning")
        for method in ("Filter", "Score"):
            assert running.metric("scheduler_plugin_method_failures_total", plugin="Rule", method=method) >= 1
        assert running.metric("scheduler_plugin_slow_calls_total", plugin="Rule", method="Filter") >= 1
        assert running.metric("scheduler_plugin_execution_duration_seconds_sum", plugin="Rule") >= 0.2

    assert (condition["reason"], condition["message"]) == (
        "SchedulerError",
        'running Filter plugin "Rule": ValueError: $API_TOKEN (rule.py:8, on node a)',
    )
    assert (warning["type"], '"Rule": it returned 500' in warning["message"]) == ("Warning", True)
    assert running.logs("plugin_slow")[0]["plugin"] == "Rule"
    assert running.logs("plugin_failed")[0]["stack"][-1].endswith("rule.py:8 in filter")
    assert "hunter-two" not in running.log_file.read_text()


@cases("hang", {"asleep": "time.sleep(999)", "holding the interpreter": "re.match('(a+)+b', 'a' * 99)"})
def test_a_hang_is_logged_with_its_pod_and_stack_and_fails_liveness(plane, tmp_path, hang):
    source = f"import re, time\nclass Rule(NodePlugin):\n    def filter(self, pod, node):\n        {hang}"
    plane.create([node("a")])
    with with_rule(plane, tmp_path, source) as running:
        plane.create([pod("poison")])
        (entry,) = wait_for(lambda: running.logs("plugin_hung"), "the report")
        with pytest.raises(TimeoutError):
            running.get("/livez", seconds=0.5)
    assert (entry["plugin"], entry["pod"]) == ("Rule", "default/poison")
    assert any(frame.endswith("rule.py:5 in filter") for frame in entry["stack"])


def test_outside_data_never_blocks_and_wakes_the_pods_that_it_rejected(plane, tmp_path):
    source = """
    import pathlib, time

    class Rule(NodePlugin):
        refresh_seconds, data = 0.1, ""

        def refresh(self):
            text = pathlib.Path(__file__).with_suffix(".txt").read_text()
            time.sleep(999 * (text == "hang"))
            return text

        def sign(self, pod):
            return None

        def filter(self, pod, node):
            return None if node.name == self.data else "closed"
    """
    plane.create([node("a"), node("b"), pod("first")])
    with with_rule(plane, tmp_path, source) as running:
        assert "2 closed" in settled_condition(plane, "first")["message"]
        assert "FileNotFoundError" in running.logs("plugin_refresh_failed")[0]["error"]
        for text in ("b", "hang"):
            (tmp_path / "new").write_text(text)
            (tmp_path / "new").replace(tmp_path / "rule.txt")
            assert bound_node(plane, "first") == "b"
        wait_for(lambda: running.metric("scheduler_plugin_data_age_seconds", plugin="Rule") > 1, "the data to age")
        plane.create([pod("second")])
        assert bound_node(plane, "second") == "b"
        assert running.terminate() == 0


def test_the_binding_stages(plane, tmp_path):
    source = """
    import asyncio

    class Rule(Plugin):
        async def mark(self, api, pod, stage):
            await api.request("PATCH", pod.path, {"metadata": {"annotations": {stage: "yes"}}})

        async def pre_bind(self, api, pod, node_name):
            assert pod.name != "refused", "no licence"
            if pod.name == "cancelled":
                raise asyncio.CancelledError
            if pod.name == "wrong-type":
                return Refusal("no")
            await self.mark(api, pod, "pre")

        async def bind(self, api, pod, node_name):
            if pod.name == "left":
                return SKIP
            if pod.name == "forgotten":
                return None
            await self.mark(api, pod, "bind")
            await api.request("POST", f"{pod.path}/binding", {"metadata": {"name": pod.name}, "target": {"name": "a"}})
            assert pod.name != "bound-anyway"

        async def post_bind(self, api, pod, node_name):
            await self.mark(api, pod, "post")
    """
    problems = {
        "refused": 'PreBind plugin "Rule": AssertionError: no licence',
        "cancelled": "it awaited something that was cancelled",
        "wrong-type": "raise to stop the binding",
        "forgotten": "it neither bound the pod nor returned SKIP",
    }
    config = enabling("Rule")
    config["profiles"][0]["plugins"]["bind"] = {"enabled": [{"name": "Rule"}]}
    plane.create([node("a"), *map(pod, ["own", "left", "bound-anyway", *problems])])

    def marks(name):
        found = plane.request("GET", pod_path(name))["metadata"].get("annotations", {})
        return "post" in found and set(found)

    with with_rule(plane, tmp_path, source, config):
        stages = [wait_for(lambda n=name: marks(n), "PostBind") for name in ("own", "left", "bound-anyway")]
        for name, problem in problems.items():
            assert (problem in settled_condition(plane, name)["message"], node_of(plane, name)) == (True, None)
    assert stages == [{"pre", "bind", "post"}, {"pre", "post"}, {"pre", "bind", "post"}]
    assert [node_of(plane, name) for name in ("own", "left")] == ["a", "a"]
