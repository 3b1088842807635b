"""The whole ledger as JSON, in the shape of Neon's `dumpState`."""

import asyncio
import platform
from collections.abc import Callable, Mapping
from typing import Any

from aiohttp import web
from msgspec import Raw, json

from scheduler.autoscale import departures
from scheduler.autoscale.accounts import Account
from scheduler.autoscale.ledger import Key, Ledger
from scheduler.autoscale.sizes import ZERO, Size, each, written
from scheduler.cache.nodes import NodeTable
from scheduler.model.objects import Node
from scheduler.version import __version__


async def handle(
    ledger: Ledger,
    nodes: NodeTable,
    deletions: Callable[[], Mapping[Key, int]],
    stopped: Callable[[], bool],
    http: web.BaseRequest,
) -> web.Response:
    if http.method != "GET":
        return web.Response(status=405, text="must be GET", headers={"Allow": "GET"})
    assert ledger.settings.args.dump_state is not None
    try:
        async with asyncio.timeout(ledger.settings.args.dump_state.timeout_seconds):
            state = await _state(ledger, nodes)
    except TimeoutError:
        return web.Response(status=500, text="timed out while reading the state")
    state["ongoingMigrationDeletions"] = [{"key": _name(key), "value": n} for key, n in sorted(deletions().items())]
    build = {"gitInfo": f"berth {__version__}", "goVersion": f"python{platform.python_version()}"}
    body = json.encode({"stopped": stopped(), "buildInfo": build, "state": state})
    return web.Response(body=body, content_type="application/json")


async def _state(ledger: Ledger, nodes: NodeTable) -> dict[str, Any]:
    """Each node is as of one moment. Agents get their turn between nodes."""
    described, pods, largest = [], list[tuple[str, Raw]](), ZERO
    for name in sorted(nodes.row_of):
        if node := nodes.get(name):
            accounts = sorted(ledger.on_node(name), key=lambda account: account.pod.key)
            described.append(Raw(json.encode({"key": name, "value": _node(ledger, node, accounts)})))
            pods += [(account.pod.key, Raw(json.encode(_pointer(account)))) for account in accounts]
            largest = each(max, largest, ledger.size_of(name))
        await asyncio.sleep(0)
    cpu, mem = written(largest)
    return {
        "config": ledger.settings.args,
        "maxTotalReservableCPU": cpu,
        "maxTotalReservableMem": mem,
        "nodes": described,
        "pods": [pointer for _, pointer in sorted(pods, key=lambda pair: pair[0])],
    }


def _node(ledger: Ledger, node: Node, accounts: list[Account]) -> dict[str, Any]:
    totals, size, labels = ledger.totals(node.name), ledger.size_of(node.name), ledger.settings.metric_labels
    queue = departures.candidates(ledger, node.name)
    return {
        "obj": node.uid,
        "name": node.name,
        "nodeGroup": node.labels.get(labels["node_group"], ""),
        "availabilityZone": node.labels.get(labels["availability_zone"], ""),
        "mq": [_pointer(account) for account in queue],
        "pods": [{"key": _pod_name(one), "value": _pod(ledger, one, node, queue)} for one in accounts],
    } | _by_resource(
        total=size,
        watermark=ledger.settings.watermark(node.name, size),
        reserved=totals.reserved,
        buffer=totals.buffer,
        capacityPressure=totals.pressure,
        pressureAccountedFor=totals.migrating,
    )


def _pod(ledger: Ledger, account: Account, node: Node, queue: list[Account]) -> dict[str, Any]:
    part, runner, (least, most), vm = ledger.part(account), account.runner, account.limits(), None
    if runner:
        migration = runner.migration or (f"schedplugin-{account.pod.name}" if account.chosen else "")
        vm = {
            "Name": _name(runner.vm),
            "MemSlotSize": written(Size(0, runner.spec.slot_bytes if runner.spec else 0))[1],
            "Config": {
                "autoMigrationEnabled": runner.auto_migrates,
                "alwaysMigrate": runner.always_migrates,
                "scalingEnabled": runner.scales,
            },
            "Metrics": account.metrics,
            "MqIndex": queue.index(account) if account in queue else -1,
            "MigrationState": {"Name": _name((runner.vm[0], migration))} if migration else None,
        }
    amounts = _by_resource(
        reserved=part.reserved, buffer=part.buffer, capacityPressure=part.pressure, min=least, max=most
    )
    return {"obj": account.pod.uid, "name": _pod_name(account), "node": node.uid, "vm": vm} | amounts


def _by_resource(**sizes: Size) -> dict[str, Any]:
    pairs = {field: written(size) for field, size in sizes.items()}
    return {name: {field: pair[index] for field, pair in pairs.items()} for index, name in enumerate(Size._fields)}


def _pointer(account: Account) -> dict[str, Any]:
    return {"obj": account.pod.uid, "podName": _pod_name(account)}


def _pod_name(account: Account) -> dict[str, str]:
    return _name((account.pod.namespace, account.pod.name))


def _name(key: Key) -> dict[str, str]:
    return {"namespace": key[0], "name": key[1]}
