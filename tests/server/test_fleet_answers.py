"""A filtered answer never says "none" where it does not know."""

import csv
import io
import json

import pytest

from sealrun_server.doors import run_rows
from sealrun_server.runs.fleet.answers import Answer
from sealrun_server.runs.fleet.verdicts import Question, judge
from sealrun_shared.errors import SealrunError
from tests.server.test_fleet import fleet, printing  # noqa: F401
from tests.support.installation import call, refusal
from tests.support.simulated_device import enrolled_device

CUT = {"stdout": b'{"patched": false, "log": "' + b"x" * 600_000, "truncated": True}
WARNED = {"stdout": b'WARNING: the module is old\n{"patched": false}'}
# It is permitted, and takes far more than its two seconds over a list of 400,000.
COSTLY = "output[?" + " || ".join(["@ > `1`"] * 40) + "]"


async def test_devices_that_cannot_be_judged_are_named_in_every_door(site, fleet):  # noqa: F811
    replies = [printing({"patched": False}), printing({"patched": True}), CUT, WARNED, printing({"other": 1})]
    await fleet.add(len(replies))
    fleet.reply = replies.__getitem__
    away, tool = enrolled_device(site, invite={"tags": [fleet.tag]}), site.publish()
    expected = {"was cut": 2, "a warning is printed": 3, "no field output.patched": 4}
    expected = {why: fleet.names(index) for why, index in expected.items()} | {"offline": [away.name]}

    def check(answer):
        found = {
            why: each["devices"] for why in expected for each in answer["unjudged"] if why in each["reason"]
        }
        assert found == expected and sum(each["count"] for each in answer["unjudged"]) == 4

    async with site.mcp() as client:
        run_id = (await call(client, "run_on_fleet", tool=tool, tags=[fleet.tag]))["run_id"]
        for where in ("output.patched == false", "output.patched != true"):
            answer = await client.call_tool("get_run", {"run_id": run_id, "where": where})
            check(answer.structured_content)
            text = answer.content[0].text
            assert "1 of 6 devices pass the filter, and 4 could not be judged" in text
            assert f"Not judged: {fleet.devices[2].name}: its output passed the size limit" in text
        for view in ({"where": "output.pached"}, {"sort": "output.pached"}, {"fields": "output.pached"}):
            assert "nearest fields are: patched, other" in await refusal(
                client, "get_run", run_id=run_id, **view
            )

        for where in ("status != 'success'", "contains(['Failed'], status)", "starts_with(status, 'Succ')"):
            assert "succeeded, failed" in await refusal(
                client, "run_on_fleet", tool=tool, from_run=run_id, where=where
            )
        assert "macos, linux" in await refusal(client, "get_run", run_id=run_id, where="'Linux' == platform")

        fix = {"tool": tool, "from_run": run_id}
        assert "nearest" in await refusal(client, "run_on_fleet", **fix, where="output.pached")
        assert "could judge no device" in await refusal(
            client, "run_on_fleet", **fix, where="output.patched > 1"
        )
        check(nothing := await call(client, "run_on_fleet", **fix, where="output.patched && !output.patched"))
        assert (nothing["run_id"], len(fleet.started)) == (None, 5)
        check(fixed := await call(client, "run_on_fleet", **fix, where="!output.patched"))
        assert (fixed["counts"], fleet.started[5:]) == ({"succeeded": 1}, [0])
        assert fleet.devices[3].name in (await call(client, "get_run", run_id=fixed["run_id"]))["message"]

    check(site.api.get("runs", run_id, where="!output.patched"))
    shown = site.cli("runs", "show", run_id, "--where", "!output.patched").stdout
    assert f"Not judged: {away.name}: it was offline" in shown and "failed; " in shown
    done = site.cli("run", tool, "--from-run", run_id, "--where", "output.patched && !output.patched")
    assert done.returncode == 0 and "nothing was started. 4 could not be judged" in done.stdout
    [asked] = site.api.get("audit", run_id=run_id, action="run.requested")
    assert asked["details"]["expired_at_once"] == [away.name]
    listed = site.cli("runs", "list", "--tool", tool).stdout
    assert "failed; " in listed and "5 succeeded" in listed and "1 expired" in listed


@pytest.mark.parametrize(
    ("total", "name", "passes", "doubted"), [(1, "b", 0, 0), (600, "b", 0, 1), (600, "a", 1, 0)]
)
def test_a_program_beyond_a_lists_limit_is_not_taken_to_be_absent(total, name, passes, doubted):
    stdout = json.dumps({"total": total, "software": [{"name": "a"}]}).encode()
    question = Question("builtin.software.list", f"output.software[?name == '{name}']")
    [verdict], _ = judge(question, [Answer("pc", "linux", "succeeded", 0, None, False, "d", stdout, b"")])
    assert (verdict.passes, bool(verdict.doubt)) == (passes, doubted)


@pytest.mark.parametrize("where", ["device == 'b'", "contains(values(@), 'b')", "contains(*, 'b')"])
def test_devices_with_equal_output_are_told_apart_by_name(where):
    answers = [Answer(name, "linux", "succeeded", 0, None, False, "d", b"{}", b"") for name in "ab"]
    assert [each.passes for each in judge(Question("t", where), answers)[0]] == [False, True]


