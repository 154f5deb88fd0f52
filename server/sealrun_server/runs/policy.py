"""The one function that decides every request. It takes plain values and touches nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from sealrun_shared.tool import Risk


class Policy(StrEnum):
    AUTO = "auto"
    CONFIRM = "confirm"
    DENY = "deny"


@dataclass(frozen=True)
class Situation:
    risk: Risk
    paused: bool = False
    # Why this caller may not use this tool or device, if that is so.
    out_of_scope: str | None = None
    # The published revision that no admin has accepted, as in "revision 2 of ID".
    unaccepted: str | None = None
    # Why this client's changes must ask for now, if that is so.
    contained: str | None = None
    asks_always: bool = False
    always_allowed: bool = False
    client_policy: Policy | None = None
    tool_policy: Policy | None = None


@dataclass(frozen=True)
class Decision:
    policy: Policy
    rule: str
    # Completes "because …".
    why: str
    # What a run keeps instead, where `why` can stop being true while the run waits.
    lasting_why: str | None = None
    # Whose always-allow rule it is.
    approver: str | None = None


ALWAYS_ALLOW = "always_allow"
AWAITING_ACCEPTANCE = "awaiting_acceptance"
TESTER_DECIDES = Decision(Policy.CONFIRM, "flow_test", "a test stops before each change")


def decide(situation: Situation) -> Decision:
    """The first match wins."""
    client, tool = situation.client_policy, situation.tool_policy
    if situation.paused:
        return Decision(Policy.DENY, "paused", "all AI access is paused")
    if situation.out_of_scope:
        return Decision(Policy.DENY, "scope", situation.out_of_scope)
    if tool is Policy.DENY:
        return _by_tool(tool)
    if client is Policy.DENY:
        return _by_client(client)
    if situation.unaccepted:
        lasting = f"no admin had accepted {situation.unaccepted} when this was requested"
        why = f"no admin has accepted {situation.unaccepted} yet"
        return Decision(Policy.CONFIRM, AWAITING_ACCEPTANCE, why, lasting)
    if situation.risk is Risk.HIGH:
        return Decision(Policy.CONFIRM, "high_risk", "a high-risk tool always asks")
    if situation.contained and situation.risk is not Risk.READ_ONLY:
        return Decision(Policy.CONFIRM, "containment", situation.contained)
    if situation.asks_always:
        return Decision(Policy.CONFIRM, "ask_always", "the client is set to ask on every call")
    if situation.always_allowed:
        return Decision(Policy.AUTO, ALWAYS_ALLOW, "an approver chose to always allow exactly this call")
    if client:
        return _by_client(client)
    if tool:
        return _by_tool(tool)
    if situation.risk is Risk.READ_ONLY:
        return Decision(Policy.AUTO, "risk_default", "read-only tools run at once by default")
    return Decision(Policy.CONFIRM, "risk_default", "tools that change things ask by default")


def _by_tool(policy: Policy) -> Decision:
    return Decision(policy, "tool_policy", f"the tool's approval policy is {policy}")


def _by_client(policy: Policy) -> Decision:
    return Decision(policy, "client_policy", f"this client's policy for the tool is {policy}")


def tightens(old: Policy | None, new: Policy | None) -> bool:
    """Whether no call can run more freely after that change to a tool's or a client's policy."""
    return new is Policy.DENY or (new is Policy.CONFIRM and old != Policy.DENY)


# A client's own policy for a tool, and the tool's.
Policies = tuple[Policy | None, Policy | None]


def of_step(own: Policies, flows: Sequence[Policies], risk: Risk) -> Policies:
    """For a tool inside flows, outermost first. Any `deny` or `confirm` holds; only the flow can say `auto`."""
    involved = [own, *flows]
    if any(Policy.DENY in each for each in involved):
        return None, Policy.DENY
    if not flows or risk is Risk.READ_ONLY:
        return own
    if any((client or tool) is Policy.CONFIRM for client, tool in involved):
        return None, Policy.CONFIRM
    return flows[0]
