"""AutoscaleEnforcer in the core alone, and as a process with an agent's view of it."""

import json
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import yaml

from scheduler.autoscale.ledger import Ledger
from scheduler.autoscale.runners import APPROVED, MIGRATION_KIND
from scheduler.model.kinds import VIRTUAL_MACHINE
from scheduler.sandbox.processes import free_ports
from scheduler.testing import node, pod
from scheduler.testing.neon import request
from tests.support.cli import ROOT
from tests.support.core import core_with, see
from tests.support.live import scheduler

KINDS = (VIRTUAL_MACHINE.name, MIGRATION_KIND)
VMS = VIRTUAL_MACHINE.path_in("default")
MIGRATIONS = VMS.replace("virtualmachines", "virtualmachinemigrations")


def shipped(**args):
    config = yaml.safe_load((ROOT / "config/neon.yaml").read_text())
    config["profiles"][0]["pluginConfig"][0]["args"] |= args
    return config


def core_and_ledger(*manifests, started=True, randomize=False, plugins=None, **args):
    scoring = {"minUsageScore": 0.5, "scorePeak": 0.8, "randomize": randomize}
    (profile,) = shipped(scoring=scoring, **args)["profiles"]
    profile["plugins"] |= plugins or {}
    core = core_with(profiles=[profile])
    ledger = core.cluster.trackers[Ledger]
    ledger.started = started
    see(core, *manifests)
    return core, ledger


def host(name="a", cpu="10", memory="40Gi", **fields):
    return node(name, cpu=cpu, memory=memory, **fields)


def filler(cpu, gi, on="a", **fields):
    return pod(f"filler-{on}", cpu=cpu, memory=f"{gi}Gi", on=on, **fields)


def approved(plane, name):
    text = plane.request("GET", f"{VMS}/{name}")["metadata"].get("annotations", {}).get(APPROVED)
    return text and json.loads(text)


def call(port, body=None, method=None):
    """The status, the content type and the body."""
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    try:
        response = urlopen(Request(f"http://127.0.0.1:{port}/", data, method=method), timeout=20)
    except HTTPError as error:
        response = error
    with response:
        return response.status, response.headers.get_content_type(), response.read().decode()


def permit(port, *arguments):
    status, kind, body = call(port, request(*arguments))
    assert (status, kind) == (200, "application/json"), body
    return json.loads(body)["permit"]


@contextmanager
def enforcer(plane, config=None, **options):
    (port,) = free_ports(1)
    with scheduler(plane, f"--agent-listen=127.0.0.1:{port}", config=config or shipped(), **options) as running:
        running.agents = port
        running.field = lambda field, resource="cpu", node="a": running.metric(
            f"autoscaling_plugin_node_{resource}_resources_current", node=node, field=field
        )
        yield running
