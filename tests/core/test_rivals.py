from scheduler.testing import gang, node, parse, pod
from tests.support.core import core_with, outcomes, see
from tests.support.tables import cases

TOLERANT = {"tolerations": [{"operator": "Exists"}]}


def theirs(name, **fields):
    return pod(name, cpu="1", schedulerName="other", **fields)


def marked(reason, manifest):
    return manifest | {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason}]}}


@cases(
    ("ours", "home", "later", "gives_way"),
    {
        "the last room": (pod("p", cpu="3"), node("a"), 0.1, True),
        "room to spare": (pod("p", cpu="2"), node("a"), 0.1, False),
        "the burst is over": (pod("p", cpu="3"), node("a"), 1, False),
        "ours is more urgent": (pod("p", cpu="3", priority=1), node("a"), 0.1, False),
        "a gang": (gang("g", 1, cpu="3")[0], node("a"), 0.1, False),
        "a node that repels theirs": (pod("p", cpu="3", **TOLERANT), node("a", taints=["a:NoSchedule"]), 0.1, False),
    },
)
def test_giving_way_to_another_scheduler_s_burst(ours, home, later, gives_way):
    core = core_with(home, ours, theirs("first"))
    assert list(outcomes(core).values()) == ["a"]
    assert not core.rivals.go_first(parse(ours), "a", 0)
    see(core, theirs("first", on="elsewhere"))
    assert core.rivals.go_first(parse(ours), "a", later) == gives_way


FIRST, NEXT, STUCK = map(theirs, ("first", "next", "stuck"))
BOUND = theirs("first", on="elsewhere")
GATED = marked("SchedulingGated", theirs("next", schedulingGates=[{"name": "quota"}]))


@cases(
    ("news", "asked_at", "seconds"),
    {
        "a binding just now": ({10: FIRST, 11: BOUND}, 11.1, 1),
        "a pod that may be on its way": ({10: FIRST, 11: BOUND, 12: NEXT}, 14, 5),
        "which has been bound": ({9: NEXT, 10: FIRST, 11: BOUND, 12: theirs("next", on="elsewhere")}, 14, 0),
        "which fits nowhere": ({9: NEXT, 10: FIRST, 11: BOUND, 12: marked("Unschedulable", NEXT)}, 14, 0),
        "which is gated": ({10: FIRST, 11: BOUND, 12: GATED}, 14, 0),
        "which was gated": ({9: GATED, 10: FIRST, 11: BOUND, 12: marked("SchedulingGated", NEXT)}, 14, 5),
        "a backlog that takes long": ({1: FIRST, 2: NEXT, 60: BOUND}, 61, 5),
        "a pod that later ones have overtaken": ({1: STUCK, 10: FIRST, 11: BOUND}, 12, 0),
        "and a new one": ({1: STUCK, 9: NEXT, 10: FIRST, 11: BOUND}, 12, 5),
        "a scheduler that has stopped": ({10: FIRST, 11: BOUND, 16: NEXT}, 17, 0),
    },
)
def test_how_long_a_pod_gives_way(news, asked_at, seconds):
    core = core_with()
    for now, manifest in news.items():
        see(core, manifest, now=now)
    assert core.rivals.patience(asked_at) == seconds


def test_nobody_waits_for_a_deleted_pod():
    core = core_with(FIRST, NEXT, BOUND)
    assert core.rivals.patience(1) == 5
    core.gone(parse(NEXT), 1)
    assert core.rivals.patience(1) == 0
