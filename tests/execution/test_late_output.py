"""A script's own logger is waited for, and a program that it left running is not."""

import sys

import psutil
import pytest

from sealrun_agent.execution import late_output
from sealrun_agent.execution.executor import Executor
from sealrun_agent.systems import system
from tests.execution.helpers import is_running, run
from tests.support import needs

pytestmark = pytest.mark.posix


@pytest.fixture(params=["own", pytest.param("macos", marks=needs.program("lsof"))])
async def executor(request, state_dir):
    from sealrun_agent.systems.macos import MacOS

    async with Executor(state_dir, None, MacOS() if request.param == "macos" else system) as executor:
        yield executor


async def test_output_in_a_slow_logger_arrives(executor):
    outcome = await run(executor, "exec > >(sleep 0.5; cat) 2>&1; echo checking; echo missing >&2; exit 1")
    assert (outcome.exit_code, outcome.stdout, outcome.truncated) == (1, b"checking\nmissing", False)


async def test_a_background_program_is_not_waited_for(executor):
    outcome = await run(executor, "sleep 100 & echo $!", timeout=200)
    assert (outcome.message, outcome.truncated) == (None, False)
    assert is_running(int(outcome.stdout))
    psutil.Process(int(outcome.stdout)).kill()


async def test_a_logger_that_a_background_program_holds_open_is_reported(executor, monkeypatch):
    monkeypatch.setattr(late_output, "_SETTLE_SECONDS", 0.5)
    outcome = await run(executor, "exec > >(sort); echo kept back; sleep 100 & echo $! >&2", timeout=200)
    psutil.Process(int(outcome.stderr)).kill()
    assert (outcome.ending, outcome.stdout, outcome.truncated) == ("succeeded", b"", True)
    assert "left running" in outcome.message


async def test_output_that_never_ends_is_marked_as_cut(executor, monkeypatch):
    monkeypatch.setattr(late_output, "_PATIENCE_SECONDS", 0.2)
    talk = "import time\nwhile True: print(1, flush=True); time.sleep(0.01)"
    source = 'exec > >(cat); "$python" -c "$talk" & echo $! >&2'
    outcome = await run(executor, source, {"python": sys.executable, "talk": talk})
    psutil.Process(int(outcome.stderr)).kill()
    assert (outcome.ending, outcome.truncated) == ("succeeded", True)
