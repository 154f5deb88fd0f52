"""Whether one call of a program is known to read, whichever language makes it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from sealrun_server.catalog.review.environment import PRODUCT_FOLDERS, UNIX_FOLDER
from sealrun_server.catalog.review.findings import Effect, Findings, Word, names_in
from sealrun_server.catalog.review.small_languages import QUERIES_DATABASE
from sealrun_server.catalog.review.usage import Fit, best_fit, load_table
from sealrun_server.catalog.review.values import ANY, is_exact
from sealrun_shared.tool import Shell

UNIX = load_table("unix.txt")
WINDOWS = load_table("windows.txt")
SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
_PORTABLE = ("git", "docker", "kubectl", "helm", "openssl", "nvidia-smi", "tailscale")
_DEEPEST = 12
_SHOWN = 70
_WINDOWS_FOLDER = re.compile(r"c:\\windows\\(system32|sysnative|syswow64)(\\wbem)?")
_CODE_OPTION = dict.fromkeys((*SHELLS, "su"), "-[a-z]*c[a-z]*|--command") | {
    **dict.fromkeys(("python", "python3"), "-c"),
    **dict.fromkeys(("perl", "ruby", "node", "osascript"), "-[lnp]*e"),
    **dict.fromkeys(("pwsh", "powershell"), "(?i)-(c|command|e|enc|encodedcommand)"),
    "cmd": "(?i)/[ck]",
}
_SHELL_OF = {"<sh>": Shell.BASH, "<bash>": Shell.BASH, "<zsh>": Shell.ZSH, "<python>": Shell.PYTHON}
_FROM_INPUT = Word(ANY, "(its input)")


def read_call(
    found: Findings, words: Sequence[Word], line: int, *, windows: bool = False, has_input: bool = True
) -> list[tuple[Shell, str]]:
    """Records the call and those that it makes, and returns any code that it hands to a Unix shell or Python."""
    code = []
    calls = [(words, 0)] if words else []
    while calls:
        words, depth = calls.pop()
        found.spend(sum(2 + len(word.text) // 10 for word in words))
        # No program has such a name. It comes from a variable that is empty, and the shell finds nothing.
        if not words[0].text or re.fullmatch(r"-[\w-]+", words[0].text):
            continue
        name, is_installed = _program(words[0], windows)
        fit, inner = _fit(name, words[1:], windows) if is_installed and depth < _DEEPEST else (Fit(), [])
        shown = name if is_exact(name) else words[0].written
        found.effects.append(Effect("command", shown, line, needs_administrator=name in ("sudo", "doas")))
        if not fit.fits or (fit.passes_input_on and has_input):
            if not _note_code(found, words, line):
                unsure = [word.written for word in words[fit.reached + 1 :][:1] if word.text.startswith(ANY)]
                is_listed = is_installed and name in (WINDOWS if windows else UNIX)
                found.doubt(_describe(words, fit.reached + 1), line, name, "".join(unsure * is_listed))
            continue
        calls += ((each, depth + 1) for each in inner if each)
        if hosts := [word for role, word in fit.roles if role in ("<host>", "<peer>", "<url>")]:
            found.contact(name, hosts, line)
        if any(role == "<sql>" for role, _ in fit.roles):
            found.assume(QUERIES_DATABASE, line)
        code += [(_SHELL_OF[role], word.text) for role, word in fit.roles if role in _SHELL_OF]
    return code


def _program(word: Word, windows: bool) -> tuple[str, bool]:
    """Its name, and whether it is the system's own program of that name."""
    if windows:
        folder, separator, name = word.text.lower().replace("/", "\\").rpartition("\\")
        return name.removesuffix(".exe"), not separator or bool(_WINDOWS_FOLDER.fullmatch(folder))
    folder, separator, name = word.text.rpartition("/")
    return name, not separator or bool(UNIX_FOLDER.fullmatch(folder)) or folder in PRODUCT_FOLDERS


