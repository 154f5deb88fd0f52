"""A PowerShell script's parameters, help and requirements."""

import re
from typing import Any

from msgspec.structs import replace

from sealrun_server.catalog import spelling
from sealrun_server.catalog.importing import parameters
from sealrun_server.catalog.importing.candidate import Candidate
from sealrun_server.catalog.importing.header import read_header
from sealrun_server.catalog.review.binding import is_secure_string, value_type
from sealrun_server.catalog.review.powershell_parser import BlockParameter, Parsed
from sealrun_shared import limits
from sealrun_shared.arguments import check_value
from sealrun_shared.errors import Invalid
from sealrun_shared.text import quoted
from sealrun_shared.tool import Parameter, Role, Shell, ValueType

_LITERAL_TYPES = {bool: ValueType.BOOLEAN, int: ValueType.INTEGER, float: ValueType.NUMBER}
_NUMERIC = (ValueType.INTEGER, ValueType.NUMBER)
_SWITCH = re.compile(r"switch(parameter)?$", re.IGNORECASE)
_OWN_ORDER = re.compile(r"[(,]\s*Position(alBinding)?\s*=", re.IGNORECASE)
_PROMPT = re.compile(
    r"\b(?:Read-Host|Get-Credential|Out-GridView|PromptForChoice)\b|\bReadKey\(|Console\]::ReadLine"
    r"|^[ \t]*pause[ \t]*$",
    re.IGNORECASE | re.MULTILINE,
)
_NEIGHBOUR = re.compile(
    r"\$PSScriptRoot\b|^[ \t]*[.&][ \t]+[\"']?\.[\\/][\w.-]+", re.IGNORECASE | re.MULTILINE
)
_VARIABLE = re.compile(r"\$\{?env:(\w+)\}?([ \t]*=(?!=))?", re.IGNORECASE)
_SYSTEM_VARIABLE = re.compile(
    r"allusersprofile|(local)?appdata|(common)?program\w+|computername|comspec|home\w*|logonserver|os|path(ext)?"
    r"|number_of_processors|processor_\w+|psmodulepath|public|sessionname|system(drive|root)|te?mp|windir"
    r"|user(name|profile|(dns)?domain\w*)?|onedrive\w*|chocolatey\w+|firmware_type|clientname",
    re.IGNORECASE,
)


def read_powershell(candidate: Candidate, parsed: Parsed) -> None:
    header = read_header(candidate.text)
    candidate.fields = header.guidance() | candidate.fields
    # A default that is passed counts as given, which would choose a parameter set or fool the script.
    passes_defaults = parsed.sets < 2 and "psboundparameters" not in candidate.code.lower()
    in_written_order = parsed.sets < 2 and not _OWN_ORDER.search(candidate.code)
    for own in parsed.parameters:
        if parameter := _parameter(candidate, own, header.parameters.get(own.name.lower(), "")):
            candidate.parameters.append(_with_script_default(parameter, own, passes_defaults))
        offered = parameter.name if parameter else ""
        candidate.spellings |= {name.lower(): offered for name in (own.name, *own.aliases)}
        if in_written_order and not _SWITCH.search(own.type):
            candidate.unnamed_order.append(offered)
    _read_arguments(candidate, parsed)
    _read_requirements(candidate, parsed)
    candidate.notice(_PROMPT, "{} prompts for input, and nobody can answer. Make the value a parameter.")
    candidate.notice(_NEIGHBOUR, "{} looks beside the script, but a tool is one file. Check what it needs.")
    uses = _VARIABLE.findall(candidate.code)
    assigned = {name.lower() for name, assignment in uses if assignment}
    unset = {
        name for name, _ in uses if name.lower() not in assigned and not _SYSTEM_VARIABLE.fullmatch(name)
    }
    if unset:
        candidate.attention.append(
            f"It reads environment variables that a run does not set ({', '.join(sorted(unset)[:10])}). "
            "Move those that it needs to param()."
        )
    if parsed.only_functions:
        candidate.attention.append(
            "It only defines functions, so running it does nothing. Call one at its end."
        )
    if parsed.dynamic:
        candidate.attention.append("Its dynamic parameters cannot be read without running it. Declare them.")


