"""Where a page cuts a list, its button leads to the rest."""

from playwright.async_api import expect

from tests.support.flows import publish_flow
from tests.support.installation import unique
from tests.support.simulated_device import enrolled_device


async def test_newer_requests_are_on_the_next_page(site, open_as):
    owner = site.add_person()
    away, tools = (
        enrolled_device(site, invite={"owner": owner.name}),
        [site.publish(risk="low") for _ in range(3)],
    )
    asked = [site.submit(tool, away, wait_for_device_seconds=60)["run_id"] for tool in tools]
    page = await open_as(owner)
    shown, newer = page.locator("#inbox h2 a"), page.get_by_role("link", name="Newer", exact=True)

    await page.goto("/approvals?limit=2")
    await expect(shown).to_have_text(tools[:2])
    await newer.click()
    await expect(shown).to_have_text(tools[2:])
    await expect(newer).to_have_count(0)
    await page.get_by_role("link", name="Go back to the oldest").click()
    await expect(shown).to_have_text(tools)
    for run_id in asked:
        site.api.post("runs", run_id, "cancel")


async def test_the_next_page_of_people_keeps_the_search(site, page):
    # Last by name, so that other tests still find their people on the first page.
    stem = unique("zz-paged") + "-"
    for number in range(51):
        site.api.post("people", name=f"{stem}{number:02}")

    await page.goto(f"/people?query={stem}")
    await expect(page.get_by_text("1 to 50 of 51.")).to_be_visible()
    await page.get_by_role("link", name="Next", exact=True).click()
    await expect(page.get_by_text("51 to 51 of 51.")).to_be_visible()
    await expect(page.get_by_role("row").filter(has_text=stem)).to_contain_text([f"{stem}50"])
    await expect(page.get_by_role("link", name="Next", exact=True)).to_have_count(0)


async def test_a_flows_earlier_steps_are_a_click_away(site, page):
    never = [{"when": "`false`", "steps": [{"key": "never", "tool": site.publish()}]}]
    inner = {"key": "inner", "loop": [*range(100)], "steps": [{"key": "skip", "branch": never}]}
    flow = publish_flow(site, [{"key": "outer", "loop": [*range(20)], "steps": [inner]}])
    run = site.finished(site.submit(flow, enrolled_device(site), wait_for_device_seconds=60)["run_id"])

    await page.goto(f"/runs/{run['run_id']}")
    await page.get_by_text("21 earlier steps").click()
    steps = page.locator(".step-results li")
    await expect(steps).to_have_count(21)
    await expect(steps.first.locator("code").first).to_have_text("outer")
