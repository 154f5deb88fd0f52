"""The ways to call a program that are known to read, and whether a call is one of them.

A table has a line for each program: its names, a colon, and its usage. Indented lines below it are
alternatives, each of which adds to that usage.

    -[abc]  -[kt]=      Letters that may be run together, without and with a value
    -n|--name           An option; with =, it takes a value, and with =OPERAND, only such a value
    --get-*             Options that start so
    !-l|--list          An option that must be given, before the operands that are written after it
    --                  What follows it is no option
    status|show-*       An operand. One that starts with a dash is written in brackets: (-read|read)
    _                   Any operand that cannot be taken for an option
    [OPERAND]           It may be left out
    OPERAND...          Any number of them
    <name>              An operand that passes the check of that name. For <host>, <path> and <last>, it may
                        start with unknown text, so use them only where no option that could pass does harm
    <leading>           The options written so far must come before the first operand
    <command>           The rest is another command
    <no-input>          Its input must be empty, because the program passes that on
    **                  The rest may be anything, because no option or operand makes the program change things
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from sealrun_server.catalog.review.environment import is_harmless_variable
from sealrun_server.catalog.review.findings import Word, is_scratch, leaves_no_trace
from sealrun_server.catalog.review.small_languages import (
    awk_only_reads,
    perl_only_reads,
    sed_only_reads,
    sql_only_reads,
    wmi_only_reads,
)
from sealrun_server.catalog.review.tables import read_table
from sealrun_server.catalog.review.values import ANY, JOB, NUMBER, PLAIN, SCRATCH, is_exact

Check = Callable[[str], object]
_CHECKS: dict[str, Check] = {
    "_": lambda _: True,
    "<host>": lambda _: True,
    "<peer>": lambda _: True,
    "<last>": lambda _: True,
    # For programs whose options are whole words, none of which has a slash.
    "<path>": lambda text: not text.startswith(ANY) or "/" in text,
    # Other schemes, such as gopher, can speak to any service.
    "<url>": re.compile(r"https?://|(localhost|[\d.]+):\d+(/|$)|[\w.-]+(/|$)").match,
    "<output>": leaves_no_trace,
    "<scratch>": is_scratch,
    "<cleanup>": re.compile(rf"rm( -[rf]+| --)*( (['\"]?){SCRATCH}?\3)*( 2?> ?/dev/null| 2>&1)*").fullmatch,
    "<job>": re.compile(rf"{JOB}|%[%\d]").fullmatch,
    "<number>": re.compile(rf"[\d.{NUMBER}]+").fullmatch,
    "<key>": lambda text: "=" not in text and ANY not in text,
    "<temporary>": re.compile(r"/tmp/[^/]*").fullmatch,
    # rpm expands macros in some operands, and a macro can run a command.
    "<package>": lambda text: "%" not in text and ANY not in text,
    # With %n, printf sets a variable.
    "<layout>": lambda text: not re.search(r"%[^a-zA-Z%\\]*+[hjlLtz]*+n", text.replace("%%", "")),
    "<service>": lambda text: "/" not in text and ANY not in text,
    "<variable>": lambda text: "=" in text and is_harmless_variable(text.partition("=")[0], exported=True),
    "<format>": lambda text: not re.search(rf"%output|^@|{ANY}", text),
    "<awk>": awk_only_reads,
    "<sed>": sed_only_reads,
    "<perl>": perl_only_reads,
    "<sql>": sql_only_reads,
    "<wmi>": wmi_only_reads,
    "<home>": re.compile(rf"~[\w{PLAIN}]*").fullmatch,
    "<bash>": is_exact,
    "<zsh>": is_exact,
    "<python>": is_exact,
    # It is read as Bash, so it may have none of the syntax that means something else to a plainer shell.
    "<sh>": lambda text: is_exact(text) and not re.search(r"(?<!\$)\(\(|\[\[|\$['\[]|&>|function", text),
}
_UNKNOWN_ALLOWED = ("<host>", "<path>", "<last>")
_LONGEST_PATTERN_MATCH = 1000


@dataclass(frozen=True)
class _Operand:
    role: str
    check: Check
    optional: bool = False
    repeats: bool = False
    # How many of the required options come before it.
    follows: int = 0


@dataclass
class Usage:
    # Each option's value, or None if it takes none.
    options: dict[str, _Operand | None] = field(default_factory=dict)
    prefixes: tuple[str, ...] = ()
    leading: frozenset[str] = frozenset()
    required: list[list[str]] = field(default_factory=list)
    operands: list[_Operand] = field(default_factory=list)
    rest: str = ""
    passes_input_on: bool = False


@dataclass
class Fit:
    """How far a call fits a usage."""

    fits: bool = False
    # How many arguments were accepted.
    reached: int = 0
    # The arguments that have a role, such as <host>.
    roles: list[tuple[str, Word]] = field(default_factory=list)
    inner: Sequence[Word] = ()
    passes_input_on: bool = False


def load_table(name: str) -> dict[str, list[Usage]]:
    table: dict[str, list[Usage]] = {}
    for programs, shared, alternatives in read_table(name):
        usages = [_usage(f"{shared} {each}") for each in alternatives or [""]]
        for program in programs:
            table.setdefault(program, []).extend(usages)
    return table


def _usage(text: str) -> Usage:
    usage = Usage()
    for token in text.split():
        if token in ("**", "<command>"):
            usage.rest = token
        elif token == "<leading>":
            usage.leading = frozenset(usage.options)
        elif token == "<no-input>":
            usage.passes_input_on = True
        elif token.startswith(("-", "!-")):
            written, takes_value, value = token.removeprefix("!").partition("=")
            names = [f"-{letter}" for letter in written[2:-1]] if written[1] == "[" else written.split("|")
            usage.prefixes += tuple(name[:-1] for name in names if name.endswith("*"))
            usage.options |= dict.fromkeys(names, _operand(value or "_") if takes_value else None)
            usage.required += [names] * token.startswith("!")
        else:
            usage.operands.append(replace(_operand(token), follows=len(usage.required)))
    return usage


def _operand(token: str) -> _Operand:
    repeats, optional = token.endswith("..."), token.startswith("[")
    role = token[1:-1] if optional else token.removesuffix("...")
    if role in _CHECKS:
        return _Operand(role, _CHECKS[role], optional or repeats, repeats)
    pattern = re.compile(re.sub(r"[.+?$\\]", r"\\\g<0>", role).replace("*", ".*"), re.DOTALL)

    def check(text: str) -> object:
        return pattern.fullmatch(text if len(text) < _LONGEST_PATTERN_MATCH else text[:100] + ANY)

    return _Operand(role, check, optional or repeats, repeats)


def best_fit(usages: Sequence[Usage], arguments: Sequence[Word], *, windows: bool = False) -> Fit:
    """The first usage that fits, or else the one that accepts the most arguments."""
    best = Fit()
    for usage in usages:
        fit = _Matcher(usage, arguments, windows).match()
        if fit.fits:
            return fit
        best = max(best, fit, key=lambda each: each.reached)
    return best


class _Matcher:
    def __init__(self, usage: Usage, arguments: Sequence[Word], windows: bool) -> None:
        self.usage, self.arguments, self.windows = usage, arguments, windows
        self.operands = list(usage.operands)
        self.missing = list(usage.required)
        self.fit = Fit(passes_input_on=usage.passes_input_on)
        self.options_ended = self.has_operand = False

    def match(self) -> Fit:
        fit = self.fit
        while fit.reached < len(self.arguments):
            word = self.arguments[fit.reached]
            if self.usage.rest == "**" and not self.operands and not self.missing:
                break
            if self._is_option(word.text):
                if not self._option(word):
                    return fit
            elif not self._operand(word):
                if self.usage.rest != "<command>" or word.text.startswith(ANY):
                    return fit
                fit.inner = self.arguments[fit.reached :]
                break
            fit.reached += 1
        fit.fits = not self.missing and all(operand.optional for operand in self.operands)
        return fit

    def _is_option(self, text: str) -> bool:
        if self.options_ended or not text.startswith("-") or text == "-":
            return False
        return not any(each.role.startswith("(-") and each.check(text) for each in self.operands[:1])

    def _operand(self, word: Word) -> bool:
        while self.operands:
            operand = self.operands[0]
            # Many programs take all that follows an operand for operands, as in `kill 1 -0`.
            if any(names in self.missing for names in self.usage.required[: operand.follows]):
                return False
            may_be_option = word.text.startswith(ANY) and not self.options_ended
            if (operand.role in _UNKNOWN_ALLOWED or not may_be_option) and self._accept(operand, word):
                del self.operands[: not operand.repeats]
                self.has_operand = True
                return True
            if not operand.optional:
                break
            del self.operands[0]
        return False

    def _accept(self, operand: _Operand, word: Word) -> bool:
        accepted = bool(operand.check(word.text))
        if accepted and operand.role.startswith("<"):
            self.fit.roles.append((operand.role, word))
        return accepted

    def _option(self, word: Word) -> bool:
        text, options = word.text, self.usage.options
        name, separator, value = text.partition(":" if self.windows else "=")
        if text in options:
            self.options_ended = text == "--"
            return self._given(text, None, word)
        if separator and options.get(name) and (self.windows or name.startswith("--")):
            return self._given(name, value, word)
        if prefix := next((each for each in self.usage.prefixes if text.startswith(each)), None):
            return self._given(f"{prefix}*", None, word)
        if self.windows or text.startswith("--"):
            return False
        for index, letter in enumerate(text[1:], 2):
            if options.get(f"-{letter}"):
                # If the attached value were empty, the option would take the next argument instead.
                return text[index:] != ANY and self._given(f"-{letter}", text[index:] or None, word)
            if f"-{letter}" not in options:
                return False
            if not self._given(f"-{letter}", None, word):
                return False
        return True

    def _given(self, name: str, attached: str | None, word: Word) -> bool:
        if self.has_operand and name in self.usage.leading:
            return False
        self.missing = [names for names in self.missing if name not in names]
        wanted = self.usage.options[name]
        if wanted is None:
            return True
        if attached is not None:
            return self._accept(wanted, Word(attached, word.written, word.names))
        if self.fit.reached + 1 == len(self.arguments):
            return False
        value = self.arguments[self.fit.reached + 1]
        # Another system's version of the program may take no value here, and obey this as an option.
        if re.match("--?[A-Za-z]", value.text) or not self._accept(wanted, value):
            return False
        self.fit.reached += 1
        return True
