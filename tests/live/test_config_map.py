import json

from scheduler.sandbox.processes import wait_for
from scheduler.testing import node, pod
from tests.support.cli import configuration, with_args
from tests.support.live import bound_node, events_of, scheduler, settled_condition
from tests.support.proxy import Fault

CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
LEAN = {"plugins": {"multiPoint": {"disabled": [{"name": "InterPodAffinity"}, {"name": "PodTopologySpread"}]}}}


def data(*profiles):
    return {"data": {"config.yaml": json.dumps(configuration(*profiles))}}


def test_a_valid_change_takes_effect_and_an_invalid_one_does_not(plane):
    plane.request("POST", CONFIG_MAPS, {"metadata": {"name": "rules"}, **data(LEAN)})
    plane.create([node("a"), pod("waits", requests={"x.io/y": "1"}), pod("renamed", schedulerName="second")])
    with scheduler(plane, "--config-map=default/rules") as running:
        assert "Insufficient x.io/y" in settled_condition(plane, "waits")["message"]

        lenient = with_args("NodeResourcesFit", ignoredResources=["x.io/y"])
        plane.request("PATCH", f"{CONFIG_MAPS}/rules", data(lenient, {"schedulerName": "second"}))
        assert bound_node(plane, "waits") == bound_node(plane, "renamed") == "a"
        assert running.metric("scheduler_plugin_method_calls_total", plugin="NodeResourcesFit", method="Filter") == 3

        plane.request("PATCH", f"{CONFIG_MAPS}/rules", data(with_args("NodeResourceFit")))
        (event,) = wait_for(lambda: events_of(plane, "rules", "InvalidConfiguration"), "an Event")
        assert 'did you mean "NodeResourcesFit"' in event["message"]
        assert running.metric("scheduler_config_last_reload_successful") == 0

        plane.request("DELETE", f"{CONFIG_MAPS}/rules")
        wait_for(lambda: running.metric("scheduler_config_reloads_total", result="failure") == 2, "the deletion")
        plane.create([pod("later", requests={"x.io/y": "1"})])
        assert bound_node(plane, "later") == "a"

        plane.request("POST", CONFIG_MAPS, {"metadata": {"name": "rules"}, **data(LEAN)})
        wait_for(lambda: running.metric("scheduler_config_last_reload_successful") == 1, "the repair")
        assert running.terminate() == 0
        assert not running.logs("library_message")


def test_a_change_that_needs_a_missing_permission_is_refused(plane, proxy):
    plane.request("POST", CONFIG_MAPS, {"metadata": {"name": "rules"}, **data(LEAN)})
    proxy.faults.append(Fault("/services?watch", status=403, times=10**6))
    with scheduler(plane, "--config-map=default/rules", kubeconfig=proxy.kubeconfig):
        plane.request("PATCH", f"{CONFIG_MAPS}/rules", data())
        wait_for(lambda: events_of(plane, "rules", "InvalidConfiguration"), "an Event")
        plane.create([node("a"), pod("p")])
        assert bound_node(plane, "p") == "a"
