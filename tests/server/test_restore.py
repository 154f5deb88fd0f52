"""A restore holds the server until an admin resumes it, and undoes no revocation that it can know of."""

import shutil
import time
import zlib

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealrun_server.access.scope import Scope
from sealrun_server.doors.cli.api import Api
from sealrun_server.home.tls import create_authority
from sealrun_server.operations.installation.carry_over import RULES
from sealrun_server.store.tables import metadata
from sealrun_shared.errors import SealrunError
from sealrun_shared.tool import Risk, matches_tool
from tests.server.test_sso import MAPPING, Visitor
from tests.support.http_api import publish_http
from tests.support.installation import PLATFORM, Device, running_installation
from tests.support.oauth import App, at_mcp, console_of
from tests.support.openid import scripted_provider
from tests.support.postgres import needs_postgres
from tests.support.processes import free_port, wait_until
from tests.support.simulated_device import enrolled_device

PASSPHRASE = {"SEALRUN_BACKUP_PASSPHRASE": "correct horse battery"}
PASSWORD = "a long and unusual password"
# The steps that stories wait for.
BACKUP, MONDAY, TUESDAY, HELD_ON_MONDAY, RESUMED, RESTORE = range(6)


@pytest.fixture
def site(database_settings, tmp_path):
    with running_installation(tmp_path, **database_settings()) as installation:
        yield installation


def back_up(site, name="backup", *, with_keys=False):
    """A passphrase is slow on purpose, so only tests that lose or replace the keys give one."""
    site.json("backup", site.root / name, **(PASSPHRASE if with_keys else {}))


def restore(site, name="backup", *, start=True, resume=True):
    site.server.stop()
    restored = site.json("restore", site.root / name, "--replace", **PASSPHRASE)
    if start:
        site.start()
    if start and resume:
        site.json("resume")
    return restored


def play(site, steps, *stories):
    """Stories share one server. Each yields the step that it waits for, and is given that step's result."""
    waiting = {story: next(story) for story in (each(site) for each in stories)}
    for step, do in steps.items():
        result = do()
        for story in [each for each in waiting if waiting[each] == step]:
            try:
                waiting[story] = story.send(result)
            except StopIteration:
                del waiting[story]
    assert not waiting


def carried(restored):
    return {(each["kind"], each["name"]): each["change"] for each in restored["carried_over"]}


def named(rows, name):
    return next(each for each in rows if each["name"] == name)


def signs_in(site, person, password=PASSWORD):
    attempt = {"name": person.name, "password": password}
    return httpx2.post(f"{site.url}/sign-in/password", json=attempt, trust_env=False, timeout=60).is_success


def set_password(site, person, password=PASSWORD):
    console = console_of(site, person)
    console.put("/account/password", json={"password": password}).raise_for_status()
    return console


def status_of(site, token):
    return site.http(token).get("/api/v1/me").status_code


def output(site, tool, device):
    device.wait_online()
    return site.finished(site.submit(tool, device)["run_id"])["output"]


def token_id(site, person):
    [token] = [
        each for each in site.api.get("tokens") if (each["person"], each["name"]) == (person.name, "test")
    ]
    return token["id"]


def test_nothing_runs_and_no_credential_works_until_an_admin_here_resumes(own_site, tmp_path):
    site = own_site
    device, marker, admin = site.add_device(), tmp_path / "marker", site.add_person("admin")
    tool, client, app = site.publish(f"echo ran >> '{marker}'"), site.add_client(), App(site)
    console, invite = set_password(site, admin), site.api.post("invites")["invite"]
    grant, link = app.connect(console), admin.post("sign-in-links")["url"].partition("#")[2]
    earlier_folder_token, away = site.folder.admin_token.read_text(), enrolled_device(site)
    back_up(site)

    restore(site, resume=False)
    site.server.kill()
    site.start()

    stranger = httpx2.Client(base_url=site.url, trust_env=False, timeout=60)
    for refused in (
        site.http(admin.token).get("/api/v1/me"),
        site.http(earlier_folder_token).patch("/api/v1/policy", json={"ai_paused": False}),
        at_mcp(site, client),
        at_mcp(site, grant["access_token"]),
        app.refresh(grant),
        console.get("/"),
        console.get("/api/v1/me"),
        stranger.get("/sign-in"),
        stranger.get("/sign-in/sso/callback"),
        stranger.get("/oauth/authorize", params=app.request()),
        stranger.post("/sign-in/link", json={"token": link}),
        stranger.post("/sign-in/password", json={"name": admin.name, "password": PASSWORD}),
        stranger.post("/sign-in/passkey", json={"passkey": "{}"}),
    ):
        assert (refused.status_code, "sealrun resume" in refused.text) == (503, True), refused.url
    assert "sealrun resume" in Device(site, "new").cli("enroll", invite, "--name", "new").stderr
    assert stranger.get("/healthz").json() == {"status": "held"}
    no_link = site.cli("console")
    assert (no_link.stdout, "sealrun resume" in no_link.stderr) == ("", True)
    device.wait_online()
    for name in (device.name, away.name):
        for path, where in (("runs", {"device": name}), ("fleet-runs", {"devices": [name]})):
            with pytest.raises(SealrunError, match="sealrun resume"):
                site.api.post(path, tool=tool, **where)
    assert "server's machine" in site.cli("resume", SEALRUN_TOKEN=admin.token).stderr
    elsewhere = site.client_environment(site.folder.admin_token.read_text())
    site.cli("resume", **elsewhere, SEALRUN_HOME=str(tmp_path / "no"))
    shown = site.cli("resume", "--dry-run").stdout
    assert all(name in shown for name in (admin.name, device.name, tool))
    assert status_of(site, admin.token) == 503
    assert not marker.exists()

    assert admin.name in site.cli("resume").stdout

    assert (status_of(site, admin.token), status_of(site, earlier_folder_token)) == (200, 401)
    assert at_mcp(site, client).is_success and signs_in(site, admin) and console.get("/").is_success
    assert stranger.get("/healthz").json() == {"status": "ok"}
    output(site, tool, device)
    assert marker.read_text().split() == ["ran"]
    assert len(site.api.get("audit", action="server.resumed")) == 1
    assert site.cli("audit", "verify").returncode == 0


