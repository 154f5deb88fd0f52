"""Single sign-on in a browser, against the npm package oidc-provider."""

import asyncio
import contextlib
import json
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import httpx2
import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support import needs
from tests.support.browser import add_authenticator, add_passkey, check_page
from tests.support.installation import running_installation
from tests.support.oauth import App, answer_in
from tests.support.processes import free_port, wait_until
from tests.support.workstation import Workstation

pytestmark = needs.program("oidc-node")

PASSWORD = "a long and unusual phrase 7"


@pytest.fixture(scope="module")
def url():
    return f"http://localhost:{free_port()}"


@pytest.fixture(scope="module")
def provider(url):
    port = free_port()
    command = [
        "oidc-node",
        Path(__file__).with_name("openid_provider.cjs"),
        str(port),
        f"{url}/sign-in/sso/callback",
    ]
    # It ends when its input is closed.
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE),
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http,
    ):

        def answers():
            with contextlib.suppress(httpx2.TransportError):
                return http.get("/jwks").is_success

        wait_until(answers, "the provider")
        yield http


@pytest.fixture(scope="module")
def company(tmp_path_factory, url, provider):
    with running_installation(
        tmp_path_factory.mktemp("sso"),
        url=url,
        sso_issuer=str(provider.base_url).rstrip("/"),
        sso_client_id="sealrun",
        sso_client_secret="a+secret/with:signs%",
        sso_label="Example ID",
        sso_roles={"IT": ["operator"]},
        sso_recheck_seconds=1,
    ) as made:
        yield made


@pytest_asyncio.fixture(loop_scope="session")
async def visit(browser, company):
    """A page that may also go to the provider and to the port of `sealrun login`."""
    context = await browser.new_context(base_url=company.url)
    ours = (company.url, "http://127.0.0.1:")
    # The provider's page links to a style sheet on the internet.
    await context.route(lambda url: not url.startswith(ours), lambda route: route.abort())
    return await context.new_page()


def enrol(provider, subject, *groups):
    claims = {"email": f"{subject}@example.com", "email_verified": True, "groups": groups}
    provider.put(f"/people/{subject}", json=claims).raise_for_status()


async def through_provider(page, subject):
    await page.context.clear_cookies(domain="127.0.0.1")
    await page.get_by_role("link", name="Sign in with Example ID").click()
    await page.get_by_placeholder("Enter any login").fill(subject)
    await page.get_by_placeholder("and password").fill("any")
    await page.get_by_role("button", name="Sign-in").click()
    await page.get_by_role("button", name="Continue").click()


async def test_a_stranger_is_refused_and_a_mapped_person_lands_where_they_were_going(
    company, provider, visit
):
    enrol(provider, "eve", "Sales")
    enrol(provider, "ada", "IT")
    await visit.goto("/devices?query=a%26b")
    await through_provider(visit, "eve")
    await expect(visit.get_by_role("alert")).to_contain_text("in no group")
    await check_page(visit, "sso-refused")
    await through_provider(visit, "ada")
    await visit.wait_for_url("/devices?query=a%26b")
    me = await (await visit.request.get("/api/v1/me")).json()
    assert (me["name"], me["roles"]) == ("ada@example.com", ["operator"])


