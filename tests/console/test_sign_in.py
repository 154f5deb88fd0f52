"""Passwords, passkeys and passkey approvals, with Chromium's virtual authenticator."""

import base64
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from playwright.async_api import expect

from sealrun_server.doors.cli.api import Api
from sealrun_server.runs.policy import Policy, Situation, decide, tightens
from sealrun_shared.errors import SealrunError
from sealrun_shared.tool import Risk
from tests.support.browser import add_authenticator, add_passkey, check_page
from tests.support.installation import definition, running_installation, unique
from tests.support.processes import free_port
from tests.support.simulated_device import enrolled_device

PASSWORD = "crème brûlée on a tuesday"
# The console's own request, answered with its result or its error's message.
SEND = """async (given) => {
  const { api } = await import("/static/console.js");
  return api(...given).catch((error) => error.message);
}"""
TOUCH = """async ([path, body, changes]) => {
  const [{ api }, { ask }] = [await import("/static/console.js"), await import("/static/passkeys.js")];
  return ask("get", { ...(await api("POST", path, body)), ...changes });
}"""


@pytest.fixture
def own(tmp_path):
    """The tests stand in for a proxy, so that they can come from several addresses."""
    settings = {"url": f"http://localhost:{free_port()}", "trusted_proxies": ["127.0.0.1/32", "::1/128"]}
    with running_installation(tmp_path, **settings) as made:
        yield made


async def send(page, *request):
    return await page.evaluate(SEND, list(request))


async def touch(page, path, body=None, **changes):
    return await page.evaluate(TOUCH, [f"//challenges/{path}", body or {}, changes])


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def with_password(page, name, password=PASSWORD):
    await page.get_by_label("Name").fill(name)
    await page.get_by_label("Password").fill(password)
    await press(page, "Sign in with a password")


def guess(site, name, password, address):
    body, headers = {"name": name, "password": password}, {"X-Forwarded-For": address}
    return httpx2.post(
        f"{site.url}/sign-in/password", json=body, headers=headers, trust_env=False, timeout=60
    )


def audited(site, action):
    return [entry["details"] for entry in site.api.get("audit", limit=500) if entry["action"] == action]


async def test_a_person_sets_uses_and_removes_a_password_and_a_passkey(site, open_as):
    person = site.add_person()
    page, elsewhere = await open_as(person), await open_as(person)
    page.on("dialog", lambda dialog: dialog.accept())
    await page.goto("/account")
    for weak, why in (("short", "too short"), ("a" * 20, "too easy"), (person.name * 3, "too easy")):
        assert why in await send(page, "PUT", "//account/password", {"password": weak})
    await page.get_by_label("New password").fill(PASSWORD)
    await press(page, "Set the password")
    await expect(page.get_by_role("button", name="Remove the password")).to_be_visible()

    await elsewhere.goto("/account")
    await with_password(elsewhere, person.name, "not the password")
    await expect(elsewhere.get_by_role("alert")).to_contain_text("name or password is wrong")
    await check_page(elsewhere, "sign-in")
    await with_password(elsewhere, f" {person.name.upper()}", PASSWORD.replace("è", "e\u0300"))
    await elsewhere.wait_for_url("/account")

    await add_authenticator(page)
    await add_passkey(page, "Work phone")
    await press(page, "Sign out")
    await page.wait_for_url("/sign-in")
    await page.goto("/sign-in?next=//elsewhere.invalid")
    async with page.expect_request("**/sign-in/passkey") as sent:
        await press(page, "Sign in with a passkey")
    await page.wait_for_url(f"{site.url}//elsewhere.invalid")
    assert "already used" in await send(page, "POST", "//sign-in/passkey", (await sent.value).post_data_json)
    for junk in ("", "[]", "{}", "[" * 5000, json.dumps({"id": "a", "rawId": "a", "response": {}})):
        assert "not accepted" in await send(page, "POST", "//sign-in/passkey", {"passkey": junk})

    await page.goto("/account")
    await press(page, "Remove the password")
    await expect(page.get_by_text("not set")).to_be_visible()
    assert guess(site, person.name, PASSWORD, "").status_code == 401
    await press(page, "Remove")
    await expect(page.get_by_text("You have no passkey yet")).to_be_visible()
    site.sql("UPDATE credentials SET created_at = 1 WHERE person_id = :id", id=person.get("me")["id"])
    assert "Sign out and in again" in await send(page, "PUT", "//account/password", {"password": PASSWORD})
    for action in ("password.set", "password.removed", "passkey.added", "passkey.removed"):
        assert audited(site, action)


