"""The console with flows, and with the other tools that are not scripts."""

import html
import json
import re
from contextlib import suppress

import pytest
from playwright.async_api import expect

from sealrun_shared.dependencies import lock_heading
from sealrun_shared.errors import SealrunError
from tests.console.test_editor import HTML, button, field, kept, opened, save, saved
from tests.support.browser import check_page
from tests.support.flows import flow_definition, publish_flow
from tests.support.installation import call, definition, unique

pytestmark = pytest.mark.linux
TEXT = [{"name": "text", "required": True}]
DISK = json.dumps({"free": 3, "odd}}name": HTML, "disks": [{"path": "/a"}]})


@pytest.fixture(scope="module")
def check(site):
    parameters = [{"name": "limit", "type": "integer", "required": True}, {"name": "label"}]
    tool = site.publish(f"printf %s '{DISK}'", parameters=parameters, output_hint="{{free}} GB")
    return tool.partition(".")[2]


@pytest.fixture
def notes(site, tmp_path):
    """A tool that changes something, and the file that it writes."""
    file = tmp_path / "notes"
    return site.publish(f'echo "$text" >>{file}', parameters=TEXT, risk="medium").partition(".")[2], file


def step(page, key):
    return page.get_by_role("group", name=f"Step {key}", exact=True)


async def add(page, kind, where):
    await page.get_by_label(f"Add a step {where}", exact=True).press("Enter")
    await button(page, kind).press("Enter")


async def offered(page, place, label):
    await button(place, f"Insert variable into {label}").press("Enter")
    await expect(page.locator("#variable-filter")).to_be_focused()
    return await page.locator("#variable-list code").all_text_contents()


async def insert(page, expression):
    await page.keyboard.type(expression)
    await page.keyboard.press("Enter")


