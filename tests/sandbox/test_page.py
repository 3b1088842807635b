import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from scheduler.testing import node, pod

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="Chromium is not on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture
def page(box):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        opened, faults = playwright.chromium.launch(executable_path=CHROMIUM, args=quiet).new_page(), []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("request", lambda request: request.url.startswith(box.url) or faults.append(request.url))
        opened.on("dialog", lambda dialog: dialog.accept())
        opened.goto(box.url)
        yield opened
    assert not faults


def apply(page, text):
    page.get_by_role("textbox", name="YAML").fill(text)
    page.keyboard.press("Control+Enter")


def test_create_a_pod_read_its_scores_change_the_configuration_and_reset(box, page):
    box.load(nodes=[node("big", cpu="16", zone="z"), node("small", cpu="2", zone="z"), node("off", unschedulable=True)])
    detail = page.get_by_role("complementary")

    def create(name):
        page.get_by_role("button", name="New").click()
        apply(
            page, page.get_by_role("textbox", name="YAML").input_value().replace("generateName: pod-", f"name: {name}")
        )
        expect(page.get_by_role("dialog")).to_be_hidden()
        page.get_by_role("searchbox").fill(name)
        page.locator("#found").get_by_role("button", name=name).click()

    create("first")
    expect(detail).to_contain_text("Running on big")
    expect(detail.locator("tr.chosen [role=img]")).to_have_attribute(
        "aria-label", "ImageLocality 0, NodeResourcesBalancedAllocation 98, NodeResourcesFit 94, TaintToleration 300"
    )
    expect(detail.locator(".reason")).to_contain_text("off")

    page.get_by_role("button", name="Configuration").click()
    packing = (
        "profiles:\n- pluginConfig:\n  - name: NodeResourcesFit\n    args: {scoringStrategy: {type: MostAllocated}}\n"
    )
    apply(page, packing.replace("MostAllocated", "MostAlocated"))
    expect(page.get_by_role("alert")).to_contain_text('did you mean "MostAllocated"')
    apply(page, packing + "  plugins: {score: {enabled: [{name: NodeResourcesFit, weight: 9}]}}\n")
    expect(page.get_by_role("dialog")).to_be_hidden()
    create("second")
    expect(detail).to_contain_text("Running on small")

    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#totals")).to_have_text("0 nodes · 0 pods placed · 0 pending")
    expect(page.get_by_role("status")).to_be_hidden()


def test_by_keyboard_edit_delete_export_and_import_and_messages_stay_text(box, page, tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    box.load(nodes=[node("a"), node("b")], pods=[pod("big", cpu="6"), pod("stray", schedulerName=markup)])
    detail = page.get_by_role("complementary")
    expect(page.locator("#pending")).to_contain_text(markup)
    expect(page.locator("#pending")).to_contain_text("2 Insufficient cpu")
    assert page.locator("img").count() == 0

    page.locator(".tile").first.focus()
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(detail.get_by_role("heading", level=2)).to_have_text("Nodeb")
    detail.get_by_role("button", name="Edit").press("Enter")
    apply(page, page.get_by_role("textbox", name="YAML").input_value().replace("cpu: '4'", "cpu: '8'"))
    detail.get_by_role("button", name="big").press("Enter")
    detail.get_by_role("combobox", name="Attempt").select_option(index=0)
    expect(detail.locator(".reason")).to_contain_text("Insufficient cpu")
    page.keyboard.press("Escape")
    expect(detail).to_be_hidden()

    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    download.value.save_as(tmp_path / "export.json")
    page.locator(".tile").last.click()
    detail.get_by_role("button", name="Delete").click()
    expect(page.locator("#totals")).to_have_text("1 node · 0 pods placed · 1 pending")
    page.locator("#file").set_input_files(tmp_path / "export.json")
    expect(page.locator("#totals")).to_have_text("2 nodes · 1 pod placed · 1 pending")
    expect(page.get_by_role("status")).to_be_hidden()
