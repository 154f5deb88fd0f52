"""HTTP tools, against a real API on loopback."""

import json
import os
import threading
from functools import partial
from pathlib import Path
from urllib.parse import parse_qs, unquote

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from sealrun_server.catalog.definition import parse_definition
from sealrun_server.catalog.file_schema import tool_file_schema
from sealrun_server.catalog.folder import read_folder, template
from sealrun_server.connectors.filling import filled
from sealrun_server.connectors.http_building import build
from sealrun_shared.errors import Invalid, SealrunError
from tests.support.flows import flow_definition, publish_flow
from tests.support.http_api import http_api, publish_http, run, save_http
from tests.support.installation import IS_ROOT, PLATFORM

EXAMPLE = Path(__file__).parents[2] / "examples/disk-and-ticket"
VALUE = "{{input.v}}"


@pytest.fixture
def api():
    with http_api() as server:
        yield server


def built(value, **fields):
    tool = {"kind": "http", "suffix": "a", "connector": "c", "path": "/", "parameters": [{"name": "v"}]}
    return build(parse_definition(tool | fields), "https://api.example/v1/", {"v": value})


async def test_a_template_that_goes_through_a_list_is_filled_in_a_helper_process():
    body = {"ids": "{{input.v[?n > 1].n}}"}
    tool = {"kind": "http", "suffix": "a", "connector": "c", "path": "/a", "method": "POST", "body": body}
    values = {"v": [{"n": 1}, {"n": 2}]}
    revision = parse_definition(tool | {"parameters": [{"name": "v", "type": "array"}]})
    request = await filled(
        partial(build, revision, "https://api.example/", values), body, values, revision.id
    )
    assert (request.url, request.content) == ("https://api.example/a", b'{"ids":[2]}')
    assert await filled(os.getpid, body, values, revision.id) != os.getpid()


@given(st.text() | st.text("./\\%2eEfF?#@;& \n"))
def test_a_value_stays_in_its_place(value):
    assert parse_qs(built(value, query={"q": VALUE}).url.query.decode(), True) == {"q": [value]}
    try:
        url = built(value, path=f"/a/{VALUE}/b").url
    except Invalid:
        assert not value.strip() or "." in value
        return
    *before, segment, after = url.raw_path.decode().split("/")
    assert (url.host, before, unquote(segment), after) == ("api.example", ["", "v1", "a"], value, "b")


@pytest.mark.parametrize("value", [None, "", ".", "..", "../x", "x\\..", "..;"])
def test_a_path_value_is_never_empty_or_a_dot_segment(value):
    with pytest.raises(Invalid, match="A value in the path"):
        built(value, path=f"/a/{VALUE}")


@pytest.mark.parametrize("place", ["path", "query", "headers", "body"])
def test_a_value_that_was_left_out_leaves_no_gap_in_a_text(place):
    text = f"user-{VALUE}"
    with pytest.raises(Invalid, match=r"left out|has no value"):
        built(None, method="POST", **{place: text if place == "path" else {"q": text}})
    assert built(None, query={"q": "user-{{input.v || ''}}"}).url.query == b"q=user-"


def test_a_change_that_may_have_happened_is_not_called_failed(site, api):
    tool = publish_http(site, api.connect(site), method="POST")
    endings = {302: "unknown", 303: "unknown", 502: "unknown", 504: "unknown", 307: "failed", 503: "failed"}
    for status, ending in endings.items():
        api.answer = lambda _, status=status: (status, "said", {"Location": "/v1/things"})
        result = run(site, tool)
        assert (result["status"], result["output"]) == (ending, "said") and str(status) in result["message"]
    assert len(api.seen) == len(endings)

    for how in ({"on_failure": "skip"}, {"parallel": True}):
        answers = [502, 503]
        api.answer = lambda _, answers=answers: (answers.pop(), "said", {})
        loop = {"key": "each", "loop": [1, 2], "steps": [{"key": "post", "tool": tool}], **how}
        assert run(site, publish_flow(site, [loop], approval="auto"))["status"] == "unknown"


def test_an_answer_in_utf16_is_read_and_masked(site, api):
    tool = publish_http(site, api.connect(site, secret_headers={"X-Key": "hunter2"}), method="POST")
    sent = "got hunter2".encode("utf-16-le").decode()
    api.answer = lambda _: (200, sent, {"Content-Type": "text/plain; charset=utf-16"})
    result = run(site, tool)
    assert (result["status"], result["output"]) == ("succeeded", "got [secret]")


