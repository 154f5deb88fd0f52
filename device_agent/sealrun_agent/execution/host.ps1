# Waits for one request on standard input, runs script.ps1 from this folder with it, and reports the end.
# Everything here must work in Windows PowerShell 5.1 and in PowerShell 7.

# State lives in classes, where a script's variables, functions and preferences cannot get in its way.
class SealrunRequest {
    [string[]] $Fields
    [int] $Next = 2

    [object] ReadValue() {
        $field = $this.Fields[$this.Next++]
        $kind = $field.Substring(0, 1)
        $content = $field.Substring(1)
        if ($kind -eq 's') { return $content }
        if ($kind -eq 'i') { return [int]$content }
        if ($kind -eq 'l') { return [long]$content }
        if ($kind -eq 'd') { return [BitConverter]::Int64BitsToDouble([long]$content) }
        if ($kind -eq 'n') { return $null }
        if ($kind -eq 'o') { return $this.ReadTable([int]$content) }
        if ($kind -ne 'a') { return $kind -eq 't' }
        $items = [object[]]::new([int]$content)
        for ($index = 0; $index -lt $items.Length; $index++) { $items[$index] = $this.ReadValue() }
        return $items
    }

    [object] ReadTable([int] $count) {
        $table = @{}
        for (; $count -gt 0; $count--) {
            $key = $this.Fields[$this.Next++]
            # Keys ignore case, as in any hashtable, unless that would merge two of them.
            if ($table.ContainsKey($key)) {
                $table = [hashtable]::new($table, [Collections.IEqualityComparer][StringComparer]::Ordinal)
            }
            $table.Add($key, $this.ReadValue())
        }
        return $table
    }
}

class SealrunJson {
    static [regex] $NeedsEscape = [regex]::new('["\\\x00-\x1f]')
    static [cultureinfo] $Invariant = [cultureinfo]::InvariantCulture
    static [int] $Deepest = 32
    # Types that say more as their text than as their properties.
    static [string[]] $TextTypes = @(
        'System.Version', 'System.Uri', 'System.Text.StringBuilder', 'System.RuntimeType',
        'System.Net.IPAddress', 'System.Net.NetworkInformation.PhysicalAddress', 'System.Guid',
        'System.TimeSpan', 'System.DBNull', 'System.Security.SecureString', 'System.Numerics.BigInteger',
        'System.Management.Automation.SemanticVersion', 'System.Management.Automation.ScriptBlock',
        'System.Management.Automation.PathInfo', 'System.Management.Automation.ErrorRecord',
        'System.Management.Automation.SwitchParameter', 'Microsoft.PowerShell.Commands.MatchInfo')
    static [string[]] $Plumbing = @('CimClass', 'CimInstanceProperties', 'CimSystemProperties')
    # On Windows a command line costs a WMI query for each process, and the other two are long lists.
    static [string[]] $SlowInProcess = @('CommandLine', 'Modules', 'Threads')

    [Text.StringBuilder] $Builder = [Text.StringBuilder]::new()
    [Collections.Generic.List[object]] $Ancestors = [Collections.Generic.List[object]]::new()

