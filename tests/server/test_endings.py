"""Every way to end access against every kind of credential."""

import asyncio
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from sealrun_server.doors.cli.api import Api
from sealrun_shared.errors import SealrunError
from tests.support.authenticator import Authenticator
from tests.support.installation import call, running_installation, unique
from tests.support.oauth import App, at_mcp, console_of, signed_in
from tests.support.processes import free_port, wait_until
from tests.support.simulated_device import SimulatedDevice, enrolled_device

PASSWORD = "four quite unrelated words"
BEARERS = {"token", "link", "session"}
WAYS_IN = {"password", "passkey"}
CLIENTS = {"client", "grant"}
KINDS = BEARERS | WAYS_IN | CLIENTS


@pytest.fixture(scope="module")
def site(database_settings, tmp_path_factory):
    # Passkeys need a host name.
    settings = {"url": f"http://localhost:{free_port()}", **database_settings()}
    with running_installation(tmp_path_factory.mktemp("endings"), **settings) as made:
        yield made


def browser(site):
    return httpx2.Client(base_url=site.url, verify=site.verify, trust_env=False, timeout=60)


def works(site, token):
    return site.http(token).get("/api/v1/me").is_success


def with_password(site, name):
    http = browser(site)
    http.post("/sign-in/password", json={"name": name, "password": PASSWORD}).raise_for_status()
    return signed_in(http)


class Belongings:
    """One credential of each kind for a person, all of which go back to `maker`'s token."""

    def __init__(self, site, maker, name):
        self.site, self.name = site, name
        self.session = console_of(site, maker, name)
        self.session.put("/account/password", json={"password": PASSWORD}).raise_for_status()
        self.passkey = Authenticator(site.url).add(self.session)
        self.grant = App(site).connect(self.session)["access_token"]
        self.token = maker.post("tokens", name="laptop", person=name)["token"]
        self.client = maker.post("clients", name=unique("client-"), owner=name)["token"]
        self.link = maker.post("sign-in-links", person=name)["url"].partition("#")[2]

    def working(self):
        site = self.site
        site.sql("DELETE FROM throttles")
        answers = {
            "token": site.http(self.token).get("/api/v1/me"),
            "link": browser(site).post("/sign-in/link", json={"token": self.link}),
            "session": self.session.get("/api/v1/me"),
            "password": browser(site).post(
                "/sign-in/password", json={"name": self.name, "password": PASSWORD}
            ),
            "passkey": self.passkey.sign_in(browser(site)),
            "client": at_mcp(site, self.client),
            "grant": at_mcp(site, self.grant),
        }
        assert all(answer.status_code in (200, 204, 401, 403) for answer in answers.values()), answers
        return {kind for kind, answer in answers.items() if answer.is_success}


class Office:
    """An admin who has used one token to set up themselves, a colleague, an invite and a device."""

    def __init__(self, site):
        self.site, self.admin = site, site.add_person("admin")
        self.name, self.token_id = self.admin.name, own_token_id(self.admin)
        self.colleague = site.api.post("people", name=unique("sam-"), roles=["admin"])["name"]
        self.own, self.others = (Belongings(site, self.admin, each) for each in (self.name, self.colleague))
        issued = self.admin.post("invites", uses=5)
        self.invite, self.invite_id, self.device = issued["invite"], issued["id"], SimulatedDevice(site.url)
        self.device.enrol(self.invite).raise_for_status()

    def send(self, method, *path, body=None, **query):
        return self.site.api.request(method, *path, body=body, query=query)

    def revoke(self, **query):
        return self.send("DELETE", "tokens", self.token_id, **query)

    def disable(self, **query):
        return self.send("PATCH", "people", self.name, body={"disabled": True}, **query)

    def demote(self, **query):
        return self.send("PATCH", "people", self.name, body={"roles": ["operator"]}, **query)

    def reset(self, **query):
        return self.send("POST", "people", self.name, "reset-sign-in", **query)

    def log_out(self):
        return self.admin.post("tokens", self.token_id, "expire")

    def working(self):
        assert not self.site.api.get("devices", self.device.name)["revoked"]
        return (
            self.own.working(),
            self.others.working(),
            SimulatedDevice(self.site.url).enrol(self.invite).is_success,
        )


