"""`sealrun login` and `logout`, with real processes, a real browser and a real keyring."""

import asyncio
import contextlib
import json
import secrets
import subprocess
from datetime import datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from playwright.async_api import expect

from sealrun_server.access.pkce import challenge_of
from sealrun_server.doors.cli.api import Api
from sealrun_shared.errors import SealrunError
from tests.support import needs
from tests.support.browser import add_authenticator, add_passkey, check_page, sign_in
from tests.support.installation import running_installation
from tests.support.oauth import console_of
from tests.support.processes import free_port, wait_until
from tests.support.workstation import Workstation


@pytest.fixture
def machine(tmp_path):
    return Workstation(tmp_path)


async def signed_in(browser, site, person):
    page = await browser.new_page(base_url=site.url)
    await sign_in(page, person)
    return page


async def press(page, process, name="Log in"):
    await page.get_by_text(name, exact=True).click()
    await expect(page.get_by_text("go back to your terminal")).to_be_visible()
    return json.loads((await asyncio.to_thread(process.communicate, timeout=30))[0])


async def test_a_login_is_confirmed_used_replaced_and_ended(site, machine, browser):
    person = site.add_person("builder")
    page = await signed_in(browser, site, person)
    with machine.logging_in(site.url) as (process, address):
        port = dict(parse_qsl(urlsplit(address).query))["port"]
        assert httpx2.get(f"http://127.0.0.1:{port}/?state=x&code=y", trust_env=False).status_code == 404
        await page.goto(address)
        await check_page(page, "cli-login")
        done = await press(page, process)
    assert done["person"] == person.name
    first = Api(site.url, json.loads(machine.files())["plain_token"])
    listed = machine.json("token", "list")[-1]
    life = datetime.fromisoformat(listed["expires_at"]) - datetime.fromisoformat(listed["created_at"])
    assert (listed["name"].startswith("login on "), life) == (True, timedelta(days=7))
    made = Api(site.url, machine.json("token", "create", "ci")["token"])

    with machine.logging_in(site.url, "--expires", "1h") as (process, address):
        await page.goto(address)
        await press(page, process)
    second = Api(site.url, json.loads(machine.files())["plain_token"])
    assert machine.json("logout") == {"url": site.url, "token_ended": True}
    assert machine.files() == ""
    for ended in (first, second, made):
        with pytest.raises(SealrunError, match="expired"):
            ended.get("me")


async def test_cancelling_or_confirming_at_another_address_keeps_nothing(site, machine, browser):
    page = await signed_in(browser, site, site.api)
    with machine.logging_in(site.url) as (process, address):
        await page.goto(address)
        assert "cancelled" in (await press(page, process, "Cancel"))["error"]["message"]
    with machine.logging_in(site.url.replace("localhost", "127.0.0.1")) as (process, address):
        await page.goto(f"/cli-login?{urlsplit(address).query}")
        assert "You confirmed at the server" in (await press(page, process))["error"]["message"]
    assert machine.files() == ""


def test_a_code_serves_once_and_only_with_its_verifier(site):
    person, verifier = site.add_person("member"), secrets.token_urlsafe(32)
    console = console_of(site, person)
    asked = {"challenge": challenge_of(verifier), "machine": "laptop", "seconds": 60}
    code, late = [console.post("/cli-login", json=asked).json()["code"] for _ in range(2)]
    stranger = Api(site.url, "", root="")
    for wrong in ({"verifier": secrets.token_urlsafe(32)}, {"code": code.replace(".60.", ".600.")}):
        with pytest.raises(SealrunError, match="not for this login"):
            stranger.post("cli-login", "token", **{"code": code, "verifier": verifier} | wrong)
    with pytest.raises(SealrunError, match="wrong or revoked"):
        Api(site.url, code.split(".")[0]).get("me")
    with pytest.raises(SealrunError, match="did not come from the console"):
        Api(site.url, person.token, root="").post("cli-login", **asked)
    assert stranger.post("cli-login", "token", code=code, verifier=verifier)["person"] == person.name
    with pytest.raises(SealrunError, match="works once"):
        stranger.post("cli-login", "token", code=code, verifier=verifier)

    for bad in ({"port": "80@example.invalid"}, {"state": "{code}"}, {"seconds": 91 * 86_400}):
        query = asked | {"port": 5000, "state": verifier} | bad
        assert console.get("/cli-login", params=query).status_code == 422
    site.api.patch("people", person.name, disabled=True)
    with pytest.raises(SealrunError, match="works once"):
        stranger.post("cli-login", "token", code=late, verifier=verifier)


