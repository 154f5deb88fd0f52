"""A definition: the flat mapping of tool.yaml with the script's text in `source`, as the REST API has it."""

import re
from collections.abc import Mapping
from typing import Any, get_args

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from sealrun_server.catalog import spelling, templates
from sealrun_server.catalog.fields import build, fields_of, read_fields
from sealrun_server.catalog.flows import checks, steps
from sealrun_shared import limits, validity
from sealrun_shared.arguments import check_arguments
from sealrun_shared.errors import Invalid
from sealrun_shared.shebang import shebang_of, shell_options
from sealrun_shared.text import quoted
from sealrun_shared.tool import (
    Body,
    Example,
    Flow,
    Guidance,
    HttpRequest,
    McpCall,
    Parameter,
    Platform,
    Revision,
    Risk,
    Script,
    Shell,
    ValueType,
    encode_revision,
    has_authenticode,
)

BODIES: dict[str, type[Body]] = {str(body.__struct_config__.tag): body for body in get_args(Body)}
_FIELDS_OF = {model: fields_of(model) for model in (Guidance, Revision, Parameter, Example, *BODIES.values())}
FIELDS_OF_KIND = {
    kind: {
        **_FIELDS_OF[Guidance],
        "suffix": inspect.Field("suffix", "suffix", inspect.StrType()),
        "kind": inspect.Field("kind", "kind", inspect.StrType(), required=False),
        **{
            name: replace(field, required=False) if name == "shell" else field
            for name, field in _FIELDS_OF[body].items()
            if name not in ("pins", "least_risk")
        },
        **{name: field for name, field in _FIELDS_OF[Revision].items() if not field.required},
    }
    for kind, body in BODIES.items()
}
TOOL_FIELDS = FIELDS_OF_KIND["script"]
_FIRST_FIELDS = (
    "title",
    "kind",
    "platform",
    "suffix",
    "shell",
    "source",
    "summary",
    "risk",
    "role",
    "timeout",
)
_SUFFIX = re.compile(r"[a-z0-9][a-z0-9_-]*(\.[a-z0-9][a-z0-9_-]*)*")
_PROBLEMS_SHOWN = 50


def parse_definition(
    definition: Mapping[str, Any], *, max_timeout: int = 300, namespace: str = "custom"
) -> Revision:
    """The revision that a definition describes, or one Invalid with a line for every problem."""
    problems: list[str] = []
    kind = kind_of(definition)
    values = read_fields(definition, FIELDS_OF_KIND[kind], "", problems)
    suffix = values.get("suffix", "")
    if "suffix" in values and not _SUFFIX.fullmatch(suffix):
        problems.append(
            f"'suffix' {quoted(suffix)} must be words joined by dots, such as disk.usage. "
            "Start each with a lower-case letter or a digit, and go on with those, _ or -."
        )
    body = _body(kind, values, problems)
    if not isinstance(body, Flow) and body.timeout > max_timeout:
        problems.append(f"'timeout' is over the limit of {max_timeout} seconds. Lower it.")

    problems_before = len(problems)
    read = [_parameter(given, n, problems) for n, given in enumerate(values.get("parameters", ()), 1)]
    values["parameters"] = parameters = tuple(parameter for parameter in read if parameter)
    place = body.platform if isinstance(body, Script) else kind
    revision = build(Revision, values, id=f"{place}.{namespace}.{suffix}", guidance=Guidance(), body=body)
    problems += validity.problems(revision)
    if not isinstance(body, Script) and any(parameter.position for parameter in parameters):
        problems.append("'position' is only for a script's parameters. Remove it.")
    if not isinstance(body, HttpRequest | McpCall) and any(p.secret_fields is not None for p in parameters):
        problems.append("'secret_fields' is only for HTTP and MCP tools. Make the whole parameter 'secret'.")
    # Arguments cannot be judged against faulty parameters.
    sound = parameters if len(problems) == problems_before else None
    examples = [_example(given, n, sound, problems) for n, given in enumerate(values.get("examples", ()), 1)]
    revision = replace(revision, guidance=build(Guidance, values, examples=tuple(examples)))

    if not problems and len(encode_revision(revision)) > limits.REVISION_BYTES:
        problems.append(
            f"The tool as a whole is over the limit of {limits.REVISION_BYTES // limits.MIB} MiB. "
            "Shorten its 'source', 'parameters' or 'examples'."
        )
    if len(problems) > _PROBLEMS_SHOWN:
        problems[_PROBLEMS_SHOWN:] = ["There are more problems. Fix these first."]
    if problems:
        raise Invalid("\n".join(problems))
    return revision


def to_definition(revision: Revision) -> dict[str, Any]:
    """The inverse of parse_definition, in JSON's types. Empty fields are left out."""
    flat: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(revision))
    flat |= flat.pop("guidance") | flat.pop("body")
    flat["suffix"] = flat.pop("id").split(".", 2)[2]
    match revision.body:
        case Script(role=role, timeout=timeout):
            flat |= {"role": role.value, "timeout": timeout, "kind": None}
        case Flow():
            flat["risk"] = flat.get("least_risk")
    names = (*_FIRST_FIELDS, *FIELDS_OF_KIND[revision.kind])
    return {name: flat[name] for name in names if flat.get(name) is not None}


