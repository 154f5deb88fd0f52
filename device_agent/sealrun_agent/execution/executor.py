"""Runs verified tools, and keeps the next shell started ahead."""

import asyncio
import functools
import time
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from sealrun_agent.execution.bash import BashHost, ZshHost
from sealrun_agent.execution.host import Host, Status
from sealrun_agent.execution.late_output import wait_for_loggers
from sealrun_agent.execution.output import return_large_blocks_when_freed, secret_spellings
from sealrun_agent.execution.powershell import PowerShellHost
from sealrun_agent.execution.python import PythonHost
from sealrun_agent.execution.windows_policy import PolicyProbe, policy_refusal
from sealrun_agent.execution.workspace import Workspaces
from sealrun_agent.systems import system as this_system
from sealrun_agent.systems.base import Account, System
from sealrun_shared import limits
from sealrun_shared.errors import Refused
from sealrun_shared.secrets import secret_values
from sealrun_shared.text import quoted
from sealrun_shared.tool import Revision, Role, Script, Shell
from sealrun_shared.trust import VerifiedTool

if TYPE_CHECKING:
    from sealrun_agent.execution.environments import Environments

IDLE_SECONDS = 180.0
# Long enough for a result to be journalled and sent before housekeeping competes with it.
_SETTLE_SECONDS = 0.002
_RENDERED_INLINE = 16 * limits.KIB
_WAKE_CHECK_SECONDS = 1.0
_PROBE_SECONDS = 15
_HOSTS: dict[Shell, type[Host]] = {
    Shell.BASH: BashHost,
    Shell.ZSH: ZshHost,
    Shell.PWSH: PowerShellHost,
    Shell.POWERSHELL: PowerShellHost,
    Shell.PYTHON: PythonHost,
}
_TOO_LATE = (
    "The order expired before its script could start, so nothing ran. "
    "The device was asleep or very busy. Ask again."
)
_STILL_OPEN = (
    "A program that the script left running still held its output, so some or all of that may be missing. "
    "Start such a program with its output redirected, as in: program >/dev/null 2>&1 &"
)

T = TypeVar("T")
Ending = Literal["succeeded", "failed", "timed_out", "cancelled"]


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    exit_code: int | None
    stdout: bytes
    stderr: bytes
    truncated: bool
    duration_ms: int
    message: str | None


_CANCELLED_EARLY = Outcome(
    "cancelled", None, b"", b"", False, 0, "The run was cancelled before its script started."
)


@dataclass(frozen=True)
class _Spare:
    account: Account
    # Set when a run wants the host before it is due to start.
    wanted: asyncio.Future[None]
    host: asyncio.Task[Host | None]
    expiry: asyncio.TimerHandle


