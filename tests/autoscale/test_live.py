import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from random import Random

from scheduler.autoscale.runners import APPROVED, MIGRATION_KIND
from scheduler.model.calls import MergePatch
from scheduler.sandbox.processes import free_ports, wait_for
from scheduler.testing import pod
from scheduler.testing.neon import request, runner, size, vm
from tests.support.cli import ROOT, berth
from tests.support.live import bound_node, pod_path, settled_condition
from tests.support.neon import MIGRATIONS, VMS, approved, call, enforcer, filler, host, permit, shipped
from tests.support.proxy import Fault

GI = 2**30
OURS = {"autoscaling.neon.tech/created-by-scheduler": "true"}
UNELECTED = {"leaderElection": {"leaderElect": False}}  # as Neon ships it


def running_vm(name, use=(1, 4), on="a", **fields):
    return [vm(name, use), runner(name, use, on=on, **fields)]


def migrations(plane):
    return {each["metadata"]["name"]: each for each in plane.request("GET", MIGRATIONS)["items"]}


def test_grants_refusals_and_shrinking(plane, proxy):
    others = filler("8400m", 26, on="b"), filler("8500m", 1, on="c"), filler("8", 1, on="d")
    vms = running_vm("on-b", on="b") + running_vm("on-c", (2, 4), on="c", overcommit={"cpu": 2})
    vms += running_vm("x", ("500m", 1), on="d") + running_vm("y", ("500m", 1), on="d")
    plane.create([*map(host, "abcd"), filler("4", 16), *running_vm("v"), *others, *vms])
    with enforcer(plane, kubeconfig=proxy.kubeconfig) as running:
        for _ in range(2):
            assert permit(running.agents, "v", (2, 8), (1, 4)) == approved(plane, "v") == size((2, 8))
        assert (running.field("Reserved"), running.field("Reserved", "mem")) == (6, 24 * GI)
        assert proxy.count("PATCH /apis/vm.neon.tech") == 1

        assert permit(running.agents, "on-b", (2, 8)) == {"vCPUs": "1500m", "mem": "8Gi"}
        assert running.field("CapacityPressure", node="b") == 0.5

        assert permit(running.agents, "on-c", (4, 4)) == size((3, 4))
        assert (running.field("Reserved", node="c"), running.field("Committed", node="c")) == (10, 11.5)

        with ThreadPoolExecutor() as pool:
            both = pool.map(lambda name: permit(running.agents, name, ("1500m", 1))["vCPUs"], "xy")
            assert sorted(both) == ["1500m", "500m"]

        plane.create([vm("new"), runner("new", (5, 4))])
        assert "Not enough resources for pod" in settled_condition(plane, "new")["message"]
        assert (
            "by the ledger the closest node, a, has 4 and"
            in berth("explain", "new", "--kubeconfig", plane.kubeconfig).stdout
        )
        assert permit(running.agents, "v", (1, 4), (2, 8)) == approved(plane, "v") == size((1, 4))
        assert bound_node(plane, "new") == "a"
        assert wait_for(lambda: approved(plane, "new"), "its size to be recorded") == size((5, 4))

        plane.request("PATCH", f"{pod_path('new')}/status", {"status": {"phase": "Succeeded"}})
        wait_for(lambda: running.field("Reserved") == 5, "its charge to go")
        assert running.metric("autoscaling_plugin_resource_requests_results_total", code="200", node="a") == 3


def test_bad_requests_and_failed_writes(plane, proxy):
    broken = runner("broken", cpu="300m", on="a", annotations={"vm.neon.tech/resources": "{}"})
    plane.create([host(), *running_vm("v"), pod("plain", on="a"), broken, runner("waits", (99, 1))])
    good = request("v", (2, 8))
    cases = [
        (None, 400, "must be POST"),
        (b"{", 400, "truncated"),
        (good | {"padding": "x" * 2048}, 400, "larger than 1024 bytes"),
        (good | {"protoVersion": 0}, 400, "protoVersion"),
        (good | {"protoVersion": 8}, 400, "protoVersion"),
        (good | {"computeUnit": {"vCPUs": 1, "mem": 0}}, 400, "computeUnit.mem"),
        (good | {"resources": {"vCPUs": -1, "mem": 0}}, 400, "resources.vCPUs"),
        (request("plain", (1, 1)), 400, "not associated with a VM"),
        (request("nobody", (1, 1)), 404, "not found"),
        (request("waits", (1, 1)), 404, "no node"),
        (request("broken", (1, 1)), 500, "annotation vm.neon.tech/resources: object missing required field `cpus`"),
        (good, 500, "failed to record the permit"),
    ]
    proxy.faults.append(Fault("PATCH /apis/vm.neon.tech", status=500))
    with enforcer(plane, kubeconfig=proxy.kubeconfig) as running:
        assert (running.field("Reserved"), running.logs("vm_unreadable")[0]["pod"]) == (1.3, "default/broken")
        for body, status, text in cases:
            answer = call(running.agents, body)
            assert (*answer[:2], text in answer[2]) == (status, "text/plain", True), answer
        assert running.field("Reserved") == 2.3
        assert running.metric("autoscaling_plugin_k8s_ops_total", outcome="error: server") == 1
        assert running.metric("autoscaling_plugin_resource_requests_total", code="400") == 8
        assert call(running.agents, good | {"protoVersion": 6})[0] == 200

        plane.request("PATCH", f"{VMS}/v", MergePatch(metadata={"annotations": {APPROVED: None}}))
        assert wait_for(lambda: approved(plane, "v"), "the grant to be written again") == size((2, 8))


