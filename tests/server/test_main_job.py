"""The whole path, through the commands that the README shows."""

import json

import pytest

from tests.support import needs
from tests.support.installation import OWN_ROLE, PLATFORM, Device, Installation

pytestmark = [pytest.mark.posix, pytest.mark.fresh]

SCRIPTS = {
    "bash": ("script.sh", 'printf \'{"greeting": "hello %s"}\' "$who"'),
    "pwsh": ("script.ps1", 'param([string]$who)\n[pscustomobject]@{ greeting = "hello $who" }'),
}


@pytest.mark.parametrize("shell", ["bash", pytest.param("pwsh", marks=needs.pwsh)])
async def test_a_client_runs_a_tool_made_with_the_commands(tmp_path, shell):
    name, source = SCRIPTS[shell]
    tool = tmp_path / "greet"
    tool.mkdir()
    (tool / name).write_text(source)
    (tool / "tool.yaml").write_text(
        f"title: Greet\nplatform: {PLATFORM}\nsuffix: greet\nshell: {shell}\nsource: {name}\nrole: {OWN_ROLE}\n"
        'summary: Greet someone\nwhen_to_use: Always.\nrisk: read_only\noutput_hint: "**{{greeting}}**"\n'
        "parameters:\n  - {name: who, type: string, required: true}\n"
    )
    site = Installation(tmp_path)
    device = Device(site, "lab-01")
    site.devices.append(device)
    try:
        site.json("init", "--url", site.url)
        site.start()
        assert (
            device.cli("enroll", site.json("device", "invite")["invite"], "--name", "lab-01").returncode == 0
        )
        device.start()
        tool_id = site.json("tool", "save", tool)["id"]
        assert site.json("tool", "publish", tool_id)["revision"] == 1
        site.json("tool", "ai-access", tool_id, "on")
        async with site.mcp(site.json("client", "add", "assistant")["token"]) as client:
            listed = [each.name for each in (await client.list_tools()).tools]
            result = (await client.call_tool(f"{PLATFORM}_custom_greet", {"who": "Ada"})).structured_content
        by_person = json.loads(
            site.cli("run", tool_id, "--device", "lab-01", "--arg", "who=12", "--json").stdout
        )
    finally:
        site.close()

    assert f"{PLATFORM}_custom_greet" in listed
    assert (result["status"], result["device"], result["exit_code"]) == ("succeeded", "lab-01", 0)
    assert result["output"] == {"greeting": "hello Ada"}
    assert result["summary"] == "**hello Ada**"
    assert by_person["output"] == {"greeting": "hello 12"}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_changing_tool_runs_once_approved_without_another_call(site, device, tmp_path, mode):
    marker = tmp_path / "ran"
    tool_id = site.publish(f"echo once >> {marker}", risk="low")
    async with site.mcp(mode=mode) as client:
        asked = (
            await client.call_tool("run_tool", {"tool": tool_id, "device": device.name})
        ).structured_content
        assert asked["status"] == "awaiting_approval"
        assert asked["approval_url"] == f"{site.url}/approvals/{asked['run_id']}"
        assert asked["run_id"] in [each["run_id"] for each in site.json("approval", "list")]
        assert not marker.exists()

        site.json("approval", "approve", asked["run_id"])
        done = await client.call_tool("get_run", {"run_id": asked["run_id"], "wait_seconds": 30})

    assert done.structured_content["status"] == "succeeded"
    assert marker.read_text() == "once\n"
