import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from sealrun_server.access.credentials import Audience, authenticate
from sealrun_server.audit import log
from sealrun_server.audit.log import append_recorded
from sealrun_server.home.home import Home
from sealrun_server.operations import audit
from sealrun_server.operations.base import Caller
from sealrun_server.operations.pruning import Pruning
from sealrun_server.runs import deletion, retention
from sealrun_server.store import engine
from sealrun_server.store.database import Database
from sealrun_server.store.transaction import Transaction, lowest_id, now_ms
from sealrun_shared.errors import SealrunError
from tests.support.flows import publish_flow
from tests.support.installation import call, running_installation, unique
from tests.support.processes import wait_until
from tests.support.simulated_device import enrolled_device

DAY = 86_400_000
MANUAL = Path(__file__).parents[2] / "docs" / "audit.md"


def copy_into_the_past(site, run_id, *, began, ended):
    """The id of a copy of that run, from that many days ago."""
    old = lowest_id("run", now_ms() - began * DAY) + run_id[-16:]
    changes = {
        "runs": {"id": ":old", "finished_at": ":at"},
        "executions": {"id": ":old", "run_id": ":old"},
    }
    for table, key in (("runs", "id"), ("executions", "run_id")):
        names = site.sql(f"SELECT * FROM {table} LIMIT 1")[0]._fields
        values = ", ".join(changes[table].get(name, name) for name in names)
        statement = f"INSERT INTO {table} SELECT {values} FROM {table} WHERE {key} = :run"
        site.sql(statement, old=old, at=now_ms() - ended * DAY, run=run_id)
    return old


def test_only_output_past_its_time_is_erased_and_the_result_says_so(site, device):
    tools = [site.publish(source) for source in ("echo kept", "echo out; echo err >&2; exit 3", "exit 0")]
    good, bad, silent = (site.finished(site.submit(tool, device)["run_id"])["run_id"] for tool in tools)
    young = copy_into_the_past(site, good, began=29, ended=29)
    ended_late = copy_into_the_past(site, good, began=35, ended=29)
    old = [copy_into_the_past(site, run, began=31, ended=31) for run in (silent, good, bad)]

    wait_until(lambda: not site.api.get("runs", old[2])["output"])

    was_silent, was_good, was_bad = (site.api.get("runs", run) for run in old)
    assert was_silent["message"] is None
    assert (was_good["output"], was_good["message"]) == ("", "The output was removed after 30 days.")
    assert site.api.get("runs", old[1], offset=2)["message"] == was_good["message"]
    assert (was_bad["status"], was_bad["exit_code"], was_bad["stderr"]) == ("failed", 3, "")
    assert was_bad["message"].startswith("The output was removed after 30 days. The script failed")
    assert [site.api.get("runs", run)["output"].strip() for run in (good, young, ended_late)] == ["kept"] * 3


def test_the_search_reads_only_rows_that_still_have_output(own_site):
    home, statements = Home(own_site.folder), []
    with engine.opened(home.database_url) as connection:
        connection.connection.set_trace_callback(statements.append)
        retention.overdue(Transaction(connection, home))
        plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statements[-1]}").all()
    assert "ix_executions_output" in plan[0].detail


@contextlib.contextmanager
def opened_later(site, days):
    """The site's database, as a second server would have it after that many days."""
    database = Database(Home(site.folder), before_commit=append_recorded)
    try:
        with mock.patch.object(retention, "witnessed_now", lambda tx, _: tx.now + days * DAY):
            yield database
    finally:
        database.close()


async def prune_all(database):
    pruning = Pruning(database)
    while await pruning.prune():
        pass


def prune(site, *, days_later):
    """All that a server with these settings would remove by then."""

    async def until_done():
        with opened_later(site, days_later) as database:
            await prune_all(database)

    asyncio.run(until_done())


def checked_as_the_manual_says(site, export=None):
    script = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    command = [sys.executable, "-c", script, Home(site.folder).audit_key.public.hex()]
    export = export or b"".join(site.api.stream("audit", "export"))
    return subprocess.run(command, input=export, capture_output=True).returncode == 0


