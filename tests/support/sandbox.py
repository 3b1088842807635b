"""The installed `berth sandbox` as a process, with its two APIs."""

import json
import ssl
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from scheduler.model.objects import RESULT_PREFIX
from scheduler.sandbox.processes import free_ports, running, wait_for
from tests.support.chart import tool
from tests.support.cli import BERTH


class Sandbox:
    def __init__(self, process, port, folder):
        self.process, self.url, self.kubeconfig = process, f"http://127.0.0.1:{port}", folder / "kubeconfig"
        self.log = folder / "log"

    def open(self, method, path, body=None, **headers):
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        try:
            return urlopen(Request(self.url + path, data, headers, method=method), timeout=300)
        except HTTPError as error:
            return error

    def call(self, method, path, body=None, **headers):
        with self.open(method, path, body, **headers) as response:
            return response.status, json.loads(response.read() or "null")

    def load(self, **lists):
        assert self.call("POST", "/api/v1/import", lists) == (200, None)

    def export(self):
        return self.call("GET", "/api/v1/export")[1]

    def kubectl(self, *arguments):
        return tool("kubectl", f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.log.parent}", *arguments)

    def get(self, path):
        config = json.loads(self.kubeconfig.read_text())
        cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
        request = Request(cluster["server"] + path, headers={"Authorization": f"Bearer {token}"})
        with urlopen(request, context=ssl.create_default_context(cafile=cluster["certificate-authority"])) as response:
            return json.load(response)

    def pod(self, name):
        return self.get(f"/api/v1/namespaces/default/pods/{name}")

    def results(self, name, *, bound):
        """Its annotations, without their prefix, once they tell of that outcome."""

        def told():
            marks = self.pod(name)["metadata"].get("annotations", {})
            found = {key.removeprefix(RESULT_PREFIX): value for key, value in marks.items() if RESULT_PREFIX in key}
            return found if found and bool(found["selected-node"]) == bound else None

        return wait_for(told, f"the results of {name}", 30)


@contextmanager
def sandbox(folder, *arguments):
    (port,) = free_ports(1)
    with running([BERTH, "sandbox", f"--port={port}", f"--dir={folder}", *arguments], folder / "log") as process:
        started = Sandbox(process, port, folder)
        try:
            wait_for(lambda: "export KUBECONFIG" in started.log.read_text() or process.poll() is not None, "it", 120)
            assert process.poll() is None, started.log.read_text()
            yield started
        finally:
            process.terminate()
            process.wait(30)
            print(started.log.read_text()[-4000:])
        assert "Traceback" not in started.log.read_text()


def bare(*manifests):
    """As the simulator exports them."""
    return [{key: value for key, value in each.items() if key not in ("apiVersion", "kind")} for each in manifests]