def own_token_id(person):
    return next(each["id"] for each in person.get("tokens") if each["person"] == person.name)


def disable_and_enable(office):
    office.disable()
    office.send("PATCH", "people", office.name, body={"disabled": False})


NONE = set()
# What still works afterwards: of the admin's own, of their colleague's, and the invite.
TABLE = {
    "nothing": (lambda _: None, KINDS, KINDS, True),
    "revoke": (Office.revoke, NONE, NONE, False),
    "revoke, as a dry run": (lambda o: o.revoke(dry_run=True), KINDS, KINDS, True),
    "revoke, keeping the colleague": (lambda o: o.revoke(keep=o.colleague), NONE, KINDS, False),
    "revoke, keeping its holder and the invite": (
        lambda o: o.revoke(keep=[o.name, o.invite_id]),
        KINDS,
        NONE,
        True,
    ),
    "revoke, keeping everyone else": (lambda o: o.revoke(keep="*"), NONE, KINDS, True),
    "revoke again what was kept": (lambda o: (o.revoke(keep="*"), o.revoke()), NONE, NONE, False),
    "disable": (Office.disable, NONE, NONE, False),
    "disable, as a dry run": (lambda o: o.disable(dry_run=True), KINDS, KINDS, True),
    "disable, keeping the colleague": (lambda o: o.disable(keep=o.colleague), NONE, KINDS, False),
    "disable and enable": (disable_and_enable, WAYS_IN | {"token", "client"}, NONE, False),
    "demote": (Office.demote, KINDS - {"link", "session"}, NONE, False),
    "demote, keeping everyone else": (lambda o: o.demote(keep="*"), KINDS - {"link", "session"}, KINDS, True),
    "reset sign-in": (Office.reset, NONE, NONE, False),
    "reset sign-in, keeping everyone": (lambda o: o.reset(keep=["*", o.name]), CLIENTS, KINDS, True),
    "log out": (Office.log_out, WAYS_IN | CLIENTS, WAYS_IN | CLIENTS, True),
    "log out, then revoke": (lambda o: (o.log_out(), o.revoke()), NONE, NONE, False),
    "log out, then disable": (lambda o: (o.log_out(), o.disable()), NONE, NONE, False),
    "sign out": (lambda o: o.own.session.post("/sign-out"), KINDS - {"session"}, KINDS, True),
    "withdraw the invite": (lambda o: o.send("DELETE", "invites", o.invite_id), KINDS, KINDS, False),
}


ON_BOTH = (
    "revoke",
    "revoke, keeping the colleague",
    "disable",
    "demote",
    "reset sign-in",
    "log out",
    "sign out",
)
WAYS = [way if way in ON_BOTH else pytest.param(way, marks=pytest.mark.one_database) for way in TABLE]


@pytest.mark.parametrize("way", WAYS)
def test_a_way_to_end_access_ends_exactly_its_share(site, way):
    office, (end, *expected) = Office(site), TABLE[way]
    end(office)
    assert list(office.working()) == expected


def test_what_ended_is_listed_as_the_dry_run_said_and_is_audited(site):
    office = Office(site)
    entries = len(site.api.get("audit", action="credential"))
    plan = office.revoke(dry_run=True, keep=office.name)
    assert len(site.api.get("audit", action="credential")) == entries
    done = office.revoke(keep=office.name)

    assert (done["ended"], done["kept"]) == (plan["ended"], plan["kept"])
    listed = KINDS | {"connection"}
    assert {each["kind"] for each in done["kept"]} == listed
    assert {(each["person"], each["kind"]) for each in done["ended"]} == {
        (office.name, "token"),
        (None, "invite"),
        *((office.colleague, kind) for kind in listed),
    }
    recorded = str(site.api.get("audit", limit=30))
    assert all(each["id"] in recorded for each in done["ended"] + done["kept"])


