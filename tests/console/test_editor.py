import json

import pytest
from playwright.async_api import expect

from sealrun_shared.errors import SealrunError
from tests.support.browser import check_page
from tests.support.installation import OWN_ROLE, definition, running_installation, unique

pytestmark = pytest.mark.linux
HTML = '<img src="http://localhost:1/x" onerror="alert(1)">'


def field(page, name):
    return page.locator(f"#editor [name={name}]:not([data-row] *)")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def opened(page, key):
    await page.goto(f"/tools/{key}")
    await expect(page.locator("#model-view h2")).to_be_visible()


async def write_source(page, text):
    if await page.locator("#editor[data-codemirror]").count():
        await page.locator(".cm-content").fill(text)
    else:
        await page.locator("#source").fill(text)


async def kept(page):
    await expect(page.locator("#draft-state")).to_have_text("Draft kept")


async def save(page, notes=""):
    await button(page, "Save revision…").click()
    await page.get_by_label("What changed, and why").fill(notes)
    await button(page, "Save revision").click()


async def saved(page, number):
    await expect(page.locator("#tool-state")).to_contain_text(f"Latest: {number}")
    await expect(page.locator("#model-view h2")).to_be_visible()


async def test_a_new_tool_goes_from_a_draft_to_an_mcp_listing(site, device, page):
    suffix = unique("editor.new")
    tool = f"linux.custom.{suffix}"
    await opened(page, "new")
    await field(page, "title").fill(HTML)
    await kept(page)
    await opened(page, "new")
    await expect(field(page, "title")).to_have_value(HTML)
    await expect(page.locator("#blockers")).to_contain_text("'suffix' is missing")

    await field(page, "suffix").fill(suffix)
    await write_source(page, 'printf \'{"count": %s, "word": "%s"}\' "$count" "$word"')
    await expect(page.locator("#blockers")).to_contain_text("'risk' is missing")
    await field(page, "summary").fill("Count things")
    await field(page, "when_to_use").fill(HTML)
    await field(page, "output_hint").fill(
        f"**{{{{count}}}}** of {{{{word}}}} ![x](http://localhost:1/x) {HTML}"
    )
    await field(page, "risk").select_option("low")
    await field(page, "role").select_option(OWN_ROLE)
    await button(page, "Add parameter").click()
    row = page.locator("[data-row=parameters]").last
    await row.locator("[name=name]").fill("count")
    await row.locator("[name=default]").fill("0")
    await row.locator("[name=allowed]").fill("0\n7")
    await row.locator("[name=type]").select_option("integer")
    await button(page, "Add parameter").click()
    await row.locator("[name=name]").fill("word")
    await row.locator("[name=default]").fill("007")
    await row.locator("[name=fixed]").select_option("fixed")
    await kept(page)
    await expect(page.locator("#hint-preview strong")).to_have_text("\u2039count\u203a")

    await page.locator("[data-argument=count]").select_option("7")
    await page.get_by_label("Test device").select_option(device.name)
    await button(page, "Run test").click()
    await expect(page.locator("[name=confirmed]:invalid")).to_be_focused()
    await page.get_by_label("may change the device").check()
    await button(page, "Run test").click()
    await expect(page.locator("#test-result")).to_contain_text("succeeded")
    await expect(page.locator("#hint-preview")).to_contain_text("7 of 007")
    await expect(page.locator("main img")).to_have_count(0)
    await check_page(page, "editor")

    await save(page, HTML)
    await saved(page, 1)
    stored = site.api.get("tools", tool)
    assert stored["published"] is None
    assert stored["definition"]["parameters"] == [
        {"name": "count", "type": "integer", "default": 0, "allowed": [0, 7]},
        {"name": "word", "default": "007", "fixed": True},
    ]
    assert "new" not in [draft["id"] for draft in site.api.get("drafts")]

    await button(page, "Publish and enable…").click()
    await expect(page.locator("#publish-body h2")).to_have_text("Publish revision 1 Tested")
    await page.get_by_label("Turn AI access on").check()
    await check_page(page, "editor-publish")
    await button(page, "Publish and enable").click()
    await expect(page.locator("#tool-state")).to_contain_text("AI access on")
    site.api.put("tools", tool, "pin", on=True)
    async with site.mcp() as client:
        name = await page.locator("#listed-name").text_content()
        [listed] = [each for each in (await client.list_tools()).tools if each.name == name]
    description, schema = await page.locator("#model-view pre").all_text_contents()
    assert (description, json.loads(schema)) == (listed.description, listed.input_schema)

    await page.get_by_label("Approval policy").select_option("auto")
    await button(page, "Set the policy").click()
    await expect(page.locator("#model-view")).to_contain_text("Approval: auto")
    await expect(page.locator("#governance dl")).to_contain_text("Runs at once")
    await page.get_by_label("Who confirms").select_option("owner")
    await button(page, "Set the confirmer").click()
    await expect(page.locator("#governance option[value=owner][selected]")).to_have_count(1)
    await button(page, "Disable").click()
    await expect(page.locator("#tool-state")).to_contain_text("Disabled")


