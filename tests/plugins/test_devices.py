from itertools import product
from random import Random

import pytest

from scheduler.devices.search import Ask, Search
from scheduler.model.kinds import SLICE
from scheduler.testing import node, parse, pod
from scheduler.testing.devices import (
    DRIVER,
    allocated,
    claiming,
    device,
    device_claim,
    device_class,
    resource_slice,
    wanting,
)
from tests.support.core import core_with, judge, outcomes, see
from tests.support.tables import cases

A, C = f'device.attributes["{DRIVER}"]', f'device.capacity["{DRIVER}"]'
USER = pod("p", resourceClaims=claiming("c"))
CANNOT = "0/1 nodes are available: 1 cannot allocate all claims."


def message(claim, *others):
    return judge(USER, node("n"), device_class(), claim, *others).message


SELECTORS = {
    f'{A}.model == "a100" && {A}["index"] < 3 && {A}.healthy': True,
    f'{A}.model.startsWith("h")': False,
    f'{C}.memory.compareTo(quantity("40Gi")) == 0 && {C}.memory == quantity("40960Mi")': True,
    f'{C}.memory.isGreaterThan(quantity("43G"))': False,
    f'{C}.memory.sub(quantity("39Gi")).add(1).asInteger() == 1073741825': True,
    f'{A}.driverVersion.isGreaterThan(semver("1.9.0")) && {A}.driverVersion.minor() == 10': True,
    f'{A}.driverVersion.isLessThan(semver("v1.10", true))': True,  # as it is a release candidate
    'semver("1.0.0-2").isLessThan(semver("1.0.0-10")) && semver("1.0.0-10").isLessThan(semver("1.0.0-a"))': True,
    'isQuantity("1K") || isSemver("1.2")': False,
    f"cel.bind(own, {A}, own.index == 2)": True,
    'has(device.attributes["other.example.com"].model)': False,
    'cel.bind(every, device.attributes, !has(every["other.example.com"].model))': True,
    '"other.example.com" in device.attributes && device.attributes["other.example.com"].x': False,
    'device.attributes["other.example.com"].?model.orValue("none") == "none"': True,
    'device.attributes[device.driver].exists(key, key == "index")': True,
}


@pytest.mark.parametrize(("expression", "matches"), SELECTORS.items())
def test_selectors(expression, matches):
    gpu = device("d", "40Gi", model="a100", index=2, healthy=True, driverVersion={"version": "1.10.0-rc.1+b7"})
    assert message(device_claim("c", wanting(1, expression)), resource_slice("n", gpu)) == ("" if matches else CANNOT)


@pytest.mark.parametrize(
    "expression", [f"{A}.index == 1", f"{A}.exists(k, {A}[k] == 1)", f"cel.bind(a, {A}, a.index == 1)"]
)
def test_devices_share_a_verdict_only_if_they_agree_in_all_that_it_reads(expression):
    claim = device_claim("c", wanting(1, expression))
    slices = [resource_slice(f"n{n}", device("d", index=n)) for n in range(3)]
    verdict = judge(USER, *(node(f"n{n}") for n in range(3)), device_class(), claim, *slices)
    assert [each.name for each in verdict.nodes if each.feasible] == ["n1"]


def plain(*extras):
    return resource_slice("n", *(device(f"d{n}") | extra for n, extra in enumerate(extras)))


