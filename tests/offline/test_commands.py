import json
import subprocess
import sys

from scheduler.testing import node, pod, pod_term
from scheduler.version import __version__
from tests.support.cli import BERTH, ROOT, berth, berth_json, save
from tests.support.core import required

EXAMPLE = ROOT / "examples/cluster.yaml"


def test_version():
    assert subprocess.check_output([BERTH, "--version"], text=True) == f"berth {__version__}\n"


def test_help_and_offline_commands_load_only_what_they_need():
    def loaded(*arguments):
        run = subprocess.run([sys.executable, "-X", "importtime", BERTH, *arguments], capture_output=True, text=True)
        return {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()} & {"numpy", "kubernetes", "kopf"}

    assert loaded("--help") == set()
    assert loaded("simulate", "-f", EXAMPLE) == {"numpy"}


def test_explain_gives_every_reason_but_counts_only_the_first(tmp_path):
    cluster = [node("a", cpu="1", taints=["x:NoSchedule"]), pod("p", cpu="2", namespace="shop")]
    assert berth_json("explain", "p", "-n", "shop", "-f", save(tmp_path / "c.json", cluster)) == [
        {
            "namespace": "shop",
            "name": "p",
            "message": "0/1 nodes are available: 1 node(s) had untolerated taint(s).",
            "nodes": [
                {
                    "name": "a",
                    "feasible": False,
                    "reasons": ["node(s) had untolerated taint(s)", "Insufficient cpu"],
                    "scores": {},
                    "total": 0,
                }
            ],
        }
    ]


def test_a_bound_pod_is_judged_as_if_lifted_and_then_put_back(tmp_path):
    cluster = save(tmp_path / "c.json", [node("a"), node("b"), pod("bound", cpu="4", on="a"), pod("new", cpu="1")])
    results = berth_json("explain", "bound", "new", "-f", cluster)
    assert [[each["feasible"] for each in result["nodes"]] for result in results] == [[True, True], [False, True]]


def test_an_unknown_pod_gets_a_suggestion():
    result = berth("explain", "web", "-f", EXAMPLE)
    assert (result.exit_code, result.stderr) == (2, 'berth: there is no pod default/web; did you mean "shop/web"?\n')


def test_simulate_goes_by_priority_then_file_order_and_retries_what_a_placement_helps(tmp_path):
    cluster = [
        node("a"),
        pod("friend", affinity=required("podAffinity", pod_term({"app": "db"}))),
        pod("z-first", cpu="2", labels={"app": "db"}, schedulerName="not-ours"),
        pod("a-second", cpu="2"),
        pod("urgent", cpu="2", priority=9),
        pod("gated", schedulingGates=[{"name": "quota"}]),
    ]
    result = berth("simulate", "-f", "-", "-o", "json", "--check", stdin=json.dumps(cluster))

    assert result.exit_code == 1
    assert json.loads(result.stdout)["summary"] == {"placed": 3, "pending": 2}
    assert [(each["name"], each["node"], each["message"]) for each in json.loads(result.stdout)["pods"]] == [
        ("friend", "a", ""),
        ("z-first", "a", ""),
        ("a-second", None, "0/1 nodes are available: 1 Insufficient cpu."),
        ("urgent", "a", ""),
        ("gated", None, "waiting for scheduling gates: [quota]"),
    ]


def test_simulate_breaks_ties_the_same_way_every_time(tmp_path):
    cluster = save(tmp_path / "c.json", [*(node(f"n{n}") for n in range(30)), *(pod(f"p{n}") for n in range(10))])
    assert len({subprocess.check_output([BERTH, "simulate", "-f", cluster]) for _ in range(2)}) == 1


def test_names_cannot_control_the_terminal(tmp_path):
    cluster = save(tmp_path / "c.json", [node("a\x1b[2J"), pod("p\nforged")])
    assert berth("simulate", "-f", cluster).stdout.splitlines()[1].split() == ["default", r"p\nforged", r"a\x1b[2J"]


def test_explain_and_simulate_name_the_victims():
    files = ("-f", EXAMPLE, "-f", ROOT / "examples/urgent.yaml")
    assert berth_json("explain", "shop/checkout", *files)[0]["preemption"] == {"node": "a", "victims": ["shop/db"]}
    assert berth_json("simulate", *files)["pods"][-1] == {
        "namespace": "shop",
        "name": "checkout",
        "node": "a",
        "message": "",
        "victims": ["shop/db"],
    }
