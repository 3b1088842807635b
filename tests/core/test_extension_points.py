from typing import ClassVar

from scheduler.core.actions import SCHEDULER_ERROR
from scheduler.framework.plugin import Plugin, Reads, Refusal, Rejection, Remedy, Wait
from scheduler.testing import node, parse, pod
from tests.support.core import core_with, outcomes, see
from tests.support.tables import cases


def calls(core, name, point):
    (step,) = (step for step in core.policy.profiles["berth"].steps if (step.name, step.point) == (name, point))
    return step.calls, step.failures


def test_like_pods_share_answers_and_only_changed_nodes_are_asked_about_again():
    asked = []

    class Counting(Plugin):
        reads = Reads.NODE

        def sign(self, pod):
            return pod.labels.get("app")

        def filter(self, app, rows):
            asked.append((app, [self.nodes.name(row) for row in rows if self.nodes.present[row]]))
            yield Rejection("never", rows < 0)

    core = core_with(node("a"), node("b"), pod("1"), pod("2"), pod("3", labels={"app": "db"}), plugins=[Counting])
    outcomes(core)
    see(core, node("b", cpu="8"), pod("4"))
    outcomes(core)

    assert asked == [(None, ["a", "b"]), ("db", ["a", "b"]), (None, ["b"])]
    assert calls(core, "Counting", "Filter") == (4, 0)


@cases("method", {name: name for name in ("pre_enqueue", "sign", "pre_filter", "filter", "reserve", "permit")})
def test_an_exception_fails_only_its_own_pod_and_holds_no_room(method):
    def explode_once(self, pod, *rest):
        if pod.name == "bad":
            raise ValueError("boom")
        return getattr(Harmless, method)(self, pod, *rest)

    class Harmless(Plugin):
        pre_enqueue = reserve = permit = lambda *_: None

        def filter(self, pod, rows):
            return []

        def score(self, pod, rows):
            return rows * 0

    faulty = type("Faulty", (Harmless,), {method: explode_once})
    core = core_with(node("a"), node("b"), pod("bad"), pod("good"), plugins=[faulty])

    failure, binding = core.decide(0)

    point = method.title().replace("_", "")
    assert failure.condition.reason == SCHEDULER_ERROR
    assert failure.condition.message.startswith(f'running {point} plugin "Faulty": ValueError: boom (test_extension_')
    assert binding.pod.name == "good"
    assert list(core.cluster.pods) == ["good"]
    assert calls(core, "Faulty", point) == (2, 1)


def test_a_refusal_at_reserve_undoes_every_reservation_in_reverse():
    class First(Plugin):
        log: ClassVar = []

        def reserve(self, pod, node_name):
            self.log.append("reserve")

        def unreserve(self, pod, node_name):
            self.log.append(f"undo {type(self).__name__}")

    class Second(First):
        def reserve(self, pod, node_name):
            return Refusal("no licence left")

    core = core_with(node("a"), pod("p"), plugins=[First, Second])

    assert outcomes(core) == {"p": "0/1 nodes are available: 1 no licence left."}
    assert First.log == ["reserve", "undo Second", "undo First"]
    assert core.policy.profiles["berth"].reserve_denials == {"Second": 1}
    assert not core.cluster.pods


class Pairs(Plugin):
    def permit(self, pod, node_name):
        return Wait(30) if len(self.cluster.pods) < 2 else None


def test_permit_holds_a_pod_until_it_approves():
    core = core_with(node("a"), pod("first"), plugins=[Pairs])
    assert outcomes(core) == {}
    see(core, pod("second"), now=5)
    assert outcomes(core, 5) == {"first": "a", "second": "a"}


def test_permit_gives_the_room_back_at_its_deadline():
    core = core_with(node("a"), pod("first"), plugins=[Pairs])
    outcomes(core)
    assert core.next_due() == 30
    assert "timeout" in outcomes(core, 30)["first"]
    assert not core.cluster.pods


def test_a_pod_that_is_deleted_while_it_waits_is_never_bound():
    core = core_with(node("a"), pod("first"), plugins=[Pairs])
    outcomes(core)
    core.gone(parse(pod("first")), 0)
    see(core, pod("x", on="a"), pod("y", on="a"))
    assert outcomes(core) == {}


def test_post_filter_adds_to_the_message():
    class Consoling(Plugin):
        def post_filter(self, attempt, diagnosis):
            return Remedy("Try later.")

    core = core_with(node("a"), pod("p", cpu="5"), plugins=[Consoling])
    assert outcomes(core) == {"p": "0/1 nodes are available: 1 Insufficient cpu. Try later."}


def test_the_flush_retries_pods_whose_plugin_gave_no_hint():
    class Moody(Plugin):
        willing = False

        def pre_filter(self, pod):
            return None if self.willing else Refusal("not now")

        def filter(self, pod, rows):
            return []

    core = core_with(node("a"), pod("p"), plugins=[Moody])
    assert outcomes(core) == {"p": "0/1 nodes are available: not now."}
    Moody.willing = True
    assert outcomes(core, 300) == {}
    core.flush(300)
    assert outcomes(core, 300) == {"p": "a"}
