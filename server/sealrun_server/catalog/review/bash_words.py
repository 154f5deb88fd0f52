"""Turns a shell script's words into templates of what they expand to."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count

from sealrun_server.catalog.review.bash_outputs import commands_in, known_output
from sealrun_server.catalog.review.bash_tree import (
    Arithmetic,
    Expansion,
    Part,
    Phrase,
    Statement,
    Substitution,
    Text,
    is_single,
)
from sealrun_server.catalog.review.environment import inherited_value
from sealrun_server.catalog.review.findings import Findings, Sink, Use
from sealrun_server.catalog.review.values import (
    ANY,
    BREAK,
    JOB,
    MANY,
    NUMBER,
    QUOTES,
    SCRATCH,
    Definitions,
    Holds,
    Reference,
    Template,
    Values,
    literal,
)
from sealrun_shared.reserved_names import is_reserved
from sealrun_shared.tool import Shell

_VARIABLE = re.compile(r"(?<![\w#])[A-Za-z_]\w*")
_ASSIGNED = re.compile(r"(?<!\w)([A-Za-z_]\w*+)\s*+(?:[-+*/%&|^]?=(?!=)|<<=|>>=|\+\+|--)")
# Wherever the shell takes such a text as a number or a variable's name, it runs the command in it.
_COMMAND_IN_SUBSCRIPT = re.compile(r"\w\[[^\]\n]{0,200}(\$\(|`)")
_INFALLIBLE = ("", "-", ":-", "+", ":+", "?", ":?", "#", "##", "%", "%%", "/")
_SPECIAL = {"?": NUMBER, "#": NUMBER, "$": NUMBER, "!": JOB, "-": ANY, "_": ANY, "0": f"/{ANY}"}


@dataclass(slots=True)
class Expanded:
    template: Template
    written: str
    # The variables whose text goes into it.
    names: tuple[str, ...]
    is_single: bool


_NOTHING = Expanded((), "", (), is_single=True)


class Expander:
    """Expanding a word can run commands and set variables, which it leaves to `walk` and `set_unseen`."""

    def __init__(
        self,
        found: Findings,
        shell: Shell,
        walk: Callable[[Statement], None],
        set_unseen: Callable[[str, str], None],
        unset: str,
    ) -> None:
        self._found, self._shell, self._walk, self._set_unseen = found, shell, walk, set_unseen
        self._unset = unset
        self._locals: set[str] = set()
        self._serials = count()
        self._names_of: dict[int, tuple[str, ...]] = {}
        self.values, self.defined = Values(splits_words=shell is not Shell.ZSH), Definitions()
        self.tables: set[str] = set()
        self.scope = ""
        self.line = 1
        # The variables and outputs that are empty only after a failure which ordinary scripts ignore.
        self.fallible: list[str] = []
        # At some errors, such as a division by zero, Bash skips the rest of the line and goes on.
        self.line_may_be_cut = False

    @contextmanager
    def inside(self, function: str) -> Iterator[None]:
        outer, self.scope = self.scope, function
        with self.defined.function():
            yield
        self.scope = outer

    def make_local(self, name: str) -> None:
        self._locals.add(f"{self.scope}:{name}")

    def key(self, name: str) -> str:
        """Tells a function's arguments and local variables from those of the same name elsewhere."""
        name = "@" if name == "*" else name
        scoped = f"{self.scope}:{name}"
        return scoped if self.scope and (name.isdigit() or name == "@" or scoped in self._locals) else name

    def expand(self, phrase: Phrase, *, splits: bool = True) -> Expanded:
        if phrase.constant and "[" not in phrase.constant:
            self._names_of[id(phrase)] = ()
            return Expanded((literal(phrase.constant),), phrase.written, (), is_single=True)
        names: list[str] = []
        pieces = [self._part(part, names, splits) for part in phrase.parts]
        own_text = "".join(part.text for part in phrase.parts if isinstance(part, Text))
        if hidden := _COMMAND_IN_SUBSCRIPT.search(own_text):
            self._found.doubt(f"a command in the subscript {hidden[0]}", self.line)
        template = [each for piece in pieces for each in piece]
        if splits and (wildcard := phrase.wildcard_at):
            part, character = wildcard
            start = [each for piece in pieces[:part] for each in piece]
            start.append(str(pieces[part][0])[:character])
            is_split = not all(map(is_single, phrase.parts))
            template = [*start, ANY, BREAK, *([ANY] if is_split else [*start, ANY])]
        self._names_of[id(phrase)] = tuple(dict.fromkeys(names))
        return Expanded(template, phrase.written, self._names_of[id(phrase)], phrase.is_single)

    def printed_names(self, statement: Statement) -> list[str]:
        """The variables whose text a statement that has been walked prints as it is."""
        commands = commands_in(statement)
        words = commands[0].words if len(commands) == 1 else []
        if len(words) < 2 or words[0].written not in ("echo", "printf", "json_object"):
            return []
        if words[0].written == "printf" and re.search("%[qd]", words[1].written):
            return []
        return [name for word in words for name in self._names_of.get(id(word), ())]

    def calculate(self, parts: Sequence[Part]) -> None:
        names: list[str] = []
        self.line_may_be_cut = True
        for part in parts:
            self._part(part, names, False)
        text = "".join(part.text if isinstance(part, Text) else " 0 " for part in parts)
        for name in _ASSIGNED.findall(text):
            self._set_unseen(name, NUMBER)
        self.calculate_names([*names, *map(self.key, _VARIABLE.findall(text))])

    def calculate_word(self, phrase: Phrase, expanded: Expanded) -> None:
        """For a word that has been expanded already, and is then taken as a sum."""
        self.calculate([part for part in phrase.parts if isinstance(part, Text)])
        self.calculate_names(expanded.names)

    def calculate_names(self, names: Sequence[str]) -> None:
        self._found.sinks.append(Sink(Use.ARITHMETIC, "Bash arithmetic", self.line, tuple(names)))

    def subscript(self, name: str, index: Arithmetic) -> None:
        if name in self.tables:
            self.expand(Phrase(index.parts, ""), splits=False)
        else:
            self.calculate(index.parts)

    def _part(self, part: Part, names: list[str], splits: bool) -> list[str | Reference]:
        match part:
            case Text(text, quoted):
                return [literal(text), QUOTES] if quoted else [literal(text)]
            case Arithmetic(parts):
                self.calculate(parts)
                return [NUMBER]
            case Substitution(body):
                place = self.line, self.line_may_be_cut
                with self.defined.branch():
                    self._walk(body)
                self.line, self.line_may_be_cut = place
                if part.is_process:
                    return [f"/dev/fd/{NUMBER}"]
                # Through a variable of its own, so that nesting does not copy the names at each level.
                output = self._output(part)
                self._found.flow(self.printed_names(body), output)
                names.append(output)
                return [Reference(output, splits and not part.quoted)]
        return self._expansion(part, names, splits and not part.quoted)

    def _output(self, substitution: Substitution) -> str:
        texts = known_output(substitution.body)
        output = self._temporary([[text] for text in texts])
        if SCRATCH in texts:
            if not substitution.is_checked:
                self.values.assign(output, [""])
        elif ANY not in texts and "" not in texts:
            self.fallible.append(output)
        return output

    def _expansion(self, expansion: Expansion, names: list[str], splits: bool) -> list[str | Reference]:
        name, operator = expansion.name, expansion.operator
        operand = Phrase(expansion.operand, "")
        self.line_may_be_cut |= operator not in _INFALLIBLE
        if expansion.index:
            self.subscript(name, expansion.index)
        if operator == ":":
            self.calculate(operand.parts)
        other = self.expand(operand, splits=False) if operand.parts and operator != ":" else _NOTHING
        if operator in ("=", ":="):
            self._set_unseen(name, ANY)
        if expansion.prefix == "!" and not expansion.every:
            self._found.evaluate(f"${{!{name}}}", [self.key(name)], self.line)
        elif operator == "@" and operand.constant not in ("Q", "U", "L", "u"):
            self._found.evaluate(f"${{{name}@...}}", [self.key(name)], self.line)
        if expansion.prefix == "#":
            return [NUMBER]
        if operator not in ("+", ":+", "@"):
            names.append(self.key(name))
        names += other.names
        is_whole = not expansion.prefix and not expansion.index
        if is_whole and operator in ("", "?", ":?") and "*" not in (name, expansion.every):
            value = self._variable(name, splits, is_list="@" in (name, expansion.every))
            return [replace(value, is_required=True) if operator == ":?" else value]
        is_one = is_single(replace(expansion, quoted=True))
        has_quotes = any(isinstance(each, Text) and each.quoted for each in operand.parts)
        if is_whole and is_one and operator in ("-", ":-") and not (splits and has_quotes):
            either = self._temporary([[self._variable(name, False, is_list=False)], other.template])
            return [Reference(either, splits)]
        return [ANY if is_one and not splits else MANY]

    def _variable(self, name: str, splits: bool, *, is_list: bool) -> Reference:
        if name in _SPECIAL:
            return Reference(self._temporary([[_SPECIAL[name]]]), splits)
        if name.isdigit() or name == "@":
            return Reference(self.key(name), splits, "" if not self.scope else None, is_list)
        unset = None if name in self.defined else self._unset
        if is_reserved(name, self._shell):
            self.values.assign(name, [inherited_value(name)])
            self.values.assign(f"{name}[@]", [MANY], Holds.LIST)
            unset = None
        if is_list:
            return Reference(f"{name}[@]", splits, MANY if unset else unset, is_list=True)
        return Reference(name, splits, unset)

    def _temporary(self, templates: Sequence[Sequence[str | Reference]]) -> str:
        name = f"<{next(self._serials)}>"
        for template in templates:
            self.values.assign(name, template)
        return name
