"""A script on its way to being a tool."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sealrun_server.catalog import spelling
from sealrun_server.catalog.folder import is_inside, read_text
from sealrun_shared.errors import Invalid
from sealrun_shared.shebang import shebang_of
from sealrun_shared.text import quoted
from sealrun_shared.tool import Parameter, Platform, Role, Shell

SHELL_SCRIPTS = (".sh", ".bash", ".zsh", ".command")
SCRIPTS = (".ps1", *SHELL_SCRIPTS)
# Reported as skipped, so that nobody takes them for imported.
OTHER_SCRIPTS = (".bat", ".cmd", ".vbs", ".py", ".pl", ".rb", ".scpt", ".applescript", ".psm1")
_SUPPORTED = "Only PowerShell, Bash, sh and zsh scripts can be imported."
_PYTHON = (
    "A Python script is not imported, because a Python tool is a function `execute` and not a program. "
    "Start one with `sealrun tool new NAME --python`, and move the code into it."
)
_POWERSHELL_COMMENT = re.compile(r"<#.*?(?:#>|\Z)|(?<!\S)#[^\n]*", re.DOTALL)
_SHELL_COMMENT = re.compile(r"(?<!\S)#[^\n]*")


@dataclass
class Candidate:
    """What an index says is set first. Reading the script fills in the rest."""

    path: Path
    # Why it cannot be imported.
    problem: str | None = None
    # As saved, for the sake of a signature; `text` has LF line ends and `code` also has no comments.
    source: str = ""
    text: str = ""
    code: str = ""
    shell: Shell = Shell.BASH
    # The last words of its id. The folders above it are added where two scripts share them.
    name: str = ""
    # The folder that is being imported.
    root: Path | None = None
    platforms: tuple[Platform, ...] = ()
    role: Role | None = None
    role_reason: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    parameters: list[Parameter] = field(default_factory=list)
    # How PowerShell binds a command line: the parameter for each name or alias in lower case, and the order in
    # which they take values that have no name. One that was left out is "".
    spellings: dict[str, str] = field(default_factory=dict)
    unnamed_order: list[str] = field(default_factory=list)
    # What the index passes to it.
    arguments: tuple[str, ...] = ()
    environment: tuple[str, ...] = ()
    attention: list[str] = field(default_factory=list)

    @property
    def is_powershell(self) -> bool:
        return self.shell.is_powershell

    def suggest_role(self, role: Role, reason: str) -> None:
        if self.role is None:
            self.role, self.role_reason = role, reason

    def notice(self, pattern: re.Pattern[str], advice: str, unless_in: re.Pattern[str] | None = None) -> None:
        """Ask for attention at the first match in the code. `{}` in the advice stands for the match."""
        code = unless_in.sub("", self.code) if unless_in else self.code
        if found := pattern.search(code):
            line = code.count("\n", 0, found.start()) + 1
            self.attention.append(f"Line {line}: " + advice.format(quoted(found[0].strip())))


def load(path: Path, within: Path | None = None) -> Candidate:
    try:
        if within and not is_inside(path, within):
            raise Invalid("This is a link to a file outside the folder. Import that file by its own path.")
        if not path.is_file():
            raise Invalid("There is no such file. Check the path.")
        if path.suffix.lower() == ".py":
            raise Invalid(_PYTHON)
        if path.suffix.lower() in OTHER_SCRIPTS:
            raise Invalid(f"This is a {quoted(path.suffix)} file. {_SUPPORTED}")
        source = read_text(path)
        text = spelling.with_lf(source)
        if not text.strip():
            raise Invalid("The file is empty.")
        candidate = Candidate(
            path, source=source, text=text, shell=_shell(path, text), name=path.stem, root=within
        )
    except Invalid as error:
        return Candidate(path, error.message)
    except OSError as error:
        return Candidate(path, f"Cannot read it: {error.strerror}. Check its rights.")
    comment = _POWERSHELL_COMMENT if candidate.is_powershell else _SHELL_COMMENT
    candidate.code = comment.sub(lambda found: "\n" * found[0].count("\n"), text)
    return candidate


def _shell(path: Path, text: str) -> Shell:
    extension = path.suffix.lower()
    shebang = shebang_of(text)
    if extension == ".ps1":
        return Shell.PWSH if shebang and shebang.shell is Shell.PWSH else Shell.POWERSHELL
    if shebang and shebang.program.rpartition("/")[2].startswith("python"):
        raise Invalid(f"This is a script for {quoted(shebang.program)}. {_PYTHON}")
    if shebang and shebang.shell:
        return shebang.shell
    if not shebang and extension in SHELL_SCRIPTS:
        return Shell.ZSH if extension == ".zsh" else Shell.BASH
    kind = f"a script for {quoted(shebang.program)}" if shebang else f"a {quoted(extension)} file"
    raise Invalid(f"This is {kind}. {_SUPPORTED}")
