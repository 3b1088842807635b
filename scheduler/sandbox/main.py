"""`berth sandbox`: starts a cluster of its own, fills it, serves the page, and takes everything down again."""

import asyncio
import signal
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager, suppress
from pathlib import Path

from aiohttp import web

from scheduler.config.schema import Configuration
from scheduler.kube.client import Client
from scheduler.kube.credentials import Target
from scheduler.live.endpoints import probes
from scheduler.live.listener import listening
from scheduler.live.process import StoppedError, run_until_stopped, stop_requested
from scheduler.model.errors import BerthError, FieldError, InputError
from scheduler.offline.defaults import Manifest
from scheduler.offline.found import in_files
from scheduler.registry import Registry
from scheduler.sandbox import mirroring, page, recording, simulator_api
from scheduler.sandbox.configuration import first_configuration, for_copied_cluster, for_sandbox
from scheduler.sandbox.control_plane import ControlPlane, control_plane
from scheduler.sandbox.guard import guard
from scheduler.sandbox.parts import Sandbox
from scheduler.sandbox.settings import Settings
from scheduler.sandbox.source import ReadOnlyClient, Source

_DEFAULT_NODES = 6
_MAX_BODY_BYTES = 2**30
_OUR_KUBECONFIG = b'"current-context":"berth"'

Say = Callable[[str], None]


def run(
    settings: Settings,
    config: Configuration | None,
    registry: Registry,
    ready: Callable[[str, Path], None],
    complain: Say,
) -> None:
    """Everything that the user can have got wrong is checked before anything is started."""
    manifests = _manifests(settings.paths, complain)
    happenings = list(recording.read(settings.recording)) if settings.mode == "replay" else []
    source = ReadOnlyClient(settings.source) if settings.mode in ("import", "sync") else None
    brings_nodes = settings.mode or any(each["kind"] == "Node" for each in manifests)
    node_count = (0 if brings_nodes else _DEFAULT_NODES) if settings.node_count is None else settings.node_count
    is_a_copy = bool(settings.mode) or any("uid" in each["metadata"] for each in manifests)
    port = _free_port(settings.port)

    async def fill(sandbox: Sandbox, stack: AsyncExitStack, tasks: asyncio.TaskGroup) -> None:
        await sandbox.start(node_count)
        problems = []
        with sandbox.loader.holding():
            if source:
                feed = Source(await stack.enter_async_context(source), tasks)
                problems += await mirroring.import_once(sandbox, feed, settings.selector)
                if settings.mode == "sync":
                    tasks.create_task(mirroring.follow(sandbox, feed, complain))
                else:
                    feed.stop()
            problems += await sandbox.loader.load(manifests)
        for problem in problems:
            complain(problem)
        await mirroring.replay(sandbox, happenings)

    async def serve(plane: ControlPlane, kubeconfig: Path) -> None:
        async with (
            Client(Target(str(plane.kubeconfig))) as client,
            asyncio.TaskGroup() as tasks,
            AsyncExitStack() as stack,
        ):
            sandbox = Sandbox(
                client,
                tasks,
                first_configuration(config, registry),
                registry,
                annotates=settings.annotates,
                adapt=for_copied_cluster if is_a_copy else for_sandbox,
            )
            await stack.enter_async_context(aclosing(sandbox.service.consulter))
            tasks.create_task(_end_on(stop_requested(), plane))
            await fill(sandbox, stack, tasks)
            app = web.Application(client_max_size=_MAX_BODY_BYTES)
            guard(app, settings.allowed_origins)
            metrics = probes(sandbox.service.metrics.registry, lambda: sandbox.service.ready)
            app.add_routes([*simulator_api.routes(sandbox), *page.routes(sandbox), *metrics])
            runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
            await stack.enter_async_context(listening(runner, "127.0.0.1", port, "--port"))
            ready(f"http://127.0.0.1:{port}", kubeconfig)
            await asyncio.Future()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _kubeconfig_in(settings.folder) as copy, control_plane(controllers=True) as plane:
        if copy:
            with tempfile.NamedTemporaryFile(dir=copy.parent, delete=False) as whole:  # private, and never half there
                whole.write(plane.kubeconfig.read_bytes())
            Path(whole.name).replace(copy)
        run_until_stopped(serve(plane, copy or plane.kubeconfig))


async def _end_on(stop: asyncio.Event, plane: ControlPlane) -> None:
    while not stop.is_set():
        plane.check_alive()
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), 1)
    raise StoppedError


def _manifests(paths: list[str], complain: Say) -> list[Manifest]:
    problems, manifests = list[str](), list[Manifest]()
    for found in in_files(paths, problems):
        try:
            manifests.append(found.manifest())
        except FieldError as error:
            problems.append(f"{found.where}: {found.kind} {found.identity.name}: {error}")
    for problem in problems:
        complain(problem)
    return manifests


def _free_port(port: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise BerthError(
            f"cannot listen on port {port}: it is taken or reserved; choose another with --port"
        ) from error


@contextmanager
def _kubeconfig_in(folder: str | None) -> Iterator[Path | None]:
    if folder is None:
        yield None
        return
    path = Path(folder).absolute() / "kubeconfig"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.stat().st_size and _OUR_KUBECONFIG not in path.read_bytes():
            raise InputError(f"{path} exists, and is not a sandbox's; choose another --dir")
        path.unlink(missing_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; choose another --dir") from None
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)
