"""Choosing a fleet run's devices and accepting the request. The set never changes afterwards."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from sealrun_server.access.people import person_or_none
from sealrun_server.devices.trust import TRUST_COLUMNS
from sealrun_server.runs.fleet.filtering import Results, Unjudged
from sealrun_server.runs.fleet.rollout import Rollout
from sealrun_server.runs.judge import Judge, Offer
from sealrun_server.runs.policy import AWAITING_ACCEPTANCE, Decision, Policy
from sealrun_server.runs.repeats import (
    check_none_left_out,
    earlier_run,
    effect_of,
    fingerprint_of,
    without_defaults,
)
from sealrun_server.runs.requests import Accepted, Plan, Request, Target
from sealrun_server.store.names import check_tags, name_key
from sealrun_server.store.tables import device_tags, devices
from sealrun_server.store.transaction import Record
from sealrun_shared.arguments import check_arguments
from sealrun_shared.errors import Invalid, Offline, did_you_mean
from sealrun_shared.text import quoted
from sealrun_shared.tool import Platform, Risk

MOST_DEVICES = 50_000
_NAMES_IN_NOTE = 600
_ONLY_IN_SCOPE = "A tag stands only for its devices in the caller's scope; any others are not counted."
_CHOSEN = select(
    *devices.c["id", "name", "name_key", "platform", "owner_id", "link", "cloned", "revoked_at", "facts"],
    *devices.c[TRUST_COLUMNS],
).order_by(devices.c.name_key)


@dataclass(frozen=True)
class Selector:
    """Names and tags add up; platform, owner and an earlier run narrow."""

    devices: Sequence[str] = ()
    tags: Sequence[str] = ()
    platform: Platform | None = None
    owner: str | None = None
    from_run: str | None = None
    where: str | None = None


def plan_fleet(
    judge: Judge, request: Request, selector: Selector, rollout: Rollout, source: Results | None
) -> tuple[Plan | Accepted | None, list[Unjudged]]:
    """Only reads, so that choosing among many devices holds up no writer.

    `source` is the selector's earlier run, judged by its `where`. There is no plan if no device passes that.
    """
    tx = judge.tx
    variants = {platform: offer for platform, offer in judge.variants(request.tool).items() if platform}
    if not variants:
        raise Invalid(
            f"Only a script runs on a fleet. Run {quoted(request.tool)} by itself; a flow can loop over devices."
        )
    risk = Risk.highest(offer.revision.assumed_risk for offer in variants.values())
    if risk is not Risk.READ_ONLY and selector == Selector():
        raise Invalid(
            "A tool that changes things needs `devices`, `tags` or another choice of where it runs."
        )
    tool = next(iter(variants.values())).tool.id
    name = tool if len(variants) == 1 else tool.partition(".")[2]
    # By what was asked, so that a repeat is known as one after a device or a variant has come or gone.
    asked = [sorted(set(map(name_key, names))) for names in (selector.devices, selector.tags)]
    choice = [*asked, selector.platform, selector.owner, selector.from_run, selector.where]
    portable = _portable(variants, request)
    spellings = [name_key(request.tool)]
    if len(variants) == 1 and not request.request_id and risk is not Risk.READ_ONLY:
        # With one variant to choose from, its id and the id without the platform ask for the same.
        general = tool.partition(".")[2]
        spellings += [tool, general] if len(judge.named(general)) == 1 else []
    fingerprint, *others = (
        fingerprint_of(tx, judge.principal, each, choice, portable) for each in dict.fromkeys(spellings)
    )
    defaulted = [
        each for offer in variants.values() for each in offer.revision.parameters if each.name not in portable
    ]
    for each in (fingerprint, *others):
        if earlier := earlier_run(tx, judge.principal, request.request_id, each, risk, defaulted=defaulted):
            if not request.request_id:
                check_none_left_out(tx, earlier.run_id, _meant_now(judge, variants, selector, source))
            return earlier, []

    candidates, unjudged, left_out = _narrowed(_chosen(judge, selector, tool), source)
    if candidates is None:
        return None, unjudged
    if len(candidates) > MOST_DEVICES:
        raise Invalid(
            f"That is {len(candidates)} devices, over the limit of {MOST_DEVICES} for one run. Split it by tag."
        )
    targets, skipped = _targets(judge, variants, candidates, selector)
    # Said whether or not the tag has other devices, which the caller may not learn.
    scope = _ONLY_IN_SCOPE if selector.tags and not judge.reaches_every_device else None
    note = " ".join(filter(None, (left_out, skipped, scope))) or None
    chosen = [target.device for target in targets if target.device]
    offers = [variants[platform] for platform in sorted({device.platform for device in chosen})]
    checked = [check_arguments(offer.revision.parameters, request.arguments) for offer in offers]
    reached = [device.id for device in chosen if device.link or request.wait_for_device_seconds]
    if not reached:
        names = ", ".join(device.name for device in chosen[:20])
        raise Offline(
            f"Every chosen device is offline ({names}). Set wait_for_device_seconds to queue for them."
        )
    decision = _strictest(judge, offers, judge.containment(risk, reached))
    plan = Plan(name, request, checked[0], fingerprint, decision, targets, is_fleet=True, note=note)
    plan.rollout = rollout.stored() if plan.risk is not Risk.READ_ONLY and len(targets) > 1 else None
    by_variant = {
        offer.revision.id: without_defaults(offer.revision.parameters, arguments)
        for offer, arguments in zip(offers, checked, strict=True)
    }
    plan.effect, plan.from_run = effect_of(tx, judge.principal, plan, by_variant), selector.from_run
    return plan, unjudged


def _portable(variants: dict[Platform, Offer], request: Request) -> dict[str, object]:
    """The arguments as the first variant that takes them reads them."""
    errors = []
    for offer in variants.values():
        try:
            checked = check_arguments(offer.revision.parameters, request.arguments)
        except Invalid as error:
            errors.append(error)
        else:
            # One variant's default may be a choice for another.
            chosen = [without_defaults(each.revision.parameters, checked) for each in variants.values()]
            return {name: value for name, value in checked.items() if any(name in each for each in chosen)}
    raise errors[0]


def _meant_now(
    judge: Judge, variants: dict[Platform, Offer], selector: Selector, source: Results | None
) -> list[Record]:
    """Where a new run would go. A device or a tag that has gone is no error, as the first run still answers."""
    chosen = _matching(judge, selector, _named(judge, selector))
    try:
        targets, _ = _targets(judge, variants, _narrowed(chosen, source)[0] or [], Selector())
    except Invalid:
        return []
    return [target.device for target in targets if target.device]


def _chosen(judge: Judge, selector: Selector, tool_id: str) -> list[Record]:
    keys, named = {name_key(name): name for name in selector.devices}, _named(judge, selector)
    for missing in keys.keys() - {device.name_key for device in named}:
        judge.device(keys[missing] or " ", tool_id)
    if selector.tags:
        _check_known(judge, selector.tags)
    return _matching(judge, selector, named)


def _named(judge: Judge, selector: Selector) -> list[Record]:
    found = _CHOSEN.where(judge.usable_devices, devices.c.name_key.in_(bindparam("ids", expanding=True)))
    return judge.tx.all_of(found, list(dict.fromkeys(map(name_key, selector.devices))))


def _matching(judge: Judge, selector: Selector, named: list[Record]) -> list[Record]:
    tx, found = judge.tx, _CHOSEN.where(judge.usable_devices)
    tagged = select(device_tags.c.device_id).where(device_tags.c.tag.in_(check_tags(list(selector.tags))))
    more: Sequence[Record] = []
    if selector.tags:
        more = tx.all(found.where(devices.c.id.in_(tagged)))
    elif not selector.devices:
        more = tx.all(found)
    chosen = list({device.id: device for device in (*named, *more)}.values())
    if selector.platform:
        chosen = [device for device in chosen if device.platform == selector.platform]
    if selector.owner:
        owner = person_or_none(tx, selector.owner)
        chosen = [device for device in chosen if owner and device.owner_id == owner.id]
    return chosen


def _check_known(judge: Judge, tags: Sequence[str]) -> None:
    """A misspelt tag must not pass for a run that reached all that was meant."""
    in_view = select(device_tags.c.tag).join_from(device_tags, devices).where(judge.usable_devices).distinct()
    wanted = check_tags(list(tags))
    found = {each.tag for each in judge.tx.all(in_view.where(device_tags.c.tag.in_(wanted)))}
    if unknown := [tag for tag in wanted if tag not in found]:
        raise Invalid(
            f"No device that you may use has the tag {' or '.join(map(quoted, unknown))}, so nothing was started."
            f"{did_you_mean(unknown[0], (each.tag for each in judge.tx.all(in_view)))} Correct it, or leave it out."
        )


def _narrowed(
    chosen: list[Record], source: Results | None
) -> tuple[list[Record] | None, list[Unjudged], str | None]:
    """Those that pass, or None if the filter turned all away. Then the unjudged, also as a note for the run."""
    if source is None:
        return chosen, [], None
    ids = {device.id for device in chosen}
    rows = [row for row in source.rows if row.device_id in ids]
    passing = {row.device_id for row in rows if not source.verdicts or source.verdicts[row.id].passes}
    unjudged, named = source.unjudged(rows), "; ".join(map(str, source.unjudged(rows, _NAMES_IN_NOTE)))
    count = sum(each.count for each in unjudged)
    if rows and count == len(rows):
        raise Invalid(
            f"The filter could judge no device ({named}), so nothing was started. "
            "Correct the filter, or run the check again if the devices gave no answer."
        )
    kept = None if rows and not passing else [device for device in chosen if device.id in passing]
    return kept, unjudged, f"{count} could not be judged and were left out ({named})." if count else None


def _targets(
    judge: Judge, variants: dict[Platform, Offer], chosen: list[Record], selector: Selector
) -> tuple[list[Target], str | None]:
    """Those that the tool can run on, and a note about the rest. A named device is never dropped quietly."""
    named = set(map(name_key, selector.devices))
    judge.load_tags([device.id for device in chosen])
    targets, skipped = [], Counter[str]()
    for device in chosen:
        offer = variants.get(device.platform)
        decision = offer and judge.decide(offer.tool, device)
        if offer and decision and decision.policy is not Policy.DENY:
            targets.append(Target(device, offer.revision, offer.tool.published_digest, offer.tool.published))
        elif device.name_key not in named:
            skipped[decision.why if decision else f"the tool has no {device.platform} variant"] += 1
        elif offer and decision:
            raise judge.denial(offer.tool, decision, device)
        else:
            raise Invalid(
                f"The tool has no variant for {quoted(device.name)}, a {device.platform} device. Leave it out."
            )
    note = " ".join(f"{count} skipped, because {why}." for why, count in skipped.items()) or None
    if not targets:
        raise Invalid(
            f"No device that you may use fits that choice, so nothing was started. {note or ''}".strip()
        )
    return targets, note


def _strictest(judge: Judge, offers: list[Offer], contained: str | None) -> Decision:
    decisions = [judge.decide(offer.tool, contained=contained) for offer in offers]
    return max(decisions, key=lambda each: (each.policy is Policy.CONFIRM, each.rule == AWAITING_ACCEPTANCE))
