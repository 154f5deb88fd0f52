"""What a script's variables may hold, as far as that can be told without running it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from os.path import commonprefix

# Marks for the parts of a text that are known only at run time. Unicode assigns these no meaning.
ANY = "\ufdd0"
NUMBER = "\ufdd1"
# Letters, digits and `_.@:-`, with no dash first.
PLAIN = "\ufdd2"
# A path that the script has just had made for itself.
SCRATCH = "\ufdd3"
# The id of a process that the script started.
JOB = "\ufdd4"
# Stands where quotes were, so that an empty argument is not lost.
QUOTES = "\ufdd5"
# Separates arguments.
BREAK = "\0"
# Any number of arguments, each of any text.
MANY = ANY + BREAK + ANY
MOST_ALTERNATIVES = 32

_MARK = re.compile("[\0\ufdd0-\ufdd5]")
_GLOB = re.compile(r"[*?\[(].*", re.DOTALL)
_LONGEST_CHAIN = 30
# Variables can double a text at each step, so only this many characters are ever substituted.
_BUDGET = 1_000_000


@dataclass(frozen=True)
class Reference:
    name: str
    # The shell splits the value into words and expands their wildcards.
    splits: bool = False
    # What it yields if the variable has not been set yet. None if it certainly has.
    unset: str | None = None
    is_list: bool = False
    # The shell stops rather than yield nothing, as for ${name:?}.
    is_required: bool = False


Template = Sequence[str | Reference]


class Holds(Enum):
    TEXT = auto()
    LIST = auto()
    EACH_ITEM = auto()


def literal(text: str) -> str:
    """A script's own text, which must not pass for a mark."""
    return _MARK.sub(ANY, text)


def is_exact(text: str) -> bool:
    return not _MARK.search(text)


def arguments_in(text: str) -> list[str]:
    return [each.replace(QUOTES, "") for each in text.split(BREAK) if each]


class Values:
    """Ignores the order of statements: a variable may hold anything that is assigned to it anywhere."""

    def __init__(self, *, splits_words: bool = True) -> None:
        self._splits_words = splits_words
        # Until the script sets IFS.
        self.splits_at_spaces = True
        self._assigned: defaultdict[str, list[tuple[Template, Holds]]] = defaultdict(list)
        self._resolved: dict[str, list[str] | None] = {}
        self.budget = _BUDGET
        self._depth = 0

    def assign(self, name: str, template: Template, holds: Holds = Holds.TEXT) -> None:
        self._assigned[name].append((template, holds))
        self._resolved.clear()

    def texts(self, template: Template) -> list[str]:
        """Every text that the template may come to. Ask only once all assignments are in."""
        if len(template) == 1 and isinstance(template[0], str):
            return [template[0]]
        texts: list[list[str]] = [[]]
        for part in template:
            choices = [part] if isinstance(part, str) else self._choices(part, len(texts))
            if len(choices) == 1:
                for text in texts:
                    text.append(choices[0])
            else:
                texts = [[*text, choice] for text in texts for choice in choices]
        return list(dict.fromkeys(map("".join, texts)))

    def _choices(self, reference: Reference, so_far: int) -> list[str]:
        held = self._held(reference.name) if self.budget > 0 else None
        if held is None:
            return [MANY if reference.splits or reference.is_list else ANY]
        choices = held if reference.unset is None else list(dict.fromkeys([*held, reference.unset]))
        if reference.is_required:
            choices = [choice for choice in choices if choice] or [ANY]
        self.budget -= so_far * sum(len(choice) + 1 for choice in choices)
        if len(choices) * so_far > MOST_ALTERNATIVES:
            start = commonprefix(choices)  # noqa: RUF071 (these are texts, not paths)
            choices = [start + (MANY if reference.is_list else ANY)]
        return [self._split(choice) for choice in choices] if reference.splits else choices

    def _split(self, text: str) -> str:
        # zsh splits the output of commands but not variables, so there a space leaves the count unknown.
        if not self.splits_at_spaces or (not self._splits_words and re.search("[ \t\n]", text)):
            return MANY
        words = [_GLOB.sub(ANY, word) for word in re.split("[ \t\n\0]", text.replace(ANY, MANY))]
        return BREAK.join(word + BREAK + word if word.endswith(ANY) else word for word in words)

    def _held(self, name: str) -> list[str] | None:
        if name not in self._resolved and name in self._assigned and self._depth < _LONGEST_CHAIN:
            # A variable that is made from itself finds this, and so is unknown there.
            self._resolved[name] = None
            self._depth += 1
            held = dict.fromkeys(text for each in self._assigned[name] for text in self._stored(*each))
            self._depth -= 1
            self._resolved[name] = list(held) or [ANY]
        return self._resolved.get(name)

    def _stored(self, template: Template, holds: Holds) -> Iterator[str]:
        for text in self.texts(template):
            if holds is Holds.EACH_ITEM:
                yield from arguments_in(text)
            elif holds is Holds.LIST:
                yield text
            else:
                yield ANY if BREAK in text else text.replace(QUOTES, "")


class Definitions:
    """The variables and functions that certainly exist at the point that a reader has reached."""

    def __init__(self) -> None:
        self._everywhere: set[str] = set()
        self._here: set[str] = set()
        self._branches: list[list[str]] = []

    def __contains__(self, name: str) -> bool:
        return name in self._here or name in self._everywhere

    @property
    def is_outermost(self) -> bool:
        return not self._branches

    def add(self, name: str) -> None:
        if not self._branches:
            self._everywhere.add(name)
        elif name not in self._here:
            self._here.add(name)
            self._branches[-1].append(name)

    @contextmanager
    def branch(self) -> Iterator[None]:
        """Around what may not run, or runs in a process of its own."""
        self._branches.append([])
        yield
        self._here.difference_update(self._branches.pop())

    @contextmanager
    def function(self) -> Iterator[None]:
        """Around a function's body, which may also be called from outside the present branch."""
        outer, self._here = self._here, set()
        with self.branch():
            yield
        self._here = outer
