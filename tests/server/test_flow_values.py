"""A flow never acts on a value that it could not tell."""

from unittest.mock import Mock

import pytest

from sealrun_server.catalog.builtins import read_library
from sealrun_server.catalog.definition import parse_definition
from sealrun_server.catalog.flows import shapes
from sealrun_server.catalog.flows.pinning import with_pins
from sealrun_server.offload.shares import Share
from sealrun_server.runs.flows.values import Evaluator, Scope, as_json, sources_of
from sealrun_shared.errors import Invalid
from sealrun_shared.tool import Pins, Platform
from tests.server.test_fleet_answers import COSTLY
from tests.server.test_flows import lines, run, step, writer
from tests.support.flows import flow_definition, publish_flow

pytestmark = pytest.mark.posix
DISK = """echo '{"free_gb": 41, "disks": [{"name": "a", "gb": 1}, {"name": "b", "gb": 20}]}'"""


def test_a_misspelt_field_fails_the_step_and_writes_nothing(site, device, tmp_path):
    check, file = step("check", site.publish(DISK)), tmp_path / "log"
    write = [step("fix", writer(site, file), text="x")]

    def ran(last):
        return run(site, publish_flow(site, [check, {"key": "last", **last}], approval="auto"), device)

    for last, nearest in [
        (
            {"branch": [{"when": "steps.check.output.freegb > 10", "steps": []}], "otherwise": write},
            "free_gb",
        ),
        ({"loop": "{{steps.check.output.disks[?g > 10]}}", "steps": write}, "gb"),
    ]:
        result = ran(last)
        assert result["status"] == "failed" and f"nearest fields are: {nearest}" in result["message"]
    assert lines(file) == []
    assert ran({"loop": "{{steps.check.output.disks[?gb > 10]}}", "steps": write})["status"] == "succeeded"
    assert lines(file) == ["x"]


async def test_a_list_that_was_cut_at_its_limit_is_not_taken_for_the_whole():
    cut = {"total": 3, "software": [{"name": "a"}, {"name": "b"}]}
    outputs = {"apps": cut, "branch": cut, "loop": [cut], "inner": cut, "whole": cut | {"total": 2}}
    scope = Scope({"item": as_json(cut)}, {key: {"output": as_json(each)} for key, each in outputs.items()})
    listing = [step(key, "builtin.software.list") for key in ("apps", "whole")]
    steps = [
        {"key": "branch", "branch": [{"when": "`true`", "steps": listing[:1]}]},
        {"key": "loop", "loop": "{{`[1]`}}", "steps": listing[1:]},
        step("inner", "flow.inner"),
    ]
    pins = Pins(tools={"linux.builtin.software.list": "", "flow.inner": ""})
    tools = sources_of(with_pins(parse_definition(flow_definition(steps)), pins).body)
    evaluator = Evaluator(Share(), Mock(seconds=0), tools, names_fields=True)
    for path in (
        "steps.apps.output",
        "steps.branch.output",
        "steps.loop.output[0]",
        "steps.inner.output",
        "item",
    ):
        for text in ("%s.software", "%s.software[?name == 'c']", "length(%s.software)", "%s.software[:3]"):
            for strict in (True, False):
                with pytest.raises(Invalid, match="only part of 'software'"):
                    await evaluator.fill("{{" + text % path + "}}", scope, strict=strict)
        with pytest.raises(Invalid, match="only part of 'software'"):
            await evaluator.first_true([f"{path}.software[?name == 'c']"], scope)
        assert await evaluator.fill("{{" + path + ".software[:2].name}}", scope) == ["a", "b"]
        assert await evaluator.fill("{{" + path + "}}", scope) == cut
    assert await evaluator.fill("{{steps.whole.output.software}}", scope) == cut["software"]


def test_a_costly_expression_is_stopped_in_the_flows_output_too(site, device):
    zeros = site.publish("printf '[%s0]' \"$(yes 0, | head -400000 | tr -d '\\n')\"")
    result = run(site, publish_flow(site, [step("a", zeros)], output="{{steps.a." + COSTLY + "}}"), device)
    assert result["status"] == "failed" and "more than 2 seconds of CPU" in result["message"]


def test_publishing_warns_of_a_field_that_a_step_will_not_give(site):
    inner = publish_flow(site, [step("a", site.publish())], output={"free_gb": 1})
    steps = [
        step("check", inner),
        {"key": "b", "branch": [{"when": "steps.check.output.freegb", "steps": []}]},
    ]
    flow = site.api.post("tools", definition=flow_definition(steps))["id"]
    printed = site.cli("tool", "publish", flow).stdout
    assert "Step 'b' reads steps.check.output.freegb, which will not be there" in printed


@pytest.mark.parametrize(
    ("expression", "warned"),
    [
        ("steps.apps.output.software[?version < '2'].name", None),
        ("item.version", None),
        ("sort_by(steps.apps.output.software, &name)[0].publisher", None),
        ("steps.apps.output.software[*].{n: name} | [0].n", None),
        ("steps.ask.output.cause", None),
        ("steps.apps.output.apps", "nearest fields are"),
        ("steps.apps.output.software[?verison < '2']", "nearest fields are: version"),
        ("steps.apps.output.software.name", "not an object"),
        ("steps.apps.total", "nearest fields are: output"),
        ("item.nmae", "nearest fields are: name"),
        ("steps.ask.output.couse", "nearest fields are: cause"),
    ],
)
def test_the_shapes_of_built_ins_models_and_loops_are_known(monkeypatch, library, expression, warned):
    monkeypatch.setattr(shapes, "outline", lambda _, digest: library[digest])
    inner = [{"key": "say", "prompt": "{{index}} {{" + expression + "}}"}]
    steps = [
        step("apps", "builtin.software.list"),
        {"key": "ask", "prompt": "Why?", "fields": ["cause"]},
        {"key": "each", "loop": "{{steps.apps.output.software[?name]}}", "steps": inner},
    ]
    flow = with_pins(parse_definition(flow_definition(steps)), Pins(tools={each: each for each in library}))
    found = shapes.field_warnings(None, flow)
    assert [warned in each for each in found] == [True] if warned else found == []


