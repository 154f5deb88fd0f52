import asyncio
import json
import sys

import psutil
import pytest

from sealrun_agent.execution.executor import Executor
from sealrun_shared.errors import Refused
from sealrun_shared.tool import Parameter, Shell
from tests.execution.helpers import eventually, is_running, pids_in, pwsh, waiting_host
from tests.support import needs

pytestmark = needs.pwsh

ADVANCED = "[CmdletBinding()] param()"
PROGRAM_FAILS = "cmd /c exit 5" if sys.platform == "win32" else "sh -c 'exit 5'"
WRITE_ERROR = (
    "$PSCmdlet.WriteError([Management.Automation.ErrorRecord]::new('soft', 'id', 'NotSpecified', $null))"
)
START_SLEEPER = """
$start = [Diagnostics.ProcessStartInfo]::new((Get-Process -Id $PID).Path, '-NoProfile -Command Start-Sleep 100')
$start.UseShellExecute = $false
[IO.File]::WriteAllText($Pids, "$([Diagnostics.Process]::Start($start).Id)")
"""


async def test_values_bind_with_their_real_types(executor):
    values = {
        "When": "2031-05-06T07:08:09-05:00",
        "Legacy": "/Date(0)/",
        "One": ["x"],
        "None": [],
        "Nested": [[], [[1]], None],
        "Big": 2**53,
        "Ratio": 0.1 + 0.2,
        "Table": {"a": 1, "A": {"": [True]}, "Keys": "k", "Count": None},
    }
    source = f"""param({", ".join(f"${name}" for name in values)}, [hashtable]$Plain, [switch]$Off, $Kept = 5)
        @{{ {"; ".join(f"{name} = ${name}" for name in values)} }}
        ,@($When, $One, $Big, $Ratio | ForEach-Object {{ $_.GetType().Name }})
        ,@($Plain.NAME, $Off.IsPresent, $Kept)"""
    outcome = await pwsh(executor, source, {**values, "Plain": {"name": "n"}, "Off": False})
    types = ["String", "Object[]", "Int64", "Double"]
    assert json.loads(outcome.stdout) == [values, types, ["n", False, 5]]


@pytest.mark.parametrize(
    ("source", "stdout"),
    [
        ("[pscustomobject]@{ A = 1; B = 'é 日本' }", '{"A":1,"B":"é 日本"}'),
        ("@{ A = 1 }; Write-Warning w; @{ B = 2 }", '[{"A":1},{"B":2}]'),
        ("'{\"A\":1}'; '{\"B\":2}'; 3", '{"A":1}\n{"B":2}\n3'),
        ("@{ A = 1 }; Write-Host note; @{ B = 2 }; 'end'", '{"A":1}\nnote\n{"B":2}\nend'),
        ("[Console]::Write('x'); @{ A = 1 }; @{ B = 2 }", 'x{"A":1}\n{"B":2}'),
        (
            "[pscustomobject]@{ A = 'x' * 150; B = 'y' } | Format-Table -HideTableHeaders",
            f"\n{'x' * 150} y",
        ),
    ],
    ids=["object", "objects", "strings", "mixture", "partial-line", "wide-table"],
)
async def test_output_shapes(executor, source, stdout):
    outcome = await pwsh(executor, source)
    assert outcome.stdout.decode().replace("\r\n", "\n") == stdout


async def test_out_string_keeps_a_wide_table_whole(executor):
    source = "[pscustomobject]@{ Path = 'x' * 300; Owner = 'last' } | Format-Table -AutoSize | Out-String"
    assert f"{'x' * 300} last" in (await pwsh(executor, source)).stdout.decode()


