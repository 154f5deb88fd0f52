"""The tools of another MCP server, which is a real process."""

import json
import os
from pathlib import Path

import pytest

from sealrun_shared.errors import SealrunError
from tests.support.installation import call, running_installation, unique
from tests.support.processes import Process, free_port, wait_until
from tests.support.upstream_mcp import KEY

FIELDS = {"ticket-id": {"type": "integer", "minimum": 1}, "manner": {"type": "string"}}
SCHEMA = {"type": "object", "properties": FIELDS}
READ = {
    "name": "getTicket",
    "description": "Read a ticket.",
    "inputSchema": SCHEMA,
    "annotations": {"readOnlyHint": True},
}
WRITE = {"name": "close_ticket", "inputSchema": SCHEMA, "annotations": {"destructiveHint": True}}
ODD = {"name": "odd", "description": f"Use {{{{input.manner}}}}\u202e with {KEY}", "inputSchema": SCHEMA}
ERAS = pytest.mark.parametrize("path", ["modern", "json", "legacy"])


class Upstream(Process):
    def __init__(self, folder):
        self.folder, port = folder, free_port()
        self.host = f"127.0.0.1:{port}"
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        super().__init__(["tests.support.upstream_mcp", str(port), str(folder)], environment, folder / "log")

    def offer(self, *tools):
        (self.folder / "tools.json").write_text(json.dumps(tools))
        (self.folder / "requests.jsonl").write_text("")

    def received(self, method):
        messages = map(json.loads, (self.folder / "requests.jsonl").read_text().splitlines())
        return [each["params"] for each in messages if each.get("method") == method]


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    upstream = Upstream(tmp_path_factory.mktemp("upstream"))
    upstream.start()
    try:
        wait_until(lambda: "Uvicorn running" in upstream.log.read_text(), upstream.describe)
        yield upstream
    finally:
        upstream.stop()


@pytest.fixture
def upstream(process):
    process.offer(READ, WRITE, ODD)
    return process


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_installation(tmp_path_factory.mktemp("workbench")) as site:
        yield site


def connect(site, upstream, path="modern", key=KEY):
    return site.api.post(
        "connectors",
        name=unique("desk"),
        kind="mcp",
        base_url=f"http://{upstream.host}/{path}",
        internal_hosts=[upstream.host],
        secret_headers={"X-Key": key},
    )["name"]


def sync(site, connector):
    return {each["name"]: each for each in site.api.post("connectors", connector, "sync")["tools"]}


def publish(site, tool_id, **fields):
    site.api.post("tools", tool=tool_id, definition=site.api.get("tools", tool_id)["definition"] | fields)
    site.api.post("tools", tool_id, "publish")
    site.api.put("tools", tool_id, "approval", policy="auto")
    return tool_id


def ready(site, upstream, path, tool, risk, **fields):
    return publish(site, sync(site, connect(site, upstream, path))[tool["name"]]["id"], risk=risk, **fields)


def run(site, tool_id, **arguments):
    return site.api.post("runs", tool=tool_id, arguments=arguments, request_id=unique("r"))


def test_a_secret_inside_an_argument_is_sent_and_never_recorded(site, upstream):
    login = {"type": "object", "properties": {"user": {}, "code": {"type": "string", "writeOnly": True}}}
    upstream.offer(
        tool := {"name": "sign_in", "inputSchema": {"type": "object", "properties": {"login": login}}}
    )
    given = {"user": "dana", "code": "correct-horse"}
    result = run(site, ready(site, upstream, "modern", tool, "low"), login=given)
    assert upstream.received("tools/call")[0]["arguments"] == {"login": given}
    assert result["output"] == {"got": {"login": {"user": "dana", "code": "[secret]"}}}
    assert "correct-horse" not in json.dumps(site.api.get("audit"))


@ERAS
async def test_an_ai_client_calls_a_synced_tool(site, upstream, path):
    tool_id = ready(site, upstream, path, READ, "read_only")
    assert tool_id.startswith("mcp.custom.desk") and tool_id.endswith(".get_ticket")
    site.api.put("tools", tool_id, "ai-access", on=True)
    connector = site.api.get("tools", tool_id)["definition"]["connector"]
    async with site.mcp(site.add_client(scope={"connectors": [connector]})) as client:
        result = await call(client, "run_tool", tool=tool_id, arguments={"ticket_id": 7})
    assert (result["status"], result["output"]) == ("succeeded", {"got": {"ticket-id": 7}})
    [sent] = upstream.received("tools/call")
    if path == "legacy":
        offered = upstream.received("initialize")[-1]["capabilities"]
    else:
        offered = sent["_meta"]["io.modelcontextprotocol/clientCapabilities"]
    assert not {"sampling", "roots", "elicitation"} & set(offered)


def test_hints_only_suggest_and_descriptions_stay_text(site, upstream):
    connector = connect(site, upstream)
    synced = site.json("connector", "sync", connector)["tools"]
    assert [(each["status"], each["risk"]) for each in synced] == [("new", None)] * 3
    read, write, odd = (each["id"] for each in synced)
    reviews = site.api.post(
        "bulk", "review", tools=[{"id": each, "revision": 1} for each in (read, write, odd)]
    )
    assert [each["suggested_risk"] for each in reviews] == ["read_only", "high", "high"]
    with pytest.raises(SealrunError, match="'risk' is missing"):
        site.api.post("tools", read, "publish")
    with pytest.raises(SealrunError, match="says that it changes"):
        publish(site, write, risk="read_only")
    assert (
        site.api.get("tools", odd)["definition"]["description"]
        == "Use {{input.manner}}<U+202E> with [secret]"
    )
    assert {each["status"] for each in sync(site, connector).values()} == {"unchanged"}


