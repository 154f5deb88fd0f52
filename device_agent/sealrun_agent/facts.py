"""What this device tells the server about itself."""

import functools
import platform
import socket

from msgspec.structs import replace

from sealrun_agent.execution.executor import Executor
from sealrun_agent.home import Home
from sealrun_agent.identity import LocalLimits
from sealrun_agent.local_limits import LimitsInForce
from sealrun_agent.systems import system
from sealrun_shared import __version__
from sealrun_shared.messages import Facts
from sealrun_shared.text import cut, visible

_FACT_CHARACTERS = 256


def gather_facts(executor: Executor, home: Home, limits: LocalLimits) -> Facts:
    """May ask other programs, so it blocks."""
    return replace(
        LimitsInForce.read(home, limits).facts,
        hostname=_fact(socket.gethostname()),
        os_version=_fact(system.os_version()),
        architecture=_fact(platform.machine()),
        serial=_serial(),
        signed_in_user=_fact(system.signed_in_user()),
        agent_version=__version__,
        shells=executor.shells(),
    )


@functools.cache
def _serial() -> str:
    return _fact(system.serial())


def _fact(text: str) -> str:
    return cut(visible(text), _FACT_CHARACTERS)
