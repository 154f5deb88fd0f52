"""What an AI client is told is what happens."""

import pytest

from sealrun_server.catalog.builtins import read_library
from sealrun_server.operations.discovery import describe_revision
from sealrun_server.runs.policy import Situation, decide
from sealrun_shared.errors import SealrunError
from sealrun_shared.tool import Guidance, Platform, Revision, encode_revision
from tests.support.flows import publish_flow
from tests.support.installation import Device, call, definition, refusal, unique
from tests.support.releases import needs_history, unpack_release

pytestmark = pytest.mark.posix


def run(site, tool, device, **options):
    return site.finished(site.submit(tool, device, **options)["run_id"])


def test_the_command_line_says_when_it_shows_only_part_of_an_output(site):
    device = site.add_device(tags=[tag := unique("tag-")])
    held, long = site.publish("exec > >(sort); echo kept back; sleep 5 &"), site.publish("seq 9000")

    single = site.cli("run", held, "--device", device.name).stdout
    assert "not all that it printed" in single
    assert "left running" in single
    assert "only a part" in site.cli("run", long, "--tag", tag).stdout
    assert "not all" not in site.cli("run", long, "--device", device.name).stdout


def test_a_probe_answers_anew_unless_it_has_a_request_id(site, device, tmp_path):
    state = tmp_path / "state"
    probe = site.publish(f"cat {state}", risk="low", probe=True, approval="auto")
    flow = publish_flow(site, [{"key": "ask", "tool": probe}], output="{{steps.ask.output}}", approval="auto")
    change = site.publish(f"cat {state}", risk="low", approval="auto")
    mixed = publish_flow(
        site, [{"key": "ask", "tool": probe}, {"key": "do", "tool": change}], approval="auto"
    )

    def on_fleet():
        return site.api.post("fleet-runs", tool=probe, devices=[device.name])["run_id"]

    state.write_text("refused")
    first = {tool: run(site, tool, device) for tool in (probe, flow, mixed)}
    assert run(site, mixed, device)["run_id"] == first[mixed]["run_id"]
    run(site, change, device)
    named, of_fleet = run(site, probe, device, request_id=(request_id := unique("probe"))), on_fleet()
    state.write_text("open")

    assert [run(site, tool, device)["output"] for tool in (probe, flow, change)] == [
        "open",
        "open",
        "refused",
    ]
    repeated = site.submit(probe, device, request_id=request_id)
    assert repeated["run_id"] == named["run_id"] and "nothing new was started" in repeated["message"]
    assert on_fleet() != of_fleet


@needs_history
def test_an_agent_of_the_first_release_runs_a_probe(site, tmp_path):
    old, state = Device(site, unique("old-")), tmp_path / "state"
    old.environment.update(unpack_release("0.1.0", tmp_path)[1])
    site.devices.append(old)
    assert old.cli("enroll", site.api.post("invites")["invite"], "--name", old.name).returncode == 0
    old.start()
    assert site.api.get("devices", old.name)["trust"]["state"] == "unreported"
    probe = site.publish(f"cat {state}", risk="low", probe=True, approval="auto")
    for answer in ("refused", "open"):
        state.write_text(answer)
        assert run(site, probe, old)["output"] == answer
    old.stop()
    site.api.post("devices", old.name, "revoke")


def test_a_builders_word_makes_no_probe_until_an_admin_accepts_it(site, device):
    builder = site.add_person("builder")
    tool = builder.post("tools", definition=definition(risk="low", probe=True))["id"]
    builder.post("tools", tool, "publish")
    first = site.submit(tool, device)["run_id"]
    site.api.post("approvals", first, "approve")
    site.finished(first)
    assert site.submit(tool, device)["run_id"] == first

    site.api.post("tools", tool, "accept", revision=1)
    again = site.submit(tool, device)["run_id"]
    assert again != first
    site.api.post("runs", again, "cancel")
    with pytest.raises(SealrunError, match="'probe' is only for a tool of low risk"):
        site.publish(risk="medium", probe=True)


