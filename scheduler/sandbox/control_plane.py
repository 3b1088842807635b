"""etcd and kube-apiserver on free loopback ports, with their own keys and token. It never reads your kubeconfig."""

import asyncio
import secrets
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from msgspec import json

from scheduler.kube.client import Client
from scheduler.kube.credentials import Target
from scheduler.kubelet.certificates import write_key, write_loopback_certificate
from scheduler.model.calls import ApiError
from scheduler.model.errors import BerthError
from scheduler.model.kinds import kind_of
from scheduler.sandbox import binaries
from scheduler.sandbox.processes import free_ports, running, wait_for

Manifest = dict[str, Any]

# These would refuse a pod whose account was not copied with it, and keep every deleted claim.
_ADMISSION_OFF = "ServiceAccount,StorageObjectInUseProtection"
# Those that guard storage, which no kubelet here mounts, and one that only writes to every node.
_CONTROLLERS_OFF = (
    "persistentvolumeclaim-protection",
    "persistentvolume-protection",
    "persistentvolume-attach-detach",
    "ttl",
)
HEARTBEAT_SECONDS = 60  # of a node, where controllers run: at the usual 10, a thousand would cost a third of a core
GRACE_SECONDS = 5 * HEARTBEAT_SECONDS


class ControlPlane:
    def __init__(self, folder: Path, port: int, etcd_port: int) -> None:
        self.folder = folder
        self.port, self.etcd_port = port, etcd_port
        self.server = f"https://127.0.0.1:{port}"
        self.token = secrets.token_urlsafe()
        self.ca_file = folder / "server.crt"
        write_loopback_certificate(self.ca_file, folder / "server.key")
        self.kubeconfig = self.write_kubeconfig("kubeconfig", self.token)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._launchers: dict[str, Callable[[], subprocess.Popen[bytes]]] = {}
        self._loop = asyncio.Runner()
        self._client = Client(Target(str(self.kubeconfig)))

    def close(self) -> None:
        self._loop.run(self._client.__aexit__())
        self._loop.close()

    def start(self, name: str, launch: Callable[[], subprocess.Popen[bytes]]) -> None:
        self._launchers[name], self.processes[name] = launch, launch()

    def restart(self, name: str) -> None:
        """Kills a process and starts it again, without waiting for it to answer."""
        self.processes[name].kill()
        self.processes[name].wait()
        self.processes[name] = self._launchers[name]()

    def write_kubeconfig(self, name: str, token: str, namespace: str = "default", server: str = "") -> Path:
        cluster = {"server": server or self.server, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "berth",
            "contexts": [{"name": "berth", "context": {"cluster": "berth", "user": "berth", "namespace": namespace}}],
            "clusters": [{"name": "berth", "cluster": cluster}],
            "users": [{"name": "berth", "user": {"token": token}}],
        }
        (self.folder / name).write_bytes(json.encode(config))
        return self.folder / name

    def request(self, method: str, path: str, body: object = None) -> Any:
        """As the administrator. Raises `ApiError`."""
        return self._loop.run(self._client.decoded(object, method, path, body))

    def create(self, manifests: Iterable[Manifest], connections: int = 1) -> None:
        """Objects of the kinds that scheduling reads. With one connection, they are created in order."""
        waiting = iter(manifests)

        async def send() -> None:
            for manifest in waiting:
                await self._client.request("POST", _collection(manifest), manifest)

        async def send_all() -> None:
            await asyncio.gather(*(send() for _ in range(connections)))

        self._loop.run(send_all())

    def answers(self, *paths: str) -> bool:
        self.check_alive()
        try:
            for path in paths:
                self._loop.run(self._client.request("GET", path))
        except ApiError:
            return False
        return True

    def check_alive(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                last_words = (self.folder / f"{name}.log").read_text(errors="replace").strip().rpartition("\n")[2]
                raise BerthError(f"{name} has stopped: {last_words}")


def _collection(manifest: Manifest) -> str:
    kind = kind_of(manifest["kind"], manifest.get("apiVersion", ""))
    assert kind
    return kind.path_in(manifest["metadata"].get("namespace", "default"))


@contextmanager
def control_plane(*api_server_flags: str, controllers: bool = False) -> Iterator[ControlPlane]:
    """With `controllers`, kube-controller-manager runs too, and nodes need a kubelet."""
    etcd, api_server = binaries.find("etcd"), binaries.find("kube-apiserver")
    manager = binaries.find("kube-controller-manager") if controllers else None
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="berth-")))
        client_port, peer_port, port = free_ports(3)
        plane = ControlPlane(folder, port, client_port)
        stack.callback(plane.close)
        write_key(folder / "accounts.key")
        (folder / "tokens.csv").write_text(f"{plane.token},admin,admin,system:masters\n")

        store, peer = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
        # A sandbox's copied pods have no security context. Without controllers, nothing would lift the taint.
        also_off = "PodSecurity" if controllers else "TaintNodesByCondition"
        commands: dict[str, list[str | Path]] = {
            "etcd": [
                etcd,
                f"--data-dir={folder / 'etcd'}",
                f"--listen-client-urls={store}",
                f"--advertise-client-urls={store}",
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster=default={peer}",
                "--quota-backend-bytes=8589934592",
                "--unsafe-no-fsync",  # the data is thrown away
            ],
            "kube-apiserver": [
                api_server,
                f"--etcd-servers={store}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",  # it would refuse a loopback address
                f"--secure-port={port}",
                f"--tls-cert-file={plane.ca_file}",
                f"--tls-private-key-file={folder / 'server.key'}",
                f"--token-auth-file={folder / 'tokens.csv'}",
                "--authorization-mode=RBAC",
                "--delete-collection-workers=16",
                "--service-account-issuer=https://kubernetes.default.svc",
                f"--service-account-key-file={folder / 'accounts.key'}",
                f"--service-account-signing-key-file={folder / 'accounts.key'}",
                "--service-cluster-ip-range=10.96.0.0/16",
                f"--disable-admission-plugins={_ADMISSION_OFF},{also_off}",
                *api_server_flags,
            ],
        }

        def start(name: str, line: list[str | Path]) -> None:
            plane.start(name, lambda: stack.enter_context(running(line, folder / f"{name}.log")))

        for name, line in commands.items():
            start(name, line)
        wait_for(lambda: plane.answers("/readyz", "/api/v1/namespaces/default"), "the API server to start")
        if manager:
            start(manager.name, [manager, *_controller_flags(plane)])
            wait_for(lambda: plane.answers("/api/v1/namespaces/default/serviceaccounts/default"), "the controllers")
        yield plane


def _controller_flags(plane: ControlPlane) -> list[str]:
    return [
        f"--kubeconfig={plane.kubeconfig}",
        f"--root-ca-file={plane.ca_file}",
        f"--service-account-private-key-file={plane.folder / 'accounts.key'}",
        f"--controllers=*,{','.join(f'-{name}-controller' for name in _CONTROLLERS_OFF)}",
        f"--node-monitor-grace-period={GRACE_SECONDS}s",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=1000",
        "--kube-api-burst=1000",
    ]
