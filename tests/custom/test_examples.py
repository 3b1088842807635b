import json
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import create_connection

from examples.plugins.cheapest import Cheapest
from examples.plugins.real_load import RealLoad, Sample
from examples.plugins.team_cap import TeamCap
from scheduler.sandbox import binaries
from scheduler.sandbox.processes import free_ports, running, wait_for
from scheduler.testing import judge, node, place, pod
from tests.support.cli import ROOT, berth, berth_json, enabling, save
from tests.support.live import bound_node, scheduler

PLUGINS = ROOT / "examples/plugins"


def test_cheapest_compares_the_price_of_a_cpu():
    prices = {"small": ("4", "0.4"), "large": ("16", "0.8"), "odd": ("4", "n-a"), "void": ("4", "nan")}
    nodes = [node(name, cpu=cpu, labels={"cost": price}) for name, (cpu, price) in prices.items()]
    scores = judge(Cheapest, pod("p"), *nodes, node("unpriced"), args={"label": "cost"})
    assert scores == {"small": 0, "large": 100, "odd": 0, "void": 0, "unpriced": 0}


def test_team_cap_counts_each_team_apart():
    pods = [pod(f"{team}{n}", labels={"team": team}) for team in "xy" for n in range(3)]
    placed = place(TeamCap, node("a"), *pods, pod("free"), args={"maxPods": 2})
    assert [name for name, where in placed.items() if where is None] == ["x2", "y2"]


def test_real_load_adds_the_pods_that_its_sample_has_not_seen():
    def started(name, day):
        return pod(name, cpu="1", on="a") | {"status": {"startTime": f"1970-01-0{day}T00:00:00Z"}}

    cluster = node("a"), node("unmeasured"), started("in-the-sample", 1), started("since", 3)
    options = {"args": {"url": "unused"}, "data": Sample(since=86400, busy={"a": 0.1})}
    assert judge(RealLoad, pod("p", cpu="1"), *cluster, **options) == {"a": 40, "unmeasured": 75}


def test_the_examples_configuration_is_valid():
    assert berth("config", "check", PLUGINS / "config.yaml", "--plugin", PLUGINS).stderr == ""


@contextmanager
def prometheus(folder, busy):
    """A real one, which scrapes a node-exporter's two series for each node."""

    class Exporter(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.strip("/")
            idle = f'node_cpu_seconds_total{{cpu="0",mode="idle"}} {time.monotonic() * (1 - busy[name])}'
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f'{idle}\nnode_uname_info{{nodename="{name}"}} 1\n'.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Exporter) as exporter:
        threading.Thread(target=exporter.serve_forever, args=[0.02], daemon=True).start()
        address, (port,) = f"127.0.0.1:{exporter.server_port}", free_ports(1)
        targets = [{"targets": [address], "labels": {"instance": name, "__metrics_path__": name}} for name in busy]
        job = {"job_name": "node", "scrape_interval": "200ms", "static_configs": targets}
        command = [
            binaries.find("prometheus"),
            f"--config.file={save(folder / 'prometheus.json', {'scrape_configs': [job]})}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        try:
            with running(command, folder / "prometheus.log") as process:
                yield f"http://127.0.0.1:{port}", process
        finally:
            exporter.shutdown()


def test_real_load_follows_a_real_prometheus_and_outlives_it(plane, tmp_path):
    plane.create([node("busy"), node("idle")])
    with prometheus(tmp_path, {"busy": 0.6, "idle": 0.05}) as (url, process):
        args = {"url": url, "windowSeconds": 2, "refreshSeconds": 0.2}

        def has_a_full_window():
            with suppress(OSError, LookupError):
                load = RealLoad(RealLoad.Args(url, 2)).refresh().busy
                return abs(load.get("busy", 0) - 0.6) < 0.04 and abs(load.get("idle", 1) - 0.05) < 0.04

        wait_for(has_a_full_window, "samples")
        with scheduler(plane, "--plugin", PLUGINS, config=enabling("RealLoad", 100, **args)) as berth_run:
            # Each takes a quarter of a node, so the fourth finds the idle one busier than the busy one.
            plane.create([pod(f"p{n}", cpu="1") for n in range(4)])
            assert sorted(bound_node(plane, f"p{n}") for n in range(4)) == ["busy", "idle", "idle", "idle"]

            process.kill()
            wait_for(lambda: berth_run.metric("scheduler_plugin_data_age_seconds") > 1, "the data to age")
            assert berth_run.metric("scheduler_plugin_refresh_failures_total", plugin="RealLoad") > 0
            plane.create([pod("later", cpu="100m")])
            assert bound_node(plane, "later") == "idle"  # by requests alone, it would be the other


def test_the_example_webhook(tmp_path):
    (port,) = free_ports(1)
    config = tmp_path / "config.yaml"
    config.write_text((ROOT / "examples/webhook/config.yaml").read_text().replace("8080", str(port)))
    nodes = [node(f"n{size}", memory=f"{size}Gi") for size in (1, 2, 4, 8)]
    cluster = save(tmp_path / "c.json", [*nodes, node("old", labels={"example.com/draining": ""}), pod("p")])

    def listens():
        with suppress(OSError), create_connection(("127.0.0.1", port)):
            return True

    with running([sys.executable, ROOT / "examples/webhook/server.py", str(port)], tmp_path / "log"):
        wait_for(listens, "the server")
        (answer,) = berth_json("explain", "p", "-f", cluster, "--config", config)

    points = {each["name"]: each["scores"].get("Webhook/example") for each in answer["nodes"]}
    assert points == {"n1": 24, "n2": 50, "n4": 100, "n8": 200, "old": None}, json.dumps(answer)
    assert answer["notSelected"] == {"Webhook/example": ["n1"]}
