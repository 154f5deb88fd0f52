# Reads scripts from standard input, one a line in Base64, and answers each with a line of JSON in Base64.
# It parses them and runs no part of them. Everything here must work in 5.1 and in 7.
using namespace System.Management.Automation.Language

$ErrorActionPreference = 'Stop'

function Get-Literal($node) {
    if ($node -is [ConstantExpressionAst]) { return $node.Value }
    if ($node -is [VariableExpressionAst] -and $node.VariablePath.UserPath -in 'true', 'false') {
        return $node.VariablePath.UserPath -eq 'true'
    }
    if ($node -is [ParenExpressionAst] -or $node -is [ArrayExpressionAst] -or $node -is [ArrayLiteralAst]) {
        # SafeGetValue refuses anything that would have to be run.
        try { $items = @($node.SafeGetValue()) } catch { return $null }
        if ($items.Where({ $_ -isnot [string] -and $_ -isnot [ValueType] }).Count) { return $null }
        if ($node -is [ParenExpressionAst] -and $items.Count -eq 1) { return $items[0] }
        return , $items
    }
    return $null
}

function Get-Name($attribute) { $attribute.TypeName.Name -replace '^.*\.|Attribute$' }

function Get-Option($attribute, $name) {
    foreach ($option in $attribute.NamedArguments) {
        if ($option.ArgumentName -eq $name) { Get-Literal $option.Argument }
    }
}

function Get-Description($parameter, $setCount) {
    $found = @{ name = $parameter.Name.VariablePath.UserPath; line = $parameter.Extent.StartLineNumber }
    $found.aliases = @()
    $mandatoryIn = @{}
    $memberOf = @()
    foreach ($attribute in $parameter.Attributes) {
        if ($attribute -is [TypeConstraintAst]) { $found.type = $attribute.TypeName.FullName; continue }
        $values = @(foreach ($argument in $attribute.PositionalArguments) { Get-Literal $argument })
        switch (Get-Name $attribute) {
            'Alias' { $found.aliases += @($values | ForEach-Object { "$_" }) }
            'ValidateSet' { $found.allowed = @($values | Where-Object { $null -ne $_ }) }
            'ValidateRange' { if ($values.Count -eq 2) { $found.minimum, $found.maximum = $values } }
            'ValidatePattern' { $found.pattern = "$values" }
            'Parameter' {
                if (Get-Option $attribute 'Mandatory') { $mandatoryIn["$(Get-Option $attribute 'ParameterSetName')"] = 1 }
                if ($help = Get-Option $attribute 'HelpMessage') { $found.help = "$help" }
                $memberOf += "$(Get-Option $attribute 'ParameterSetName')"
            }
        }
    }
    $found.mandatory = $mandatoryIn.ContainsKey('') -or $mandatoryIn.Count -ge [Math]::Max($setCount, 1)
    if ($setCount -gt 1 -and $memberOf -notcontains '') { $found.sets = $memberOf }
    if ($parameter.DefaultValue) {
        $found.default = Get-Literal $parameter.DefaultValue
        $found.default_source = $parameter.DefaultValue.Extent.Text
    }
    $found
}

function Get-ArgumentUse($script) {
    # Functions and script blocks have an $args of their own.
    $isArgs = { $args[0] -is [VariableExpressionAst] -and $args[0].VariablePath.UserPath -eq 'args' }
    foreach ($node in $script.FindAll($isArgs, $false)) {
        $outer = $node.Parent
        if ($outer -is [AssignmentStatementAst] -and $outer.Left -eq $node) { return }
        if ($outer -is [MemberExpressionAst] -and "$($outer.Member)" -in 'Count', 'Length') { continue }
        if ($outer -isnot [IndexExpressionAst] -or $outer.Index.Value -isnot [int]) { @{}; continue }
        $holder = $outer.Parent
        while ($holder -is [ConvertExpressionAst] -or $holder -is [CommandExpressionAst]) { $holder = $holder.Parent }
        $target = if ($holder -is [AssignmentStatementAst]) { $holder.Left }
        if ($target -is [ConvertExpressionAst]) { $target = $target.Child }
        @{ index = $outer.Index.Value; name = "$($target.VariablePath.UserPath)" }
    }
}

