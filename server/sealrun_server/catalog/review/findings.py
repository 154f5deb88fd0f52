"""What a reader of any language records: effects, and where a caller's text travels."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from sealrun_server.catalog.review.gravity import gravity_of
from sealrun_server.catalog.review.report import Kind
from sealrun_server.catalog.review.values import ANY, PLAIN, SCRATCH
from sealrun_shared.tool import Risk

_STREAMS = ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/fd/1", "/dev/fd/2")
# A step is about one argument matched. The largest ordinary script takes a fifth of these.
_STEPS = 1_000_000
_FIXED_HOST = re.compile(r"(\w+://)?+[\w.:-]+([/?]|$)")


@dataclass(frozen=True)
class Word:
    # As the program gets it, with the marks of `values` for what is not known.
    text: str
    # As the script has it.
    written: str = ""
    # The variables whose values go into it.
    names: tuple[str, ...] = ()


class Use(Enum):
    CODE = auto()
    ARITHMETIC = auto()
    HOST = auto()


@dataclass(frozen=True)
class Effect:
    kind: Kind
    what: str
    line: int
    # Above read-only for whatever is not known to read.
    risk: Risk = Risk.READ_ONLY
    needs_administrator: bool = False
    # The argument of a known program that is doubted because its value is not known.
    unsure: str = ""


@dataclass(frozen=True)
class Sink:
    use: Use
    what: str
    line: int
    names: tuple[str, ...]


class _OutOfSteps(Exception):
    pass


@dataclass
class Findings:
    effects: list[Effect] = field(default_factory=list)
    sinks: list[Sink] = field(default_factory=list)
    # For each variable, those that its value is assigned to.
    flows: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    # Why the script, or the rest of it, could not be read.
    unread: str = ""
    # The first thing that reads in any ordinary script, but that the review cannot prove to.
    unproven: str = ""
    # For a line, what would most likely clear its doubts.
    advice: dict[int, str] = field(default_factory=dict)
    steps_left: int = _STEPS

    @contextmanager
    def bounded(self) -> Iterator[None]:
        """Around a reader, which stops where the script asks too much of it."""
        try:
            yield
        except RecursionError:
            self.unread = "it is too deeply nested"
        except _OutOfSteps:
            self.unread = "it combines too many values"

    def spend(self, steps: int) -> None:
        """For work that can grow faster than the script does."""
        self.steps_left -= steps
        if self.steps_left < 0:
            raise _OutOfSteps

    def flow(self, sources: Iterable[str], target: str) -> None:
        for source in sources:
            self.spend(1)
            self.flows[source].append(target)

    def doubt(self, what: str, line: int, name: str = "", unsure: str = "") -> None:
        """Records something that is not known to read. `name` is its command or method, if it has one."""
        kind, risk, needs_administrator = gravity_of(name, what[:200])
        self.effects.append(Effect(kind, what[:200], line, risk, needs_administrator, unsure[:80]))

    def assume(self, reason: str, line: int) -> None:
        """Records something that is no concern, but that an admin must have seen in a builder's script."""
        self.unproven = self.unproven or f"on line {line}, {reason}"

    @property
    def doubts(self) -> list[Effect]:
        return [effect for effect in self.effects if effect.risk is not Risk.READ_ONLY]

    def evaluate(self, what: str, names: Iterable[str], line: int) -> None:
        self.effects.append(Effect("evaluation", what, line, Risk.MEDIUM))
        self.sinks.append(Sink(Use.CODE, what, line, tuple(names)))

    def contact(self, what: str, hosts: Sequence[Word], line: int) -> None:
        shown = " ".join([what, *(host.written[:200] for host in hosts[:3])])
        self.effects.append(Effect("network", shown, line))
        chosen = (host for host in hosts if not _FIXED_HOST.match(host.text))
        self.sinks.append(Sink(Use.HOST, what, line, names_in(chosen)))

    def absorb(self, inner: "Findings", line: int) -> None:
        """Takes in what was found in code that this line hands to a shell."""
        self.effects += (replace(effect, line=line) for effect in inner.effects)
        self.unread = self.unread or inner.unread
        if inner.unproven:
            self.assume(inner.unproven.partition(", ")[2], line)
        self.spend(self.steps_left - inner.steps_left)

    def origins(self, seeds: dict[str, str]) -> dict[str, str]:
        """Extends `seeds`, from variable to parameter, to every variable that such a value is assigned to."""
        reached = dict(seeds)
        queue = list(seeds)
        while queue:
            source = queue.pop()
            for name in self.flows.get(source, ()):
                if name not in reached:
                    reached[name] = reached[source]
                    queue.append(name)
        return reached


def names_in(words: Iterable[Word]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for word in words for name in word.names))


def is_scratch(path: str) -> bool:
    """Whether the path is the script's own temporary file, lies in its own temporary folder, or names nothing."""
    return not path or (
        path.startswith(SCRATCH)
        and path[1:2] in ("", "/", "\\")
        and not re.search(rf"\.\.|{ANY}|{PLAIN}", path)
    )


def leaves_no_trace(path: str) -> bool:
    """Whether what is written there is gone with the run."""
    return path in _STREAMS or is_scratch(path)