def test_a_builder_cannot_use_a_connector(site, api):
    tool, builder = publish_http(site, api.connect(site)), site.add_person("builder")
    steps = [{"key": "get", "tool": tool}]
    earlier, flow = run(site, tool)["run_id"], publish_flow(site, steps, approval="auto")
    for attempt in (
        lambda: builder.post("runs", tool=tool),
        lambda: builder.post("tests", tool=tool),
        lambda: builder.post("runs", tool=flow),
        lambda: builder.post("tests", definition=flow_definition(steps)),
        lambda: builder.put("tools", tool, "ai-access", on=True),
        lambda: builder.get("runs", earlier),
        lambda: builder.get("connectors"),
    ):
        with pytest.raises(SealrunError, match=r"group scope|[Aa]n admin|that you may see"):
            attempt()
    assert len(api.seen) == 1


def test_a_header_value_is_one_line_and_a_form_is_encoded():
    with pytest.raises(Invalid, match="one line"):
        built("a\r\nX-Other: b", headers={"X-Note": VALUE})
    assert built("a&b=c", method="POST", encoding="form", body={"t": VALUE}).content == b"t=a%26b%3Dc"


def test_values_keep_their_types_and_those_left_out_vanish(site, api):
    out = "{{input.out}}"
    tool = publish_http(
        site,
        api.connect(site, headers={"X-Tenant": "acme"}),
        method="PATCH",
        path=f"/things/{VALUE}",
        query={"tag": "{{input.tags}}", "on": "{{input.on}}", "out": out},
        headers={"X-On": "{{input.on}}", "X-Out": out},
        body={"v": VALUE, "on": "{{input.on}}", "out": out, "in": {"list": [out]}, "none": None, "no": []},
        parameters=[
            {"name": "v"},
            {"name": "out"},
            {"name": "on", "type": "boolean"},
            {"name": "tags", "type": "array", "items": "string"},
        ],
    )
    result = run(site, tool, v='é/"?', on=False, tags=["a b", "c"])
    assert (result["status"], result["output"]) == ("succeeded", {"ok": True})
    [sent] = api.seen
    assert (sent.method, sent.target) == ("PATCH", "/v1/things/%C3%A9%2F%22%3F?on=false&tag=a%20b&tag=c")
    assert [sent.headers[name] for name in ("X-On", "X-Out", "X-Tenant")] == ["false", None, "acme"]
    assert json.loads(sent.body) == {"v": 'é/"?', "on": False, "none": None, "no": []}
    assert run(site, tool, v="..")["status"] == "refused" and len(api.seen) == 1


def test_a_write_is_sent_once_whatever_comes_back(site, api):
    tool, released = publish_http(site, api.connect(site), method="POST", timeout=2), threading.Event()
    for answer, status, words in [
        (lambda _: (201, ""), "succeeded", ""),
        (lambda _: (401, {"error": "who?"}), "failed", "401 Unauthorized"),
        (lambda _: (307, "", {"Location": "/v1/other"}), "failed", "307"),
        (lambda _: None, "unknown", "may have been carried out"),
        (lambda _: (200, "cut", {"Content-Length": 9, "Connection": "close"}), "unknown", "no complete"),
        (lambda _: (200, "x" * 2**21), "succeeded", "over the limit"),
        (lambda _: released.wait(30) and None, "unknown", "within 2 seconds"),
    ]:
        api.seen.clear()
        api.answer = answer
        result = run(site, tool)
        assert (result["status"], len(api.seen)) == (status, 1) and words in (result.get("message") or "")
    released.set()


def test_a_read_survives_a_stale_connection_and_fails_with_the_body(site, api):
    tool, answers = publish_http(site, api.connect(site)), iter([None, (200, "plain"), (404, {"no": 1})])
    api.answer = lambda _: next(answers)
    assert run(site, tool)["output"] == "plain"
    result = run(site, tool)
    assert (result["status"], result["output"]) == ("failed", {"no": 1}) and "404" in result["message"]
    api.answer = lambda _: (200, "x" * 2**21)
    assert run(site, tool)["status"] == "failed"