function Get-Nodes($script) {
    # Parents come before their children. This loop is most of the work, so it calls no function.
    $places = New-Object 'Collections.Generic.Dictionary[object, int]'
    foreach ($node in $script.FindAll([Func[Ast, bool]]$everything, $true)) {
        $kind = $node.GetType().Name
        $parent = -1
        for ($outer = $node.Parent; $outer -and -not $places.TryGetValue($outer, [ref]$parent)) { $outer = $outer.Parent }
        $places[$node] = $places.Count
        $detail = if ($details.ContainsKey($kind)) { $node.($details[$kind]) }
        if ($kind -eq 'VariableExpressionAst' -and $node.Splatted) { $kind = 'SplatAst' }
        elseif ($kind.EndsWith('MemberExpressionAst') -and $node.Static) { $detail = 'static' }
        elseif ($kind -eq 'ExpandableStringExpressionAst') { $detail = $format.GetValue($node) }
        $extent = $node.Extent
        , [object[]]($kind, $parent, $extent.StartLineNumber, $extent.StartOffset, $extent.EndOffset, "$detail")
    }
}

# A delegate that is true for every node, and far quicker than a script block.
$everything = [Delegate]::CreateDelegate([Func[Ast, bool]], [Ast], [type].GetMethod('IsInstanceOfType'))
# The text with {0}, {1} and so on where its expressions go, as PowerShell itself expands it.
$format = [ExpandableStringExpressionAst].GetProperty('FormatExpression', [Reflection.BindingFlags]'Instance, NonPublic')
$details = @{
    StringConstantExpressionAst = 'Value'; ConstantExpressionAst = 'Value'; VariableExpressionAst = 'VariablePath'
    CommandParameterAst = 'ParameterName'; CommandAst = 'InvocationOperator'; FunctionDefinitionAst = 'Name'
    BinaryExpressionAst = 'Operator'; AssignmentStatementAst = 'Operator'; UnaryExpressionAst = 'TokenKind'
    TypeExpressionAst = 'TypeName'; TypeConstraintAst = 'TypeName'; AttributeAst = 'TypeName'; TypeDefinitionAst = 'Name'
    PipelineAst = 'Background'; PipelineChainAst = 'Background'
}

while ($null -ne ($line = [Console]::In.ReadLine())) {
    $faults = $tokens = $null
    $source = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($line))
    $script = [Parser]::ParseInput($source, [ref]$tokens, [ref]$faults)
    $block = $script.ParamBlock
    $needs = $script.ScriptRequirements
    $statements = $script.EndBlock.Statements
    $onlyFunctions = $statements.Count -gt 0 -and -not $script.ProcessBlock -and -not $script.BeginBlock
    foreach ($statement in $statements) {
        if ($statement -isnot [FunctionDefinitionAst]) { $onlyFunctions = $false; break }
    }
    $sets = @{}
    $advanced = $asks = $false
    foreach ($attribute in @($block.Attributes) + @($block.Parameters | ForEach-Object { $_.Attributes })) {
        if ($attribute -isnot [AttributeAst] -or (Get-Name $attribute) -notin 'CmdletBinding', 'Parameter') { continue }
        $advanced = $true
        if (Get-Option $attribute 'SupportsShouldProcess') { $asks = $true }
        foreach ($option in 'ParameterSetName', 'DefaultParameterSetName') {
            if ($set = Get-Option $attribute $option) { $sets["$set"] = 1 }
        }
    }
    $answer = @{
        version = $PSVersionTable.PSVersion.Major
        advanced = $advanced
        should_process = $asks
        dynamic = $null -ne $block.Parent.DynamicParamBlock
        parameters = @(foreach ($parameter in $block.Parameters) { Get-Description $parameter $sets.Count })
        sets = $sets.Count
        needs_7 = $source -match '\?[?\s]|&&|\|\|' -and [bool]($tokens.Kind -match '^(AndAnd|OrOr|Question\w+)$')
        only_functions = $onlyFunctions
        arguments = @(if ($source -match '[$@]args\b') { Get-ArgumentUse $script })
        requires = @{
            loads_code = [bool]($needs.RequiredAssemblies.Count -or $needs.RequiresPSSnapIns.Count)
            version = [int]$needs.RequiredPSVersion.Major
            editions = @(foreach ($edition in $needs.RequiredPSEditions) { $edition.ToLowerInvariant() })
            modules = @(foreach ($module in $needs.RequiredModules) { $module.Name })
            administrator = [bool]$needs.IsElevationRequired
        }
        nodes = @(Get-Nodes $script)
        faults = @(foreach ($fault in $faults | Select-Object -First 200) {
            @{ id = $fault.ErrorId; line = $fault.Extent.StartLineNumber; message = $fault.Message }
        })
    }
    $json = ConvertTo-Json $answer -Depth 6 -Compress
    [Console]::Out.WriteLine([Convert]::ToBase64String([Text.Encoding]::UTF8.GetBytes($json)))
}
