"""What an earlier release stored opens whole: its data folder, its backups and a device's state."""

import asyncio
import os
import shutil
from types import SimpleNamespace

import httpx2
import psycopg
import pytest
from sqlalchemy import MetaData, select

from sealrun_server.audit import erasure, log
from sealrun_server.doors.cli.api import Api
from sealrun_server.home.home import Home
from sealrun_server.store import engine
from sealrun_server.store.tables import USAGE_COUNTERS
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import SealrunError
from tests.server.test_retention import checked_as_the_manual_says
from tests.server.test_secret_fields import account, sync
from tests.support.flows import publish_flow
from tests.support.http_api import http_api, publish_http, run
from tests.support.installation import Device, Installation, call, unique
from tests.support.oauth import App, at_mcp, console_of, signed_in, works
from tests.support.postgres import needs_postgres
from tests.support.processes import free_port
from tests.support.proxy import Proxy
from tests.support.releases import RELEASES, needs_history, use_release

pytestmark = [needs_history, pytest.mark.posix]
PASSPHRASE = "correct horse battery"
NESTED = "a-nested-password"


@pytest.fixture(scope="module", params=RELEASES)
def release(request, database_settings, tmp_path_factory):
    root, port = tmp_path_factory.mktemp("release"), free_port()
    settings = {"url": f"http://127.0.0.1:{port}", **database_settings()}
    with Proxy(port, account="jo:s3cret@#") as proxy, http_api() as api:
        outside = {"proxy": f"http://jo:s3cret@#@{proxy.address}", "api_url": api.url}
        held = use_release(request.param, root, passphrase=PASSPHRASE, **outside, **settings)
        yield SimpleNamespace(root=root, settings=settings, proxy=proxy, api=api, **held)