async def test_guesses_are_throttled_but_do_not_lock_the_owner_out(own, open_as):
    page = await open_as(own.api, own)
    await send(page, "PUT", "//account/password", {"password": PASSWORD})
    assert guess(own, "admin", PASSWORD, "192.0.2.1").status_code == 200
    unknown, wrong = guess(own, "hunter2", "x", "192.0.2.2"), guess(own, "admin", "x", "192.0.2.2")
    assert (unknown.status_code, unknown.text) == (wrong.status_code, wrong.text)

    with ThreadPoolExecutor(8) as threads:
        at_once = threads.map(lambda n: guess(own, "admin", "x", f"2001:db8::{n}").status_code, range(8))
    assert sorted(at_once) == [401] * 5 + [429] * 3
    assert {guess(own, "admin", "x", f"198.51.100.{n}").status_code for n in range(14)} == {401}

    own.server.stop()
    own.start()
    assert guess(own, "admin", PASSWORD, "192.0.2.3").status_code == 429
    assert guess(own, "admin", PASSWORD, "192.0.2.1").status_code == 200
    assert audited(own, "person.sign_in_throttled")
    assert "hunter2" not in str(audited(own, "person.sign_in_failed"))


def test_an_ip_address_is_said_to_rule_passkeys_out(tmp_path):
    with running_installation(tmp_path) as site, httpx2.Client(base_url=site.url, trust_env=False) as http:
        assert "Passkeys need a host name" in http.get("/sign-in").text
        assert "Passkeys need a host name" in http.post("/challenges/sign-in", json={}).text


async def require_passkeys(site, open_as):
    page = await open_as(site.api, site)
    page.on("dialog", lambda dialog: dialog.accept())
    page.authenticator = await add_authenticator(page)
    await add_passkey(page)
    await press(page, "Require passkeys")
    await expect(page.get_by_role("button", name="Stop requiring passkeys")).to_be_visible()
    return page


async def test_an_approval_takes_a_touch_made_for_exactly_that_request(own, open_as):
    device, tool, approver = enrolled_device(own), own.publish(risk="medium"), own.add_person("approver")
    colleague = await open_as(approver, own)
    await add_authenticator(colleague)
    await add_passkey(colleague)
    first, second = (
        own.submit(tool, device, wait_for_device_seconds=600, request_id=unique("r"))["run_id"]
        for _ in range(2)
    )
    page = await require_passkeys(own, open_as)
    await check_page(page, "account")
    await colleague.goto("/account")
    await press(colleague, "Sign in with a passkey")
    await colleague.wait_for_url("/account")

    async def approve(run_id, **body):
        return await send(page, "POST", f"/approvals/{run_id}/approve", body)

    answer = await touch(page, f"approvals/{first}")
    with pytest.raises(SealrunError, match="a token cannot"):
        own.api.post("approvals", first, "approve", passkey=answer)
    assert "needs your passkey" in await approve(first)
    assert "another request" in await approve(second, passkey=answer)
    assert "another request" in await approve(first, passkey=answer, always_seconds=3600)
    assert "another request" in await approve(first, passkey=await touch(colleague, f"approvals/{first}"))
    assert "another request" in await approve(first, passkey=await touch(page, "sign-in"))
    options = await send(page, "POST", f"//challenges/approvals/{first}", {})
    borrowed = await touch(colleague, f"approvals/{first}", challenge=options["challenge"])
    assert "not registered" in await approve(first, passkey=borrowed)
    await page.authenticator("setResponseOverrideBits", isBadUV=True)
    assert "without a PIN" in await approve(first, passkey=await touch(page, f"approvals/{first}"))
    await page.authenticator("setResponseOverrideBits")
    assert {own.status(first), own.status(second)} == {"awaiting_approval"}

    assert (await approve(first, passkey=answer))["status"] == "queued"
    assert "another request" in await approve(second, passkey=answer)
    late = await touch(page, f"approvals/{second}")
    own.sql("UPDATE challenges SET expires_at = 1")
    assert "too late" in await approve(second, passkey=late)
    await page.goto(f"/approvals/{second}")
    async with page.expect_response("**/approve"):
        await press(page, "Approve with your passkey")
    assert own.status(second) == "queued"