class Executor:
    """Use with `async with`, and only one at a time for a state folder."""

    def __init__(self, state_dir: Path, user_account: str | None, system: System = this_system) -> None:
        self._system = system
        self._user_account = user_account
        self._state_dir = state_dir
        self._workspaces = Workspaces(system, state_dir)
        self._programs: dict[Shell, str] = {}
        self._spares: dict[Shell, _Spare] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._stops: set[asyncio.Future[Any]] = set()
        self._is_open = False

    async def __aenter__(self) -> Self:
        return_large_blocks_when_freed()
        await asyncio.to_thread(self._workspaces.recover)
        self._is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        for stop in self._stops:
            stop.cancel()
        for shell in list(self._spares):
            self._drop_spare(shell)
        while self._tasks:
            await asyncio.wait(self._tasks)
        self._workspaces.tidy()
        self._workspaces.rest()

    def shells(self) -> frozenset[Shell]:
        return frozenset(shell for shell in Shell if self._system.find_shell(shell))

    def roles(self) -> frozenset[Role]:
        return self._system.roles()

    async def run(
        self,
        tool: VerifiedTool,
        values: Mapping[str, Any],
        cancel: asyncio.Event,
        start_by: float | None = None,
    ) -> Outcome:
        """Raises Refused only if nothing of the script started.

        `values` are checked, with defaults. `start_by` is the latest start, on the clock of `System.uptime`.
        """
        if not self._is_open:
            raise Refused("The device agent is stopping. Try again when the device is back.")
        stop = asyncio.create_task(cancel.wait())
        self._stops.add(stop)
        stop.add_done_callback(self._stops.discard)
        try:
            # Shielded, so that a caller who is cancelled stops the script in the same orderly way.
            run = self._install_and_run if tool.revision.script.dependencies else self._run
            return await asyncio.shield(self._keep(run(tool.revision, values, cancel, stop, start_by)))
        finally:
            stop.cancel()

    @functools.cached_property
    def _environments(self) -> "Environments":
        # Loaded on first use, to keep an idle device agent small.
        from sealrun_agent.execution.environments import Environments

        return Environments(self._workspaces, self._state_dir)

    async def _install_and_run(
        self,
        revision: Revision,
        values: Mapping[str, Any],
        cancel: asyncio.Event,
        stop: asyncio.Future[Any],
        start_by: float | None,
    ) -> Outcome:
        from sealrun_agent.execution.environments import Stopped

        # Nothing is downloaded for a tool that has nobody to run as.
        await asyncio.to_thread(self._system.account_for, revision.script.role, self._user_account)
        python = await asyncio.to_thread(self._program, Shell.PYTHON)
        try:
            async with self._environments.ready(revision.script, python, stop) as packages:
                return await self._run(revision, values, cancel, stop, start_by, packages)
        except Stopped:
            return _CANCELLED_EARLY

    async def _run(
        self,
        revision: Revision,
        values: Mapping[str, Any],
        cancel: asyncio.Event,
        stop: asyncio.Future[Any],
        start_by: float | None,
        packages: Path | None = None,
    ) -> Outcome:
        script = revision.script
        account = await asyncio.to_thread(self._system.account_for, script.role, self._user_account)
        host = await self._take_spare(script.shell, account) or await self._start(
            _HOSTS[script.shell], script.shell, account
        )
        if isinstance(host, PythonHost):
            host.packages = packages
        status, has_arrived = None, True
        try:
            host.listen()
            await _first_of(host.ready, host.ended, stop, timeout=limits.ORDER_SECONDS)
            if stop.done() or cancel.is_set():
                return _CANCELLED_EARLY
            if host.ended.done() or not host.ready.done():
                raise await self._policy_refusal(script.shell, host, stop) or _did_not_start(
                    script.shell, host
                )
            started = time.perf_counter()
            try:
                request = host.load(revision, values)
                now = self._system.uptime()
                if start_by is not None and now > start_by:
                    raise Refused(_TOO_LATE)
                deadline = now + script.timeout
                host.send(request, deadline)
            except OSError as error:
                raise _cannot_start(script.shell, account, error) from error
            await self._wait_until(deadline, host.ended, stop)
            duration_ms = round((time.perf_counter() - started) * 1000)
            status = host.ended.result() if host.ended.done() else None
            ending, message = _judge(script, status, stop)
            if status:
                host.let_go()
                if host.has_loggers:
                    has_arrived = await wait_for_loggers(host, self._system, deadline, stop)
        finally:
            try:
                if not status:
                    await host.end_tree()
            finally:
                host.stop_listening()
                self._keep(self._close_soon(host))
        self._start_spare(script.shell, account)

        hidden = secret_values(revision.parameters, values).values()
        if hidden or len(host.stdout) + len(host.stderr) > _RENDERED_INLINE:
            stdout, stderr, is_cut = await asyncio.to_thread(lambda: host.render(secret_spellings(hidden)))
        else:
            stdout, stderr, is_cut = host.render(())
        if not has_arrived:
            message = f"{message} {_STILL_OPEN}" if message else _STILL_OPEN
        exit_code = status.exit_code if status else None
        return Outcome(ending, exit_code, stdout, stderr, is_cut or not has_arrived, duration_ms, message)

    async def _policy_refusal(self, shell: Shell, failed: Host, stop: asyncio.Future[Any]) -> Refused | None:
        """Why a PowerShell host ended before it was ready, if a policy is the cause."""
        if not shell.is_powershell or not failed.ended.done():
            return None
        probe = await self._start(PolicyProbe, shell, failed.account)
        try:
            probe.listen()
            await _first_of(probe.ended, stop, timeout=_PROBE_SECONDS)
            await probe.end_tree()
        finally:
            probe.stop_listening()
            self._keep(probe.close())
        return policy_refusal(probe.render(())[0].decode())

    async def _wait_until(self, deadline: float, *futures: asyncio.Future[Any]) -> None:
        """In steps, because the event loop's clock stands still while Linux or macOS sleeps."""
        while not any(future.done() for future in futures) and (left := deadline - self._system.uptime()) > 0:
            await _first_of(*futures, timeout=min(left, _WAKE_CHECK_SECONDS))

    def _program(self, shell: Shell) -> str:
        program = self._programs.get(shell) or self._system.find_shell(shell)
        if program is None:
            raise Refused(
                f"This tool needs {shell}, which the device agent cannot find. "
                "Install it on the device agent's PATH, where only administrators can change it, "
                "or use a tool for another shell."
            )
        self._programs[shell] = program = str(Path(program).absolute())
        return program

    async def _start(self, kind: type[Host], shell: Shell, account: Account, ahead: bool = False) -> Host:
        loop = asyncio.get_running_loop()

        def start() -> Host:
            return kind(loop, self._workspaces, self._program(shell), account, ahead)

        try:
            return await asyncio.to_thread(start)
        except OSError as error:
            self._programs.pop(shell, None)
            raise _cannot_start(shell, account, error) from error

    def _start_spare(self, shell: Shell, account: Account) -> None:
        if shell in self._spares or not self._is_open:
            return
        loop = asyncio.get_running_loop()
        wanted = loop.create_future()

        async def start() -> Host | None:
            await _first_of(wanted, timeout=_SETTLE_SECONDS)
            try:
                return (
                    None
                    if wanted.cancelled()
                    else await self._start(_HOSTS[shell], shell, account, ahead=True)
                )
            except Refused:
                # The next run tries for itself, and reports why.
                return None

        expiry = loop.call_later(IDLE_SECONDS, self._drop_spare, shell)
        self._spares[shell] = _Spare(account, wanted, self._keep(start()), expiry)

    async def _take_spare(self, shell: Shell, account: Account) -> Host | None:
        spare = self._spares.get(shell)
        if spare is None:
            return None
        if spare.account != account:
            self._drop_spare(shell)
            return None
        del self._spares[shell]
        spare.expiry.cancel()
        spare.wanted.set_result(None)
        host = await spare.host
        if host and host.is_usable():
            return host
        self._keep(_discard(spare))
        return None

    def _drop_spare(self, shell: Shell) -> None:
        spare = self._spares.pop(shell)
        spare.expiry.cancel()
        spare.wanted.cancel()
        self._keep(self._retire(spare))

    async def _retire(self, spare: _Spare) -> None:
        await _discard(spare)
        await asyncio.to_thread(self._workspaces.rest)

    async def _close_soon(self, host: Host) -> None:
        await asyncio.sleep(_SETTLE_SECONDS)
        await host.close()

    def _keep(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


async def _first_of(*futures: asyncio.Future[Any], timeout: float) -> None:
    if not any(future.done() for future in futures):
        await asyncio.wait(futures, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)


async def _discard(spare: _Spare) -> None:
    if host := await spare.host:
        await host.end_tree()
        await host.close()


def _judge(script: Script, status: Status | None, stop: asyncio.Future[Any]) -> tuple[Ending, str | None]:
    if status is None:
        if stop.cancelled():
            return "cancelled", "The device agent stopped, which ended the script. Check what it had done."
        if stop.done():
            return "cancelled", "The run was cancelled, which ended the script. Check what it had done."
        return "timed_out", (
            f"The script was ended at its timeout of {script.timeout} s, which includes any time asleep. "
            "Check what it had done, and raise the tool's timeout if it needs longer."
        )
    if status.fault is None and status.exit_code in script.success_codes:
        return "succeeded", None
    fault = status.fault or f"exited with code {status.exit_code}"
    return "failed", f"The script {fault}. See its output and stderr for the cause."


def _cannot_start(shell: Shell, account: Account, error: OSError) -> Refused:
    return Refused(
        f"The device could not start {shell} as {quoted(account.name)}: {error}. "
        "Check that this account may run it, and that the device has free disk space and memory."
    )


def _did_not_start(shell: Shell, host: Host) -> Refused:
    host.stop_listening()
    complaint = " ".join(host.stderr.render(())[0].decode().split())
    cause = f"It said: {quoted(complaint, 600)}." if complaint else "It gave no reason."
    return Refused(
        f"{shell} did not get ready to run a script as {quoted(host.account.name)}. {cause} "
        "Check that it starts for this account, and that no policy blocks its script files."
    )