async def test_a_flow_is_drawn_tested_and_published(site, device, page, check, notes):
    (note, file), suffix = notes, unique("editor.flow")
    # Every test here is the same admin, who has one draft of a new tool.
    with suppress(SealrunError):
        site.api.request("DELETE", "drafts", "new")
    await opened(page, "new")
    await page.get_by_role("combobox", name="Kind").select_option("flow")
    await expect(page.locator("#assistant")).to_be_hidden()
    for name, text in {"suffix": suffix, "summary": "Check and note", "when_to_use": HTML}.items():
        await field(page, name).fill(text)

    await add(page, "Tool", "at the end of the flow")
    await page.keyboard.type(check)
    first = step(page, "tool1")
    await expect(first.locator(".faults")).to_contain_text("missing a value for 'limit'")
    await first.get_by_label("limit", exact=True).fill("10")
    await first.get_by_label("label", exact=True).fill("007")
    assert await offered(page, first, "label") == ["device"]
    await page.keyboard.press("Escape")

    await add(page, "Branch", "at the end of the flow")
    await expect(step(page, "branch1").locator(".faults")).to_contain_text("without a condition")
    assert await offered(page, page, "If") == ["steps.tool1.output", "steps.tool1.output.free", "device"]
    await insert(page, "free")
    await page.keyboard.type(" < 10")
    await add(page, "Tool", "at the end of the flow")
    await page.keyboard.type(note)
    await step(page, "tool2").get_by_label("text", exact=True).fill("Free: ")
    await offered(page, step(page, "tool2"), "text")
    await insert(page, "free")
    # Into Otherwise, and then into the condition's own steps.
    await button(page, "Move tool2 up").press("Enter")
    await page.keyboard.press("Enter")
    await button(page, "Add output field").click()
    await page.keyboard.type("free")
    await page.locator("#flow-output").get_by_label("Value", exact=True).fill("{{steps.gone.output}}")
    await expect(page.locator("#output-faults")).to_contain_text("no such step")
    await page.locator("#flow-output").get_by_label("Value", exact=True).fill("{{steps.tool1.output.free}}")
    await expect(page.locator("#blockers h2")).to_contain_text("None")
    await expect(page.locator("#flow-risk")).to_contain_text("Approval recommended because step 'tool2'")
    await expect(page.locator("#flow-risk")).to_contain_text("Only people may run it")

    await page.get_by_label("Test device").fill(device.name)
    result = page.locator("#test-result")
    for answer, ending, written in (("Reject", "failed", ""), ("Approve", "succeeded", "Free: 3\n")):
        await button(page, "Run test").click()
        await expect(page.get_by_label("Waiting for approval")).to_contain_text('"text": "Free: 3"')
        assert not file.exists()
        if written:
            await check_page(page, "flow-editor")
        await button(page, answer).click()
        await expect(result.locator("h2")).to_contain_text(ending)
        assert (file.read_text() if file.exists() else "") == written
    await expect(result.locator("li").first).to_contain_text(re.compile(r"tool1 succeeded\s+\d+ ms"))
    await expect(result.get_by_label("Output of tool1")).to_contain_text("onerror")

    await add(page, "Loop", "at the end of the flow")
    assert 'steps.tool1.output."odd\\u007d\\u007dname"' in await offered(page, page, "List")
    await check_page(page, "flow-variables")
    await insert(page, "disks")
    await add(page, "Language model", "at the end of the loop loop1")
    await expect(step(page, "model1").locator(".faults")).to_contain_text("empty prompt")
    assert (await offered(page, page, "Prompt"))[-3:] == ["index", "item", "item.path"]
    await page.keyboard.press("Escape")
    await expect(page.locator("main img")).to_have_count(0)
    page.once("dialog", lambda question: question.accept())
    await button(page, "Remove loop1").click()

    await save(page)
    await saved(page, 1)
    stored = site.api.get("tools", f"flow.custom.{suffix}")["definition"]
    inner = {"key": "tool2", "tool": note, "arguments": {"text": "Free: {{steps.tool1.output.free}}"}}
    assert stored["output"] == {"free": "{{steps.tool1.output.free}}"}
    assert stored["steps"] == [
        {"key": "tool1", "tool": check, "arguments": {"limit": 10, "label": "007"}},
        {
            "key": "branch1",
            "kind": "branch",
            "branch": [{"when": "steps.tool1.output.free < 10", "steps": [inner]}],
        },
    ]
    await button(page, "Publish and enable…").click()
    await expect(page.locator("#publish-body")).to_contain_text("Only people may run it")
    await button(page, "Publish and enable").click()
    await expect(page.locator("#tool-state")).to_contain_text("Published: 1")


async def test_what_reads_a_step_follows_its_key(site, page, notes):
    def steps(key):
        others = "steps.a {{'steps.a'}} {{steps.ab.output.steps.a}}"
        note = {
            "key": "note",
            "tool": notes[0],
            "arguments": {"text": f"{{{{steps.{key}.output}}}} {others}"},
        }
        return [
            {"key": key, "prompt": "One"},
            {"key": "ab", "prompt": f'{{{{ steps."{key}".output }}}}'},
            {"key": "pick", "branch": [{"when": f"steps.{key}.output == 'steps.a'", "steps": [note]}]},
        ]

    given = flow_definition(steps("a"), output={"all": ["{{steps.a.output}}"]})
    flow = site.api.post("tools", definition=given)["id"]
    before = site.api.get("tools", flow)["definition"]
    await opened(page, flow)
    await step(page, "a").locator("summary").click()
    await step(page, "a").get_by_label("Key").press("End")
    # By way of no key at all, and of another step's.
    await page.keyboard.press("Backspace")
    await page.keyboard.type("abc")
    await expect(page.get_by_label("If", exact=True)).to_have_value("steps.abc.output == 'steps.a'")
    await expect(page.get_by_label("Value", exact=True)).to_have_value(re.compile("steps.abc.output"))
    await save(page)
    await saved(page, 2)
    stored = site.api.get("tools", flow)["definition"]
    assert stored["output"] == {"all": ["{{steps.abc.output}}"]}
    assert stored["steps"] == [old | new for old, new in zip(before["steps"], steps("abc"), strict=True)]


