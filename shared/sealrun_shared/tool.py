"""A revision of a tool, and the exact bytes that stand for it.

Values equal to their default are left out of the bytes, so the defaults here are part of the format:
a new field needs a default that means "as before", and an existing default never changes.
"""

import hashlib
import re
from collections.abc import Iterable
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from sealrun_shared.errors import Invalid


class Platform(StrEnum):
    WINDOWS = "windows"
    MACOS = "macos"
    LINUX = "linux"


class Shell(StrEnum):
    BASH = "bash"
    POWERSHELL = "powershell"
    PWSH = "pwsh"
    ZSH = "zsh"
    PYTHON = "python"

    @property
    def is_powershell(self) -> bool:
        return self in (Shell.POWERSHELL, Shell.PWSH)


class Role(StrEnum):
    USER = "user"
    ADMINISTRATOR = "administrator"


class Risk(StrEnum):
    READ_ONLY = "read_only"
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"

    def exceeds(self, ceiling: "Risk") -> bool:
        order = list(Risk)
        return order.index(self) > order.index(ceiling)

    @classmethod
    def highest(cls, risks: Iterable["Risk"]) -> "Risk":
        return max(risks, key=list(Risk).index)


class ValueType(StrEnum):
    STRING = "string"
    INTEGER = "integer"
    NUMBER = "number"
    BOOLEAN = "boolean"
    ARRAY = "array"
    OBJECT = "object"


class Descriptive(Struct, frozen=True, omit_defaults=True):
    """Words for people and models. A device ignores fields of these that it does not know."""