def test_a_restart_recovers_grants_and_the_dump_and_metrics_show_them(plane):
    labels = {"pool": "vms", "disk": "ssd"}
    recorded, unrecorded = [vm("known", (3, 4)), runner("known", on="a")], [vm("old"), runner("old", on="b")]
    plane.create(
        [host(zone="z", labels=labels), host("b"), host("over"), filler("99", 1, on="over"), *recorded, *unrecorded]
    )
    plane.create([filler("2", 1, namespace="kube-public")])
    (port,) = free_ports(1)
    args = {"k8sNodeGroupLabel": "pool", "nodeMetricLabels": {"disk": "disk"}, "ignoredNamespaces": ["kube-public"]}
    with enforcer(plane, shipped(dumpState={"port": port}, **args)) as running:
        assert [running.field(field, node=name) for name in "ab" for field in ("Reserved", "Buffer")] == [3, 0, 4, 3]
        state = json.loads(call(port)[2])["state"]
        assert (call(port, b"{}")[0], approved(plane, "old")) == (405, None)
        assert permit(running.agents, "old", (2, 4), (2, 4)) == size((2, 4))
        assert (running.field("Reserved", node="b"), running.field("Buffer", node="b")) == (2, 0)

        copied = {"node_group": "vms", "availability_zone": "z", "disk": "ssd"}
        assert running.metric("autoscaling_plugin_node_cpu_resources_current", field="Watermark", **copied) == 9
        exposed = running.get("/metrics")[1]
        plane.request("DELETE", "/api/v1/nodes/b")
        wait_for(lambda: 'node="b"' not in running.get("/metrics")[1], "its series to go")

    node_b = state["nodes"][1]["value"]
    amounts = {"reserved": 4, "buffer": 3, "capacityPressure": 0}
    assert node_b["cpu"] == amounts | {"total": 10, "watermark": 9, "pressureAccountedFor": 0}
    assert node_b["pods"][0]["value"]["cpu"] == amounts | {"min": "250m", "max": 4}
    assert [each["podName"]["name"] for each in state["pods"]] == ["filler-over", "known", "old"]
    assert (state["maxTotalReservableMem"], state["nodes"][0]["value"]["nodeGroup"]) == ("40Gi", "vms")
    docs = (ROOT / "docs/neon.md").read_text()
    names = {line.split()[2] for line in exposed.splitlines() if line.startswith("# TYPE autoscaling_plugin_")}
    assert len(names) == 25
    assert {name for name in names if f"`{name.removeprefix('autoscaling_plugin_')}`" not in docs} == set()


def test_migrations_start_over_the_watermark_and_a_failed_one_is_not_repeated(plane):
    sizes = {"a-not-opted-in": 1, "b": "250m", "c": "500m", "d": 2}  # created within a second, they go by name
    vms = [each for name, cpu in sizes.items() for each in running_vm(name, (cpu, 1), migrates=len(name) == 1)]
    plane.create([host(), filler("5250m", 1), *vms, pod("more", cpu="500m", on="a")])
    with enforcer(plane, shipped(doMigration=False)) as running:
        assert permit(running.agents, "b", ("250m", 2)) == size(("250m", 2))
        assert running.terminate() == 0
    assert not migrations(plane)

    with enforcer(plane) as running:
        wait_for(lambda: len(migrations(plane)) == 2, "two migrations")
        created = migrations(plane)
        assert (set(created), running.field("Migrating")) == ({"schedplugin-b", "schedplugin-c"}, 0.75)
        assert created["schedplugin-b"]["metadata"]["labels"] == OURS
        assert created["schedplugin-b"]["spec"].items() >= {"vmName": "b", "maxBandwidth": "1Gi"}.items()

        owners = runner("c", role="source")["metadata"]["ownerReferences"]
        plane.request("PATCH", pod_path("c"), MergePatch(metadata={"ownerReferences": owners}))
        assert permit(running.agents, "c", (1, 2)) == size(("500m", 1))

        plane.request("PATCH", f"{MIGRATIONS}/schedplugin-b/status", MergePatch(status={"phase": "Failed"}))
        wait_for(lambda: set(migrations(plane)) == {"schedplugin-c"}, "its deletion")
        assert permit(running.agents, "b", ("500m", 1)) == size(("500m", 1))
        wait_for(lambda: set(migrations(plane)) == {"schedplugin-c", "schedplugin-d"}, "another VM to take its place")
        assert running.metric("autoscaling_plugin_migrations_created_total") == 3