@pytest.mark.one_database
@pytest.mark.parametrize("way", [Office.revoke, Office.disable, Office.demote, Office.reset])
def test_the_list_has_each_of_the_persons_own_credentials_that_ends(site, way):
    office = Office(site)
    plan = way(office, dry_run=True)["ended"]
    assert way(office)["ended"] == plan
    office.send("PATCH", "people", office.name, body={"disabled": False})
    listed = {each["kind"] for each in plan if each["person"] == office.name}
    assert listed - {"connection"} == KINDS - office.own.working()


@pytest.mark.parametrize("keeps", [False, True])
def test_a_reset_ends_the_ai_clients_that_someone_else_made_for_the_person(site, keeps):
    person = site.add_person()
    client, anothers = site.add_client(owner=person.name), site.add_client()
    done = site.json("person", "reset-sign-in", person.name, *["--keep", person.name] * keeps)
    assert "client" in {each["kind"] for each in done["kept" if keeps else "ended"]}
    assert (at_mcp(site, client).is_success, at_mcp(site, anothers).is_success) == (keeps, True)


def test_a_disabled_persons_token_is_not_listed_as_active(site):
    name = site.add_person().name
    site.api.patch("people", name, disabled=True)
    assert [each["state"] for each in site.api.get("tokens") if each["person"] == name] == ["suspended"]


@pytest.mark.parametrize("name", ["nobody", "nobody\0"])
def test_a_misspelt_name_to_keep_ends_nothing(site, name):
    admin = site.add_person("admin")
    with pytest.raises(SealrunError, match="no person 'nobody"):
        site.api.request("DELETE", "tokens", own_token_id(admin), query={"keep": name})
    assert works(site, admin.token)


def test_a_password_that_a_thief_set_makes_nothing_that_outlives_the_token(site):
    victim, other = site.add_person("admin"), site.add_person("admin")
    console_of(site, victim).put("/account/password", json={"password": PASSWORD}).raise_for_status()
    thief = with_password(site, victim.name)
    minted = thief.post("/api/v1/tokens", json={"name": "mine", "person": other.name}).json()["token"]
    thief.put("/account/password", json={"password": PASSWORD[::-1]}).raise_for_status()
    thief.post("/sign-out")
    assert works(site, minted)

    ended = site.api.request("DELETE", "tokens", own_token_id(victim))["ended"]

    assert {each["kind"] for each in ended} == {"token", "password"}
    assert not works(site, minted) and works(site, other.token)


def test_a_token_makes_no_token_link_or_session_that_outlives_it(site):
    name = site.add_person("admin").name
    issued = site.api.post("tokens", name="brief", person=name, expires_seconds=8)
    brief = Api.of_folder(site.folder, issued["token"])
    session, year = console_of(site, brief), {"name": "long", "expires_seconds": 365 * 86_400}
    session.put("/account/password", json={"password": PASSWORD}).raise_for_status()
    assert brief.post("sign-in-links")["expires_at"] == issued["expires_at"]
    link, client = brief.post("sign-in-links")["url"], brief.post("clients", name=unique("client-"))["token"]
    made = [
        brief.post("tokens", **year),
        brief.post("tokens", **year, person="admin"),
        session.post("/api/v1/tokens", json=year).json(),
    ]
    assert {(each["expires_at"], each["shortened"]) for each in made} == {(issued["expires_at"], True)}

    wait_until(lambda: not works(site, issued["token"]), lambda: "the token lasts")

    assert not any(works(site, each["token"]) for each in made)
    assert session.get("/api/v1/me").status_code == 401
    assert browser(site).post("/sign-in/link", json={"token": link.partition("#")[2]}).status_code == 401
    assert at_mcp(site, client).is_success
    assert not with_password(site, name).post("/api/v1/tokens", json=year).json()["shortened"]


