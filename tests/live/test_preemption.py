import threading

from scheduler.sandbox.processes import wait_for
from scheduler.testing import node, pod
from tests.support.live import (
    bound_node,
    delete_pod,
    events_of,
    pod_path,
    priority_class,
    scheduler,
    settled_condition,
)
from tests.support.proxy import Fault


def terminating(plane, name):
    found = plane.request("GET", pod_path(name))
    return "deletionTimestamp" in found["metadata"] and found


def test_a_victim_is_told_and_deleted_and_its_room_is_held_across_a_restart(plane):
    high = priority_class(plane, 100)
    plane.create([node("a"), pod("victim", cpu="3", on="a"), pod("urgent", cpu="4", priorityClassName=high)])
    with scheduler(plane) as running:
        victim = wait_for(lambda: terminating(plane, "victim"), "the eviction")
        (condition,) = (each for each in victim["status"]["conditions"] if each["type"] == "DisruptionTarget")
        assert (condition["status"], condition["reason"]) == ("True", "PreemptionByScheduler")
        assert plane.request("GET", pod_path("urgent"))["status"]["nominatedNodeName"] == "a"
        wait_for(lambda: events_of(plane, "victim", "Preempted"), "an Event")
        assert (
            running.metric("scheduler_preemption_victims_sum")
            == running.metric("scheduler_preemption_attempts_total")
            == 1
        )
        running.terminate()

    plane.create([pod("small", cpu="1")])
    with scheduler(plane) as running:
        assert "Insufficient cpu" in settled_condition(plane, "small")["message"]
        delete_pod(plane, "victim")
        assert bound_node(plane, "urgent") == "a"
        assert running.metric("scheduler_preemption_victims_sum") == 0


def test_a_newer_pod_of_the_victims_name_is_spared(plane, proxy):
    high = priority_class(plane, 100)
    plane.create(
        [node("a"), node("b", cpu="1"), pod("victim", cpu="4", on="a"), pod("urgent", cpu="4", priorityClassName=high)]
    )
    slow = Fault("victim/status", hold=threading.Event())
    proxy.faults.append(slow)
    with scheduler(plane, kubeconfig=proxy.kubeconfig):
        wait_for(lambda: proxy.count("victim/status"), "the eviction to start")
        delete_pod(plane, "victim")
        plane.create([pod("victim", on="b")])
        bound_node(plane, "urgent")
        slow.hold.set()
        wait_for(lambda: any("victim/status" in request for request in proxy.answered), "the patch to arrive")
    assert not terminating(plane, "victim")
    assert "conditions" not in plane.request("GET", pod_path("victim"))["status"]


def test_nobody_is_evicted_for_a_pod_that_has_gone(plane, proxy):
    plane.create(
        [
            node("a"),
            pod("victim", cpu="4", on="a"),
            pod("urgent", cpu="4", priorityClassName=priority_class(plane, 100)),
        ]
    )
    slow = Fault("urgent/status", hold=threading.Event())
    proxy.faults.append(slow)
    with scheduler(plane, kubeconfig=proxy.kubeconfig) as running:
        wait_for(lambda: proxy.count("urgent/status"), "the nomination to be sent")
        delete_pod(plane, "urgent")
        wait_for(lambda: running.metric("scheduler_pending_pods") == 0, "the deletion to be seen")
        slow.hold.set()
        plane.create([pod("later")])
        wait_for(lambda: events_of(plane, "later", "Scheduled"), "later work")
    assert proxy.count("victim") == 0
