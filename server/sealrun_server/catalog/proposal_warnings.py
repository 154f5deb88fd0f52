"""What a reviewer must hear before accepting a change to what runs."""

from sealrun_server.catalog.definition import parse_definition
from sealrun_server.catalog.proposals import Part
from sealrun_server.catalog.review.examine import examine
from sealrun_server.catalog.review.report import Touch
from sealrun_shared.errors import Invalid
from sealrun_shared.text import quoted
from sealrun_shared.tool import Revision, Risk, Role


def examine_behaviour(part: Part, max_timeout: int) -> tuple[list[str], list[Touch]]:
    """The warnings, and what the proposed script touches. Blocks, as parsers may start a process."""
    warnings = _loosenings(part)
    try:
        revision = parse_definition(part.proposed | {"suffix": "proposed"}, max_timeout=max_timeout)
    except Invalid as error:
        unread = "It is not a valid tool yet, so nothing checked what its script touches."
        return [*warnings, unread, *error.message.split("\n")], []
    [review] = examine([revision])
    if revision.risk and review.suggested_risk.exceeds(revision.risk):
        warnings.append(
            f"It touches more than it declares: the risk is {revision.risk}, "
            f"but the script looks like {review.suggested_risk}."
        )
    if review.suggested_role is Role.ADMINISTRATOR and revision.role is Role.USER:
        warnings.append("It declares the user role, but the script appears to need an administrator.")
    warnings += _freed(part, revision)
    return [*warnings, *review.concerns, *review.blockers, *review.unchecked], review.touches


def _loosenings(part: Part) -> list[str]:
    before, after, warnings = part.current, part.proposed, []
    if after["role"] == Role.ADMINISTRATOR != before["role"]:
        warnings.append("It raises the role to administrator: the script would run as root or SYSTEM.")
    # A draft may hold anything, so these are compared before they are converted.
    known = before["risk"] in list(Risk) and after["risk"] in list(Risk)
    if known and Risk(before["risk"]).exceeds(Risk(after["risk"])):
        warnings.append(
            f"It lowers the risk from {before['risk']} to {after['risk']}, so fewer runs may need approval."
        )
    if any(before[name] != after[name] for name in ("dependencies", "lock")):
        warnings.append(
            "It changes the Python packages that devices install, and nothing reviews their code."
        )
    if before["reads_untrusted"] is True and not after["reads_untrusted"]:
        warnings.append("It no longer declares that the tool reads untrusted content.")
    if after["probe"] and not before["probe"]:
        warnings.append("It declares that the tool changes nothing, so a call that is sent twice runs twice.")
    elif after["probe"] and before["source"] != after["source"]:
        warnings.append("The tool is a probe, so the new script must change nothing either.")
    return warnings


def _freed(part: Part, revision: Revision) -> list[str]:
    before = part.current["parameters"] if isinstance(part.current["parameters"], list) else []
    fixed = {
        str(each.get("name")).casefold() for each in before if isinstance(each, dict) and each.get("fixed")
    }
    return [
        f"It lets the caller choose {quoted(parameter.name)}, which is fixed now."
        for parameter in revision.parameters
        if parameter.name.casefold() in fixed and not parameter.fixed
    ]
