"""The docs' examples, run as written."""

import re
import shlex

import pytest

from tests.support.cli import ROOT, berth

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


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
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