@pytest.mark.parametrize("how", ["revoke", "expire"])
def test_a_session_that_ends_its_token_is_still_bound_by_it(site, how):
    name = site.add_person().name
    issued = site.api.post("tokens", name="brief", person=name, expires_seconds=600)
    session, path = (
        console_of(site, Api.of_folder(site.folder, issued["token"])),
        f"/api/v1/tokens/{issued['id']}",
    )
    ended = session.delete(path, params={"keep": name}) if how == "revoke" else session.post(f"{path}/expire")
    ended.raise_for_status()

    made = session.post("/api/v1/tokens", json={"name": "long", "expires_seconds": 365 * 86_400}).json()

    assert made["expires_at"] == issued["expires_at"]


def test_changing_a_password_ends_its_tokens_and_removing_it_ends_all_that_it_made(site):
    admin, colleague = site.add_person("admin"), site.add_person()
    console_of(site, admin).put("/account/password", json={"password": PASSWORD}).raise_for_status()

    def make():
        earlier = with_password(site, admin.name)
        own, others = (
            earlier.post("/api/v1/tokens", json={"name": "a", "person": each.name}).json()["token"]
            for each in (admin, colleague)
        )
        grant = App(site).connect(earlier)["access_token"]
        return lambda: [works(site, own), works(site, others), at_mcp(site, grant).is_success]

    still_working, console = make(), with_password(site, admin.name)
    changed = console.put("/account/password", json={"password": PASSWORD}).json()
    assert still_working() == [False, True, True]
    assert "token" in {each["kind"] for each in changed["ended"]}

    still_working, console = make(), with_password(site, admin.name)
    passkey = Authenticator(site.url).add(console)
    passkey.confirmed(console, "DELETE", "/account/password").raise_for_status()
    assert still_working() == [False, False, False]
    assert console.get("/api/v1/me").is_success and passkey.sign_in(browser(site)).is_success


def test_removing_a_passkey_ends_what_it_made(site):
    person = site.add_person()
    console, http = console_of(site, person), browser(site)
    passkey = Authenticator(site.url).add(console)
    passkey.sign_in(http).raise_for_status()
    token = signed_in(http).post("/api/v1/tokens", json={"name": "a"}).json()["token"]
    [(passkey_id,)] = site.sql("SELECT id FROM passkeys WHERE person_id = :id", id=person.get("me")["id"])

    passkey.confirmed(console, "DELETE", f"/account/passkeys/{passkey_id}").raise_for_status()

    assert not works(site, token) and works(site, person.token)
    assert not passkey.sign_in(browser(site)).is_success


def test_a_former_admin_cannot_end_what_another_admin_kept(site):
    former, colleague = site.add_person("admin"), site.add_person()
    kept, token_id = former.post("tokens", name="a", person=colleague.name)["token"], own_token_id(former)
    site.api.request("PATCH", "people", former.name, body={"roles": []}, query={"keep": colleague.name})
    with pytest.raises(SealrunError, match="Only an admin"):
        former.request("DELETE", "tokens", token_id, query={"keep": "admin"})
    former.request("DELETE", "tokens", token_id)
    assert works(site, kept)


def test_revoking_cancels_the_runs_that_were_asked_for_with_it(site):
    admin, tool, device = site.add_person("admin"), site.publish(), enrolled_device(site)
    other_token = Api.of_folder(site.folder, site.api.post("tokens", name="b", person=admin.name)["token"])
    offspring = Api.of_folder(site.folder, admin.post("tokens", name="c")["token"])

    def ask(api):
        body = {
            "tool": tool,
            "device": device.name,
            "wait_for_device_seconds": 600,
            "request_id": unique("r"),
        }
        return api.request("POST", "runs", query={"wait_seconds": 0}, body=body)["run_id"]

    asked = [ask(each) for each in (admin, offspring, other_token, other_token)]
    # As release 0.1.0 stored it.
    site.sql("UPDATE runs SET credential_id = NULL WHERE id = :id", id=asked[-1])
    site.api.request("DELETE", "tokens", own_token_id(admin))
    assert [site.status(each) for each in asked] == ["cancelled", "cancelled", "queued", "cancelled"]


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_a_session_that_ends_with_a_password_is_listed_and_loses_its_runs(site, method):
    admin, request = site.add_person("admin"), {"tool": site.publish(), "device": enrolled_device(site).name}
    mine = console_of(site, admin)
    mine.put("/account/password", json={"password": PASSWORD}).raise_for_status()
    other = console_of(site, admin)
    token = with_password(site, admin.name).post("/api/v1/tokens", json={"name": "a"}).json()["token"]
    request["wait_for_device_seconds"] = 600
    runs = [
        each.post("/api/v1/runs?wait_seconds=0", json=request | {"request_id": unique("r")}).json()
        for each in (other, site.http(token))
    ]

    body = {"json": {"password": PASSWORD + "!"}} if method == "PUT" else {}
    ended = mine.request(method, "/account/password", **body).json()["ended"]

    audited = site.api.get("audit", action="credential.ended", person=admin.name)
    assert sorted(each["kind"] for each in ended) == ["password", "session", "session", "token"]
    assert {each["id"] for each in ended if each["kind"] != "token"} <= {
        each["details"]["credential_id"] for each in audited
    }
    assert [site.status(each["run_id"]) for each in runs] == ["cancelled"] * 2


