"""A tool on disk: a folder with tool.yaml and the script that it names."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sealrun_server.catalog import spelling, yaml_text
from sealrun_server.catalog.definition import kind_of, parse_definition, to_definition
from sealrun_shared import limits
from sealrun_shared.errors import Conflict, Invalid, did_you_mean
from sealrun_shared.shebang import shebang_of
from sealrun_shared.text import quoted, visible
from sealrun_shared.tool import Platform, Shell

TOOL_FILES = ("tool.yaml", "tool.yml")
_EXTENSIONS = {
    Shell.BASH: ".sh",
    Shell.ZSH: ".zsh",
    Shell.POWERSHELL: ".ps1",
    Shell.PWSH: ".ps1",
    Shell.PYTHON: ".py",
}
_LOCK_FILE = "requirements.lock"
_CODECS_WITH_BOM = ("utf-8-sig", "utf-16", "utf-32")
_BASH_STARTER = """\
# Each parameter in tool.yaml is a shell variable. Keep it in double quotes.
printf 'Hello, %s\\n' "$name"
"""
_PYTHON_STARTER = """\
# Each parameter in tool.yaml is a keyword argument. What execute returns is the tool's output.
def execute(name):
    return {"greeting": f"Hello, {name}"}
"""
_POWERSHELL_STARTER = """\
# Each parameter in tool.yaml arrives through this block.
param([string] $name)

"Hello, $name"
"""
_STARTERS: dict[str, dict[str, Any]] = {
    "http": {
        "title": "Show a ticket",
        "summary": "Fetch one ticket by its number",
        "when_to_use": "Someone asks how a ticket stands.",
        "connector": "tickets",
        "path": "/tickets/{{input.number}}",
        "query": {"fields": "{{input.fields}}"},
        "parameters": [
            {"name": "number", "type": "integer", "description": "The ticket's number", "required": True},
            {"name": "fields", "description": "Only these fields, with commas between"},
        ],
    },
    "flow": {
        "title": "Check the disk",
        "summary": "Report the free space of a volume",
        "when_to_use": "Someone asks how much room is left.",
        "steps": [{"key": "check", "tool": "builtin.disk.usage", "arguments": {"path": "{{input.path}}"}}],
        "output": {"free_gb": "{{steps.check.output.free_gb}}"},
        "parameters": [{"name": "path", "description": "A folder on the volume"}],
    },
}


def read_folder(path: Path, *, with_lock: bool = True) -> dict[str, Any]:
    """The checked definition in a folder or its tool file, in the form that to_definition gives."""
    try:
        file = _tool_file(path)
        text = spelling.with_lf(read_text(file))
        try:
            fields = yaml_text.load(text)
        except Invalid as error:
            raise Invalid(f"{_shown(file)}, {error.message}") from None
        if not isinstance(fields, dict):
            raise Invalid(f"{_shown(file)} has no fields. Write one on each line, such as 'platform: linux'.")
        if kind_of(fields) != "script":
            return _normal_form(fields)
        if "lock" in map(spelling.folded, fields):
            raise Invalid(f"{_shown(file)} cannot hold 'lock'. Remove it: the lock is the file {_LOCK_FILE}.")
        definition = _normal_form(_with_script(fields, file.parent))
        if with_lock and "dependencies" in definition and lock_file(path).exists():
            return _normal_form(definition | {"lock": read_text(_script_file(_LOCK_FILE, file.parent))})
        return definition
    except OSError as error:
        raise Invalid(
            f"Cannot read {_shown(error.filename or path)}: {error.strerror}. Check the path and its rights."
        ) from error


def lock_file(path: Path) -> Path:
    return _tool_file(path).with_name(_LOCK_FILE)


def write_folder(definition: Mapping[str, Any], path: Path, *, overwrite: bool = False) -> None:
    fields = _normal_form(definition)
    script = path / f"script{_EXTENSIONS[fields['shell']]}" if "shell" in fields else None
    try:
        tool_files = [path / name for name in TOOL_FILES if os.path.lexists(path / name)]
        others = [script, path / _LOCK_FILE if "lock" in fields else None]
        taken = next((file for file in (*tool_files, *others) if file and os.path.lexists(file)), None)
        if taken and not overwrite:
            raise Conflict(f"{_shown(taken)} already exists. Choose another folder, or move it away.")
        path.mkdir(parents=True, exist_ok=True)
        if script:
            replace_file(script, fields["source"])
            fields["source"] = script.name
        if "lock" in fields:
            replace_file(path / _LOCK_FILE, fields.pop("lock"))
        tool_file = tool_files[0] if tool_files else path / TOOL_FILES[0]
        replace_file(tool_file, yaml_text.dump(fields))
    except OSError as error:
        raise Invalid(f"Cannot write to {_shown(path)}: {error.strerror}. Choose another folder.") from error


def template(platform: str, suffix: str, kind: str = "script", *, python: bool = False) -> dict[str, Any]:
    """A starter that runs as it is. It has no risk, so that its author must choose one to publish it."""
    kind = kind_of({"kind": kind})
    if python and kind != "script":
        raise Invalid("A Python tool is a script. Leave out --kind or --python.")
    if kind in _STARTERS:
        return _normal_form({"kind": kind, "suffix": suffix, **_STARTERS[kind]})
    if kind != "script":
        raise Invalid(f"There is no starter for the kind {kind}. Choose script, {' or '.join(_STARTERS)}.")
    return _normal_form(
        {
            "title": "Say hello",
            "platform": platform,
            "suffix": suffix,
            "source": _POWERSHELL_STARTER if _is_windows(platform) else _BASH_STARTER,
            **({"shell": Shell.PYTHON, "source": _PYTHON_STARTER} if python else {}),
            "summary": "Print a greeting",
            "when_to_use": "To check that a device runs tools.",
            "examples": [{"request": "Say hello to Ada", "arguments": {"name": "Ada"}}],
            "parameters": [{"name": "name", "description": "Who to greet", "default": "world"}],
        }
    )


def _normal_form(fields: Mapping[str, Any]) -> dict[str, Any]:
    # The ceiling on timeouts is the server's setting, and is checked there.
    return to_definition(parse_definition(fields, max_timeout=sys.maxsize))


def _is_windows(platform: Any) -> bool:
    try:
        return spelling.as_choice(Platform, platform) is Platform.WINDOWS
    except Invalid:
        return False  # parse_definition reports it.


def _tool_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    names = sorted(entry.name for entry in path.iterdir())
    found = [name for name in names if name.lower() in TOOL_FILES]
    if len(found) > 1:
        raise Invalid(f"{_shown(path)} has both {found[0]} and {found[1]}. Remove one.")
    if not found:
        misnamed = [name for name in names if name.lower().startswith("tool.y")]
        remedy = f"Rename {quoted(misnamed[0])}." if misnamed else "Create one with 'sealrun tool new'."
        raise Invalid(f"{_shown(path)} has no tool.yaml. {remedy}")
    return path / found[0]


def _with_script(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The same fields with the script's text for its file name, and the shell that the file implies."""
    keys = {spelling.folded(key): key for key in fields}
    source_key, shell_key = keys.get("source", "source"), keys.get("shell", "shell")
    name = fields.get(source_key)
    if spelling.is_blank(name):
        return fields | {source_key: None}
    script = _script_file(name, folder)
    fields = fields | {source_key: read_text(script)}
    if spelling.is_blank(fields.get(shell_key)):
        powershell = Shell.POWERSHELL if _is_windows(fields.get(keys.get("platform", ""))) else Shell.PWSH
        line, extension = shebang_of(fields[source_key]), script.suffix.lower()
        fields[shell_key] = (
            {".ps1": powershell, ".py": Shell.PYTHON}.get(extension)
            or (line and line.shell)
            or {".sh": Shell.BASH, ".zsh": Shell.ZSH}.get(extension)
        )
    return fields


