import json
import subprocess
import sys

from scheduler.testing import node, pod
from tests.support.cli import ROOT, berth, enabling, plugin_file, save
from tests.support.tables import cases

PICKY = """
class Picky(NodePlugin):
    class Args(PluginArgs):
        node_name: str = "b"

    def filter(self, pod, node):
        print("plugins may print")
        return None if node.name == self.args.node_name else "not that one"
"""


def simulate(folder, *arguments, config=None):
    cluster = save(folder / "cluster.json", [node("a"), node("b"), node("c"), pod("p")])
    given = ["--config", save(folder / "config.json", config)] if config else []
    return berth("simulate", "-f", cluster, "-o", "json", *given, *arguments)


def chosen(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)["pods"][0]["node"]


def test_a_file_is_loaded_and_its_plugin_gets_validated_args(tmp_path):
    flag = "--plugin", plugin_file(tmp_path, PICKY, "random.py")
    assert chosen(simulate(tmp_path, *flag, *flag, config=enabling("Picky", nodeName="c"))) == "c"
    assert 'nodeNam: unknown key; did you mean "nodeName"' in (
        simulate(tmp_path, *flag, config=enabling("Picky", nodeNam="c")).stderr
    )
    assert "args.nodeName: expected `str`" in simulate(tmp_path, *flag, config=enabling("Picky", nodeName=3)).stderr
    assert "Picky has no effect, since no profile enables it" in simulate(tmp_path, *flag).stderr


def test_a_folder_may_hold_helpers_and_tests(tmp_path):
    (tmp_path / "picky_names.py").write_text("WANTED = 'c'\n")
    (tmp_path / "test_rule.py").write_text("raise SystemExit")
    plugin_file(tmp_path, "from picky_names import WANTED\n" + PICKY.replace('"b"', "WANTED"))
    assert chosen(simulate(tmp_path, "--plugin", tmp_path, config=enabling("Picky"))) == "c"


def test_an_installed_package_is_imported_only_if_a_profile_names_its_plugin(tmp_path, monkeypatch):
    plugin_file(tmp_path, PICKY, "acme_rules.py")
    (info := tmp_path / "acme_rules-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-rules\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[berth.plugins]\nPicky = acme_rules:Picky\nLost = acme_gone:Lost\n")
    monkeypatch.syspath_prepend(tmp_path)

    assert "unknown plugin 'acme_rules:Picky'" in simulate(tmp_path, config=enabling("acme_rules:Picky")).stderr
    assert "acme_rules" not in sys.modules
    assert chosen(simulate(tmp_path, config=enabling("Picky"))) == "b"
    assert "cannot load acme_gone:Lost: ModuleNotFoundError" in simulate(tmp_path, config=enabling("Lost")).stderr


RULE = "class Rule(NodePlugin):\n    def score(self, pod, node): return 1\n"


@cases(
    ("source", "error"),
    {
        "a syntax error": ("x = 1\nclass Rule(NodePlugin)", "rule.py:3: SyntaxError"),
        "a missing library": ("\nx = 1\nimport no_such_thing", "rule.py:3: ModuleNotFoundError"),
        "an error in a call": ("def f():\n    1 / 0\nf()", "rule.py:3: ZeroDivisionError"),
        "an exit": ("raise SystemExit(0)", "rule.py:2: SystemExit"),
        "no plugin": (RULE.replace("score", "scroe"), "defines no plugin"),
        "a missing parameter": (RULE.replace("self, ", ""), "rule.py:2: plugin Rule: score must be defined as"),
        "async": (RULE.replace("def", "async def"), "score cannot be async"),
        "not async": ("class Rule(Plugin):\n    def bind(self, api, pod, name): ...", "bind must be async"),
        "a wrong direction": (RULE + "    better = 'low'", 'better must be "higher" or "lower"'),
        "plain Args": (RULE + "    class Args: ...", "Args must be a subclass of PluginArgs"),
        "a built-in name": (RULE.replace("Rule", "NodePorts"), "berth already has a plugin named NodePorts"),
        "a failing constructor": (RULE + "    def __init__(self, args): {}[1]", "KeyError: 1 (rule.py:4)"),
        "a constructor without args": (RULE + "    def __init__(self): ...", "__init__(self, args)"),
        "a point that NodePlugin lacks": (RULE + "    def permit(self, pod, name): ...", "a NodePlugin has no permit"),
        "better on a Plugin": (RULE.replace("NodePlugin", "Plugin") + "    better = 'lower'", "better is for a Node"),
        "a list of changes": (RULE.replace("NodePlugin", "Plugin") + "    wakes_on = [On.NodeAdd]", "joined by |"),
        "an arg that YAML lacks": (RULE + "    class Args(PluginArgs):\n        x: range = range(1)", "only what YAML"),
        "no interval": (RULE + "    refresh_seconds = 0", "refresh_seconds must be a number above 0"),
    },
)
def test_a_file_that_cannot_work_stops_the_start(tmp_path, source, error):
    config = save(tmp_path / "config.json", enabling("Rule"))
    result = berth("run", "--config", config, "--plugin", plugin_file(tmp_path, source))
    assert (result.exit_code, error in result.stderr) == (2, True), result.stderr


def test_a_misspelt_member_is_pointed_out_and_check_fails_with_a_plugin(tmp_path):
    source = RULE.replace("return 1", "return 'x'") + "    refresh_interval = 1\n    def filters(self, pod, node): ..."
    result = simulate(tmp_path, "--check", "--plugin", plugin_file(tmp_path, source), config=enabling("Rule"))
    assert 'does not use filters; did you mean "filter"?' in result.stderr
    assert 'does not use refresh_interval; did you mean "refresh_seconds"?' in result.stderr
    assert result.exit_code == 1


def test_simulate_says_what_a_pod_waits_for_at_permit(tmp_path):
    flag = "--plugin", plugin_file(tmp_path, "class Rule(Plugin):\n    def permit(self, pod, name): return Wait(9)")
    assert "waits for the permit of Rule" in simulate(tmp_path, *flag, config=enabling("Rule")).stdout


def test_offline_commands_refresh_once_and_report_failures(tmp_path):
    source = """
    class Rule(NodePlugin):
        async def refresh(self):
            return open(__file__ + ".txt").read()

        def score(self, pod, node):
            return 100 * (node.name == self.data)
    """
    flag = "--plugin", plugin_file(tmp_path, source)
    errors = simulate(tmp_path, *flag, config=enabling("Rule")).stderr
    assert 'running Refresh plugin "Rule": FileNotFoundError' in errors
    assert 'Rule failed 1 time; first, running Score plugin "Rule": its refresh() has not yet succeeded' in errors
    (tmp_path / "rule.py.txt").write_text("c")
    assert chosen(simulate(tmp_path, *flag, config=enabling("Rule"))) == "c"


def test_the_examples_pass_a_strict_type_check_through_the_public_names():
    command = [sys.executable, "-m", "mypy", "--strict", "examples/plugins", "examples/webhook"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