def connect_as_owner_and_thief(site):
    """The stolen token, and the two access tokens of one grant."""
    admin, app = site.add_person("admin"), App(site)
    stolen = site.api.post("tokens", name="stolen", person=admin.name)
    makers = admin, Api.of_folder(site.folder, stolen["token"])
    return stolen, [app.connect(console_of(site, maker))["access_token"] for maker in makers]


async def test_revoking_cancels_the_runs_of_an_app_that_joined_an_earlier_grant(site):
    tool, device = site.publish(risk="low"), enrolled_device(site)
    (stolen, tokens), asked = connect_as_owner_and_thief(site), []
    for token in tokens:
        async with site.mcp(token) as client:
            request = {"device": device.name, "wait_for_device_seconds": 600, "request_id": unique("r")}
            asked.append((await call(client, "run_tool", tool=tool, **request))["run_id"])

    site.api.request("DELETE", "tokens", stolen["id"])

    assert [site.status(each) for each in asked] == ["awaiting_approval", "cancelled"]


async def test_an_app_that_is_waiting_gets_nothing_after_its_connection_ends(site):
    tool, device = site.publish(risk="low"), enrolled_device(site)
    stolen, (own, thiefs) = connect_as_owner_and_thief(site)
    async with site.mcp(own) as first, site.mcp(thiefs) as second:
        run_id = (await call(first, "run_tool", tool=tool, device=device.name, wait_for_device_seconds=60))[
            "run_id"
        ]
        waiting = asyncio.create_task(second.call_tool("get_run", {"run_id": run_id, "wait_seconds": 30}))
        await asyncio.sleep(1)
        site.api.request("DELETE", "tokens", stolen["id"])
        site.api.post("approvals", run_id, "reject", reason="For the owner only")
        assert "has just ended" in (await waiting).content[0].text


def test_where_passkeys_are_required_a_token_brings_back_nothing_that_is_suspended(own_site):
    doubted = own_site.add_person("admin")
    own_site.sql("UPDATE people SET made_suspended = true WHERE name = :name", name=doubted.name)
    own_site.sql("""INSERT INTO organization (id, choices) VALUES (1, '{"passkey_approvals": true}')""")
    with pytest.raises(SealrunError, match="requires a passkey"):
        own_site.api.request("PATCH", "people", doubted.name, body={"disabled": True}, query={"keep": "*"})
    assert own_site.api.patch("people", doubted.name, disabled=True)["disabled"]


@pytest.mark.parametrize("way", [Office.revoke, Office.disable, Office.demote])
def test_requests_under_way_leave_nothing_behind(site, way):
    office, made = Office(site), []

    def mint(_):
        with pytest.raises(SealrunError):
            for _ in range(2000):
                made.append(office.admin.post("tokens", name="race", person="admin")["token"])

    with ThreadPoolExecutor(8) as threads:
        minting = threads.map(mint, range(8))
        wait_until(lambda: len(made) > 8, lambda: "nothing was made")
        way(office)
        list(minting)
    assert [each for each in site.api.get("tokens") if each["name"] == "race"] == []