def kind_of(definition: Any) -> str:
    fields = definition.items() if isinstance(definition, Mapping) else ()
    given = next((value for name, value in fields if spelling.folded(name) == "kind"), None)
    kind = "script" if spelling.is_blank(given) else spelling.folded(given)
    if kind not in BODIES:
        raise Invalid(f"'kind' must be one of {', '.join(BODIES)}, not {quoted(given)}.")
    return kind


def publish_blockers(revision: Revision) -> list[str]:
    """What a draft may lack and a published tool may not."""
    blockers = shebang_blockers(revision)
    if isinstance(revision.body, Flow):
        blockers += checks.blockers(revision.body, revision.parameters)
    elif revision.risk is None:
        blockers.append("'risk' is missing. Set it to read_only, low, medium or high.")
    if revision.guidance.probe and isinstance(revision.body, Flow):
        blockers.append("'probe' is not for a flow, which is one if all its steps are. Remove it.")
    elif revision.guidance.probe and revision.risk not in (None, Risk.LOW):
        blockers.append("'probe' is only for a tool of low risk that changes nothing. Remove it.")
    if not revision.guidance.summary:
        blockers.append("'summary' is missing. Say in one line what the tool does.")
    elif revision.guidance.summary.endswith("."):
        blockers.append("'summary' ends with a period. Remove it.")
    if not revision.guidance.when_to_use:
        blockers.append("'when_to_use' is missing. Say which requests the tool is for.")
    return blockers


def shebang_blockers(revision: Revision) -> list[str]:
    """Not a fault of the definition, so that a stored tool with such a line can still be opened and corrected."""
    try:
        if isinstance(revision.body, Script):
            shell_options(revision.body)
    except Invalid as error:
        return [error.message]
    return []


def _body(kind: str, values: Mapping[str, Any], problems: list[str]) -> Body:
    if kind == "script":
        return _script(values)
    # A missing field has been reported, and gets a stand-in.
    fields = {name: "" for name, field in _FIELDS_OF[BODIES[kind]].items() if field.required} | dict(values)
    problems += templates.read_templates(fields, ("path", "query", "headers", "body", "arguments", "output"))
    if kind == "flow":
        read = steps.read_steps(values.get("steps", ()), problems)
        return build(Flow, fields, steps=read, least_risk=values.get("risk"))
    return build(BODIES[kind], fields)


def _script(values: Mapping[str, Any]) -> Script:
    """A field that was reported as faulty gets a stand-in, so that the rest can still be checked."""
    shell = values.get("shell")
    platform = values.get("platform", Platform.WINDOWS if shell is Shell.POWERSHELL else Platform.LINUX)
    source = values.get("source", "exit")
    if not shell and (line := shebang_of(source)):
        shell = line.shell
    shell = shell or (Shell.POWERSHELL if platform is Platform.WINDOWS else Shell.BASH)
    # An Authenticode signature covers the line ends and the byte-order mark.
    if not shell.is_powershell or not has_authenticode(source):
        source = spelling.with_lf(source)
    lock = spelling.with_lf(values.get("lock", ""))
    return build(Script, values, platform=platform, shell=shell, source=source, lock=lock)


def _parameter(given: Any, number: int, problems: list[str]) -> Parameter | None:
    faults: list[str] = []
    values = read_fields(given, _FIELDS_OF[Parameter], "", faults)
    label = quoted(values["name"]) if "name" in values else number
    problems += [f"Parameter {label}: {fault}" for fault in faults]
    if "name" not in values:
        return None
    if faults:
        # The other fields may only look wrong because of the faulty one.
        return Parameter(values["name"])
    parameter = build(Parameter, values)
    default = parameter.default
    if parameter.type is not ValueType.STRING and spelling.is_blank(default):
        default = None
    option_type = parameter.items if parameter.type is ValueType.ARRAY else parameter.type
    return replace(
        parameter,
        default=spelling.as_argument(default, parameter.type, parameter.items),
        allowed=tuple(spelling.as_argument(option, option_type) for option in parameter.allowed),
    )


def _example(
    given: Any, number: int, parameters: tuple[Parameter, ...] | None, problems: list[str]
) -> Example:
    where = f"Example {number}: "
    given = {"request": given} if isinstance(given, str) else given
    values = read_fields(given, _FIELDS_OF[Example], where, problems)
    example = Example(values.get("request", ""))
    if parameters is None or "request" not in values:
        return example
    arguments = dict(values.get("arguments", {}))
    for parameter in parameters:
        value = arguments.pop(parameter.name, None)
        if value is not None and parameter.secret:
            problems.append(f"{where}'{parameter.name}' is a secret. Remove it from 'arguments'.")
        elif value is not None:
            arguments[parameter.name] = spelling.as_argument(value, parameter.type, parameter.items)
    try:
        checked = check_arguments([parameter for parameter in parameters if not parameter.secret], arguments)
    except Invalid as error:
        problems.append(f"{where}{error.message}")
        return example
    return replace(example, arguments=checked)
