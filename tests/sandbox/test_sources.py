"""Sandboxes that start from somewhere else."""

import json
import signal
import time
from pathlib import Path

from scheduler.sandbox.processes import free_ports, running, wait_for
from scheduler.testing import namespace, node, pod, pod_term
from tests.support.chart import CHART, tool
from tests.support.cli import BERTH, ROOT, berth, enabling, save
from tests.support.core import required
from tests.support.live import bind_pod, delete_pod, pod_path
from tests.support.sandbox import sandbox
from tests.support.tables import cases


def placements(box):
    return {each["metadata"]["name"]: each["spec"].get("nodeName") for each in box.export()["pods"]}


def with_secret(manifest):
    manifest["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": "hunter"}]
    return manifest


def test_sync_follows_the_source_and_nothing_writes_to_it(plane, proxy, tmp_path):
    apart = required("podAntiAffinity", pod_term({"app": "x"}, matchLabelKeys=["rev"]))
    plane.create([node("a"), node("b", cpu="1"), with_secret(pod("old", on="b", labels={"rev": "1"}, affinity=apart))])
    with sandbox(tmp_path, "--sync", f"--kubeconfig={proxy.kubeconfig}") as box:
        assert placements(box) == {"old": "b"}
        assert "hunter" not in json.dumps(box.export())
        plane.create([pod("new", cpu="2")])
        wait_for(lambda: placements(box).get("new") == "a", "our own choice")
        bind_pod(plane, "new", "b")
        plane.request("PATCH", f"{pod_path('old')}/status", {"status": {"phase": "Succeeded"}})
        wait_for(lambda: box.pod("old")["status"]["phase"] == "Succeeded", "its end", 20)
        delete_pod(plane, "old")
        wait_for(lambda: placements(box) == {"new": "a"}, "the deletion")
        box.load(nodes=[node("c")])
        assert box.call("PUT", "/api/v1/reset")[0] == 202
    assert {request.split()[0] for request in proxy.requests} == {"GET"}


def test_a_copy_keeps_pods_that_admission_would_now_refuse_and_no_extender_binds_it(tmp_path):
    def stored(manifest):
        manifest["metadata"] |= {"uid": manifest["metadata"]["name"], "creationTimestamp": "2030-01-01T00:00:00Z"}
        return manifest

    strict = namespace("strict", {"pod-security.kubernetes.io/enforce": "restricted"})
    usual = {"kind": "PriorityClass", "metadata": {"name": "usual"}, "value": 5, "globalDefault": True}
    limits = {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}
    pods = [
        pod("older", on="a", priority=0, cpu="2"),
        pod("classless", on="a", priority=7, priorityClassName="gone", runtimeClassName="vm", overhead={"cpu": "1"}),
        pod("lax", on="a", namespace="strict", ports=[{"containerPort": 80, "hostPort": 0}] * 2, fromTheFuture=True),
        pod("waiting"),
    ]
    copy = [node("a"), strict, usual, {"kind": "LimitRange", "metadata": {"name": "l"}, "spec": limits}, *pods]
    config = enabling("NodeName") | {
        "extenders": [{"urlPrefix": f"http://127.0.0.1:{free_ports(1)[0]}", "bindVerb": "bind"}]
    }
    files = save(tmp_path / "copy.json", list(map(stored, copy))), f"--config={save(tmp_path / 'c.json', config)}"
    with sandbox(tmp_path, "-f", *files) as box:
        wait_for(
            lambda: placements(box) == dict.fromkeys(["older", "classless", "lax", "waiting"], "a"), "every pod", 20
        )
        specs = [box.pod(name)["spec"] for name in ("older", "classless")]
        assert [(each["priority"], each.get("overhead")) for each in specs] == [(0, None), (7, {"cpu": "1"})]

        assert (
            box.call("POST", "/api/v1/import", {"nodes": [node("b")], "pods": [pod("p") | {"status": "Ready"}]})[0]
            == 400
        )
        assert len(box.export()["nodes"]) == 1
        assert "led in this cluster" not in berth("explain", "waiting", f"--kubeconfig={box.kubeconfig}").output
        box.load(kind="List", items=[node("b")])
        assert len(box.export()["nodes"]) == 2
        box.kubectl("label", "namespace", "default", "a=b")
        box.call("PUT", "/api/v1/reset")
        assert box.get("/api/v1/namespaces/default")["metadata"]["labels"] == {"kubernetes.io/metadata.name": "default"}

        def descriptors():
            return len(list(Path(f"/proc/{box.process.pid}/fd").iterdir()))

        before = descriptors()
        for _ in range(10):
            with box.open("GET", "/api/v1/listwatchresources") as stream:
                stream.readline()
                time.sleep(0.1)  # for its seven watches to open
        wait_for(lambda: descriptors() < before + 20, "the watches to close", 10)


