"""Ending access in the console: the list comes first."""

import re

from playwright.async_api import expect

from sealrun_server.doors.cli.api import Api
from tests.support.browser import check_page
from tests.support.installation import unique


def works(site, token):
    return site.http(token).get("/api/v1/me").is_success


async def test_an_admin_sees_what_a_leaver_made_and_keeps_some(site, page):
    leaver, stays, goes = site.add_person("admin"), site.add_person(), site.add_person()
    kept, ended = (leaver.post("tokens", name="Laptop", person=each.name)["token"] for each in (stays, goes))
    leaver.post("invites")
    await page.goto(f"/people?query={leaver.name}")
    disable = page.get_by_role("row").filter(has=page.get_by_role("cell", name=leaver.name, exact=True))
    disable = disable.get_by_role("button", name="Disable")

    await disable.click()
    await page.get_by_role("button", name="Cancel").click()
    assert works(site, leaver.token)
    await disable.click()
    await page.get_by_label(f"Keep: {stays.name}", exact=True).check()
    await check_page(page, "people-ending")
    unseen = leaver.post("tokens", name="Late", person=stays.name)["token"]
    await page.get_by_role("button", name="End the rest").click()

    report = page.get_by_role("dialog", name="These credentials have ended")
    await expect(report).to_contain_text(goes.name)
    await expect(report).to_contain_text("Device invite")
    assert [works(site, each) for each in (leaver.token, kept, ended, unseen)] == [False, True, False, False]


async def test_the_list_shows_what_stays_because_its_maker_is_kept(site, page):
    leaver, admin, recruit = site.add_person("admin"), site.add_person("admin"), site.add_person()
    admins = Api.of_folder(site.folder, leaver.post("tokens", name="Laptop", person=admin.name)["token"])
    recruits = admins.post("tokens", name="First day", person=recruit.name)["token"]
    leaver.post("invites")
    await page.goto(f"/people?query={leaver.name}")
    row = page.get_by_role("row").filter(has=page.get_by_role("cell", name=leaver.name, exact=True))
    await row.get_by_role("button", name="Disable").click()
    items = page.get_by_role("dialog").get_by_role("listitem")

    await page.get_by_label(f"Keep: {admin.name}", exact=True).check()

    await expect(items.filter(has_text="First day")).to_contain_text("stays with its maker")
    await expect(items.filter(has_text="invite")).not_to_contain_text("stays")
    await page.get_by_role("button", name="End the rest").click()
    await expect(page.get_by_role("dialog")).to_contain_text(re.compile("These stay.*First day"))
    assert works(site, recruits)


async def test_keep_all_keeps_everyone_else(site, page):
    leaver = site.add_person("admin")
    tokens = [leaver.post("tokens", name="Laptop", person=site.add_person().name)["token"] for _ in range(2)]
    await page.goto(f"/people?query={leaver.name}")
    row = page.get_by_role("row").filter(has=page.get_by_role("cell", name=leaver.name, exact=True))
    await row.get_by_role("button", name="Reset sign-in").click()
    await page.get_by_role("button", name="Keep all").click()
    async with page.expect_response(lambda got: "reset-sign-in?keep=*&" in got.url):
        await page.get_by_role("button", name="End the rest").click()
    assert [works(site, each) for each in (leaver.token, *tokens)] == [False, True, True]


async def test_a_member_makes_and_revokes_a_token(site, open_as):
    page, name = await open_as(site.add_person()), unique("Script ")
    await page.goto("/account")
    await page.get_by_text("Make a token").click()
    await page.get_by_label("What it is for").fill(name)
    await page.get_by_role("button", name="Make the token").click()
    token = await page.get_by_role("group", name="It is shown only now").text_content()
    await page.get_by_role("button", name="Done").click()
    assert works(site, token)

    page.on("dialog", lambda question: question.accept())
    await page.get_by_role("row", name=name).get_by_role("button", name="Revoke").click()
    await expect(page.get_by_role("row", name=name)).to_have_count(0)
    assert not works(site, token)
    await check_page(page, "account-tokens")


async def test_an_invite_is_listed_and_withdrawn(site, page):
    invite = site.api.post("invites", uses=7, tags=["lab"])["id"]
    page.on("dialog", lambda question: question.accept())
    await page.goto("/devices")
    await page.get_by_text("open invite").first.click()
    await check_page(page, "devices-invites")
    await page.get_by_role("row", name=invite).get_by_role("button", name="Withdraw").click()
    await expect(page.get_by_text(invite)).to_have_count(0)
    assert invite not in str(site.api.get("invites"))
