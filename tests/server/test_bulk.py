"""Many tools at once, and tools as uploaded and downloaded files."""

import base64
import io
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealrun_server.catalog import bundles
from sealrun_shared.errors import SealrunError, TooLarge
from tests.support.installation import definition, running_installation

YAML = "platform: linux\nsuffix: {}\nsource: run.sh\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_installation(tmp_path_factory.mktemp("bulk")) as installation:
        yield installation


def zipped(entries, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return packed.getvalue()


def upload(server, files, **options):
    encoded = [{"name": name, "content": base64.b64encode(data).decode()} for name, data in files.items()]
    return server.api.post("import", "files", files=encoded, **options)


def save(server, source="echo ok", **fields):
    return server.api.post("tools", definition=definition(source, **fields))["id"]


def test_200_drafts_are_published_and_bad_rows_stop_no_other(server):
    bare = {"risk": None, "summary": None, "when_to_use": None}
    drafts = [definition("rm -rf /tmp/x"), definition("if then", **bare), definition(**bare)]
    drafts += [definition(**bare) for _ in range(197)]
    ids = [step["id"] for step in server.api.post("import", definitions=drafts[:100])]
    ids += [step["id"] for step in server.api.post("import", definitions=drafts[100:])]

    reviews = server.api.post("bulk", "review", tools=[{"id": each, "revision": 1} for each in ids])
    assert reviews[0]["suggested_risk"] != "read_only"
    assert (reviews[3]["suggested_risk"], len(reviews[3]["missing"]), reviews[3]["blockers"]) == (
        "read_only",
        3,
        [],
    )
    guidance = {"revision": 1, "risk": "read_only", "summary": "Say ok", "when_to_use": "Always."}
    amended = server.api.post("bulk", "amend", tools=[{"id": each, **guidance} for each in ids])
    assert {each["revision"] for each in amended} == {2}
    server.api.post("tools", definition=server.api.get("tools", ids[2])["definition"] | {"source": "id"})
    outcomes = server.api.post("bulk", "publish", tools=[{"id": each, "revision": 2} for each in ids])

    assert "appears to change" in outcomes[0]["problem"]
    assert "syntax" in outcomes[1]["problem"]
    assert "is now 3" in outcomes[2]["problem"]
    published = {tool["id"]: tool["published"] for tool in server.api.get("tools")}
    assert [published[each] for each in ids] == [None] * 3 + [2] * 197


def test_an_amendment_keeps_other_fields_and_newer_work(server):
    tool = save(server, description="Kept")
    rows = [{"id": tool, "revision": 1, "summary": text} for text in ("First", "Second")]
    first, second = server.api.post("bulk", "amend", tools=rows)

    assert (first["revision"], second["revision"]) == (2, None)
    kept = server.api.get("tools", tool)["definition"]
    assert (kept["summary"], kept["description"], kept["risk"]) == ("First", "Kept", "read_only")
    stale, absent = server.api.post(
        "bulk", "review", tools=[{"id": each, "revision": 1} for each in (tool, "x")]
    )
    assert "is now 2" in stale["problem"]
    assert "no tool" in absent["problem"]


def test_ai_access_in_bulk_follows_the_rules_for_one(server):
    mild, other = (server.publish(ai_access=False, role="user") for _ in range(2))
    risky = server.publish(ai_access=False, risk="high")
    rows = [{"id": risky}, {"id": save(server)}, {"id": other, "revision": 2}, {"id": mild, "revision": 1}]

    outcomes = server.add_person("builder").post("bulk", "ai-access", tools=rows, on=True)

    assert [bool(each["problem"]) for each in outcomes] == [True, True, True, False]
    assert [server.api.get("tools", row["id"])["ai_access"] for row in rows] == [False, False, False, True]


def test_exports_import_as_unchanged(server):
    one, two = save(server, "echo 'é'"), save(server)
    with server.http(server.add_person("builder").token) as http:
        both = http.get("/api/v1/export/zip", params={"tool": [one, two]}).content
        single = http.get(f"/api/v1/tools/{one}/export").content
        everything = zipfile.ZipFile(io.BytesIO(http.get("/api/v1/export/zip").content))

    assert [(step["path"], step["action"]) for step in upload(server, {"t.zip": both})] == [
        (f"t.zip/{each}", "unchanged") for each in sorted((one, two))
    ]
    assert [step["action"] for step in upload(server, {"t.JSON": single})] == ["unchanged"]
    assert len(everything.namelist()) == 2 * len(server.api.get("tools"))


def test_an_upload_is_planned_first_and_bad_files_stop_no_other(server):
    files = {
        "t.zip": zipped(
            {
                "a\\tool.yaml": YAML.format("zip.a"),
                "a\\run.sh": "echo a\r\n",
                "b/tool.yaml": YAML.format("zip.b"),
                "__MACOSX/a/tool.yaml": "junk",
            }
        ),
        "twin1.json": json.dumps(twin := definition()).encode(),
        "twin2.json": json.dumps(twin).encode("utf-16"),
        "notes.txt": b"hello",
    }
    plan = upload(server, files, dry_run=True)

    assert [step["action"] for step in plan] == ["create", "skip", "skip", "skip", "skip"]
    assert "is not a file in 't.zip" in plan[1]["problem"]
    assert "linux.custom.zip.a" not in [tool["id"] for tool in server.api.get("tools")]
    assert upload(server, files) == plan
    assert server.api.get("tools", "linux.custom.zip.a")["definition"]["source"] == "echo a\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"../tool.yaml": "x"}), "points outside"),
        (zipped({"a/" * 11 + "tool.yaml": "x"}), "folders deep"),
        (zipped({"a/tool.yaml": "x", "a\\tool.yaml": "y"}), "one name"),
        (zipped({"tool.yaml": "x"}, zipfile.ZIP_BZIP2), "unusual compression"),
        (zipped({"readme": "x"}), "no tool.yaml in or below t.zip"),
        (b"not a zip", "cannot be unpacked"),
    ],
    ids=range(6),
)
def test_a_bad_zip_is_explained(content, cause):
    [found] = bundles.unpack([("t.zip", content)])
    assert cause in found.problem


@pytest.mark.parametrize(
    ("name", "count", "size"), [("{}", 1, 33 * 2**20), ("{}", 10_001, 0), ("{}/tool.yaml", 2001, 0)]
)
def test_a_zip_past_a_limit_is_refused(name, count, size):
    with pytest.raises(TooLarge):
        bundles.unpack([("t.zip", zipped({name.format(n): bytes(size) for n in range(count)}))])


@given(st.data())
def test_a_damaged_zip_gives_the_tool_or_a_message(data):
    content = bytearray(zipped({"a/tool.yaml": YAML.format("a"), "a/run.sh": "echo a"}))
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    try:
        [found] = bundles.unpack([("t.zip", bytes(content))])
    except SealrunError as error:
        assert error.code == "too_large"
    else:
        assert found.problem or found.definition["source"] == "echo a"