    static [string] Quote([string] $text) {
        if ([SealrunJson]::NeedsEscape.IsMatch($text)) {
            $text = $text.Replace('\', '\\').Replace('"', '\"').Replace("`n", '\n').Replace("`r", '\r')
            $text = $text.Replace("`t", '\t').Replace("`b", '\b').Replace("`f", '\f')
            while (($control = [regex]::Match($text, '[\x00-\x1f]')).Success) {
                $text = $text.Replace($control.Value, ('\u{0:x4}' -f [int]$control.Value[0]))
            }
        }
        return '"' + $text + '"'
    }

    # The text of a value that has no parts, or else null.
    static [object] Scalar([object] $value) {
        if ($value -is [string]) { return $value }
        if ($value -is [datetime] -or $value -is [DateTimeOffset]) { return $value.ToString('o') }
        if ($value -is [double] -or $value -is [single]) { return $value.ToString('R', [SealrunJson]::Invariant) }
        $type = [SealrunJson]::TypeOf($value)
        if ($type.IsPrimitive -or $type.IsEnum -or $value -is [decimal]) { return [string]$value }
        if ([Array]::IndexOf([SealrunJson]::TextTypes, $type.FullName) -ge 0) { return [string]$value }
        if ($value -is [Xml.XmlNode]) { return $value.get_OuterXml() }
        return $null
    }

    static [type] TypeOf([object] $value) { return $value.psobject.BaseObject.GetType() }

    # Data that a script built is written in full. A .NET object shows its own properties, and the .NET
    # objects in those only as text, since a file or process leads on to half of the machine.
    [void] Write([object] $value, [bool] $insideDotNet) {
        $json = $this.Builder
        if ($null -eq $value -or $value -is [DBNull]) { $json.Append('null'); return }
        if ($value -is [string]) { $json.Append([SealrunJson]::Quote($value)); return }
        if ($value -is [int] -or $value -is [long]) { $json.Append([string]$value); return }
        if ($value -is [bool] -or $value -is [switch]) { $json.Append(([string]$value).ToLowerInvariant()); return }
        $scalar = [SealrunJson]::Scalar($value)
        $type = [SealrunJson]::TypeOf($value)
        if ($null -ne $scalar) {
            $isNumber = ($type.IsPrimitive -and $value -isnot [char]) -or $value -is [decimal] -or $value -is [bigint]
            # JSON has no NaN or infinity.
            if (-not ($isNumber -and [char]::IsDigit($scalar[-1]))) { $scalar = [SealrunJson]::Quote($scalar) }
            $json.Append([string]$scalar)
            return
        }
        $isCustom = $value -is [Management.Automation.PSCustomObject]
        $isData = $isCustom -or $type.Assembly.IsDynamic -or $value -is [Collections.IDictionary] -or
            $value -is [Collections.IList] -or $value -is [Collections.DictionaryEntry]
        if ($insideDotNet -and -not $isData) { $json.Append([SealrunJson]::Quote($value.ToString())); return }
        if ($this.Ancestors.Count -ge [SealrunJson]::Deepest) { $json.Append('"[nested too deeply]"'); return }
        foreach ($ancestor in $this.Ancestors) {
            if ([object]::ReferenceEquals($ancestor, $value)) { $json.Append('"[circular reference]"'); return }
        }
        $this.Ancestors.Add($value)
        $separator = ''
        if ($value -is [Collections.IDictionary]) {
            $json.Append('{')
            foreach ($entry in $value.GetEnumerator()) {
                $json.Append($separator + [SealrunJson]::Quote([string]$entry.Key) + ':')
                $this.Write($entry.Value, $insideDotNet)
                $separator = ','
            }
            $json.Append('}')
        } elseif ($value -is [Collections.IEnumerable]) {
            $json.Append('[')
            foreach ($item in $value) {
                $json.Append($separator)
                $this.Write($item, $insideDotNet)
                $separator = ','
            }
            $json.Append(']')
        } else {
            $json.Append('{')
            foreach ($property in $value.psobject.Properties) {
                if (-not $isData -and $property.Name -in [SealrunJson]::Plumbing) { continue }
                if ($value -is [Diagnostics.Process] -and $property.Name -in [SealrunJson]::SlowInProcess) { continue }
                $json.Append($separator + [SealrunJson]::Quote($property.Name) + ':')
                # A property that cannot be read, such as a live process's exit code, comes back as null.
                $this.Write($property.Value, $insideDotNet -or -not $isData)
                $separator = ','
            }
            $json.Append('}')
        }
        $this.Ancestors.RemoveAt($this.Ancestors.Count - 1)
    }
}

# `exit` and a program both set $LASTEXITCODE, but only `exit` does so once the script has left the call stack.
class SealrunCodeWatch : Management.Automation.ValidateArgumentsAttribute {
    static [object] $SetInsideScript

    [void] Validate([object] $code, [Management.Automation.EngineIntrinsics] $engine) {
        [SealrunCodeWatch]::SetInsideScript = $null
        if (-not $code) { return }
        foreach ($frame in [runspace]::DefaultRunspace.Debugger.GetCallStack()) {
            if ($frame.ScriptName -eq [SealrunHost]::ScriptPath) { [SealrunCodeWatch]::SetInsideScript = $code }
        }
    }
}

class SealrunHost {
    static [Text.Encoding] $Utf8 = [Text.UTF8Encoding]::new($false)
    static [IO.Stream] $Stdout = [Console]::OpenStandardOutput()
    static [IO.Stream] $Stderr = [Console]::OpenStandardError()
    static [bool] $PadsTables = $global:PSVersionTable.PSVersion.Major -lt 6
    static [string] $Signal
    static [string] $ScriptPath
    static [object] $Values
    static [object[]] $Positional
    static [object] $Formatter
    static [object] $ExitCode
    static [bool] $OwnScope
    static [bool] $Failed
    static [bool] $MayTranscribe
    static [bool] $MayRemoveVariables
    static [bool] $HasCalledCommand
    static [powershell] $Pipeline

