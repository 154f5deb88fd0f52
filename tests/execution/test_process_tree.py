"""The whole tree ends at a timeout or cancel, and what a finished script left behind does not."""

import asyncio
import json
import signal
import subprocess
import sys

import psutil
import pytest

from sealrun_agent.execution import executor as executor_module
from sealrun_agent.execution.executor import Executor
from sealrun_agent.execution.records import RUNNING, add_to_record
from sealrun_agent.execution.watchdog import end_scripts_when_due
from sealrun_agent.execution.workspace import Workspaces
from sealrun_agent.systems import cgroups, system
from sealrun_agent.systems.base import Trace
from sealrun_shared.errors import Refused
from tests.execution import agent_process
from tests.execution.helpers import OWN_ROLE, eventually, is_running, pids_in, run, waiting_host
from tests.support import needs

pytestmark = pytest.mark.posix

# Each records its pid in $pids. `set -m` gives a job a process group of its own.
ESCAPES = """
sleep 100 & echo $! >>"$pids"
(set -m; trap '' TERM HUP; sleep 100 & echo $! >>"$pids")
("$python" -c 'import os, sys, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(100)' >>"$pids" &)
"""
WITHOUT_A_TRACE = """(env -i setsid sh -c 'echo $$; exec sleep 100' >>"$pids" &)\n"""


@pytest.fixture(
    params=[
        pytest.param("default"),
        pytest.param("subreaper", marks=pytest.mark.linux),
        pytest.param("sweep", marks=pytest.mark.linux),
    ]
)
def contained(request, monkeypatch):
    """A system, and source that starts processes which it must find."""
    if request.param == "sweep" or sys.platform == "darwin":
        from sealrun_agent.systems.macos import MacOS

        return MacOS(), ESCAPES
    if request.param == "subreaper":
        monkeypatch.setattr(cgroups, "create", lambda name: None)
    return system, ESCAPES + WITHOUT_A_TRACE


async def test_cancel_ends_every_descendant_and_no_other_run(contained, state_dir, tmp_path):
    this_system, escapes = contained
    count = escapes.count('"$pids"')
    async with Executor(state_dir, None, this_system) as executor:
        runs = []
        for name in ("first", "second"):
            cancel, pids = asyncio.Event(), tmp_path / name
            values = {"pids": str(pids), "python": sys.executable}
            task = asyncio.create_task(run(executor, f"echo so far{escapes}sleep 100", values, cancel=cancel))
            await eventually(lambda pids=pids: len(pids_in(pids)) == count)
            runs.append((task, cancel, pids_in(pids)))
        for task, cancel, pids in runs:
            assert all(map(is_running, pids))
            cancel.set()
            outcome = await task
            assert (outcome.ending, outcome.exit_code, outcome.stdout) == ("cancelled", None, b"so far")
            assert not any(map(is_running, pids))


async def test_timeout_ends_a_script_that_keeps_forking(contained, state_dir, tmp_path):
    source = 'printf waiting >&2; set -m; while :; do (sleep 100 & echo $! >>"$pids"); sleep 0.02; done'
    async with Executor(state_dir, None, contained[0]) as executor:
        outcome = await run(executor, source, {"pids": str(tmp_path / "pids")}, timeout=1)
        assert (outcome.ending, outcome.stderr) == ("timed_out", b"waiting")
        assert "1 s" in outcome.message
        assert {is_running(pid) for pid in pids_in(tmp_path / "pids")} == {False}


async def test_a_program_left_behind_can_go_on_writing(contained, state_dir, tmp_path):
    source = """(for _ in $(seq 2000); do [ -e "$dir/go" ] && break; sleep 0.02; done
                 seq 100000 && seq 100000 >&2 && touch "$dir/wrote") &
                echo started"""
    async with Executor(state_dir, None, contained[0]) as executor:
        outcome = await run(executor, source, {"dir": str(tmp_path)})
    assert (outcome.ending, outcome.stdout) == ("succeeded", b"started")
    async with Executor(state_dir, None, contained[0]):
        (tmp_path / "go").touch()
        await eventually((tmp_path / "wrote").exists)


async def test_a_run_cancelled_beforehand_starts_nothing(executor, tmp_path):
    cancel = asyncio.Event()
    cancel.set()
    assert (await run(executor, f"touch {tmp_path}/ran", cancel=cancel)).ending == "cancelled"
    assert not (tmp_path / "ran").exists()


async def test_leaving_ends_running_scripts_and_waiting_hosts(state_dir, tmp_path):
    async with Executor(state_dir, None) as executor:
        running = asyncio.create_task(run(executor, f"sleep 100 & echo $! >{tmp_path}/pids; wait"))
        [child] = await eventually(lambda: pids_in(tmp_path / "pids"))
        await run(executor, "true")
        await eventually(lambda: len(list(state_dir.glob("shells/*.running"))) == 2)
    assert (await running).ending == "cancelled"
    assert not is_running(child)
    assert list((state_dir / "shells").iterdir()) == []
    with pytest.raises(Refused, match="stopping"):
        await run(executor, "true")


