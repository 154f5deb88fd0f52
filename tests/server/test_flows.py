"""Flows on a real server and device."""

import json

import pytest

from sealrun_shared.errors import SealrunError
from tests.support.flows import flow_definition, publish_flow
from tests.support.installation import call, refusal, running_installation, unique
from tests.support.processes import wait_until
from tests.support.scripted_model import scripted_model

pytestmark = pytest.mark.posix
VALUE = [{"name": "value", "type": "object", "required": True}]
TEXT = [{"name": "text", "required": True}]


@pytest.fixture(scope="module")
def echo(site):
    """Returns its argument. It is closed to AI, as a flow's tools may be."""
    return site.publish('printf %s "$value"', parameters=VALUE, ai_access=False)


def writer(site, file, **options):
    source = f'[[ $text != bad ]] || {{ echo broken >&2; exit 3; }}; echo "$text" >>{file}; echo written'
    return site.publish(source, **{"parameters": TEXT, "risk": "medium", "ai_access": False, **options})


def lines(file):
    return file.read_text().splitlines() if file.exists() else []


def step(key, tool, **arguments):
    return {"key": key, "tool": tool, "arguments": arguments}


def run(site, flow, device, api=None, **arguments):
    return (api or site.api).post(
        "runs", tool=flow, device=device.name, arguments=arguments, request_id=unique("r")
    )


def waiting_id(result):
    assert result["status"] == "awaiting_approval", result
    return result["approval_url"].rpartition("/")[2]


def test_values_keep_their_types_and_output_is_never_a_template(site, device, echo):
    given = {"n": 0, "on": False, "list": [1, {"a": "{{input.other}}"}]}
    flow = publish_flow(
        site,
        [
            step("first", echo.partition(".")[2], value="{{input.given}}"),
            step(
                "second",
                echo,
                value={"n": "{{steps.first.output.n}}", "text": "a {{steps.first.output.list[1]}}"},
            ),
        ],
        parameters=[{"name": "given", "type": "object"}, {"name": "other", "default": "leaked"}],
        output={"all": "{{steps.first.output}}", "made": "{{steps.second.output}}", "on": "{{device}}"},
    )
    result = run(site, flow, device, given=given)
    assert flow.startswith("flow.custom.") and (result["status"], result["device"]) == (
        "succeeded",
        device.name,
    )
    assert result["output"] == {
        "all": given,
        "made": {"n": 0, "text": 'a {"a":"{{input.other}}"}'},
        "on": device.name,
    }
    assert [(each["step"], each["status"]) for each in result["steps"]] == [
        ("first", "succeeded"),
        ("second", "succeeded"),
    ]
    assert result["steps"][0]["output"] == given and result["steps"][0]["duration_ms"] >= 0
    assert site.api.get("runs")[0]["run_id"] == result["run_id"]


def test_a_missing_value_stops_the_flow_rather_than_become_a_default(site, device, echo):
    optional = site.publish('echo "$text"', parameters=[{"name": "text", "default": "everything"}])
    flow = publish_flow(
        site, [step("a", echo, value={}), step("b", optional, text="{{steps.a.output.typo}}")]
    )
    result = run(site, flow, device)
    assert result["status"] == "failed" and "steps.a.output.typo" in result["message"]
    flow = publish_flow(site, [step("b", optional, text="{{input.text}}")], parameters=[{"name": "text"}])
    assert run(site, flow, device)["output"] == "everything"


def test_a_branch_takes_the_first_true_condition(site, device, echo):
    cases = [
        {"when": "input.n < 5", "steps": [step("small", echo, value={"is": "small"})]},
        {"when": "{{input.n < 10}}", "steps": [step("medium", echo, value={"is": "medium"})]},
    ]
    flow = publish_flow(
        site,
        [{"key": "size", "branch": cases, "otherwise": [step("large", echo, value={"is": "large"})]}],
        parameters=[{"name": "n", "type": "integer"}],
        output=["{{steps.size.output.is}}", "{{steps.size.case}}", "{{steps.small.output.is}}"],
    )
    assert [run(site, flow, device, n=n)["output"] for n in (1, 7, 70)] == [
        ["small", 1, "small"],
        ["medium", 2, None],
        ["large", "otherwise", None],
    ]


