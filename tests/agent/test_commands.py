"""`enroll` and `status`, and the folder that they keep."""

import contextlib
import json
import os
import socket
import sqlite3

import pytest

from sealrun_agent.enrolment import default_name
from sealrun_shared.keys import SigningKey
from tests.support import needs
from tests.support.hostile_server import Agent, HostileServer, eventually


@pytest.fixture
def server():
    server = HostileServer()
    with server.enrolling():
        yield server


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path)


async def failure(agent, *arguments):
    finished = await agent.command(*arguments, "--json")
    assert finished.code != 0
    error = finished.json["error"]
    assert finished.stderr.strip() == error["message"]
    return error


async def test_enrolment_follows_the_chain_from_the_pinned_document(server, agent):
    new_root = SigningKey.generate()
    server.trust += [
        server.trust_document(2, root=new_root),
        server.trust_document(3, root=new_root, signer=new_root),
    ]
    enrolled = await agent.command("enroll", server.invite(), "--max-risk", "MEDIUM", "--json")

    status = (await agent.command("status", "--json")).json
    assert enrolled.json == {**status, "set_aside": None, "owner": None}
    assert status["name"] == default_name(socket.gethostname())
    assert (status["trust_version"], status["max_risk"], status["running"]) == (3, "medium", False)
    assert server.enrolments[0].secret == "the-secret"


async def test_a_trust_document_other_than_the_pinned_one(server, agent):
    invite = server.invite()
    server.trust = HostileServer().trust
    assert (await failure(agent, "enroll", invite))["code"] == "untrusted"
    assert (await failure(agent, "status"))["code"] == "not_found"


async def test_a_failed_enrolment_is_repeated_with_the_same_key(server, agent):
    problem = {"error": {"code": "unauthenticated", "message": "The invite expired.\x1b[2J"}}
    server.enrolment_answer = (401, {}, json.dumps(problem).encode())
    assert await failure(agent, "enroll", server.invite()) == {
        "code": "unauthenticated",
        "message": "The invite expired.<U+001B>[2J",
    }
    for answer in [(200, {}, b"<html>"), (302, {"Location": "/elsewhere"}, b"")]:
        server.enrolment_answer = answer
        assert f"HTTP {answer[0]}" in (await failure(agent, "enroll", server.invite()))["message"]
    server.enrolment_answer = None
    assert (await agent.command("enroll", server.invite())).code == 0
    assert [enrolment.public_key for enrolment in server.enrolments] == [server.device_key] * 4


async def test_enrolling_again_loses_nothing(server, agent):
    await agent.command("enroll", server.invite())
    identity, first_key = (agent.home / "identity.json").read_bytes(), server.device_key
    (agent.home / "journal.sqlite3").write_bytes(b"history")

    assert "--replace" in (await failure(agent, "enroll", server.invite()))["message"]
    server.enrolment_answer = (500, {}, b"")
    await failure(agent, "enroll", server.invite(), "--replace")
    assert (agent.home / "identity.json").read_bytes() == identity

    server.enrolment_answer = None
    replaced = await agent.command("enroll", server.invite(), "--replace", "--json")
    set_aside = agent.home / replaced.json["set_aside"]
    assert (set_aside / "identity.json").read_bytes() == identity
    assert (set_aside / "journal.sqlite3").read_bytes() == b"history"
    assert server.device_key != first_key


async def test_damaged_or_newer_state_is_named_and_left_alone(server, agent):
    await agent.command("enroll", server.invite())
    path = agent.home / "journal.sqlite3"
    with contextlib.closing(sqlite3.connect(path)) as journal:
        journal.execute("PRAGMA user_version = 99")
    assert "newer Sealrun" in (await failure(agent, "run"))["message"]
    path.write_bytes(b"damaged" * 1000)
    assert "cannot be opened" in (await failure(agent, "run"))["message"]
    assert path.read_bytes() == b"damaged" * 1000
    (agent.home / "identity.json").write_text("{")
    assert "cannot be read" in (await failure(agent, "run"))["message"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["enroll", "sealrun1_abc"], "not a whole invite"),
        (["enroll", "x", "--max-risk", "severe"], "read_only, low, medium, high"),
        (["enroll"], "required: INVITE"),
        (["run"], "not enrolled"),
    ],
)
async def test_bad_input_changes_nothing(agent, arguments, words):
    assert words in (await failure(agent, *arguments))["message"]
    assert not agent.home.exists()


@pytest.mark.posix
async def test_the_folder_is_made_private_unless_it_holds_other_files(server, agent):
    agent.home.mkdir()
    agent.home.chmod(0o755)
    (agent.home / "notes.txt").touch()
    assert "folder of its own" in (await failure(agent, "enroll", server.invite()))["message"]
    assert agent.home.stat().st_mode & 0o777 == 0o755

    (agent.home / "notes.txt").unlink()
    await agent.command("enroll", server.invite())
    assert agent.home.stat().st_mode & 0o777 == 0o700
    assert (agent.home / "identity.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.posix
async def test_an_identity_that_others_can_change_is_refused(server, agent):
    await agent.command("enroll", server.invite())
    (agent.home / "identity.json").chmod(0o666)
    assert "Other accounts can change" in (await failure(agent, "run"))["message"]


@needs.root
@pytest.mark.posix
async def test_a_folder_of_another_account_is_refused(server, agent):
    agent.home.mkdir(mode=0o700)
    os.chown(agent.home, 54321, 54321)
    for arguments in (["enroll", server.invite()], ["run"]):
        assert (await failure(agent, *arguments))["code"] == "forbidden"
    assert server.enrolments == []


@pytest.mark.parametrize(
    ("hostname", "name"),
    [("lab-01.example.com", "lab-01"), ("Ada's Mac.local", "Ada-s-Mac"), ("x" * 70, "x" * 64)],
)
def test_default_name(hostname, name):
    assert default_name(hostname) == name


async def test_the_resident_process_loads_no_heavy_library(server, agent):
    await agent.command("enroll", server.invite())
    agent.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    await agent.start()
    try:
        await eventually(lambda: "keeps trying" in agent.log.read_text())
    finally:
        await agent.stop()
    loaded = {line.rpartition("|")[2].strip() for line in agent.log.read_text().splitlines()}
    assert "websockets" in loaded
    assert not loaded & {"anyio", "pydantic", "re2", "rich", "structlog", "typer"}
