"""Beside another scheduler, and with a watch that falls behind."""

import threading
import time

from scheduler.kube.writer import CONNECTIONS
from scheduler.sandbox.processes import wait_for
from scheduler.testing import node, pod
from scheduler.testing.storage import claim, storage_class, uses, volume
from tests.support.cli import configuration
from tests.support.live import bind_pod, bound_node, events_of, node_of, scheduler, settled_condition
from tests.support.proxy import Fault

DISK = "/api/v1/persistentvolumes/disk"


def test_a_binding_that_waits_is_checked_again_once_a_rival_has_taken_its_node(plane, proxy):
    """All connections are busy, so the last pod's binding has to queue."""
    early = [pod(f"early-{n}", nodeSelector={"side": "other"}) for n in range(CONNECTIONS)]
    plane.create([node("a"), node("other", cpu="1", labels={"side": "other"}), *early])
    proxy.faults.append(busy := Fault("/binding", times=CONNECTIONS, hold=threading.Event()))
    with scheduler(plane, kubeconfig=proxy.kubeconfig) as running:
        wait_for(lambda: not busy.times, "every connection to be busy")
        plane.create([pod("ours", cpu="4")])
        wait_for(lambda: running.metric("scheduler_cache_size", type="assumed_pods") == CONNECTIONS + 1, "the decision")
        plane.create([pod("theirs", cpu="4", on="a", schedulerName="default-scheduler")])
        wait_for(lambda: running.metric("scheduler_cache_size", type="pods") == CONNECTIONS + 2, "the rival to be seen")
        busy.hold.set()
        wait_for(lambda: settled_condition(plane, "ours")["reason"] == "Unschedulable", "it to be turned back")
        assert proxy.count("/ours/binding") == 0


def amid_a_burst(plane, running, *ours):
    """The rival has bound one pod, and has yet to answer for `slow`. The claim `data` can have a volume on `a`."""
    plane.create([node("a"), storage_class(), volume("disk", at="a"), claim("data")])
    plane.request("PATCH", f"{DISK}/status", {"status": {"phase": "Available"}})
    plane.create([pod("probe")])
    bound_node(plane, "probe")
    plane.create([pod(name, cpu="4", schedulerName="default-scheduler") for name in ("quick", "slow")])
    bind_pod(plane, "quick", "elsewhere")
    plane.create(ours)
    wait_for(lambda: running.metric("scheduler_cache_size", type="pods") == 2 + len(ours), "the decisions")


def test_the_last_room_is_left_to_a_rival_whose_binding_is_slow_and_no_volume_is_tied_to_it(plane):
    with scheduler(plane) as running:
        amid_a_burst(plane, running, pod("ours", cpu="4", volumes=uses("data")))
        time.sleep(1.5)
        bind_pod(plane, "slow", "a")
        wait_for(lambda: settled_condition(plane, "ours")["reason"] == "Unschedulable", "it to be turned back")
        assert "claimRef" not in plane.request("GET", DISK)["spec"]


def test_pods_go_ahead_at_their_first_attempt_when_the_rival_never_answers(plane):
    with scheduler(plane) as running:
        amid_a_burst(plane, running, pod("plain", cpu="1"), pod("db", cpu="1", volumes=uses("data")))
        assert bound_node(plane, "plain") == "a"
        wait_for(lambda: "claimRef" in plane.request("GET", DISK)["spec"], "the volume to be taken")
        assert not events_of(plane, "db", "FailedScheduling")


def test_nothing_is_placed_while_our_own_binding_goes_unseen_and_the_watch_is_replaced(plane, proxy):
    plane.create([node("a", cpu="1"), pod("first", cpu="1"), pod("second", cpu="4")])
    proxy.faults.append(slow := Fault("first/binding", hold=threading.Event()))
    with scheduler(plane, kubeconfig=proxy.kubeconfig) as running:
        settled_condition(plane, "second")
        proxy.blind = "/api/v1/pods"
        slow.hold.set()
        wait_for(lambda: running.metric("scheduler_view_lag_seconds") > 0.5, "the lag to show")
        plane.create([pod("theirs", cpu="4", on="b", schedulerName="default-scheduler"), node("b")])
        wait_for(lambda: running.logs("watch_silent"), "it to notice")
        wait_for(lambda: running.metric("scheduler_cache_size", type="pods") == 2, "a new list to show the rival")
        assert node_of(plane, "second") is None


def test_a_pool_is_filled_alone_while_pods_elsewhere_still_count(plane):
    apart = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "topology.kubernetes.io/zone"}
    ours = [node(f"ours-{zone}", zone=zone, labels={"pool": "ours"}) for zone in "xy"]
    plane.create([*ours, node("theirs", cpu="64", zone="x"), pod("db", labels={"app": "db"}, on="theirs")])
    anti = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    plane.create([pod("apart", affinity=anti), pod("large", cpu="9")])
    with scheduler(plane, "--node-selector=pool=ours", config=configuration()):
        assert bound_node(plane, "apart") == "ours-y"
        assert "1 node(s) didn't match scheduler-enforced" in settled_condition(plane, "large")["message"]


def test_an_empty_pool_is_logged(plane):
    plane.create([node("a", labels={"pool": "batch"})])
    for pool, warnings in (("batch", 0), ("bacth", 1)):
        with scheduler(plane, f"--node-selector=pool={pool}") as running:
            assert len(running.logs("pool_is_empty")) == warnings
