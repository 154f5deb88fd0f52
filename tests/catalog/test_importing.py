import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealrun_server.catalog.definition import parse_definition
from sealrun_server.catalog.importing import naming, scripts
from sealrun_server.catalog.importing.candidate import Candidate
from sealrun_server.catalog.importing.discovery import discover
from sealrun_server.catalog.importing.parameters import is_secret
from sealrun_shared.tool import Platform
from tests.support import needs

FULL = """\
#Requires -RunAsAdministrator
#Requires -Version 7.2
<#
.SYNOPSIS
    Restart a café's service.
.DESCRIPTION
    Stops it, then starts it.
.PARAMETER name
    The service.
.CHANGELOG
    Get-Help knows no such keyword.
#>
param(
    [Parameter(Mandatory)] [string] $Name = 'ignored',
    [ValidateRange(1, 9)] [int] $Tries = 3,
    [ValidateSet('Fast', 'Slow')] $Mode = 'fast',
    [string[]] $Tags = 'a',
    [string] $Log = "$env:TEMP\\x.log",
    [string] $ApiToken = 'in the script',
    [Alias('Target')] [string] $Device,
    [switch] $Force
)
function Inner { param($Hidden) $args[0] }
Restart-Service $Name
"""
SIGNED = "\ufeff'hi'\r\n\r\n# SIG # Begin signature block\r\n# AAAA\r\n# SIG # End signature block\r\n"


CHANGING = {
    "rollout.sh": "kubectl rollout restart deployment/web",
    "flush.sh": "redis-cli FLUSHALL",
    "reload.sh": "nginx -s reload",
    "delete.sh": "curl -X DELETE https://example.com/a",
    "iis.ps1": "iisreset",
    "leave.ps1": "dsregcmd /leave",
    "user.ps1": "Update-MgUser -UserId a -Department b",
    "move.ps1": "Move-VM -Name a -DestinationHost b",
    "unknown.sh": "frobnicate --all",
}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def convert(root, files, start="", given=()):
    write(root, files)
    return {each.path.name: each for each in scripts.convert(discover(root / start)[1], given)}


def shape(found):
    return [
        {name: value for name, value in each.items() if name != "description"}
        for each in found.definition.get("parameters", ())
    ]


@pytest.fixture(scope="module")
def powershell(tmp_path_factory):
    files = {
        "full.ps1": FULL,
        "wide.ps1": FULL.replace("\n", "\r\n").encode("utf-16"),
        "marked.ps1": FULL.encode("utf-8-sig"),
        "signed.ps1": SIGNED,
        "signed-wide.ps1": SIGNED.removeprefix("\ufeff").encode("utf-16"),
        "sets.ps1": "param([Parameter(Mandatory, ParameterSetName='A')] $Id,"
        "[Parameter(ParameterSetName='B')] [int] $Top = 5)",
        "args.ps1": "[int]$days = $args[1]\nif ($args.Count) { $args[0] }\n1 | % { $args[5] }",
        "asks.ps1": "param([switch] $Host)\n# Get-Credential\n$name = Read-Host 'Who'\n$env:SITE_NAME",
        "plain.ps1": "param([switch] $debug, $Profile, [securestring] $Word)",
        "seven.ps1": "$a ?? 1",
        "five.ps1": "dir | ? { $_ }; cmd /c 'a && b'; $?",
        "broken.ps1": "if (",
        "Stale Cache/Detect.ps1": "exit 1",
        "Stale Cache/Remediate.ps1": "Remove-Item C:\\cache",
        "other/Detective.ps1": "exit 1",
    }
    return convert(tmp_path_factory.mktemp("scripts"), files)


