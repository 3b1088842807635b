"""`explain` against decisions recorded from kube-scheduler 1.34.3."""

import json

import pytest

from tests.parity.decisions import comparable, ours
from tests.support.cli import ROOT, berth_json, save

RECORDINGS = sorted((ROOT.parent / "shared/data/parity").glob("case-*.json"))


@pytest.mark.skipif(not RECORDINGS, reason="the recordings are not in ../shared/data/parity")
@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_explain_equals_the_recording(path, tmp_path):
    case = json.loads(path.read_text())
    cluster, config = save(tmp_path / "cluster.json", case["items"]), save(tmp_path / "config.json", case["config"])

    decided = ours(berth_json("explain", *case["expected"], "-f", cluster, "--config", config))

    assert decided == {key: comparable(**expected) for key, expected in case["expected"].items()}
