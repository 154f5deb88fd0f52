"""The pages for running things: approvals, runs, devices, clients, people, audit and the overview."""

import json
import re

import pytest
from playwright.async_api import expect

from tests.support.browser import check_page
from tests.support.installation import call, running_installation, unique
from tests.support.simulated_device import linked_device

pytestmark = pytest.mark.posix

HTML = '<img src="https://elsewhere.example/x.png"><script>document.title = "ran"</script>'


async def test_an_approval_shows_what_changed_and_the_result_follows(site, device, page):
    suffix = unique("cleanup")
    hint = f"**{{{{said}}}}** ![x](https://elsewhere.example/y.png) {HTML}"
    fields = {"suffix": suffix, "risk": "medium", "output_hint": hint, "parameters": [{"name": "text"}]}
    request = {"tool": site.publish("echo first", **fields), "device": device.name}
    await page.goto("/approvals")
    async with site.mcp() as client:
        site.api.post("approvals", (await call(client, "run_tool", **request))["run_id"], "approve")
        site.publish('printf %s "$text"', **fields)
        arguments = {"text": json.dumps({"said": HTML})}
        asked = await call(client, "run_tool", **request, arguments=arguments, approval_reason=HTML)

    await expect(page.get_by_role("link", name=request["tool"])).to_be_visible()
    await check_page(page, "approvals")
    await page.goto(asked["approval_url"])
    await expect(page.locator(".removed", has_text="echo first")).to_be_visible()
    await expect(page.get_by_text(f"“{HTML}”")).to_be_visible()
    await check_page(page, "approval")
    await page.get_by_role("button", name="Approve").click()
    await page.get_by_role("link", name="See the run").click()

    await expect(page.locator(".notice strong")).to_contain_text("<script>")
    assert await page.locator("main img, main script").count() == 0
    await check_page(page, "run")


async def test_a_script_cannot_hide_a_line_from_its_approver(site, device, page):
    fields = {"suffix": unique("padded"), "risk": "medium"}
    site.api.post(
        "approvals", site.submit(site.publish("-- old\ntrue", **fields), device)["run_id"], "approve"
    )
    tool = site.publish("++ source; echo new\ntrue" + "\n" * 100 + "echo last", **fields)
    run_id = site.submit(tool, device, request_id=unique("r"))["run_id"]
    await page.goto(f"/approvals/{run_id}")
    await expect(page.locator(".added", has_text="+++ source; echo new")).to_be_visible()
    await expect(page.locator(".removed", has_text="--- old")).to_be_visible()
    await expect(page.locator(".position", has_text="source")).to_have_text(["--- source", "+++ source"])
    cut_off = "(boxes) => boxes.filter((box) => box.scrollHeight > box.clientHeight).length"
    assert await page.locator("pre.code").evaluate_all(cut_off) == 0
    site.api.post("approvals", run_id, "reject")


async def test_a_rejections_reason_is_passed_on_and_a_member_cannot_answer(site, device, page, open_as):
    run_id = site.submit(site.publish(risk="medium"), device)["run_id"]
    member = await open_as(site.add_person())
    await member.goto(f"/approvals/{run_id}")
    await expect(member.get_by_role("heading", name="Nothing to answer")).to_be_visible()
    assert [(await member.goto(path)).status for path in ("/audit", "/people", f"/runs/{run_id}")] == [
        403,
        403,
        404,
    ]
    await check_page(member, "error")

    await page.goto(f"/approvals/{run_id}")
    await page.get_by_label("Or say why not").fill("Not during the exam")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("rejected")).to_be_visible()
    assert "Not during the exam" in site.api.get("runs", run_id)["message"]


async def test_a_fleet_run_is_followed_live_filtered_and_cancelled(site, page):
    fleet = [await linked_device(site) for _ in range(3)]
    request = {"tool": site.publish(), "devices": [each.name for each in fleet]}
    run_id = site.api.request("POST", "fleet-runs", query={"wait_seconds": 0}, body=request)["run_id"]
    orders = [await each.next_order() for each in fleet]
    await page.goto("/runs")
    await check_page(page, "runs")
    await page.get_by_role("link", name=request["tool"]).click()
    for each, order, free in zip(fleet, orders, (4, 90), strict=False):
        await each.answer(order.execution, stdout=b'{"free_gb": %d}' % free)

    await expect(page.get_by_role("progressbar")).to_have_attribute("value", "2")
    await check_page(page, "fleet-run")
    await page.get_by_label("Keep where").fill("output.free_gb < 10")
    await page.get_by_role("button", name="Apply").click()
    cards = page.locator("#result .stack .card")
    await expect(cards).to_have_count(2)
    await expect(cards.first).to_contain_text(fleet[2].name)
    await expect(cards.first).to_contain_text("could not tell, because it has not finished")
    await check_page(page, "fleet-run-filtered")
    await page.get_by_role("button", name="Cancel the run").click()
    await fleet[2].receive()
    await fleet[2].answer(orders[2].execution, "cancelled")
    await expect(page.get_by_text("1 cancelled")).to_be_visible()
    assert site.status(run_id) == "cancelled"
    await page.goto("/runs")
    await expect(page.get_by_role("row").filter(has_text=request["tool"])).to_contain_text("2 succeeded")


