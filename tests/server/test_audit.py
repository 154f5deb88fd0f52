import pytest

from sealrun_server.audit.log import HASHED_COLUMNS, entry_hash
from sealrun_server.store.tables import audit_entries
from tests.support.installation import call, definition, unique
from tests.support.processes import wait_until


@pytest.fixture
def logged(own_site):
    own_site.publish()
    wait_until(lambda: own_site.api.get("audit", "verify")["not_yet_checkpointed"] == 0)
    return own_site


def finding(site):
    done = site.cli("audit", "verify")
    assert done.returncode == 1
    return done.stderr


@pytest.mark.posix
async def test_each_step_of_a_run_is_recorded(site, device):
    tool = site.publish(risk="low")
    async with site.mcp(site.add_client("helpdesk")) as client:
        run_id = (await call(client, "run_tool", tool=tool, device=device.name))["run_id"]
    site.api.post("approvals", run_id, "approve")
    site.finished(run_id)

    entries = [entry for entry in site.json("audit", "list") if entry["tool"] == tool]
    assert [entry["action"] for entry in entries] == [
        *("tool.saved", "tool.published", "tool.ai_access"),
        *("run.requested", "approval.granted", "run.queued", "run.running", "run.succeeded"),
    ]
    last = entries[-1]
    assert (last["person"], last["client"], last["device"]) == ("admin", "helpdesk", device.name)
    assert (last["details"]["approver"], last["details"]["revision"]) == ("admin", 1)


def test_what_was_done_to_someone_is_found_under_their_name(site):
    person, client = site.add_person("operator"), unique("client-")
    site.api.post("groups", name=unique("group-"), members=[person.name.upper()])
    site.add_client(client, owner=person.name)
    site.json("client", "revoke", client)

    def story(**subject):
        return [each["action"] for each in site.api.get("audit", **subject)]

    assert story(person=person.name) == ["person.added", "token.created", "group.added", "client.added"]
    assert story(client=client) == ["client.added", "client.revoked"]
    assert story(client=client, person=person.name) == ["client.added"]


@pytest.mark.parametrize(
    ("tampering", "named"),
    [
        ("UPDATE audit_entries SET person = 'nobody' WHERE number = 2", "entry 2 was changed"),
        ("DELETE FROM audit_entries WHERE number = 2", "entry 2 is missing"),
        ("DELETE FROM audit_entries WHERE number = 4", "4 to 4 were removed"),
        ("DELETE FROM audit_entries", "1 to 4 were removed"),
    ],
)
def test_tampering_is_found_and_stays_found(logged, tampering, named):
    logged.sql(tampering)
    assert named in finding(logged)
    logged.publish()
    logged.publish()
    logged.server.stop()
    logged.start()
    assert "tampered" in finding(logged)


def test_a_chain_hashed_anew_is_found(logged):
    previous = ""
    for row in logged.sql(f"SELECT {', '.join(audit_entries.c.keys())} FROM audit_entries ORDER BY number"):
        previous = entry_hash(previous, [{**row._mapping, "person": "nobody"}[c] for c in HASHED_COLUMNS])
        logged.sql(
            "UPDATE audit_entries SET person = 'nobody', hash = :h WHERE number = :n",
            h=previous,
            n=row.number,
        )
    assert "not those that a checkpoint signed" in finding(logged)


def test_a_change_that_cannot_be_recorded_does_not_happen(own_site):
    own_site.sql("CREATE TRIGGER jam BEFORE INSERT ON audit_entries BEGIN SELECT RAISE(ABORT, 'jammed'); END")
    http = own_site.http(own_site.folder.admin_token.read_text())
    assert http.post("/api/v1/tools", json={"definition": definition()}).status_code == 500
    assert own_site.api.get("tools") == []
