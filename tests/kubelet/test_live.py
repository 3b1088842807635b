import json
import signal
import ssl
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

from scheduler.sandbox.processes import free_ports, running, wait_for
from scheduler.testing import node, pod
from tests.support.cli import BERTH, save
from tests.support.live import delete_pod, events_of, pod_path

QUIET = "--port=0", "--read-only-port=0", "--healthz-port=0"


@contextmanager
def kubelet(plane, folder, *arguments, kubeconfig=None):
    command = [BERTH, "kubelet", f"--kubeconfig={kubeconfig or plane.kubeconfig}", *QUIET, *arguments]
    with running(command, folder / "kubelet.log") as process:
        try:
            yield process
        finally:
            print((folder / "kubelet.log").read_text()[-3000:])
        assert "Traceback" not in (folder / "kubelet.log").read_text()


def statuses(plane):
    return {each["metadata"]["name"]: each["status"] for each in plane.request("GET", "/api/v1/pods")["items"]}


def states(plane):
    return {name: status.get("reason", status["phase"]) for name, status in statuses(plane).items()}


def behaving(name, policy="Never", **marks):
    annotations = {f"berth-scheduler/{key.replace('_', '-')}": str(value) for key, value in marks.items()}
    return pod(name, on="hollow", annotations=annotations, restartPolicy=policy)