def test_with_the_newer_data_lost_the_admin_revokes_before_resuming(own_site):
    site = own_site
    former, demoted = site.add_person("admin"), site.add_person("admin")
    site.sql("INSERT INTO organization VALUES (1, :choices)", choices='{"passkey_approvals": true}')
    back_up(site, with_keys=True)
    site.server.stop()
    shutil.rmtree(site.folder.path)

    assert "may be back" in restore(site, resume=False)["warnings"][0]
    site.api.patch("people", former.name, disabled=True)
    # Nobody could bring a passkey yet.
    site.api.patch("people", demoted.name, roles=["operator"])
    site.json("keys", "rotate", "dispatch")
    token_of_first_hold = site.folder.admin_token.read_text()
    back_up(site, "while held")
    restored = restore(site, "while held", resume=False)

    assert {each["name"] for each in restored["people"]} == {"admin", demoted.name}
    assert status_of(site, token_of_first_hold) == 503
    site.server.stop()
    site.json("resume")
    site.start()
    assert [status_of(site, each) for each in (former.token, token_of_first_hold)] == [401, 401]
    assert demoted.get("me")["roles"] == ["operator"]
    with pytest.raises(SealrunError, match="passkey"):
        site.api.patch("people", demoted.name, roles=["admin"])


@needs_postgres
def test_every_replica_is_held_and_resumes(cluster, tmp_path):
    with running_installation(tmp_path, database_url=cluster.new_database()) as site:
        token = site.add_person().token
        back_up(site)
        restore(site, resume=False)
        servers = [site, site.add_replica(), site.add_replica(copy=True)]
        assert [status_of(each, token) for each in servers] == [503] * 3
        site.json("resume")
        assert [status_of(each, token) for each in servers] == [200] * 3


