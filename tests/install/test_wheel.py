import os
import subprocess
import sys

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