@pytest.fixture
def old(release, tmp_path, request):
    """A copy of the release's installation and device, which today's code has not touched yet."""
    for name in ("server", "device-old-pc"):
        shutil.copytree(release.root / name, tmp_path / name)
    settings = dict(release.settings)
    if url := settings.get("database_url"):
        cluster, name = request.getfixturevalue("cluster"), unique("copy_")
        with psycopg.connect(cluster.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {url.rpartition('/')[2]}")
        settings["database_url"], file = cluster.url(name), tmp_path / "server/settings.toml"
        file.write_text(file.read_text().replace(url, settings["database_url"]))
    site = Installation(tmp_path, **settings)
    yield site
    site.close()


def missing_rows(url, release):
    """The tables that lack a row which the release stored."""
    with engine.opened(url) as connection:
        (found := MetaData()).reflect(connection)
        return {
            name
            for name, rows in release.rows.items()
            if rows
            and {tuple(row.values()) for row in rows}
            - set(map(tuple, connection.execute(select(*found.tables[name].c[tuple(rows[0])]))))
        }


def check_credentials(site, release):
    for token in release.tokens:
        assert Api.of_folder(site.folder, token).get("me")["groups"] == ["Lab staff"]
    assert site.http(release.disabled_token).get("/api/v1/me").status_code == 401
    assert [at_mcp(site, each).status_code for each in (release.client, release.revoked_client)] == [200, 401]
    with httpx2.Client(base_url=site.url, trust_env=False, cookies=release.cookies, timeout=60) as browser:
        assert browser.get("/account").status_code == 200
        assert browser.post("/sign-in/link", json={"token": release.link}).is_success
        decade = {"name": "long", "expires_seconds": 3650 * 86_400}
        assert signed_in(browser).post("/api/v1/tokens", json=decade).json()["shortened"]
        attempt = {"name": release.operator, "password": release.password}
        assert browser.post("/sign-in/password", json=attempt).is_success
    enrolled = Device(site, "new-pc").cli("enroll", release.invite, "--name", "new-pc")
    assert enrolled.returncode == 0, enrolled.stderr
    assert site.api.get("devices", "new-pc")["tags"] == ["invited"]


def check_tools(site, release, device):
    def ran(name):
        return site.finished(site.submit(release.tools[name], device)["run_id"])

    assert [ran(name)["output"] for name in ("hello", "auto")] == ["hello", "changed"]
    assert ran("flow")["status"] == "succeeded"
    assert "bound" not in release.tools or ran("bound")["output"] == "password"
    release.api.seen.clear()
    assert run(site, release.tools["http"])["status"] == "succeeded"
    assert [each.headers["Authorization"] for each in release.api.seen] == ["Bearer desk-secret"]
    for name, why in (("denied", "policy is deny"), ("disabled", "disabled")):
        with pytest.raises(SealrunError, match=why):
            site.submit(release.tools[name], device)
    question = {"tool": release.tools["auto"], "device": device.name}
    assert site.api.post("policy", "explain", **question, person=release.operator)["policy"] == "auto"
    assert site.api.post("policy", "explain", **question, client="helper")["policy"] == "deny"


def check_acceptance(site, release, device):
    tools = release.tools
    awaiting = [each["id"] for each in site.api.get("awaiting-acceptance")["tools"]]
    assert awaiting == [tools["misjudged"], tools["replaced"], tools["root"]]
    misjudged = site.submit(tools["misjudged"], device, request_id=unique("r"))["run_id"]
    assert site.api.get("approvals", misjudged)["rule"] == "awaiting_acceptance"
    run_id = site.submit(tools["replaced"], device, request_id=unique("r"))["run_id"]
    asked = site.api.get("approvals", run_id)
    assert (asked["rule"], asked["scripts"][0]["changes"]) == ("awaiting_acceptance", None)
    with pytest.raises(SealrunError, match="only an admin can enable"):
        site.add_person("builder").post("tools", tools["disabled"], "state", "enable")


def check_whole(site, release):
    """Gives the release's device, running today's device agent."""
    device, tunnels = Device(site, "old-pc"), release.proxy.tunnels
    site.devices.append(device)
    device.start()
    assert release.proxy.tunnels > tunnels
    assert release.tools["hello"] in device.cli("history").stdout
    assert site.api.get("policy")["change_budget"] == 7
    for before, now in (
        *zip(release.keys, site.api.get("keys"), strict=True),
        *((each, site.api.get("runs", each["run_id"])) for each in release.runs),
    ):
        assert {name: now[name] for name in before} == before
    story = [each["action"] for each in site.api.get("audit", device=device.name, run_id=release.fleet)]
    assert story == ["run.requested", "run.cancel_requested", "run.cancelled"]
    for subject, action in (({"client": "helper"}, "client.added"), ({"person": release.operator}, "group.")):
        assert site.api.get("audit", action=action, **subject)
    [request] = site.api.get("audit", action="run.requested", run_id=release.waiting_with_password)
    assert request["details"]["arguments"] == {"account": {"password": "(hidden)"}}
    check_credentials(site, release)
    check_tools(site, release, device)
    check_acceptance(site, release, device)
    assert site.json("audit", "verify")["entries"] > len(release.rows["audit_entries"])
    return device


def check_carries_on(site, release):
    """For the live data, where even what was under way goes on."""
    assert missing_rows(Home(site.folder).database_url, release) == set()
    device = check_whole(site, release)
    site.api.post("approvals", release.waiting, "approve")
    assert site.finished(release.waiting)["output"] == "approved"
    asked = site.api.get("approvals", release.waiting_with_password)
    assert asked["arguments"] == {"account": {"password": "(hidden)"}}
    with pytest.raises(SealrunError, match=r"can no longer run, because .*connector"):
        site.api.post("approvals", release.waiting_with_password, "approve")
    assert works(site, release.grant)
    assert works(site, App(site, client_id=release.app).refresh(release.grant).raise_for_status().json())
    site.json("keys", "rotate", "dispatch")
    assert site.finished(site.submit(site.publish(), device)["run_id"])["output"] == "ok"


def check_own_usage(site, release):
    """The admin asked for every run, so their counts are those that the release kept for each tool."""
    counters = ", ".join(USAGE_COUNTERS)
    own = {tool: counts for tool, *counts in site.sql(f"SELECT tool_id, {counters} FROM own_usage")}
    totals = site.sql(
        f"SELECT tool_id, {counters} FROM usage WHERE day = 0 AND tool_id IN (SELECT id FROM tools)"
    )
    assert own == {tool: counts for tool, *counts in totals}
    assert own[release.tools["hello"]] == [1, 1, 1, release.runs[0]["duration_ms"], 0, 0]
    assert own[release.tools["asks"]] == [3, 0, 0, 0, 0, 1]
    assert site.sql("SELECT DISTINCT name FROM own_usage JOIN people ON id = person_id") == [("admin",)]


async def as_client(site, token, name, **arguments):
    async with site.mcp(token) as client:
        return await call(client, name, **arguments)


def send_nested_passwords(old, release):
    """Has the release call tools with `format: password` in an object: directly, and in flows.

    One connector stays, one goes, and one gives its name to a plain one. A fourth was plain, and goes.
    """
    site = Installation(old.root, **old._settings)
    site.environment["PYTHONPATH"] = os.pathsep.join(
        str(release.root / "release" / each) for each in ("server", "shared")
    )
    answer, release.api.answer = release.api.answer, lambda request: (200, request.body.decode())
    try:
        site.start()
        names = [
            release.api.connect(site, kind="openapi", options={"allowed_operations": "*"}) for _ in range(3)
        ]
        kept, gone, replaced = (sync(site, name) for name in names)
        names.append(release.api.connect(site))
        parameters = [{"name": "account", "type": "object"}]
        plain = publish_http(site, names[3], method="POST", body="{{input.account}}", parameters=parameters)
        steps = [
            {"key": "add", "tool": kept, "arguments": {"account": "{{input.account}}"}},
            {"key": "look", "tool": release.tools["http"]},
        ]
        flow, asks = (publish_flow(site, steps, parameters=parameters) for _ in range(2))
        site.api.put("tools", asks, "approval", policy="confirm")
        for tool in (kept, gone, replaced, plain, flow):
            site.api.put("tools", tool, "approval", policy="auto")
        site.api.put("tools", replaced, "ai-access", on=True)
        client = site.add_client()
        for tool in (kept, gone, replaced, flow, asks):
            more = {"name": "dana"} if tool == kept else {}
            asked = {"arguments": {"account": account(NESTED), **more}, "approval_reason": f"Set {NESTED}"}
            if tool == replaced:
                status = asyncio.run(as_client(site, client, "run_tool", tool=tool, **asked))["status"]
            else:
                status = site.api.post("runs", tool=tool, **asked)["status"]
            assert status == ("awaiting_approval" if tool == asks else "succeeded")
        ordinary = run(site, plain, account={"role": "auditor"})["run_id"]
        for tool, name in zip((gone, replaced, plain), names[1:], strict=True):
            site.api.post("tools", tool, "state", "archive")
            site.api.request("DELETE", "connectors", name)
        release.api.connect(site, name=names[2])
        sent = [each for each in site.api.get("audit", limit=1000) if NESTED in each["details_text"]]
        assert len(sent) == 8
        return sent, ordinary, client
    finally:
        release.api.answer = answer
        site.close()


def check_runs_hide_nested_passwords(site, sent, ordinary, client):
    console, run_ids = console_of(site, site.api), [each["run_id"] for each in sent]
    shown = {
        "approvals": str(site.api.get("approvals")),
        "approval page": console.get(f"/approvals/{run_ids[-1]}").text,
    }
    for place, run_id in enumerate(run_ids):
        shown[f"result {place}"] = str(site.api.get("runs", run_id))
        for kind in ("json", "csv"):
            shown[f"{kind} {place}"] = console.get(f"/api/v1/runs/{run_id}/export?format={kind}").text
        shown[f"page {place}"] = console.get(f"/runs/{run_id}").text
    shown["runs show"] = site.cli("runs", "show", run_ids[3], "--json").stdout
    shown["get_run"] = str(asyncio.run(as_client(site, client, "get_run", run_id=run_ids[2])))
    assert [door for door, text in shown.items() if NESTED in text or "sync and publish" in text] == []
    assert all("[secret]" in shown[door] for door in ("get_run", "json 0", "csv 0"))
    assert all("Set (hidden)" in text for door, text in shown.items() if "page" in door)
    assert site.api.get("runs", run_ids[0])["output"]["name"] == "dana"
    # As the manual says.
    [stored] = site.sql("SELECT arguments, reason FROM runs WHERE id = :id", id=run_ids[1])
    assert "auditor" in str(stored.arguments) and stored.reason == f"Set {NESTED}"
    [entry] = site.api.get("audit", action="run.requested", run_id=ordinary)
    assert entry["details"]["arguments"] == {"account": {"role": "auditor"}}
    # The steps of a flow that waited take its reason.
    site.api.post("approvals", run_ids[-1], "approve")
    assert site.finished(run_ids[-2])["status"] == "succeeded"


def check_nested_passwords_are_hidden(site, sent):
    after, console = sent[0]["number"] - 1, console_of(site, site.api)
    for shown in (
        site.cli("audit", "list", "--after", after, "--json").stdout,
        site.cli("audit", "export").stdout,
        site.cli("audit", "export", "--format", "csv").stdout,
        str(site.api.get("audit", "follow", after=after)),
        console.get("/audit").text,
        str(site.sql("SELECT details FROM audit_entries")),
    ):
        assert (NESTED in shown, "(hidden)" in shown) == (False, True)
    [entry] = site.api.get("audit", after=after, limit=1)
    assert (entry["hash"], entry["details"]["reason"]) == (sent[0]["hash"], "Set (hidden)")
    assert entry["details"]["arguments"]["name"] == "dana"
    assert checked_as_the_manual_says(site)
    # Retention later takes the rest.
    home = Home(site.folder)
    with engine.opened(home.database_url) as connection, engine.transaction(connection, writes=True):
        erasure.erase_arguments(tx := Transaction(connection, home), [entry["number"]], "~")
        log.append_recorded(tx)
    assert "arguments" not in site.api.get("audit", after=after, limit=1)[0]["details"]
    assert "Set (hidden)" in console.get(f"/runs/{entry['run_id']}").text
    assert checked_as_the_manual_says(site)


def test_a_data_folder_and_a_device_carry_on(old, release):
    # As the release left a flow that was cut off, whose steps' output retention must find.
    old.sql("UPDATE executions SET stdout = NULL WHERE tool_id LIKE 'flow.%'")
    [(cut_off,)] = old.sql("SELECT id FROM executions WHERE tool_id LIKE 'flow.%'")
    sent, ordinary, client = send_nested_passwords(old, release)
    old.start()

    assert old.sql("SELECT length(stdout) FROM executions WHERE id = :id", id=cut_off) == [(0,)]
    check_runs_hide_nested_passwords(old, sent, ordinary, client)
    check_nested_passwords_are_hidden(old, sent)
    check_own_usage(old, release)
    check_carries_on(old, release)
    copies = list(old.folder.path.glob("sealrun.db.version-*"))
    assert len(copies) == ("database_url" not in release.settings)
    for copy in copies:
        assert copy.stat().st_mode & 0o077 == 0
        assert missing_rows(f"sqlite:///{copy}", release) == set()
        with engine.opened(f"sqlite:///{copy}") as connection:
            assert copy.name.endswith(f"-{engine.schema_version(connection)}")


@needs_postgres
def test_a_data_folder_moves_to_postgresql_before_its_first_start(old, release, cluster):
    moved = old.cli("move-to-postgres", cluster.new_database())

    if "database_url" in release.settings:
        assert "names another" in moved.stderr
    else:
        assert moved.returncode == 0, moved.stderr
        old.start()
        check_carries_on(old, release)


@pytest.mark.parametrize("backup", ["with-keys", "without-keys", "made before the first start"])
def test_a_backup_restores(old, release, database_settings, backup):
    file, environment = release.root / f"{backup}.backup", {"SEALRUN_BACKUP_PASSPHRASE": PASSPHRASE}
    if not file.exists():
        old.json("backup", file := old.root / "new.backup", **environment)
    if backup == "with-keys":
        shutil.rmtree(old.folder.path)
        environment |= {f"SEALRUN_{name.upper()}": url for name, url in database_settings().items()}

    restored = old.json("restore", file, "--replace", **environment)

    # A restore ends OAuth connections, with their access tokens.
    assert missing_rows(Home(old.folder).database_url, release) <= {"oauth_connections", "credentials"}
    old.start()
    old.json("resume")
    check_whole(old, release)
    assert old.status(release.waiting) == "unknown"
    leaver, is_lost = release.left_after_backups, backup == "with-keys"
    assert old.http(leaver["token"]).get("/api/v1/me").status_code == (200 if is_lost else 401)
    assert len(restored["warnings"]) == is_lost
    disabled = [{"kind": "person", "name": leaver["name"], "change": "disabled"}]
    assert restored["carried_over"] == (disabled if backup == "without-keys" else [])