def _fit(name: str, arguments: Sequence[Word], windows: bool) -> tuple[Fit, list[Sequence[Word]]]:
    """How the call fits what is known, and the calls that it makes in turn."""
    inner: list[Sequence[Word]] = []
    # These have the same options on every system.
    windows &= name not in _PORTABLE
    if windows:
        if name == "cmd":
            return _fit_cmd(arguments)
        arguments = [replace(word, text=re.sub("^/", "-", word.text.lower())) for word in arguments]
    elif name == "printf" and len(arguments) == 1:
        # Its one option, -v, does nothing without a format after it.
        return Fit(fits=True), []
    elif name == "find":
        arguments, inner = _without_commands(arguments)
    fit = best_fit((WINDOWS if windows else UNIX).get(name, ()), arguments, windows=windows)
    if name == "xargs" and fit.inner:
        return fit, [_with_input(arguments[: fit.reached], fit.inner)]
    return fit, [*inner, fit.inner]


def _fit_cmd(arguments: Sequence[Word]) -> tuple[Fit, list[Sequence[Word]]]:
    text = " ".join(word.text for word in arguments)
    # Only one command, with nothing that cmd itself would expand, quote or redirect.
    if not re.fullmatch(r"(?i)/c [\w /\\:.*-]+", text):
        return Fit(), []
    return Fit(fits=True), [[Word(part, part) for part in text.split()[1:]]]


def _without_commands(arguments: Sequence[Word]) -> tuple[list[Word], list[Sequence[Word]]]:
    """The arguments of `find` itself, and the commands that it runs."""
    own: list[Word] = []
    calls: list[Sequence[Word]] = []
    call: list[Word] | None = None
    may_have_ended = False
    for before, word in pairwise([Word(""), *arguments]):
        if call is None:
            own.append(word)
            may_have_ended = False
            call = [] if word.text in ("-exec", "-execdir") else None
        elif word.text == ";" or (word.text == "+" and before.text == "{}"):
            calls.append(call)
            call = None
        else:
            path = replace(word, text=word.text.replace("{}", f"./{ANY}" if word.text == "{}" else ANY))
            call += [path, path] if word.text == "{}" and call else [path]
            # An unknown argument could be the semicolon, which would hand this one to find.
            if may_have_ended and word.text.startswith(("-", ANY)):
                own.append(word)
            may_have_ended |= word.text.startswith(ANY)
    return own, [*calls, call or []]


def _with_input(options: Sequence[Word], command: Sequence[Word]) -> list[Word]:
    """The command as xargs runs it."""
    texts = [word.text for word in options]
    marks = [
        after if text == "-I" else text[2:] for text, after in pairwise([*texts, ""]) if text[:2] == "-I"
    ]
    if not marks and not any("I" in text for text in texts):
        return [*command, _FROM_INPUT, _FROM_INPUT]
    if len(marks) != 1 or not is_exact(marks[0]):
        return [_FROM_INPUT]
    return [*(replace(word, text=word.text.replace(marks[0], ANY)) for word in command), _FROM_INPUT]


def _note_code(found: Findings, words: Sequence[Word], line: int) -> bool:
    """Records the code that the call gives to an interpreter, if it does."""
    interpreter = ""
    for index, word in enumerate(words):
        name = re.split(r"[/\\]", word.text[-200:])[-1].lower().removesuffix(".exe")
        if name == "eval" and index < 2:
            found.evaluate(name, names_in(words), line)
            return True
        if interpreter and re.fullmatch(_CODE_OPTION[interpreter], word.text[:40]):
            # A Unix shell takes what follows its code as data. PowerShell and cmd take all of it as code.
            end = None if interpreter in ("cmd", "pwsh", "powershell") else index + 2
            found.evaluate(f"{interpreter} {word.text}", names_in(words[index:end]), line)
            return _program(words[0], False)[0] == interpreter
        interpreter = name if name in _CODE_OPTION else interpreter
    return False


def _describe(words: Sequence[Word], culprit: int) -> str:
    """The call as it is written, shortened so that the argument that is not known stays in view."""
    written = [" ".join(word.written.split()) for word in words[: culprit + 20]]
    # One word of the source may have become several arguments.
    text = " ".join(each for before, each in pairwise(["", *written]) if each != before)
    if culprit < len(words) and len(" ".join(written[: culprit + 1])) > _SHOWN:
        return " ".join([written[0], *["…"] * (culprit > 1), *written[culprit : culprit + 2]])
    return text
