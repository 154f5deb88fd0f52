"""Things that admins' scripts do, each of which must come out of a run as it does at a prompt."""

# For Bash and zsh alike. `{shell}` in a #! line stands for the shell's name.
UNIX = {
    "logger": 'exec > >(tee "$0.log") 2>&1\necho one; echo two >&2; exit 4',
    "slow-logger": "exec > >(sleep 0.3; cat) 2> >(sleep 0.4; cat >&2)\necho out; echo err >&2",
    "buffering-logger": "exec > >(sort | sed 's/^/> /')\necho b; echo a",
    "line-logger": 'exec > >(while read -r line; do sleep 0.05; echo "at: $line"; done)\nseq 6',
    "two-loggers": "exec > >(sleep 0.1; tr a b); exec > >(sleep 0.1; cat)\necho aaa",
    "long-log": "exec > >(sleep 0.1; cat)\nseq 30000",
    "fifo-logger": 'd=$(mktemp -d); mkfifo "$d/p"\n(sleep 0.2; cat; rm -r "$d") <"$d/p" &\nexec >"$d/p"; echo in',
    "restored-output": "exec 3>&1 >/dev/null; echo hidden; exec >&3; echo shown",
    "line-e": '#!/bin/{shell} -e\ncd /no/such/folder\necho "cleaning $PWD"',
    "line-eu": '#!/bin/{shell} -eu\necho first; echo "$missing"\necho second',
    "line-pipefail": "#!/usr/bin/env -S {shell} -eo pipefail\nfalse | cat\necho on",
    "line-C": '#!/bin/{shell} -C\necho lost >"$0.twice"; echo again >"$0.twice" || echo kept; rm "$0.twice"',
    "line-f": "#!/bin/{shell} -f\necho /et[c]",
    "line-dash": "#!/bin/{shell} -\nfalse; echo on",
    "line-e-undone": "#!/bin/{shell} -e\nset +e; false; echo on",
    "options": "#!/bin/{shell} -u\nset -o | grep -E '(errexit|unset|xtrace|glob|pipefail) '",
    "tput": 'set -e; echo "$(tput bold)$(tput setaf 1)Report$(tput sgr0)$(tput sc) $(tput cols)"; clear',
    "not-a-terminal": "[ -t 0 ] || [ -t 1 ] || echo none; read -r answer || echo $?",
    "exit-trap": "trap 'echo \"bye $?\"' EXIT; (exit 3)",
    "err-trap": "trap 'echo failed at $LINENO' ERR\nfalse\necho on",
    "signal-trap": "trap 'echo term; exit 7' TERM; kill $$; sleep 1",
    "broken-pipe": "set -o pipefail; yes | head -1; echo $?",
    "first-status": 'echo "$? $# [$*] $OPTIND $SECONDS $SHLVL"',
    "exec": "exec sh -c 'echo replaced; exit 9'",
    "large-code": "exit 300",
    "not-found": "no_such_program; echo $?; /etc/passwd",
    "syntax-error": "echo before\nif then fi (",
    "jobs": "(exit 5) & wait $!; echo $?; sleep 0.05 & wait",
    "here-documents": "cat <<END\n\t$((6 * 7)) é\nEND\ncat <<<word",
    "text": 'word=Größe; echo ${#word} "${word:2:2}"; printf "%5s|\\n" é',
    "own-file": 'head -1 "$0"; basename "$0"; [ -d "$(dirname "$0")" ] && echo folder',
    "places": 'pwd; umask; cd /; cd - >/dev/null; echo "$PWD $USER"',
    "devices": "echo out >/dev/stdout; echo err >/dev/stderr; cat /dev/stdin",
    "child-shell": "bash -c 'echo ${BASH_ENV-none} $-'; {shell} -c 'echo inner'",
    "own-names": '_value=1 _name=2; _read() { echo mine; }; _read; echo "$_value$_name${_options-}${_kind-}"',
}
BASH = {
    "main-guard": '[[ ${BASH_SOURCE[0]} == "$0" ]] && echo main; return 2>/dev/null; echo "$? ${#FUNCNAME[@]}"',
    "line-E": "#!/bin/bash -eE\ntrap 'echo trapped' ERR; f() { false; }; f",
    "line-x": "#!/bin/bash -x\necho traced",
    "line-v": "#!/bin/bash -v\necho shown",
    "flags": "echo $-; shopt -p extglob nullglob; trap -p",
    "arrays": 'a=(x "y z"); false | true; echo "${PIPESTATUS[*]} ${a[1]} ${#a[@]}"',
}
ZSH = {
    "multios": 'exec >&1 >"$0.log"; print both',
    "arrays": "a=(x 'y z'); s='a b'; print $a[1] $#a ${(j:,:)a} ${#${=s}}; false | true; print $pipestatus",
    "no-match": "print /no/such/*; print on",
    "autoload": "autoload -Uz is-at-least colors; is-at-least 5.0 && print new; colors; print $fg[red]red",
    "exit-hook": "zshexit() { print bye }; { false } always { print always }",
}