async def test_a_conflict_keeps_both_sides_and_history_restores(site, page):
    parameters = [
        {"name": "text", "default": "", "allowed": ["", "two\nlines"], "position": 1},
        {"name": "sizes", "type": "array", "items": "integer", "default": [1, 2], "minimum": 0},
    ]
    first = definition(parameters=parameters, examples=[{"request": "Do it", "arguments": {"sizes": [3]}}])
    tool = site.api.post("tools", definition=first)["id"]
    before = site.api.get("tools", tool)["definition"]
    await opened(page, tool)
    await field(page, "summary").fill("Mine")
    allowed = page.locator("[name=allowed]").first
    await allowed.fill(await allowed.input_value() + '\n "quoted" \n')
    before["parameters"][0]["allowed"].append('"quoted"')
    theirs = first | {"source": "echo theirs", "summary": "Theirs"}
    site.add_person("builder").post("tools", definition=theirs, notes=HTML)
    await save(page)
    await expect(page.locator("#conflict")).to_be_focused()
    await expect(page.locator("#conflict .added")).to_have_text(["+summary: Theirs", "+echo theirs"])
    await expect(page.locator("#conflict")).to_contain_text("You both changed: summary.")
    await expect(field(page, "summary")).to_have_value("Mine")
    await check_page(page, "editor-conflict")
    await button(page, "Take in these changes").click()
    await expect(page.locator("#conflict")).to_be_hidden()
    await save(page)
    await saved(page, 3)
    assert site.api.get("tools", tool)["definition"] == before | {"summary": "Mine", "source": "echo theirs"}

    await page.get_by_role("link", name="History").click()
    await expect(page.locator("#difference .added").first).to_have_text("+summary: Mine")
    await expect(page.locator(".revision").nth(1)).to_contain_text(HTML)
    await check_page(page, "history")
    page.on("dialog", lambda question: question.accept())
    await button(page, "Restore").last.click()
    await expect(page.locator("#tool-state")).to_contain_text("Latest: 4")
    assert site.api.get("tools", tool)["definition"] == site.api.get("tools", tool, revision=1)["definition"]