async def test_required_passkeys_apply_to_a_login(tmp_path, machine, browser):
    with running_installation(tmp_path, url=f"http://localhost:{free_port()}") as own:
        page = await signed_in(browser, own, own.api)
        await add_authenticator(page)
        await add_passkey(page)
        page.on("dialog", lambda dialog: dialog.accept())
        await page.get_by_role("button", name="Require passkeys").click()
        await page.get_by_role("button", name="Stop requiring passkeys").wait_for()
        asked = []
        page.on("request", lambda sent: asked.append(urlsplit(sent.url).path))
        with machine.logging_in(own.url) as (process, address):
            await page.goto(address)
            assert (await press(page, process))["person"] == "admin"
        assert "/challenges/change" in asked
        own.server.stop()
        assert "sealrun token revoke tok" in machine.cli("logout").stdout
        assert machine.files() == ""


@pytest.mark.linux
def test_each_token_goes_only_to_its_own_server(site, machine):
    person, other = site.add_person("member"), site.url.replace("localhost", "127.0.0.1")

    def holders(**environment):
        return {token["person"] for token in machine.json("token", "list", **environment)}

    said = machine.cli("login", f"{site.url}/", "--with-token", stdin=f"\ufeff{person.token}\r\n").stdout
    [file] = machine.config.iterdir()
    assert str(file) in said and person.token not in said
    assert (file.stat().st_mode & 0o777, machine.config.stat().st_mode & 0o777) == (0o600, 0o700)
    assert holders() == {person.name}
    assert "admin" in holders(SEALRUN_HOME=str(site.folder.path))
    assert "without SEALRUN_TOKEN" in machine.cli("token", "list", SEALRUN_URL=other).stderr
    assert "There is no server" in machine.cli("token", "list", SEALRUN_TOKEN=person.token).stderr

    local = machine.home / ".local/share/sealrun"
    local.mkdir(parents=True)
    (local / "settings.toml").write_text(f'url = "{other}"')
    assert "could be meant for" in machine.cli("token", "list").stderr
    assert holders(SEALRUN_URL=site.url) == {person.name}
    site.api.patch("people", person.name, disabled=True)
    assert f"sealrun login {site.url}" in machine.cli("token", "list", SEALRUN_URL=site.url).stderr
    file.write_text(file.read_text().replace(site.url, other))
    assert "another server" in machine.cli("token", "list").stderr


@pytest.fixture
def desktop(machine):
    """The machine with GNOME's keyring, on a bus of its own that starts no services."""
    bus, run = machine.home / "bus", machine.home / "run"
    run.mkdir(0o700)
    config = machine.home / "bus.conf"
    config.write_text(
        f"<busconfig><type>session</type><listen>unix:path={bus}</listen><policy context='default'>"
        "<allow send_destination='*'/><allow receive_sender='*'/><allow own='*'/></policy></busconfig>"
    )
    del machine.environment["PYTHON_KEYRING_BACKEND"]
    machine.environment |= {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={bus}", "XDG_RUNTIME_DIR": str(run)}
    with contextlib.ExitStack() as stack:

        def start(*command):
            process = subprocess.Popen(command, env=machine.environment, stdin=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        start("dbus-daemon", "--nofork", f"--config-file={config}")
        wait_until(bus.exists, "the bus")
        with start("gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets").stdin as stdin:
            stdin.write(b"a test's password")
        yield machine


@pytest.mark.linux
@needs.program("gnome-keyring-daemon")
@needs.program("dbus-daemon")
def test_a_real_keyring_holds_the_token(site, desktop):
    import secretstorage
    from jeepney.io.blocking import open_dbus_connection

    person = site.add_person("member")
    with open_dbus_connection(desktop.environment["DBUS_SESSION_BUS_ADDRESS"]) as bus:
        wait_until(lambda: secretstorage.check_service_availability(bus), "the keyring")
        assert desktop.json("login", site.url, "--with-token", stdin=person.token)["file"] is None
        held = secretstorage.get_default_collection(bus)
        assert [item.get_secret() for item in held.get_all_items()] == [person.token.encode()]
        assert person.token not in desktop.files()
        assert desktop.json("token", "list")[0]["person"] == person.name
        no_bus = f"unix:path={desktop.home}/none"
        assert "out of reach" in desktop.cli("token", "list", DBUS_SESSION_BUS_ADDRESS=no_bus).stderr
        assert desktop.json("logout")["token_ended"] is False
        assert list(held.get_all_items()) == []
        assert person.get("me")["name"] == person.name

        held.lock()
        assert "--no-keyring" in desktop.cli("login", site.url, "--with-token", stdin=person.token).stderr
        assert desktop.files() == ""
        assert desktop.json("login", site.url, "--with-token", "--no-keyring", stdin=person.token)["file"]


async def test_a_login_survives_signing_in_on_the_way(site, machine, browser):
    person, password = site.add_person("member"), "a few unrelated words"
    console_of(site, person).put("/account/password", json={"password": password}).raise_for_status()
    page = await browser.new_page()
    with machine.logging_in(site.url) as (process, address):
        await page.goto(address)
        await page.get_by_label("Name").fill(person.name)
        await page.get_by_label("Password").fill(password)
        await page.get_by_role("button", name="Sign in with a password").click()
        assert (await press(page, process))["person"] == person.name
