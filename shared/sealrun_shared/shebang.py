"""What a shell script's `#!` line asks for. The tool's signed `shell` runs it, so the two must agree."""

import re
from typing import NamedTuple

from sealrun_shared.errors import Invalid
from sealrun_shared.text import quoted
from sealrun_shared.tool import Script, Shell

_LINE = re.compile(r"\ufeff?\s*#!(?![!#])[ \t]*(?:\S*/)?(?:env[ \t]+(?:-S[ \t]*)?(?:\S*/)?)?(\S+)([^\n#]*)")
_LONGEST_LINE = 512
_SHELLS = {"sh": Shell.BASH, "bash": Shell.BASH, "dash": Shell.BASH, "zsh": Shell.ZSH, "pwsh": Shell.PWSH}
# The review reads the line as a comment. So only options that leave each command's meaning alone are here.
_COMMON = {"e": "errexit", "u": "nounset", "x": "xtrace", "v": "verbose", "C": "noclobber"}
_LETTERS = {
    Shell.BASH: _COMMON | {"f": "noglob", "E": "errtrace", "T": "functrace"},
    Shell.ZSH: _COMMON | {"F": "noglob"},
}
# These turn off start-up files and inherited settings, which no run has.
_WITHOUT_EFFECT = {
    Shell.BASH: ("-p", "--noprofile", "--norc"),
    Shell.ZSH: ("-f", "-d", "--no-rcs", "--no_rcs", "--norcs", "--no-globalrcs"),
}


class Shebang(NamedTuple):
    program: str
    arguments: list[str]

    @property
    def shell(self) -> Shell | None:
        return _SHELLS.get(self.program)


def shebang_of(source: str) -> Shebang | None:
    found = _LINE.match(source)
    return Shebang(found[1], found[2].split()) if found else None


def shebang_line(source: str) -> str:
    """Enough of the source for `shell_options`."""
    found = _LINE.match(source)
    return found[0].lstrip("\ufeff").strip()[:_LONGEST_LINE] if found else ""


def shell_options(script: Script) -> list[str]:
    """The options that the line turns on, as `set -o` names them. Invalid if the line cannot be honoured."""
    line = shebang_of(script.source) if script.shell in _LETTERS else None
    if line is None:
        return []
    if line.shell is not script.shell:
        remedy = f"Set 'shell' to {line.shell}" if line.shell else f"Write the script for {script.shell}"
        raise Invalid(
            f"The script's #! line names {quoted(line.program)}, but the tool's 'shell' is {script.shell}. "
            f"{remedy}, or correct the line."
        )
    letters, ignored = _LETTERS[script.shell], _WITHOUT_EFFECT[script.shell]
    options = []
    words = iter(line.arguments)
    for word in words:
        if word in ("-", "--", *ignored):
            continue
        if not re.fullmatch("-[A-Za-z]+", word):
            raise _unsupported(word)
        for letter in word[1:]:
            if letter == "o":
                given = next(words, "")
                name = given.lower().replace("_", "") if script.shell is Shell.ZSH else given
                if name not in ("pipefail", *letters.values()):
                    raise _unsupported(f"-o {given}")
                options.append(name)
            elif letter in letters:
                options.append(letters[letter])
            elif f"-{letter}" not in ignored:
                raise _unsupported(f"-{letter}")
    return list(dict.fromkeys(options))


def _unsupported(option: str) -> Invalid:
    return Invalid(
        f"The script's #! line has the option {quoted(option)}, which a tool cannot start with. "
        "Remove it, and put what it should do in the script itself, for example with `set` or `source`."
    )