def what_people_and_clients_lost_stays_lost(site):
    api = site.api
    former, demoted = site.add_person("admin"), site.add_person("admin")
    leaver, robbed, untouched, promoted = (site.add_person("operator") for _ in range(4))
    for person in (robbed, untouched):
        set_password(site, person)
    logged_out, console = untouched.post("tokens", name="laptop"), console_of(site, untouched)
    revoked_token = untouched.post("tokens", name="stolen")
    members, tool = [leaver.name, untouched.name], site.publish()
    api.post("groups", name="desk", members=members, scope={"device_tags": ["lab", "office"]})
    api.post("groups", name="gone")
    api.post("oauth-apps", name="gone", redirect_uris=["https://app.example/callback"])
    revoked, _ = site.add_client("revoked"), site.add_client("narrowed", may_propose=True)
    withdrawn, used = api.post("invites"), api.post("invites")
    yield BACKUP
    api.patch("people", former.name, disabled=True)
    api.patch("people", demoted.name, roles=["approver"])
    api.patch("people", promoted.name, roles=["admin"])
    set_password(site, robbed, "another long password")
    api.post("tokens", logged_out["id"], "expire")
    api.request("DELETE", "tokens", revoked_token["id"])
    console.post("/sign-out").raise_for_status()
    api.patch(
        "groups", "desk", add=[promoted.name], remove=[leaver.name], scope={"device_tags": ["lab", "hq"]}
    )
    api.request("DELETE", "groups", "gone")
    api.request("DELETE", "oauth-apps", "gone")
    api.post("clients", "revoked", "revoke")
    api.patch("clients", "narrowed", asks_always=True, may_propose=False, scope={"max_risk": "low"})
    api.put("clients", "narrowed", "policies", tool, policy="deny")
    api.request("DELETE", "invites", withdrawn["id"])
    assert Device(site, "first").cli("enroll", used["invite"], "--name", "first").returncode == 0
    api.patch("policy", second_person_for_high=True, change_budget=1000, ai_paused=True)
    narrowed = named(api.get("clients"), "narrowed")

    restored = yield RESTORE

    api, told = site.api, carried(restored)
    for token in (former.token, logged_out["token"], revoked_token["token"]):
        assert status_of(site, token) == 401
    assert console.get("/api/v1/me").status_code == at_mcp(site, revoked).status_code == 401
    assert [each.get("me")["roles"] for each in (demoted, promoted)] == [["approver"], ["operator"]]
    assert (signs_in(site, robbed), signs_in(site, untouched)) == (False, True)
    desk = named(api.get("groups"), "desk")
    assert "gone" not in [each["name"] for each in api.get("groups")]
    assert (desk["members"], desk["scope"]["device_tags"]) == ([untouched.name], ["lab"])
    assert named(api.get("clients"), "narrowed") == narrowed
    assert api.get("oauth-apps") == api.get("invites") == []
    for invite in (withdrawn, used):
        assert Device(site, "second").cli("enroll", invite["invite"], "--name", "second").returncode == 1
    choices = api.get("policy")
    assert [choices[name] for name in ("second_person_for_high", "change_budget", "ai_paused")] == [
        True,
        10,
        True,
    ]
    assert not site.json("resume")["ai_paused"]
    assert told["person", former.name] == "disabled"
    assert told["person", demoted.name] == "roles: approver"
    assert told["password", robbed.name] == told["group member", f"desk, {leaver.name}"] == "removed"
    assert told["AI client", "revoked"] == "revoked"
    assert told["group", "desk"] == "scope narrowed: device tags: lab (was lab, office)"
    assert "ai paused: true (was false)" in told["policy", "the organization"]
    assert told["client's policy", f"narrowed, {tool}"] == "kept from the newer data: deny"
    assert not any(promoted.name in name.split(", ") for _, name in told)


def what_tools_and_devices_lost_stays_lost(site):
    api, device, marker = (
        site.api,
        site.add_device(tags=["lab", "office"], owner="admin"),
        site.root / "marker",
    )
    stolen, opened = enrolled_device(site), site.publish(ai_access=False, approval="confirm")
    disabled, denied, closed, asks, deleted, superseded, untouched = (
        site.publish(f"echo ran >> '{marker}'") for _ in range(7)
    )
    for name in ("kept", "gone"):
        api.post("connectors", name=name, base_url="https://api.example", allowed_hosts=["files.example"])
        api.put("secrets", name, value="the first value")
    yield BACKUP
    for tool in (disabled, deleted):
        api.post("tools", tool, "state", "disable")
    api.request("DELETE", "tools", deleted)
    for tool, policy in ((denied, "deny"), (asks, "confirm"), (opened, "auto")):
        api.put("tools", tool, "approval", policy=policy)
    api.put("tools", asks, "confirmer", by="approvers")
    for tool in (closed, opened):
        api.put("tools", tool, "ai-access", on=tool == opened)
    api.post("tools", definition=api.get("tools", superseded)["definition"] | {"source": "echo mended"})
    for tool in (superseded, untouched):
        api.post("tools", tool, "publish")
    api.post("devices", stolen.name, "revoke")
    api.post("devices", device.name, "tags", add=["new"], remove=["office"])
    api.put("devices", device.name, "owner", owner=None)
    api.patch("connectors", "kept", allowed_hosts=[])
    api.request("DELETE", "connectors", "gone")
    api.request("DELETE", "secrets", "gone")
    api.put("secrets", "kept", value="the second value")

    restored = yield RESTORE

    api, told = site.api, carried(restored)
    assert [each.partition(" was changed")[0] for each in restored["warnings"]] == [
        "The connector kept",
        "The secret kept",
    ]
    device.wait_online()
    for tool in (disabled, denied, deleted, superseded):
        with pytest.raises(SealrunError, match="denied"):
            site.submit(tool, device)
        assert ("tool", tool) in told
    assert "other content" in told["tool", superseded] and ("tool", untouched) not in told
    assert told["device", device.name] == "owner removed (was admin)"
    assert told["connector", "kept"] == "addresses removed: files.example"
    with pytest.raises(SealrunError, match="admin"):
        site.add_person("builder").post("tools", disabled, "state", "enable")
    assert [site.submit(each, device)["status"] for each in (asks, opened)] == ["awaiting_approval"] * 2
    assert not marker.exists()
    assert api.post("policy", "explain", tool=asks)["confirmed_by"] == "an approver"
    assert [api.get("tools", each)["ai_access"] for each in (closed, opened, untouched)] == [
        False,
        False,
        True,
    ]
    assert api.get("devices", stolen.name)["revoked"]
    assert [api.get("devices", device.name)[name] for name in ("tags", "owner")] == [["lab"], None]
    assert api.get("connectors", "kept")["allowed_hosts"] == []
    for kind in ("connectors", "secrets"):
        assert {each["name"] for each in api.get(kind)} & {"kept", "gone"} == {"kept"}
    assert [api.get("tools", deleted)[name] for name in ("archived", "awaits_acceptance")] == [True, False]
    output(site, untouched, device)
    assert marker.read_text().split() == ["ran"]


