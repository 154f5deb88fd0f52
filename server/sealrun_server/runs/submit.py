"""Accepting a request: the tool and device, repeats, and policy."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from sealrun_server.catalog.flows.pinning import why_blocked
from sealrun_server.catalog.flows.steps import walk
from sealrun_server.runs.creation import create_run
from sealrun_server.runs.judge import Denial, Judge, Offer
from sealrun_server.runs.policy import Policy
from sealrun_server.runs.repeats import (
    check_not_respelt,
    earlier_run,
    effect_of,
    fingerprint_of,
    without_defaults,
)
from sealrun_server.runs.requests import Accepted, Plan, Request, Target
from sealrun_server.store.transaction import Record
from sealrun_shared.arguments import check_arguments
from sealrun_shared.errors import Conflict, Forbidden, Invalid, Offline
from sealrun_shared.text import quoted, visible
from sealrun_shared.tool import Flow, Platform


def submit(judge: Judge, request: Request, pinned: Mapping[str, str] | None = None) -> Accepted:
    """For a flow's step, `pinned` has the only revisions that it may run."""
    tx, principal = judge.tx, judge.principal
    offer, device = resolve(judge, request.tool, request.device)
    tool, revision = offer.tool, offer.revision
    if pinned is not None and pinned.get(tool.id) != tool.published_digest:
        raise Conflict(f"The flow was published before this revision of {tool.id}. Publish the flow again.")
    arguments = check_arguments(revision.parameters, request.arguments)
    device_ids = [device.id] if device else []
    # A step is never a repeat of a direct call, and shares no always-allow rule with one.
    where, chosen = [*device_ids, *judge.lineage.flows], without_defaults(revision.parameters, arguments)
    fingerprint = fingerprint_of(tx, principal, tool.id, where, chosen)
    contained = judge.containment(revision.risk, device_ids)
    decision = judge.at_start(
        revision, judge.decide(tool, device, fingerprint=fingerprint, contained=contained)
    )
    if decision.policy is Policy.DENY:
        raise judge.denial(tool, decision, device)
    asks = decision.policy is Policy.CONFIRM
    # Before the offline check: a repeat must find its run even if the device has left since.
    defaulted = [each for each in revision.parameters if each.name not in chosen]
    if earlier := earlier_run(
        tx, principal, request.request_id, fingerprint, revision.risk, asks=asks, defaulted=defaulted
    ):
        return earlier
    target = Target(device, revision, tool.published_digest, tool.published)
    plan = Plan(tool.id, request, arguments, fingerprint, decision, [target], lineage=judge.lineage)
    if not judge.lineage.flows:
        plan.effect = effect_of(tx, principal, plan, {revision.id: chosen})
        check_not_respelt(tx, plan, defaulted)
    return start(judge, plan)


def start(judge: Judge, plan: Plan) -> Accepted:
    [target] = plan.targets
    if target.device:
        check_online(target.device, plan.request)
    if isinstance(target.revision.body, Flow):
        # The flow runs in the server, and hands its device to its steps.
        plan.lineage, plan.targets = plan.lineage.on(target.device), [replace(target, device=None)]
        _check_flow(judge, plan, target.revision.body)
    return create_run(judge.tx, judge.principal, plan)


def _check_flow(judge: Judge, plan: Plan, flow: Flow) -> None:
    """What is known to stop a later step must not let the earlier ones run."""
    [target] = plan.targets
    if blocked := why_blocked(judge.tx, target.revision):
        raise Conflict(blocked)
    inside = Judge(judge.tx, judge.principal, plan.lineage.inside("", plan.tool, target.digest))
    _check_steps(inside, plan.tool, flow, set())


def _check_steps(judge: Judge, tool_id: str, flow: Flow, seen: set[str]) -> None:
    steps = [step for step, _ in walk(flow.steps)]
    if any(step.prompt for step in steps) and not judge.tx.home.settings.assistant_model:
        raise Conflict(f"{tool_id} asks a language model, and this server has none. Set assistant_model.")
    for name in (step.tool for step in steps if step.tool and step.tool not in seen):
        seen.add(name)
        try:
            offers = judge.variants(name).values()
        except Denial as denial:
            denial.error = Forbidden(
                f"{tool_id} cannot run, as one of its steps may not. {denial.error.message}"
            )
            raise
        for offer in offers:
            if isinstance(offer.revision.body, Flow):
                _check_steps(judge, tool_id, offer.revision.body, seen)


def resolve(judge: Judge, tool: str, device_name: str | None) -> tuple[Offer, Record | None]:
    """A tool that needs no device gets none, whatever is named."""
    try:
        variants = judge.variants(tool)
    except Denial as denial:
        denial.device = device_name and visible(device_name)
        raise
    fitting = {platform: offer for offer in variants.values() for platform in offer.revision.platforms}
    first = next(iter(variants.values()))
    if not fitting:
        return first, None
    device = judge.device(device_name, first.tool.id)
    check_platform(tool, fitting, device)
    return fitting[device.platform], device


def check_platform(tool: str, platforms: Collection[Platform], device: Record) -> None:
    if device.platform not in platforms:
        raise Invalid(
            f"{quoted(tool)} runs on {' and '.join(sorted(platforms))}, but {device.name} is a "
            f"{device.platform} device. Choose a tool for {device.platform}."
        )


def check_online(device: Record, request: Request) -> None:
    if device.link is None and not request.wait_for_device_seconds:
        raise Offline(
            f"{device.name} is offline, so nothing was started. "
            "Try later, or set wait_for_device_seconds to queue the run until it is back."
        )
