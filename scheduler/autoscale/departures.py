"""Which VMs should leave a node that is over its watermark."""

from collections.abc import Callable, Iterator

from scheduler.autoscale.accounts import Account
from scheduler.autoscale.ledger import Ledger
from scheduler.autoscale.sizes import ZERO, Size, each


def may_move(ledger: Ledger, account: Account) -> bool:
    runner, pod = account.runner, account.pod
    opted_in = runner and runner.spec and (runner.auto_migrates or runner.always_migrates) and not runner.role
    return bool(opted_in) and ledger.is_ours(pod) and account.vm is not None and not pod.terminating


def candidates(ledger: Ledger, node_name: str) -> list[Account]:
    """The oldest first."""
    movable = [account for account in ledger.on_node(node_name) if may_move(ledger, account) and not account.chosen]
    return sorted(movable, key=lambda account: (account.pod.created, account.pod.key))


def is_over(ledger: Ledger, node_name: str, staying: Size = ZERO) -> bool:
    """Guesses, and pods on their way out, do not count; but for the amount that is `staying` after all."""
    totals = ledger.totals(node_name)
    load = each(
        lambda all_, guess, leaving, own: all_ - guess - leaving + own,
        totals.reserved,
        totals.buffer,
        totals.migrating,
        staying,
    )
    if not _exceeds(ledger, node_name, load):
        return False
    for part in (ledger.part(account) for account in ledger.on_node(node_name) if account.pod.terminating):
        load = each(
            lambda total, own, guess, leaving: total - own + guess + leaving,
            load,
            part.reserved,
            part.buffer,
            part.migrating,
        )
    return _exceeds(ledger, node_name, load)


def choose(ledger: Ledger, node_name: str, is_ready: Callable[[Account], bool]) -> Iterator[Account]:
    """Each counts as migrating at once."""
    for account in candidates(ledger, node_name) if is_over(ledger, node_name) else ():
        # One that is over the watermark by itself would only move the problem.
        if is_ready(account) and not _exceeds(ledger, node_name, account.held()):
            account.chosen, account.may_reconsider = True, False
            ledger.book(account)
            yield account
            if not is_over(ledger, node_name):
                return


def _exceeds(ledger: Ledger, node_name: str, amount: Size) -> bool:
    """A node that is gone has a watermark of nothing, so each of its VMs is too large to move."""
    watermark = ledger.settings.watermark(node_name, ledger.size_of(node_name))
    return amount.cpu > watermark.cpu or amount.mem > watermark.mem
