"""An answer is right, or says why it cannot be given."""

import pytest

from sealrun_server.catalog import templates
from sealrun_server.expressions import Expression, Fields, Unknown
from sealrun_shared.errors import Invalid
from tests.server.test_flows import run, step
from tests.support.flows import publish_flow

DISKS = [{"name": "D"}, {"name": "C", "enc": True}]


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        ("0.75", "x < 0.8", True),
        ("9.25", "x > 9.4", False),
        ("9.25", "x > `9.4`", False),
        ("9.25", "x > '9.4'", "a decimal or a version"),
        ("9.25", "x < '120.0'", True),
        ("9.25", "x > 'v9.4'", True),
        ("9.25", "free_gb > '9.4'", False),
        ("9.25", "not_null(version, '0') > 9.4", True),
        (".75", "x < 0.8", True),
        ("10.0.0.1:80", "x == '10.0.0.1'", False),
        ("-3", "x < 2", True),
        (["9.5", "9.25"], "sort(x)", "decimals or versions"),
        (["9.5", "9.25"], "sort(free_gb)", ["9.25", "9.5"]),
        (["9.25", "9.5", "9.5.1"], "sort(x)", ["9.5", "9.5.1", "9.25"]),
        ("100%", "x > '90%'", True),
        ("100%", "x > 90", "a percentage"),
        ("100%", "x != '100'", "a percentage"),
        ("900M", "{os_disk: x}.os_disk > '10G'", False),
        ("900M", "x > '10G'", False),
        ("1.1T", "x > '10G'", True),
        ("1 TB", "x < '10 GB'", False),
        ("1010M", "x > '1G'", "1024"),
        (["1.1T", "0", "10G", "900M"], "sort(x)", ["0", "900M", "10G", "1.1T"]),
        (["5%", "N/A"], "max(x)", "mix"),
        ("12/31/2026", "x < '01/01/2027'", "local format"),
        ("31.12.2026", "x < '01.01.2027'", "local format"),
        (["Jan 5 2027", "Feb 1 2027"], "max(x)", "local format"),
        ("1,234", "x > 999", "local format"),
        ("2026-01-01T09:00:00+02:00", "x < '2026-01-01T08:00:00Z'", True),
        ("2026-01-01T09:00:00Z", "x <= '2026-01-01'", True),
        ("5m", "x > '2h'", False),
        ("3 days", "x > '10h30m'", True),
        ("100 Mbps", "x > '1 Gbps'", "cannot be compared"),
        ("10.0.0.9", "x < '10.0.0.10'", True),
        ("fe80::9", "x < 'fe80::10'", True),
        ("high", "x > 'low'", "alphabet"),
        (["pc-10", "pc-9"], "sort(x)", ["pc-9", "pc-10"]),
        (["1.0+dfsg-1", "2.0", "1.0-10", "1.0-2"], "sort(x)", ["1.0-2", "1.0-10", "1.0+dfsg-1", "2.0"]),
        (["1.0+dfsg-1", "1.0", "1.0-10"], "max(x) == '1.0+dfsg-1'", True),
        ("10.0.19045.4046", "x == '10.0.19045' && x <= '10.0.19045' && x >= '10.0.19045'", True),
        ("10.0.19045.4046", "x == '10.0.1904' || x < '10.0.19045'", False),
        ("120.0.6099.109", "x != '120' || x != 120", False),
        ("14.2", "version > '14'", "Write >="),
        ("15.0", "version > '14'", True),
        ("14.2", "version == '14.0'", False),
        ("14.10", "version >= '14.2'", True),
        ("7-Zip", "x == '7'", False),
        (True, "x != 'true'", "without quotes"),
        (5, "x != '5'", False),
        (4, "x == 'Running'", "cannot be compared"),
        ([22], "contains(x, '22')", True),
        (DISKS, "x[*].name == 'C'", "Use contains"),
        (DISKS, "!contains(x[*].enc, `false`)", "no field"),
        (DISKS, "x[?enc == false]", "no field"),
        (DISKS, "x[?enc != null].name", ["C"]),
        (DISKS, "x[?ecn] || `[]`", "no field"),
        (DISKS, "x[?enc] | [0]", "no field"),
        (DISKS[::-1], "x[?enc] | [0].name == 'C'", True),
        (DISKS, "length(x[*].{e: enc} | [?e != true]) > 0", "no field"),
    ],
)
def test_an_answer_is_right_or_gives_the_reason(value, text, expected):
    found = Expression(text, "where").value(Fields(x=value, version=value, free_gb=value)).value
    if isinstance(expected, str):
        assert isinstance(found, Unknown) and expected in found.reason
    else:
        assert found == expected


def test_a_flows_output_has_gaps_only_for_what_was_skipped():
    output = {"items": [{"s": 1}, {}], "free": None}
    root = Fields(input={}, steps={"c": {"output": output}, "skipped": None, "b": {"case": 1}})
    for template, cause in {
        "{{steps.c.output.items[?s > 0].s}}": r"LIST\[\?FIELD != null\]",
        "{{steps.c.output.items[?s > 0] || `[]`}}": r"LIST\[\?FIELD != null\]",
        "{{steps.c.output.fre}}": "nearest fields are: free",
        "{{steps.c.output.free}} GB free": "has no value",
    }.items():
        with pytest.raises(Invalid, match=cause):
            templates.fill(template, root, strict=False)
    kept = ["{{steps.skipped.output.n}}", "<{{steps.skipped.output.n}}>", "{{steps.b.case == 'otherwise'}}"]
    assert templates.fill(kept, root, strict=False) == [None, "<>", False]


@pytest.mark.posix
def test_a_sub_flow_hands_on_no_doubt_as_a_value(site, device):
    warns = site.publish("""printf 'WARN\\n{"ok":true}'""")
    sub = publish_flow(site, [step("c", warns)], output={"ok": "{{steps.c.output.ok}}"})
    branch = {"key": "b", "branch": [{"when": "steps.c.output.ok != true", "steps": []}]}
    result = run(site, publish_flow(site, [step("c", sub), branch]), device)
    assert result["status"] == "failed" and "not valid JSON" in result["message"]

    limit = [{"name": "limit", "type": "integer", "default": 1}]
    clone = site.publish("""echo '{"total": 2, "software": [1]}'""", parameters=limit)
    result = run(site, publish_flow(site, [step("c", clone)], output="{{steps.c.output.software}}"), device)
    assert result["status"] == "failed" and "only part" in result["message"]