# Starting PowerShell is slow, so those that leave a script running share one.
POWERSHELL_STATEMENTS = r"""
[CmdletBinding()] param([string] $Name = 'default', [switch] $Force)
"start: $? [$LASTEXITCODE] $($Error.Count) $($PSBoundParameters.Count) $Name $Force"

$problems = 0
function Test-Disk { $global:problems++; $script:problems++; $problems++ }
Test-Disk
"scopes: $problems $global:problems $script:problems $global:Name"
$global:state = 'old'; $state = 'new'; "one variable: $global:state"
try { Get-Variable -Scope 1 -ErrorAction Stop | Out-Null; 'has a parent' } catch { 'no parent scope' }

$module = New-Module { function Get-Seen { "module sees: $problems $ErrorActionPreference $(Get-Own)" } }
function Get-Own { 'own function' }
$ErrorActionPreference = 'Stop'; Get-Seen; $ErrorActionPreference = 'Continue'
"closure: $(& { Get-Own }.GetNewClosure())"
$null = Register-EngineEvent Tick -Action { $global:problems = 10 }; $null = New-Event Tick
"event: $problems"

"dot-sourced: $($MyInvocation.InvocationName -eq '.') $($MyInvocation.InvocationName -eq $PSCommandPath)"
"own file: $($MyInvocation.MyCommand.Name) $($MyInvocation.MyCommand.Path -eq $PSCommandPath)"
"own folder: $((Split-Path $PSCommandPath) -eq $PSScriptRoot) $($MyInvocation.MyCommand.Definition -eq $PSCommandPath)"
"caller: [$($MyInvocation.ScriptName)] [$($MyInvocation.PSCommandPath)] [$($MyInvocation.Line)]"
"place: $($PWD.Path -eq $HOME) $([Environment]::CurrentDirectory -eq $HOME) $($Host.Name)"

$item = $out = $text = $json = $line = $call = $record = $stream = 'mine'
"names: $item $out $text $json $line $call $record $stream"
class Disk { [int] $Size = 5; [string] ToString() { return "disk of $($this.Size)" } }
enum Level { Low; High }
"types: $([Disk]::new()) $([Level]1)"
1; 2.5; $true; $null; ''; [Level]::High; 'é 日本'; @('a', 'b')

Write-Host 'no ' -NoNewline; Write-Host 'break'; Write-Host red -ForegroundColor Red; Write-Host a b -Separator ','
Write-Information hidden; Write-Information shown -InformationAction Continue
Write-Verbose hidden; Write-Debug hidden; Write-Progress -Activity hidden
[Console]::WriteLine('console'); $Host.UI.WriteLine('host'); 'to host' | Out-Host; 'to default' | Out-Default
"captured: $(Write-Host inner 6>&1) $(Write-Warning careful 3>&1) $((Write-Error soft 2>&1).GetType().Name)"
Remove-Item $PSCommandPath -WhatIf:$false -Confirm:$false -Filter nothing -ErrorAction Ignore
@{ a = 1 } | ConvertTo-Json; [pscustomobject]@{ a = 1; b = 'x' } | ConvertTo-Csv
([pscustomobject]@{ Disk = 'sda'; Free = 5 } | Format-Table | Out-String).Trim()
([pscustomobject]@{ Disk = 'sda'; Free = 5 } | Format-List | Out-String -Width 40).Trim()
[pscustomobject]@{ Disk = 'sdb'; Free = 6 } | Format-Table
'between'
[pscustomobject]@{ Disk = 'sdc'; Free = 7 } | Format-List

sh -c 'echo native; exit 3'; "native: $? $LASTEXITCODE"
'piped é' | cat; "merged: $(sh -c 'echo err >&2' 2>&1)"; sh -c 'echo both >&2' 2>&1
Get-Item /no/such/file; "after an error: $? $($Error[0].CategoryInfo.Category)"
Get-Nothing; 1 / 0; 'goes on'
try { Read-Host 'Who' } catch { 'no prompt' }
& { trap { "trapped: $_"; continue }; throw 'inner'; 'resumed' }
1..5 | Select-Object -First 2

$log = [IO.Path]::GetTempFileName()
$null = Start-Transcript -Path $log
'line 1'; Write-Host 'line 2'; 3000; [pscustomobject]@{ Kind = 'line 4' } | Format-List
Write-Error 'line 5'
$null = Stop-Transcript
'line 6'
$kept = Get-Content $log; Remove-Item $log
'line 1', 'line 2', '^3000$', 'line 4', '^Write-Error.*line 5', 'line 6' |
    ForEach-Object { "logged $_ $([bool]($kept -match $_))" }

Set-StrictMode -Version Latest
try { $undefined } catch { 'strict' }
function Write-Output { 'shadowed' }; Write-Output plain
if ($problems) { exit $problems }
"""
POWERSHELL = {
    "statements": POWERSHELL_STATEMENTS,
    "stop": "$ErrorActionPreference = 'Stop'; 'a'; try { Get-Item /no/such/file } finally { 'f' }; 'b'",
    "trap": "trap { 'trapped'; exit 6 }; throw 'x'",
    "return": "$LASTEXITCODE = 4; Write-Error soft; 'a'; return; 'b'",
    "break": "'a'; sh -c 'exit 2'; break; 'b'",
    "blocks": "begin { 'begin' } process { 'process' } end { 1 | ForEach-Object { exit 8 }; 'on' }",
    "inner-exit": "$f = \"$PSCommandPath.ps1\"; 'exit 3' >$f; & $f; Remove-Item $f; Write-Error soft; $LASTEXITCODE",
    "clean-slate": "Remove-Variable * -ea 0; Clear-Host; sh -c 'exit 4'; Write-Error soft; 'on'",
    "early-transcript": """begin { $null = Start-Transcript "$PSCommandPath.log"; Write-Host early }
        end { $null = Stop-Transcript; (Get-Content "$PSCommandPath.log") -ceq 'early' }""",
    "bare-host": "Remove-Variable * -ea 0; Set-StrictMode -Version 2; $Host.SetShouldExit(3); 'on'",
    "requires": "#Requires -Version 99\n'ran'",
}