@pytest.mark.parametrize("parallel", [False, True])
def test_a_loop_keeps_order_and_skips_or_stops(site, device, tmp_path, parallel):
    file = tmp_path / "log"
    inner = [step("write", writer(site, file), text="{{item}}")]
    loop = {"key": "each", "loop": "{{input.items}}", "parallel": parallel, "max_items": 4, "steps": inner}
    options = {"approval": "auto", "parameters": [{"name": "items", "type": "array"}]}
    skipping = publish_flow(site, [loop | {"on_failure": "skip"}], output="{{steps.each}}", **options)
    result = run(site, skipping, device, items=["a", "bad", "c"])
    assert result["output"] == {"output": ["written", None, "written"], "failed": 1}
    assert (
        "1 step failed and was skipped. Step 'each[1].write' ended as failed. The script" in result["message"]
    )
    assert (result["status"], run(site, skipping, device, items=[])["status"]) == ("succeeded", "succeeded")
    listed = site.api.get("runs", tool=skipping)
    assert [each["some_steps_failed"] for each in listed] == [False, True]
    assert "succeeded; some steps failed" in site.cli("runs", "list", "--tool", skipping).stdout
    entries = site.api.get("audit", tool=skipping, device=device.name)
    assert {each["run_id"] for each in entries} == {each["run_id"] for each in listed}
    result = run(site, skipping, device, items=["bad", "bad"])
    assert (result["status"], result["steps"][0]["status"]) == ("failed", "failed")
    assert result["output"] == {"output": [None, None], "failed": 2}
    assert "No item of the loop 'each' succeeded" in result["message"]
    assert "max_items" in run(site, skipping, device, items=list("vwxyz"))["message"]
    assert sorted(lines(file)) == ["a", "c"]
    result = run(site, publish_flow(site, [loop], **options), device, items=["d", "bad", "e"])
    assert (result["status"], result["stderr"]) == ("failed", "broken") and "each[1].write" in result[
        "message"
    ]
    assert ("e" in lines(file)) == parallel


async def test_an_ai_flow_pauses_at_its_write_with_the_real_arguments(site, device, echo, tmp_path):
    file = tmp_path / "log"
    steps = [
        step("look", echo, value={"name": "found"}),
        step("fix", writer(site, file), text="{{steps.look.output.name}}"),
    ]
    flow = publish_flow(site, steps, ai_access=True)
    shown = site.api.get("tools", flow)
    assert shown["risk"] == "medium" and "Approval recommended because step 'fix'" in shown["advice"][0]
    async with site.mcp() as client:
        paused = await call(client, flow.replace(".", "_"), device=device.name)
        asked = site.api.get("approvals", paused["run_id"])
        assert (asked["run_id"], asked["arguments"], asked["step_of"]) == (
            waiting_id(paused),
            {"text": "found"},
            [flow],
        )
        assert lines(file) == [] and [each["output"] for each in paused["steps"]] == [None, None]
        assert "no run" in await refusal(client, "get_run", run_id=asked["run_id"])
        assert (await call(client, "run_tool", tool=flow, device=device.name))["repeated"]
        site.api.post("approvals", paused["run_id"], "approve")
        done = await call(client, "get_run", run_id=paused["run_id"], wait_seconds=30)
        assert (done["status"], done["output"], lines(file)) == ("succeeded", "written", ["found"])

        again = await call(client, "run_tool", tool=flow, device=device.name, request_id="again")
        site.api.post("approvals", again["run_id"], "reject", reason="Not now")
        refused = await call(client, "get_run", run_id=again["run_id"], wait_seconds=30)
        assert refused["status"] == "rejected" and "Not now" in refused["message"]


def test_only_a_plain_flow_opens_to_ai_and_each_write_is_approved_by_its_own_id(site, device, echo, tmp_path):
    write = writer(site, file := tmp_path / "log")
    once = publish_flow(site, [step("a", write, text="a")])
    twice = [step("a", write, text="a"), step("b", write, text="b")]
    for steps, why in [
        (twice, "more than one"),
        ([{"key": "l", "loop": [1], "steps": twice[:1]}], "inside a branch"),
        ([{"key": "b", "branch": [{"when": "device", "steps": twice[:1]}]}], "inside a branch"),
        ([step("sub", once)], "sub-flow"),
        ([{"key": "m", "prompt": "Hello"}], "language model"),
    ]:
        with pytest.raises(SealrunError, match=why):
            publish_flow(site, steps, ai_access=True)
    first = run(site, publish_flow(site, twice), device)
    site.api.post("approvals", waiting_id(first), "approve")
    wait_until(
        lambda: site.api.get("runs", first["run_id"])["approval_url"] not in (None, first["approval_url"])
    )
    with pytest.raises(SealrunError, match="more than once"):
        site.api.post("approvals", first["run_id"], "approve")
    site.api.post("approvals", first["run_id"], "reject")
    assert (site.finished(first["run_id"])["status"], lines(file)) == ("failed", ["a"])


