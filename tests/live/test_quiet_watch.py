import asyncio
from unittest.mock import Mock

from scheduler.kube import connection
from scheduler.kube.client import Client
from scheduler.kube.credentials import Target
from scheduler.kube.informer import Informer
from scheduler.model.kinds import KINDS


def test_a_kind_that_never_changes_is_no_outage(plane, monkeypatch):
    monkeypatch.setattr(connection, "_SILENCE_SECONDS", 3)

    async def watch_thrice():
        async with Client(Target(str(plane.kubeconfig))) as client:
            informer = Informer(client, KINDS["CSIDriver"], Mock(), may_give_up=False)
            running = asyncio.create_task(informer.run())
            while informer.calls["Watch"] < 3:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            running.cancel()
            return informer.errors, informer.calls["List"]

    assert asyncio.run(watch_thrice()) == ({}, 1)
