"""The tools that return only the first `limit` entries of a list, and count them all in `total`."""

import re
from collections.abc import Collection
from typing import Any

from sealrun_server.expressions import Doubted
from sealrun_shared.tool import Revision

# Each list, with the field that counts it.
_LISTS = {
    "logs.errors": {"errors": "total", "crashes": "crash_total"},
    "network.config": {"adapters": "total"},
    "network.ports": {"listeners": "total"},
    "network.vpn": {"connections": "total"},
    "printer.list": {"printers": "total"},
    "security.admins": {"admins": "total"},
    "security.certificates": {"certificates": "total"},
    "service.status": {"services": "total"},
    "software.list": {"software": "total"},
    "startup.items": {"items": "total"},
    "updates.pending": {"updates": "total"},
}

# Stands for any other tool that takes a `limit`. A clone keeps no trace of its origin, so its shape must tell.
LIKE_A_BUILTIN = "any listing"
_ALL_LISTS = {name: count for lists in _LISTS.values() for name, count in lists.items()}


def is_like_a_builtin(revision: Revision) -> bool:
    return not builtin_suffix(revision.id) and any(each.name == "limit" for each in revision.parameters)


def _lists_of(tool: str) -> dict[str, str]:
    return _ALL_LISTS if tool == LIKE_A_BUILTIN else _LISTS.get(builtin_suffix(tool) or "", {})


def builtin_suffix(tool: str) -> str | None:
    """From an id, with or without its platform."""
    found = re.fullmatch(r"(?:(?:linux|macos|windows|server)\.)?builtin\.(.+)", tool)
    return found and found[1]


def with_doubts(tool: str, output: Any) -> Any:
    """So that an entry which is missing from such a list is not taken to be missing from the device."""
    if not isinstance(output, dict):
        return output
    doubts = {
        name: f"the tool returned only part of '{name}' (narrow its search, or raise its limit)"
        for name, count in _lists_of(tool).items()
        if isinstance(output.get(name), list)
        and isinstance(output.get(count), int)
        and output[count] > len(output[name])
    }
    if not doubts:
        return output
    doubted = Doubted(output)
    doubted.doubts = doubts
    return doubted


def with_doubts_of_any(tools: Collection[str], value: Any) -> Any:
    """For what a branch or a loop hands on, which may be the output of any of these tools, or lists of those."""
    if not (listing := [tool for tool in tools if tool and _lists_of(tool)]):
        return value

    def doubted(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(doubted, part))
        return next((each for tool in listing if (each := with_doubts(tool, part)) is not part), part)

    return doubted(value)