async def test_a_flow_is_no_way_round_policy(site, device, echo, tmp_path):
    write = writer(site, file := tmp_path / "log")
    flow = publish_flow(
        site, [step("look", echo, value={}), step("fix", write, text="x")], ai_access=True, approval="auto"
    )
    async with site.mcp(site.add_client(scope={"tools": [flow, echo]})) as client:
        assert "steps may not" in await refusal(client, "run_tool", tool=flow, device=device.name)
    async with site.mcp(site.add_client(name := flow.replace(".", "-"))) as client:
        site.api.put("clients", name, "policies", write, policy="deny")
        assert "steps may not" in await refusal(client, "run_tool", tool=flow, device=device.name)
    site.api.put("tools", write, "approval", policy="confirm")
    paused = run(site, flow, device)
    site.api.post("tools", flow, "state", "disable")
    assert site.status(waiting_id(paused)) == site.finished(paused["run_id"])["status"] == "cancelled"
    site.api.post("tools", flow, "state", "enable")
    site.api.post("tools", write, "state", "disable")
    with pytest.raises(SealrunError, match="disabled"):
        run(site, flow, device)

    member = site.add_person("member")
    own = site.add_device("--max-risk", "read_only", owner=member.name)
    elsewhere = publish_flow(site, [step("look", echo, value={}) | {"device": device.name}])
    assert "not yours" in member.post("runs", tool=elsewhere)["message"]
    limited = publish_flow(site, [step("fix", writer(site, file), text="x")], approval="auto")
    assert run(site, limited, own, member)["status"] == "refused"
    own.stop()
    assert lines(file) == []


def test_other_content_blocks_a_flow_until_it_is_published_again(site, device):
    tool = site.publish("echo old")
    inner = publish_flow(site, [step("a", tool)])
    outer = publish_flow(site, [step("b", inner)])
    assert run(site, outer, device)["output"] == "old"
    site.api.post("tools", tool, "publish")
    assert run(site, outer, device)["output"] == "old"
    site.api.post("tools", definition=site.api.get("tools", tool)["definition"] | {"source": "echo new"})
    assert inner in " ".join(site.api.post("tools", tool, "publish")["dependents"])
    assert f"{inner} is blocked" in site.cli("tool", "list").stdout
    assert f"{inner} calls it, and is blocked" in " ".join(
        site.api.get("tools", tool, "review")["dependents"]
    )
    for flow in (inner, outer):
        with pytest.raises(SealrunError, match=f"blocked, because.*{tool} published other content"):
            run(site, flow, device)
        assert site.api.post("tools", flow, "publish", revision=1)["revision"] == 2
        assert run(site, flow, device)["output"] == "new"
    site.api.post("tools", tool, "state", "archive")
    with pytest.raises(SealrunError, match=f"{inner} calls it"):
        site.api.request("DELETE", "tools", tool)


def test_what_blocks_publication(site, echo):
    fine = step("ok", echo, value={})
    deep = fine
    for level in range(4):
        deep = {"key": f"l{level}", "loop": [1], "steps": [deep]}
    chain = [publish_flow(site, [fine])]
    for _ in range(3):
        chain.append(publish_flow(site, [step("sub", chain[-1])]))
    secret = {"parameters": [{"name": "pin", "secret": True}]}
    for steps, fields, why in [
        ([step("a", echo)], {}, "missing a value for 'value'"),
        ([step("a", echo, value={}, other=1)], {}, "does not take"),
        ([step("a", echo, value=3)], {}, "must be an object"),
        ([step("a", "custom.nothing")], {}, "not a published tool"),
        ([{"key": "a", "prompt": ""}], {}, "empty prompt"),
        ([{"key": "a", "branch": [{"steps": [fine]}]}], {}, "without a condition"),
        ([step("a", echo, value="{{steps.ok.output}}"), fine], {}, "comes later"),
        ([step("a", echo, value="{{input.nope}}")], {}, "not a parameter"),
        ([step("a", echo, value="{{item}}")], {}, "does not exist there"),
        ([deep], {}, "more than 3 levels"),
        ([step("a", chain[3])], {}, "more than 3 levels"),
        ([step("a", chain[1])], {"suffix": chain[0].split(".", 2)[2]}, "cycle"),
        ([step("a", echo, value={"x": "{{input.pin}}"})], secret, "secret"),
        ([step("a", echo, value="{{input.pin}}")], secret, "secret"),
    ]:
        saved = site.api.post("tools", definition=flow_definition(steps, **fields))
        with pytest.raises(SealrunError, match=why):
            site.api.post("tools", saved["id"], "publish")