@pytest.mark.usefixtures("device")
async def test_devices_are_invited_tagged_and_revoked(site, page):
    await page.goto("/devices")
    await page.get_by_text("Invite devices").click()
    await page.get_by_role("button", name="Make an invite").click()
    await expect(page.get_by_role("dialog")).to_contain_text("msiexec /i sealrun-agent.msi INVITE=sealrun1_")
    await check_page(page, "invite")
    await page.keyboard.press("Escape")
    device = await linked_device(site, os_version=HTML, signed_in_user=HTML)
    await page.get_by_role("searchbox").fill(device.name)
    await page.keyboard.press("Enter")
    await page.wait_for_url("**query=*")
    await check_page(page, "devices")
    await page.get_by_role("link", name=device.name, exact=True).click()

    await page.get_by_label("New tags").fill("Lab, finance")
    await page.keyboard.press("Enter")
    await page.get_by_role("button", name="Remove lab").click()
    await expect(page.get_by_role("button", name="Remove lab")).to_have_count(0)
    await page.get_by_role("textbox", name="Owner").fill("nobody at all")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("There is no person")
    await expect(page.get_by_text(HTML).first).to_be_visible()
    await check_page(page, "device")
    page.once("dialog", lambda question: question.accept())
    await page.get_by_role("button", name="Revoke this device").click()
    await expect(page.get_by_text("revoked", exact=True)).to_be_visible()
    assert site.api.get("devices", device.name)["tags"] == ["finance"]


async def test_owners_are_previewed_and_assigned_from_a_file(site, page):
    device = await linked_device(site)
    sheet = f"Computer Name;Username\n{device.name};admin\n{HTML};admin\n".encode("utf-16")
    await page.goto("/devices")
    await page.get_by_text("Assign owners from a file").click()
    await page.get_by_label("CSV file").set_input_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": sheet}
    )
    await page.get_by_role("button", name="Preview").click()
    await expect(page.get_by_text("1 to assign, 0 unchanged, 1 skipped")).to_be_visible()
    await expect(page.get_by_role("group", name="Rows of the file")).to_contain_text(HTML)
    await check_page(page, "assign")
    assert site.api.get("devices", device.name)["owner"] is None
    await page.get_by_role("button", name="Assign", exact=True).click()
    await expect(page.get_by_text("1 assigned")).to_be_visible()
    assert site.api.get("devices", device.name)["owner"] == "admin"


async def test_a_member_is_shown_how_to_connect_without_a_token(site, open_as):
    page = await open_as(site.add_person())
    await page.goto("/clients")
    await page.get_by_text("VS Code", exact=True).click()
    shown = await page.get_by_role("group", name="Configuration of VS Code").text_content()
    assert json.loads(shown) == {"servers": {"sealrun": {"type": "http", "url": f"{site.url}/mcp"}}}
    await check_page(page, "connect")


async def test_a_client_made_in_the_console_works_within_its_scope(site, device, page):
    name, allowed, other = unique("helper"), site.publish(), site.publish()
    await page.goto("/clients")
    await page.locator("details").first.evaluate("details => details.open = true")
    await page.get_by_label("Name", exact=True).fill(name)
    await page.locator("[name='scope.tools']").fill(allowed)
    await page.get_by_role("button", name="Add the client").click()
    token = await page.get_by_role("group", name="Token", exact=True).text_content()
    await page.get_by_role("dialog").get_by_text("Codex", exact=True).click()
    await expect(page.get_by_role("group", name="For Codex")).to_contain_text(f'"Bearer {token}"')
    await page.get_by_role("button", name="Done").click()
    await check_page(page, "clients")
    async with site.mcp(token) as client:
        assert [tool.meta["id"] for tool in (await client.list_tools()).tools if tool.meta] == [allowed]

    await page.get_by_role("link", name=name).click()
    await page.get_by_label("Tool id").fill(other)
    await page.get_by_role("button", name="Set the policy").click()
    await expect(page.get_by_text(other)).to_be_visible()
    await check_page(page, "client")