def test_an_answer_is_kept_as_written_but_for_secret_arguments(site, api):
    parameters = [{"name": "v", "secret": True}]
    tool = publish_http(site, api.connect(site), query={"pin": VALUE}, parameters=parameters)
    api.answer = lambda request: (200, request.target)
    assert run(site, tool, v="a b/c")["output"] == "/v1/things?pin=[secret]"
    api.answer = lambda _: (200, "1.10")
    run_id = run(site, tool, v="a b/c")["run_id"]
    assert site.sql("SELECT stdout FROM executions WHERE run_id = :id", id=run_id) == [(b"1.10",)]


def test_what_blocks_publishing(site, api):
    connector = api.connect(site, secret_headers={"X-Key": "secret-key"})
    for words, fields in {
        "input.typo, which is not a parameter": {"query": {"a": "{{input.typo}}"}},
        "Remove the host": {"path": "https://other.example/a"},
        "hide the real path": {"headers": {"X-Original-URL": "/admin"}},
        "'query'": {"path": "/a?b=1"},
        "as a segment": {"path": "/a/%2e%2e/b"},
        "'Host'": {"headers": {"Host": "a"}},
        "'authorization'": {"headers": {"authorization": "a"}},
        "sets the header 'x-key'": {"headers": {"x-key": "a"}},
        "real method": {"headers": {"X-HTTP-Method-Override": "DELETE"}},
        "no 'body'": {"body": {"a": 1}},
        "POST is at least low": {"method": "POST", "risk": "read_only"},
        "DELETE is at least high": {"method": "DELETE", "risk": "medium"},
    }.items():
        tool = save_http(site, connector, **fields)
        with pytest.raises(SealrunError, match=words):
            site.api.post("tools", tool, "publish")
    site.api.put("tools", tool, "risk-reason", reason="It only drops a cache")
    site.api.post("tools", tool, "publish")
    with pytest.raises(SealrunError, match="no connector 'absent'"):
        site.api.post("tools", save_http(site, "absent"), "publish")


def test_the_schema_covers_each_kind():
    schema = jsonschema.Draft7Validator(tool_file_schema())
    starters = [template("linux", "a", kind) for kind in ("script", "http", "flow")]
    for tool in (*starters, *(YAML(typ="safe").load(file) for file in EXAMPLE.glob("*/tool.yaml"))):
        schema.validate(tool)
    for wrong in ({"platform": "linux"}, {"method": "FETCH"}, {"kind": "flow"}, {"kind": "other"}):
        assert not schema.is_valid(starters[1] | wrong)


@pytest.mark.posix
def test_the_disk_and_ticket_example(own_site, api, tmp_path):
    site, junk = own_site, tmp_path / "junk"
    device = site.add_device(*(["--user-account", "nobody"] if IS_ROOT else []))
    junk.touch()
    site.api.post("library", "install", platforms=[PLATFORM])
    api.connect(site, name="tickets")
    site.json("tool", "import", EXAMPLE)
    site.api.post("tools", "http.custom.ticket.note", "publish")
    # As shipped it can be published. It is never run so, because it would clean this machine.
    site.api.post("tools", "flow.custom.disk.and.ticket", "publish")
    flow = read_folder(EXAMPLE / "flow") | {"suffix": "with.stand.in"}
    flow["steps"][1]["branch"][0]["steps"][0]["tool"] = site.publish(
        f"rm '{junk}'; echo '{{\"freed_mb\": 12}}'",
        risk="medium",
        parameters=[{"name": "dry_run", "type": "boolean"}],
    )
    assert "temp.clean" not in json.dumps(flow)
    tool = site.api.post("tools", definition=flow)["id"]
    site.api.post("tools", tool, "publish")
    site.api.put("tools", tool, "approval", policy="auto")

    for full_percent, freed in ((100, 0), (0, 12)):
        arguments = {"ticket": "HD-7", "full_percent": full_percent}
        result = site.finished(site.submit(tool, device, arguments=arguments)["run_id"])
        assert result["status"] == "succeeded", result["message"]
        assert (result["output"]["freed_mb"], junk.exists()) == (freed, not freed)
        note = api.seen.pop()
        assert (note.method, note.target, api.seen) == ("POST", "/v1/tickets/HD-7/notes", [])
        text = json.loads(note.body)["text"]
        assert text.startswith(f"{device.name} had ")
        assert f"freed {freed} MB, and it now has {result['output']['free_gb']} GB free" in text
