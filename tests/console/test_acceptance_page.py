"""Reading and accepting what a builder published, in a browser."""

import pytest
from playwright.async_api import expect

from tests.support.browser import check_page
from tests.support.installation import definition, running_installation
from tests.support.simulated_device import enrolled_device

HTML = '<img src="/x" onerror="alert(1)">'


@pytest.fixture
def site(tmp_path):
    """Counts need a catalog of their own."""
    with running_installation(tmp_path) as made:
        yield made


async def test_an_admin_accepts_the_revision_that_the_page_shows(site, page, open_as):
    builder, fields = site.add_person("builder"), {"suffix": "dns.flush", "risk": "low"}
    tool = site.publish("resolvectl flush-caches", **fields)

    def republish(source):
        builder.post("tools", definition=definition(source, **fields))
        builder.post("tools", tool, "publish", notes=HTML)

    republish("systemctl restart systemd-resolved")
    run_id = site.submit(tool, enrolled_device(site), wait_for_device_seconds=60)["run_id"]
    await page.goto(f"/approvals/{run_id}")
    await expect(page.get_by_role("main")).to_contain_text("when this was requested")

    theirs = await open_as(builder)
    await theirs.goto(f"/tools/{tool}")
    await theirs.get_by_role("link", name="See what changed").click()
    await expect(theirs.get_by_role("main")).to_contain_text("+systemctl restart")
    await expect(theirs.get_by_role("button", name="Accept")).to_have_count(0)

    await page.goto("/tools")
    await expect(page.locator(f'tr[data-id="{tool}"]')).to_contain_text("awaits acceptance")
    await check_page(page, "catalog-awaiting")
    await page.get_by_role("link", name="Awaiting acceptance 1").click()
    await expect(page.get_by_text(HTML)).to_be_visible()
    await check_page(page, "acceptance")

    republish("echo swapped")
    await page.get_by_role("button", name="Accept revision 2").click()
    await expect(page.get_by_role("main")).to_contain_text("Nothing was accepted")
    await page.reload()
    await expect(page.get_by_role("main")).to_contain_text("-resolvectl flush-caches")
    await page.get_by_role("button", name="Accept revision 3").click()
    await expect(page.get_by_role("heading", name="Nothing awaits acceptance")).to_be_visible()
    assert not site.api.get("tools", tool)["awaits_acceptance"]


@pytest.mark.parametrize("is_published", [True, False])
async def test_an_admin_who_publishes_sees_all_that_they_accept(site, page, is_published):
    builder, saved = site.add_person("builder"), definition("echo buried", risk="low")
    tool = builder.post("tools", definition=saved)["id"]
    if is_published:
        builder.post("tools", tool, "publish")
    builder.post("tools", definition=saved | {"summary": "Mend a typo"})

    await page.goto(f"/tools/{tool}")
    await page.get_by_role("button", name="Publish and enable…").click()

    await expect(page.get_by_role("dialog").get_by_text("+echo buried")).to_be_visible()
    await expect(page.get_by_role("dialog")).to_contain_text(f"{builder.name} wrote")
    await check_page(page, "publish-accepts")


async def test_publishing_a_selection_accepts_a_builders_work_only_when_asked_to(site, page):
    builder = site.add_person("builder")
    own, theirs = (
        each.post("tools", definition=definition(risk="low"))["id"] for each in (site.api, builder)
    )
    await page.goto("/tools/review")
    row = page.locator(f'tr[data-id="{theirs}"]')
    await expect(row.get_by_role("link", name=f"Read what {builder.name} wrote")).to_be_visible()
    await page.locator("thead").get_by_role("checkbox").check()

    await page.get_by_role("button", name="Publish selection").click()
    await page.get_by_role("button", name="Publish and enable").click()
    await expect(page.locator("#problems")).to_contain_text("1 tool could not be published")
    assert [site.api.get("tools", each)["published"] for each in (own, theirs)] == [1, None]
    await check_page(page, "review-builders-work")

    await page.get_by_role("button", name="Publish selection").click()
    await page.get_by_label("Accept the 1 tool").check()
    await page.get_by_role("button", name="Publish and enable").click()
    await expect(row).to_have_count(0)
    assert site.api.get("tools", theirs)["published"] and not site.api.get("awaiting-acceptance")["tools"]
