"""Puts some of everything into an installation. An earlier release runs this, with its own test support."""

import itertools
import json
import sys
from pathlib import Path

from sqlalchemy import select

import sealrun_server
from sealrun_server.home.home import Home
from sealrun_server.store import engine
from sealrun_server.store.tables import metadata
from tests.support import installation
from tests.support.flows import flow_definition, publish_flow
from tests.support.http_api import publish_http
from tests.support.installation import definition, running_installation
from tests.support.oauth import App, console_of


def add_access(site, device):
    operator, former = site.add_person("operator"), site.add_person("admin")
    site.api.post("groups", name="Lab staff", members=[operator.name], scope={"device_tags": ["lab"]})
    site.api.patch("people", former.name, disabled=True)
    site.api.put("devices", device.name, "owner", owner=operator.name)
    site.api.patch("policy", change_budget=7)
    console, password = console_of(site, operator), "a long and unusual password"
    console.put("/account/password", json={"password": password}).raise_for_status()
    app, revoked = App(site), site.add_client("revoked")
    site.api.post("clients", "revoked", "revoke")
    return {
        "operator": operator.name,
        "password": password,
        "cookies": dict(console.cookies),
        "tokens": [operator.token, operator.post("tokens", name="made by a token")["token"]],
        "disabled_token": former.token,
        "link": operator.post("sign-in-links")["url"].partition("#")[2],
        "client": site.add_client("helper"),
        "revoked_client": revoked,
        "app": app.id,
        "grant": app.connect(console),
        "invite": site.api.post("invites", uses=5, tags=["invited"])["invite"],
    }


def add_tools(site, device, api_url):
    hello = site.publish("echo hello")
    site.api.post("token-providers", name="desk", urls=[api_url], secret="desk-secret")
    host = api_url.removeprefix("http://")
    site.api.post("connectors", name="desk", base_url=api_url, internal_hosts=[host], token_provider="desk")
    tools = {
        "hello": hello,
        "auto": site.publish("echo changed", risk="low", approval="auto"),
        "asks": site.publish("echo approved", risk="medium"),
        "denied": site.publish(approval="deny"),
        "disabled": site.publish(),
        "misjudged": site.publish("redis-cli FLUSHALL", suffix="misjudged"),
        "justified": site.publish("rm -f ./absent"),
        "flow": publish_flow(site, [{"key": "greet", "tool": hello}]),
        "http": publish_http(site, "desk"),
    }
    site.api.post("tools", tools["disabled"], "state", "disable")
    site.api.put("clients", "helper", "policies", tools["auto"], policy="deny")
    site.api.put("secrets", "stored", value="drowssap")
    if sys.platform == "linux":
        source, token = (
            "def execute(token): return token[::-1]",
            {"name": "token", "secret": True, "fixed": True},
        )
        tools["bound"] = site.publish(source, shell="python", parameters=[token])
        binding = {"tool": tools["bound"], "parameter": "token", "revision": 1, "devices": [device.name]}
        site.api.post("secrets", "stored", "bind", **binding)
    return tools


def add_others_tools(site, device):
    """What a builder and a former admin published. A test of the first is also confirmed."""
    builder, demoted = site.add_person("builder"), site.add_person("admin")
    site.publish(suffix="replaced", risk="low", approval="auto")
    tools = {}
    for name, person, fields in (
        ("replaced", builder, {"risk": "low"}),
        ("root", builder, {"role": "administrator"}),
        ("harmless", builder, {"role": "user"}),
        ("demoted", demoted, {"role": "administrator"}),
    ):
        tools[name] = person.post("tools", definition=definition("echo theirs", suffix=name, **fields))["id"]
        person.post("tools", tools[name], "publish")
    site.api.patch("people", demoted.name, roles=["builder"])
    flow = flow_definition([{"key": "fix", "tool": tools["replaced"]}])
    test = site.api.post("tests", definition=flow, device=device.name)
    site.api.post("approvals", test["run_id"], "approve")
    assert site.finished(test["run_id"])["status"] == "succeeded"
    return tools


def reuse_an_id(site, device):
    """A tool that has never run, with the id of a deleted one that has."""
    tool = site.publish(suffix="reborn")
    assert site.finished(site.submit(tool, device)["run_id"])["status"] == "succeeded"
    site.api.post("tools", tool, "state", "disable")
    site.api.request("DELETE", "tools", tool)
    return site.publish(suffix="reborn")


def ask_with_password(site):
    parameters = [{"name": "account", "type": "object"}]
    tool = publish_http(site, "desk", method="POST", parameters=parameters, body="{{input.account}}")
    site.api.put("tools", tool, "approval", policy="confirm")
    site.api.put("tools", tool, "ai-access", on=True)
    call = {"name": "run_tool", "arguments": {"tool": tool, "arguments": {"account": {"password": "inside"}}}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    accept = {"Accept": "application/json, text/event-stream"}
    answer = site.http(site.add_client("caller")).post("/mcp", json=request, headers=accept)
    return answer.json()["result"]["structuredContent"]["run_id"]


def primary_keys(site):
    with engine.opened(Home(site.folder).database_url) as connection:
        return {
            table.name: [row._asdict() for row in connection.execute(select(*table.primary_key))]
            for table in metadata.sorted_tables
        }


def main(root, *, proxy, api_url, passphrase, **settings):
    assert Path(sealrun_server.__file__).is_relative_to(root), "this must be the release's own code"
    # Today's tests add names of their own to this installation, and count from 1.
    installation._numbers = itertools.count(1_000_000)
    with running_installation(root, **settings) as site:
        device = site.add_device("--proxy", proxy, name="old-pc", tags=["lab"])
        held = add_access(site, device)
        tools = held["tools"] = add_tools(site, device, api_url)
        tools |= add_others_tools(site, device)
        tools["reborn"] = reuse_an_id(site, device)
        for role in ("publisher", "dispatch", "root"):
            site.json("keys", "rotate", role)
        held["runs"] = [
            site.finished(site.submit(tools["hello"], device)["run_id"]),
            site.api.post("runs", tool=tools["http"]),
        ]
        assert [each["status"] for each in held["runs"]] == ["succeeded"] * 2, held["runs"]
        fleet = site.api.post("fleet-runs", tool=tools["asks"], devices=[device.name])
        held["fleet"] = site.api.post("runs", fleet["run_id"], "cancel")["run_id"]
        site.api.post("approvals", site.submit(tools["asks"], device, request_id="no")["run_id"], "reject")
        held["waiting"] = site.submit(tools["asks"], device, request_id="later")["run_id"]
        held["waiting_with_password"] = ask_with_password(site)
        held["keys"] = site.api.get("keys")
        device.stop()
        device.wait_online(False)
        leaver = site.add_person("admin")
        held["left_after_backups"] = {"name": leaver.name, "token": leaver.token}
        held["rows"] = primary_keys(site)
        site.json("backup", root / "with-keys.backup", SEALRUN_BACKUP_PASSPHRASE=passphrase)
        site.json("backup", root / "without-keys.backup")
        site.api.patch("people", leaver.name, disabled=True)
    (root / "held.json").write_text(json.dumps(held))


if __name__ == "__main__":
    main(Path(sys.argv[1]), **json.loads(sys.argv[2]))
