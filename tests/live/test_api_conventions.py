import json

import pytest
from msgspec import Raw

from scheduler.sandbox.processes import wait_for
from scheduler.testing import node, pod
from tests.support.cli import berth
from tests.support.live import bound_node, pod_path, scheduler


@pytest.mark.parametrize("levels", [700, 1500])
def test_a_pod_that_nests_deeper_than_python_recurses_stops_no_list_watch_or_snapshot(plane, levels):
    fields = Raw(b'{"f:a":' * levels + b"{}" + b"}" * levels)
    entry = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields}
    listed, watched = pod("listed", cpu="1"), pod("watched", cpu="1")
    for each in (listed, watched):
        each["metadata"]["managedFields"] = [entry]
    plane.create([node("a"), listed])
    with scheduler(plane):
        plane.create([watched, pod("plain")])
        assert [bound_node(plane, name) for name in ("listed", "watched", "plain")] == ["a"] * 3
    saved = json.loads(berth("snapshot", f"--kubeconfig={plane.kubeconfig}").stdout)["items"]
    assert [each["metadata"]["name"] for each in saved if each["kind"] == "Pod"] == ["listed", "plain", "watched"]


def test_each_of_the_api_server_s_warnings_is_logged_once(plane, caplog):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    checks = [{"expression": "false", "message": 'ask "ops" first'}]
    specs = {
        "validatingadmissionpolicies": {"matchConstraints": {"resourceRules": [rule]}, "validations": checks},
        "validatingadmissionpolicybindings": {"policyName": "wary", "validationActions": ["Warn"]},
    }
    api, names = "/apis/admissionregistration.k8s.io/v1", ["p1", "p2", "p3"]

    def is_in_force():
        binding = {"metadata": {"name": "p1"}, "target": {"name": "a"}}
        plane.request("POST", f"{pod_path('p1')}/binding?dryRun=All", binding)
        return "wary" in caplog.text

    plane.create([node("a"), *map(pod, names)])
    for plural, spec in specs.items():
        plane.request("POST", f"{api}/{plural}", {"metadata": {"name": "wary"}, "spec": spec})
    try:
        wait_for(is_in_force, "the policy to be in force")
        with scheduler(plane) as running:
            assert [bound_node(plane, name) for name in names] == ["a"] * 3
            running.terminate()
            assert [each["message"] for each in running.logs("library_message")] == [
                "the API server warns: Validation failed for ValidatingAdmissionPolicy 'wary' with binding 'wary': "
                'ask "ops" first'
            ]
    finally:
        for plural in specs:
            plane.request("DELETE", f"{api}/{plural}/wary")
