"""Applies changes of the configuration's ConfigMap to the running scheduler."""

import asyncio
import time

import structlog

from scheduler.config.load import parse_configuration
from scheduler.config.profiles import Registry
from scheduler.kube.client import retry_delays
from scheduler.kube.credentials import Target
from scheduler.kube.events import Event, Subject
from scheduler.live.config_map import ConfigMap
from scheduler.live.service import Service
from scheduler.model.calls import ApiError
from scheduler.model.errors import BerthError

log = structlog.get_logger()


async def follow(service: Service, current: ConfigMap, target: Target, registry: Registry) -> None:
    at_start = service.config

    def announce(version: ConfigMap, event_type: str, reason: str, note: str) -> None:
        subject = Subject("ConfigMap", version.namespace, version.name, version.uid or current.uid)
        reporter = service.config.profiles[0].scheduler_name
        service.events.record(Event(subject, reporter, event_type, reason, "Reload", note, time.time_ns()))
        service.metrics.reloaded(accepted=event_type == "Normal")

    async for version in current.changes(target):
        if version.data == current.data:
            continue
        try:
            await _apply(service, version, registry)
        except BerthError as error:
            log.error("configuration_rejected", error=str(error))
            announce(version, "Warning", "InvalidConfiguration", f"Keeping the previous configuration: {error}")
        else:
            note = "The new configuration is in effect"
            # Moving to another Lease while the other replica holds the old one would make two leaders.
            if service.config.leader_election != at_start.leader_election:
                note += ", except for leaderElection, which is read only at the start"
            log.info("configuration_reloaded", note=note)
            announce(version, "Normal", "ConfigurationReloaded", note)
        current = version


async def _apply(service: Service, version: ConfigMap, registry: Registry) -> None:
    config = parse_configuration(version.content(), str(version), registry)
    for delay in retry_delays():
        try:
            return await service.reconfigure(config)
        except ApiError as error:
            if not error.passing:
                raise
            await asyncio.sleep(delay)
    return None
