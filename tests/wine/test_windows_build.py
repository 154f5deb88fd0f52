"""The Windows build of the device agent, with Windows' PowerShell 7, called through MCP."""

import asyncio

import psutil
import pytest

from tests.services.archives import assert_openssl_reads_only
from tests.support.installation import unique
from tests.support.processes import wait_until
from tests.support.wine import MARKS, windows_path

pytestmark = MARKS

TEXT = 'Zoë’s 日本語 😀 "$(exit 9)" & %PATH%'


@pytest.fixture(scope="module")
def device(wine, site):
    name = unique("wine-")
    agent = [wine.build / "python.exe", "-m", "sealrun_agent"]
    home = {"SEALRUN_AGENT_HOME": rf"C:\Geräte 日本\{name}"}
    wine.run(*agent, "enroll", site.api.post("invites")["invite"], "--name", name, **home)
    process = wine.start(*agent, "run", **home)
    try:
        wait_until(lambda: site.api.get("devices", name)["online"], process.output)
        yield name
    finally:
        wine.switch_off()
        process.wait()


@pytest.fixture
def run(site, device):
    async def run(source, arguments=None, **fields):
        tool = site.publish(source, platform="windows", shell="pwsh", role="administrator", **fields)
        async with site.mcp() as client:
            request = {"tool": tool, "device": device, "arguments": arguments or {}}
            result = (await client.call_tool("run_tool", request)).structured_content
            while result["status"] in ("queued", "running"):
                again = {"run_id": result["run_id"], "wait_seconds": 30}
                result = (await client.call_tool("get_run", again)).structured_content
        return result

    return run


def test_openssl_reads_nothing_that_an_ordinary_account_could_supply(wine):
    assert_openssl_reads_only(wine.build, "C:\\Program Files\\")


async def test_source_arguments_and_output_keep_their_characters(run):
    result = await run(
        "param([string]$text)\n[Console]::Error.Write('Größe')\n"
        "[pscustomobject]@{ windows = $IsWindows; source = 'Ünï 世界 🎉'; text = $text; length = $text.Length }",
        {"text": TEXT},
        parameters=[{"name": "text", "type": "string", "required": True}],
    )

    assert (result["status"], result["exit_code"]) == ("succeeded", 0), result
    length = len(TEXT.encode("utf-16-le")) // 2
    assert result["output"] == {"windows": True, "source": "Ünï 世界 🎉", "text": TEXT, "length": length}
    assert result["stderr"] == "Größe"


@pytest.mark.parametrize(
    ("source", "status", "code"),
    [("exit 42", "failed", 42), ("exit 3010", "succeeded", 3010), ("throw 'no'", "failed", 1)],
)
async def test_exit_codes_come_back_whole(run, source, status, code):
    result = await run(source, success_codes=[0, 3010])

    assert (result["status"], result["exit_code"]) == (status, code), result


async def test_a_timeout_ends_a_grandchild_whose_parent_has_gone(run, wine, tmp_path):
    started, script = tmp_path / "started", tmp_path / "family.py"
    script.write_text(
        "import pathlib, subprocess, sys, time\n"
        "if sys.argv[1:]:\n"
        "    pathlib.Path(__file__).with_name('started').touch()\n"
        "    time.sleep(600)\n"
        "else:\n"
        "    subprocess.Popen([sys.executable, __file__, 'grandchild'], creationflags=subprocess.DETACHED_PROCESS)\n"
    )

    def grandchildren():
        # Each of Wine's processes is also one of Linux's.
        commands = (each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"]))
        return [
            command for command in commands if windows_path(script) in command and "grandchild" in command
        ]

    source = f"& '{windows_path(wine.build / 'python.exe')}' '{windows_path(script)}'\nStart-Sleep 600"
    running = asyncio.create_task(run(source, timeout=15))
    await asyncio.to_thread(
        wait_until, lambda: started.exists() and grandchildren(), "the grandchild to start"
    )
    result = await running

    assert result["status"] == "timed_out", result
    wait_until(lambda: not grandchildren(), "the grandchild to end", seconds=20)