async def test_a_person_disabled_at_the_provider_loses_everything_for_good(company, provider, visit, open_as):
    name, api = "bo@example.com", company.api
    admin = await open_as(api, company)
    await admin.goto("/people")
    await admin.get_by_text("Add a person who uses single sign-on").click()
    await admin.get_by_label("Name at the provider").fill(name)
    await admin.get_by_role("button", name="Add for single sign-on").click()
    await expect(admin.get_by_text("single sign-on: expected")).to_be_visible()
    await check_page(admin, "sso-people")
    device, tool = company.add_device(owner=name, start=False), company.publish()
    enrol(provider, "bo")
    await visit.goto("/")
    await through_provider(visit, "bo")
    await visit.wait_for_url("/")

    token = company.http(api.post("tokens", name="laptop", person=name)["token"])
    client = company.http(company.add_client(owner=name))
    body = {"tool": tool, "device": device.name, "wait_for_device_seconds": 600}
    run = token.post("/api/v1/runs?wait_seconds=0", json=body).json()
    assert run.get("status") == "queued", run
    assert client.post("/mcp", json={}).status_code != 401

    provider.delete("/people/bo").raise_for_status()
    wait_until(lambda: token.get("/api/v1/me").status_code == 401)
    assert client.post("/mcp", json={}).status_code == 401
    assert company.status(run["run_id"]) == "cancelled"
    await visit.goto("/")
    await visit.wait_for_url("/sign-in?*")

    enrol(provider, "bo")
    await through_provider(visit, "bo")
    await visit.wait_for_url("/")
    assert token.get("/api/v1/me").status_code == client.post("/mcp", json={}).status_code == 401


async def test_consent_and_a_login_each_pass_through_the_provider(company, provider, visit, tmp_path):
    enrol(provider, "di", "IT")
    app = App(company, redirect=f"{company.url}/healthz")
    await visit.goto(f"/oauth/authorize?{urlencode(app.request())}")
    await through_provider(visit, "di")
    await visit.get_by_role("button", name="Allow").click()
    await visit.wait_for_url("/healthz?*")
    answer = answer_in(visit.url)
    assert answer["state"] == app.request()["state"]
    granted = app.redeem(answer["code"]).raise_for_status().json()
    async with company.mcp(granted["access_token"]) as client:
        assert (await client.list_tools()).tools

    await visit.context.clear_cookies()
    machine = Workstation(tmp_path)
    with machine.logging_in(company.url) as (process, address):
        await visit.goto(address)
        await through_provider(visit, "di")
        await visit.get_by_role("button", name="Log in").click()
        said, _ = await asyncio.to_thread(process.communicate, timeout=30)
    assert json.loads(said)["person"] == "di@example.com"
    login = company.http(json.loads(machine.files())["plain_token"])
    assert login.get("/api/v1/me").is_success

    provider.delete("/people/di").raise_for_status()
    wait_until(lambda: login.get("/api/v1/me").status_code == 401)
    enrol(provider, "di", "IT")
    await visit.goto("/")
    await through_provider(visit, "di")
    await visit.wait_for_url("/")
    assert login.get("/api/v1/me").status_code == 401
    assert company.http(granted["access_token"]).post("/mcp", json={}).status_code == 401
    assert app.refresh(granted).json()["error"] == "invalid_grant"


async def test_a_linked_person_cannot_sign_in_with_a_password_or_passkey(company, provider, visit):
    person = company.add_person()
    await visit.goto(person.post("sign-in-links")["url"])
    await visit.get_by_role("button", name="Sign in with this link").click()
    await visit.wait_for_url("/")
    await visit.goto("/account")
    await visit.get_by_label("New password").fill(PASSWORD)
    await visit.get_by_role("button", name="Set the password").click()
    await expect(visit.get_by_role("button", name="Change the password")).to_be_visible()
    await add_authenticator(visit)
    await add_passkey(visit)
    attempt = {"name": person.name, "password": PASSWORD}
    assert company.http("none").post("/sign-in/password", json=attempt).is_success

    company.api.put("sso", "people", person.name, subject="cy")
    enrol(provider, "cy")
    await visit.goto("/")
    await through_provider(visit, "cy")
    await visit.wait_for_url("/")
    assert company.http("none").post("/sign-in/password", json=attempt).status_code == 401
    await visit.goto("/account")
    await expect(visit.get_by_text("Change your password there")).to_be_visible()
    await expect(visit.get_by_label("New password")).to_have_count(0)
    await visit.goto("/sign-in")
    await visit.get_by_role("button", name="Sign in with a passkey").click()
    await expect(visit.get_by_text("signs in through single sign-on")).to_be_visible()
