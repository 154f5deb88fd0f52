"""Syntax errors, the param() block and the syntax tree, from PowerShell's own parser."""

import base64
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

_SECONDS = 30
_SECONDS_A_CHARACTER = 0.0001
_SECONDS_A_SCRIPT = 0.1
_ATTEMPTS = 3
_INHERITED = ("PATH", "SYSTEMROOT", "WINDIR", "DOTNET_ROOT", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT")

# The parser itself opens whatever `using module`, `using assembly` and a DSC configuration name, so it
# never sees those keywords. The mark is a letter, which turns a keyword into an ordinary word.
_MARK = "\u01c2"
_IMPORT = re.compile(r"(\busing[\s`]+)(?:module|assembly)\b(?:[ \t]*@\{[^{}]*\})?", re.IGNORECASE)
_LOADING_KEYWORD = re.compile(r"\b(?:configuration(?=[\s`<'\"$({])|using(?=[\s`]*<#))", re.IGNORECASE)


class Fault(Struct, frozen=True):
    id: str
    line: int
    message: str


class BlockParameter(Struct, frozen=True):
    name: str
    line: int
    # As written, such as "string[]".
    type: str = ""
    aliases: tuple[str, ...] = ()
    # In every parameter set.
    mandatory: bool = False
    # None unless the default is a literal; default_source has its text either way.
    default: Any = None
    default_source: str | None = None
    allowed: tuple[Any, ...] = ()
    minimum: Any = None
    maximum: Any = None
    pattern: str | None = None
    help: str = ""
    # The parameter sets that it is confined to, if there are several.
    sets: tuple[str, ...] = ()


class ArgumentUse(Struct, frozen=True):
    """The script's own $args: one item, or with no index all of them."""

    index: int | None = None
    # The variable that it is assigned to.
    name: str = ""


class Requirements(Struct, frozen=True):
    version: int = 0
    editions: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    administrator: bool = False
    # It names an assembly or a snap-in.
    loads_code: bool = False


class FlatNode(Struct, frozen=True, array_like=True):
    # The name of its class in PowerShell, such as CommandAst.
    kind: str
    # Its parent's place in the list.
    parent: int
    line: int
    # Counted in UTF-16 code units.
    start: int
    end: int
    # Its name, operator or value.
    detail: str


class Parsed(Struct, frozen=True):
    # The major version of the PowerShell that parsed it.
    version: int
    faults: tuple[Fault, ...]
    parameters: tuple[BlockParameter, ...]
    advanced: bool
    should_process: bool
    dynamic: bool
    sets: int = 0
    arguments: tuple[ArgumentUse, ...] = ()
    requires: Requirements = Requirements()
    only_functions: bool = False
    # It has operators that 5.1 lacks, such as ?? and &&.
    needs_7: bool = False
    nodes: tuple[FlatNode, ...] = ()


def find_powershell() -> str | None:
    return shutil.which("pwsh") or shutil.which("powershell")


def parse_scripts(program: str, sources: Sequence[str]) -> list[Parsed | None]:
    """One answer for each source, or None where PowerShell failed. One process serves them all."""
    answers: list[Parsed | None] = []
    for _ in range(_ATTEMPTS):
        if len(answers) < len(sources):
            answers += _ask(program, sources[len(answers) :])
        if len(answers) < len(sources):
            # The script that stopped the parser must not cost the others their check.
            answers.append(None)
    return answers + [None] * (len(sources) - len(answers))


def _ask(program: str, sources: Sequence[str]) -> list[Parsed]:
    script = Path(__file__).with_name("describe.ps1")
    with tempfile.TemporaryDirectory(prefix="sealrun-review-", ignore_cleanup_errors=True) as home:
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment |= dict.fromkeys(("HOME", "TEMP", "TMP", "TMPDIR"), home)
        environment |= {"POWERSHELL_TELEMETRY_OPTOUT": "1", "PSExecutionPolicyPreference": "RemoteSigned"}
        try:
            output = subprocess.run(
                [program, "-NoLogo", "-NoProfile", "-NonInteractive", "-File", script],
                input=b"".join(base64.b64encode(inert(source).encode()) + b"\n" for source in sources),
                capture_output=True,
                cwd=home,
                env=environment,
                timeout=_SECONDS
                + sum(_SECONDS_A_SCRIPT + _SECONDS_A_CHARACTER * len(each) for each in sources),
            ).stdout
        except subprocess.TimeoutExpired as error:
            output = error.stdout or b""
        except OSError:
            return []
    answers = []
    for line in output.splitlines():
        try:
            answers.append(msgspec.json.decode(_unmarked(base64.b64decode(line).decode()), type=Parsed))
        except ValueError:
            break
    return answers


def _unmarked(text: str) -> str:
    return re.sub(f"(?i)(configuration|using){_MARK}", r"\1", text)


def hidden_import(source: str) -> re.Match[str] | None:
    """A `using module` or `using assembly`, which the parser is not shown."""
    return _IMPORT.search(source)


def inert(source: str) -> str:
    """The text that the parser is given."""

    def as_namespace(found: re.Match[str]) -> str:
        return f"{found[1]}namespace" + (" System" + "\n" * found[0].count("\n") if "@" in found[0] else "")

    return _LOADING_KEYWORD.sub(rf"\g<0>{_MARK}", _IMPORT.sub(as_namespace, source.removeprefix("\ufeff")))