async def test_a_draft_changed_elsewhere_is_not_overwritten(site, page):
    first = definition()
    tool = site.api.post("tools", definition=first)["id"]
    await opened(page, tool)
    await page.evaluate("import('/static/editor.js').then(({editor}) => editor.flush())")
    assert site.api.get("drafts", tool)["definition"]["title"] == first["title"]
    site.api.put("drafts", tool, definition=first | {"title": "Elsewhere"})
    await field(page, "title").fill("Here")
    await expect(page.locator("#draft-moved")).to_be_visible()
    assert site.api.get("drafts", tool)["definition"]["title"] == "Elsewhere"
    await button(page, "Keep this page's version").click()
    await kept(page)
    assert site.api.get("drafts", tool)["definition"]["title"] == "Here"

    site.api.put("drafts", tool, definition=first | {"title": "Proposed"})
    await page.evaluate("import('/static/editor.js').then(({editor}) => editor.reload())")
    await expect(field(page, "title")).to_have_value("Proposed")
    with pytest.raises(SealrunError, match="already a tool"):
        site.api.post("tools", definition=first, tool="new", base=0)
    assert site.api.get("drafts", tool)["definition"]["title"] == "Proposed"
    await button(page, "Discard draft").click()
    await button(page, "Discard").click()
    await expect(field(page, "title")).to_have_value(first["title"])


async def test_saving_from_an_idle_tab_spares_a_draft_changed_elsewhere(site, page):
    first = definition()
    tool = site.api.post("tools", definition=first)["id"]
    await opened(page, tool)
    site.api.put("drafts", tool, definition=first | {"title": "Accepted"})
    await save(page)
    await expect(page.locator("#save-dialog")).to_contain_text("changed elsewhere")
    assert site.api.get("drafts", tool)["definition"]["title"] == "Accepted"


async def test_only_an_admin_accepts_a_risk_and_only_builders_edit(site, page, open_as):
    tool = site.api.post("tools", definition=definition("rm /tmp/never-run"))["id"]
    member = await open_as(site.add_person("approver"))
    assert (await member.goto(f"/tools/{tool}")).status == 404
    await opened(member, site.publish())
    await expect(field(member, "title")).to_be_disabled()
    await expect(member.locator("main").get_by_role("button")).to_have_count(0)
    await check_page(member, "editor-read-only")
    assert (await member.goto("/tools/new")).status == 403

    builder = await open_as(site.add_person("builder"))
    await opened(builder, tool)
    await expect(builder.locator("#touches")).to_contain_text("/tmp/never-run")
    await button(builder, "Publish and enable…").click()
    await expect(builder.locator("#publish-body")).to_contain_text("an admin can record the reason")
    await expect(button(builder, "Publish and enable")).to_be_disabled()

    await opened(page, tool)
    await button(page, "Publish and enable…").click()
    await page.get_by_label("Why the declared risk is right").fill(HTML)
    await button(page, "Record reason").click()
    await expect(page.locator("#publish-body")).to_contain_text(f"accepted the risk: {HTML}")
    await button(page, "Publish and enable").click()
    await expect(page.locator("#tool-state")).to_contain_text("Published: 1")
    assert not site.api.get("tools", tool)["ai_access"]


async def test_offline_keys_and_built_in_tools(tmp_path, open_as):
    with running_installation(tmp_path, offline_keys=tmp_path / "keys") as site:
        site.api.post("tools", definition=definition(suffix="uptime"))
        tool = "linux.builtin.uptime"
        site.sql("update tools set id = :id, mcp_name = 'linux_builtin_uptime'", id=tool)
        for change in (
            lambda: site.api.post("tools", definition=definition(suffix="uptime"), tool=tool),
            lambda: site.api.post("tools", tool, "restore", revision=1),
            lambda: site.api.put("drafts", tool, definition={}),
        ):
            with pytest.raises(SealrunError, match="built in"):
                change()
        page = await open_as(site.api, site)
        await opened(page, tool)
        await expect(field(page, "title")).to_be_disabled()
        await button(page, "Copy and edit…").click()
        await button(page, "Copy").click()
        await expect(page.locator("#tool-state")).to_contain_text("linux.custom.uptime")
        await expect(page.locator("#model-view h2")).to_be_visible()
        await button(page, "Publish and enable…").click()
        await expect(page.locator("#publish-body")).to_contain_text("--revision 1 --key")
        await expect(button(page, "Publish and enable")).to_have_count(0)