async def outline_of(site, page, draft):
    site.api.put("drafts", "new", definition=draft, base=0)
    response = await page.request.get("/tools/new/preview")
    site.api.request("DELETE", "drafts", "new")
    return json.loads(html.unescape(re.search("data-outline='([^']*)'", await response.text())[1]))


async def test_the_variables_offered_are_those_that_publishing_accepts(site, page):
    parameters = [{"name": "plain"}, {"name": "hidden", "secret": True}]
    names = [
        "input.plain",
        "input.hidden",
        "device",
        "item",
        "index",
        *(f"steps.{key}" for key in "abcdefgh"),
    ]
    everything = " ".join(f"{{{{{name}}}}}" for name in names)

    def asks(key):
        return {"key": key, "prompt": everything}

    branch = {"key": "b", "branch": [{"when": "device", "steps": [asks("c")]}], "otherwise": [asks("d")]}
    steps = [asks("a"), branch, {"key": "e", "loop": [1], "steps": [asks("f"), asks("g")]}, asks("h")]
    outline = await outline_of(site, page, flow_definition(steps, parameters=parameters, output=everything))
    for key in [*"acdfgh", ""]:
        start = f"Step '{key}'" if key else "'output'"
        faults = [fault for fault in outline["faults"] if fault.startswith(start)]
        refused = {re.search(r"(?:reads|secret) '?(\w+(?:\.\w+)?)", fault)[1] for fault in faults}
        assert {group.split()[0] for group in outline["readable"][key]} == set(names) - refused, key

    unfinished = {"kind": "Flow", "parameters": 3, "steps": [7, {"key": "a", "prompt": "{{"}, {"key": "b"}]}
    assert (await outline_of(site, page, unfinished))["readable"]["b"] == ["steps.a", "device"]


async def test_a_flow_in_runs_approvals_and_the_catalog(site, device, page, notes):
    note, _ = notes
    flow = publish_flow(site, [{"key": "note", "tool": note, "arguments": {"text": HTML}}])
    run = site.api.post("runs", tool=flow, device=device.name)
    await page.goto("/approvals")
    await expect(page.locator("#inbox")).to_contain_text(f"as a step of {flow}")
    await page.goto(f"/runs/{run['run_id']}")
    await page.get_by_role("link", name="Review it").click()
    await expect(page.get_by_role("link", name=flow)).to_be_visible()
    await button(page, "Approve").click()
    await page.get_by_role("link", name="See the run").click()
    await page.get_by_role("link", name="Its flow's run").click()
    await expect(page.get_by_label("Steps")).to_contain_text("note succeeded")
    await check_page(page, "flow-run")

    changed = site.api.get("tools", f"linux.{note}")["definition"] | {"summary": "Note it otherwise"}
    site.api.post("tools", definition=changed)
    site.api.post("tools", f"linux.{note}", "publish")
    await page.goto(f"/tools?kind=flow&q={flow}")
    await expect(page.locator(".tools")).to_contain_text("is blocked, because")
    await page.get_by_label(f"More for {flow}").click()
    await button(page, "Clone").click()
    await expect(page.locator("#clone [name=platform]")).to_be_hidden()
    await button(page.locator("#clone"), "Clone").click()
    await saved(page, 1)

    await page.goto("/tools/review")
    row = page.locator(f'tr[data-id="{flow}.copy"]')
    await expect(row.locator("option")).to_have_text(["Medium", "High"])
    await expect(row.locator(".verdict .badge")).to_have_text("ready")
    await opened(page, flow)
    await button(page, "Publish and enable…").click()
    await button(page, "Publish and enable").click()
    await expect(page.locator("#tool-state")).to_contain_text("Published: 2")
    await page.get_by_role("link", name="History").click()
    await expect(page.locator("main")).to_contain_text("Pinned to the tools as published now")


