"""What a decision needs from outside the files: webhooks' answers, and one refresh of each plugin's data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from scheduler.core.actions import Consult
from scheduler.core.policy import Policy
from scheduler.framework.faults import PluginError
from scheduler.framework.remotes import Verdict, Veto

Ask = Callable[[Consult], Verdict | Veto | Exception]


def never_asked(question: Consult) -> Exception:
    return RuntimeError("webhooks are not called here")


def refresh_once(policy: Policy) -> Iterator[PluginError]:
    for _, plugin in policy.refreshing:
        import asyncio  # like aiohttp below, it would slow every other run

        from scheduler.custom.fetching import fetch

        try:
            plugin.take(fetch(plugin, asyncio.run))
        except PluginError as error:
            yield error


@contextmanager
def asking_webhooks(policy: Policy) -> Iterator[Ask]:
    if not policy.webhooks:
        yield never_asked
        return
    from asyncio import Runner

    import uvloop

    from scheduler.remote.consultant import Consultant
    from scheduler.remote.transport import RemoteError, Transport

    async def connect() -> Transport:
        return Transport()

    def ask(question: Consult) -> Verdict | Veto | Exception:
        try:
            return runner.run(Consultant(policy.webhooks[0].cluster, transport).answer(question))
        except RemoteError as error:
            return error

    with Runner(loop_factory=uvloop.new_event_loop) as runner:
        transport = runner.run(connect())
        try:
            transport.prepare((each.name, each.spec()) for each in policy.webhooks if not each.object_name)
            yield ask
        finally:
            runner.run(transport.aclose())
