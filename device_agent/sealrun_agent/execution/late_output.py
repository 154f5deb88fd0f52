"""Waiting for output that is still inside a script's own logger, as after `exec > >(tee log)`.

A logger ends once its input does. A program that was left running in the background may never end, and is
not waited for. They are told apart by their standard input: a logger's is a pipe.
"""

import asyncio
from typing import Any

from sealrun_agent.execution.host import Host
from sealrun_agent.systems.base import System

_FIRST_LOOK_SECONDS = 0.02
_LATEST_LOOK_SECONDS = 0.5
_SETTLE_SECONDS = 2
_PATIENCE_SECONDS = 10


async def wait_for_loggers(host: Host, system: System, deadline: float, stop: asyncio.Future[Any]) -> bool:
    """Call once the shell has exited, with the script's own deadline. False if a logger may still hold output."""
    began = last_active = system.uptime()
    deadline = max(deadline, began + _SETTLE_SECONDS)
    pause, chunks = _FIRST_LOOK_SECONDS, host.chunks_read
    while not host.output_closed.done():
        await asyncio.wait([host.output_closed], timeout=pause)
        if host.output_closed.done():
            break
        left = await asyncio.to_thread(host.left_behind)
        loggers = [each for each in left if each.reads_pipe]
        now = system.uptime()
        if chunks != host.chunks_read or any(each.is_busy for each in loggers):
            last_active = now
        pause, chunks = min(pause * 2, _LATEST_LOOK_SECONDS), host.chunks_read
        # A background program keeps a logger's input open, so then the logger's end may never come.
        is_fed = len(loggers) < len(left)
        # Quiet is not empty: sed, awk and sort keep what they are given until their input ends.
        is_quiet = now - last_active > (_SETTLE_SECONDS if is_fed else _PATIENCE_SECONDS)
        if not loggers:
            # On a busy device, a logger that was just started may not have reached its pipe yet.
            if not any(each.is_busy for each in left) or now - began > _SETTLE_SECONDS or stop.done():
                break
        elif is_quiet or stop.done() or now > deadline or (is_fed and now - began > _PATIENCE_SECONDS):
            return False
    return True
