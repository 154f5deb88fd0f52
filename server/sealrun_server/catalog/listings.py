"""The built-in tools that return only the first `limit` entries of a list, and count them all in `total`."""

import re
from typing import Any

from sealrun_server.expressions import Doubted

_LISTS = {
    "network.ports": "listeners",
    "printer.list": "printers",
    "security.admins": "admins",
    "security.certificates": "certificates",
    "service.status": "services",
    "software.list": "software",
    "startup.items": "items",
    "updates.pending": "updates",
}


def builtin_suffix(tool: str) -> str | None:
    """From an id, with or without its platform."""
    found = re.fullmatch(r"(?:(?:linux|macos|windows|server)\.)?builtin\.(.+)", tool)
    return found and found[1]


def with_doubts(tool: str, output: Any) -> Any:
    """So that an entry which is missing from such a list is not taken to be missing from the device."""
    name = _LISTS.get(builtin_suffix(tool) or "")
    if name is None or not isinstance(output, dict):
        return output
    entries, total = output.get(name), output.get("total")
    if not (isinstance(entries, list) and isinstance(total, int) and total > len(entries)):
        return output
    doubted = Doubted(output)
    doubted.doubts = {
        name: f"the tool returned only part of '{name}' (narrow its search, or raise its limit)"
    }
    return doubted
