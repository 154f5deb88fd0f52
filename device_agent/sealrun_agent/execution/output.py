"""What is kept of one output stream: bounded, valid UTF-8, without colour codes or secrets."""

import ctypes
import re
import sys
from collections.abc import Collection, Iterable
from typing import Any

from sealrun_shared import limits
from sealrun_shared.secrets import MASK, masked, spellings

CUT_MARKER = b"\n[... output left out ...]\n"
_MASK = MASK.encode()
_M_MMAP_THRESHOLD = -3

# Control sequences (colours, cursor), titles and links, and the short codes that tput sends.
_TERMINAL_CODE = re.compile(
    rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z]|[78=>Mc])"
)


class Output:
    """A stream's head and tail, each longer than what is shown, so that a secret at the cut is seen whole."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._has_gap = False

    def __len__(self) -> int:
        return len(self._head) + len(self._tail)

    def feed(self, chunk: bytes) -> None:
        room = limits.OUTPUT_BYTES - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        if len(self._tail) > limits.OUTPUT_BYTES:
            del self._tail[: -limits.OUTPUT_BYTES]
            self._has_gap = True

    def render(self, secrets: Collection[bytes]) -> tuple[bytes, bool]:
        """The text, and whether some was left out."""
        if self._has_gap:
            head, tail = _clean(self._head), _clean(self._tail)
            # Part of a secret next to the gap cannot be recognised, so that much is dropped.
            margin = max(map(len, secrets), default=0)
            head = masked(head, secrets, _MASK, stop=max(len(head) - margin, 0))
            tail = masked(tail, secrets, _MASK, start=margin).rstrip(b"\r\n")
        else:
            whole = _clean(self._head + self._tail)
            head = tail = masked(whole, secrets, _MASK).rstrip(b"\r\n")
            if len(head) <= limits.OUTPUT_BYTES:
                return head, False
        half = (limits.OUTPUT_BYTES - len(CUT_MARKER)) // 2
        return (head[:half] + CUT_MARKER + tail[-half:]).decode(errors="ignore").encode(), True


def return_large_blocks_when_freed() -> None:
    """Unless its threshold is fixed, glibc keeps for good the megabytes that one long output passed through."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 128 * limits.KIB)


def secret_spellings(values: Iterable[Any]) -> frozenset[bytes]:
    return frozenset(_clean(text.encode()) for text in spellings(values)) - {b""}


def _clean(raw: bytes | bytearray) -> bytes:
    return _TERMINAL_CODE.sub(b"", raw).decode(errors="replace").encode()