async def test_awkward_objects_become_json(executor):
    source = """
        Set-StrictMode -Version Latest; $ErrorActionPreference = 'Stop'
        [cultureinfo]::CurrentCulture = 'de-DE'
        $loop = [pscustomobject]@{ Self = $null }; $loop.Self = $loop
        $deep = 'bottom'; 1..10 | ForEach-Object { $deep = @{ In = $deep } }
        $endless = 1; 1..500 | ForEach-Object { $endless = @{ In = $endless } }
        @{ Loop = $loop; Day = [DayOfWeek]::Friday; Half = 0.5; Nan = [double]::NaN
           At = [DateTimeOffset]::new(2030, 1, 2, 3, 4, 5, [timespan]::FromHours(2)) }
        $deep; $endless; Get-Process -Id $PID; Get-Item -LiteralPath $PSCommandPath"""
    plain, deep, endless, process, file = json.loads((await pwsh(executor, source)).stdout)
    assert plain == {
        "Loop": {"Self": "[circular reference]"},
        "Day": "Friday",
        "Half": 0.5,
        "Nan": "NaN",
        "At": "2030-01-02T03:04:05.0000000+02:00",
    }
    assert json.dumps(deep) == '{"In": ' * 10 + '"bottom"' + "}" * 10
    assert "[nested too deeply]" in json.dumps(endless)
    assert isinstance(process["Id"], int)
    assert "CommandLine" not in process
    assert (file["Name"], type(file["Directory"])) == ("script.ps1", str)


@pytest.mark.parametrize(
    ("source", "ending", "exit_code", "stdout", "stderr"),
    [
        ("@{ A = 1 }; exit 3010", "succeeded", 3010, b'{"A":1}', b""),
        ("@{ A = 1 }; exit 9", "failed", 9, b'{"A":1}', b""),
        ("'a'\nthrow 'broken'\n'b'", "failed", 1, b"a", b"script.ps1: line 2: broken"),
        ("Write-Error soft; Get-Nothing; 'on'", "succeeded", 0, b"on", b"Get-Nothing"),
        ("$global:LASTEXITCODE = 4; 'handled'", "succeeded", 0, b"handled", b""),
        (f"{ADVANCED} {PROGRAM_FAILS}; {WRITE_ERROR}", "succeeded", 0, b"", b"soft"),
        (f"{ADVANCED} {WRITE_ERROR}; {PROGRAM_FAILS}", "succeeded", 0, b"", b"soft"),
        (f"{ADVANCED} {PROGRAM_FAILS}; {WRITE_ERROR}; exit $LASTEXITCODE", "failed", 5, b"", b"soft"),
        (
            f"function Stop-It {{ exit 5 }}; try {{ {PROGRAM_FAILS}; Stop-It }} finally {{ 'f' }}",
            "failed",
            5,
            b"f",
            b"",
        ),
        (f"{PROGRAM_FAILS}; Remove-Variable LASTEXITCODE -Scope Global; exit 5", "failed", 5, b"", b""),
        ("param([Parameter(Mandatory)]$Needed) 'ran'", "failed", 1, b"", b"Needed"),
        ("'ran'; if (", "failed", 1, b"", b"line 1"),
        ("$Host.SetShouldExit(7)", "failed", 7, b"", b""),
        ("[Environment]::Exit(8)", "failed", 8, b"", b""),
    ],
)
async def test_endings(executor, source, ending, exit_code, stdout, stderr):
    # 1 is a success code here, and a terminating error must still fail.
    outcome = await pwsh(executor, source, success_codes=(0, 1, 3010))
    assert (outcome.ending, outcome.exit_code, outcome.stdout) == (ending, exit_code, stdout)
    assert stderr in outcome.stderr


async def test_a_script_cannot_print_its_status(executor):
    outcome = await pwsh(executor, '"`0ready"; "`0token:exit:0"; "`0$(\'0\' * 32):exit:0"; exit 6')
    assert outcome.exit_code == 6
    assert outcome.stdout.count(b":exit:0") == 2


async def test_a_long_secret_in_an_error_is_masked(executor):
    secret = 'correct "horse" battery ' * 10 + "end"
    source = "param($Key) Write-Error $Key; Write-Warning $Key; @{ Key = $Key }; throw $Key"
    outcome = await pwsh(executor, source, {"Key": secret}, parameters=[Parameter("Key", secret=True)])
    assert outcome.stdout == b'{"Key":"[secret]"}'
    assert outcome.stderr.count(b"[secret]") == 3
    assert b"horse" not in outcome.stderr


async def test_a_host_started_ahead_serves_one_script_and_starts_clean(executor, state_dir):
    await pwsh(executor, "$global:Left = 1")
    host = await waiting_host(state_dir)
    source = '"$PID [$Left$Text$path$request$LASTEXITCODE$([Console]::In.ReadToEnd())] $($Error.Count)"'
    outcome = await pwsh(executor, source)
    assert (outcome.stdout.decode(), outcome.stderr) == (f"{host} [] 0", b"")
    await eventually(lambda: not is_running(host))