def test_only_our_finished_migrations_are_deleted_also_after_a_failure(plane, proxy):
    for name, labels, phase in [("ours", OURS, "Failed"), ("theirs", {}, "Failed"), ("going", OURS, "Running")]:
        head = {"apiVersion": "vm.neon.tech/v1", "kind": MIGRATION_KIND, "metadata": {"name": name, "labels": labels}}
        plane.request("POST", MIGRATIONS, head | {"spec": {"vmName": name}})
        plane.request("PATCH", f"{MIGRATIONS}/{name}/status", MergePatch(status={"phase": phase}))
    proxy.faults.append(Fault("DELETE /apis/vm.neon.tech", status=500))
    with enforcer(plane, shipped(migrationDeletionRetrySeconds=1), kubeconfig=proxy.kubeconfig) as running:
        wait_for(lambda: running.metric("autoscaling_plugin_migrations_deleted_total", phase="Failed"), "the deletion")
        assert running.metric("autoscaling_plugin_migration_delete_fails_total", phase="Failed") == 1
    assert (set(migrations(plane)), proxy.count("DELETE /apis/vm.neon.tech")) == ({"theirs", "going"}, 2)


def test_only_the_leader_is_ready_and_grants_and_the_next_knows_its_grants(plane):
    plane.create([host(cpu="5"), *running_vm("x"), *running_vm("y")])
    config = shipped() | {"leaderElection": {"retryPeriod": "200ms"}}
    with enforcer(plane, config) as first, enforcer(plane, config, wait=False) as second:
        wait_for(lambda: second.logs("caches_synced"), "the standby")
        assert (second.get("/readyz")[0], call(second.agents, request("x", (2, 4)))[0]) == (503, 503)
        assert permit(first.agents, "x", (3, 4)) == size((3, 4))
        assert first.terminate() == 0
        wait_for(second.is_ready, "the handover")
        assert permit(second.agents, "y", (4, 4)) == size((2, 4))


def test_a_process_that_is_killed_in_a_burst_honours_every_permit(plane):
    names = [f"vm{n}" for n in range(40)]
    plane.create([host(cpu="100", memory="400Gi"), *(each for name in names for each in running_vm(name, ("250m", 1)))])
    permits, answered = dict.fromkeys(names, 1), threading.Semaphore(0)

    def units(count):
        return f"{250 * count}m", count

    def agent(port, name):
        random = Random(name)
        with suppress(OSError, HTTPException):
            while True:
                wanted = random.randint(1, 16)
                permits[name] = min(permits[name], wanted)  # it has shrunk before it says so
                status, _, body = call(port, request(name, units(wanted)))
                if status == 200:
                    permits[name] = int(json.loads(body)["permit"]["mem"].removesuffix("Gi"))
                    answered.release()

    for _ in range(2):
        with enforcer(plane, shipped() | UNELECTED) as running, ThreadPoolExecutor(len(names)) as pool:
            assert running.field("Reserved", "mem") >= sum(permits.values()) * GI
            agents = [pool.submit(agent, running.agents, name) for name in names]
            deadline = time.monotonic() + 60
            enough = all(answered.acquire(timeout=deadline - time.monotonic()) for _ in range(200))
            running.process.kill()
        assert (enough, [each.result() for each in agents]) == (True, [None] * len(names))

    with enforcer(plane, shipped() | UNELECTED) as running:
        # A newcomer takes all that is free, and nobody tells the scheduler of their last permit.
        plane.create(running_vm("greedy", ("250m", 1)))
        wait_for(lambda: call(running.agents, request("greedy", (999, 9999)))[0] == 200, "the newcomer")
        assert running.field("Reserved", "mem") == 400 * GI
        for name, count in permits.items():
            assert permit(running.agents, name, units(count))["mem"] == f"{count}Gi"