class Executable(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Decides what runs. A device refuses fields of these that it does not know."""


class Parameter(Executable, frozen=True):
    name: str
    type: ValueType = ValueType.STRING
    description: str = ""
    required: bool = False
    # None means "no default": null is never an argument's value.
    default: Any = None
    allowed: tuple[Any, ...] = ()
    pattern: str | None = None
    minimum: int | float | None = None
    maximum: int | float | None = None
    items: ValueType | None = None
    secret: bool = False
    fixed: bool = False
    position: Annotated[int, Meta(ge=1, le=64)] | None = None
    # For a connector's tool: the names of the secret fields inside its value. None means that nobody has said.
    secret_fields: tuple[str, ...] | None = None

    @property
    def holds_objects(self) -> bool:
        kind = self.items if self.type is ValueType.ARRAY else self.type
        return kind in (ValueType.OBJECT, ValueType.ARRAY, None)


class Example(Descriptive, frozen=True):
    request: str
    arguments: dict[str, Any] = {}


class Guidance(Descriptive, frozen=True):
    title: str = ""
    summary: str = ""
    description: str = ""
    when_to_use: str = ""
    when_to_avoid: str = ""
    output_hint: str = ""
    tags: tuple[str, ...] = ()
    examples: tuple[Example, ...] = ()
    reads_untrusted: bool = False
    # It changes nothing, and is `low` only because it contacts a host. Only the server goes by this.
    probe: bool = False


class Script(Executable, frozen=True, tag_field="kind", tag="script"):
    platform: Platform
    shell: Shell
    source: str
    role: Role = Role.USER
    timeout: Annotated[int, Meta(ge=1)] = 30
    success_codes: tuple[int, ...] = (0,)
    # For Python: what the author asks for, and the text of the lock file made from that.
    dependencies: tuple[str, ...] = ()
    lock: str = ""


class Method(StrEnum):
    GET = "GET"
    POST = "POST"
    PUT = "PUT"
    PATCH = "PATCH"
    DELETE = "DELETE"


class BodyEncoding(StrEnum):
    JSON = "json"
    FORM = "form"


class QueryStyle(StrEnum):
    """For a list or an object in a query or a form. Without one, a list repeats its name."""

    COMMA = "comma"
    SPACE = "space"
    PIPE = "pipe"
    DEEP = "deep"


class HttpRequest(Executable, frozen=True, tag_field="kind", tag="http"):
    """The path, query, headers and body may hold {{input.name}}."""

    connector: str
    path: str
    method: Method = Method.GET
    query: dict[str, Any] = {}
    styles: dict[str, QueryStyle] = {}
    headers: dict[str, Any] = {}
    body: Any = None
    encoding: BodyEncoding = BodyEncoding.JSON
    timeout: Annotated[int, Meta(ge=1)] = 30


class McpCall(Executable, frozen=True, tag_field="kind", tag="mcp"):
    connector: str
    # Its name upstream, and the digest of its definition there.
    tool: str
    definition: str
    arguments: dict[str, Any] = {}
    # What upstream's hints come to. Only the review reads it.
    suggested_risk: Risk | None = None
    timeout: Annotated[int, Meta(ge=1)] = 30


class Function(Executable, frozen=True, tag_field="kind", tag="server"):
    """Code of Sealrun's own."""

    function: str
    timeout: Annotated[int, Meta(ge=1)] = 30


class StepKind(StrEnum):
    TOOL = "tool"
    BRANCH = "branch"
    LOOP = "loop"
    MODEL = "model"


class OnFailure(StrEnum):
    STOP = "stop"
    SKIP = "skip"


class Case(Executable, frozen=True):
    when: str = ""
    steps: tuple["Step", ...] = ()


class Step(Executable, frozen=True):
    """Each kind uses its own few of the fields."""

    key: str
    kind: StepKind = StepKind.TOOL
    tool: str = ""
    device: str = ""
    arguments: dict[str, Any] = {}
    branch: tuple[Case, ...] = ()
    otherwise: tuple["Step", ...] = ()
    loop: Any = None
    parallel: bool = False
    max_items: Annotated[int, Meta(ge=1, le=1000)] = 100
    on_failure: OnFailure = OnFailure.STOP
    steps: tuple["Step", ...] = ()
    prompt: str = ""
    temperature: float = 0.0
    # The JSON fields to answer with, and what each is to hold. Without any, the answer is text.
    fields: dict[str, Any] = {}


class Pins(Executable, frozen=True, omit_defaults=False):
    """What a flow's steps came to when it was saved. The server works this out, and no author writes it."""

    # Each tool that it can reach, through sub-flows too, and the digest that was published.
    tools: dict[str, str] = {}
    risk: Risk = Risk.READ_ONLY
    # The keys of the steps that change something, each with a phrase about it.
    writes: dict[str, str] = {}
    role: Role | None = None
    # Those that the call's device may have. Empty where it needs no device.
    platforms: tuple[Platform, ...] = ()
    reads_untrusted: bool = False
    depth: int = 0
    closed_to_ai: str | None = None
    blockers: tuple[str, ...] = ()


class Flow(Executable, frozen=True, tag_field="kind", tag="flow"):
    steps: tuple[Step, ...] = ()
    output: Any = None
    # The author's, where it is to be above what the steps come to.
    least_risk: Risk | None = None
    pins: Pins | None = None


Body = Script | Flow | HttpRequest | McpCall | Function


class Revision(Executable, frozen=True):
    id: str
    guidance: Guidance
    body: Body
    risk: Risk | None = None
    parameters: tuple[Parameter, ...] = ()

    @property
    def kind(self) -> str:
        return str(self.body.__struct_config__.tag)

    @property
    def assumed_risk(self) -> Risk:
        """One that nobody has rated counts as high."""
        return self.risk or Risk.HIGH

    @property
    def script(self) -> Script:
        if not isinstance(self.body, Script):
            raise Invalid(f"{self.id} is not a script, and this is only for scripts.")
        return self.body

    @property
    def stored_parameters(self) -> list[str]:
        """The names of those whose value is a stored secret."""
        return [parameter.name for parameter in self.parameters if parameter.secret and parameter.fixed]

    @property
    def general_id(self) -> str:
        """A script's id without its platform, which its variants share. Any other tool's whole id."""
        return self.id.partition(".")[2] if isinstance(self.body, Script) else self.id

    @property
    def platforms(self) -> tuple[Platform, ...]:
        """Those that the device of a call may have. Empty where it needs no device."""
        if isinstance(self.body, Flow):
            return self.body.pins.platforms if self.body.pins else ()
        return (self.body.platform,) if isinstance(self.body, Script) else ()

    @property
    def platform(self) -> Platform | None:
        return self.body.platform if isinstance(self.body, Script) else None

    @property
    def role(self) -> Role | None:
        """The highest that it uses on any device."""
        if isinstance(self.body, Flow):
            return self.body.pins.role if self.body.pins else None
        return self.body.role if isinstance(self.body, Script) else None

    @property
    def reads_untrusted(self) -> bool:
        if isinstance(self.body, Flow) and self.body.pins and self.body.pins.reads_untrusted:
            return True
        return self.guidance.reads_untrusted or isinstance(self.body, HttpRequest | McpCall)


def encode_revision(revision: Revision) -> bytes:
    return msgspec.json.encode(revision, order="deterministic")


def decode_revision(content: bytes) -> Revision:
    try:
        return msgspec.json.decode(content, type=Revision)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Invalid(
            f"This version of Sealrun cannot read the tool's revision ({error}). Upgrade it."
        ) from error


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def short_hash(text: str) -> str:
    """For telling apart names that would otherwise come out the same."""
    return digest_of(text.encode(errors="replace"))[:8]


def ids_named(name: str) -> list[str]:
    """What a name can stand for: itself, or a script's variants."""
    return [name, *(f"{platform}.{name}" for platform in Platform)]


def matches_tool(pattern: str, tool_id: str) -> bool:
    """A pattern may leave out the platform."""
    return fnmatchcase(tool_id, pattern) or fnmatchcase(tool_id.partition(".")[2], pattern)


def has_authenticode(source: str) -> bool:
    """Such a script keeps its exact text, from the author's file to the device's disk."""
    return re.search(r"^# SIG # Begin signature block\r?$", source, re.MULTILINE) is not None
