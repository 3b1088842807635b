"""Ways to reach the cluster, and the one line that each mistake gives."""

import asyncio
import json
import select
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from scheduler.kube.client import Client
from scheduler.kube.credentials import Target
from scheduler.kube.reads import check_access
from scheduler.model.kinds import NODE
from scheduler.sandbox.processes import free_ports
from scheduler.testing import node, pod
from tests.support.cli import BERTH, berth, configuration, save
from tests.support.live import bound_node, scheduler
from tests.support.proxy import Fault


def failure(*arguments):
    if arguments[0] == "run" and not any("--listen" in str(argument) for argument in arguments):
        arguments += ("--listen=127.0.0.1:0",)
    result = subprocess.run([BERTH, *arguments], capture_output=True, text=True, timeout=60)
    (line,) = result.stderr.splitlines()
    return result.returncode, line


def edited_kubeconfig(plane, tmp_path, user=None, **cluster):
    config = json.loads(plane.kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= cluster
    config["users"][0]["user"] = user or config["users"][0]["user"]
    return save(tmp_path / "kubeconfig", config)


def account_token(plane, name):
    accounts = "/api/v1/namespaces/default/serviceaccounts"
    plane.request("POST", accounts, {"metadata": {"name": name}})
    return plane.request("POST", f"{accounts}/{name}/token", {"spec": {}})["status"]["token"]


@pytest.mark.parametrize("command", [["run"], ["explain", "p"]], ids=["run", "explain"])
def test_an_unreachable_server_or_a_missing_permission(plane, command):
    nowhere = f"https://127.0.0.1:{free_ports(1)[0]}"
    status, line = failure(*command, "--kubeconfig", plane.write_kubeconfig("nowhere", "t", server=nowhere))
    assert status == 1
    assert f"cannot reach the API server at {nowhere}: Connection refused; check" in line

    powerless = plane.write_kubeconfig("powerless", account_token(plane, f"powerless-{command[0]}"))
    status, line = failure(*command, "--kubeconfig", powerless)
    assert status == 1
    assert "is forbidden" in line
    assert "grant that permission" in line


def test_a_missing_permission_to_list(plane, tmp_path):
    config = save(tmp_path / "c.json", configuration(leaderElection={"leaderElect": False}))
    kubeconfig = plane.write_kubeconfig("unlisted", account_token(plane, "unlisted"))
    status, line = failure("run", "--kubeconfig", kubeconfig, "--config", config, "--log-level=error")
    assert status == 1
    assert "cannot list resource" in line


def test_a_wrong_token_is_not_echoed(plane):
    status, line = failure("run", "--kubeconfig", plane.write_kubeconfig("wrong", "s3cret"))
    assert (status, line) == (
        1,
        f"berth: the API server at {plane.server} answered 401 Unauthorized; check the credentials",
    )


def test_a_server_that_the_authority_did_not_sign(plane, tmp_path):
    status, line = failure("run", "--kubeconfig", edited_kubeconfig(plane, tmp_path, **{"tls-server-name": "other"}))
    assert status == 1
    assert "check the kubeconfig's certificate authority" in line


@pytest.mark.parametrize("content", [None, "", "token: [s3cret", "- a list"])
def test_a_bad_kubeconfig(content, tmp_path):
    if content is not None:
        (tmp_path / "config").write_text(content)
    result = berth("explain", "p", "--kubeconfig", tmp_path / "config")
    assert result.exit_code == 2
    assert result.stderr.startswith(f"berth: cannot use the kubeconfig {tmp_path / 'config'}: ")
    assert "s3cret" not in result.stderr


def test_other_mistakes_at_the_start(plane, tmp_path):
    run = ("run", "--kubeconfig", plane.kubeconfig)
    theirs = configuration(leaderElection={"resourceName": "kube-scheduler", "resourceNamespace": "kube-system"})
    assert "would stop it" in failure(*run, "--config", save(tmp_path / "c.json", theirs))[1]
    assert "ConfigMap default/absent does not exist" in failure(*run, "--config-map=default/absent")[1]
    assert 'namespaces "absent" not found; create it' in failure(*run, "-n", "absent")[1]
    assert "Address already in use" in failure(*run, f"--listen={plane.server.removeprefix('https://')}")[1]


def test_an_exec_plugin(plane, tmp_path):
    def kubeconfig(program):
        version = "client.authentication.k8s.io/v1"
        return edited_kubeconfig(
            plane, tmp_path, {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", program]}}
        )

    plane.create([pod("p")])
    reply = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": plane.token},
    }
    assert berth("explain", "p", "--kubeconfig", kubeconfig(f"print({json.dumps(reply)!r})")).exit_code == 0
    assert "please log in" in failure("explain", "p", "--kubeconfig", kubeconfig("exit('please log in')"))[1]


def test_a_refused_token_is_read_again(plane, proxy):
    plane.create([node("a"), pod("p")])
    proxy.faults.append(Fault("/binding", status=401))
    with scheduler(plane, kubeconfig=proxy.kubeconfig) as running:
        assert bound_node(plane, "p") == "a"
        assert running.metric("scheduler_schedule_attempts_total", result="error") == 0


def test_through_an_http_proxy(plane, tmp_path):
    tunnels = []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            tunnels.append(self.request.recv(4096).split()[:2])
            with socket.create_connection(("127.0.0.1", int(plane.server.rpartition(":")[2]))) as server:
                self.request.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                peers = {self.request: server, server: self.request}
                with suppress(ConnectionError):
                    while data := (ready := select.select(list(peers), [], [])[0][0]).recv(65536):
                        peers[ready].sendall(data)

    plane.create([node("a"), pod("p")])
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        kubeconfig = edited_kubeconfig(plane, tmp_path, **{"proxy-url": f"http://127.0.0.1:{server.server_address[1]}"})
        try:
            with scheduler(plane, kubeconfig=kubeconfig):
                assert bound_node(plane, "p") == "a"
        finally:
            server.shutdown()
    assert tunnels[0] == [b"CONNECT", plane.server.removeprefix("https://").encode()]


def test_a_user_without_a_home_folder(monkeypatch):
    monkeypatch.delenv("HOME")
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr("pwd.getpwuid", lambda uid: {}[uid])
    assert berth("explain", "p").stderr == "berth: no cluster to talk to: pass --kubeconfig or set KUBECONFIG\n"


def test_a_429_at_the_start_is_waited_out(plane, proxy):
    async def check_nodes():
        async with Client(Target(str(proxy.kubeconfig))) as client:
            await check_access(client, NODE)

    def refuse_once(*matches):
        assert not any(fault.times for fault in proxy.faults)
        proxy.faults += [Fault(match, status=429) for match in matches]

    plane.create([node("a"), pod("p")])
    refuse_once("/nodes?limit", "/nodes?watch")
    asyncio.run(check_nodes())
    refuse_once("/pods?limit", "/leases?")
    assert berth("explain", "p", "--kubeconfig", proxy.kubeconfig).exit_code == 0
    refuse_once("/leases/", "/configmaps/absent")
    config = save(plane.folder / "config.json", configuration())
    with scheduler(plane, f"--config={config}", "--config-map=absent", kubeconfig=proxy.kubeconfig):
        assert bound_node(plane, "p") == "a"
    assert not any(fault.times for fault in proxy.faults)