def _parameter(candidate: Candidate, own: BlockParameter, help_text: str) -> Parameter | None:
    left_out = f"Line {own.line}: parameter {quoted(own.name)} was left out"
    name = next((each for each in (own.name, *own.aliases) if parameters.is_usable(each, Shell.PWSH)), None)
    if name is None:
        candidate.attention.append(
            f"{left_out}, as a tool cannot have that name. To offer it, rename it and import again."
        )
        return None
    written = own.type.lower()
    if re.search(r"(credential|scriptblock)(\[\])?$", written):
        candidate.attention.append(
            f"{left_out}, as a caller cannot give a {quoted(own.type)}. Take text instead."
        )
        return None
    kind, items = value_type(own.type)
    if kind is None and isinstance(own.default, list):
        kind = ValueType.ARRAY
        items = ValueType.STRING if all(isinstance(item, str) for item in own.default) else None
    kind = kind or _LITERAL_TYPES.get(
        type(own.default if own.minimum is None else own.minimum), ValueType.STRING
    )
    if kind is ValueType.ARRAY and own.allowed:
        items = items or ValueType.STRING
    each = items or kind
    is_secret = is_secure_string(written) or (
        each is ValueType.STRING and not own.allowed and parameters.is_secret(own.name)
    )
    parameter = Parameter(name, kind, help_text or own.help, own.mandatory, items=items, secret=is_secret)
    if each in _NUMERIC:
        parameter = replace(parameter, minimum=_bound(own.minimum), maximum=_bound(own.maximum))
    if not is_secret:
        parameter = replace(parameter, allowed=_options(own.allowed, each))
    return parameters.described(
        parameter,
        f"Only with the other parameters of: {', '.join(own.sets)}" if own.sets else "",
        # .NET's expressions are not RE2's, and the script checks its own.
        f"Must match {own.pattern}" if own.pattern else "",
    )


def _with_script_default(parameter: Parameter, own: BlockParameter, passes_defaults: bool) -> Parameter:
    # PowerShell ignores the default of a Mandatory parameter.
    if (
        own.mandatory
        or parameter.secret
        or own.default_source is None
        or own.default_source.lower() == "$null"
    ):
        return parameter
    if passes_defaults and own.default not in (None, "", []):
        return parameters.with_default(parameter, own.default) or _left_to_script(parameter, own)
    return _left_to_script(parameter, own)


def _left_to_script(parameter: Parameter, own: BlockParameter) -> Parameter:
    return parameters.described(parameter, f"If left out, the script uses {(own.default_source or '')[:200]}")


def _bound(value: Any) -> int | float | None:
    return value if type(value) in (int, float) and abs(value) <= limits.LARGEST_INTEGER else None


def _options(allowed: tuple[Any, ...], kind: ValueType) -> tuple[Any, ...]:
    typed = [spelling.as_argument(str(option), kind) for option in allowed]
    try:
        check_value(Parameter("options", ValueType.ARRAY, items=kind), typed)
    except Invalid:
        return ()  # The script still checks them.
    return tuple(typed)


def _read_arguments(candidate: Candidate, parsed: Parsed) -> None:
    # Beside a param() block, $args holds only what is left over.
    if parsed.parameters or parsed.advanced:
        return
    names: dict[int, str] = {}
    for use in parsed.arguments:
        if use.index is not None and 0 <= use.index < limits.PARAMETERS:
            names[use.index + 1] = names.get(use.index + 1) or use.name
    for position, name in sorted(names.items()):
        parameters.add_positional(
            candidate, position, name, description=f"The script's $args[{position - 1}]"
        )
    if any(use.index is None for use in parsed.arguments):
        parameters.add_argument_list(candidate)


def _read_requirements(candidate: Candidate, parsed: Parsed) -> None:
    needs = parsed.requires
    if parsed.needs_7 or needs.version > 5 or needs.editions == ("core",):
        candidate.shell = Shell.PWSH
    if needs.administrator:
        candidate.role, candidate.role_reason = Role.ADMINISTRATOR, "#Requires -RunAsAdministrator"
    if needs.modules:
        candidate.attention.append(f"Devices need the modules in its #Requires: {', '.join(needs.modules)}.")
