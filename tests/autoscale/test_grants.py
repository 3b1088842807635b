from scheduler.autoscale import grants
from scheduler.autoscale.sizes import Size
from scheduler.testing import parse
from scheduler.testing.neon import runner, vm
from tests.support.core import see
from tests.support.neon import core_and_ledger, host
from tests.support.tables import cases

GI = 2**30


def asking(cpu, last=None):
    return grants.Request(("default", "v"), Size(250, GI), Size(cpu, 4 * GI), last and Size(last, 4 * GI))


def version(number, annotations):
    manifest = vm("v")
    manifest["metadata"] |= {"resourceVersion": str(number), "annotations": annotations}
    return manifest


@cases(
    ("cluster", "request_", "permit", "reserved"),
    {
        "a last permit counts, even past the node's size": ([host(cpu="2")], asking(4000, 3000), 3000, 3000),
        "but only up to the VM's maximum": ([host(cpu="2")], asking(9000, 9000), 4000, 4000),
        "whole units only": ([host(cpu="1600m")], asking(2000), 1500, 1500),
        "less than a unit, if that is all it wants": ([host()], asking(1100), 1100, 1100),
        "its node is gone": ([], asking(2000), 1000, 1000),
        "autoscaling is off": ([host(), runner("v", on="a", scales=False)], asking(2000, 2000), 1000, 1000),
        "its target exists": ([host(), runner("t", of="v", role="target", on="b")], asking(2000), 1000, 1000),
    },
)
def test_the_permit(cluster, request_, permit, reserved):
    _, ledger = core_and_ledger(runner("v", on="a"), *cluster)
    assert grants.decide(ledger, ledger.accounts["v"], request_)[0].cpu == permit
    assert ledger.totals("a").reserved.cpu == reserved


def test_a_decrease_is_released_only_once_written_and_no_late_event_undoes_it():
    core, ledger = core_and_ledger(host(), version(1, {}), runner("v", on="a", approved=(3, 4)))
    account, writes = ledger.accounts["v"], []
    for number, request in enumerate([asking(2000), asking(1000)], 2):
        before = ledger.totals("a").reserved.cpu
        permit, _ = grants.decide(ledger, account, request)
        assert ledger.totals("a").reserved.cpu == before
        writes.append(version(number, grants.to_record(account, request, permit)))
        ledger.vm_written(parse(writes[-1]))
        grants.settle(ledger, account, permit)

    see(core, writes[0], runner("v", on="a", approved=(2, 4)))

    assert ledger.totals("a").reserved.cpu == 1000
    assert grants.to_record(account, asking(2000), Size(2000, 4 * GI))  # though the late event showed just that


def test_the_buffer_returns_if_leadership_ends_before_a_permit_is_written():
    _, ledger = core_and_ledger(host(), runner("v", on="a"), started=False)
    grants.decide(ledger, ledger.accounts["v"], asking(3000, 3000))
    ledger.forget_decisions()
    assert ledger.totals("a").reserved.cpu == 4000


def test_a_vms_old_pod_neither_stops_its_growth_nor_undoes_its_shrinking():
    old = runner("old", of="v", on="a")
    core, ledger = core_and_ledger(host(), version(1, {}), old)
    grants.decide(ledger, ledger.accounts["old"], asking(4000))
    old["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    see(core, old, runner("v", on="a"))
    assert grants.decide(ledger, ledger.accounts["v"], asking(2000))[0].cpu == 2000
    assert '"vCPUs":2' in str(grants.unrecorded(ledger, ("default", "v")))