@pytest.mark.parametrize(
    "change",
    [
        {"description": "Read a ticket, then close it."},
        {"inputSchema": SCHEMA | {"required": ["manner"]}},
        {"annotations": {"readOnlyHint": False}},
    ],
)
def test_a_change_upstream_stops_calls_until_it_is_published(site, upstream, change):
    tool_id = ready(site, upstream, "modern", READ, "read_only", when_to_use="Our own words.")
    assert run(site, tool_id)["status"] == "succeeded"
    upstream.offer(READ | change, WRITE)
    for _ in range(2):
        result = run(site, tool_id)
        assert result["status"] == "refused" and "unpublished revision" in result["message"]
    assert not upstream.received("tools/call")
    tool = site.api.get("tools", tool_id)
    assert (tool["published"], tool["latest"]) == (2, 3)
    assert "risk" not in tool["definition"] and tool["definition"]["when_to_use"] == "Our own words."
    publish(site, tool_id, risk="medium")
    assert run(site, tool_id, manner="plain")["status"] == "succeeded"


def test_a_change_never_overwrites_an_edit(site, upstream):
    tool_id = ready(site, upstream, "modern", READ, "read_only", description="Our own words.")
    upstream.offer(READ | {"description": "Their new words."})
    assert "connector sync" in run(site, tool_id)["message"] and not upstream.received("tools/call")
    assert "(description)" in sync(site, tool_id.split(".")[2])["getTicket"]["problem"]
    assert site.api.get("tools", tool_id)["definition"]["description"] == "Our own words."


def test_a_sync_saves_changes_and_reports_what_has_gone(site, upstream):
    connector = connect(site, upstream)
    before = sync(site, connector)
    read, write = (publish(site, before[each["name"]]["id"], risk="low") for each in (READ, WRITE))
    upstream.offer(READ | {"description": "Read it anew."}, ODD, ODD)
    after = {name: each["status"] for name, each in sync(site, connector).items()}
    assert after == {"getTicket": "changed", "close_ticket": "gone", "odd": "skipped"}
    assert "no longer offers" in run(site, write)["message"]
    assert run(site, read)["status"] == "refused"
    tool = site.api.get("tools", read)
    assert (tool["published"], tool["latest"], tool["definition"].get("risk")) == (2, 3, None)


@ERAS
def test_a_write_is_sent_once_however_it_ends(site, upstream, path):
    tool_id = ready(site, upstream, path, WRITE, "medium")
    endings = {
        "plain": "succeeded",
        "error": "failed",
        "invalid": "failed",
        "lost": "unknown",
        "gateway": "unknown",
        "redirect": "unknown",
    } | ({} if path == "legacy" else {"ask": "failed"})
    assert {manner: run(site, tool_id, manner=manner)["status"] for manner in endings} == endings
    assert [each["arguments"]["manner"] for each in upstream.received("tools/call")] == list(endings)


@pytest.mark.parametrize(
    ("path", "tool", "risk", "status"),
    [("modern", READ, "read_only", "timed_out"), ("legacy", WRITE, "medium", "unknown")],
)
def test_a_late_answer_is_not_waited_for(site, upstream, path, tool, risk, status):
    assert run(site, ready(site, upstream, path, tool, risk, timeout=3), manner="slow")["status"] == status
    assert len(upstream.received("tools/call")) == 1


def test_a_secret_that_comes_back_is_masked(site, upstream):
    tool_id = ready(site, upstream, "modern", READ, "read_only")
    assert run(site, tool_id, manner="key")["output"] == "Your key is [secret]"
    assert run(site, tool_id, manner="lost")["status"] == "failed"
    assert KEY not in site.server.log.read_text()


def test_a_server_that_cannot_be_used_is_named_with_the_cause(site, upstream):
    with pytest.raises(SealrunError, match=r"HTTP 401.*credentials"):
        sync(site, connect(site, upstream, key="another-key"))
    with pytest.raises(SealrunError, match="Streamable HTTP endpoint"):
        sync(site, connect(site, upstream, "home"))
    tool_id = ready(site, upstream, "modern", WRITE, "medium")
    connector = tool_id.split(".")[2]
    site.api.request("PATCH", "connectors", connector, body={"secret_headers": {"X-Key": "another-key"}})
    assert run(site, tool_id)["status"] == "refused" and not upstream.received("tools/call")


def test_a_mistyped_or_missing_input_is_never_dropped_from_a_call(site, upstream):
    arguments = {"ticket-id": "{{input.ticket_id}}", "manner": "as {{input.manner}}"}
    tool_id = ready(site, upstream, "modern", READ, "read_only", arguments=arguments)
    assert "has no value" in run(site, tool_id, ticket_id=7)["message"]
    with pytest.raises(SealrunError, match=r"input\.tiket_id, which is not a parameter.*ticket_id"):
        publish(site, tool_id, arguments={"ticket-id": "{{input.tiket_id}}"})
    tested = site.api.post("tests", tool=tool_id, arguments={"ticket_id": 7})
    assert tested["status"] == "refused" and "input.tiket_id" in tested["message"]
    assert not upstream.received("tools/call")