TAINTED = {"taints": [{"key": "hot", "effect": "NoSchedule"}]}
NAMED = {
    # name: (the claim, the slices, what the pod is told)
    "an attribute that is missing": (wanting(1, f"{A}.size > 1"), [plain({})], "CEL runtime error: Key not found"),
    "a selector that is no test": (wanting(1, "device.driver"), [plain({})], "the result is not a bool"),
    "a function that we lack": (wanting(1, "sets.contains([1], [1])"), [plain({})], "undeclared reference to 'sets'"),
    "a share of capacity": (
        wanting(capacity={"requests": {"memory": "1Gi"}}),
        [plain({})],
        "berth does not support spec.devices.requests[0].exactly.capacity",
    ),
    "a partition": (wanting(), [plain({"consumesCounters": [{}]})], "devices with consumesCounters, which berth does"),
    "a field from the future": (wanting("All"), [plain({}, {"warp": 9})], "devices with warp"),
    "a missing class": (wanting(of="tpu"), [], "request r0: device class tpu does not exist"),
    "too many": (wanting(33), [], "asks for 33 devices, and a claim can hold 32"),
    "all of a pool that is not whole": (wanting("All"), [resource_slice("n", device("d"), of=2)], "is being updated"),
    "a device twice in a pool": (
        wanting(),
        [resource_slice(name, device("d"), on="n", of=2) for name in "ab"],
        "names a device twice",
    ),
    "only an old generation has enough": (
        wanting(2),
        [
            resource_slice("old", device("a"), device("b"), on="n"),
            resource_slice("new", device("a"), on="n", generation=2),
        ],
        CANNOT,
    ),
    "all, and a count": (wanting("All") | {"count": 1}, [], "cannot have a count"),
    "a taint": (wanting(), [plain(TAINTED)], CANNOT),
}


@cases(("request_", "slices", "told"), NAMED)
def test_what_stands_in_the_way_is_named(request_, slices, told):
    assert told in message(device_claim("c", request_), *slices)


def test_a_taint_can_be_tolerated():
    claim = device_claim("c", wanting(tolerations=[{"key": "hot", "operator": "Exists"}]))
    assert message(claim, plain(TAINTED)) == ""


def test_no_pod_with_claims_is_bound_without_the_api_or_the_plugin():
    cluster = [node("n"), device_class(), device_claim("c"), plain({}), USER]
    core = core_with(*cluster, pod("plain"))
    core.kind_missing(SLICE, "we may not list slices", 0)
    assert outcomes(core) == {
        "p": "This pod cannot be judged without resourceslices: we may not list slices.",
        "plain": "n",
    }
    core.kind_missing(SLICE, "", 0)
    assert outcomes(core) == {"p": "n"}

    profile = {"plugins": {"multiPoint": {"disabled": [{"name": "DynamicResources"}]}}}
    assert "does not enable DynamicResources" in outcomes(core_with(*cluster, profiles=[profile]))["p"]


def users(*names):
    return [each for name in names for each in (device_claim(name), pod(name, resourceClaims=claiming(name)))]


def test_a_device_in_flight_is_given_to_no_other_until_its_binding_fails():
    core = core_with(node("n"), device_class(), plain({}), *users("a", "b"))
    assert outcomes(core) == {"a": "n", "b": CANNOT}
    core.bind_failed("a", Exception("refused"), 0)
    assert outcomes(core) == {"a": "refused", "b": "n"}


def test_a_freed_device_a_new_slice_and_a_late_claim_each_wake_the_pod():
    held = allocated(device_claim("held"), "n", "d0")
    core = core_with(node("n"), device_class(), plain({}), held, *users("a", "b"), USER)
    assert set(outcomes(core).values()) == {
        CANNOT,
        '0/1 nodes are available: could not find ResourceClaim "default/c".',
    }
    see(core, device_claim("held"))
    assert outcomes(core) == {"a": "n", "b": CANNOT}
    see(core, plain({}, {}, {}))
    assert outcomes(core) == {"b": "n"}
    see(core, device_claim("c"))
    assert outcomes(core) == {"p": "n"}


def test_pods_that_share_a_claim_follow_its_first_node_up_to_the_limit():
    nodes = [node(name, resources={"pods": "999"}) for name in ("n", "m")]
    sharers = [pod(f"p{n}", resourceClaims=claiming("c")) for n in range(257)]
    told = outcomes(
        core_with(*nodes, device_class(), plain({}), resource_slice("m", device("d")), device_claim("c"), *sharers)
    )
    assert told.pop("p256") == "0/2 nodes are available: resourceclaim in use."
    assert len(set(told.values())) == 1