    static [void] WriteLine([IO.Stream] $stream, [string] $line) {
        $bytes = [SealrunHost]::Utf8.GetBytes($line + "`n")
        $stream.Write($bytes, 0, $bytes.Length)
    }

    static [void] Print([IO.Stream] $stream, [string] $line) {
        [SealrunHost]::WriteLine($stream, $line)
        if ([SealrunHost]::MayTranscribe) { [SealrunHost]::Transcribe($line) }
    }

    # A transcript takes what the real Out-Default shows, which with this switch goes nowhere else.
    static [void] Transcribe([object] $item) {
        $null = Microsoft.PowerShell.Core\Out-Default -InputObject $item -Transcript
    }

    # PowerShell's own rendering wraps lines, which would split a secret and so keep it from being masked.
    static [void] WriteError([Management.Automation.ErrorRecord] $record) {
        $place = ''
        $call = $record.InvocationInfo
        if ($null -ne $call -and $call.ScriptName -and -not $call.ScriptName.EndsWith('host.ps1')) {
            $place = [IO.Path]::GetFileName($call.ScriptName) + ': line ' + $call.ScriptLineNumber + ': '
        }
        if ($record.CategoryInfo.Activity -match '^\w+-\w+$') { $place += $record.CategoryInfo.Activity + ': ' }
        [SealrunHost]::WriteLine([SealrunHost]::Stderr, $place + $record.ToString())
    }

    # Each item is written as it arrives, so an exit or a timeout loses nothing.
    static [void] Emit([object] $item) {
        if ($null -eq $item) { return }
        $out = [SealrunHost]::Stdout
        if ($item -is [string]) {
            # Windows PowerShell pads a table's lines to the full width that Out-String was given.
            if ([SealrunHost]::PadsTables) { $item = $item -replace '(?m)(?<! ) {256,}(?=\r?$)' }
            [SealrunHost]::Print($out, $item)
        } elseif ($item -is [Management.Automation.ErrorRecord]) {
            # A program's standard error arrives here only if the script merged it into its output.
            if ($item.FullyQualifiedErrorId -like 'NativeCommandError*') { [SealrunHost]::Print($out, "$item") }
            else { [SealrunHost]::WriteError($item) }
        } elseif ($item -is [Management.Automation.InformationalRecord]) {
            $label = $item.GetType().Name.Replace('Record', ': ').ToUpperInvariant()
            [SealrunHost]::Print([SealrunHost]::Stderr, $label + $item.Message)
        } elseif ($item -is [Management.Automation.InformationRecord]) {
            [SealrunHost]::WriteLine($out, "$item")
        } elseif ([SealrunJson]::TypeOf($item).Namespace -eq 'Microsoft.PowerShell.Commands.Internal.Format') {
            [SealrunHost]::EmitFormatted($item)
        } elseif ($null -ne ($text = [SealrunJson]::Scalar($item))) {
            [SealrunHost]::Print($out, $text)
        } else {
            $json = [SealrunJson]::new()
            $json.Write($item, $false)
            [SealrunHost]::WriteLine($out, [SealrunHost]::Signal + ':object:' + $json.Builder.ToString())
            if ([SealrunHost]::MayTranscribe) { [SealrunHost]::Transcribe($item) }
        }
    }

    # Format-Table and its relatives emit records that make sense only in sequence.
    static [void] EmitFormatted([object] $record) {
        if ($null -eq [SealrunHost]::Formatter) {
            [SealrunHost]::Formatter = { Microsoft.PowerShell.Utility\Out-String -Stream -Width 4096 }.GetSteppablePipeline()
            [SealrunHost]::Formatter.Begin($true)
        }
        foreach ($line in [SealrunHost]::Formatter.Process($record)) {
            [SealrunHost]::Print([SealrunHost]::Stdout, $line.TrimEnd())
        }
    }

    # The warm-up, then the one script. The device agent removes warm-up.ps1 as soon as a run waits for this host.
    static [bool] PrepareNext([string] $folder) {
        $warmUp = [IO.Path]::Combine($folder, 'warm-up.ps1')
        if (-not [SealrunHost]::ScriptPath -and [IO.File]::Exists($warmUp)) {
            $request = 'token|5|Text|sx|Count|i1|Flag|t|Ratio|d0|Items|a1|sx|a0|run|'.Replace('|', "`0")
            return [SealrunHost]::Prepare($warmUp, $request, $true)
        }
        if ([SealrunHost]::ScriptPath -and -not [SealrunHost]::OwnScope) { return $false }
        return [SealrunHost]::Prepare([IO.Path]::Combine($folder, 'script.ps1'), [SealrunHost]::AwaitRequest(), $false)
    }