def test_publishing_warns_of_an_item_outside_a_loop(monkeypatch, library):
    monkeypatch.setattr(shapes, "outline", lambda _, digest: library[digest])
    output = "{{steps.apps.output.software[?name == item]}}"
    definition = flow_definition([step("apps", "builtin.software.list")], output=output)
    flow = with_pins(parse_definition(definition), Pins(tools={each: each for each in library}))
    [warning] = shapes.field_warnings(None, flow)
    assert "software[].item, which will not be there" in warning


def test_publishing_warns_of_a_forgotten_item_and_forgotten_braces():
    steps = [{"key": "each", "loop": "{{`[1, 2]`}}", "steps": [{"key": "say", "prompt": "Hello"}]}]
    definition = flow_definition(steps, output={"all": "steps.each.output", "note": "steps.each was slow"})
    item, braces = shapes.field_warnings(None, with_pins(parse_definition(definition), Pins(tools={})))
    assert "the same for every item" in item and "'steps.each.output' as text" in braces


def test_only_a_real_input_is_taken_for_forgotten_braces():
    output = {"file": "input.csv", "folder": "input.path"}
    definition = flow_definition(
        [{"key": "say", "prompt": "Hi"}], output=output, parameters=[{"name": "path"}]
    )
    [warning] = shapes.field_warnings(None, with_pins(parse_definition(definition), Pins(tools={})))
    assert "'input.path' as text" in warning


def test_publishing_warns_of_a_step_left_on_the_calls_device_and_of_single_braces(monkeypatch, library):
    monkeypatch.setattr(shapes, "outline", lambda _, digest: library[digest])
    inner = [step("check", "builtin.disk.usage"), step("fix", "builtin.temp.clean") | {"device": "{{item}}"}]
    definition = flow_definition(
        [{"key": "each", "loop": '{{`["a"]`}}', "steps": inner}], output="Failed: {steps.each.failed}"
    )
    flow = with_pins(parse_definition(definition), Pins(tools={each: each for each in library}))
    device, braces = shapes.field_warnings(None, flow)
    assert "'check' has no `device`" in device and "double the braces" in braces


@pytest.mark.parametrize(
    ("answer", "when", "case"),
    [
        ("It is not urgent", "steps.m.output.urgent", Invalid),
        ("No.", "!steps.m.output.urgent", Invalid),
        ("Yes", "steps.m.output.urgent == 'yes'", Invalid),
        ("Yes, it is", "steps.m.output.urgent == 'yes'", Invalid),
        ("Yes, it is", "lower(steps.m.output.urgent) == 'yes'", Invalid),
        ("Yes", "lower(steps.m.output.urgent) == 'yes'", 1),
        ("Yes.", "steps.m.output.urgent", 1),
        ("Yes.", "lower(steps.m.output.urgent) == 'yes'", 1),
        ("Yes.\n", "steps.m.output.urgent == 'Yes.'", 1),
        ("yes.", "exact(steps.m.output.urgent == 'yes')", None),
        ("No, it is not", "steps.m.output.urgent == 'yes'", None),
        ("The disk", "steps.m.output.urgent != ''", 1),
        (False, "steps.m.output.urgent", None),
    ],
)
async def test_a_models_sentence_takes_no_branch_by_chance(answer, when, case):
    flow = parse_definition(flow_definition([{"key": "m", "prompt": "Urgent?", "fields": ["urgent"]}])).body
    evaluator = Evaluator(Share(), Mock(seconds=0), sources_of(flow), names_fields=True)
    chosen = evaluator.first_true([when], Scope({}, {"m": {"output": as_json({"urgent": answer})}}))
    if case is Invalid:
        with pytest.raises(Invalid, match="cannot be judged"):
            await chosen
    else:
        assert await chosen == case


@pytest.fixture(scope="module")
def library():
    return {revision.id: revision for revision in read_library([Platform.LINUX])}


def test_an_items_null_is_open_only_if_its_list_came_from_a_sub_flow(site, device):
    tickets = site.publish("""echo '[{"notes": [{"owner": null}]}]'""")
    inner = publish_flow(site, [step("a", tickets)])
    branch = {"key": "b", "branch": [{"when": "!item.owner", "steps": [step("note", inner)]}]}
    notes = {"key": "notes", "loop": "{{item.notes}}", "steps": [branch]}
    each = {"key": "each", "loop": "{{steps.list.output}}", "steps": [notes]}
    plain, open_ = (
        run(site, publish_flow(site, [step("list", tool), each]), device) for tool in (tickets, inner)
    )
    assert plain["output"] == [[[{"notes": [{"owner": None}]}]]]
    assert open_["status"] == "failed" and "'owner' is null" in open_["message"]
