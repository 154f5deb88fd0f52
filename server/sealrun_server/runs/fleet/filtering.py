"""Judging every result of a run by a caller's expressions, within that caller's share of the helper processes."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from pydantic import BaseModel, Field

from sealrun_server.access.principal import Principal
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.listings import LIKE_A_BUILTIN, is_like_a_builtin
from sealrun_server.expressions import Fields, nearest_fields, written
from sealrun_server.offload.pool import TooCostly
from sealrun_server.offload.shares import share_of
from sealrun_server.runs.containment import note_untrusted_read
from sealrun_server.runs.fleet import query
from sealrun_server.runs.fleet.answers import size_of
from sealrun_server.runs.fleet.verdicts import NAMES, Question, Survey, Verdict, judge
from sealrun_server.runs.records import run_or_none
from sealrun_server.runs.status import Status
from sealrun_server.store.database import Database
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Invalid, NotFound
from sealrun_shared.text import visible
from sealrun_shared.tool import Platform

_RESULT_SECONDS, _RUN_SECONDS = 2, 40
_CHOICES = {"status": [each.value for each in Status], "platform": [each.value for each in Platform]}
_REASONS_GIVEN = 6
_REASON_CHARACTERS = 300
_UNJUDGED_CHARACTERS = 4000


class Unjudged(BaseModel):
    reason: str
    count: int
    devices: list[str] = Field(description="As many of them as fit")

    def __str__(self) -> str:
        others = self.count - len(self.devices)
        return f"{', '.join(self.devices)}{f' and {others} more' * bool(others)}: {self.reason}"


@dataclass(frozen=True)
class Results:
    """A run and its executions at one moment."""

    run: Record
    rows: Sequence[Record]
    holds_untrusted: bool
    # By execution, where there was a question.
    verdicts: dict[str, Verdict]

    def unjudged(self, rows: Iterable[Record], characters: int = _UNJUDGED_CHARACTERS) -> list[Unjudged]:
        """Those of these devices of which the filter could not tell, the commonest reason first."""
        by_reason = defaultdict(list)
        for row in rows:
            if (verdict := self.verdicts.get(row.id)) and verdict.doubt and not verdict.passes:
                by_reason[visible(verdict.doubt)[:_REASON_CHARACTERS]].append(row.device)
        found = sorted(by_reason.items(), key=lambda each: -len(each[1]))
        if rarer := found[_REASONS_GIVEN:]:
            found[_REASONS_GIVEN:] = [("other reasons", [name for _, names in rarer for name in names])]
        return [
            Unjudged(reason=reason, count=len(names), devices=within(names, characters // len(found)))
            for reason, names in found
        ]


def results_of(tx: Transaction, run: Record | None) -> Results:
    if run is None:
        raise NotFound("That run has just been removed. Run the tool again.")
    rows = query.rows_of(tx, run.id)
    is_untrusted = any(outline(tx, each).guidance.reads_untrusted for each in {row.digest for row in rows})
    return Results(run, rows, is_untrusted and any(row.output_digest for row in rows), {})


async def judged(database: Database, principal: Principal, run_id: str, question: Question) -> Results:
    """The caller must be known to see that run. No transaction is open while an expression runs."""
    start = Fields(dict.fromkeys(NAMES))
    for expression in filter(None, question.expressions()):
        for name, _ in expression.references:
            start.check(name)
        expression.check_choices(_CHOICES)

    def read(tx: Transaction) -> tuple[Results, list[list[Record]], bool]:
        results = results_of(tx, run_or_none(tx, run_id))
        alike_together = sorted(results.rows, key=lambda row: row.output_digest or "")
        may_cut = any(is_like_a_builtin(outline(tx, each)) for each in {row.digest for row in results.rows})
        return results, list(query.batches(alike_together, shared=True)), may_cut

    share, survey, seconds = share_of(principal.person_id), Survey(), 0.0
    async with share.request():
        results, batches, may_cut = await database.read(read)
        for expression in filter(None, question.expressions()):
            await asyncio.to_thread(expression.check_devices, [row.device for row in results.rows])
        question = question._replace(tool=LIKE_A_BUILTIN) if may_cut else question
        for rows in batches:
            answers = await database.read(partial(query.answers_of, rows=rows))
            while answers:
                try:
                    (verdicts, seen), spent = await share.run(
                        partial(judge, question, answers), _RESULT_SECONDS
                    )
                except TooCostly as error:
                    raise Invalid(f"The expression was stopped on one device's result. {error}") from None
                if (seconds := seconds + spent) > _RUN_SECONDS:
                    raise Invalid(
                        f"The expression takes more than {_RUN_SECONDS} seconds of CPU over this run. "
                        "Simplify it, or run the tool so that it returns less."
                    )
                survey.add(seen)
                results.verdicts.update((row.id, each) for row, each in zip(rows, verdicts, strict=False))
                rows, answers = rows[len(verdicts) :], answers[len(verdicts) :]
    if path := next((path for path in survey.missed if path not in survey.found), None):
        # The message repeats names that the devices chose.
        if results.holds_untrusted and (client_id := principal.client_id):
            await database.write(lambda tx: note_untrusted_read(tx, client_id))
        remedy = (
            nearest_fields(survey.missed[path], path[-1]) or " Look at one device's output for its shape."
        )
        remedy += " Text goes in single quotes." * (" " in path[-1])
        raise Invalid(f"No result that the expression looked at has the field {written(path)}.{remedy}")
    # PowerShell writes a list of one as its item.
    if name := min((written(each) for each in survey.lists & survey.parts if each != ("",)), default=""):
        raise Invalid(
            f"{name} is a list on some devices and one text on others, where contains() would find a part of it. "
            "Put it in to_array(…) to look for a whole item."
        )
    return results


def within(names: list[str], room: int) -> list[str]:
    """As many as fit, and at least one."""
    for count, name in enumerate(names):
        room -= size_of(name) + 2
        if room < 0:
            return names[: max(count, 1)]
    return names