def a_removed_binding_and_a_removed_passkey_stay_removed(site):
    device, person = site.add_device(), site.add_person()
    token = {"name": "token", "secret": True, "fixed": True}
    tool = site.publish("def execute(token): pass", shell="python", parameters=[token])
    site.api.put("secrets", "stored", value="the value")
    site.api.post(
        "secrets", "stored", "bind", tool=tool, parameter="token", revision=1, devices=[device.name]
    )
    # No browser is needed to remove one.
    site.sql(
        "INSERT INTO passkeys VALUES ('key', :id, 'Phone', 'credential', :key, 0, '', 1, NULL)",
        key=b"0",
        id=person.get("me")["id"],
    )
    yield BACKUP
    site.api.post("secrets", "stored", "unbind", tool=tool)
    site.sql("DELETE FROM passkeys")

    told = carried((yield RESTORE))

    device.wait_online()
    assert site.submit(tool, device)["status"] == "refused"
    assert (told["passkey", f"Phone, {person.name}"], site.sql("SELECT id FROM passkeys")) == ("removed", [])


def what_was_deleted_stays_so_though_another_has_its_name(site):
    tool = site.publish()
    site.api.post("connectors", name="tickets", base_url="https://old.example")
    site.api.post("groups", name="helpers", scope={"connectors": ["tickets"]})
    yield BACKUP
    other = site.api.get("tools", tool)["definition"] | {"source": "echo other"}
    site.api.post("tools", tool, "state", "disable")
    for kind, name in (("connectors", "tickets"), ("tools", tool)):
        site.api.request("DELETE", kind, name)
    site.api.post("connectors", name="tickets", base_url="https://new.example")
    site.api.patch("groups", "helpers", scope={"connectors": ["tickets"]})
    site.api.post("tools", definition=other)

    assert carried((yield RESTORE))["connector", "tickets"] == "removed"
    assert site.api.get("tools", tool)["archived"]
    assert named(site.api.get("groups"), "helpers")["scope"]["connectors"] == []


def a_confirmer_who_was_taken_off_a_tool_does_not_return(site):
    site.api.post("groups", name="leads")
    tools = {by: site.publish(risk="medium") for by in ("owner", "leads")}
    for by, tool in tools.items():
        site.api.put("tools", tool, "confirmer", by=by)
    yield BACKUP
    for tool in tools.values():
        site.api.put("tools", tool, "confirmer", by=None)

    yield RESTORE

    for tool in tools.values():
        assert site.api.post("policy", "explain", tool=tool)["confirmed_by"] == "an approver"


def an_acceptance_does_not_pass_to_the_next_connector_of_that_name(site):
    builder = site.add_person("builder")
    site.api.post("connectors", name="reused", base_url="https://api.example")
    tool, deleted = (publish_http(site, "reused") for _ in range(2))
    yield BACKUP
    builder.post("tools", tool, "state", "archive")
    site.api.post("tools", deleted, "state", "disable")
    site.api.request("DELETE", "tools", deleted)
    site.api.request("DELETE", "connectors", "reused")

    yield RESTORE

    site.api.post("connectors", name="reused", base_url="https://payroll.example")
    for change in ("unarchive", "enable"):
        builder.post("tools", tool, "state", change)
        site.api.post("tools", deleted, "state", change)
    for each in (tool, deleted):
        assert site.api.post("policy", "explain", tool=each)["rule"] == "awaiting_acceptance"


def test_what_was_taken_away_since_the_backup_stays_so(site):
    play(
        site,
        {BACKUP: lambda: back_up(site), RESTORE: lambda: restore(site)},
        what_people_and_clients_lost_stays_lost,
        what_tools_and_devices_lost_stays_lost,
        what_was_deleted_stays_so_though_another_has_its_name,
        a_confirmer_who_was_taken_off_a_tool_does_not_return,
        an_acceptance_does_not_pass_to_the_next_connector_of_that_name,
        *([a_removed_binding_and_a_removed_passkey_stay_removed] if PLATFORM == "linux" else []),
    )


def trying_one_backup_after_another_loses_no_revocation(site):
    early = site.add_person()
    yield MONDAY
    kept, former, tool = site.add_person(), site.add_person("admin"), site.publish()
    site.api.post("connectors", name="kept", base_url="https://api.example")
    yield TUESDAY
    site.api.patch("people", former.name, disabled=True)
    yield HELD_ON_MONDAY
    site.api.patch("people", early.name, disabled=True)

    warnings = (yield RESTORE)["warnings"]

    assert [each.partition(" was changed")[0] for each in warnings] == ["The connector late"]
    assert [status_of(site, each.token) for each in (early, former, kept)] == [401, 401, 200]
    assert site.api.get("tools", tool)["enabled"] and site.api.get("connectors", "kept")


