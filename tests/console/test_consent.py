"""The whole OAuth flow, with the SDK's own client and a real browser."""

import asyncio
from urllib.parse import urlencode

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client
from playwright.async_api import expect

from tests.support.browser import (
    add_authenticator,
    add_passkey,
    check_page,
    new_page,
    sign_in,
)
from tests.support.installation import call, refusal, running_installation, unique
from tests.support.oauth import App, answer_in, console_of
from tests.support.processes import free_port

PASSWORD = "a long and unusual passphrase"


async def test_the_sdk_signs_in_gets_consent_and_runs_a_tool(site, browser, device):
    person, faults = site.add_person("admin"), []
    console_of(site, person).put("/account/password", json={"password": PASSWORD}).raise_for_status()
    reading, changing = site.publish("echo through-oauth"), site.publish(risk="low")
    opened = asyncio.Queue()

    async def answer(page):
        await page.goto(await opened.get())
        await page.get_by_label("Name").fill(person.name)
        await page.get_by_label("Password").fill(PASSWORD)
        await page.get_by_role("button", name="Sign in with a password").click()
        await expect(page.get_by_role("heading")).to_have_text("Give access to a program on this computer?")
        await expect(page.get_by_text("It calls itself")).to_contain_text("Test Desk unverified")
        await check_page(page, "consent")
        await page.get_by_label("Highest risk").select_option("read_only")
        await page.locator("[name='scope.devices']").fill(device.name)
        await page.get_by_role("button", name="Allow").click()

    async def use():
        auth = BrowserAuth("Test Desk", open_url=opened.put)
        async with (
            httpx2.AsyncClient(auth=auth, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(f"{site.url}/mcp", http_client=http)) as client,
        ):
            assert "run_tool" in [tool.name for tool in (await client.list_tools()).tools]
            assert (await call(client, "run_tool", tool=reading))["output"].strip() == "through-oauth"
            assert "denied" in await refusal(client, "run_tool", tool=changing)
            # With its access token gone, it refreshes and asks nobody.
            site.sql("DELETE FROM credentials WHERE client_id IS NOT NULL AND expires_at IS NOT NULL")
            assert (await call(client, "run_tool", tool=reading))["status"] == "succeeded"

    page = await new_page(browser, site, faults)
    await asyncio.gather(answer(page), use())
    await page.goto("/clients")
    await expect(page.get_by_role("row", name=f"Test Desk ({person.name})")).to_contain_text("OAuth grant")
    assert [each for each in faults if not each.startswith(("http://127.0.0.1:", "http://localhost:"))] == []


async def answered(page, role, name):
    await page.get_by_role(role, name=name).click()
    await page.wait_for_url("/healthz?*")
    return answer_in(page.url)


async def test_denying_pasting_a_token_and_consenting_with_a_passkey(tmp_path, open_as):
    with running_installation(tmp_path, url=f"http://localhost:{free_port()}") as site:
        app, static = App(site, redirect=f"{site.url}/healthz"), site.add_client()
        asking = f"/oauth/authorize?{urlencode(app.request())}"
        page = await open_as(None, site)
        await page.goto(asking)
        await page.get_by_role("link", name="Use a client token instead").click()
        await page.get_by_label("Client token").fill(static)
        await check_page(page, "consent-token")
        assert app.redeem((await answered(page, "button", "Allow"))["code"]).is_success

        await sign_in(page, site.api)
        await page.goto(asking)
        denied = {"error": "access_denied", "state": "a b&c'", "iss": site.url}
        assert await answered(page, "link", "Deny") == denied

        await add_authenticator(page)
        await add_passkey(page)
        await page.evaluate(
            "import('/static/console.js').then(({api}) => api('PATCH', '/policy', {passkey_approvals: true}))"
        )
        await page.goto(asking)
        async with page.expect_response(lambda response: response.status == 403) as without_passkey:
            code = (await answered(page, "button", "Allow"))["code"]
        assert (await without_passkey.value).url == f"{site.url}/oauth/authorize"
        assert app.redeem(code).is_success


async def test_consent_offers_ones_connectors_sums_up_and_undoes_no_narrowing(site, open_as):
    person, usable, other = site.add_person("operator"), unique("tickets"), unique("payroll")
    for name in (usable, other):
        site.api.post("connectors", name=name, base_url=f"https://{name}.example")
    site.api.post("groups", name=unique("desk"), members=[person.name], scope={"connectors": [usable]})
    page, app = await open_as(person), App(site, redirect=f"{site.url}/healthz")
    asking, summary = f"/oauth/authorize?{urlencode(app.request())}", page.locator("#summary")
    await page.goto(asking)
    await expect(summary).to_contain_text("on all devices; through no connector")
    await expect(page.locator("main")).not_to_contain_text(other)
    await page.get_by_label(usable).check()
    await expect(summary).to_contain_text(f"through the connector {usable}")
    await check_page(page, "consent-connectors")
    promised = await summary.inner_text()
    await answered(page, "button", "Allow")
    [grant] = person.get("clients")
    assert (grant["scope_summary"], grant["scope"]["connectors"]) == (promised, [usable])

    await page.goto(asking)
    narrowed = site.api.patch("clients", grant["name"], scope={"connectors": [], "tools": ["custom.disk.*"]})
    await page.get_by_role("button", name="Allow").click()
    await expect(page.get_by_role("alert")).to_contain_text("connectors: now none")
    assert person.get("clients") == [narrowed]
    await page.get_by_role("button", name="Reload").click()
    await expect(summary).to_have_text(narrowed["scope_summary"])
    for name in (usable, other):
        site.api.request("DELETE", "connectors", name)
