"""The catalog and the review table, in a browser."""

import json
import zipfile

import pytest
from playwright.async_api import expect

from tests.support.browser import check_page
from tests.support.installation import PLATFORM, definition, running_installation

HTML = '<img src="/x" onerror="alert(1)"></textarea><b>'


@pytest.fixture
def site(tmp_path):
    """Counts need a catalog of their own."""
    with running_installation(tmp_path) as made:
        yield made


def save(site, source="echo ok", **fields):
    return site.api.post("tools", definition=definition(source, **fields))["id"]


def row(page, tool):
    return page.locator(f'tr[data-id="{tool}"]')


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def test_finding_and_governing_tools(site, page, open_as):
    page.on("dialog", lambda question: question.accept())
    mild = site.publish(ai_access=False, role="user", title=HTML, summary=HTML, tags=["printer"])
    risky = site.publish(ai_access=False, risk="high", title="Restart a service")
    draft = save(site, platform="windows", risk=None)
    rows = page.locator("tr[data-id]")

    await page.goto("/tools")
    await expect(row(page, mild).get_by_role("link", name=HTML)).to_be_visible()
    await expect(row(page, draft).get_by_role("switch")).to_have_accessible_description("Publish it first")
    await check_page(page, "catalog")
    await page.get_by_role("link", name="Published 2").click()
    await page.get_by_role("link", name="High 1").click()
    await page.wait_for_url("/tools?risk=high&state=published")
    await expect(rows).to_have_count(1)
    await page.get_by_role("link", name="Read-only 1").click()
    await expect(rows).to_have_count(2)
    await page.get_by_role("searchbox").fill("PRINT admin")
    await page.keyboard.press("Enter")
    await expect(rows).to_have_count(1)
    await row(page, mild).get_by_role("switch").check()
    await expect(page.get_by_role("link", name="On 1")).to_be_visible()
    assert site.api.get("tools", mild)["ai_access"]

    for role, reason in (("builder", "Needs an admin"), ("approver", "Needs a builder")):
        other = await open_as(site.add_person(role))
        await other.goto("/tools")
        await expect(row(other, risky).get_by_role("switch")).to_be_disabled()
        await expect(row(other, risky)).to_contain_text(reason)
        await expect(button(other, "Import")).to_have_count(int(role == "builder"))
    assert (await other.goto("/tools/review")).status == 403

    await page.get_by_role("link", name="Clear all").click()
    await page.wait_for_url("/tools")
    await page.get_by_label("Select all").check()
    await button(page, "Turn AI access on").click()
    await expect(page.get_by_role("alert")).to_contain_text(f"{draft} is not published")
    assert site.api.get("tools", risky)["ai_access"]

    await page.get_by_label(f"Select {risky}").check()
    await button(page, "Archive").click()
    await expect(rows).to_have_count(2)
    await page.get_by_role("link", name="Archived 1").click()
    await expect(row(page, risky)).to_contain_text("Unarchive it first")
    await row(page, risky).get_by_text("More").click()
    await button(row(page, risky), "Clone").click()
    await page.get_by_label("Suffix").fill("copy")
    await button(page.get_by_role("dialog"), "Clone").click()
    await page.wait_for_url(f"/tools/{PLATFORM}.custom.copy")
    assert site.api.get("tools", f"{PLATFORM}.custom.copy")["title"] == "Restart a service"