    static [bool] Prepare([string] $path, [string] $request, [bool] $ownScope) {
        $reader = [SealrunRequest]::new()
        $reader.Fields = $request.Split([char]0)
        # A request that stops short means that the device agent has gone, and then nothing may run.
        if ($reader.Fields.Length -lt 4) { return $false }
        [SealrunHost]::Values = $reader.ReadTable([int]$reader.Fields[1])
        [SealrunHost]::Positional = $reader.ReadValue()
        if ($reader.Fields[$reader.Next] -cne 'run') { return $false }
        [SealrunHost]::Signal = "`0" + $reader.Fields[0]
        [SealrunHost]::ScriptPath = $path
        [SealrunHost]::ExitCode = 0
        [SealrunHost]::Failed = $false
        [SealrunHost]::OwnScope = $ownScope
        [SealrunHost]::EnterHome()
        $global:LASTEXITCODE = $null
        $global:Error.Clear()
        # A pipeline of its own, because inside a plain `try` an unknown command would abort the script.
        [SealrunHost]::Pipeline = [powershell]::Create([Management.Automation.RunspaceMode]::CurrentRunspace)
        return $true
    }

    # The same command as `-File` makes. Under `.` a script would take itself for a library and not start.
    static [powershell] WithScript() {
        # Either of these would slow every script, so only those that may need them get them.
        $source = [IO.File]::ReadAllText([SealrunHost]::ScriptPath).ToLowerInvariant()
        [SealrunHost]::MayTranscribe = $source.Contains('transcript')
        [SealrunHost]::MayRemoveVariables =
            $source.Contains('remove-variable') -or $source.Contains('rv ') -or $source.Contains('variable:')
        $call = [SealrunHost]::Pipeline.AddCommand([SealrunHost]::ScriptPath, [SealrunHost]::OwnScope)
        foreach ($entry in [SealrunHost]::BoundValues().psbase.GetEnumerator()) {
            $call.AddParameter($entry.Key, $entry.Value)
        }
        foreach ($value in [SealrunHost]::Positional) { $call.AddArgument($value) }
        foreach ($stream in 'Error', 'Warning', 'Verbose', 'Debug') {
            $call.Commands.Commands[0].MergeMyResults($stream, 'Output')
        }
        [SealrunHost]::HasCalledCommand = $false
        $global:ExecutionContext.InvokeCommand.PostCommandLookupAction = {
            function script.ps1 {}
            [SealrunHost]::BeforeCommand($args[0])
        }
        return $call.AddCommand('Out-Default', $true)
    }

    static [void] BeforeCommand([string] $name) {
        if ($name -eq [SealrunHost]::ScriptPath -or $name -eq 'Out-Default') { return }
        if ([SealrunHost]::MayRemoveVariables) { [SealrunHost]::KeepVariables() }
        else { $global:ExecutionContext.InvokeCommand.PostCommandLookupAction = $null }
        if ([SealrunHost]::HasCalledCommand) { return }
        [SealrunHost]::HasCalledCommand = $true
        # PowerShell keeps a nested pipeline out of every transcript until a command of the same name has ended.
        [powershell]::Create([Management.Automation.RunspaceMode]::CurrentRunspace).AddCommand('script.ps1').Invoke()
    }

    # Many scripts begin with `Remove-Variable *`, which takes these too.
    static [void] KeepVariables() {
        $variables = $global:ExecutionContext.SessionState.PSVariable
        $code = $variables.Get('global:LASTEXITCODE')
        if ($null -ne $code -and $code.Attributes.Count) { return }
        if ($null -eq $code) { $global:LASTEXITCODE = $null }
        $variables.Get('global:LASTEXITCODE').Attributes.Add([SealrunCodeWatch]::new())
        if ($null -eq $variables.GetValue('global:PSDefaultParameterValues')) { $global:PSDefaultParameterValues = @{} }
        # With no window to measure, Out-String would cut tables and drop their last columns.
        $global:PSDefaultParameterValues['Out-String:Width'] = 4096
    }

    # A pipeline has had errors after `exit` with a code, but also after Write-Error.
    static [void] TakeExitCode() {
        $code = $global:ExecutionContext.SessionState.PSVariable.GetValue('global:LASTEXITCODE')
        if (-not [object]::ReferenceEquals($code, [SealrunCodeWatch]::SetInsideScript)) { [SealrunHost]::ExitCode = $code }
    }

