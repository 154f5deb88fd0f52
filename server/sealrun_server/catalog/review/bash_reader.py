"""Finds what a Bash or zsh script runs, writes and sets, and holds each against what is known to read."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise, product

from sealrun_server.catalog.review import bash_outputs
from sealrun_server.catalog.review.bash_failures import Guards
from sealrun_server.catalog.review.bash_parser import Unreadable, parse
from sealrun_server.catalog.review.bash_tree import (
    DECLARING,
    Assignment,
    Command,
    Function,
    Group,
    Phrase,
    Redirect,
    Statement,
    Substitution,
)
from sealrun_server.catalog.review.bash_words import Expanded, Expander
from sealrun_server.catalog.review.environment import is_harmless_variable, is_system_path
from sealrun_server.catalog.review.findings import Findings, Sink, Use, Word, leaves_no_trace
from sealrun_server.catalog.review.programs import SHELLS, UNIX, read_call
from sealrun_server.catalog.review.values import (
    ANY,
    BREAK,
    MANY,
    MOST_ALTERNATIVES,
    NUMBER,
    QUOTES,
    SCRATCH,
    Holds,
    Reference,
    arguments_in,
)
from sealrun_shared.reserved_names import is_reserved
from sealrun_shared.text import quoted
from sealrun_shared.tool import Shell

_DEEPEST_CODE = 3
_STEPS_A_CHARACTER = 20
_POSITIONS = 9
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_NUMERIC = re.compile(f"[-0-9 {NUMBER}{QUOTES}]*")
_TEST_WORD = "a test in [ ], unquoted or after -v"
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
# One shell or both take whatever is assigned to these as a sum.
_INTEGERS = ("OPTIND", "SECONDS", "RANDOM", "COLUMNS", "LINES", "UID")
# zsh takes the arguments of these as sums, and those of printf if its format has such a conversion.
_ZSH_CALCULATING = ("exit", "return", "shift", "break", "continue")
_NUMERIC_CONVERSION = re.compile(r"%[^a-zA-Z%*]*+[^sbq%]")
# The device agent defines these for every script. They only print.
_JSON_FUNCTIONS = ("json_object", "json_array", "json_strings")
# Hooks that the shell calls by itself, keywords that come before a function, and builtins that are handled here.
_SHELLS_OWN = re.compile(
    r"command_not_found_handler?|TRAP\w+|chpwd|zsh\w+|precmd|preexec|periodic|coproc|select|repeat|foreach|time"
    r"|nocorrect|noglob|-.*|float|integer|let|shift|getopts|read(array|only)?|mapfile|unset|local|declare|typeset|export"
)
# Programs of macOS whose names scripts commonly give to functions of their own.
_EVERYDAY_NAMES = ("log", "profiles")
# The system's own descriptions of itself, which only set these variables and others that no script relies on.
_RELEASE_FILES = ("/etc/os-release", "/usr/lib/os-release", "/etc/lsb-release")
_RELEASE_VARIABLES = (
    "NAME ID ID_LIKE PRETTY_NAME VERSION VERSION_ID VERSION_CODENAME VARIANT VARIANT_ID BUILD_ID HOME_URL "
    "DISTRIB_ID DISTRIB_RELEASE DISTRIB_CODENAME DISTRIB_DESCRIPTION"
)
# For each builtin that fills the variables that it is given: its options without a value, and with one.
_FILLING = {
    "read": ("ersaA", "dnNptu"),
    "mapfile": ("t", "dnsu"),
    "readarray": ("t", "dnsu"),
    "unset": ("v", ""),
}


def read_bash(
    found: Findings, source: str, given: Mapping[str, Sequence[str]], shell: Shell = Shell.BASH
) -> None:
    """`given` has what each parameter may hold, by name and by position."""
    with found.bounded():
        _Reader(found, shell, 0).read(source, given, 1)


def read_code(found: Findings, code: str, shell: Shell, line: int, depth: int = 1) -> None:
    """Code that another script hands to a shell or to Python on this line."""
    if depth > _DEEPEST_CODE:
        found.unread = "it hands code from shell to shell too many times"
        return
    found.spend(_STEPS_A_CHARACTER * len(code))
    inner = Findings(steps_left=found.steps_left)
    if shell is Shell.PYTHON:
        # Each of the two languages can start the other.
        from sealrun_server.catalog.review.python_reader import read_python_code

        read_python_code(inner, code)
    else:
        reader = _Reader(inner, shell, depth)
        reader.values.budget = _STEPS_A_CHARACTER * len(code)
        reader.read(code, {}, line)
    found.absorb(inner, line)


class _Reader:
    def __init__(self, found: Findings, shell: Shell, depth: int) -> None:
        self.found, self.shell, self.depth = found, shell, depth
        self.words = Expander(found, shell, self._walk, self._set_unseen, unset=ANY if depth else "")
        self.values, self.defined = self.words.values, self.words.defined
        self.bodies: dict[str, list[Function]] = {}
        self.functions: set[str] = set()
        self.integers = set(_INTEGERS)
        self.arrays = {"GROUPS"}
        self.constants: set[str] = set()
        self.guards = Guards()
        self.has_trap = False
        # The variables that a failure may empty after they have been set. Only a trap would see that.
        self.set_again: list[str] = []
        # These need the values of variables, and so wait until every assignment has been seen.
        self.checks: list[Callable[[], None]] = []

    def read(self, source: str, given: Mapping[str, Sequence[str]], line: int) -> None:
        for name, texts in given.items():
            for text in texts:
                self.values.assign(name, [text])
            self.defined.add(name)
            self.values.assign(f"{name}[@]", [MANY], Holds.LIST)
        try:
            for statement in parse(source, zsh=self.shell is Shell.ZSH, line=line).statements:
                self.words.line_may_be_cut &= not (isinstance(statement, Group) and statement.starts_line)
                self.guards.see_outermost(statement, may_be_skipped=self.words.line_may_be_cut)
                self._walk(statement)
            while self.bodies:
                name = next(iter(self.bodies))
                self._forget_arguments(name)
                self._enter(name)
            for check in self.checks:
                check()
            if not self.found.doubts:
                self._check_arithmetic()
                self._check_after_failures()
        except Unreadable as error:
            self.found.unread = f"the syntax at {quoted(error.text)} on line {error.line} is not understood"

    def _check_arithmetic(self) -> None:
        """Bash runs a command that is hidden in text which it takes as a number."""
        sums = [sink for sink in self.found.sinks if sink.use is Use.ARITHMETIC]
        for name, line in {name: sink.line for sink in sums for name in sink.names}.items():
            if not all(map(_NUMERIC.fullmatch, self.values.texts([Reference(name)]))):
                self.found.assume("arithmetic or an unquoted test uses text that could hide a command", line)

    def _check_after_failures(self) -> None:
        """Checks it all again, with nothing in place of each value that a failure would lose."""
        lost = self.words.fallible + self.set_again * self.has_trap
        if not lost or self.found.unproven:
            return
        for name in lost:
            self._set(name, [""], [""])
        found, self.found = self.found, Findings(steps_left=self.found.steps_left)
        for check in self.checks:
            check()
        trial, self.found = self.found, found
        found.spend(found.steps_left - trial.steps_left)
        if trial.doubts or trial.unread or trial.unproven:
            line = trial.doubts[0].line if trial.doubts else self.words.line
            found.assume("a command could do something else if a failure left one of its values empty", line)

    def _walk(self, statement: Statement) -> None:
        match statement:
            case Command():
                if not bash_outputs.asks_scutil([statement]):
                    self._command(statement)
            case Function():
                self._function(statement)
            case Group(statements, is_pipeline=True):
                asks_scutil = bash_outputs.asks_scutil(statements[:2])
                if isinstance(statements[1], Command) and bash_outputs.prints_nothing(statements[0]):
                    statements[1].has_input = False
                for stage in statements[2 * asks_scutil :]:
                    with self.defined.branch():
                        self._walk(stage)
                if _is_shell(statements[-1]) and isinstance(statements[-1], Command):
                    names = self.words.printed_names(statements[-2])
                    self.found.evaluate("a shell's input", names, statements[-1].line)
            case Group(statements, certain=True):
                self.guards.see_group(statement)
                for each in statements:
                    self._walk(each)
            case Group(statements):
                with self.defined.branch():
                    for each in statements:
                        self._walk(each)

    def _function(self, function: Function) -> None:
        name = function.name
        if _SHELLS_OWN.fullmatch(name) or (name in UNIX and name not in _EVERYDAY_NAMES):
            self.found.doubt(f"a function that replaces {name}", function.line)
        if self.words.line_may_be_cut and self.defined.is_outermost:
            self.found.assume("an error could keep a function from being defined", function.line)
        was_entered = name in self.functions and name not in self.bodies
        passes_for_known = name in (*_EVERYDAY_NAMES, *_JSON_FUNCTIONS)
        self.defined.add(f"{name}()")
        self.functions.add(name)
        self.bodies.setdefault(name, []).append(function)
        if passes_for_known:
            self._forget_arguments(name)
        # Its first call may be one that has been read already, or that is taken for another command's.
        if was_entered or passes_for_known:
            self._enter(name)

    def _enter(self, name: str) -> None:
        """A body is read at its first call, when the least is defined that it can rely on."""
        for function in self.bodies.pop(name, ()):
            with self.words.inside(name):
                self._walk(function.body)

    def _command(self, command: Command) -> None:
        self.words.line = line = command.line
        name = command.words[0].constant if command.words and not command.keyword else None
        self.guards.see_command(command)
        words = [self.words.expand(word) for word in command.words]
        fed = [each for redirect in command.redirects for each in self._redirect(redirect, command)]
        self.words.line = line
        if command.keyword == "[[":
            self._test(command.words, words)
        elif name in DECLARING:
            self._declaration(command, words)
        else:
            for assignment in command.assignments:
                self._assignment(assignment, command, exported=bool(words))
            if words and not command.keyword:
                if fed and _is_shell(command):
                    self.found.evaluate("a shell's input", fed, line)
                self._call(name or "", command, words, fed)
                self.words.line_may_be_cut |= name not in ("set", "echo", "cd")

    def _call(self, name: str, command: Command, words: list[Expanded], fed: list[str]) -> None:
        constants = [word.constant for word in command.words[1:]]
        if f"{name}()" in self.defined:
            self._pass_arguments(name, words[1:])
            self._enter(name)
            return
        if name in _JSON_FUNCTIONS:
            return
        if name in ("[", "test"):
            # Its -v evaluates a subscript, and a word that is split can bring its own -v.
            for before, word in pairwise(words):
                if before.written == "-v" or not word.is_single:
                    self.found.sinks.append(Sink(Use.ARITHMETIC, _TEST_WORD, command.line, word.names))
        for index in range(self._first_sum(name, constants) or len(words), len(words)):
            self.words.calculate_word(command.words[index], words[index])
        if name == "let":
            return
        self.has_trap |= name == "trap"
        if name == "trap" and constants and constants[0] and not constants[0].startswith("-"):
            with self.defined.branch():
                self._walk(parse(constants[0], zsh=self.shell is Shell.ZSH, line=command.line))
        elif (filled := _filled(name, command.words[1:])) is not None:
            for variable in filled:
                self._set_unseen(variable, "" if name == "unset" else ANY)
                self.found.flow(fed, self.words.key(variable))
                if variable in self.integers:
                    self.words.calculate_names(fed)
            if name in ("mapfile", "readarray") or any(
                re.match(r"-\w*[aA]", each or "") for each in constants
            ):
                self.arrays.update(filled)
            if name == "unset":
                self.checks.append(lambda: self._check_unset(filled, command.line))
        elif name == "shift" or (name == "set" and constants[:1] == ["--"]):
            self._forget_arguments(self.words.scope)
        elif name in (".", "source") and len(constants) == 1 and constants[0] in _RELEASE_FILES:
            for variable in _RELEASE_VARIABLES.split():
                self._set(variable, [ANY], [MANY])
        else:
            inputs = [(each.operator, each.target.constant) for each in command.redirects if _is_input(each)]
            has_input = inputs != [("<", "/dev/null")] if inputs else command.has_input
            self.checks.append(lambda: self._run(words, command.line, has_input))

    def _first_sum(self, name: str, constants: list[str | None]) -> int | None:
        """The place of the first word that the builtin takes as a sum."""
        if self.shell is not Shell.ZSH:
            return 1 if name == "let" else None
        if name == "printf" and constants:
            layout = constants[0]
            is_plain = (
                layout and layout[0] != "-" and not _NUMERIC_CONVERSION.search(layout.replace("%%", ""))
            )
            return None if is_plain else 2
        return 1 if name in ("let", *_ZSH_CALCULATING) else None

    def _run(self, words: list[Expanded], line: int, has_input: bool) -> None:
        for call in self._alternatives(words, line):
            for shell, code in read_call(self.found, call, line, has_input=has_input):
                read_code(self.found, code, shell, line, self.depth + 1)

    def _alternatives(self, words: list[Expanded], line: int) -> Iterator[list[Word]]:
        choices, count = [], 1
        for word in words:
            texts = self._texts(word, line)
            if count * len(texts) > MOST_ALTERNATIVES:
                texts = [MANY]
            count *= len(texts)
            choices.append(
                [[Word(each, word.written, word.names) for each in arguments_in(t)] for t in texts]
            )
        return ([each for word in chosen for each in word] for chosen in product(*choices))

    def _texts(self, word: Expanded, line: int) -> list[str]:
        texts = self.values.texts(word.template)
        if len(texts) > 1 and any(SCRATCH in text and text.replace(SCRATCH, "") in texts for text in texts):
            self.found.advice[line] = (
                "If it is meant for a temporary folder, put `|| exit` after mktemp. Otherwise remove it"
            )
        return texts

    # Variables

    def _assignment(
        self, assignment: Assignment, command: Command, *, exported: bool, is_local: bool = False
    ) -> None:
        name, line = assignment.name, command.line
        is_list = assignment.is_array or command.keyword == "for"
        if assignment.index:
            self.words.subscript(name, assignment.index)
        items = [self.words.expand(item, splits=is_list) for item in assignment.items]
        self.words.line = line
        template = [part for item in items for part in (BREAK, *item.template)][1:]
        names = [each for item in items for each in item.names]
        # Only now, because `local n=$n` reads the outer variable.
        if is_local:
            self.words.make_local(name)
        self.found.flow(names, self.words.key(name))
        if name in self.integers:
            for phrase, item in zip(assignment.items, items, strict=True):
                self.words.calculate_word(phrase, item)
        if assignment.is_array or assignment.index:
            self.arrays.add(name)
        if name == "PATH" and not is_list and not assignment.is_partial:
            self.checks.append(lambda: self._check_path(template, line))
            return
        self._check_variable(name, exported=exported)
        is_for_read = bool(command.words) and command.words[0].constant == "read"
        self.values.splits_at_spaces &= name != "IFS" or is_for_read
        # An element with a subscript, as in ([2]=a), can land anywhere in its array.
        if assignment.is_partial or any(
            item.written.startswith("[") for item in items if assignment.is_array
        ):
            self._set(name, [ANY], [MANY])
        elif assignment.is_array:
            self._set(name, [ANY], template)
        else:
            self.values.assign(name, template, Holds.EACH_ITEM if is_list else Holds.TEXT)
            self.values.assign(f"{name}[@]", [MANY], Holds.LIST)
        if self._assigns_for_good(command):
            parts = (part for item in assignment.items for part in item.parts)
            self._define(name, any(isinstance(part, Substitution) and part.is_checked for part in parts))

    def _assigns_for_good(self, command: Command) -> bool:
        """Not for one program alone, nor where the shell may refuse the command."""
        builtin, *options = [word.constant or "" for word in command.words] or ["declare"]
        # The Bash of macOS has neither -g nor -A.
        is_refused = (builtin == "local" and not self.words.scope) or any(
            re.match(r"-\w*[gA]", each) for each in options
        )
        return builtin in DECLARING and not command.redirects and not is_refused

    def _define(self, name: str, is_checked: bool) -> None:
        self.words.line_may_be_cut |= name in self.constants or is_reserved(name, self.shell)
        if name in self.defined or not self.defined.is_outermost:
            self.set_again += [name] * is_checked
        elif self.words.line_may_be_cut:
            self.words.fallible.append(name)
        self.defined.add(name)

    def _set(self, name: str, text: Sequence[str | Reference], items: Sequence[str | Reference]) -> None:
        self.values.assign(name, text)
        self.values.assign(f"{name}[@]", items, Holds.LIST)

    def _set_unseen(self, name: str, text: str) -> None:
        """For a variable that is set by other means than an assignment."""
        self._check_variable(name, exported=False)
        self.values.splits_at_spaces &= name != "IFS" or not text
        self._set(name, [text], [MANY if text else ""])

    def _check_variable(self, name: str, *, exported: bool) -> None:
        if not is_harmless_variable(name, exported=exported, shell=self.shell):
            self.found.doubt(f"setting the variable {name}", self.words.line)

    def _check_path(self, template: Sequence[str | Reference], line: int) -> None:
        if not all(is_system_path(text.replace(QUOTES, "")) for text in self.values.texts(template)):
            self.found.doubt("setting the variable PATH", line)

    def _check_unset(self, names: list[str], line: int) -> None:
        """Removing a function uncovers the program of that name."""
        for name in self.functions.intersection(names):
            self.found.doubt(f"unset {name}", line)

    def _check_arrays(self, names: set[str], builtin: str, line: int) -> None:
        """A declaration evaluates a text even without -a, if its variable is an array already."""
        for name in sorted(names & self.arrays):
            self.found.doubt(f"{builtin} {name}=, which gives an array a text", line)

    def _declaration(self, command: Command, words: list[Expanded]) -> None:
        builtin, *rest = (word.constant or "" for word in command.words)
        flags = "".join(text[1:] for text in rest if text.startswith("-"))
        bare = [text for text in rest if not text.startswith("-")]
        # Bash evaluates a text that is given to an array, such as "($(reboot))".
        evaluates = re.search("[aA]", flags) and not all(each.is_array for each in command.assignments)
        if evaluates or flags.strip("aAgirx") or not all(map(_NAME.fullmatch, bare)):
            self.found.doubt(" ".join(word.written for word in words), command.line)
            return
        exported = builtin == "export" or "x" in flags
        is_local = builtin not in ("export", "readonly") and "g" not in flags
        for name in (*bare, *(each.name for each in command.assignments)):
            if "i" in flags:
                self.integers.add(name)
                self.values.assign(name, [NUMBER])
            if "A" in flags:
                self.words.tables.add(name)
            if "a" in flags or "A" in flags:
                self.arrays.add(name)
        for name in bare:
            if name != "PATH" or is_local:
                self._check_variable(name, exported=exported)
            if is_local:
                self.words.make_local(name)
            # A read-only variable stays empty, whatever is assigned to it later.
            if is_local or (builtin != "export" and name not in self.defined):
                self._set(name, [""], [""])
        texts = {each.name for each in command.assignments if not each.is_array and not each.index}
        self.checks.append(lambda: self._check_arrays(texts, builtin, command.line))
        for assignment in command.assignments:
            self._assignment(assignment, command, exported=exported, is_local=is_local)
        if builtin == "readonly" or "r" in flags:
            self.constants.update(bare, (each.name for each in command.assignments))

    def _pass_arguments(self, function: str, arguments: list[Expanded]) -> None:
        every = [part for each in arguments for part in (BREAK, *each.template)][1:]
        self.values.assign(f"{function}:@", every, Holds.LIST)
        self.found.flow((name for each in arguments for name in each.names), f"{function}:@")
        in_place = True
        for index in range(_POSITIONS):
            argument = arguments[index] if index < len(arguments) else Expanded([""], "", (), is_single=True)
            in_place &= argument.is_single
            self.values.assign(f"{function}:{index + 1}", argument.template if in_place else [ANY])
            self.found.flow(argument.names, f"{function}:{index + 1}")

    def _forget_arguments(self, function: str) -> None:
        prefix = f"{function}:" if function else ""
        self.values.assign(f"{prefix}@", [MANY], Holds.LIST)
        for position in range(1, _POSITIONS + 1):
            self.values.assign(f"{prefix}{position}", [ANY])

    # Tests and redirections

    def _test(self, phrases: list[Phrase], words: list[Expanded]) -> None:
        for index, word in enumerate(words[:-1]):
            if word.written in _COMPARISONS and index:
                for side in (index - 1, index + 1):
                    self.words.calculate_word(phrases[side], words[side])
            elif word.written == "-v":
                self.words.calculate_names(words[index + 1].names)

    def _redirect(self, redirect: Redirect, command: Command) -> tuple[str, ...]:
        """Returns the variables whose values it feeds to the command."""
        target = self.words.expand(redirect.target)
        if redirect.operator.startswith("<<"):
            return target.names
        # What is written to >( ) goes to a command, which has been read like any other.
        if redirect.operator in (">", ">>", "&>") and _is_process(redirect.target):
            return ()
        self.checks.append(lambda: self._check_redirect(redirect, target, command))
        return ()

    def _check_redirect(self, redirect: Redirect, target: Expanded, command: Command) -> None:
        operator = redirect.operator
        for text in self._texts(target, command.line):
            path = text.replace(QUOTES, "")
            if path.startswith(("/dev/tcp/", "/dev/udp/")):
                self.found.contact(path[:8], [Word(path[9:], target.written, target.names)], command.line)
                # Opening a port and sending nothing is a check that it answers.
                reads = [word.constant for word in command.words] in ([":"], ["true"], ["echo"])
            elif operator == "<":
                # On another descriptor, a file could be reopened for writing, and a socket written to.
                reads = redirect.descriptor in ("", "0")
            elif operator.endswith("&") and re.fullmatch(r"[1-9]\d*|-", path):
                reads = True
            else:
                reads = operator != "<&" and leaves_no_trace(path)
            if not reads:
                shown = f"{redirect.descriptor}{operator} {target.written}"
                self.found.doubt(shown, command.line, ">" if ">" in operator else "")


def _is_process(phrase: Phrase) -> bool:
    return len(phrase.parts) == 1 and isinstance(phrase.parts[0], Substitution) and phrase.parts[0].is_process


def _is_input(redirect: Redirect) -> bool:
    return redirect.descriptor == "0" or (not redirect.descriptor and redirect.operator.startswith("<"))


def _is_shell(statement: Statement) -> bool:
    """Whether it is a shell that takes its code from its input."""
    if not isinstance(statement, Command) or statement.keyword:
        return False
    words = [
        each for word in statement.words if not (each := word.written).startswith("-") and each != "sudo"
    ]
    return len(words) == 1 and words[0].rpartition("/")[2] in SHELLS


def _filled(builtin: str, arguments: list[Phrase]) -> list[str] | None:
    """The variables that the call sets. None unless it is such a builtin, and plainly called."""
    texts = [word.constant or "" for word in arguments]
    names: list[str] = []
    is_printf = builtin == "printf" and len(texts) > 2 and texts[0] == "-v" and re.match("[^-]", texts[2])
    if is_printf or (builtin == "getopts" and len(texts) > 1 and texts[0]):
        names = texts[1:2]
    elif builtin in _FILLING:
        flags, valued = _FILLING[builtin]
        remaining = iter(arguments)
        for word in remaining:
            text = word.constant or ""
            if valued and re.fullmatch(f"-[{flags}]*[{valued}]", text):
                value = next(remaining, None)
                if value is None or not value.is_single:
                    return None
            elif not re.fullmatch(f"-[{flags}]+" + (f"|-[{flags}]*[{valued}].+" if valued else ""), text):
                names.append(text)
    else:
        return None
    return names if all(map(_NAME.fullmatch, names)) else None