def what_was_ended_under_one_backup_takes_its_descendants_in_a_later_one(site):
    robbed, former, leaver = (site.add_person("admin") for _ in range(3))
    site.api.post("connectors", name="desk", base_url="https://api.example")
    yield MONDAY
    minted, client = robbed.post("tokens", name="minted"), robbed.post("clients", name="planted")
    for_another = former.post("tokens", name="shared", person="admin")
    set_up = leaver.post("clients", name="set up")
    yield TUESDAY
    leaver.post("tokens", token_id(site, leaver), "expire")
    yield HELD_ON_MONDAY
    site.api.request("DELETE", "tokens", token_id(site, robbed))
    site.api.patch("people", former.name, disabled=True)
    site.api.request("DELETE", "connectors", "desk")

    told = carried((yield RESTORE))

    assert [status_of(site, each["token"]) for each in (minted, for_another)] == [401, 401]
    assert [at_mcp(site, each["token"]).status_code for each in (client, set_up)] == [401, 200]
    assert told["token", f"minted, {robbed.name}"] == "ended with what made it"
    assert "desk" not in [each["name"] for each in site.api.get("connectors")]


def an_earlier_backups_values_are_no_newer_decisions(site):
    kim, sam, leaver = site.add_person("operator"), site.add_person("operator"), site.add_person("admin")
    robbed, console = site.add_person("admin"), console_of(site, site.api, sam.name)
    robbed_id, leaver_id = token_id(site, robbed), token_id(site, leaver)
    site.api.post("groups", name="security")
    tool = site.publish(risk="high")
    yield MONDAY
    site.api.put("tools", tool, "confirmer", by="security")
    site.json("group", "set", "security", "--add", kim.name)
    site.api.post("tools", definition=site.api.get("tools", tool)["definition"] | {"source": "echo newer"})
    site.api.post("tools", tool, "publish")
    site.api.patch("people", kim.name, roles=["admin"])
    shared, set_up = (
        kim.post("tokens", name="shared", person="admin"),
        leaver.post("clients", name="their own"),
    )
    stolen, planted = (
        console.post("/api/v1/tokens", json={"name": "x"}).json(),
        robbed.post("clients", name="x"),
    )
    robbed.post("tokens", robbed_id, "expire")
    yield TUESDAY
    yield RESUMED
    site.api.put("tools", tool, "approval", policy="confirm")
    site.api.post("people", sam.name, "reset-sign-in")
    site.api.request("DELETE", "tokens", robbed_id)
    leaver.post("tokens", leaver_id, "expire")

    yield RESTORE

    assert "security" in site.api.post("policy", "explain", tool=tool)["confirmed_by"]
    assert [site.api.get("tools", tool)[each] for each in ("enabled", "published")] == [True, 2]
    assert site.sql("SELECT approval FROM tools WHERE id = :id", id=tool) == [("confirm",)]
    assert [kim.get("me")[each] for each in ("roles", "groups")] == [["admin"], ["security"]]
    assert [status_of(site, each["token"]) for each in (shared, stolen)] == [200, 401]
    assert [at_mcp(site, each["token"]).status_code for each in (set_up, planted)] == [200, 401]


def a_restriction_counts_although_the_earlier_backup_already_had_it(site):
    kim = site.add_person("operator")
    tool, closed = site.publish(), site.publish()
    site.api.put("tools", closed, "ai-access", on=False)
    site.api.patch("people", kim.name, disabled=True)
    site.api.post("groups", name="helpers")
    site.add_client("bot")
    yield MONDAY
    for each in (tool, closed):
        site.api.put("clients", "bot", "policies", each, policy="auto")
    site.api.patch("groups", "helpers", add=[kim.name, "admin"])
    site.api.post("tools", definition=site.api.get("tools", tool)["definition"] | {"source": "echo newer"})
    site.api.post("tools", tool, "publish")
    site.api.put("tools", closed, "ai-access", on=True)
    site.api.patch("people", kim.name, disabled=False)
    yield TUESDAY
    yield RESUMED
    site.api.post("tools", tool, "state", "disable")
    site.api.put("tools", closed, "ai-access", on=False)
    site.api.patch("people", kim.name, disabled=True)
    site.api.patch("groups", "helpers", remove=[kim.name])
    site.api.put("clients", "bot", "policies", tool, policy=None)

    yield RESTORE

    assert site.sql("SELECT tool_id, policy FROM client_policies") == [(closed, "auto")]
    assert named(site.api.get("groups"), "helpers")["members"] == ["admin"]
    assert [
        site.api.get("tools", tool)["enabled"],
        site.api.get("tools", closed)["ai_access"],
        named(site.api.get("people"), kim.name)["disabled"],
    ] == [False, False, True]


