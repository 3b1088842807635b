"""The `berth` command."""

import atexit
import gc
import io
import os
import re
import sys
from typing import Annotated

import typer

from scheduler.cli.kubelet import kubelet
from scheduler.cli.options import (
    FILES,
    Config,
    Context,
    Format,
    Kubeconfig,
    LogLevel,
    Namespace,
    NeonConfig,
    Output,
    Plugins,
    plain_errors,
)
from scheduler.cli.sandbox import record, sandbox
from scheduler.version import __version__

app = typer.Typer(
    help="A second scheduler for Kubernetes.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # plain help starts in half the time, and a usage error stays on one line
    pretty_exceptions_enable=False,  # those would print local variables, and so tokens
    context_settings={"help_option_names": ["-h", "--help"]},
)
config_app = typer.Typer(help="Check or print a configuration.", no_args_is_help=True)
app.add_typer(config_app, name="config")


def _address(text: str, flag: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16):
        raise typer.BadParameter("use HOST:PORT, such as 127.0.0.1:10251", param_hint=flag)
    return host.strip("[]"), int(port)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"berth {__version__}")
        raise typer.Exit


@app.callback()
def _top_level(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show it and exit.")
    ] = False,
) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name need not be writable in the terminal's encoding


@app.command()
def run(
    config: Config = None,
    plugins: Plugins = None,
    neon_config: NeonConfig = None,
    config_map: Annotated[
        str | None, typer.Option(metavar="NS/NAME", help="Take the configuration from this ConfigMap, and follow it.")
    ] = None,
    node_selector: Annotated[
        str | None, typer.Option(metavar="SELECTOR", help="Place pods only on the nodes with these labels.")
    ] = None,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="For /metrics and the probes.")] = "127.0.0.1:10251",
    agent_listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For Neon's agents, if AutoscaleEnforcer is enabled.")
    ] = "127.0.0.1:10299",
    log_level: LogLevel = LogLevel.info,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Schedule the pods that name one of our profiles."""
    addresses = _address(listen, "--listen"), _address(agent_listen, "--agent-listen")
    if config_map is not None and not re.fullmatch(r"([a-z0-9-]+/)?[a-z0-9.-]+", config_map):
        raise typer.BadParameter("use NAMESPACE/NAME, such as berth/berth", param_hint="--config-map")

    from scheduler.cli.commands import Rules
    from scheduler.config.pool import parse_pool
    from scheduler.kube.credentials import Target
    from scheduler.live import logs
    from scheduler.live import main as live

    logs.configure(log_level.value)
    with plain_errors():
        rules = Rules(config, plugins, neon_config)
        options = live.Options(
            target=Target(kubeconfig, context, namespace),
            config=rules.read(config) if config else None,
            config_map=config_map.rpartition("/")[::2] if config_map else None,
            listen=addresses[0],
            agent_listen=addresses[1],
            pool=[] if node_selector is None else parse_pool(node_selector),
        )
        live.run(options, rules.registry)


@app.command()
def explain(
    pods: Annotated[list[str], typer.Argument(metavar="POD", help="A name, or NAMESPACE/NAME.")],
    files: Annotated[list[str] | None, FILES] = None,
    config: Config = None,
    plugins: Plugins = None,
    neon_config: NeonConfig = None,
    output: Format = Output.text,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Say where each pod fits, and why not elsewhere.

    Each pod is judged alone, against the live cluster or against the files. This only reads.
    """
    from scheduler.cli import commands

    with plain_errors():
        rules = commands.Rules(config, plugins, neon_config)
        if files:
            status = commands.explain_files(pods, files, namespace or "default", rules, output is Output.json)
        else:
            status = commands.explain_live(pods, (kubeconfig, context, namespace), rules, output is Output.json)
    raise typer.Exit(status)


@app.command()
def simulate(
    files: Annotated[list[str] | None, FILES] = None,
    live: Annotated[bool, typer.Option("--live", help="Start from a copy of the cluster.")] = False,
    config: Config = None,
    compare: Annotated[
        str | None, typer.Option(metavar="CONFIG", help="Show a second configuration beside the first.")
    ] = None,
    plugins: Plugins = None,
    neon_config: NeonConfig = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with status 1 if a pod stays pending or a plugin fails.")
    ] = False,
    output: Format = Output.text,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Place the pending pods, and those that workloads would make.

    They go by priority, and then in the order of the files. This only reads.
    """
    if not (files or live):
        raise typer.BadParameter("give files, --live, or both", param_hint="--filename")

    from scheduler.cli.commands import Rules
    from scheduler.cli.what_if import Question, what_if

    with plain_errors():
        question = Question(files or [], live, compare, check, output is Output.json)
        status = what_if(question, (kubeconfig, context, namespace), Rules(config, plugins, neon_config))
    raise typer.Exit(status)


@app.command()
def snapshot(
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Save what scheduling reads, in every namespace.

    It leaves out environment values, commands, arguments and last-applied annotations. This only reads.
    """
    from scheduler.cli.what_if import save_snapshot

    with plain_errors():
        save_snapshot(output, (kubeconfig, context, namespace))


app.command()(sandbox)
app.command()(record)
app.command()(kubelet)


@config_app.command("check")
def config_check(
    file: Annotated[str, typer.Argument(metavar="FILE")], plugins: Plugins = None, neon_config: NeonConfig = None
) -> None:
    """Validate a configuration."""
    from scheduler.cli import commands

    with plain_errors():
        commands.check_configuration(commands.Rules(file, plugins, neon_config))


@config_app.command("default")
def config_default(config: Config = None, plugins: Plugins = None, neon_config: NeonConfig = None) -> None:
    """Print the configuration with every default written in."""
    from scheduler.cli import commands

    with plain_errors():
        commands.print_configuration(commands.Rules(config, plugins, neon_config))


def main() -> None:
    # Our objects form almost no cycles, and the default threshold would scan the growing cache over and over.
    gc.set_threshold(50_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or importing NumPy starts a spinning thread for each core
    atexit.register(gc.freeze)  # collecting at exit only delays a short command
    app()
