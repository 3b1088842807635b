"""The real kube-scheduler as an answer key. An extender notes the feasible nodes and fails every binding."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from scheduler.sandbox import binaries
from scheduler.sandbox.processes import running
from tests.parity.decisions import comparable
from tests.support.cli import configuration, save
from tests.support.live import settled_condition


@contextmanager
def _extender(feasible):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = {"Error": "only looking"}
            if self.path.endswith("filter"):
                feasible[request["Pod"]["metadata"]["name"]] = request["NodeNames"]
                reply = {"NodeNames": request["NodeNames"]}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def scheduling(plane, folder, profiles, evicts_at_once=False, **fields):
    """Each pod is tried once. With `evicts_at_once`, its victims are deleted before its condition is written."""
    config = configuration(
        *profiles,
        clientConnection={"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000},
        leaderElection={"leaderElect": False},
        percentageOfNodesToScore=100,
        podInitialBackoffSeconds=3600,
        podMaxBackoffSeconds=3600,
        **fields,
    )
    command = [
        binaries.find("kube-scheduler"),
        f"--config={save(folder / 'kube-scheduler.json', config)}",
        "--secure-port=0",
        "--vmodule=schedule_one=10",
        f"--feature-gates=SchedulerPopFromBackoffQ=false,SchedulerAsyncPreemption={not evicts_at_once}",
    ]
    with running(command, folder / "kube-scheduler.log"):
        yield


def decisions(plane, profiles, pods, folder):
    """Creates each pod in turn, and leaves it pending. None affects another, since each is tried once and alone."""
    feasible, messages = {}, {}
    no_preemption = {"postFilter": {"disabled": [{"name": "*"}]}}
    profiles = [each | {"plugins": each.get("plugins", {}) | no_preemption} for each in profiles]
    with _extender(feasible) as url:
        extender = {"urlPrefix": url, "filterVerb": "filter", "bindVerb": "bind", "nodeCacheCapable": True}
        with scheduling(plane, folder, profiles, extenders=[extender]):
            for pod in pods:
                plane.create([pod])
                name = pod["metadata"]["name"]
                messages[name] = settled_condition(plane, name, pod["metadata"]["namespace"])["message"]

    scores = {}
    for line in (folder / "kube-scheduler.log").read_text().splitlines():
        if '"Plugin scored node for pod"' in line:
            fields = {key: value.strip('"') for key, _, value in (word.partition("=") for word in line.split())}
            scores.setdefault(fields["pod"], {}).setdefault(fields["node"], {})[fields["plugin"]] = int(fields["score"])
    answers = {}
    for pod in pods:
        name = pod["metadata"]["name"]
        key = f"{pod['metadata']['namespace']}/{name}"
        answers[key] = comparable(
            feasible.get(name, []), scores.get(key, {}), "" if name in feasible else messages[name]
        )
    return answers
