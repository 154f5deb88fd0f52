"""A script gives the same output and exit code as when it is run directly, apart from what the manual lists."""

import asyncio
import re

import pytest

from sealrun_agent.execution.powershell import ENVIRONMENT, OPTIONS
from sealrun_agent.systems import system
from sealrun_shared.tool import Shell
from tests.execution import idioms
from tests.execution.helpers import run
from tests.support import needs

pytestmark = pytest.mark.posix

CASES = [
    pytest.param(shell, source.replace("{shell}", shell), id=f"{shell}-{name}", marks=marks)
    for shell, sources, marks in [
        (Shell.BASH, idioms.UNIX | idioms.BASH, ()),
        (Shell.ZSH, idioms.UNIX | idioms.ZSH, needs.program("zsh")),
        (Shell.PWSH, idioms.POWERSHELL, needs.pwsh),
    ]
    for name, source in sources.items()
]


async def run_directly(shell, source, folder):
    file = folder / {Shell.BASH: "script.sh", Shell.ZSH: "script.zsh", Shell.PWSH: "script.ps1"}[shell]
    file.write_text(source)
    file.chmod(0o700)
    environment = {**system.own_account().environment, "TERM": "xterm", "ZDOTDIR": str(folder)}
    if shell is Shell.PWSH:
        command, environment = [system.find_shell(shell), *OPTIONS, "-File", file], environment | ENVIRONMENT
    else:
        command = [file] if source.startswith("#!") else [system.find_shell(shell), file]
    process = await asyncio.create_subprocess_exec(
        *command,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        cwd=environment["HOME"],
        env=environment,
        start_new_session=True,
        umask=0o022,
    )
    stdout, stderr = await process.communicate()
    return process.returncode, stdout, stderr


def lines(output):
    """Without the documented differences: colour codes, the last line ends, and the script's folder."""
    text = re.sub(r"\x1b(\[[\d;?]*[A-Za-z]|\(B|7)", "", output.decode())
    return re.sub(r"/.*/(?=script\.)", "", text).rstrip("\n").split("\n")


@pytest.mark.parametrize(("shell", "source"), CASES)
async def test_a_run_is_like_a_direct_one(executor, tmp_path, shell, source):
    outcome, (exit_code, stdout, stderr) = await asyncio.gather(
        run(executor, source, shell=shell, timeout=100), run_directly(shell, source, tmp_path)
    )
    assert b"\x1b" not in outcome.stdout
    assert lines(outcome.stdout) == lines(stdout)
    assert (outcome.exit_code, outcome.truncated) == (exit_code, False)
    # Two runs that both fail to parse would be alike, and show nothing.
    assert b"ParserError" not in stderr
    if shell is Shell.PWSH:
        # An error takes one line, where PowerShell draws several.
        assert bool(outcome.stderr) == bool(stderr)
    else:
        assert lines(outcome.stderr) == lines(stderr)
