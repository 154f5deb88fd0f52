"""The pages as people who do not build tools see them."""

import pytest
from playwright.async_api import expect

from tests.support.browser import check_page
from tests.support.flows import publish_flow
from tests.support.installation import call, definition, running_installation, unique

FIXED = [{"name": "seats", "type": "integer", "fixed": True, "default": 987654321}]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_installation(tmp_path_factory.mktemp("sight")) as made:
        yield made


@pytest.fixture(scope="module")
def device(site):
    return site.add_device()


async def test_a_member_sees_their_own_tools_and_runs(site, device, open_as):
    member = site.add_person()
    page = await open_as(member)
    tool = site.publish("echo published", parameters=FIXED)
    flow = publish_flow(site, [{"key": "a", "tool": tool}], parameters=FIXED)
    other = site.publish("Get-Date", platform="windows", suffix="faraway", role="user")
    draft = site.api.post("tools", definition=definition(suffix="blueprint"))["id"]
    for each in (tool, flow):
        saved = site.api.get("tools", each)["definition"]
        site.api.post("tools", tool=each, definition=saved | {"title": "blueprint"})
    await page.goto("/tools")
    await expect(page.get_by_text("Ask an admin to assign you a device")).to_be_visible()

    site.api.put("devices", device.name, "owner", owner=member.name)
    for person in (site.api, site.api, member):
        run = person.post("runs", tool=tool, device=device.name, request_id=unique("r"))
        assert run["status"] == "succeeded"
    # A flow is one run, as in the list of runs.
    assert member.post("runs", tool=flow, device=device.name)["status"] == "succeeded"
    for person, tools, runs in ((page, 2, 2), (await open_as(site.api), 3, 4)):
        await person.goto("/")
        await expect(person.get_by_role("link", name=f"of {tools} enabled tools")).to_be_visible()
        await expect(person.get_by_role("heading", name=f"Successful runs {runs} in")).to_be_visible()

    await page.goto("/tools")
    await expect(page.locator("tr[data-id]")).to_have_count(2)
    await expect(page.get_by_text("Export")).to_have_count(0)
    await check_page(page, "catalog-of-a-member")
    await page.goto(f"/tools/{tool}")
    await expect(page.get_by_label("Fixed value")).to_have_value("(fixed)")
    await expect(page.locator("#model-view")).to_contain_text("Do what a test needs")
    await expect(page.locator("#source")).to_have_value("echo published")

    ends = ("", "/history", "/preview")
    for path in (
        "/tools",
        "/tools?state=changed",
        *(f"/tools/{each}{end}" for each in (tool, flow) for end in ends),
    ):
        answer = await page.request.get(path)
        assert answer.status == 200
        assert not [word for word in ("blueprint", "faraway", "987654321") if word in await answer.text()]
    for path in (f"/tools/{each}{end}" for each in (other, draft) for end in ends):
        assert (await page.request.get(path)).status == 404


async def test_a_new_client_shows_none_of_its_namesakes_rules(site, device, page):
    tool = site.publish(risk="medium", ai_access=True)
    async with site.mcp(site.add_client("laptop")) as client:
        asked = await call(client, "run_tool", tool=tool, device=device.name)
    site.api.post("approvals", asked["run_id"], "approve", always_seconds=600)
    await page.goto("/clients/laptop")
    await expect(page.get_by_role("cell", name=tool)).to_be_visible()

    site.api.post("clients", "laptop", "revoke")
    site.add_client("laptop")
    await page.reload()
    await expect(page.get_by_text("Nothing. An approver can always allow")).to_be_visible()
