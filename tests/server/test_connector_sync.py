"""Syncing a connector's tools: what is saved, what is kept and what is reported."""

import base64
import gzip
import json

import pytest

from sealrun_shared.errors import SealrunError
from tests.support.installation import running_installation, unique


def description(*names, summary="Read it", **more):
    paths = {f"/{name}": {"get": {"operationId": name, "summary": summary, **more}} for name in names}
    return {"openapi": "3.0.3", "paths": paths}


def sync(site, name, document, **fields):
    packed = base64.b64encode(gzip.compress(json.dumps(document).encode())).decode()
    return {
        row["name"]: row
        for row in site.api.post("connectors", name, "sync", description=packed, **fields)["tools"]
    }


def statuses(rows):
    return {name: row["status"] for name, row in rows.items()}


def edit(site, tool_id, **fields):
    site.api.post("tools", tool=tool_id, definition=site.api.get("tools", tool_id)["definition"] | fields)


@pytest.fixture
def name(site):
    return site.api.post("connectors", name=unique("api"), kind="openapi", base_url="https://api.example")[
        "name"
    ]


def test_a_sync_reports_each_operation_and_publishes_nothing(site, name):
    tool_id = f"http.custom.{name}.list_users"
    assert sync(site, name, description("listUsers"), dry_run=True)["listUsers"]["id"] == tool_id
    assert site.api.get("connectors", name, "tools") == []
    assert statuses(sync(site, name, description("listUsers", "old", "same"))) == dict.fromkeys(
        ("listUsers", "old", "same"), "new"
    )
    assert site.json("connector", "publish", name, "list_*")["published"] == [
        {"id": tool_id, "revision": 1, "problem": None, "dependents": []}
    ]

    later = description("same", "added")
    later["paths"] |= description("listUsers", summary="Other words")["paths"]
    later["paths"] |= description("far", parameters=[{"$ref": "other.json#/a"}])["paths"]
    assert statuses(sync(site, name, later)) == {
        "same": "unchanged", "added": "new", "listUsers": "changed", "old": "gone", "far": "skipped",
    }  # fmt: skip
    tool = site.api.get("tools", tool_id)
    assert (tool["published"], tool["latest"]) == (1, 2)
    site.api.put("tools", tool_id, "approval", policy="confirm")
    waiting = site.api.post("runs", tool=tool_id)["run_id"]
    told = site.cli("connector", "publish", name, "list_*").stdout
    assert f"{tool_id}: Runs that have not started, which a new revision cancels: 1." in told
    assert site.status(waiting) == "cancelled"


def test_publishing_with_an_offline_key_leaves_out_what_is_gone_or_skipped(tmp_path):
    with running_installation(tmp_path, offline_keys=tmp_path / "keys") as site:
        site.api.post("connectors", name="api", kind="openapi", base_url="https://api.example")
        sync(site, "api", description("kept", "old", "far"))
        later = description("kept")
        later["paths"] |= description("far", parameters=[{"$ref": "other.json#/a"}])["paths"]
        sync(site, "api", later)
        sync(site, "api", description("old"), dry_run=True)
        site.api.patch("connectors", "api", timeout=30)

        command = ("connector", "publish", "api", "--ai-access", "--key", tmp_path / "keys/publisher.key")
        done = site.json(*command)
        kept = [{"id": "http.custom.api.kept", "revision": 1, "problem": None, "dependents": []}]
        assert (done["published"], len(done["opened"])) == (kept, 1)
        assert done["left_out"] == ["http.custom.api.far", "http.custom.api.old"]

        sync(site, "api", description("kept", "old"))
        assert [row["id"] for row in site.json(*command)["published"]] == ["http.custom.api.old"]
        assert [tool["published"] for tool in site.api.get("connectors", "api", "tools")] == [None, 1, 1]


def test_edits_survive_until_both_sides_change_a_field(site, name):
    tool_id = sync(site, name, description("read"))["read"]["id"]
    edit(site, tool_id, risk="high", description="Ours")
    assert sync(site, name, description("read"))["read"]["status"] == "unchanged"

    assert (
        sync(site, name, description("read", parameters=[{"name": "q", "in": "query"}]))["read"]["risk"]
        == "high"
    )
    now = site.api.get("tools", tool_id)["definition"]
    assert (now["description"], now["query"]) == ("Ours", {"q": "{{input.q}}"})

    theirs = description("read", description="Theirs")
    assert "have changed (description)" in sync(site, name, theirs)["read"]["problem"]
    assert sync(site, name, theirs, replace=True)["read"]["risk"] == "read_only"


def test_a_tool_keeps_its_id_and_never_turns_into_another(site, name):
    first = sync(site, name, description("getUser"))["getUser"]["id"]
    both = sync(site, name, description("get_user", "getUser"))
    assert both["getUser"]["id"] == first != both["get_user"]["id"]

    edit(site, first, suffix=f"{name}.mine")
    again = sync(site, name, description("getUser"))["getUser"]
    assert (again["id"], again["status"]) == (f"http.custom.{name}.mine", "unchanged")


def test_a_tool_that_someone_wrote_is_not_saved_over(site, name):
    own = {"kind": "http", "suffix": f"{name}.read", "connector": name, "path": "/mine"}
    site.api.post("tools", definition=own)
    assert "did not come from this connector" in sync(site, name, description("read"))["read"]["problem"]


def test_a_description_cannot_put_the_connectors_secret_into_a_tool(site, name):
    site.api.patch("connectors", name, secret_headers={"X-Key": "very-secret-value"})
    tool_id = sync(site, name, description("read", summary="Your key is very-secret-value"))["read"]["id"]
    assert site.api.get("tools", tool_id)["definition"]["summary"] == "Your key is [secret]"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tag_filter": "a"}, "tags_filter"),
        ({"path_filter_regex": "(?=a)"}, "RE2"),
        ({"custom_headers": {"Authorization": "Bearer x"}}, "secret header"),
        ({"base_url_fallback": "https://other.example"}, "at or under"),
    ],
)
def test_a_faulty_option_is_not_saved(site, name, options, words):
    with pytest.raises(SealrunError, match=words):
        site.api.patch("connectors", name, options=options)
    assert site.api.get("connectors", name)["options"] == {}