def test_arguments_and_then_runs_go_and_every_guarantee_stays(database_settings, tmp_path):
    settings = {"argument_retention_days": 2, "run_retention_days": 5, "proposal_retention_days": 2}
    with running_installation(tmp_path, **settings, **database_settings()) as site:
        device, text = site.add_device(), [{"name": "text"}]
        change = site.publish(f"echo ran >> {tmp_path}/ran", risk="low", parameters=text)
        inner = publish_flow(
            site, [{"key": "go", "tool": site.publish(parameters=text), "arguments": {"text": "x"}}]
        )
        outer = publish_flow(site, [{"key": "go", "tool": inner}])

        def approved(run_id, **answer):
            site.api.post("approvals", run_id, "approve", **answer)
            assert site.finished(run_id)["status"] == "succeeded"
            return run_id

        async def as_a_client():
            async with site.mcp(site.add_client(may_propose=True)) as client:
                proposed = [
                    await call(client, "propose_tool", tool=change, summary=each, reason="Clearer")
                    for each in "AB"
                ]
                asked = await call(client, "run_tool", tool=change, arguments={"text": "by-rule"})
                return asked["run_id"], [each["proposal_id"] for each in proposed]

        request = {"arguments": {"text": "private-words"}, "request_id": "ticket-7"}
        plain = approved(site.submit(change, device, **request)["run_id"])
        lost = approved(site.submit(change, device, arguments={"text": "private-words-2"})["run_id"])
        site.sql("UPDATE runs SET status = 'unknown' WHERE id = :id", id=lost)
        ruled, (decided, still_open) = asyncio.run(as_a_client())
        approved(ruled, always_seconds=30 * 86_400)
        site.api.post("proposals", decided, "reject")
        flow = site.finished(site.submit(outer, device)["run_id"])["run_id"]
        waiting = site.submit(change, device, arguments={"text": "waits"})["run_id"]
        mark = site.sql("SELECT approved_digest FROM tools WHERE id = :id", id=change)

        prune(site, days_later=3)

        assert "private-words" not in str(
            site.sql("SELECT * FROM audit_entries") + site.sql("SELECT * FROM runs")
        )
        assert site.api.get("policy", "rules")[0]["arguments"] == {"text": "by-rule"}
        assert site.sql("SELECT id FROM proposals") == [(still_open,)]
        assert site.submit(change, device, **request)["run_id"] == plain
        assert site.status(flow) == "succeeded"

        prune(site, days_later=6)

        for table, column in (("runs", "id"), ("executions", "run_id")):
            assert {row[0] for row in site.sql(f"SELECT {column} FROM {table}")} == {lost, ruled, waiting}
        with pytest.raises(SealrunError, match=f"already used for {plain}"):
            site.submit(change, device, **request)
        assert (tmp_path / "ran").read_text().count("ran") == 3
        assert site.sql("SELECT approved_digest FROM tools WHERE id = :id", id=change) == mark
        assert site.api.get("audit", "verify")["entries"] and checked_as_the_manual_says(site)

        erased = "action = 'run.requested' AND run_id = :id"
        site.sql(f"UPDATE audit_entries SET person = 'another' WHERE {erased}", id=plain)
        with pytest.raises(SealrunError, match="was changed"):
            site.api.get("audit", "verify")
        assert not checked_as_the_manual_says(site)


def test_by_default_only_output_is_ever_removed_and_a_changed_entry_stays_as_evidence(own_site):
    site, tool = own_site, own_site.publish(parameters=[{"name": "text"}])
    away = enrolled_device(site)
    run_id = site.submit(tool, away, arguments={"text": "kept"}, wait_for_device_seconds=60)["run_id"]
    site.api.post("runs", run_id, "cancel")

    prune(site, days_later=9000)
    assert site.api.get("audit", action="run.requested")[0]["details"]["arguments"] == {"text": "kept"}
    assert site.status(run_id) == "cancelled"

    site.sql("UPDATE audit_entries SET person = 'another' WHERE action = 'run.requested'")
    with mock.patch.dict(os.environ, SEALRUN_RUN_RETENTION_DAYS="1"):
        prune(site, days_later=2)
    assert site.api.get("runs") == []
    with pytest.raises(SealrunError, match="was changed"):
        site.api.get("audit", "verify")


@pytest.fixture
def forgetful(tmp_path):
    with running_installation(tmp_path, argument_retention_days=1) as site:
        tool, away = site.publish(parameters=[{"name": "text"}]), enrolled_device(site)

        def request(text):
            run_id = site.submit(tool, away, arguments={"text": text}, wait_for_device_seconds=60)["run_id"]
            site.api.post("runs", run_id, "cancel")
            return site.api.get("audit", action="run.requested", run_id=run_id)[0]

        site.request = request
        yield site


def digest_of(entry, *more):
    names = ("at_ms", "action", "person", "client", "tool", "device", "run_id", "details_text")
    return log.entry_hash(entry["previous_hash"], [entry["number"], *map(entry.get, names), *more])


async def test_a_thief_can_neither_forge_an_erasure_nor_have_the_server_make_one(forgetful):
    site, change = forgetful, "UPDATE audit_entries SET person = :person, hash = :hash WHERE number = :number"
    old, young = site.request("old"), site.request("young")
    forged = old | {"person": "another"}
    assert site.api.get("audit", "verify")["audit_key"] == Home(site.folder).audit_key.public.hex()

    # The chain has no key, so a thief can add to it. The last hash then agrees with a SIEM's.
    entries = [forged if each == old else each for each in site.api.get("audit", after=0)]
    for digest in (digest_of(forged), digest_of(forged, forged["hash"])):
        details = {"entries": {str(old["number"]): digest}, "signature": "00" * 64}
        last = entries[-1] | {"action": "audit.erased", "details_text": json.dumps(details)}
        last |= {"number": last["number"] + 1, "previous_hash": last["hash"]}
        lines = map(json.dumps, [*entries, last | {"hash": digest_of(last)}])
        assert not checked_as_the_manual_says(site, "\n".join(lines).encode())

    # For a moment the thief shows the server a forged entry that fits its hash, and a young one as if it were old.
    site.sql(change, person="another", hash=digest_of(forged), number=old["number"])
    due = retention.OldArguments([old["run_id"]], [old["number"], young["number"]], young["run_id"])
    with opened_later(site, 0) as database:
        await database.write(lambda tx: retention.erase_arguments(tx, due))
    site.sql(change, person="another", hash=old["hash"], number=old["number"])

    erased, kept = site.api.get("audit", action="run.requested")
    assert "erased" in erased["details"] and kept["details"]["arguments"] == {"text": "young"}
    assert not checked_as_the_manual_says(site)
    with pytest.raises(SealrunError, match="was changed"):
        site.api.get("audit", "verify")


