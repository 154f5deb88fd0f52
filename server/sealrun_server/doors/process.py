"""Fitting the process to hold many thousands of connections."""

import asyncio
import contextlib
import gc
import sys
import time

# Linux's usual ceiling, and what macOS grants whatever its hard limit says.
_FILE_LIMITS = (1_048_576, 10_240)
# With Python's 700, objects of a request in flight grow old, and soon set off a walk over every link.
_YOUNG_OBJECTS = 20_000
# Counted in collections of the middle generation.
_FULL_DUE, _FULL_OVERDUE = 10, 100
_QUIET_SHARE = 0.05
# The event loop gives up the GIL at each socket call, and a database thread at each row. With Python's 5 ms,
# each wins it back only that much later.
_SWITCH_SECONDS = 0.001


def allow_many_files() -> None:
    """Each link is an open file, and most systems start a process with 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        for wanted in _FILE_LIMITS:
            granted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            with contextlib.suppress(ValueError, OSError):
                if 0 <= soft < granted:
                    resource.setrlimit(resource.RLIMIT_NOFILE, (granted, hard))
                return


def start_collecting_garbage() -> None:
    """Once start-up is over. Imported modules never become garbage."""
    gc.freeze()
    gc.enable()
    gc.set_threshold(_YOUNG_OBJECTS, 5, _FULL_OVERDUE)


async def collect_garbage_if_idle() -> bool:
    """A full collection walks every link, which stalls calls for half a second with 10,000 devices.

    So it waits for a quiet second, unless the server stays busy for long.
    """
    before = time.process_time()
    await asyncio.sleep(1)
    if gc.get_count()[2] > _FULL_DUE and time.process_time() - before < _QUIET_SHARE:
        gc.collect()
    return True


def switch_threads_promptly() -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