async def test_a_token_can_only_read_run_build_and_tighten(own, open_as):
    api, device, tool, other = own.api, enrolled_device(own), own.publish(risk="medium"), own.add_person()
    client = unique("client-")
    own.add_client(client)
    with pytest.raises(SealrunError, match="no passkey"):
        api.patch("policy", passkey_approvals=True)
    early_link = api.post("sign-in-links", person=other.name)["url"]
    page = await require_passkeys(own, open_as)
    assert "works once" in await send(page, "POST", "//sign-in/link", {"token": early_link.split("#")[1]})

    api.post("approvals", own.submit(tool, device, wait_for_device_seconds=600)["run_id"], "reject")
    asking, silent = (
        api.post("tools", definition=definition(risk=each))["id"] for each in ("low", "read_only")
    )
    upload = {"name": "tool.json", "content": base64.b64encode(json.dumps(definition()).encode()).decode()}
    assert [step["action"] for step in api.post("import", "files", files=[upload])] == ["create"]
    api.post("tools", asking, "publish")
    api.patch("policy", ai_paused=True, change_budget=3)
    api.put("tools", tool, "ai-access", on=False)
    for policy in ("confirm", "deny"):
        api.put("tools", tool, "approval", policy=policy)
        api.put("clients", client, "policies", tool, policy=policy)
    api.post("tools", tool, "state", "disable")
    api.patch("people", other.name, disabled=True)

    for method, path, body in (
        ("PATCH", "policy", {"passkey_approvals": False}),
        ("PATCH", "policy", {"ai_paused": False}),
        ("PATCH", "policy", {"ai_paused": True, "change_budget": 4}),
        ("POST", "sign-in-links", {}),
        ("POST", "tokens", {"name": "t", "person": other.name}),
        ("POST", "people", {"name": "new"}),
        ("PATCH", f"people/{other.name}", {"disabled": False}),
        ("PATCH", f"people/{other.name}", {"disabled": True, "roles": ["admin"]}),
        ("POST", "people/admin/reset-sign-in", None),
        ("POST", "groups", {"name": "g"}),
        ("POST", "clients", {"name": "c"}),
        ("PATCH", f"clients/{client}", {"asks_always": False}),
        ("PUT", f"clients/{client}/policies/{tool}", {"policy": "confirm"}),
        ("PUT", f"tools/{tool}/approval", {"policy": "confirm"}),
        ("PUT", f"tools/{asking}/approval", {"policy": "auto"}),
        ("PUT", f"tools/{tool}/ai-access", {"on": True}),
        ("PUT", f"tools/{tool}/confirmer", {"by": "owner"}),
        ("POST", f"tools/{tool}/state/enable", None),
        ("POST", f"tools/{tool}/publish", {}),
        ("POST", f"tools/{silent}/publish", {}),
        ("DELETE", f"tools/{tool}", None),
        ("PUT", f"devices/{device.name}/owner", {"owner": "admin"}),
        ("POST", "invites", {}),
        ("POST", "keys", {}),
    ):
        with pytest.raises(SealrunError, match="a token cannot"):
            api.request(method, *path.split("/"), body=body)
    api.post("clients", client, "revoke")
    api.post("devices", device.name, "revoke")
    assert (await send(page, "POST", f"/tools/{silent}/publish", {}))["revision"] == 1
    in_bulk = {"tools": [{"id": silent, "revision": 1}], "on": True}
    assert "a token cannot" in api.post("bulk", "ai-access", **in_bulk)[0]["problem"]
    assert (await send(page, "POST", "/bulk/ai-access", in_bulk))[0]["problem"] is None

    said = own.cli("recover-admin").stdout
    assert "passkey_approvals is now off" in said
    recovered = Api.of_folder(own.folder)
    assert not recovered.get("policy")["passkey_approvals"]
    page = await open_as(recovered, own)
    await page.goto("/account")
    await expect(page.get_by_text("You have no passkey yet")).to_be_visible()


