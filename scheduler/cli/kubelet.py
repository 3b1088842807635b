"""`berth kubelet`."""

from collections.abc import Iterator
from ipaddress import ip_network
from typing import Annotated

import typer

from scheduler.cli.options import Context, Kubeconfig, LogLevel, plain_errors
from scheduler.cli.text import show
from scheduler.model.errors import FieldError, InputError

Duration = Annotated[str, typer.Option(metavar="DURATION")]
Port = Annotated[int, typer.Option(min=0, max=65535, metavar="PORT", help="0 turns it off.")]
Percent = Annotated[int, typer.Option(min=0, max=100, metavar="PERCENT")]
Quantity = Annotated[str, typer.Option(metavar="QUANTITY")]
Pairs = Annotated[str, typer.Option(metavar="KEY=VALUE,...")]
File = Annotated[str, typer.Option(metavar="FILE")]


def kubelet(
    hostname_override: Annotated[str, typer.Option(metavar="NAME", help="The node's name.")] = "hollow",
    count: Annotated[int, typer.Option(min=1, max=10_000, help="Run this many: NAME-0, NAME-1 and so on.")] = 1,
    cpu: Quantity = "4",
    memory: Quantity = "16Gi",
    resources: Pairs = "",
    max_pods: Annotated[int, typer.Option(min=0)] = 110,
    node_labels: Pairs = "",
    register_with_taints: Annotated[str, typer.Option(metavar="KEY=VALUE:EFFECT,...")] = "",
    register_node: bool = True,
    pod_cidr: Annotated[str, typer.Option(metavar="CIDR")] = "198.18.0.0/15",
    node_status_update_frequency: Duration = "10s",
    sync_frequency: Duration = "1m",
    allow_privileged: bool = True,
    host_network_sources: Annotated[str, typer.Option(metavar="api,file,http")] = "*",
    pod_manifest_path: Annotated[str, typer.Option(metavar="PATH", help="Static pods: a folder or a file.")] = "",
    manifest_url: Annotated[str, typer.Option(metavar="URL")] = "",
    file_check_frequency: Duration = "20s",
    http_check_frequency: Duration = "20s",
    standalone: Annotated[bool, typer.Option("--standalone", help="Use no API server.")] = False,
    runonce: Annotated[bool, typer.Option("--runonce", help="Start the static pods, report them, and exit.")] = False,
    registry_qps: Annotated[float, typer.Option(min=0)] = 5,
    registry_burst: Annotated[int, typer.Option(min=1)] = 10,
    disk_size: Quantity = "100Gi",
    image_size: Quantity = "200Mi",
    image_gc_high_threshold: Percent = 85,
    image_gc_low_threshold: Percent = 80,
    low_diskspace_threshold_mb: Annotated[int, typer.Option(min=0)] = 256,
    minimum_container_ttl_duration: Duration = "0s",
    maximum_dead_containers: int = -1,
    maximum_dead_containers_per_container: int = 1,
    address: Annotated[str, typer.Option(metavar="HOST")] = "127.0.0.1",
    healthz_bind_address: Annotated[str, typer.Option(metavar="HOST")] = "127.0.0.1",
    healthz_port: Port = 10248,
    read_only_port: Port = 10255,
    port: Port = 10250,
    tls_cert_file: File = "",
    tls_private_key_file: File = "",
    chaos_chance: Annotated[float, typer.Option(min=0, max=0.99, help="The share of API calls that fail.")] = 0,
    log_level: LogLevel = LogLevel.info,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Play nodes that admit pods and report them running, but run no container."""
    import asyncio

    from scheduler.kube.credentials import Target
    from scheduler.kubelet import endpoints, main
    from scheduler.kubelet.settings import SOURCES, Settings
    from scheduler.live import logs
    from scheduler.live.process import run_until_stopped
    from scheduler.model.duration import seconds
    from scheduler.model.requests import parse_resources
    from scheduler.model.rules import Taint

    def interval(text: str, flag: str) -> float:
        if not seconds(text, flag):
            raise FieldError(flag, "must be above 0")
        return seconds(text)

    logs.configure(log_level.value)
    with plain_errors():
        capacity = {"cpu": cpu, "memory": memory, "pods": str(max_pods), **dict(pairs(resources, "--resources"))}
        parse_resources(dict(capacity), "the node's size")
        sizes = parse_resources({"--disk-size": disk_size, "--image-size": image_size}, "")
        sources = SOURCES if host_network_sources == "*" else frozenset(filter(None, host_network_sources.split(",")))
        if sources - SOURCES:
            raise FieldError("--host-network-sources", "takes api, file and http")
        if image_gc_low_threshold > image_gc_high_threshold:
            raise FieldError("--image-gc-low-threshold", "must not be above --image-gc-high-threshold")
        if runonce and not (pod_manifest_path or manifest_url):
            raise InputError("--runonce needs --pod-manifest-path or --manifest-url")
        try:
            network = ip_network(pod_cidr)
        except ValueError as error:
            raise FieldError("--pod-cidr", str(error)) from None
        settings = Settings(
            names=tuple(f"{hostname_override}-{n}" for n in range(count)) if count > 1 else (hostname_override,),
            register_node=register_node,
            capacity=capacity,
            labels=dict(pairs(node_labels, "--node-labels")),
            taints=tuple(map(Taint.parse, filter(None, register_with_taints.split(",")))),
            pod_cidr=network,
            status_seconds=interval(node_status_update_frequency, "--node-status-update-frequency"),
            lease_seconds=seconds(node_status_update_frequency),
            sync_seconds=interval(sync_frequency, "--sync-frequency"),
            allow_privileged=allow_privileged,
            host_network_sources=sources,
            manifest_path=pod_manifest_path,
            manifest_url=manifest_url,
            file_check_seconds=interval(file_check_frequency, "--file-check-frequency"),
            http_check_seconds=interval(http_check_frequency, "--http-check-frequency"),
            registry_qps=registry_qps,
            registry_burst=registry_burst,
            disk_bytes=sizes["--disk-size"] // 1000,
            image_bytes=sizes["--image-size"] // 1000,
            image_gc_high_percent=image_gc_high_threshold,
            image_gc_low_percent=image_gc_low_threshold,
            low_disk_bytes=low_diskspace_threshold_mb * 2**20,
            minimum_container_ttl_seconds=seconds(minimum_container_ttl_duration, "--minimum-container-ttl-duration"),
            maximum_dead_containers=maximum_dead_containers,
            maximum_dead_per_container=maximum_dead_containers_per_container,
        )
        if runonce:
            lines, is_well = asyncio.run(main.run_once(settings))
            show(lines)
            raise typer.Exit(0 if is_well else 1)
        listeners = [
            main.Listener("--healthz-port", healthz_bind_address, healthz_port),
            main.Listener("--read-only-port", address, read_only_port),
            main.Listener(
                "--port", address, port, endpoints.tls_context(tls_cert_file, tls_private_key_file) if port else None
            ),
        ]
        run_until_stopped(
            main.serve(settings, None if standalone else Target(kubeconfig, context), chaos_chance, listeners)
        )


def pairs(text: str, flag: str) -> Iterator[tuple[str, str]]:
    for pair in filter(None, text.split(",")):
        key, equals, value = pair.partition("=")
        if not equals:
            raise FieldError(flag, f"{pair!r} is not KEY=VALUE")
        yield key.strip(), value.strip()
