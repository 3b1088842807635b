"""`berth sandbox` and `berth record`."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from scheduler.cli.options import FILES, Config, Context, Kubeconfig, LogLevel, Plugins, plain_errors
from scheduler.cli.text import complain, show
from scheduler.model.errors import InputError, the_extra


def sandbox(
    nodes: Annotated[
        int | None, typer.Option(min=0, max=10_000, help="Default: 6, or none if nodes come from elsewhere.")
    ] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="For the page and the API. Default: 1212.")] = None,
    folder: Annotated[str | None, typer.Option("--dir", metavar="DIR", help="Write DIR/kubeconfig.")] = None,
    files: Annotated[list[str] | None, FILES] = None,
    config: Config = None,
    plugins: Plugins = None,
    import_: Annotated[bool, typer.Option("--import", help="Start from a copy of your cluster.")] = False,
    selector: Annotated[
        str,
        typer.Option("--selector", "-l", metavar="KEY=VALUE,...", help="Import only the objects with these labels."),
    ] = "",
    sync: Annotated[bool, typer.Option("--sync", help="Copy your cluster, and follow its changes.")] = False,
    replay: Annotated[str, typer.Option(metavar="FILE", help="Play a file from `berth record`.")] = "",
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="A web page that may call the API. Repeats.")
    ] = None,
    results: Annotated[bool, typer.Option(help="Write each attempt's results onto its pod.")] = True,
    simulator_config: Annotated[
        str | None, typer.Option(metavar="FILE", help="kube-scheduler-simulator's SimulatorConfiguration.")
    ] = None,
    log_level: LogLevel = LogLevel.warning,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Run a real local cluster with hollow nodes, a web page, and kube-scheduler-simulator's API.

    Your own cluster is never written to, and is read only with --import or --sync.
    """
    from scheduler.cli.commands import Rules
    from scheduler.cli.kubelet import pairs
    from scheduler.kube.credentials import Target
    from scheduler.live import logs
    from scheduler.model.parse_rules import parse_selector
    from scheduler.model.selectors import Selector
    from scheduler.sandbox.settings import Settings, SimulatorConfiguration, read_simulator_configuration

    def ready(address: str, path: Path) -> None:
        show([f"The page is at {address}", "", f"  export KUBECONFIG={shlex.quote(str(path))}", "", "Ctrl-C stops it."])
        sys.stdout.flush()

    logs.configure(log_level.value)
    with plain_errors():
        if not find_spec("cryptography"):
            raise InputError(f"the sandbox needs {the_extra('sandbox')}")
        from scheduler.sandbox import main

        theirs = read_simulator_configuration(simulator_config) if simulator_config else SimulatorConfiguration()
        asked = {
            "import": import_ or theirs.external_import_enabled,
            "sync": sync or theirs.resource_sync_enabled,
            "replay": bool(replay) or theirs.replay_enabled,
        }
        modes: list[Any] = [mode for mode, is_on in asked.items() if is_on]
        if len(modes) > 1:
            raise InputError(f"{' and '.join(modes)} cannot be used together")
        if selector and modes != ["import"]:
            raise InputError("--selector needs --import")
        labels, given = Selector.of(dict(pairs(selector, "--selector"))), theirs.resource_import_label_selector
        settings = Settings(
            port=(theirs.port or 1212) if port is None else port,
            folder=folder,
            node_count=nodes,
            paths=files or [],
            allowed_origins=[
                origin.rstrip("/") for origin in (*(allow_origin or ()), *theirs.cors_allowed_origin_list)
            ],
            annotates=results,
            mode=modes[0] if modes else "",
            source=Target(kubeconfig or theirs.kube_config or None, context),
            selector=labels & parse_selector(given, "resourceImportLabelSelector")
            if given and asked["import"]
            else labels,
            recording=replay or theirs.record_file_path,
        )
        rules = Rules(config or theirs.kube_scheduler_config_path or None, plugins, None)
        main.run(
            settings, rules.read(rules.config_path) if rules.config_path else None, rules.registry, ready, complain
        )


def record(
    path: Annotated[str, typer.Option(metavar="FILE", help="It is overwritten.")],
    duration: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Default: until Ctrl-C.")] = 0,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Record a cluster's changes, for `berth sandbox --replay`. This only reads."""
    from scheduler.kube.credentials import Target
    from scheduler.live import logs
    from scheduler.live.process import run_until_stopped
    from scheduler.sandbox import recording

    logs.configure("warning")
    with plain_errors():
        run_until_stopped(recording.record(Target(kubeconfig, context), path, duration))
