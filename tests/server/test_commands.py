"""Bad input at the CLI and the API: one plain message, and nothing changes."""

import io
import json
import stat

import pytest
import typer

from sealrun_server.catalog.folder import write_folder
from sealrun_server.doors.cli.app import app
from sealrun_server.doors.cli.values import argument_pairs
from tests.support.http_api import http_api
from tests.support.installation import Installation, definition, running_installation


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    with running_installation(tmp_path_factory.mktemp("commands")) as installation:
        yield installation


def leaves(command):
    return (
        [leaf for child in command.commands.values() for leaf in leaves(child)]
        if hasattr(command, "commands")
        else [command]
    )


def test_every_command_takes_json():
    commands = leaves(typer.main.get_command(app))
    assert len(commands) > 20
    without = [each.name for each in commands if not any("--json" in option.opts for option in each.params)]
    # Its standard output belongs to the protocol.
    assert without == ["mcp"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["tool", "save", "no-such-folder"], "no-such-folder"),
        (["tool", "publish", "linux.custom.nothing"], "no tool"),
        (["tool", "ai-access", "x", "maybe"], "`on` nor `off`"),
        (["tool", "approval", "x", "sometimes"], "'auto', 'confirm' or 'deny'"),
        (["device", "invite", "--expires", "soon"], "--expires"),
        (["device", "invite", "--uses", "0"], "uses"),
        (["policy", "set", "change-budget", "lots"], "change_budget"),
        (["client", "add", "x", "--max-risk", "huge"], "risk"),
        (["person", "roles", "admin", "member"], "last admin"),
        (["device", "invite", "--owner", "admn"], "Did you mean 'admin'"),
        (["device", "show", ".."], "not a name"),
        (["client", "add", "a\x1b[2Jb"], "<U+001B>"),
        (["approval", "approve", "run_0"], "no run"),
        (["run"], "Missing argument"),
        (["init"], "already exists"),
    ],
)
def test_a_failure_is_one_plain_message(plain, arguments, named):
    before = plain.api.get("audit")
    done = plain.cli(*arguments, "--json")
    assert done.returncode != 0
    assert named in done.stderr
    assert "Traceback" not in done.stderr
    assert named in json.loads(done.stdout)["error"]["message"]
    assert plain.api.get("audit") == before


def test_saving_makes_a_revision_only_on_a_change(plain, tmp_path):
    write_folder(definition(risk=None), tmp_path)
    first = plain.json("tool", "save", tmp_path)
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert plain.json("tool", "save", tmp_path)["revision"] == first["revision"] == 1
    assert "risk" in plain.cli("tool", "publish", first["id"]).stderr
    assert "not published" in plain.cli("tool", "ai-access", first["id"], "on").stderr


@pytest.mark.posix
def test_arguments_take_their_parameters_types(plain):
    types = {"text": "string", "count": "integer", "flag": "boolean", "list": "array"}
    tool = plain.publish(
        'echo "$text|$count|$flag|${list[1]}"', parameters=[{"name": n, "type": t} for n, t in types.items()]
    )
    pairs = ["text=007=x", "count=7", "flag=No", 'list=["a", "b c"]']
    result = plain.json(
        "run", tool, "--device", plain.add_device().name, *(f"--arg={pair}" for pair in pairs)
    )
    assert result["output"] == "007=x|7|false|b c"


def test_the_cli_works_from_elsewhere_and_never_sends_the_local_token_there(plain, tmp_path):
    remote = {"SEALRUN_HOME": str(tmp_path), "SEALRUN_URL": plain.url}
    assert (
        plain.json(
            "runs", "list", "--limit", "1", **remote, SEALRUN_TOKEN=plain.folder.admin_token.read_text()
        )
        is not None
    )
    assert "wrong or revoked" in plain.cli("tool", "list", **remote, SEALRUN_TOKEN="wrong").stderr
    assert (
        "without SEALRUN_TOKEN"
        in plain.cli("tool", "list", SEALRUN_URL=plain.url.replace("127.0.0.1", "localhost")).stderr
    )


def test_a_stopped_or_missing_server_is_explained(tmp_path):
    site = Installation(tmp_path)
    assert "sealrun init" in site.cli("tool", "list").stderr
    site.json("init", "--url", site.url)
    assert "sealrun serve" in site.cli("tool", "list").stderr
    site.folder.settings.write_text(site.folder.settings.read_text() + "max_timout = 5\n")
    assert "Did you mean 'max_timeout'" in site.cli("serve").stderr


@pytest.mark.posix
def test_the_data_folder_is_private(plain):
    secret = [plain.folder.path, plain.folder.admin_token, *plain.folder.keys.iterdir()]
    assert [path for path in secret if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_oversized_and_malformed_bodies_are_refused(plain):
    http = plain.http(plain.folder.admin_token.read_text())
    headers = {"Content-Type": "application/json"}
    big = b" " * (5 * 2**20)
    for body, status in [(big, 413), (iter([big]), 413), (b"{", 422), (b"[" * 100_000, 400)]:
        response = http.post("/api/v1/tools", content=body, headers=headers)
        assert (response.status_code, "message" in response.json()["error"]) == (status, True)


def test_a_flood_is_refused_for_that_credential_alone(tmp_path):
    with running_installation(tmp_path, requests_per_second=1) as site:
        flooder = site.http(site.add_client())
        assert 429 in [flooder.get("/mcp").status_code for _ in range(20)]
        assert flooder.get("/healthz").status_code == 200


def test_the_demo_makes_a_real_call(plain):
    assert plain.json("demo", "--once")["result"]["status"] == "succeeded"


@pytest.mark.parametrize(
    "command",
    [
        ("token", "create", "laptop", "--person"),
        ("console", "--person"),
        ("client", "add", "for-nobody", "--owner"),
        ("client", "add", "for-nobody", "--max-risk"),
    ],
)
def test_an_unset_variable_does_not_give_away_the_admins_own_rights(site, command):
    done = site.cli(*command, "")

    assert (done.returncode, done.stdout) == (1, "")
    assert command[-1].rpartition("-")[2] in done.stderr


def test_a_piped_secret_argument_loses_its_byte_order_mark(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("\ufeffhunter2\r\n"))

    assert argument_pairs(None, ["password"]) == ["password=hunter2"]


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (500, "Internal Server Error", "answered with status 500. Its log"),
        (502, {"error": "upstream"}, "answered with status 502. Its log"),
        (404, "<html>", "answered with status 404. Check the address"),
    ],
)
def test_a_server_that_fails_is_not_said_to_be_missing(site, status, body, words):
    with http_api() as api:
        api.answer = lambda _: (status, body)
        done = site.cli("person", "me", SEALRUN_URL=api.url, SEALRUN_TOKEN="sr_api_x")
    assert done.returncode == 1 and words in done.stderr