def test_the_built_in_probes_and_the_bytes_of_other_tools():
    library = read_library()
    probes = {each.general_id for each in library if each.guidance.probe}
    assert probes == {"builtin.network.reach", "builtin.network.dns.lookup", "server.builtin.web_fetch"}
    assert b"probe" not in encode_revision(Revision("x", Guidance(probe=False), library[0].body))


def test_a_built_ins_description_names_the_words_in_its_output():
    [revision] = [each for each in read_library([Platform.LINUX]) if each.id.endswith("security.encryption")]
    described = describe_revision(revision, 1, decide(Situation(revision.risk)), [Platform.LINUX])
    assert "unencrypted" in described.output_schema["properties"]["system_volume"]["enum"]


async def test_describing_and_searching_foresee_containment(site, device):
    word = unique("zanzibar")
    logs, change = site.publish(reads_untrusted=True), site.publish(risk="low", approval="auto", summary=word)
    async with site.mcp() as client:

        async def foreseen():
            described = await call(client, "describe_tool", tool=change)
            found = {each["id"]: each for each in (await call(client, "search_tools", query=word))["tools"]}
            return described["approval"], described["approval_rule"], found[change]["approval"]

        assert await foreseen() == ("auto", "tool_policy", "auto")
        await call(client, "run_tool", tool=logs, device=device.name)
        assert await foreseen() == ("confirm", "containment", "confirm")
        assert (await call(client, "describe_tool", tool=logs))["approval"] == "auto"
        asked = await call(client, "run_tool", tool=change, device=device.name)
        assert asked["status"] == "awaiting_approval"
        await call(client, "cancel_run", run_id=asked["run_id"])


async def test_an_empty_search_says_why_and_the_budget_is_foreseen(own_site):
    site, first, second = own_site, own_site.add_device(), own_site.add_device(start=False)
    async with site.mcp() as client:
        assert "no tool at all" in (await call(client, "search_tools", query="printer"))["message"]
        change = site.publish(risk="low", approval="auto")
        site.publish(platform="windows", source="'ok'", risk="low", summary="Mend the printer")
        assert "Try other words" in (await call(client, "search_tools", query="zzqx vvkj"))["message"]
        elsewhere = await call(client, "search_tools", query="printer", device=first.name)
        assert "none of them runs on" in elsewhere["message"]

        site.api.patch("policy", change_budget=1)
        await call(client, "run_tool", tool=change, device=first.name)
        places = ({"device": first.name}, {"device": second.name}, {})
        foreseen = [(await call(client, "describe_tool", tool=change, **each))["approval"] for each in places]
        assert foreseen == ["auto", "confirm", "confirm"]

        site.api.patch("policy", ai_paused=True)
        assert "paused all AI access" in await refusal(client, "search_tools", query="printer")
        assert "paused all AI access" in await refusal(client, "describe_tool", tool=change)


async def test_pages_say_what_is_left_and_only_lost_output_is_called_incomplete(site, device):
    whole, cut = site.publish("seq 6000; seq 6000 >&2"), site.publish("seq 300000")
    async with site.mcp() as client:
        first = await client.call_tool("run_tool", {"tool": whole, "device": device.name})
        run_id, offset = (first.structured_content[name] for name in ("run_id", "next_offset"))
        last = await client.call_tool("get_run", {"run_id": run_id, "offset": offset})
        errors = await client.call_tool("get_run", {"run_id": run_id, "stream": "stderr"})
        lost = await client.call_tool("run_tool", {"tool": cut, "device": device.name})

    assert "more standard error: call get_run with stream stderr" in first.content[0].text
    assert "get_run with stream stderr and offset 20000" in errors.content[0].text
    assert [each.structured_content["truncated"] for each in (first, last)] == [True, False]
    assert "There is more" not in last.content[0].text
    incomplete = ["not all that" in each.content[0].text for each in (first, last, errors, lost)]
    assert incomplete == [False, False, False, True]