def what_was_ended_outlives_the_data_that_was_set_aside(site):
    former, device = site.add_person("admin"), enrolled_device(site)
    yield MONDAY
    holder, stolen, client = site.add_person(), enrolled_device(site), site.add_client("late")
    site.api.post("devices", device.name, "tags", add=["kept", "removed"])
    site.api.post("connectors", name="late", base_url="https://api.example", allowed_hosts=["files.example"])
    yield TUESDAY
    site.api.patch("people", former.name, disabled=True)
    site.api.request("DELETE", "tokens", token_id(site, holder))
    site.api.post("clients", "late", "revoke")
    site.api.post("devices", stolen.name, "revoke")
    site.api.post("devices", device.name, "tags", remove=["removed"])
    site.api.patch("connectors", "late", allowed_hosts=[])
    [(sealed,)] = site.sql("SELECT sealed FROM connectors WHERE name = 'late'")

    yield RESTORE

    assert [status_of(site, each.token) for each in (former, holder)] == [401, 401]
    assert at_mcp(site, client).status_code == 401 and site.api.get("devices", stolen.name)["revoked"]
    assert site.api.get("devices", device.name)["tags"] == ["kept"]
    assert site.api.get("connectors", "late")["allowed_hosts"] == []
    assert sealed not in zlib.decompress(site.sql("SELECT packed FROM restore_memory")[0].packed)


def a_removal_counts_although_the_earlier_backup_lacked_the_thing(site):
    device, other, person = enrolled_device(site), enrolled_device(site), site.add_person()
    yield MONDAY
    site.api.post("devices", device.name, "tags", add=["kept", "lab", "office"])
    for each in (device, other):
        site.api.put("devices", each.name, "owner", owner=person.name)
    set_password(site, person)
    yield TUESDAY
    yield RESUMED
    site.api.post("devices", device.name, "tags", add=["office"])
    site.json("device", "tag", device.name, "--remove", "lab", "--remove", "office")
    site.api.put("devices", device.name, "owner", owner=None)
    set_password(site, person).delete("/account/password").raise_for_status()

    yield RESTORE

    assert [site.api.get("devices", device.name)[name] for name in ("tags", "owner")] == [["kept"], None]
    assert site.api.get("devices", other.name)["owner"] == person.name
    assert not signs_in(site, person)


def test_what_was_taken_away_stays_so_through_any_order_of_restores(site):
    def delete_what_was_set_aside(restored):
        shutil.rmtree(restored["set_aside"])
        if schema := restored["set_aside_schema"]:
            site.sql(f"DROP SCHEMA {schema} CASCADE")

    def restore_monday_again_and_then_tuesday():
        delete_what_was_set_aside(restore(site, "monday", start=False))
        return restore(site, "tuesday")

    steps = {
        MONDAY: lambda: back_up(site, "monday"),
        TUESDAY: lambda: back_up(site, "tuesday"),
        HELD_ON_MONDAY: lambda: delete_what_was_set_aside(restore(site, "monday", resume=False)),
        RESUMED: lambda: site.json("resume"),
        RESTORE: restore_monday_again_and_then_tuesday,
    }
    play(
        site,
        steps,
        trying_one_backup_after_another_loses_no_revocation,
        what_was_ended_under_one_backup_takes_its_descendants_in_a_later_one,
        an_earlier_backups_values_are_no_newer_decisions,
        a_restriction_counts_although_the_earlier_backup_already_had_it,
        what_was_ended_outlives_the_data_that_was_set_aside,
        a_removal_counts_although_the_earlier_backup_lacked_the_thing,
    )


def test_with_its_memory_damaged_a_restore_reads_what_was_set_aside(own_site):
    site, leaver = own_site, own_site.add_person()
    back_up(site, "monday")
    late = site.add_person()
    back_up(site, "tuesday")
    site.api.patch("people", late.name, disabled=True)
    restore(site, "monday", resume=False)
    site.api.patch("people", leaver.name, disabled=True)
    site.sql("UPDATE restore_memory SET packed = :junk", junk=b"junk")

    [warning] = restore(site, "tuesday")["warnings"]

    assert "restore_memory" in warning
    assert [status_of(site, each.token) for each in (leaver, late)] == [401, 401]


