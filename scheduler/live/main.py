"""`berth run`: from its options to a running service, and from a signal to a clean exit."""

import asyncio
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, replace

from aiohttp import web

from scheduler.config.load import default_configuration, lease_hazard, parse_configuration
from scheduler.config.pool import Pool
from scheduler.config.profiles import Registry
from scheduler.config.schema import Configuration
from scheduler.kube.client import Client
from scheduler.kube.credentials import Target
from scheduler.kube.lease import LeaseSettings
from scheduler.live.endpoints import probes, runner_of
from scheduler.live.listener import SMALL_HEADS, listening
from scheduler.live.process import StoppedError, run_until_stopped, stop_requested
from scheduler.live.service import Service
from scheduler.model.duration import seconds
from scheduler.model.errors import InputError

_MOST_AGENTS = 8192  # there is one on each node


@dataclass(frozen=True)
class Options:
    target: Target
    config: Configuration | None
    config_map: tuple[str, str] | None  # an empty namespace means our own
    listen: tuple[str, int]
    agent_listen: tuple[str, int]
    pool: Pool


def run(options: Options, registry: Registry) -> None:
    run_until_stopped(_run(options, registry))


async def _run(options: Options, registry: Registry) -> None:
    config = options.config or default_configuration()
    target = replace(options.target, kubeconfig=options.target.kubeconfig or config.client_connection.kubeconfig)
    async with Client(target) as client, asyncio.TaskGroup() as tasks:
        own_namespace = target.namespace or client.credentials.home_namespace
        if options.config_map:
            from scheduler.live import config_map, reload  # kopf takes half a second to import

            namespace, name = options.config_map
            source = await config_map.ConfigMap(namespace or own_namespace, name).read(client)
            if source.data is not None or options.config is None:
                config = parse_configuration(source.content(), str(source), registry)

        stop = stop_requested()
        service = Service(client, config, registry, _lease(config, own_namespace), tasks, pool=options.pool)
        async with aclosing(service.consulter), AsyncExitStack() as servers:
            runner = runner_of(probes(service.metrics.registry, lambda: service.ready))
            await servers.enter_async_context(listening(runner, *options.listen, "--listen"))
            host, agent_port = options.agent_listen
            for setting, (port, handler) in service.autoscale.servers(agent_port).items() if service.autoscale else ():
                runner = web.ServerRunner(web.Server(handler, **SMALL_HEADS), shutdown_timeout=1)
                await servers.enter_async_context(listening(runner, host, port, setting, most_connections=_MOST_AGENTS))
            running = tasks.create_task(service.run())
            if options.config_map:
                tasks.create_task(reload.follow(service, source, target, registry))
            await stop.wait()
            await service.stop(running)
        raise StoppedError


def _lease(config: Configuration, own_namespace: str) -> LeaseSettings:
    election = config.leader_election
    namespace = election.resource_namespace or own_namespace
    if hazard := lease_hazard(config, namespace):
        raise InputError(hazard)
    durations = map(seconds, (election.lease_duration, election.renew_deadline, election.retry_period))
    return LeaseSettings(namespace, election.resource_name, *durations)