def test_a_placement_is_refused_once_a_rival_s_claim_shows_the_same_device():
    core = core_with(node("n"), device_class(), plain({}), *users("a"))
    outcomes(core)
    assert core.placements["a"].objection() == ""
    see(core, allocated(device_claim("theirs"), "n", "d0"))
    assert "is also allocated to resourceclaim default/theirs" in core.placements["a"].objection()


def test_a_pod_waits_quietly_for_the_claim_from_its_template():
    waiting, made = pod("p", resourceClaims=claiming("t", template=True)), device_claim("p-c0-x")
    made["metadata"]["ownerReferences"] = [{"uid": "p", "controller": True}]
    core = core_with(node("n"), device_class(), plain({}), waiting)
    see(core, waiting | {"status": {"resourceClaimStatuses": [{"name": "c0", "resourceClaimName": "p-c0-x"}]}})
    assert outcomes(core) == {}
    see(core, made)
    assert outcomes(core) == {"p": "n"}


def test_a_node_that_takes_a_deleted_node_s_row_has_only_its_own_devices():
    core = core_with(node("n"), device_class(), plain({}, {}), *users("a"))
    outcomes(core)
    for gone in (users("a")[1], node("n")):
        core.gone(parse(gone), 0)
    see(core, node("other"), *users("b"))
    assert outcomes(core) == {"b": CANNOT}


@pytest.mark.parametrize(("before", "after"), ["ab", "ba"])
def test_a_slice_that_comes_back_in_another_pool_still_offers_its_devices(before, after):
    core = core_with(node("n"), device_class(), resource_slice("n", device("d0"), pool=before))
    see(core, resource_slice("n", device("d0"), pool=after), *users("a"))
    assert outcomes(core) == {"a": "n"}


def test_a_search_with_no_end_in_sight_is_given_up():
    gpus = resource_slice("n", *(device(f"d{n}", slot=n) for n in range(14)))
    one_each = [{"matchAttribute": f"{DRIVER}/slot", "requests": [f"r{n}"]} for n in range(15)]
    assert "timed out" in message(device_claim("c", *[wanting()] * 15, constraints=one_each), gpus)


@pytest.mark.parametrize("seed", range(5))
def test_the_search_agrees_with_trying_everything(seed):
    random, solved = Random(seed), 0
    for _ in range(150):
        values = [random.randrange(2) for _ in range(5)]

        def ask(values=values):
            candidates = tuple(sorted(random.sample(range(5), random.randint(1, 4))))
            matches = (("numa", tuple(values[n] for n in candidates)),) * (random.random() < 0.4)
            return Ask(0, random.randint(1, 2), candidates, matches)

        def is_valid(asks, devices, values=values):
            slots = [each for each in asks for _ in range(each.size)]
            pairs = list(zip(slots, devices, strict=True))
            agreed = {values[device] for each, device in pairs if each.matches}
            return len(set(devices)) == len(devices) and len(agreed) < 2 and all(d in a.candidates for a, d in pairs)

        problem = tuple(tuple(ask() for _ in range(random.randint(1, 2))) for _ in range(3))
        possible = [
            options
            for options in product(*(range(len(each)) for each in problem))
            for asks in [[each[option] for each, option in zip(problem, options, strict=True)]]
            if any(is_valid(asks, picks) for picks in product(*(a.candidates for a in asks for _ in range(a.size))))
        ]
        solution = Search(problem, 32, 10_000).solve()
        assert bool(solution) == bool(possible)
        if solution:
            solved += 1
            asks = [each[option] for each, (option, _) in zip(problem, solution, strict=True)]
            assert is_valid(asks, [device for _, devices in solution for device in devices])
            assert solution[0][0] == possible[0][0]
    assert 20 < solved < 140
