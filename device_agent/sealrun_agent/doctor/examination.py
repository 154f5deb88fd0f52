"""The checks of the folder, the policy and the link, followed by the trial scripts."""

import asyncio
import shutil
from collections.abc import Iterator

from sealrun_agent.dialogs import dialog_for
from sealrun_agent.doctor.check import Check
from sealrun_agent.doctor.trials import try_scripts
from sealrun_agent.home import Home
from sealrun_agent.identity import Identity, LocalLimits
from sealrun_agent.local_limits import LimitsInForce
from sealrun_agent.network import clock_skew
from sealrun_agent.status import LinkState, trust_problem
from sealrun_agent.summary import summary_path
from sealrun_agent.systems import system
from sealrun_shared import limits
from sealrun_shared.errors import NotFound, Refused, SealrunError
from sealrun_shared.tool import Risk

# Enough to journal the largest result of every run at once.
_ROOM_BYTES = 2 * limits.RUNS_AT_ONCE * limits.FRAME_BYTES
_SKEW_SECONDS = 120


def examine(home: Home) -> list[Check]:
    identity, enrolment = _enrolment(home)
    local = identity.limits if identity else LocalLimits(Risk.HIGH, allow_drafts=False, user_account=None)
    checks = [enrolment]
    if identity:
        checks += [_link(home, identity), _trust(home, identity), _clock(identity), *_summary(home)]
    if home.path.exists():
        checks += [_folder(home), _policy(home, local)]
    return [*checks, _disk(home), *asyncio.run(try_scripts(local.user_account))]


def _enrolment(home: Home) -> tuple[Identity | None, Check]:
    try:
        identity = Identity.load(home)
    except SealrunError as error:
        return None, Check("enrolment", "warning" if isinstance(error, NotFound) else "failed", error.message)
    return identity, Check("enrolment", "ok", f"Enrolled as {identity.name}.")


def _link(home: Home, identity: Identity) -> Check:
    # The server keeps one link for each device, so a trial link would end the real one.
    if not home.is_claimed():
        remedy = "Start it with `sealrun-agent install` or `sealrun-agent run`."
        return Check("link", "failed", f"The device agent is not running. {remedy}")
    state = LinkState.load(home)
    if state.connected:
        return Check("link", "ok", f"Connected to {identity.url}.")
    return Check("link", "failed", state.problem or "It is still connecting. Try again in a moment.")


def _trust(home: Home, identity: Identity) -> Check:
    if problem := trust_problem(home, identity):
        return Check("trust", "failed", problem)
    following = f"It follows version {identity.followed_trust.document.version} of the trust document"
    if home.is_claimed() and LinkState.load(home).connected:
        return Check("trust", "ok", f"{following}.")
    return Check(
        "trust", "warning", f"{following}. Without a link it cannot tell whether that is the newest."
    )


def _clock(identity: Identity) -> Check:
    try:
        skew = clock_skew(identity)
    except SealrunError as error:
        return Check("clock", "warning", f"Not compared with the server's. {error.message}")
    if abs(skew) <= _SKEW_SECONDS:
        return Check("clock", "ok", f"Within {_SKEW_SECONDS} s of the server's.")
    return Check(
        "clock",
        "warning",
        f"It is {abs(skew):.0f} s {'ahead of' if skew > 0 else 'behind'} the server's, so `history` shows "
        "wrong times and certificates may be refused. Turn on automatic time.",
    )


def _summary(home: Home) -> Iterator[Check]:
    if system.is_privileged() and not (path := summary_path(home)).is_file():
        remedy = f"Let the device agent write to {path.parent}, and restart it."
        yield Check("summary", "warning", f"Ordinary users cannot see `status` or `history`. {remedy}")


def _folder(home: Home) -> Check:
    try:
        home.check_owner()
    except SealrunError as error:
        return Check("folder", "failed", error.message)
    if not home.is_private():
        remedy = "Start the device agent anew, which closes it. If its key may have been read, enrol again."
        return Check("folder", "failed", f"{home.path} is open to other accounts. {remedy}")
    return Check("folder", "ok", f"{home.path} is closed to other accounts.")


def _disk(home: Home) -> Check:
    folder = next(path for path in (home.path, *home.path.parents) if path.exists())
    free = shutil.disk_usage(folder).free
    found = f"{free // limits.MIB} MiB free in {folder}."
    if free < _ROOM_BYTES:
        return Check("disk", "failed", f"Only {found} Nothing runs that cannot be recorded: free some space.")
    return Check("disk", "ok", found)


def _policy(home: Home, local: LocalLimits) -> Check:
    in_force = LimitsInForce.read(home, local)
    if in_force.fault:
        return Check("policy", "failed", in_force.fault)
    if in_force.facts.asks_first:
        try:
            dialog_for(system.platform, "")
        except Refused as error:
            return Check("policy", "failed", error.message)
    if in_force.facts.paused:
        return Check("policy", "warning", "The device is paused. Run `sealrun-agent resume` to take orders.")
    return Check("policy", "ok", f"Tools up to the risk {in_force.facts.max_risk} may run.")
