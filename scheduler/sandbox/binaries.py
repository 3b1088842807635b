"""The programs of a control plane and its tools: from `KUBEBUILDER_ASSETS`, or fetched once from conda-forge."""

import asyncio
import fcntl
import os
import sys
from pathlib import Path

from scheduler.model.errors import BerthError, the_extra

KUBERNETES_VERSION = os.environ.get("BERTH_KUBERNETES_VERSION", "1.34.3")

_SERVER = f"kubernetes-server =={KUBERNETES_VERSION}"
_PACKAGES = {
    "etcd": "etcd ==3.4.16",
    "kube-apiserver": _SERVER,
    "kube-scheduler": _SERVER,
    "kube-controller-manager": _SERVER,
    "kubectl": f"kubernetes-client =={KUBERNETES_VERSION}",
    "helm": "kubernetes-helm ==4.2.0",
    "prometheus": "prometheus ==2.34.0",
}


def find(program: str) -> Path:
    """Tools that `KUBEBUILDER_ASSETS` lacks are fetched; the control plane itself never is, if that is set."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        if (Path(assets) / program).is_file():
            return Path(assets) / program
        if program in ("etcd", "kube-apiserver"):
            raise BerthError(f"KUBEBUILDER_ASSETS ({assets}) has no {program}; add it, or unset the variable")
    package = _PACKAGES[program]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "berth"
    prefix = cache / package.replace(" ==", "-")
    complete = prefix / ".complete"
    if not complete.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                asyncio.run(_fetch(package, prefix))
                complete.touch()
    return prefix / "bin" / program


async def _fetch(package: str, prefix: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise BerthError(f"set KUBEBUILDER_ASSETS, or fetch a control plane with {the_extra('sandbox')}") from None

    print(f"Fetching {package.replace('==', '')} from conda-forge into {prefix}", file=sys.stderr)
    try:
        gateway = rattler.Gateway(cache_dir=prefix.parent / "index")
        records = await rattler.solve(
            ["conda-forge"], [package], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=True)
    except Exception as error:  # its exceptions share no base class
        raise BerthError(f"cannot fetch {package}: {error}; check the network, or set KUBEBUILDER_ASSETS") from None