def test_single_sign_on_keeps_its_say_and_a_held_server_spends_no_refresh_token(tmp_path):
    with (
        scripted_provider() as provider,
        running_installation(tmp_path, **provider.settings, **MAPPING) as site,
    ):
        person, visitor = site.add_person("operator"), Visitor(site, provider, "Staff")
        set_password(site, person)
        site.api.post("groups", name="Help desk")
        visitor.sign_in()
        back_up(site, "monday")
        visitor.claims["groups"] = ["IT"]
        visitor.sign_in()
        assert visitor.me()["groups"] == ["Help desk"]
        back_up(site, "tuesday")
        site.json("sso", "link", person.name, "--subject", "at-the-provider")
        linked = named(site.api.get("sso", "people"), person.name)

        restore(site, "monday", resume=False)

        visitor.claims["groups"] = ["Staff"]
        site.json("resume")
        assert named(site.api.get("sso", "people"), person.name) == linked
        assert (status_of(site, person.token), signs_in(site, person)) == (401, False)
        visitor.sign_in()
        site.server.stop()
        asked = provider.refreshes[visitor.subject]

        restore(site, "tuesday", resume=False)

        assert site.api.get("groups")[0]["members"] == []
        site.sql("UPDATE sso_accounts SET check_at = 1")
        time.sleep(3)
        # A rehearsal would otherwise make the provider refuse the live server's people.
        assert (provider.refreshes[visitor.subject], provider.reused) == (asked, [])
        site.json("resume")
        wait_until(lambda: provider.refreshes[visitor.subject] > asked or provider.reused)


def test_newer_keys_carry_over(own_site):
    site, device, old_key = own_site, own_site.add_device(), named_key(own_site, "publisher")
    signed_by_revoked = site.publish("echo bad")
    site.json("keys", "add")
    tool, changed = site.publish("echo good"), site.publish("echo old")
    back_up(site, with_keys=True)
    site.api.post("tools", definition=site.api.get("tools", changed)["definition"] | {"source": "echo new"})
    site.api.post("tools", changed, "publish")
    site.json("keys", "revoke", old_key)
    for role in ("publisher", "dispatch", "root"):
        site.json("keys", "rotate", role)
    assert output(site, tool, device) == "good"
    keys, files, late = site.api.get("keys"), key_files(site), site.publish("echo late")
    site.api.post("tools", definition=site.api.get("tools", changed)["definition"] | {"source": "echo draft"})
    back_up(site, "later")

    told = carried(restore(site))

    assert (site.api.get("keys"), key_files(site)) == (keys, files)
    assert told["publisher key", old_key] == "withdrawn"
    with pytest.raises(SealrunError, match="no longer trusted"):
        site.api.post("tools", signed_by_revoked, "state", "enable")
    assert [output(site, tool, each) for each in (device, site.add_device())] == ["good"] * 2

    # A rotation vouches only for what is published at the time.
    site.api.post("keys", "rotate", role="publisher")
    restored = restore(site, "later")

    told = carried(restored)
    assert all("key was rotated or revoked" in told["tool", each] for each in (changed, late))
    assert f"tool restore {changed} 2" in told["tool", changed] and "tool restore" not in told["tool", late]
    assert ("tool", tool) not in told and "sealrun tool publish" in restored["warnings"][-1]
    site.api.post("tools", late, "publish")
    assert [output(site, each, device) for each in (tool, late)] == ["good", "late"]


def named_key(site, role):
    return next(
        each["id"] for each in site.api.get("keys") if (each["role"], each["status"]) == (role, "current")
    )


def key_files(site):
    return {path.read_bytes() for path in site.folder.keys.glob("*.key")}


def test_either_the_keys_or_the_database_keep_a_key_revoked(own_site):
    site, device, old_key = own_site, own_site.add_device(), named_key(own_site, "publisher")
    signed_by_revoked = site.publish("echo bad")
    site.json("keys", "add")
    tool = site.publish("echo good")
    back_up(site, with_keys=True)
    site.json("keys", "revoke", old_key)
    site.json("keys", "rotate", "dispatch")
    assert output(site, tool, device) == "good"
    site.server.stop()
    whole = shutil.copytree(site.folder.path, site.root / "whole")

    for lost in ("sealrun.db", "keys"):
        site.server.stop()
        shutil.rmtree(site.folder.path)
        shutil.copytree(whole, site.folder.path, ignore=shutil.ignore_patterns(lost))

        assert "disabled" in carried(restore(site))["tool", signed_by_revoked]

        assert output(site, tool, device) == "good"
        with pytest.raises(SealrunError, match="disabled"):
            site.submit(signed_by_revoked, device)


def test_damaged_data_gives_what_it_can_and_says_so(site):
    former, tool = site.add_person("admin"), site.publish()
    site.api.post("groups", name="desk")
    back_up(site)
    site.api.patch("people", former.name, disabled=True)
    site.api.post("tools", tool, "state", "disable")
    site.server.stop()
    site.sql("ALTER TABLE tools RENAME COLUMN enabled TO broken")
    site.sql("""UPDATE groups SET scope = '{"tools": 1}'""")
    site.sql("DROP TABLE audit_entries")

    restored = restore(site)

    assert [each.rpartition(": ")[2] for each in restored["warnings"]] == ["tools.", "groups."]
    assert status_of(site, former.token) == 401