@needs.pwsh
class TestPowerShell:
    def test_the_param_block_gives_the_parameters(self, powershell):
        assert shape(powershell["full.ps1"]) == [
            {"name": "Name", "required": True},
            {"name": "Tries", "type": "integer", "default": 3, "minimum": 1, "maximum": 9},
            {"name": "Mode", "allowed": ["Fast", "Slow"]},
            {"name": "Tags", "type": "array", "items": "string", "default": ["a"]},
            {"name": "Log"},
            {"name": "ApiToken", "secret": True},
            {"name": "Target"},
            {"name": "Force", "type": "boolean"},
        ]
        assert powershell["full.ps1"].advice["attention"] == []

    def test_help_and_requirements_are_read_and_the_risk_stays_open(self, powershell):
        tool, advice = powershell["full.ps1"].definition, powershell["full.ps1"].advice
        assert (tool["summary"], tool["description"]) == (
            "Restart a café's service",
            "Stops it, then starts it.",
        )
        assert tool["parameters"][0]["description"] == "The service."
        assert (tool["platform"], tool["shell"], tool["role"]) == ("windows", "pwsh", "administrator")
        assert "risk" not in tool
        assert advice["suggested_risk"] != "read_only"
        assert advice["risk_evidence"][0].startswith("Line 24: Restart-Service")

    @pytest.mark.parametrize("name", ["wide.ps1", "marked.ps1"])
    def test_the_encoding_makes_no_difference(self, powershell, name):
        assert (
            powershell[name].definition | {"title": "Full", "suffix": "full"}
            == powershell["full.ps1"].definition
        )

    def test_a_signed_script_keeps_the_text_that_its_signature_covers(self, powershell):
        assert powershell["signed.ps1"].definition["source"] == SIGNED
        assert powershell["signed-wide.ps1"].definition["source"] == "\ufeff" + SIGNED.removeprefix("\ufeff")

    def test_newer_operators_choose_the_newer_shell(self, powershell):
        assert powershell["seven.ps1"].definition["shell"] == "pwsh"
        assert powershell["five.ps1"].definition["shell"] == "powershell"

    def test_no_default_chooses_a_parameter_set(self, powershell):
        assert shape(powershell["sets.ps1"]) == [{"name": "Id"}, {"name": "Top", "type": "integer"}]

    def test_a_plain_script_keeps_its_own_debug_and_a_secure_string_is_a_secret(self, powershell):
        assert shape(powershell["plain.ps1"]) == [
            {"name": "debug", "type": "boolean"},
            {"name": "Profile"},
            {"name": "Word", "secret": True},
        ]
        assert powershell["plain.ps1"].advice["attention"] == []

    def test_args_become_positions(self, powershell):
        assert shape(powershell["args.ps1"]) == [
            {"name": "argument_1", "position": 1},
            {"name": "days", "position": 2},
        ]

    def test_what_will_not_work_is_pointed_out(self, powershell):
        reserved, prompt, variable = powershell["asks.ps1"].advice["attention"]
        assert "'Host' was left out" in reserved
        assert prompt.startswith("Line 3: 'Read-Host' prompts")
        assert "SITE_NAME" in variable
        assert "syntax error" in powershell["broken.ps1"].advice["attention"][0]

    def test_an_intune_detection_succeeds_when_it_finds_the_fault(self, powershell):
        tools = [powershell[name].definition for name in ("Detect.ps1", "Remediate.ps1", "Detective.ps1")]
        assert [(each["suffix"], each.get("success_codes")) for each in tools] == [
            ("stale-cache.detect", [0, 1]),
            ("stale-cache.remediate", None),
            ("detective", None),
        ]


def test_without_powershell_the_rest_is_imported(tmp_path, monkeypatch):
    monkeypatch.setattr(scripts, "find_powershell", lambda: None)
    found = convert(tmp_path, {"a.ps1": "1", "b.sh": "systemctl status"})
    assert "Install PowerShell" in found["a.ps1"].problem
    assert found["b.sh"].definition["platform"] == "linux"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('unit=$1; n="${2:-5}"; : ${3:?}', ["1 unit", "2 n default", "3 argument_3 required"]),
        ("awk '{print $1}' # $2\nf() { echo $3; }\nf x", []),
        ('main() { local who="$1"; }\nmain "$@"', ["1 who"]),
        ("a=$1; shift; b=$1", ["1 a", "2 b"]),
        ("set -- x y; echo $2", []),
        ("HOME=$1; device=$2; password=${3:-x}", ["1 HOME_value", "2 device_value", "3 password secret"]),
        ("while getopts t:v o; do :; done", ["1 argument_1", "2 argument_2", "3 argument_3"]),
        ("#!/bin/zsh\npath=$4; last=$11", ["4 path_value", "11 last"]),
        (
            "# For Jamf\nls $1 $3 ${10}",
            ["1 mount_point default fixed", "3 user_name required", "10 argument_10"],
        ),
    ],
)
def test_a_shell_scripts_own_arguments_become_parameters(tmp_path, source, expected):
    found = shape(convert(tmp_path, {"a.sh": source}, given=[Platform.LINUX])["a.sh"])
    assert [" ".join([str(each.pop("position")), each.pop("name"), *each]) for each in found] == expected


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_script_without_an_extension_is_found_however_it_was_saved(tmp_path, codec):
    files = {"linux/load": "#!/bin/bash\nuptime".encode(codec), "linux/NOTES": "Read me".encode(codec)}
    assert {name: each.problem for name, each in convert(tmp_path, files).items()} == {"load": None}