def _script_file(name: Any, folder: Path) -> Path:
    if not isinstance(name, str) or not name.isprintable() or len(name) > 255:
        raise Invalid("'source' must be the name of the script's file in the folder, such as script.sh.")
    relative = Path(name.strip().replace("\\", "/"))
    script = folder / relative
    # Judged by its spelling first: on Windows, resolving //host/share would contact that host.
    if relative.anchor or not is_inside(script, folder):
        raise Invalid(
            f"'source' {quoted(name)} must be a relative path that stays inside the tool's folder, "
            "links included. Copy the script there."
        )
    if not script.is_file():
        remedy = did_you_mean(name, (visible(entry.name) for entry in folder.iterdir())) or " Create it."
        raise Invalid(f"'source' {quoted(name)} is not a file in {_shown(folder)}.{remedy}")
    return script


def is_inside(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def read_text(file: Path) -> str:
    """The file's text, with its byte-order mark if it has one: a script's signature covers that too."""
    # Opening a pipe or a device could wait for ever.
    if not file.is_file():
        raise Invalid(f"There is no tool folder or file at {_shown(file)}. Check the path.")
    with file.open("rb") as stream:
        content = stream.read(limits.REVISION_BYTES + 1)
    if len(content) > limits.REVISION_BYTES:
        raise Invalid(
            f"{_shown(file)} is too large: the limit is {limits.SOURCE_BYTES // limits.KIB} KiB for a script "
            f"and {limits.REVISION_BYTES // limits.MIB} MiB for a whole tool. Shorten it."
        )
    codec = json.detect_encoding(content)
    try:
        return ("\ufeff" if codec in _CODECS_WITH_BOM else "") + content.decode(codec)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(
            f"{_shown(file)}, line {line}: This is not UTF-8 or UTF-16 text. The file was probably saved in "
            "a legacy code page (ANSI, Windows-1252). Save it again with the encoding UTF-8."
        ) from None


def replace_file(file: Path, text: str) -> None:
    """A failed write leaves the old file whole, and a link is replaced and not written through."""
    draft = file.with_name(f".{file.name}.{os.urandom(4).hex()}")
    try:
        draft.write_bytes(text.encode())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _shown(path: object) -> str:
    return quoted(path, limit=300)