async def test_cancelling_the_caller_ends_the_script(executor, tmp_path):
    running = asyncio.create_task(run(executor, f"echo $$ >{tmp_path}/pids; sleep 100", timeout=100))
    [shell] = await eventually(lambda: pids_in(tmp_path / "pids"))
    running.cancel()
    await eventually(lambda: not is_running(shell))


async def test_a_waiting_host_that_died_is_not_used(executor, state_dir):
    await run(executor, "true")
    host = await waiting_host(state_dir)
    psutil.Process(host).kill()
    await eventually(lambda: not psutil.pid_exists(host))
    assert (await run(executor, "echo fine")).stdout == b"fine"


async def test_an_idle_host_exits(executor, state_dir, monkeypatch):
    monkeypatch.setattr(executor_module, "IDLE_SECONDS", 1)
    await run(executor, "true")
    host = await waiting_host(state_dir)
    await eventually(lambda: not is_running(host))
    await eventually(lambda: not watchdogs(state_dir))


def test_the_watchdog_leaves_alone_what_a_new_device_agent_has_dealt_with(state_dir, monkeypatch):
    ended = []
    monkeypatch.setattr(system, "end_tree", ended.append)
    # As when the script started the new device agent, which so lives in the script's cgroup.
    monkeypatch.setattr(system, "release", lambda trace: False)
    workspaces = Workspaces(system, state_dir)
    workspaces.records.mkdir(parents=True)
    trace = Trace("mark", 2**30, "birth")
    for entry in (trace, system.uptime()):
        add_to_record(workspaces.records / f"mark{RUNNING}", entry)
    workspaces.recover()
    end_scripts_when_due(workspaces.records)
    monkeypatch.undo()
    workspaces.tidy()
    assert ended == [trace]


def watchdogs(state_dir):
    everyone = psutil.process_iter(["environ"])
    return [
        each for each in everyone if (each.info["environ"] or {}).get("RECORDS") == str(state_dir / "shells")
    ]


@pytest.mark.parametrize("ending", ["sleep 100", "while echo; do sleep 0.02; done"], ids=["lives", "dies"])
async def test_a_script_ends_at_its_timeout_although_the_agent_was_killed(state_dir, tmp_path, ending):
    pids = tmp_path / "pids"
    source = f"pids={pids} python={sys.executable}{ESCAPES}echo $$ >>$pids; kill -9 $PPID; {ending}"
    agent = await agent_process.start(state_dir=state_dir, source=source, role=OWN_ROLE, timeout=2)
    assert await agent.wait() == -signal.SIGKILL
    await eventually(lambda: len(pids_in(pids)) == 4)
    await eventually(lambda: not any(map(is_running, pids_in(pids))))
    await eventually(lambda: not watchdogs(state_dir))


@pytest.mark.parametrize("ending", ["sleep 100", "while echo; do sleep 0.02; done"], ids=["lives", "dies"])
@pytest.mark.parametrize("who", ["own", pytest.param("ordinary", marks=[needs.root, pytest.mark.linux])])
async def test_the_next_start_ends_what_a_killed_agent_left(request, tmp_path, who, ending):
    folder, job = tmp_path, {"role": OWN_ROLE}
    if who == "ordinary":
        account = request.getfixturevalue("scratch_account")
        folder, job = account.home, {"role": "user", "uid": account.uid, "gid": account.gid}
    pids, job["state_dir"] = folder / f"{tmp_path.name}.pids", folder / f"{tmp_path.name}.state"
    agent = await agent_process.start(source=f"(set -m; sleep 100 & echo $! $$ >{pids}); {ending}", **job)
    child, shell = await eventually(lambda: pids_in(pids))
    agent.kill()
    await agent.wait()
    await eventually(lambda: is_running(shell) == (ending == "sleep 100"))
    assert is_running(child)
    await agent_process.result_of(source="true", **job)
    assert not is_running(child)
    assert not is_running(shell)


async def test_a_killed_agent_takes_its_waiting_host_but_not_what_was_left_behind(state_dir):
    agent = await agent_process.start(state_dir=state_dir, source="sleep 100 & echo $!", role=OWN_ROLE)
    left_behind = int(json.loads(await agent.stdout.readline())[1])
    host = await waiting_host(state_dir)
    agent.kill()
    await agent.wait()
    await eventually(lambda: not is_running(host))
    async with Executor(state_dir, None):
        assert is_running(left_behind)
    psutil.Process(left_behind).kill()


async def test_a_reused_pid_and_a_damaged_record_are_passed_over(state_dir):
    (state_dir / "shells").mkdir(parents=True)
    with subprocess.Popen(["sleep", "100"], start_new_session=True) as stranger:
        record = {"mark": "a", "pid": stranger.pid, "birth": "earlier"}
        (state_dir / "shells" / "a.running").write_text(json.dumps(record))
        (state_dir / "shells" / "b.running").write_text('{"ma')
        async with Executor(state_dir, None):
            assert psutil.Process(stranger.pid).status() in (psutil.STATUS_SLEEPING, psutil.STATUS_RUNNING)
        stranger.kill()
    assert list((state_dir / "shells").iterdir()) == []