def test_the_platform_needs_evidence(tmp_path):
    files = {
        "a.sh": "#!/bin/sh\n# Show the version.\n# Author: Nobody\nsw_vers",
        "linux/b.sh": "uptime",
        "get-mac-address.sh": "uptime # not launchctl",
        "jamf-style.sh": "#!/usr/bin/env zsh\necho $4",
        "python.sh": "#!/usr/bin/python3\n",
    }
    found = convert(tmp_path, files)
    first = found["a.sh"].definition
    assert (first["platform"], first["shell"], first["summary"]) == ("macos", "bash", "Show the version")
    assert found["b.sh"].definition["platform"] == "linux"
    assert found["jamf-style.sh"].definition["shell"] == "zsh"
    assert "--platform" in found["get-mac-address.sh"].problem
    assert "python3" in found["python.sh"].problem
    settled = convert(tmp_path, {}, given=[Platform.LINUX])
    assert [settled[name].definition["platform"] for name in ("a.sh", "get-mac-address.sh")] == [
        "macos",
        "linux",
    ]


def test_a_platform_folder_counts_at_any_depth(tmp_path):
    files = {"macOS/Attributes/Memory/Size/ram.sh": "uptime", "Ubuntu Servers/a/b/c/load.sh": "uptime"}
    found = convert(tmp_path, files)
    assert [found[name].definition["platform"] for name in ("ram.sh", "load.sh")] == ["macos", "linux"]
    assert convert(tmp_path / "macOS/Attributes/Memory/Size", {})["ram.sh"].definition["platform"] == "macos"


def test_a_home_folder_names_no_platform(tmp_path):
    found = convert(tmp_path / "home/ubuntu/scripts", {"ram.sh": "uptime"})
    assert "--platform" in found["ram.sh"].problem


def test_a_summary_keeps_its_emoji_whole(tmp_path):
    summary = "Help the \U0001f469\u200d\U0001f4bb with \u26a0\ufe0f alerts"
    found = convert(tmp_path, {"linux/a.sh": f"#!/bin/bash -l\n# {summary} at the cafe\u0301\nuptime"})[
        "a.sh"
    ]
    assert found.definition["summary"] == f"{summary} at the caf\u00e9"
    assert "'-l'" in found.advice["attention"][0]


@needs.pwsh
def test_a_tactical_index_gives_names_defaults_and_platforms(tmp_path):
    index = [
        {
            "filename": "a.ps1",
            "name": "Scan",
            "default_timeout": "600",
            "run_as_user": True,
            "args": ["-Days 60", "-Site {{site.name}}", "-Kinds a,b", "-Deep", "-Path", "C:\\", "-Gone 1"],
        },
        {"filename": "b.sh", "supported_platforms": ["darwin"], "args": ["max=80"], "env": ["API_KEY=abc"]},
        {"filename": "../outside.sh"},
        {"filename": "missing.ps1"},
    ]
    files = {
        "index.json": json.dumps(index),
        "scripts/a.ps1": "param([int] $days, $Site, [string[]] $Kinds, [switch] $Deep, $Path)",
        "scripts/b.sh": 'for each in "$@"; do :; done',
    }
    found = convert(tmp_path, files)
    scan = found["a.ps1"].definition
    assert (scan["title"], scan["timeout"], scan["role"]) == ("Scan", 600, "user")
    assert [each.get("default") for each in scan["parameters"]] == [60, None, ["a", "b"], True, "C:\\"]
    assert scan["parameters"][1]["required"]
    assert "'-Gone'" in found["a.ps1"].advice["attention"][0]
    assert found["b.sh"].definition["platform"] == "macos"
    assert shape(found["b.sh"]) == [
        {"name": "argument_1", "default": "max=80", "position": 1},
        {"name": "API_KEY", "required": True, "secret": True},
    ]
    assert "index's folder" in found["index.json"].problem
    assert "no such file" in found["missing.ps1"].problem


