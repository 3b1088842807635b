"""The options that several commands take, and how every command ends on a user's mistake."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Annotated

import typer

from scheduler.cli.text import complain
from scheduler.model.errors import BerthError, InputError


class Output(StrEnum):
    text = "text"
    json = "json"


class LogLevel(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


Kubeconfig = Annotated[
    str | None, typer.Option(metavar="FILE", help="Default: $KUBECONFIG, ~/.kube/config, then the pod's own account.")
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig context.")]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="The namespace of anything that names none.")
]
Config = Annotated[str | None, typer.Option(metavar="FILE", help="A KubeSchedulerConfiguration, in YAML or JSON.")]
Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin", metavar="FILE", envvar="BERTH_PLUGIN", help="A Python file of plugins, or a folder. Repeats."
    ),
]
NeonConfig = Annotated[
    str | None, typer.Option(metavar="FILE", help="Neon's configuration, for an AutoscaleEnforcer that has no args.")
]
Format = Annotated[Output, typer.Option("--output", "-o")]
FILES = typer.Option(
    "--filename", "-f", metavar="FILE", help="A manifest file, a folder, or - for standard input. Repeats."
)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except BerthError as error:
        complain(str(error))
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
