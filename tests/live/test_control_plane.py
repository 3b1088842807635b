import os
import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.model.errors import BerthError
from scheduler.sandbox import binaries
from scheduler.sandbox.control_plane import control_plane
from scheduler.sandbox.processes import running, wait_for
from tests.support.cli import ROOT


def test_the_demo_places_its_pods_and_explains_the_last():
    shown = subprocess.check_output([sys.executable, ROOT / "examples/demo.py"], text=True)
    assert [line.split() for line in shown.splitlines() if line.startswith("<pending>")] == [["<pending>", "report"]]
    assert "needs 20 CPU; the closest node" in shown
    assert 'scheduler_schedule_attempts_total{profile="default-scheduler",result="scheduled"} 12' in shown


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a child with its parent")
def test_the_servers_end_even_if_their_starter_is_killed(tmp_path):
    program = "import time, scheduler.sandbox.control_plane as c\nwith c.control_plane(): time.sleep(60)"
    with running([sys.executable, "-c", program], tmp_path / "log", os.environ | {"TMPDIR": str(tmp_path)}) as starter:
        listing = Path(f"/proc/{starter.pid}/task/{starter.pid}/children")
        wait_for(lambda: len(listing.read_text().split()) == 2, "both servers")
        states = [Path(f"/proc/{pid}/stat") for pid in listing.read_text().split()]

    assert wait_for(lambda: all(not state.exists() or ") Z " in state.read_text() for state in states), "them to end")


def test_a_server_that_fails_to_start_is_quoted():
    with (
        pytest.raises(BerthError, match=r"kube-apiserver has stopped: .*no-such-flag"),
        control_plane("--no-such-flag"),
    ):
        pass


def test_kubebuilder_assets_come_first(tmp_path, monkeypatch):
    (tmp_path / "etcd").touch()
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    assert binaries.find("etcd") == tmp_path / "etcd"
    with pytest.raises(BerthError, match="has no kube-apiserver"):
        binaries.find("kube-apiserver")