def test_a_recording_replays_with_our_own_choices(plane, tmp_path):
    path = tmp_path / "record.jsonl"
    plane.create([node("a"), node("b", cpu="1")])
    command = [BERTH, "record", f"--path={path}", f"--kubeconfig={plane.kubeconfig}"]
    with running(command, tmp_path / "record.log") as recorder:
        wait_for(lambda: path.exists() and path.read_text(), "the first lines")
        plane.create([with_secret(pod("gone", cpu="3")), pod("p", cpu="2")])
        delete_pod(plane, "gone")
        bind_pod(plane, "p", "b")
        wait_for(lambda: '"nodeName":"b"' in path.read_text(), "the last line")
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait(20) == 0
    assert "hunter" not in path.read_text()
    path.write_text(path.read_text().rstrip())

    settings = {"kind": "SimulatorConfiguration", "etcdURL": "x", "replayEnabled": True, "recordFilePath": str(path)}
    with sandbox(tmp_path, f"--simulator-config={save(tmp_path / 'simulator.json', settings)}") as box:
        assert placements(box) == {"p": "a"}
        assert len(json.loads(box.results("p", bound=True)["result-history"])) == 2


def test_an_import_by_label_with_files_a_plugin_and_helm_and_every_child_ends_with_it(plane, tmp_path):
    plane.create([node("a", labels={"copy": "yes"}), node("b")])
    pods = [pod(name, labels={"team": "x"}) for name in ("first", "second")]
    rules = (
        f"--config={save(tmp_path / 'c.json', enabling('TeamCap', maxPods=1))}",
        f"--plugin={ROOT / 'examples/plugins'}",
    )
    source = "--import", "--selector=copy=yes", f"--kubeconfig={plane.kubeconfig}"
    with sandbox(tmp_path, *source, *rules, "-f", save(tmp_path / "pods.json", [{"kind": "Oddity"}, *pods])) as box:
        assert "reached the cap" in box.results("second", bound=False)["filter-result"]
        assert (placements(box), len(box.export()["nodes"])) == ({"first": "a", "second": None}, 1)
        assert "serves no kind Oddity" in box.log.read_text()
        tool("helm", "install", "berth", CHART, f"--kubeconfig={box.kubeconfig}")
        wait_for(lambda: len(placements(box)) == 4, "the chart's pods")

        children = Path(f"/proc/{box.process.pid}/task/{box.process.pid}/children").read_text().split()
        box.process.send_signal(signal.SIGINT)
        assert (box.process.wait(30), len(children)) == (0, 3)
    assert not any(Path(f"/proc/{pid}").exists() for pid in children)
    assert not box.kubeconfig.exists()


@cases(
    ("arguments", "error"),
    {
        "two modes": (["--import", "--sync"], "import and sync cannot be used together"),
        "a bad recording": (["--replay", ROOT / "README.md"], "README.md: line 1: JSON is malformed"),
        "someone else's kubeconfig": (["--dir=.", "--port=0"], "is not a sandbox's"),
    },
)
def test_a_mistake_is_found_before_anything_starts(arguments, error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kubeconfig").write_text("precious")
    result = berth("sandbox", *arguments)
    assert (result.exit_code, error in result.stderr, (tmp_path / "kubeconfig").read_text()) == (2, True, "precious")


def test_gangs_and_claims_run_under_the_real_controllers_and_survive_a_snapshot(tmp_path):
    def placed(box):
        pods = box.get("/api/v1/namespaces/ml/pods")["items"]
        return sorted(each["metadata"]["name"].partition("-")[0] for each in pods if each["spec"].get("nodeName"))

    expected, (first, second) = ["serve"] * 2 + ["tune"] * 3, (tmp_path / "first", tmp_path / "second")
    first.mkdir(), second.mkdir()
    lasting = 'annotations:\n        berth-scheduler/run-seconds: "3600"'  # or the Job could end before the snapshot
    (gangs := tmp_path / "gang.yaml").write_text(
        (ROOT / "examples/gang.yaml").read_text().replace("annotations:", lasting)
    )
    with sandbox(first, "--nodes=0", "-f", gangs, "-f", ROOT / "examples/devices.yaml") as box:
        wait_for(lambda: placed(box) == expected, "one gang, and a pod for each large GPU")
        wait_for(lambda: "Gang ml/train needs 5 pods" in str(box.get("/api/v1/pods")), "the other gang's verdict")
        assert berth("snapshot", "--kubeconfig", box.kubeconfig, "-o", tmp_path / "s.json").exit_code == 0
    assert "0 placed on 0 nodes, 6 pending" in berth("simulate", "-f", tmp_path / "s.json").stdout
    with sandbox(second, "--nodes=0", "-f", tmp_path / "s.json") as box:
        wait_for(lambda: "cannot allocate all claims" in str(box.get("/api/v1/pods")), "the third replica's verdict")
        assert placed(box) == expected
        assert len(box.get("/apis/resource.k8s.io/v1/resourceclaims")["items"]) == 3