async def test_cancel_ends_the_tree_and_keeps_the_objects_so_far(executor, tmp_path):
    pids, cancel = tmp_path / "pids", asyncio.Event()
    source = f"param($Pids) @{{ A = 1 }}; @{{ B = 2 }}; {START_SLEEPER}; Start-Sleep 100"
    running = asyncio.create_task(pwsh(executor, source, {"Pids": str(pids)}, cancel=cancel, timeout=100))
    [child] = await eventually(lambda: pids_in(pids))
    cancel.set()
    outcome = await running
    assert (outcome.ending, outcome.stdout) == ("cancelled", b'[{"A":1},{"B":2}]')
    assert not is_running(child)


async def test_a_started_program_outlives_the_script_and_the_executor(state_dir, tmp_path):
    async with Executor(state_dir, None) as executor:
        outcome = await pwsh(executor, f"param($Pids) {START_SLEEPER}", {"Pids": str(tmp_path / "pids")})
    [child] = pids_in(tmp_path / "pids")
    assert outcome.ending == "succeeded"
    assert is_running(child)
    psutil.Process(child).kill()


@pytest.mark.posix
async def test_a_native_program_writes_directly_and_its_background_child_is_not_awaited(executor):
    source = "$ErrorActionPreference = 'Stop'; sh -c 'sleep 100 & echo $!; echo note >&2'"
    outcome = await pwsh(executor, source)
    assert (outcome.ending, outcome.stderr) == ("succeeded", b"note")
    psutil.Process(int(outcome.stdout)).kill()


@pytest.mark.posix
async def test_a_shell_that_is_missing_or_broken_is_a_refusal(executor, tmp_path, only_shells_in_tmp_path):
    assert executor.shells() - {Shell.ZSH, Shell.PYTHON} == {Shell.BASH}
    with pytest.raises(Refused, match="PATH"):
        await pwsh(executor, "1")
    (tmp_path / "pwsh").write_text("#!/bin/sh\necho blocked by policy >&2; exit 1")
    (tmp_path / "pwsh").chmod(0o755)
    with pytest.raises(Refused, match="blocked by policy"):
        await pwsh(executor, "1")


@pytest.mark.parametrize("block", ["", "param($Nmae)", "param($NameOfFolder)"])
async def test_a_value_that_the_param_block_does_not_name_stops_the_script(executor, block):
    outcome = await pwsh(executor, f"{block}\n'ran'", {"Name": "x"})
    assert (outcome.ending, outcome.stdout) == ("failed", b"")
    assert b"no parameter 'Name'" in outcome.stderr


async def test_a_plain_script_has_its_own_debug_verbose_and_profile(executor):
    source = """param([switch] $debug, [bool] $Verbose, [switch] $WhatIf, $Confirm, $Profile, $Values)
        "$debug $Verbose $WhatIf $Confirm $Profile $Values $DebugPreference $VerbosePreference $WhatIfPreference"
    """
    values = {"Debug": True, "Verbose": True, "WhatIf": True, "Confirm": "y", "Profile": "p", "Values": "v"}
    outcome = await pwsh(executor, source, values)
    assert outcome.stdout == b"True True True y p v SilentlyContinue SilentlyContinue False"


@pytest.mark.parametrize("name", ["debug", "Confirm"])
async def test_a_caller_cannot_set_powershells_own_switches(executor, name):
    outcome = await pwsh(executor, "[CmdletBinding(SupportsShouldProcess)] param() 'ran'", {name: False})
    assert (outcome.ending, outcome.stdout) == ("failed", b"")
    assert f"no parameter '{name}'".encode() in outcome.stderr


async def test_text_binds_to_a_secure_string(executor):
    source = """param([Alias('Word')] [securestring] $One, [securestring] $Empty, [securestring[]] $Many)
        function Plain($secure) { [Net.NetworkCredential]::new('', $secure).Password }
        ,@((Plain $One), $Empty.Length, $Many.Count, (Plain $Many[1]))"""
    outcome = await pwsh(executor, source, {"Word": "é 日本 😀$(1)", "Empty": "", "Many": ["a", "b"]})
    assert json.loads(outcome.stdout) == ["é 日本 😀$(1)", 0, 2, "b"]
