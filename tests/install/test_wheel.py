import os
import subprocess
import sys

import pytest

from scheduler.sandbox.processes import running
from scheduler.testing import node, pod
from tests.support.cli import ROOT
from tests.support.live import bound_node


def test_the_wheel_schedules_outside_the_checkout(plane, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    (wheel,), site = tmp_path.glob("*.whl"), tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel], check=True
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    where = [sys.executable, "-c", "import scheduler; print(scheduler.__file__)"]
    assert subprocess.check_output(where, cwd=tmp_path, env=environment, text=True).startswith(str(site))
    assert (site / "scheduler/sandbox/static/index.html").is_file()

    plane.create([node("a"), pod("p")])
    command = [site / "bin/berth", "run", "--listen=127.0.0.1:0", f"--kubeconfig={plane.kubeconfig}"]
    with running(command, tmp_path / "log", environment):
        assert bound_node(plane, "p") == "a"


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("cryptography", ["sandbox"], "sandbox"),
        ("rattler", ["sandbox", "--port=0"], "sandbox"),
        ("cryptography", ["kubelet", "--standalone", "--pod-manifest-path=examples"], "sandbox"),
        ("cel_expr_python", ["simulate", "-f", "examples/devices.yaml"], "devices"),
    ],
)
def test_a_missing_extra_is_named(module, arguments, extra, tmp_path):
    program = f"import sys; sys.modules[{module!r}] = None; from scheduler.cli.main import main; main()"
    environment = {"HOME": str(tmp_path)}  # with no control plane
    command = [sys.executable, "-c", program, *arguments]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=60, check=False)
    assert f"pip install '.[{extra}]'" in result.stdout + result.stderr
    assert "Traceback" not in result.stderr