def test_a_fleet_file_brings_only_its_scripts(tmp_path):
    files = {
        "teams/t.yml": "controls:\n  scripts:\n    - path: ../lib/macos/a.sh\n    - paths: ../lib/{linux,x}/**/*.sh\n",
        "lib/macos/a.sh": "echo $FLEET_SECRET_KEY",
        "lib/macos/unlisted.sh": "true",
        "lib/linux/scripts/b.sh": "true",
    }
    found = convert(tmp_path, files, "teams/t.yml")
    assert {name: each.definition["platform"] for name, each in found.items()} == {
        "a.sh": "macos",
        "b.sh": "linux",
    }
    assert "FLEET_SECRET_KEY" in found["a.sh"].advice["attention"][0]


@pytest.mark.posix
def test_a_link_cannot_bring_in_a_file_from_elsewhere(tmp_path):
    write(tmp_path, {"private": "key", "in/a.sh": "sw_vers"})
    (tmp_path / "in/b.sh").symlink_to(tmp_path / "private")
    assert "outside the folder" in convert(tmp_path, {}, "in")["b.sh"].problem


def test_names_that_mean_a_secret():
    assert all(
        map(is_secret, ["adminPassword", "API_KEY", "ApiKeyHudu", "pass", "ClientSecret", "VendorKey"])
    )
    assert not any(
        map(is_secret, ["PassThru", "bypass", "PasswordLength", "RegistryKey", "keyword", "TokenUrl"])
    )


@given(
    st.sets(
        st.tuples(st.sampled_from(["a", "A", "b"]), st.text("aA_ -é文", min_size=1, max_size=120)), max_size=8
    )
)
def test_every_file_gets_a_valid_suffix_of_its_own(tmp_path_factory, names):
    root = tmp_path_factory.getbasetemp()
    candidates = [
        Candidate(root / folder / f"{name[:60]}.sh", name=name, platforms=(Platform.LINUX,))
        for folder, name in {(folder, name[:60]) for folder, name in names}
    ]
    chosen = naming.suffixes(candidates, "")
    assert len(set(chosen)) == len(candidates)
    for suffix in chosen:
        parse_definition({"platform": "linux", "suffix": suffix, "source": "true"})


@needs.pwsh
def test_an_index_binds_its_arguments_as_powershell_would(tmp_path):
    cases = {
        "short": ("$Kbs, [Alias('Where')] $Path", ["-Kb 5", "-Where x"], {"Kbs": "5", "Path": "x"}),
        "ambiguous": ("$Keep, $Kind", ["-K", "5"], {}),
        "switch": ("[switch] $All, $First, $Second", ["b", "-First a"], {"First": "a", "Second": "b"}),
        "gap": ("$Host, $Path", ["a", "b"], {"Path": "b"}),
        "ordered": ("$Keep, [Parameter(Position = 0)] $Remove", ["a"], {}),
        "off": ("[bool] $Wipe, $Path", ["-Wipe", "$false"], {"Wipe": False}),
    }
    files = {f"{name}.ps1": f"param({block})" for name, (block, _, _) in cases.items()}
    index = [{"filename": f"{name}.ps1", "args": given} for name, (_, given, _) in cases.items()]
    found = convert(tmp_path, files | {"index.json": json.dumps(index)})
    for name, (_, _, defaults) in cases.items():
        parameters = shape(found[f"{name}.ps1"])
        assert {each["name"]: each["default"] for each in parameters if "default" in each} == defaults, name
    assert "fits no parameter" in found["ordered.ps1"].advice["attention"][0]


def test_a_placeholder_needs_attention_unless_a_message_only_names_it(tmp_path):
    source = 'echo "Pass {{client.name}} to it."\nsite="{{site.name}}"\n{{Logging}}\n'
    [found] = convert(tmp_path, {"linux-a.sh": source}).values()
    assert [note.split(" ")[1:3] for note in found.advice["attention"]] == [
        ["3:", "'{{Logging}}'"],
        ["2:", "'{{site.name}}'"],
    ]


def test_a_jamf_script_with_nounset_gets_empty_words(tmp_path):
    [found] = convert(tmp_path, {"a.sh": 'set -eu\nsite="$4"\ndays=${5:-7}'}).values()
    assert [each["default"] for each in shape(found)] == ["", "7"]


@needs.pwsh
def test_what_is_not_known_to_read_is_never_suggested_as_read_only(tmp_path):
    found = convert(tmp_path, CHANGING | {"up.sh": "uptime"}, given=[Platform.LINUX])
    assert found["up.sh"].advice["suggested_risk"] == "read_only"
    for name, source in CHANGING.items():
        assert found[name].advice["suggested_risk"] != "read_only"
        assert source in found[name].advice["risk_evidence"][0]