def test_a_secret_reaches_only_a_secret_parameter(site, device):
    secret = [{"name": "pin", "secret": True}]
    tool = site.publish('echo "${#pin} $pin"', parameters=secret)
    flow = publish_flow(
        site,
        [step("a", tool, pin="{{input.pin}}")],
        parameters=secret,
        output=["{{input}}", "{{steps.a.output}}"],
    )
    result = run(site, flow, device, pin="hunter2hunter2")
    assert result["output"][0] == {} and result["output"][1].startswith("14 ")
    stored = [
        site.sql(f"SELECT * FROM {table}") for table in ("runs", "executions", "flow_steps", "audit_entries")
    ]
    assert "hunter2" not in str(
        [[bytes(v) if isinstance(v, memoryview) else v for v in row] for rows in stored for row in rows]
    )


def test_a_test_reads_for_real_and_stops_before_each_write(site, echo, tmp_path):
    builder, lab, file = site.add_person("builder"), site.add_device("--allow-drafts"), tmp_path / "log"
    steps = [step("look", echo, value={"n": 1}), step("fix", writer(site, file, approval="auto"), text="x")]
    paused = builder.post("tests", definition=flow_definition(steps), device=lab.name)
    assert [(each["status"], each["output"]) for each in paused["steps"]] == [
        ("succeeded", {"n": 1}),
        ("awaiting_approval", None),
    ]
    assert lines(file) == []
    builder.post("approvals", waiting_id(paused), "approve")
    assert site.finished(paused["run_id"])["status"] == "succeeded"
    (tmp_path / "tool.yaml").write_text(json.dumps(flow_definition(steps)))
    done = site.cli("tool", "test", tmp_path, "--device", lab.name, "--yes")
    assert done.returncode == 0 and "look" in done.stdout and lines(file) == ["x", "x"]
    lab.stop()


def test_cancelling_a_flow_stops_its_step(site, device, echo, tmp_path):
    started = tmp_path / "started"
    flow = publish_flow(
        site, [step("slow", site.publish(f"touch {started}; sleep 60")), step("next", echo, value={})]
    )
    run_id = site.submit(flow, device)["run_id"]
    wait_until(started.exists)
    assert site.api.post("runs", run_id, "cancel")["status"] == "cancelled"
    [slow] = site.api.get("runs", run_id)["steps"]
    assert site.finished(slow["run_id"])["status"] == "cancelled"


def test_a_flow_survives_crashes_and_repeats_no_step(database_settings, tmp_path):
    with running_installation(tmp_path, **database_settings()) as site:
        device, file, gate = site.add_device(), tmp_path / "log", tmp_path / "gate"
        read = site.publish(
            f'echo "$text" >>{file}; [[ $text != 2 ]] || until [[ -e {gate} ]]; do sleep 0.05; done',
            parameters=TEXT,
        )
        loop = {"key": "each", "loop": ["1", "2", "3"], "steps": [step("read", read, text="{{item}}")]}
        run_id = site.submit(publish_flow(site, [loop, step("fix", writer(site, file), text="4")]), device)[
            "run_id"
        ]
        wait_until(lambda: lines(file) == ["1", "2"])
        site.server.kill()
        gate.touch()
        site.start()
        wait_until(lambda: site.status(run_id) == "awaiting_approval", site.server.describe)
        site.server.kill()
        site.start()
        site.api.post("approvals", run_id, "approve")
        assert site.finished(run_id)["status"] == "succeeded"
        assert lines(file) == ["1", "2", "3", "4"]


def test_a_model_step_gives_text_or_fields_and_an_offline_key_signs_a_flow(tmp_path):
    keys = tmp_path / "keys"
    with scripted_model() as model, running_installation(tmp_path, keys, **model.settings("openai")) as site:
        steps = [
            {
                "key": "sort",
                "prompt": "Sort: {{input.text}}",
                "temperature": 0.5,
                "fields": ["cause", "json"],
            },
            {"key": "say", "prompt": "Explain {{steps.sort.output.cause}}"},
        ]
        definition = flow_definition(
            steps, parameters=TEXT, output=["{{steps.sort.output}}", "{{steps.say.output}}"]
        )
        flow = site.api.post("tools", definition=definition)["id"]
        site.json("tool", "publish", flow, "--key", keys / "publisher.key")
        first, second = model.will_send('{"cause": "disk", "json": 2}'), model.will_send("It is full.")
        result = site.json("run", flow, "--arg", "text=slow")
        assert result["output"] == [{"cause": "disk", "json": 2}, "It is full."]
        assert (first.request["temperature"], first.request["messages"][-1]["content"]) == (0.5, "Sort: slow")
        assert second.request["messages"][-1]["content"] == "Explain disk"
