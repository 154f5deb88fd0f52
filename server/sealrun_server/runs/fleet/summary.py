"""A fleet run's answer, small enough for a model to read: equal results grouped, the notable ones first."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, Field

from sealrun_server.expressions.ordering import orders_of, sorted_places
from sealrun_server.runs.creation import OFFLINE
from sealrun_server.runs.fleet import query
from sealrun_server.runs.fleet.answers import cut, output_of, size_of, text_of
from sealrun_server.runs.fleet.filtering import Results, Unjudged, within
from sealrun_server.runs.fleet.verdicts import Verdict
from sealrun_server.runs.outcome import Page, approval_url, waiting_message
from sealrun_server.runs.status import UNFINISHED, Status
from sealrun_server.store.transaction import Record, Transaction

_PAGE_CHARACTERS = 20_000
# For all but the groups.
_FRAME_CHARACTERS = 3500
_GROUPS_PER_PAGE = 200
_OFFLINE_CHARACTERS = 1500
# The usual answer stays on the first page, however many odd ones there are.
_ODD_ONES_FIRST = 8
# Indentation can make JSON this many times as long as its value.
_MOST_PADDING = 10
_UNASKED = Verdict(passes=True)
_WORST_FIRST = [Status.FAILED, Status.TIMED_OUT, Status.UNKNOWN, Status.REFUSED]


class Group(BaseModel):
    status: Status
    count: int
    devices: list[str] = Field(description="As many of them as fit")
    exit_code: int | None
    output: Any
    stderr: str
    message: str | None
    truncated: bool


class FleetResult(BaseModel):
    run_id: str | None = Field(description="Null if no device passed `where`, so that nothing was started")
    status: Status
    tool: str
    counts: dict[Status, int]
    groups: list[Group]
    total_groups: int
    matched: int = Field(description="How many devices pass the filter")
    unjudged: list[Unjudged] = Field(
        [], description="The devices of which the filter could not tell, by reason"
    )
    offline: list[str] = Field(description="Left out for being offline; as many as fit")
    message: str | None
    approval_url: str | None
    next_offset: int | None = Field(description="The first group of the next page")
    repeated: bool = Field(False, description="This is an earlier, identical request's run")
    holds_untrusted: bool = Field(False, exclude=True)


@dataclass
class _Alike:
    first: Record
    verdict: Verdict
    names: list[str] = field(default_factory=list)


def fleet_result(tx: Transaction, results: Results, page: Page) -> FleetResult:
    run, rows = results.run, results.rows
    room = (page.characters or _PAGE_CHARACTERS) - _FRAME_CHARACTERS
    unjudged = results.unjudged(rows, room // 5)
    room -= sum(size_of(each.model_dump()) for each in unjudged) + len(run.note or "")
    alike = _grouped(results)
    ordered, on_order = _sorted(alike, page.sort) if page.sort else (_notable_first(alike), "")
    room -= len(on_order)
    groups = _fitting(tx, ordered[page.offset : page.offset + _GROUPS_PER_PAGE], max(room, 1500))
    end, matched = page.offset + len(groups), sum(len(each.names) for each in ordered)
    offline = [row.device for row in rows if row.message == OFFLINE]
    notes = [
        _passing(matched, len(rows), unjudged) if page.where else None,
        on_order,
        f"There are only {len(ordered)} groups. Leave out the offset."
        if page.offset and not groups
        else None,
        *_notes(run, len(rows), len(offline)),
        "Groups move between pages as devices finish. To miss none, start again from offset 0 once the run has ended."
        if run.status in UNFINISHED and (page.offset or end < len(ordered))
        else None,
    ]
    return FleetResult(
        run_id=run.id,
        status=run.status,
        tool=run.tool,
        counts=run.counts,
        groups=groups,
        total_groups=len(ordered),
        matched=matched,
        unjudged=unjudged,
        offline=within(offline, _OFFLINE_CHARACTERS),
        message=" ".join(filter(None, notes)) or None,
        approval_url=approval_url(tx, run) if run.status == Status.AWAITING_APPROVAL else None,
        next_offset=end if end < len(ordered) else None,
        holds_untrusted=results.holds_untrusted,
    )


def nothing_started(tool: str, unjudged: list[Unjudged]) -> FleetResult:
    """The answer where no device needs the tool."""
    left_out = sum(each.count for each in unjudged)
    return FleetResult(
        run_id=None,
        status=Status.SUCCEEDED,
        tool=tool,
        counts={},
        groups=[],
        total_groups=0,
        matched=0,
        unjudged=unjudged,
        offline=[],
        message="No device passes the filter, so nothing was started."
        + f" {left_out} could not be judged, and may need it." * bool(left_out),
        approval_url=None,
        next_offset=None,
    )


def _grouped(results: Results) -> list[_Alike]:
    groups: dict[Hashable, _Alike] = {}
    for row in results.rows:
        verdict = results.verdicts.get(row.id, _UNASKED)
        if verdict.passes:
            content = verdict.chosen[0] if verdict.chosen else row.output_digest
            key = (row.status, row.exit_code, row.message, content, verdict.rank, verdict.doubt)
            if key not in groups:
                groups[key] = _Alike(row, verdict)
            groups[key].names.append(row.device)
    return list(groups.values())


def _sorted(groups: list[_Alike], sort: str) -> tuple[list[_Alike], str]:
    """With what must be said about that order."""
    ranked = [each for each in groups if each.verdict.rank]
    unranked = [each for each in groups if not each.verdict.rank]
    orders = orders_of([each.verdict.rank for each in groups if each.verdict.rank])
    places, doubt = sorted_places(orders, reverse=sort.startswith("-"))
    notes = [f"Do not rely on this order, which cannot be judged: {doubt}."] if doubt else []
    if count := sum(len(each.names) for each in unranked):
        notes.append(f"Listed last, with no single value to sort by: {count} of the devices.")
    return [ranked[index] for index in places] + unranked, " ".join(notes)


def _notable_first(groups: list[_Alike]) -> list[_Alike]:
    ranks = {status: rank for rank, status in enumerate(dict.fromkeys([*_WORST_FIRST, *Status]))}
    others = [each for each in groups if each.first.status != Status.SUCCEEDED]
    others.sort(key=lambda each: (ranks[each.first.status], -len(each.names)))
    fine = sorted(
        (each for each in groups if each.first.status == Status.SUCCEEDED), key=lambda each: len(each.names)
    )
    ordered = others + fine
    if len(ordered) > _ODD_ONES_FIRST and fine and len(fine[-1].names) > 1:
        ordered.insert(_ODD_ONES_FIRST, ordered.pop())
    return ordered


def _fitting(tx: Transaction, candidates: list[_Alike], left: int) -> list[Group]:
    """As many groups as fit on a page, and at least one. Few groups get more room each."""
    share = (left - 200) // min(max(len(candidates), 1), _ODD_ONES_FIRST + 2)
    groups: list[Group] = []
    for each in candidates:
        if each.verdict.chosen:
            (_, value, was_cut), errors = each.verdict.chosen, ""
        else:
            [answer] = query.answers_of(tx, [each.first])
            # What cannot fit is not worth parsing.
            was_cut = len(answer.stdout or b"") > share * _MOST_PADDING // 2
            value, errors = text_of(answer.stdout) if was_cut else output_of(answer), text_of(answer.stderr)
        output, output_cut = cut(value, share // 2)
        stderr, stderr_cut = cut(errors, share // 8)
        doubt = each.verdict.doubt and f"What was asked for is not fully known: {each.verdict.doubt}."
        message = " ".join(filter(None, (doubt, each.first.message)))
        group = Group(
            status=each.first.status,
            count=len(each.names),
            devices=[],
            exit_code=each.first.exit_code,
            output=output,
            stderr=stderr,
            message=cut(message, share // 5)[0] or None,
            truncated=each.first.truncated or was_cut or output_cut or stderr_cut,
        )
        group.devices = within(each.names, share - size_of(group.model_dump()))
        left -= size_of(group.model_dump()) + 2
        if left < 0 and groups:
            break
        groups.append(group)
    return groups


def _passing(matched: int, total: int, unjudged: list[Unjudged]) -> str:
    left_out = sum(each.count for each in unjudged)
    return f"{matched} of {total} devices pass the filter{f', and {left_out} could not be judged' * bool(left_out)}."


def _notes(run: Record, total: int, offline: int) -> list[str | None]:
    counts = run.counts
    notes = [run.note]
    if run.status == Status.AWAITING_APPROVAL:
        notes.append(waiting_message(run))
    elif run.status in UNFINISHED:
        notes.append(
            f"{sum(counts.get(status, 0) for status in UNFINISHED)} of {total} devices are still to finish."
        )
    elif run.status != Status.SUCCEEDED:
        notes.append(
            f"{counts.get(Status.SUCCEEDED, 0)} of {total} devices succeeded; the groups say why not all."
        )
    if offline:
        notes.append(f"{offline} were offline and left out; wait_for_device_seconds would queue for them.")
    return notes