    # PowerShell would put a value that param() does not name into $args, and leave the variable empty.
    static [object] BoundValues() {
        if ([SealrunHost]::Values.psbase.Count + [SealrunHost]::Positional.Length -eq 0) { return [SealrunHost]::Values }
        $script = $global:ExecutionContext.InvokeCommand.GetCommand([SealrunHost]::ScriptPath, 'ExternalScript')
        # Without parameters to compare, the script has a fault that calling it reports better.
        if ($null -eq $script.Parameters) { return [SealrunHost]::Values }
        # The reverse: param() would take a value that is meant for $args.
        if ([SealrunHost]::Positional.Length -and $script.Parameters.psbase.Count) {
            throw 'The script has a param() block, so it takes no value by position and was not run. Remove the positions.'
        }
        $own = foreach ($node in $script.ScriptBlock.Ast.ParamBlock.Parameters) { $node.Name.VariablePath.UserPath }
        $types = @{}
        foreach ($parameter in $script.Parameters.psbase.Values) {
            # Unless the script declares them, these are PowerShell's, and change how every command in it behaves.
            if ($parameter.Name -in 'Debug', 'Verbose', 'WhatIf', 'Confirm' -and $parameter.Name -notin $own) { continue }
            foreach ($name in @($parameter.Name) + $parameter.Aliases) { $types[$name] = $parameter.ParameterType }
        }
        foreach ($name in @([SealrunHost]::Values.psbase.Keys)) {
            if (-not $types.psbase.ContainsKey($name)) {
                throw "The script's param() block has no parameter '$name', so it was not run. Add it there."
            }
            if ($types[$name] -eq [securestring] -or $types[$name] -eq [securestring[]]) {
                [SealrunHost]::Values[$name] = [SealrunHost]::Secured([SealrunHost]::Values[$name])
            }
        }
        return [SealrunHost]::Values
    }

    # ConvertTo-SecureString refuses empty text, and module logging would record what it is given.
    static [object] Secured([object] $value) {
        if ($value -is [array]) { return @(foreach ($item in $value) { [SealrunHost]::Secured($item) }) }
        if ($value -isnot [string]) { return $value }
        $credential = [Net.NetworkCredential]::new()
        $credential.Password = $value
        return $credential.SecurePassword
    }

    static [void] EnterHome() {
        try {
            [Environment]::CurrentDirectory = $global:HOME
            $global:ExecutionContext.SessionState.Path.SetLocation([WildcardPattern]::Escape($global:HOME))
        } catch {
            # An account without a home folder stays where the host started.
        }
    }

    static [string] AwaitRequest() {
        $stdin = [IO.StreamReader]::new([Console]::OpenStandardInput(), [SealrunHost]::Utf8)
        [SealrunHost]::WriteLine([SealrunHost]::Stdout, "`0ready")
        return $stdin.ReadToEnd()
    }

    static [void] Fail([Management.Automation.ErrorRecord] $caught) {
        [SealrunHost]::Failed = $true
        $cause = $caught.Exception.InnerException
        if ($cause -is [Management.Automation.IContainsErrorRecord]) { $caught = $cause.ErrorRecord }
        [SealrunHost]::WriteError($caught)
    }

    static [void] Report() {
        # Only an error that ended the script, such as a refused argument, gets past Out-Default.
        foreach ($record in [SealrunHost]::Pipeline.Streams.Error) {
            [SealrunHost]::Failed = $true
            [SealrunHost]::WriteError($record)
        }
        if ([SealrunHost]::Pipeline.HadErrors) { [SealrunHost]::TakeExitCode() }
        $ending = ':error:1'
        if (-not [SealrunHost]::Failed) { $ending = ':exit:' + [int][SealrunHost]::ExitCode }
        [SealrunHost]::WriteLine([SealrunHost]::Stdout, [SealrunHost]::Signal + $ending)
    }
}

# Under this name, PowerShell lets programs write straight to the host's own output. Under any other it
# would read their output itself, and wait for whatever they leave running.
function Out-Default { process { [SealrunHost]::Emit($_) } }

$global:ProgressPreference = 'SilentlyContinue'
[SealrunHost]::KeepVariables()
$global:OutputEncoding = [SealrunHost]::Utf8
try { [Console]::OutputEncoding = [SealrunHost]::Utf8 } catch {
    # Without a console there is no code page to set.
}
# The script shares the scope that invokes it, which must be the global one: this cannot move into a function.
while ([SealrunHost]::PrepareNext($PSScriptRoot)) {
    try { $null = [SealrunHost]::WithScript().Invoke() } catch { [SealrunHost]::Fail($_) }
    [SealrunHost]::Report()
}