async def test_other_kinds_are_edited_without_losing_a_field(site, page):
    own_host = [site.url.removeprefix("http://")]
    connector = site.api.post("connectors", name=unique("desk"), base_url=site.url, internal_hosts=own_host)[
        "name"
    ]
    number = {"name": "id", "type": "integer", "required": True, "maximum": 2**53}
    request = {
        "kind": "http",
        "method": "POST",
        "path": "/tickets/{{input.id}}",
        "query": {"v": "1.10"},
        "headers": {"X-Note": HTML},
        "body": {"ids": [2**63 - 1, "{{input.id}}"], "none": None},
        "encoding": "form",
    }
    upstream = {"kind": "mcp", "tool": "Find", "definition": "ab" * 32, "arguments": {"id": "{{input.id}}"}}
    common = {"summary": "Note it", "when_to_use": "Now.", "risk": "medium", "timeout": 9}
    for own in (
        {"kind": "server", "function": "calculator"},
        upstream | {"connector": connector},
        request | {"connector": connector},
    ):
        given = own | common | {"suffix": unique("editor.kind"), "parameters": [number]}
        tool = site.api.post("tools", definition=given)["id"]
        before = site.api.get("tools", tool)["definition"]
        await opened(page, tool)
        await expect(page.locator("#assistant, #source:visible")).to_have_count(0)
        await field(page, "title").fill("Changed")
        await save(page)
        await saved(page, 2)
        assert site.api.get("tools", tool)["definition"] == before | {"title": "Changed"}

    await field(page, "body").fill('{"id": "{{input.id}}",')
    await save(page)
    await expect(page.locator("[name=body]:invalid")).to_be_focused()
    await field(page, "body").fill('{"id": "{{input.id}}", "big": 9007199254740993}')
    await kept(page)
    await check_page(page, "http-editor")
    await save(page)
    await saved(page, 3)
    assert site.api.get("tools", tool)["definition"]["body"] == {"id": "{{input.id}}", "big": 2**53 + 1}
    await button(page, "Publish and enable…").click()
    await button(page, "Publish and enable").click()
    await expect(page.locator("#tool-state")).to_contain_text("Published: 3")

    site.api.put("tools", tool, "ai-access", on=True)
    name = unique("client-")
    async with site.mcp(site.add_client(name, scope={"connectors": [connector]})) as client:
        waiting = (await call(client, "run_tool", tool=tool, arguments={"id": 1}))["run_id"]
    for address in ("/approvals", "/runs", f"/runs/{waiting}", f"/approvals/{waiting}"):
        await page.goto(address)
        await expect(page.locator("main")).to_contain_text(tool)
        await expect(page.locator("main")).not_to_contain_text(
            re.compile(r"(as|on) None|None (await|\w+ by)|0 devices")
        )
    await page.get_by_label("Allow exactly this call").select_option("86400")
    await button(page, "Approve").click()
    await expect(page.locator("#closed")).to_be_visible()
    await page.goto(f"/clients/{name}")
    await expect(page.get_by_label("Rules")).to_contain_text(f"{tool}No device")


async def test_a_python_tool_keeps_its_lock_until_its_dependencies_change(site, page):
    wanted = ["six>=1,<2"]
    lock = f"{lock_heading(wanted)}\nsix==1.16.0 \\\n    --hash=sha256:{'ab' * 32}\n"
    given = definition("def execute():\n    return {}\n", shell="python", dependencies=wanted, lock=lock)
    tool = site.api.post("tools", definition=given)["id"]
    await opened(page, tool)
    await expect(field(page, "lock")).to_have_value(lock)
    await field(page, "dependencies").fill("six>=1,<2\nidna")
    await expect(page.locator("#blockers")).to_contain_text("not locked")
    await field(page, "dependencies").fill("six>=1,<2\n")
    await field(page, "title").fill("Changed")
    await save(page)
    await saved(page, 2)
    stored = site.api.get("tools", tool)["definition"]
    assert (stored["shell"], stored["dependencies"], stored["lock"]) == ("python", wanted, lock)