async def test_an_export_that_an_erasure_overtakes_can_be_checked(forgetful, monkeypatch):
    site = forgetful
    first, _ = site.request("read before"), site.request("read after")
    monkeypatch.setattr(audit, "_PAGE", first["number"])
    with opened_later(site, 2) as database:
        token = site.folder.admin_token.read_text()
        admin = await database.read(lambda tx: authenticate(tx, token, Audience.API))
        caller = Caller(SimpleNamespace(database=database, home=database.home), admin)
        pages = await audit.export_log(caller, audit.AuditFilter())
        entries = await anext(pages)
        await prune_all(database)
        entries += [each async for page in pages for each in page]

    requests = [each.details.get("arguments") for each in entries if each.action == "run.requested"]
    assert requests == [{"text": "read before"}, None]
    assert checked_as_the_manual_says(site, "\n".join(each.model_dump_json() for each in entries).encode())


async def test_a_large_run_vanishes_at_once_and_its_rows_go_in_pieces(
    database_settings, tmp_path, monkeypatch
):
    monkeypatch.setattr(deletion, "ROWS_AT_ONCE", 2)
    with running_installation(tmp_path, run_retention_days=1, **database_settings()) as site:
        tool, tag = site.publish(), unique("tag")
        for _ in range(7):
            enrolled_device(site, invite={"tags": [tag]})
        body = {"tool": tool, "tags": [tag], "wait_for_device_seconds": 60, "request_id": "once"}
        fleet = site.api.request("POST", "fleet-runs", query={"wait_seconds": 0}, body=body)["run_id"]
        site.api.post("runs", fleet, "cancel")
        inner = publish_flow(site, [{"key": "none", "loop": [], "steps": [{"key": "go", "tool": tool}]}])
        outer = publish_flow(
            site, [{"key": "each", "loop": [*range(5)], "steps": [{"key": "go", "tool": inner}]}]
        )
        later = {"wait_for_device_seconds": 60}
        flow = site.finished(site.submit(outer, enrolled_device(site), **later)["run_id"])
        assert flow["status"] == "succeeded"

        def rows():
            tables = ("runs", "executions", "flow_steps")
            return [site.sql(f"SELECT count(*) FROM {table}")[0][0] for table in tables]

        with opened_later(site, 2) as database:
            pruning, before = Pruning(database), rows()
            while await pruning.prune():
                now = rows()
                assert before[1] - now[1] <= 2 and before[2] - now[2] <= 2
                if now != before:
                    assert site.api.get("runs") == []
                    for run_id in (fleet, flow["run_id"]):
                        with pytest.raises(SealrunError, match="There is no run"):
                            site.api.get("runs", run_id)
                    with pytest.raises(SealrunError, match=f"already used for {fleet}"):
                        site.api.post("fleet-runs", **body)
                before = now
        assert rows() == [0, 0, 0]
        assert len(site.api.get("audit", action="retention.runs_deleted")) == 1


def test_the_steps_of_a_flow_that_ran_out_of_time_lose_their_output_too(own_site):
    site, device = own_site, own_site.add_device()
    steps = [
        {"key": "read", "tool": site.publish("echo private")},
        {"key": "ask", "tool": site.publish(risk="low")},
    ]
    flow = site.submit(publish_flow(site, steps), device)["run_id"]
    wait_until(lambda: site.status(flow) == "awaiting_approval")
    site.sql("UPDATE executions SET deadline = 1 WHERE run_id = :id", id=flow)
    wait_until(lambda: site.status(flow) == "unknown")
    assert "private" in site.api.get("runs", flow)["steps"][0]["output"]

    prune(site, days_later=31)

    pruned = site.api.get("runs", flow)
    assert pruned["steps"][0]["output"] is None
    assert pruned["message"].startswith("The output was removed")


def test_a_request_is_known_again_after_the_run_that_it_started_from_has_gone(own_site):
    site, device, tool = own_site, own_site.add_device(), own_site.publish()
    first = site.api.post("fleet-runs", tool=tool, devices=[device.name])["run_id"]
    request = {"tool": tool, "from_run": first, "where": "exit_code == 0", "request_id": "again"}
    second = site.api.post("fleet-runs", **request)["run_id"]
    for table, column in (("executions", "run_id"), ("runs", "id")):
        site.sql(f"DELETE FROM {table} WHERE {column} = :id", id=first)

    again = site.api.post("fleet-runs", **request)

    assert (again["run_id"], again["repeated"]) == (second, True)