def test_it_registers_admits_runs_and_leaves(plane, tmp_path):
    health, plain, secure = free_ports(3)
    ports = f"--healthz-port={health}", f"--read-only-port={plain}", f"--port={secure}"
    plane.create(
        [pod("a-first", cpu="3", on="hollow", ports=[{"hostPort": 80}]), pod("b-second", cpu="3", on="hollow")]
    )
    plane.create(
        [pod("clash", on="hollow", ports=[{"hostPort": 80}]), pod("lost", on="hollow", nodeSelector={"a": "b"})]
    )
    plane.create([behaving("done", run_seconds=0.1), behaving("fails", run_seconds=0, exit_code=3)])
    plane.create([behaving("loops", "Always", run_seconds=0, exit_code=1), behaving("typo", run_seconds="5m")])
    with kubelet(plane, tmp_path, *ports, "--node-status-update-frequency=200ms", "--node-labels=pool=x") as process:
        expected = {"a-first": "Running", "b-second": "OutOfcpu", "clash": "NodePorts", "lost": "NodeAffinity"}
        expected |= {"done": "Succeeded", "fails": "Failed", "loops": "Running", "typo": "UnexpectedAdmissionError"}
        wait_for(lambda: states(plane) == expected, "every outcome", 20)
        wait_for(lambda: "CrashLoopBackOff" in str(statuses(plane)["loops"]), "the back-off")
        assert statuses(plane)["a-first"]["podIP"].startswith("198.18.")
        assert statuses(plane)["fails"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3

        wait_for(lambda: plane.request("GET", "/api/v1/nodes/hollow")["status"].get("images"), "its images")
        registered = plane.request("GET", "/api/v1/nodes/hollow")
        assert registered["spec"]["taints"] == [
            {"key": "berth-scheduler/hollow", "value": "true", "effect": "NoSchedule"}
        ]
        assert registered["metadata"]["labels"].items() >= {"pool": "x", "berth-scheduler/hollow": "true"}.items()
        assert ("Ready", "True") in [(each["type"], each["status"]) for each in registered["status"]["conditions"]]
        wait_for(lambda: events_of(plane, "hollow", "Starting"), "its Event")
        wait_for(lambda: plane.answers("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/hollow"), "it")

        assert urlopen(f"http://127.0.0.1:{health}/healthz").read() == b"ok"
        assert b"kubelet_running_pods 1.0" in urlopen(f"http://127.0.0.1:{plain}/metrics").read()
        self_signed = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self_signed.check_hostname, self_signed.verify_mode = False, ssl.CERT_NONE
        assert len(json.load(urlopen(f"https://127.0.0.1:{secure}/pods", context=self_signed))["items"]) == 8

        plane.request("DELETE", pod_path("a-first"))
        wait_for(lambda: "a-first" not in states(plane), "its deletion to be confirmed", 20)
        plane.create([pod("third", cpu="3", on="hollow")])
        wait_for(lambda: states(plane)["third"] == "Running", "the room to be free")
        process.terminate()
        assert process.wait(30) == 0
    assert not plane.request("GET", "/api/v1/nodes")["items"]


def test_mirror_pods_follow_a_folder_and_a_url_and_outlive_a_bad_edit(plane, tmp_path):
    (folder := tmp_path / "manifests").mkdir()
    save(tmp_path / "served.json", pod("remote"))

    def images():
        pods = plane.request("GET", "/api/v1/pods")["items"]
        return {
            each["metadata"]["name"]: each["spec"]["containers"][0]["image"]
            for each in pods
            if each["status"]["phase"] == "Running"
        }

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        sources = f"--pod-manifest-path={folder}", f"--manifest-url=http://127.0.0.1:{server.server_port}/served.json"
        with kubelet(plane, tmp_path, *sources, "--file-check-frequency=100ms", "--http-check-frequency=100ms"):
            for image in ("web:1", "web:2"):
                save(folder / "web.json", pod("web", image=image))
                wait_for(lambda i=image: images() == {"web-hollow": i, "remote-hollow": "example.com/app:1"}, image, 20)
            (folder / "web.json").write_text("")
            save(folder / "late.json", pod("late"))
            wait_for(lambda: "late-hollow" in images(), "the folder to be read again", 20)
            assert "web-hollow" in images()
            (folder / "late.json").unlink()
            wait_for(lambda: "late-hollow" not in states(plane), "its removal", 20)
            (folder / "web.json").write_text("{")
            (tmp_path / "served.json").unlink()
            wait_for(lambda: "--manifest-url: 404" in (tmp_path / "kubelet.log").read_text(), "the complaint")
            delete_pod(plane, "web-hollow")
            wait_for(lambda: len(images()) == 2, "the mirror to return", 20)
            (folder / "web.json").unlink()
            wait_for(lambda: list(states(plane)) == ["remote-hollow"], "the removal", 20)
        server.shutdown()


def test_it_converges_through_chaos(plane, tmp_path):
    plane.create(pod(f"p{n}", on=f"hollow-{n % 4}") for n in range(200))
    with kubelet(plane, tmp_path, "--count=4", "--chaos-chance=0.2"):
        wait_for(lambda: set(states(plane).values()) == {"Running"}, "every pod")
    assert len({status["podIP"] for status in statuses(plane).values()}) == 200


def test_a_real_nodes_name_is_refused_and_nothing_is_written(plane, proxy, tmp_path):
    plane.create([node("hollow-1")])
    with kubelet(plane, tmp_path, "--count=3", kubeconfig=proxy.kubeconfig) as process:
        assert process.wait(30) == 1
    assert "node hollow-1 exists, and is not a hollow node" in (tmp_path / "kubelet.log").read_text()
    assert {request.split()[0] for request in proxy.requests} == {"GET"}


def test_anothers_node_is_refused_until_that_one_has_died(plane, tmp_path):
    (other := tmp_path / "other").mkdir()

    def nodes():
        return plane.request("GET", "/api/v1/nodes")["items"]

    with kubelet(plane, tmp_path, "--node-status-update-frequency=500ms") as first:
        wait_for(lambda: plane.answers("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/hollow"), "it")
        with kubelet(plane, other) as second:
            assert second.wait(30) == 1
        assert "belongs to another berth kubelet" in (other / "kubelet.log").read_text()
        first.kill()
    (left,) = nodes()
    assert "podCIDR" not in left["spec"]
    time.sleep(2)  # the Lease's duration
    with kubelet(plane, other) as third:
        wait_for(lambda: nodes()[0]["metadata"]["labels"] != left["metadata"]["labels"], "the takeover")
        third.send_signal(signal.SIGHUP)
        assert (third.wait(30), nodes()) == (0, [])


def test_no_node_stays_if_it_is_stopped_while_it_registers(plane, tmp_path):
    with kubelet(plane, tmp_path, "--count=600") as process:
        wait_for(lambda: plane.answers("/api/v1/nodes/hollow-0"), "the first node")
        process.terminate()
        assert process.wait(30) == 0
    assert not plane.request("GET", "/api/v1/nodes")["items"]
