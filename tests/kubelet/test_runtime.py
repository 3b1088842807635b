import asyncio

from scheduler.kubelet.runtime import SimulatedRuntime
from scheduler.kubelet.settings import Settings
from scheduler.testing import pod
from tests.support.cli import berth, save
from tests.support.tables import cases


def pull(runtime, name, size):
    return asyncio.run(runtime.pull(name, [name], size))


def test_unused_images_go_oldest_first_from_the_high_threshold_to_the_low():
    runtime = SimulatedRuntime(Settings(disk_bytes=100, image_gc_low_percent=60, low_disk_bytes=10, registry_qps=0))
    for name in ("in-use", "old", "middle", "recent"):
        pull(runtime, name, 20)
    for name in ("old", "middle", "recent"):
        runtime.remove(name)
    runtime.collect_garbage()
    assert len(runtime.images) == 4

    pull(runtime, "new", 10)
    assert (list(runtime.images), runtime.disk_is_low) == (["in-use", "recent", "new"], False)
    assert (pull(runtime, "huge", 65), runtime.disk_is_low, pull(runtime, "more", 10)) == (True, True, False)


@cases(
    ("settings", "kept"),
    {
        "one for each container": ({}, [("p", 2), ("q", 3)]),
        "two for each": ({"maximum_dead_per_container": 2}, [("p", 1), ("p", 2), ("q", 3)]),
        "one in all": ({"maximum_dead_containers": 1}, [("q", 3)]),
        "the young stay": ({"minimum_container_ttl_seconds": 999}, [("p", 0), ("p", 1), ("p", 2), ("q", 3)]),
    },
)
def test_records_of_dead_containers_are_bounded(settings, kept):
    runtime = SimulatedRuntime(Settings(**settings))
    for code, uid in enumerate("pppq"):
        runtime.exited(uid, ["main"], code)
    assert [(each.pod_uid, each.exit_code) for each in runtime.dead] == kept


def test_run_once_reports_each_pod(tmp_path):
    privileged = pod("root")
    privileged["spec"]["containers"][0]["securityContext"] = {"privileged": True}
    save(tmp_path / "good.json", pod("good"))
    arguments = "kubelet", "--runonce", f"--pod-manifest-path={tmp_path}", "--no-allow-privileged"
    assert berth(*arguments).exit_code == 0

    save(tmp_path / "other.json", [privileged, pod("host", hostNetwork=True)])
    result = berth(*arguments, "--host-network-sources=api")
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "default/good-hollow: Running",
        "default/root-hollow: Failed (Forbidden): Pod was rejected: privileged containers are not allowed",
        "default/host-hollow: Failed (Forbidden): Pod was rejected: "
        "host networking is not allowed for pods from the source file",
    ]
