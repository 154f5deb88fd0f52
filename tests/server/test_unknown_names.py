"""A misspelt name never reads as "nothing happened", or as "all done"."""

import ast
from pathlib import Path

import pytest

import sealrun_server
from sealrun_server.audit.actions import ACTIONS
from sealrun_server.runs.status import NEXT
from sealrun_shared.errors import SealrunError
from tests.support.installation import call, definition, refusal, unique
from tests.support.simulated_device import enrolled_device


def test_every_reading_of_the_log_names_what_is_nearest(site, away):
    tool = site.publish().partition(".")[2]
    meant = {"device": away.name, "tool": tool, "action": "approval", "person": "admin"}
    for column, name in meant.items():
        for path in ((), ("follow",), ("export",)):
            with pytest.raises(SealrunError, match=f"No {column} .* is known.* Did you mean '{name}'"):
                site.api.get("audit", *path, **{column: name[:-1] + "x" + name[-1]})
    with pytest.raises(SealrunError, match=f"Did you mean '{tool}'"):
        site.api.get("runs", tool=tool + "x")
    assert site.api.get("audit", device=away.name.upper(), action="token_provider.removed") == []
    assert site.api.get("runs", tool=tool) == []


def test_a_deleted_tool_is_known_and_a_hidden_one_is_not(site):
    gone, hidden = (site.api.post("tools", definition=definition())["id"] for _ in range(2))
    site.api.request("DELETE", "tools", gone)
    assert site.api.get("audit", tool=gone, action="run") == site.api.get("runs", tool=gone) == []
    member = site.add_person()
    for name in (hidden, hidden + "x"):
        with pytest.raises(SealrunError, match="is known") as refused:
            member.get("runs", tool=name)
        assert f"'{hidden}'" not in refused.value.message.partition("is known")[2]


def test_the_list_of_actions_has_all_that_are_recorded():
    recorded = {f"run.{status}" for following in NEXT.values() for status in following}
    for file in Path(sealrun_server.__file__).parent.rglob("*.py"):
        if "log.record(" in (text := file.read_text(encoding="utf-8")):
            for node in ast.walk(ast.parse(text)):
                if isinstance(node, ast.Call) and ast.unparse(node.func) == "log.record":
                    recorded.update(each.value for each in node.args[2:3] if isinstance(each, ast.Constant))
    assert recorded <= ACTIONS


async def test_a_fleet_run_refuses_a_tag_that_is_out_of_view(site):
    lab, hidden, tool = unique("lab"), unique("vault"), site.publish()
    mine, other = enrolled_device(site), enrolled_device(site)
    site.api.post("devices", mine.name, "tags", add=[lab])
    site.api.post("devices", other.name, "tags", add=[lab, hidden])
    owner = site.add_person()
    site.api.put("devices", mine.name, "owner", owner=owner.name)
    request = {"tool": tool, "wait_for_device_seconds": 1}
    async with site.mcp(site.add_client(owner=owner.name)) as client:
        misspelt = await refusal(client, "run_on_fleet", tags=[lab + "b"], devices=[mine.name], **request)
        unseen = await refusal(client, "run_on_fleet", tags=[lab, hidden], **request)
        result = await call(client, "run_on_fleet", tags=[lab], **request)
    assert f"has the tag '{lab}b'" in misspelt and f"Did you mean '{lab}'" in misspelt
    assert f"has the tag '{hidden}'" in unseen
    assert sum(result["counts"].values()) == 1
    assert "caller's scope" in result["message"] and other.name not in str(result)