async def test_a_role_change_ends_that_persons_session(site, page, open_as):
    person = site.add_person()
    theirs = await open_as(person)
    site.api.post("groups", name=unique("Help desk "), members=[person.name])
    await page.goto(f"/people?query={person.name}")
    await check_page(page, "people")
    row = page.get_by_role("row", name=person.name).first
    await row.get_by_label("approver").check()
    await row.get_by_role("button", name="Save roles").click()
    await expect(page.get_by_text("Roles saved.")).to_be_visible()

    await theirs.goto("/runs")
    assert "/sign-in" in theirs.url
    assert person.get("me")["roles"] == ["approver"]
    await page.goto("/audit?action=person.changed")
    await page.get_by_role("button", name="Verify the chain").click()
    await expect(page.get_by_role("dialog", name="The chain holds")).to_be_visible()
    await page.keyboard.press("Escape")
    await check_page(page, "audit")


async def test_the_overview_guides_a_new_admin_and_pauses_ai(open_as, tmp_path):
    with running_installation(tmp_path) as fresh:
        page = await open_as(fresh.api, at=fresh)
        await expect(page.get_by_role("link", name="Invite a device")).to_be_visible()
        device = fresh.add_device()
        for source in ("true", "true", "false"):
            fresh.finished(fresh.submit(fresh.publish(source), device)["run_id"])
        page.once("dialog", lambda question: question.accept())
        await page.get_by_role("button", name="Pause all AI access").click()
        await expect(page.get_by_role("button", name="Resume AI access")).to_be_visible()
        await expect(page.get_by_role("heading", name="Failures")).to_contain_text("1 in 14 days")
        await check_page(page, "overview")
        assert fresh.api.get("policy")["ai_paused"]
        await page.close()


async def test_a_cookie_alone_changes_nothing_and_ends_on_sign_out(site, page):
    [cookie] = await page.context.cookies()
    http = site.http("none")
    http.headers = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    assert (cookie["httpOnly"], http.get("/api/v1/me").status_code) == (True, 200)
    for headers in ({}, {"X-CSRF-Token": "guess"}):
        assert http.patch("/api/v1/policy", json={"ai_paused": True}, headers=headers).status_code == 403
    assert site.http(cookie["value"]).get("/api/v1/me").status_code == 401

    await page.get_by_role("button", name="Sign out").click()
    await page.wait_for_url("/sign-in")
    assert http.get("/api/v1/me").status_code == 401


def test_revoking_a_token_ends_its_links_and_what_came_of_them(site):
    person = site.add_person()
    stolen = person.post("tokens", name="stolen")

    def link(http):
        return {"token": http.post("/api/v1/sign-in-links", json={}).json()["url"].partition("#")[2]}

    def session(given):
        http = site.http("none")
        http.headers = {}
        assert http.post("/sign-in/link", json=given).status_code == 200
        http.headers = {
            "X-CSRF-Token": re.search('csrf-token" content="(.+?)"', http.get("/account").text)[1]
        }
        return http

    first, unused = session(link(site.http(stolen["token"]))), link(site.http(stolen["token"]))
    made = site.http(first.post("/api/v1/tokens", json={"name": "made"}).json()["token"])
    offspring = [first, session(link(first)), made]
    unrelated = session({"token": person.post("sign-in-links")["url"].partition("#")[2]})
    assert [each.get("/api/v1/me").status_code for each in offspring] == [200] * 3

    person.request("DELETE", "tokens", stolen["id"])
    assert [each.get("/api/v1/me").status_code for each in offspring] == [401] * 3
    assert site.http("none").post("/sign-in/link", json=unused).status_code == 401
    assert unrelated.get("/api/v1/me").status_code == 200


def test_signing_in_again_ends_the_browsers_earlier_session(site):
    browser, copy, cookies = site.http("none"), site.http("none"), []
    for _ in range(2):
        token = site.api.post("sign-in-links")["url"].partition("#")[2]
        cookies.append(browser.post("/sign-in/link", json={"token": token}).cookies["sealrun"])
    copy.headers = {}
    answers = [copy.get("/api/v1/me", headers={"Cookie": f"sealrun={each}"}) for each in cookies]
    assert [each.status_code for each in answers] == [401, 200]


def test_a_sign_in_link_works_once(site):
    token = site.json("console")["url"].partition("#")[2]
    assert [site.http("none").post("/sign-in/link", json={"token": token}).status_code for _ in range(2)] == [
        200,
        401,
    ]
