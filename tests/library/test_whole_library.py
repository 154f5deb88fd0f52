"""What must hold for every built-in tool."""

import re
import subprocess

import jsonschema
import pytest

from sealrun_server.catalog.builtins import LIBRARY, read_library
from sealrun_server.catalog.definition import publish_blockers, to_definition
from sealrun_server.catalog.review.examine import examine
from tests.library.conftest import output_schema
from tests.support import needs
from tests.support.powershell51 import incompatibilities

SHARED_FIELDS = (
    "title",
    "summary",
    "when_to_use",
    "tags",
    "parameters",
    "output_hint",
    "risk",
    "reads_untrusted",
    "probe",
)
NOT_ON_MACOS = {
    "Bash 4": r"declare -[a-z]*[Agn]|local -[a-z]*[An]|\b(mapfile|readarray|coproc)\b|\$\{\w+(,,?|\^\^?|@[QUL])\}"
    r"|\|&|&>>|;;?&|\[\[ -v |%\([^)]*\)T|\[-1\]|\bglobstar\b|\blastpipe\b|EPOCH(SECONDS|REALTIME)",
    "GNU": r"\bsed (-\w+ )*-r|\bdate (-\w+ )*-d|\bstat (-\w+ )*-c|\bgrep (-\w+ )*-\w*P|(^|[|(;] *)(timeout|tac|nproc) "
    r"| -printf |\b(sed|grep|sort|head|tail|date|stat|du|df|cut|ps|xargs|find) --[a-z]|\b(gensub|strftime|asort)\(",
}
# Windows defines these in CDXML modules, which do not see a script's $ErrorActionPreference on a 0.1.0 device.
CDXML_CALL = (
    r"\b[A-Z]\w+-(?:Net[A-Z]|DnsClient|Vpn|Scheduled|Volume|Disk|Partition|Print|Mp[A-Z]|Smb|Pnp)\w*[^|\n]*"
)


@pytest.fixture(scope="module")
def library():
    return read_library()


@pytest.fixture(scope="module")
def scripts(library):
    return [tool for tool in library if tool.platform]


def test_each_operation_is_the_same_on_all_three_platforms(library, scripts):
    operations = {}
    for tool in scripts:
        operations.setdefault(tool.id.split(".", 2)[2], []).append(to_definition(tool))
    assert len(operations) >= 30
    assert {tool.id.split(".", 2)[2] for tool in library} == {folder.name for folder in LIBRARY.iterdir()}
    for suffix, variants in operations.items():
        assert sorted(each["platform"] for each in variants) == ["linux", "macos", "windows"], suffix
        for name in SHARED_FIELDS:
            assert all(each.get(name) == variants[0].get(name) for each in variants), (suffix, name)


def test_each_has_guidance_and_a_hint_about_fields_that_it_returns(library):
    for tool in library:
        guidance, schema = tool.guidance, output_schema(tool.id.split(".", 2)[2])
        jsonschema.Draft202012Validator.check_schema(schema)
        assert not publish_blockers(tool) and guidance.description and len(guidance.examples) >= 2, tool.id
        hinted = set(re.findall(r"\{\{(\w+)", guidance.output_hint))
        assert hinted and hinted <= set(schema["required"]), tool.id


@needs.pwsh
def test_the_review_has_nothing_against_any(library):
    reviews = zip(library, examine(library), strict=True)
    assert not {tool.id: found for tool, r in reviews if (found := r.blockers + r.concerns + r.unchecked)}


@needs.pwsh
def test_windows_tools_parse_and_use_only_syntax_of_5_1():
    assert not incompatibilities(LIBRARY.glob("*/windows/*.ps1"))


def test_each_cdxml_cmdlet_is_told_what_to_do_on_an_error(scripts):
    calls = [call for tool in scripts for call in re.findall(CDXML_CALL, tool.body.source)]
    assert len(calls) > 10
    assert not [call for call in calls if "-ErrorAction" not in call]


@needs.pwsh
@pytest.mark.parametrize(
    ("suffix", "cmdlet"),
    [
        ("network.dns.flush", "Clear-DnsClientCache"),
        ("network.wifi", "Get-NetAdapter"),
        ("security.firewall", "Get-NetFirewallProfile"),
    ],
)
async def test_a_cdxml_cmdlet_that_fails_is_not_taken_for_an_answer(builtin, suffix, cmdlet):
    prelude = f"""$null = New-Module {{
        function {cmdlet} {{ [CmdletBinding()] param($PolicyStore) Write-Error 'The provider failed.' }}
    }}"""
    ran = await builtin(suffix, "windows", prelude=prelude)
    assert not ran.succeeded and "The provider failed." in ran.stderr


@needs.program("shellcheck")
def test_bash_tools_pass_shellcheck():
    # SC2154: parameters are variables that the launcher sets.
    command = ["shellcheck", "--shell=bash", "--exclude=SC2154", *LIBRARY.glob("*/*/*.sh")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("newer", NOT_ON_MACOS)
def test_macos_tools_avoid_what_macos_lacks(library, newer):
    lines = [
        (tool.id, line)
        for tool in library
        if tool.platform == "macos"
        for line in tool.body.source.splitlines()
        if not line.lstrip().startswith("#")
    ]
    assert len(lines) > 300
    assert not [each for each in lines if re.search(NOT_ON_MACOS[newer], each[1])]