@pytest.mark.parametrize(
    ("where", "passes"),
    [
        ("!contains(output, 'is On')", False),
        ("!contains(output, 'is On') || status == 'expired'", False),
        ("exit_code == 1 && contains(output, 'root')", True),
        ("status == 'failed' && contains(output, 'root')", True),
        ("contains(stderr, 'denied')", True),
    ],
)
def test_what_a_failed_check_printed_is_judged_only_on_purpose(where, passes):
    answer = Answer("pc", "linux", "failed", 1, None, False, "d", b"Error: need root", b"denied")
    [verdict], _ = judge(Question("t", where, fields="output"), [answer])
    assert (verdict.passes, bool(verdict.doubt)) == (passes, not passes)


def test_chosen_fields_do_not_hide_an_error():
    answer = Answer("pc", "linux", "succeeded", 0, None, False, "d", b'{"n": 0}', b"Cannot find path")
    [verdict], _ = judge(Question("t", fields="output.n"), [answer])
    assert "stderr" in verdict.doubt


async def test_large_results_stop_a_costly_filter_and_export_whole(site, fleet):  # noqa: F811
    await fleet.add(3)
    outputs = [[0] * (400_000 - index) for index in range(3)]
    fleet.reply = lambda index: {"stdout": json.dumps(outputs[index], separators=(",", ":")).encode()}
    async with site.mcp() as client:
        run_id = (await call(client, "run_on_fleet", tool=site.publish(), tags=[fleet.tag]))["run_id"]
    with pytest.raises(SealrunError, match="more than 2 seconds of CPU"):
        site.api.get("runs", run_id, where=COSTLY)
    assert site.api.get("runs", run_id, where="length(output) < 400000")["matched"] == 2

    exported = {
        kind: b"".join(site.api.stream("runs", run_id, "export", format=kind)) for kind in ("json", "csv")
    }
    assert [each["output"] for each in json.loads(exported["json"])] == outputs
    lines = io.StringIO(exported["csv"].decode("utf-8-sig")).readlines()
    assert [next(csv.reader([line[:200]]))[0] for line in lines] == ["device", *fleet.names(0, 1, 2)]


def test_output_that_a_logger_kept_back_is_not_judged():
    whole = Answer("a", "linux", "succeeded", 0, None, False, "digest", b"", b"a warning")
    question = Question("tool", "contains(output, 'missing')")
    answers, verdicts = [whole, whole._replace(truncated=True)], []
    while len(verdicts) < len(answers):
        verdicts += judge(question, answers[len(verdicts) :])[0]
    assert ["cut short" in str(each) for each in verdicts] == [False, True]


def test_an_export_says_where_an_output_is_not_whole():
    cut = Answer("pc", "linux", "succeeded", 0, None, True, "digest", b"part", b"")
    for answer, note in ((cut, b"was cut"), (cut._replace(stdout=None), b"has been removed")):
        assert note in run_rows.as_json([answer]) and note in run_rows.as_csv([], [answer])


async def test_a_doubtful_order_and_an_own_tools_cut_list_are_said(site, fleet):  # noqa: F811
    await fleet.add(2)
    fleet.reply = lambda index: printing(
        {"x": (x := ["9.5", "9.25"][index]), "free_gb": x, "total": 1 + index, "software": [{"name": "a"}]}
    )
    tool = site.publish(parameters=[{"name": "limit", "type": "integer", "default": 1}])
    async with site.mcp() as client:
        run_id = (await call(client, "run_on_fleet", tool=tool, tags=[fleet.tag]))["run_id"]
    assert "Do not rely on this order" in site.api.get("runs", run_id, sort="output.x")["message"]
    answer = site.api.get("runs", run_id, sort="output.free_gb", fields="output.x")
    assert ([each["output"] for each in answer["groups"]], answer["message"]) == (["9.25", "9.5"], None)
    [unjudged] = site.api.get("runs", run_id, where="output.software[?name == 'b']")["unjudged"]
    assert unjudged["devices"] == fleet.names(1) and "only part" in unjudged["reason"]


async def test_a_list_of_one_is_not_searched_as_text_beside_real_lists(site, fleet):  # noqa: F811
    groups = ["VPN-Users-Pending", "VPN-Users", ["Staff", "VPN-Users"]]
    await fleet.add(len(groups))
    fleet.reply = lambda index: printing({"groups": groups[index]})
    async with site.mcp() as client:
        run_id = (await call(client, "run_on_fleet", tool=site.publish(), tags=[fleet.tag]))["run_id"]
        guess, whole = (
            "contains(output.groups, 'VPN-Users')",
            "contains(to_array(output.groups), 'VPN-Users')",
        )
        assert "Put it in to_array" in await refusal(client, "get_run", run_id=run_id, where=guess)
        answer = await call(client, "get_run", run_id=run_id, where=f"exact({whole})")
    assert answer["matched"] == 2
