"""Putting a caller's expressions to devices' answers. This runs in a helper process."""

import functools
import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from sealrun_server.catalog.listings import Outputs, with_doubts
from sealrun_server.expressions import Evaluation, Expression, Path, Unknown
from sealrun_server.expressions.ordering import Rank, rank_of
from sealrun_server.runs.fleet.answers import Answer, cut, output_of, text_of
from sealrun_shared import limits

NAMES = ("device", "platform", "status", "exit_code", "output", "stderr")
# After this, it is the next caller's turn.
_TURN_SECONDS = 0.2
_KEPT_CHARACTERS = 8000
_FIELDS_KEPT = 200
_STREAMS = ("output", "stderr")
_NO_ANSWER = {
    "awaiting_approval": "it has not run yet",
    "queued": "it has not run yet",
    "running": "it has not finished",
    "expired": "it was offline or did not start in time",
}
_FAILED = Unknown("it failed, so its output may be no answer. To judge that too, test exit_code as well")


class Question(NamedTuple):
    tool: str
    where: str | None = None
    sort: str | None = None
    fields: str | None = None

    def expressions(self) -> list[Expression | None]:
        return [
            _expression(text, name) if text else None
            for name, text in zip(self._fields[1:], self[1:], strict=True)
        ]


class Verdict(NamedTuple):
    passes: bool
    # Why `where` could not tell or, for one that passes, why `sort` or `fields` could not.
    doubt: str | None = None
    rank: Rank | None = None
    # A digest of what `fields` chose, as much of that as is kept, and whether it was cut.
    chosen: tuple[bytes, Any, bool] | None = None


@dataclass
class Survey:
    """Which of the fields that were asked for the answers have."""

    found: set[Path] = field(default_factory=set)
    # With the names that were there instead.
    missed: dict[Path, set[str]] = field(default_factory=dict)
    # As in Evaluation.
    lists: set[Path] = field(default_factory=set)
    parts: set[Path] = field(default_factory=set)

    def add(self, other: "Survey | Evaluation", *, with_misses: bool = True) -> None:
        self.found |= other.found
        self.lists |= other.lists
        self.parts |= other.parts
        for path, names in other.missed.items() if with_misses else ():
            kept = self.missed.setdefault(path, set())
            kept.update(name[:100] for name in islice(names, _FIELDS_KEPT - len(kept)))


_expression = functools.lru_cache(maxsize=64)(Expression)


def judge(question: Question, answers: Sequence[Answer]) -> tuple[list[Verdict], Survey]:
    """For as many of them as one turn allows, and at least one. Those with equal output should come together."""
    turn_ends, survey, verdicts = time.process_time() + _TURN_SECONDS, Survey(), []
    reads_device = any(
        each and (each.reads_unnamed or ("device",) in each.paths) for each in question.expressions()
    )
    alike: dict[tuple[Any, ...], Verdict] = {}
    output = None
    for index, answer in enumerate(answers):
        if index and time.process_time() > turn_ends:
            break
        if not index or answer.digest != answers[index - 1].digest:
            output, alike = with_doubts(question.tool, output_of(answer)), {}
        ending = (answer.status, answer.exit_code, answer.truncated)
        key = (reads_device and answer.device, answer.platform, *ending)
        if key not in alike:
            alike[key] = _verdict(question, answer, output, survey)
        verdicts.append(alike[key])
    return verdicts, survey


def _verdict(question: Question, answer: Answer, output: Any, survey: Survey) -> Verdict:
    values = (answer.device, answer.platform, answer.status, answer.exit_code, output, text_of(answer.stderr))
    root = Outputs(zip(NAMES, values, strict=True))
    root.doubts = _doubts(answer, output)
    where, sort, fields = question.expressions()
    doubts = []
    if answer.status == "failed" and not (where and _minds_failure(where)):
        root.in_tests = {"output": _FAILED}

    def known(evaluation: Evaluation) -> Any:
        # What a script prints when it fails says nothing about the fields that it has.
        survey.add(evaluation, with_misses=answer.status == "succeeded")
        if not isinstance(evaluation.value, Unknown):
            return evaluation.value
        doubts.append(evaluation.value.reason)
        return evaluation.value.known

    if where and known(where.truth(root)) is not True:
        return Verdict(False, doubts[0] if doubts else None)
    rank = None
    if sort:
        rank = rank_of(sorted_by := known(sort.value(root)), sort.hint)
        if isinstance(sorted_by, list | dict):
            remedy = "Add | [0] for its first item" if isinstance(sorted_by, list) else "Sort by one field"
            doubts.append(f"`sort` gives a list or an object, which has no order. {remedy}")
    chosen = None
    if fields and answer.digest:
        encoded = msgspec.json.encode(value := known(fields.value(root)), order="sorted")
        is_long = len(encoded) > 4 * _KEPT_CHARACTERS and not isinstance(value, str)
        shown = text_of(encoded[: 4 * _KEPT_CHARACTERS + 4]) if is_long else value
        chosen = hashlib.sha256(encoded).digest(), *cut(shown, _KEPT_CHARACTERS)
        # An error that did not fail the script would pass unseen, and its device be grouped with sound ones.
        is_hidden = answer.stderr and answer.status == "succeeded"
        if is_hidden and ("output",) in fields.paths and ("stderr",) not in fields.paths:
            doubts.append("the script also wrote to stderr. Set `fields` to stderr to read that")
    # Where there is no answer, the status says it all.
    return Verdict(True, doubts[0] if doubts and answer.digest else None, rank, chosen)


def _minds_failure(where: Expression) -> bool:
    """A check may well answer by failing, as Intune's detection scripts do."""
    return ("exit_code",) in where.paths or "failed" in where.texts_sought.get(("status",), ())


def _doubts(answer: Answer, output: Any) -> dict[str, str]:
    stdout, stderr, status = answer.stdout or b"", answer.stderr or b"", answer.status
    silence = _NO_ANSWER.get(status, f"it ended as {status} and gave no output")
    if not answer.digest:
        return dict.fromkeys((*_STREAMS, "exit_code"), silence)
    if answer.stdout is None:
        return dict.fromkeys(_STREAMS, "its output has been removed")
    doubts = {}
    for name, own, other in zip(_STREAMS, (stdout, stderr), (stderr, stdout), strict=True):
        if answer.truncated and len(own) > limits.OUTPUT_BYTES // 2:
            doubts[name] = f"its {name} passed the size limit and was cut"
        # With neither near the limit, the script's logger was given up, and may have held either.
        elif answer.truncated and len(other) <= limits.OUTPUT_BYTES // 2:
            doubts[name] = f"its {name} was cut short, and may not be whole"
        elif status in ("timed_out", "cancelled", "unknown"):
            doubts[name] = f"it ended as {status}, so its {name} may not be whole"
    if not stdout and status != "succeeded":
        doubts["output"] = silence
    elif not isinstance(output, str):
        # It parsed, so it is whole.
        doubts.pop("output", None)
    return doubts
