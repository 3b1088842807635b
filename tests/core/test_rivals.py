from scheduler.testing import gang, node, parse, pod
from tests.support.core import core_with, outcomes, see
from tests.support.tables import cases

TOLERANT = {"tolerations": [{"operator": "Exists"}]}
LAST_ROOM = pod("p", cpu="3")


def theirs(name, **fields):
    return pod(name, cpu="1", schedulerName="other", **fields)


def with_verdict(manifest):
    return manifest | {"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}}


@cases(
    ("ours", "home", "later", "seconds"),
    {
        "the last room": (LAST_ROOM, node("a"), 0.1, 1),
        "room to spare": (pod("p", cpu="2"), node("a"), 0.1, 0),
        "the burst is over": (LAST_ROOM, node("a"), 1, 0),
        "ours is more urgent": (pod("p", cpu="3", priority=1), node("a"), 0.1, 0),
        "a gang": (gang("g", 1, cpu="3")[0], node("a"), 0.1, 0),
        "a node that repels theirs": (pod("p", cpu="3", **TOLERANT), node("a", taints=["a:NoSchedule"]), 0.1, 0),
    },
)
def test_giving_way_to_another_scheduler_s_burst(ours, home, later, seconds):
    core = core_with(home, ours, theirs("first"))
    assert list(outcomes(core).values()) == ["a"]
    assert core.rivals.patience(parse(ours), "a", 0) == 0
    see(core, theirs("first", on="elsewhere"))
    assert core.rivals.patience(parse(ours), "a", later) == seconds


@cases(
    ("news", "asked_at", "seconds"),
    {
        "its binding may be on its way": ([(10, theirs("next"))], 13, 5),
        "it has been bound": ([(10, theirs("next")), (11, theirs("next", on="elsewhere"))], 13, 0),
        "it fits nowhere": ([(10, theirs("next")), (11, with_verdict(theirs("next")))], 13, 0),
        "another is still to come": ([(10, theirs("next")), (11, with_verdict(theirs("large")))], 13, 5),
        "it has been left for long": ([(1, theirs("next"))], 11, 0),
        "its scheduler has stopped binding": ([(14, theirs("next"))], 16, 0),
    },
)
def test_giving_way_lasts_while_the_other_scheduler_has_a_pod_to_answer_for(news, asked_at, seconds):
    core = core_with(node("a"), LAST_ROOM, theirs("first"))
    assert outcomes(core) == {"p": "a"}
    for now, manifest in sorted([(10, theirs("first", on="elsewhere")), *news], key=lambda each: each[0]):
        see(core, manifest, now=now)
    assert core.rivals.patience(parse(LAST_ROOM), "a", asked_at) == seconds