async def test_importing_with_a_plan_and_exporting(site, page, tmp_path):
    # Together over the size that the server reads from a stranger.
    definitions = [definition("echo " + "x" * 2000, suffix=f"n{n:02}") for n in range(51)]
    files = [
        {"name": f"{n}.json", "mimeType": "application/json", "buffer": json.dumps(each).encode()}
        for n, each in enumerate(definitions)
    ]
    await page.goto("/tools")
    await expect(page.get_by_text("No tools yet")).to_be_visible()
    await button(page, "Import").click()
    await page.get_by_label("Files").set_input_files(
        [{"name": "<b>.json", "mimeType": "application/json", "buffer": b""}, *files]
    )
    await expect(page.get_by_text("Importing saves 51 tools of 52")).to_be_visible()
    await check_page(page, "catalog-import")
    assert site.api.get("tools") == []
    await button(page.get_by_role("dialog"), "Import").click()
    await expect(page.get_by_role("alert")).to_contain_text("Skipped <b>.json: This is not valid JSON")

    await page.get_by_role("link", name="Next").click()
    await page.wait_for_url("/tools?page=2")
    last = f"{PLATFORM}.custom.n50"
    await row(page, last).get_by_text("More").click()
    async with page.expect_download() as single:
        await page.get_by_role("link", name="Export JSON").click()
    assert json.loads((await (await single.value).path()).read_text())["source"] == definitions[50]["source"]
    await page.get_by_label("Select all").check()
    async with page.expect_download() as folders:
        await button(page, "Export").click()
    await (await folders.value).save_as(saved := tmp_path / "tools.zip")
    with zipfile.ZipFile(saved) as archive:
        assert archive.namelist() == [f"{last}/script.sh", f"{last}/tool.yaml"]
    await button(page, "Import").click()
    await page.get_by_label("Files").set_input_files(saved)
    await expect(page.get_by_role("dialog").get_by_text("unchanged")).to_be_visible()
    await expect(button(page.get_by_role("dialog"), "Import")).to_be_disabled()


async def test_one_table_takes_200_tools_to_publication(site, page):
    def edit(tool):
        site.api.post("tools", definition=site.api.get("tools", tool)["definition"] | {"source": "id"})

    edit(was_open := site.publish(risk="high"))
    edit(was_closed := site.publish(ai_access=False))
    bare = save(site, "rm -f /tmp/old.log", risk=None, summary=None, when_to_use=None, title=HTML)
    broken, overtaken = save(site, "if then", summary=HTML), save(site)
    await page.goto("/tools/review")
    await expect(row(page, bare)).to_contain_text("'summary' is missing")
    await expect(row(page, broken)).to_contain_text("syntax")
    await expect(page.get_by_label(f"Summary of {broken}")).to_have_value(HTML)
    await check_page(page, "catalog-review")

    for count in (100, 95):
        site.api.post("import", definitions=[definition(risk=None) for _ in range(count)])
    await page.reload()
    await expect(page.get_by_text("Suggested:")).to_have_count(200)
    edit(overtaken)
    await page.get_by_label(f"Summary of {bare}", exact=True).fill("Delete the old log")
    await button(page, "Save changes").click()
    await expect(row(page, bare)).to_contain_text("Revision 2")
    await page.get_by_label(f"When to use {bare}", exact=True).fill("When the disk is full.")
    await page.get_by_label("Select all").check()
    await page.locator("[data-do=acceptRisks]").click()
    await page.locator("[data-do=openPublish]").click()
    await page.get_by_label("Turn AI access on again for the 1 tool that had it").check()
    await page.locator("[data-do=publish]").click()

    await expect(page.locator("#problems")).to_contain_text("2 tools could not be published")
    await expect(row(page, overtaken)).to_contain_text("is now 2")
    tools = {tool["id"]: tool for tool in site.api.get("tools")}
    assert {name for name, tool in tools.items() if tool["published"] != tool["latest"]} == {
        broken,
        overtaken,
    }
    assert [name for name, tool in tools.items() if tool["ai_access"]] == [was_open]
    assert (tools[was_open]["risk"], tools[was_closed]["published"]) == ("high", 2)
    assert (tools[bare]["risk"], tools[bare]["summary"]) == ("medium", "Delete the old log")

    site.api.post("tools", broken, "state", "archive")
    await page.reload()
    await page.get_by_label("Select all").check()
    await button(page, "Publish selection").click()
    await button(page, "Publish and enable").click()
    await expect(page.get_by_text("Nothing waits for publication")).to_be_visible()