def test_a_request_that_is_waiting_gets_nothing_after_its_token_ends(site):
    admin, device = site.add_person("admin"), enrolled_device(site)
    run_id = site.submit(site.publish(), device, wait_for_device_seconds=600)["run_id"]
    newest = admin.get("audit", "follow")["after"]
    with ThreadPoolExecutor(2) as threads:
        waiting = [
            threads.submit(admin.get, "audit", "follow", after=newest, action="run", wait_seconds=30),
            threads.submit(admin.get, "runs", run_id, wait_seconds=30),
        ]
        time.sleep(0.5)
        site.api.request("DELETE", "tokens", own_token_id(admin))
        site.api.post("runs", run_id, "cancel")
    assert [each.exception().code for each in waiting] == ["unauthenticated"] * 2


@pytest.mark.parametrize("seed", range(3))
def test_in_any_family_of_tokens_exactly_the_unkept_descendants_end(site, seed):
    chance, people = random.Random(seed), [site.add_person("admin") for _ in range(4)]
    family = [{"id": own_token_id(people[0]), "token": people[0].token, "line": []}]
    for _ in range(15):
        maker, holder = chance.choice(family), chance.choice(people).name
        made = Api.of_folder(site.folder, maker["token"]).post("tokens", name="a", person=holder)
        family.append(made | {"line": [*maker["line"], (made["id"], holder)]})
    root, keep = chance.choice(family[:3]), chance.choice(people).name

    site.api.request("DELETE", "tokens", root["id"], query={"keep": keep})

    for each in family:
        above, below = each["line"][: len(root["line"])], each["line"][len(root["line"]) :]
        ends = above == root["line"] and all(holder != keep for _, holder in below)
        assert works(site, each["token"]) != ends


@pytest.mark.parametrize("by", ["id", "invite"])
def test_invites_are_listed_and_withdrawn(site, by):
    issued, device = site.json("device", "invite", "--uses", 3, "--tag", "lab"), SimulatedDevice(site.url)
    device.enrol(issued["invite"]).raise_for_status()
    enrolled_device(site)
    [listed] = [each for each in site.json("device", "invites") if each["id"] == issued["id"]]
    assert (listed["uses_left"], listed["tags"], listed["made_by"]) == (2, ["lab"], "admin")

    assert site.json("device", "withdraw-invite", issued[by])["enrolled"] == [device.name]

    assert issued["id"] not in site.cli("device", "invites").stdout
    assert "withdrawn" in SimulatedDevice(site.url).enrol(issued["invite"]).text
    assert "No open invite" in site.cli("device", "withdraw-invite", issued["id"]).stderr
    assert "enrols nothing" in site.cli("device", "withdraw-invite", issued["invite"]).stderr


@pytest.mark.posix
def test_the_command_lists_first_and_asks_at_a_terminal(site):
    admin, colleague = site.add_person("admin"), site.add_person()
    token = admin.post("tokens", name="Their laptop", person=colleague.name)["token"]
    plan = site.cli("person", "disable", admin.name, "--dry-run").stdout
    assert "would end" in plan and "Their laptop" in plan and "Nothing was changed" in plan

    def answered(answer):
        import pty

        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        command = [sys.executable, "-m", "sealrun_server", "person", "disable", admin.name]
        try:
            return subprocess.run(
                command, env=site.environment, stdin=terminal, capture_output=True, text=True
            )
        finally:
            os.close(keyboard), os.close(terminal)

    assert "Their laptop" in answered(b"n\n").stderr
    assert works(site, token) and works(site, admin.token)
    assert "These ended" in answered(b"y\n").stdout
    assert not works(site, token)


def test_recovering_the_admin_locks_nobody_else_out(own_site):
    colleague, old = own_site.add_person(), own_site.api.get("tokens")[0]["id"]
    own_site.json("recover-admin")
    assert works(own_site, colleague.token)
    own_site.json("token", "revoke", old)
    assert not works(own_site, colleague.token)
