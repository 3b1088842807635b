"""The docs' examples, run as written."""

import re
import shlex
import subprocess

import pytest
import yaml

from benchmarks import chart
from scheduler.sandbox import binaries
from tests.support.cli import BERTH, ROOT, berth, enabling, save
from tests.support.live import bound_node, scheduler, settled_condition

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    """The tutorial's steps build on each other, so it has a test of its own."""
    texts = [page.read_text() for page in PAGES if page.name != "tutorial.md"]
    return [block for text in texts for block in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)]


@pytest.mark.parametrize("block", blocks("console"), ids=lambda block: block.splitlines()[0])
def test_a_command_prints_what_the_docs_show(block, monkeypatch):
    monkeypatch.chdir(ROOT)
    command, _, shown = block.removeprefix("$ berth ").partition("\n")
    assert berth(*shlex.split(command)).stdout == shown


@pytest.mark.parametrize("block", blocks("yaml"), ids=lambda block: block.splitlines()[1])
def test_a_configuration_is_valid(block):
    assert berth("config", "check", "-", stdin=block).exit_code == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text(errors="ignore"))
        assert not anchor or anchor in [heading.lower().replace(" ", "-").replace("`", "") for heading in headings]


def test_the_chart_shows_every_row_of_the_table():
    drawn = chart.PAGE.with_suffix(".svg").read_text()
    assert drawn == chart.chart()
    assert drawn.count('stroke-width="14"') == len(re.findall(r"(?m)^\| `[a-z-]+`: ", chart.PAGE.read_text())) > 0


@pytest.mark.parametrize("block", blocks("python"), ids=lambda block: re.search(r"class (\w+)", block)[1])
def test_a_plugin_decides(block, tmp_path):
    (tmp_path / "rule.py").write_text(block)
    config = save(tmp_path / "config.json", enabling(re.search(r"class (\w+)", block)[1]))
    result = berth(
        "simulate", "-f", ROOT / "examples/priced.yaml", "--config", config, "--plugin", tmp_path / "rule.py"
    )
    assert "2 placed" in result.stdout
    assert " failed " not in result.stderr


def test_the_tutorial_goes_from_an_empty_file_to_a_live_binding(plane, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    ran = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL):
        first, _, rest = block.partition("\n")
        words = shlex.split(first.removeprefix("$ "))
        ran.append(language if words[0] == "#" else " ".join(words[:2]))
        if words[0] == "#":
            (tmp_path / words[1]).write_text(rest)
        elif language == "console":
            assert berth(*words[1:]).stdout == rest
        elif words[0] == "pytest":
            assert "1 passed" in subprocess.check_output([BERTH.with_name("pytest"), *words[1:]], text=True)
        elif words[0] == "helm":
            files = words[words.index("--set-file") :]
            rendered = subprocess.check_output(
                [binaries.find("helm"), "template", ROOT / "charts/berth", *files], text=True
            )
            assert "class Cheap" in rendered
        else:
            plane.create(yaml.safe_load_all((ROOT / "examples/priced.yaml").read_text()))
            with scheduler(plane, *words[2:]):
                assert bound_node(plane, "web") == "spot"
                assert "cost too much" in settled_condition(plane, "thrifty")["message"]

    assert ran[:5] == ["python", "python", "pytest test_cheap.py", "yaml", "berth simulate"]
    assert ran[-1] == "berth run"
    assert len((tmp_path / "cheap.py").read_text().splitlines()) < 20
