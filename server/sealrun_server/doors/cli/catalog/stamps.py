"""Choosing the dates that an offline key signs."""

import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import typer

from sealrun_shared import messages
from sealrun_shared.envelope import Envelope, unseal
from sealrun_shared.errors import Conflict, Invalid, Untrusted
from sealrun_shared.keys import SigningKey
from sealrun_shared.trust import Publication

# A server that could choose the stamp could make an old revision outrank every later one.
_CLOCK_LEEWAY_MS = 5 * 60_000


def stamps_for(tools: Mapping[str, Any], key: SigningKey) -> dict[str, int]:
    """By tool id. One in the future is taken only just after this key's own, or on a person's word."""
    now = time.time_ns() // 1_000_000
    stamps = {tool_id: max(now, int(tool["next_stamp"])) for tool_id, tool in tools.items()}
    ahead = [
        tool_id
        for tool_id, stamp in stamps.items()
        if stamp > now + _CLOCK_LEEWAY_MS and not _follows_own(tool_id, stamp, tools[tool_id], key)
    ]
    if ahead:
        _confirm(ahead, days=(max(stamps[each] for each in ahead) - now) / 86_400_000)
    return stamps


def _follows_own(tool_id: str, stamp: int, tool: Any, key: SigningKey) -> bool:
    with suppress(Invalid, Untrusted):
        envelope = messages.decode((tool["publication"] or "").encode(), Envelope)
        last, _ = unseal(envelope, Publication, [key.public])
        return (last.tool, last.stamp + 1) == (tool_id, stamp)
    return False


def _confirm(tool_ids: list[str], *, days: float) -> None:
    first, *others = tool_ids
    which = f"{first} and {len(others)} more" if others else first
    problem = (
        f"The server asks for a date {days:,.2f} days ahead. Either its clock is ahead "
        f"of this machine's, or another key published {which} while a clock was ahead."
    )
    if not sys.stdin.isatty():
        raise Conflict(
            f"{problem} Nothing was signed. Set both clocks right. If they are, run this at a terminal."
        )
    risk = "Until that date, someone who controls the server could put this revision back over a later one."
    typer.confirm(f"{problem} {risk} Sign all the same?", abort=True, err=True)
