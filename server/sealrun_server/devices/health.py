"""What an admin should know about a device, and why it would refuse a tool."""

import msgspec

from sealrun_server.devices.identity import CLONED
from sealrun_server.devices.trust import trust_fault, trust_state
from sealrun_server.store.transaction import Record
from sealrun_server.versions import version_key
from sealrun_shared import __version__
from sealrun_shared.errors import Invalid
from sealrun_shared.local_limits import local_objection
from sealrun_shared.messages import Facts
from sealrun_shared.shebang import shell_options
from sealrun_shared.tool import Revision, Script
from sealrun_shared.trust_state import WORKING

SILENT_SECONDS = 14 * 86_400
_CURRENT = version_key(__version__) or ""
_HONOURS_SHEBANG = version_key("0.2.0") or ""


def is_outdated(device: Record) -> bool:
    return (version_key(device.facts["agent_version"]) or "") < _CURRENT


def last_seen(device: Record, now: int) -> int | None:
    """None if it has never connected."""
    at = now if device.link else device.lost_at or device.link_changed_at
    return min(int(at), now) if at else None


def silent_seconds(device: Record, now: int) -> int:
    return max(0, now - int(last_seen(device, now) or device.enrolled_at)) // 1000


def warnings(device: Record, now: int, trust_version: int) -> list[str]:
    trust = trust_state(device, trust_version)
    found = {
        f"trust_{trust}": trust is not None and trust not in WORKING,
        "cloned": device.cloned,
        "reimaged": device.resembles_id is not None,
        "paused": device.facts["paused"],
        "outdated": is_outdated(device),
        "silent": silent_seconds(device, now) >= SILENT_SECONDS,
    }
    return [name for name, applies in found.items() if applies]


def why_no_work(device: Record, trust_version: int) -> str | None:
    """Why the server sends it no tool at all."""
    if device.cloned:
        return f"Nothing may run there, because {CLONED}. An admin must enrol each copy anew."
    return trust_fault(device, trust_version)


def why_agent_unfit(device: Record, revision: Revision) -> str | None:
    """A device agent of 0.1.0 ignores a script's #! line, and would go on where the script is meant to stop."""
    is_new_enough = (version_key(device.facts["agent_version"]) or "") >= _HONOURS_SHEBANG
    if is_new_enough or not isinstance(revision.body, Script):
        return None
    try:
        ignored = [name for name in shell_options(revision.body) if name not in ("xtrace", "verbose")]
    except Invalid as error:
        return f"{error.message} Then publish the tool again."
    if not ignored:
        return None
    return (
        "Its device agent is too old to honour the options on the script's #! line. Upgrade the device agent, "
        f"or move them to a line of their own: set -o {' -o '.join(ignored)}"
    )


def foreseen_refusal(device: Record, revision: Revision) -> str | None:
    """From what the device last said about itself. The device still decides whatever this lets through."""
    # A pause may well have ended by the time an offline device is back.
    facts = msgspec.convert(device.facts | {"paused": device.facts["paused"] and bool(device.link)}, Facts)
    if objection := local_objection(facts, revision, revision.assumed_risk):
        return objection
    if revision.script.shell not in facts.shells:
        return f"The device has no {revision.script.shell}. Install it there, or choose another tool."
    return None