def test_a_file_that_is_no_database_and_another_installation_carry_nothing(own_site, tmp_path):
    site, token = own_site, own_site.add_person().token
    back_up(site, with_keys=True)
    site.server.stop()
    site.folder.database.write_bytes(b"noise" * 1000)
    assert "cannot be read" in restore(site, start=False)["warnings"][0]
    shutil.rmtree(site.folder.path)
    site.initialise()

    restored = restore(site)

    assert "another installation" in restored["warnings"][0]
    assert (restored["carried_over"], status_of(site, token)) == ([], 200)


def test_newer_settings_and_a_newer_tls_authority_stay_unless_that_is_unfit(tmp_path):
    leaked, new = "leaked" * 4, "secret" * 4
    with running_installation(tmp_path, url=f"https://127.0.0.1:{free_port()}", metrics_token=leaked) as site:
        back_up(site, with_keys=True)
        back_up(site, "keyless")
        site.close()
        first = site.folder.authority.read_bytes()

        def restored(name="backup"):
            warnings = restore(site, name, resume=False)["warnings"]
            return warnings, site.folder.authority.read_bytes()

        for fault in ("damaged", "for another host"):
            if fault == "damaged":
                (site.folder.keys / "ca.key").write_bytes(b"")
            else:
                create_authority(site.folder, "localhost")
                site.folder.settings.unlink()
            [warning], authority = restored()
            assert ("TLS authority" in warning, authority) == (True, first)
            site.close()

        site.folder.settings.write_text(site.folder.settings.read_text().replace(leaked, new))
        create_authority(site.folder, "127.0.0.1")
        newer = site.folder.authority.read_bytes()
        for name, told in (("backup", [True]), ("keyless", [])):
            warnings, authority = restored(name)
            assert authority == newer
            with site.http(leaked) as thief, site.http(new) as monitor:
                assert thief.get("/metrics").status_code == 401
                assert "sealrun_held 1.0" in monitor.get("/metrics").text
            assert ["metrics_token" in each and new not in each for each in warnings] == told
            site.close()


def test_a_restore_that_leaves_no_admin_enables_no_former_one(own_site):
    site = own_site
    back_up(site)
    site.api.post("people", name="successor", roles=["admin"])
    site.json("recover-admin", "successor")
    Api.of_folder(site.folder).patch("people", "admin", disabled=True)

    restore(site, resume=False)

    assert named(site.api.get("people"), "admin")["disabled"]
    assert site.api.get("me")["name"].startswith("recovery-")
    site.json("recover-admin", "successor")
    assert site.json("person", "me")["name"] == "successor"


def test_every_table_is_carried_over_or_grants_nothing():
    always_emptied = {"allow_rules", "oauth_connections", "challenges", "restore_holds"}
    history = {"audit_entries", "runs", "executions", "approvals", "flow_steps", "announcements", "usage"}
    content = {"contents", "revisions", "publications", "risk_reasons", "library_editions", "drafts"}
    others = {
        "proposals",
        "assistant_turns",
        "throttles",
        "health_probes",
        "spent_requests",
        "undelivered",
        "own_usage",
        "restore_memory",
        "unchecked_requests",
        "clock",
        "audit_mentions",
        "client_changes",
        "oauth_grants",
        "trust_documents",
        "lost_trust_documents",
    }
    carried_over = {table.name for table in RULES}
    assert set(metadata.tables) - carried_over == always_emptied | history | content | others


def some_of(*values):
    return st.frozensets(st.sampled_from(values))


SCOPES = st.builds(
    Scope,
    tools=some_of("*", "linux.*", "net.*", "net.ping", "linux.net.ping", "n?t.*", "*.ping")
    .map(sorted)
    .map(tuple),
    tool_tags=some_of("a", "b"),
    max_risk=st.sampled_from(Risk),
    all_devices=st.booleans(),
    device_ids=some_of("one", "two"),
    device_tags=some_of("lab", "office"),
    own_devices=st.booleans(),
    connectors=some_of("desk", "mail"),
)


def allowed(scope):
    ids = ("linux.net.ping", "linux.net.reset", "macos.net.ping", "macos.disk.ping", "linux.disk.wipe")
    is_open = not scope.tools and not scope.tool_tags
    return {
        *(
            (tool, tag)
            for tool in ids
            for tag in "abc"
            if is_open or tag in scope.tool_tags or any(matches_tool(each, tool) for each in scope.tools)
        ),
        *(
            (device, tag, is_own)
            for device in ("one", "two", "three")
            for tag in ("lab", "office", "home")
            for is_own in (True, False)
            if scope.covers_device(device, [tag], is_own=is_own)
        ),
        *(risk for risk in Risk if not risk.exceeds(scope.max_risk)),
        *scope.connectors,
    }


@given(SCOPES, SCOPES)
def test_a_shared_scope_allows_only_what_both_do(one, other):
    assert allowed(one.shared_with(other)) <= allowed(one) & allowed(other)
    assert one.shared_with(one) == one
    assert allowed(one.shared_with(Scope(all_devices=True, connectors=one.connectors))) == allowed(one)