async def test_a_password_or_cookie_alone_adds_no_passkey_and_loosens_nothing(own, open_as):
    keyless = own.add_person("admin")
    for person in (own.api, keyless):
        await send(await open_as(person, own), "PUT", "//account/password", {"password": PASSWORD})
    page = await require_passkeys(own, open_as)
    off = ("PATCH", "/policy", {"passkey_approvals": False})

    for name, no_passkey, no_change in (
        ("admin", "No passkey answered", "No passkey answered"),
        (keyless.name, "a password is not enough", "you have none"),
    ):
        thief = await open_as(None, own)
        await add_authenticator(thief)
        await thief.goto("/account")
        await with_password(thief, name)
        await thief.get_by_label("Name of the new passkey").fill("Mine")
        await press(thief, "Add a passkey")
        await expect(thief.get_by_role("alert")).to_contain_text(no_passkey)
        assert no_change in await send(thief, *off)
        assert no_change in await send(thief, "POST", "/sign-in-links", {})
    assert len(own.sql("SELECT id FROM passkeys")) == 1

    async with page.expect_request(lambda sent: "x-passkey" in sent.headers) as sent:
        link = await send(page, "POST", "/sign-in-links", {"person": keyless.name})
    used = (await sent.value).headers["x-passkey"]
    assert "already used" in await send(page, "POST", "/sign-in-links", {"person": keyless.name}, used)
    assert "another request" in await send(page, "POST", "/sign-in-links", {}, used)
    assert "another request" in await send(page, *off, used)
    await send(thief, "POST", "//sign-in/link", {"token": link["url"].split("#")[1]})
    await add_passkey(thief)

    await press(page, "Remove")
    await expect(page.get_by_role("alert")).to_contain_text("this is your last")

    async def change_device(route):
        if "x-passkey" in route.request.headers:
            await page.authenticator("clearCredentials")
        await route.continue_()

    await page.route("**/challenges/new-passkey", change_device)
    await add_passkey(page, "Spare key")
    await page.goto(f"/people?query={keyless.name}")
    await press(page, "Reset sign-in")
    async with page.expect_response(lambda got: got.url.endswith("reset-sign-in") and got.ok) as got:
        await page.get_by_role("dialog").get_by_role("button", name="End").click()
    reset = await (await got.value).json()
    assert (reset["passkeys_removed"], reset["password_removed"]) == (1, True)
    await page.goto("/account")
    await press(page, "Stop requiring passkeys")
    await expect(page.get_by_text("not required")).to_be_visible()


def test_a_change_that_counts_as_tightening_never_frees_a_call():
    policies, strictness = [None, *Policy], list(Policy).index
    for risk, old, new, other in itertools.product(Risk, policies, policies, policies):
        for changed, fixed in itertools.permutations(("tool_policy", "client_policy")):
            before, after = (decide(Situation(risk, **{changed: each, fixed: other})) for each in (old, new))
            assert not tightens(old, new) or strictness(after.policy) >= strictness(before.policy)
