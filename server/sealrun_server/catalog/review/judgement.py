"""From what a script does to what its publisher must hear."""

from collections.abc import Iterator, Sequence

from sealrun_server.catalog.review.caller_text import free_variables
from sealrun_server.catalog.review.findings import Effect, Findings, Use
from sealrun_server.catalog.review.powershell_parser import BlockParameter
from sealrun_server.catalog.review.report import Review, Touch
from sealrun_shared.text import quoted, visible
from sealrun_shared.tool import Revision, Risk, Role

_TOUCHES_SHOWN = 200
_CONCERNS_SHOWN = 10
_EVIDENCE_SHOWN = 3


def judge(
    revision: Revision,
    found: Findings,
    block: Sequence[BlockParameter],
    blockers: list[str],
    unchecked: list[str],
) -> Review:
    effects = _distinct(found.effects)
    doubts = [effect for effect in effects if effect.risk is not Risk.READ_ONLY]
    injections = [
        *_reached(revision, found, block, Use.CODE),
        *_reached(revision, found, block, Use.ARITHMETIC),
    ]
    contacts = list(_reached(revision, found, block, Use.HOST))
    # What was not read may do anything with a caller's text.
    may_inject = bool(found.unread and free_variables(revision, block, Use.CODE))
    concerns = []
    if revision.risk is not Risk.HIGH:
        concerns += [
            f"Line {line}: the free text of parameter '{name}' reaches {visible(what)}, where it can run any "
            "command. Pass it as data, give it an `allowed` list, a tight `pattern` or a number's type, or raise "
            "the risk to high."
            for line, what, name in injections[:_CONCERNS_SHOWN]
        ]
        if may_inject or (found.unread and revision.risk is Risk.READ_ONLY):
            remedy = "raise the risk to high, as it takes free text" if may_inject else "raise the risk"
            concerns.append(
                f"The script could not be reviewed, because {found.unread}. Correct that, or {remedy}."
            )
    if revision.risk is Risk.READ_ONLY:
        concerns += (_concern(each, found.advice.get(each.line)) for each in doubts[:_CONCERNS_SHOWN])
        if more := doubts[_CONCERNS_SHOWN:]:
            concerns.append(
                f"{len(more)} more things, from line {more[0].line} on, are not known to only read."
            )
        concerns += [
            f"Line {line}: {visible(what)} contacts a host given by parameter '{name}', but the risk is read_only. "
            "Give the parameter an `allowed` list, or raise the risk."
            for line, what, name in contacts[:_CONCERNS_SHOWN]
        ]
    risk = Risk.highest(
        [
            Risk.HIGH if injections or may_inject else Risk.READ_ONLY,
            Risk.MEDIUM if found.unread else Risk.READ_ONLY,
            Risk.LOW if contacts else Risk.READ_ONLY,
            *(doubt.risk for doubt in doubts),
        ]
    )
    # Where there are too many to show, the commands that are known to read give way first.
    shown = sorted(effects, key=lambda each: each.kind == "command" and each.risk is Risk.READ_ONLY)
    gravest = [(doubt.line, doubt.what) for doubt in doubts if doubt.risk is risk]
    reached = [(line, f"parameter '{name}' reaches {what}") for line, what, name in injections or contacts]
    privileged = [effect for effect in effects if effect.needs_administrator]
    return Review(
        blockers=blockers,
        concerns=concerns,
        unchecked=unchecked,
        touches=[
            Touch(each.kind, visible(each.what[:120]), each.line)
            for each in sorted(shown[:_TOUCHES_SHOWN], key=lambda each: each.line)
        ],
        changes=bool(doubts or found.unread),
        needs_trust=_why_trust_is_needed(found),
        suggested_risk=risk,
        suggested_role=Role.ADMINISTRATOR if privileged else Role.USER,
        risk_evidence=[f"The script could not be reviewed, because {found.unread}"]
        if found.unread
        else _evidence(reached if injections else gravest or reached),
        role_evidence=_evidence([(effect.line, effect.what) for effect in privileged]),
    )


def _why_trust_is_needed(found: Findings) -> str | None:
    if any(effect.kind == "network" for effect in found.effects):
        return "it contacts a host, and so could send away what it reads"
    return found.unproven or None


def _concern(doubt: Effect, advice: str | None) -> str:
    is_unknown = doubt.kind in ("command", "evaluation")
    if doubt.unsure:
        return (
            f"Line {doubt.line}: {quoted(doubt.what)} is not known to only read, because {quoted(doubt.unsure)} "
            "could be any text, such as an option. Quote it and start it with fixed text, give its parameter an "
            "`allowed` list or a `pattern`, raise the risk, or have an admin record why it changes nothing."
        )
    verdict = "is not known to only read" if is_unknown else "appears to change the device"
    return (
        f"Line {doubt.line}: {quoted(doubt.what)} {verdict}, but the risk is read_only. "
        f"{advice or 'Remove it'}, raise the risk, or have an admin record why it changes nothing."
    )


def _evidence(places: list[tuple[int, str]]) -> list[str]:
    return [f"Line {line}: {visible(what[:120])}" for line, what in places[:_EVIDENCE_SHOWN]]


def _distinct(effects: list[Effect]) -> list[Effect]:
    """The first of each, in the order of their lines. A doubt wins over a plain mention of the same command."""
    first: dict[tuple[str, str], Effect] = {}
    for effect in sorted(effects, key=lambda effect: (effect.risk is Risk.READ_ONLY, effect.line)):
        first.setdefault((effect.kind, effect.what), effect)
    return sorted(first.values(), key=lambda effect: effect.line)


def _reached(
    revision: Revision, found: Findings, block: Sequence[BlockParameter], use: Use
) -> Iterator[tuple[int, str, str]]:
    """The line, the place and the parameter, wherever a caller's text is put to this use."""
    origins = found.origins(free_variables(revision, block, use))
    yield from dict.fromkeys(
        (sink.line, sink.what, origins[name])
        for sink in found.sinks
        if sink.use is use
        for name in sink.names
        if name in origins
    )
