"""What a notification says."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sealrun_shared.text import cut, visible

DEVICES_SHOWN = 5
_GROUPS_SHOWN = 5
_REASON_LENGTH = 400

# Each service has its own escapes, or none, and most make links of bare addresses. So whatever could
# start markup, a mention or a link is swapped for a character that looks like it and means nothing.
_ACTIVE = re.compile(r"[<>\[\]{}*`~|\\&#@$^]|[.:\u3002\uff0e\uff61](?=\S)|(?<!\w)/|(?<![^\W_])_|_(?![^\W_])")
_LOOK_ALIKES = {":": "\u2236", "/": "\u2215"} | dict.fromkeys(".\u3002\uff0e\uff61", "\u2024")
_TO_FULL_WIDTH = 0xFEE0


@dataclass(frozen=True)
class Request:
    asker: str
    tool: str
    risk: str
    reason: str | None
    url: str


@dataclass(frozen=True)
class Notice:
    title: str
    # Each is a text and the address, if any, that follows it.
    lines: Sequence[tuple[str, str | None]]

    def as_text(self) -> str:
        return "\n".join(f"{text} {url}" if url else text for text, url in self.lines)

    def as_markdown(self) -> str:
        return "\n\n".join(f"{text} [{url}]({url})" if url else text for text, url in self.lines)


TRIAL = Notice("Sealrun: a trial notification", [("Requests for approval will be announced here.", None)])


def inert(text: str, limit: int = 300) -> str:
    """One line that no chat or mail program takes for anything but text."""
    line = visible(" ".join(text.split()))
    line = line if len(line) <= limit else cut(line, limit) + "…"
    return _ACTIVE.sub(lambda found: _LOOK_ALIKES.get(found[0]) or chr(ord(found[0]) + _TO_FULL_WIDTH), line)


def of_request(request: Request, devices: Sequence[str], device_count: int) -> Notice:
    others = f" and {device_count - len(devices)} more" if 0 < len(devices) < device_count else ""
    reason = inert(request.reason or "none given", _REASON_LENGTH)
    return Notice(
        f"Sealrun: approval needed for {request.tool}",
        [
            (f"Asked by: {inert(request.asker)}", None),
            (f"Tool: {request.tool}", None),
            (f"Risk: {request.risk}", None),
            (f"Devices: {', '.join(map(inert, devices)) or 'none'}{others}", None),
            ("Review:", request.url),
            # Last, so that a service which cuts long messages keeps the address.
            (f"Reason, in the asker's words: {reason}", None),
        ],
    )


def of_many(requests: Sequence[Request]) -> Notice:
    """Grouped by who asks for what, the rarest first, so that a flood cannot bury another request."""
    counts = Counter((each.asker, each.tool, each.risk) for each in requests)
    oldest = {(each.asker, each.tool, each.risk): each.url for each in reversed(requests)}
    shown = sorted(counts, key=lambda group: (group[2] != "high", counts[group]))[:_GROUPS_SHOWN]
    lines: list[tuple[str, str | None]] = [
        (
            f"{counts[asker, tool, risk]} from {inert(asker)} for {tool} (risk {risk}). The first:",
            oldest[asker, tool, risk],
        )
        for asker, tool, risk in shown
    ]
    lines.append(("To see them all, run: sealrun approval list", None))
    return Notice(f"Sealrun: {len(requests)} requests need approval", lines)
