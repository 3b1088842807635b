from scheduler.testing import node, pod
from scheduler.testing.storage import DRIVER, claim, storage_class, uses, volume
from tests.support.cli import berth, berth_json, save
from tests.support.tables import cases

BASE = [node("a"), node("b"), pod("p", volumes=uses("c"))]


def placed_on(tmp_path, *objects):
    return berth_json("simulate", "-f", save(tmp_path / "f.json", [*BASE, *objects]))["pods"][0]["node"]


def default_class(name, **metadata):
    marks = {"storageclass.kubernetes.io/is-default-class": "true"}
    return storage_class(name) | {"metadata": {"name": name, "annotations": marks, **metadata}}


@cases(
    "status, expected",
    {
        "none": (None, "b"),
        "empty": ({}, "b"),
        "bound": ({"phase": "Bound"}, "b"),
        "pending": ({"phase": "Pending"}, None),
    },
)
def test_a_typed_claim_that_names_its_volume(status, expected, tmp_path):
    assert placed_on(tmp_path, claim("c", volumeName="v") | {"status": status}, volume("v", at="b")) == expected


@cases(
    "named, classes, expected",
    {
        "the default applies": (None, [default_class("y"), storage_class("x")], "b"),
        "the first by name": (None, [default_class("y"), default_class("x")], "a"),
        "the newest": (None, [default_class("x"), default_class("y", creationTimestamp="2026-01-01T00:00:00Z")], "b"),
        "an empty name opts out": ("", [default_class("y")], None),
        "there is no default": (None, [storage_class("y")], None),
    },
)
def test_a_claim_without_a_class(named, classes, expected, tmp_path):
    volumes = volume("v", of="x", at="a"), volume("w", of="y", at="b")
    assert placed_on(tmp_path, claim("c", of=named), *classes, *volumes) == expected


@cases(
    "storage, advice",
    {
        "a missing class": ([], "has class local, which does not exist"),
        "an immediate class": ([storage_class("local", DRIVER, volumeBindingMode="Immediate")], "binds immediately"),
        "too small a volume": ([storage_class(), volume("v", "1Mi")], "has no free volume here of its size"),
    },
)
def test_explain_says_why_a_claim_is_unbound(storage, advice, tmp_path):
    assert advice in berth("explain", "p", "-f", save(tmp_path / "f.json", [*BASE, claim("c"), *storage])).stdout


def test_check_does_not_pass_a_workload_that_it_never_placed(tmp_path):
    workload = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "db"}, "spec": {"selector": {}}}
    result = berth("simulate", "--check", "-f", save(tmp_path / "f.json", [node("a"), workload]))
    assert (result.exit_code, "skipped 1 CronJob" in result.stderr) == (2, True)


def test_both_commands_report_a_broken_budget(tmp_path):
    spec = {"selector": {"matchLabels": {"app": "low"}}}
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": spec}
    pods = pod("low", cpu="1", on="a", labels={"app": "low"}), pod("high", cpu="1", priority=9)
    file = save(tmp_path / "f.json", [node("a", cpu="1"), budget, *pods])
    assert berth_json("simulate", "-f", file)["pods"][0]["violations"] == 1
    assert berth_json("explain", "high", "-f", file)[0]["preemption"]["violations"] == 1
    for command in (["simulate"], ["explain", "high"]):
        assert "default/low, 1 pod against a disruption budget" in berth(*command, "-f", file).stdout
