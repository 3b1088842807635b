import json
from fractions import Fraction

import pytest
import yaml

from scheduler.autoscale.settings import NeonArgs, settle
from scheduler.autoscale.sizes import Size
from scheduler.model import spelling
from tests.support.cli import berth, enabling, save
from tests.support.tables import cases

CURVE = {"minUsageScore": 0.5, "maxUsageScore": 0, "scorePeak": 0.8}
BOTH = {"schedulerName": "autoscale-scheduler", "startupEventHandlingTimeoutSeconds": 15}
OLD = BOTH | {
    "nodeConfig": {"cpu": {"watermark": 0.9}, "memory": {"watermark": 0.9}, **CURVE},
    "eventQueueWorkers": 64,
    "dumpState": {"port": 10298, "timeoutSeconds": 5},
    "migrationDeletionRetrySeconds": 5,
    "doMigration": True,
    "randomizeScores": True,
}
NEW = BOTH | {
    "watermark": 0.9,
    "scoring": CURVE | {"randomize": True},
    "reconcileWorkers": 16,
    "logSuccessiveFailuresThreshold": 10,
    "patchRetryWaitSeconds": 1,
    "k8sCRUDTimeoutSeconds": 1,
    "nodeMetricLabels": {},
    "ignoredNamespaces": [],
}


def settled(given):
    return settle(spelling.convert(spelling.respelled(given, NeonArgs), NeonArgs))


def check(folder, neon, as_file):
    config = save(folder / "config.json", enabling("AutoscaleEnforcer", **{} if as_file else neon))
    return berth("config", "default", "--config", config, "--neon-config", save(folder / "neon.json", neon))


@pytest.mark.parametrize("as_file", [False, True])
@cases("given", {"old": OLD, "new": NEW, "mixed": OLD | NEW | {"reconcileWorkers": 64}})
def test_either_generation_loads_and_is_printed_as_valid_args(tmp_path, given, as_file):
    result = check(tmp_path, given, as_file)
    assert (result.exit_code, "is not read" in result.stderr) == (0, not as_file)
    (entry,) = (each for each in yaml.safe_load(result.stdout)["profiles"][0]["pluginConfig"] if "Auto" in each["name"])
    settings = settled(entry["args"])
    assert (settings.watermarks, settings.randomize) == ((Fraction(9, 10),) * 2, True)
    assert (settings.min_usage_score, settings.max_usage_score, settings.score_peak) == (0.5, 0, 0.8)


@pytest.mark.parametrize("as_file", [False, True])
@cases(
    ("change", "error"),
    {
        "a watermark of 0": ({"watermark": 0}, "watermark: expected `float` > 0"),
        "a misspelling": ({"watermak": 1}, 'watermak: unknown key; did you mean "watermark"'),
        "two watermarks": (
            {"watermark": 0.8, "nodeConfig": {"cpu": {"watermark": 0.9}}},
            "watermark: disagrees with nodeConfig.cpu.watermark",
        ),
        "two answers": ({"randomizeScores": False}, "scoring.randomize: disagrees with randomizeScores"),
        "two cases": ({"Watermark": 0.9}, "watermark: is given twice"),
        "no name": ({"schedulerName": ""}, "schedulerName: expected"),
        "a label that is taken": ({"nodeMetricLabels": {"field": "x"}}, "nodeMetricLabels.field: is not a free name"),
    },
)
def test_a_bad_setting_is_named(tmp_path, change, error, as_file):
    result = check(tmp_path, NEW | change, as_file)
    assert result.exit_code == 2
    assert f"{'neon.json: ' if as_file else 'args.'}{error}" in result.stderr


def test_retired_keys_and_any_case(tmp_path):
    overrides = [{"Nodes": ["x"], "config": {"CPU": {"watermark": share, "system": 1}}} for share in (0.29, 0.5)]
    given = {"SCHEDULERNAME": "s", "nodeDefaults": {"memory": {"watermark": 0.7}}, "nodeOverrides": overrides}
    marks = [settled(given).watermark(name, Size(100, 100)) for name in "xy"]
    assert marks == [(29, 70), (90, 70)]
    notes = check(tmp_path, given | {"memBlockSize": "1Gi"}, as_file=True).stderr
    assert "serves s, so it will fail every pod of berth" in notes
    assert "retired key memBlockSize" in notes
    assert "retired key nodeOverrides[0].config.cpu.system" in notes


def test_a_missing_file_is_named():
    result = berth(
        "config", "check", "-", "--neon-config=/nonexistent", stdin=json.dumps(enabling("AutoscaleEnforcer"))
    )
    assert "/nonexistent: No such file or directory; give AutoscaleEnforcer args" in result.stderr
