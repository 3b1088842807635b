"""Which VMs should leave a node that is over its watermark."""

from collections.abc import Callable, Iterator

from scheduler.autoscale.accounts import Account
from scheduler.autoscale.ledger import Ledger
from scheduler.autoscale.sizes import Size, each


def may_move(ledger: Ledger, account: Account) -> bool:
    runner, pod = account.runner, account.pod
    opted_in = runner and runner.spec and (runner.auto_migrates or runner.always_migrates) and not runner.role
    return bool(opted_in) and ledger.is_ours(pod) and not (pod.terminating or account.vm_deleted)


def candidates(ledger: Ledger, node_name: str) -> list[Account]:
    """The oldest first."""
    movable = [account for account in ledger.on_node(node_name) if may_move(ledger, account) and not account.chosen]
    return sorted(movable, key=lambda account: (account.pod.created, account.pod.key))


def choose(ledger: Ledger, node_name: str, is_ready: Callable[[Account], bool]) -> Iterator[Account]:
    """Each counts as migrating at once."""
    size = ledger.size_of(node_name)
    watermark = ledger.settings.watermark(node_name, size)

    def exceeds(amount: Size) -> bool:
        return amount.cpu > watermark.cpu or amount.mem > watermark.mem

    def is_over() -> bool:
        totals = ledger.totals(node_name)
        return exceeds(
            each(lambda all_, guess, leaving: all_ - guess - leaving, totals.reserved, totals.buffer, totals.migrating)
        )

    for account in candidates(ledger, node_name) if any(size) and is_over() else ():
        # One that is over the watermark by itself would only move the problem.
        if is_ready(account) and not exceeds(account.held()):
            account.chosen = True
            ledger.book(account)
            yield account
            if not is_over():
                return
