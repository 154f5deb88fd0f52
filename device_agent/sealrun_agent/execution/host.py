"""A host is a shell that waits for exactly one script."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from sealrun_agent.execution.output import Output
from sealrun_agent.execution.workspace import Workspaces
from sealrun_agent.systems.base import Account, Leftover, Pipe
from sealrun_shared import limits
from sealrun_shared.errors import Refused
from sealrun_shared.tool import Revision

# An empty pipe takes this much without blocking, on every system.
_PIPE_ROOM = 4096
_EXIT_SECONDS = 5


@dataclass(frozen=True)
class Status:
    """How a script ended by itself."""

    exit_code: int
    # Why it failed whatever its exit code, as the end of a sentence.
    fault: str | None = None


class Host(ABC):
    """The constructor blocks and belongs in a thread. All else is for the event loop."""

    script_name: ClassVar[str]
    # Whether a script can send its own output through another program.
    has_loggers: ClassVar[bool] = False

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        workspaces: Workspaces,
        program: str,
        account: Account,
        ahead: bool,
    ) -> None:
        self.account = account
        self.stdout, self.stderr = Output(), Output()
        self.ready: asyncio.Future[None] = loop.create_future()
        self.ended: asyncio.Future[Status] = loop.create_future()
        # Set once no process can write to either stream.
        self.output_closed: asyncio.Future[None] = loop.create_future()
        self.chunks_read = 0
        self._open_streams = 2
        self._exited: asyncio.Future[None] = loop.create_future()
        self._sending: asyncio.Future[None] | None = None
        self._loop = loop
        self._workspaces = workspaces
        self._workspace = workspaces.create()
        try:
            self._child = self._workspace.start(*self._prepare(program, ahead), account)
        except BaseException:
            workspaces.remove(self._workspace)
            raise
        try:
            self._workspace.save_trace()
            threading.Thread(target=self._wait_for_exit, daemon=True).start()
        except BaseException:
            self._child.process.kill()
            self._child.process.wait()
            self._clean_up()
            raise

    @abstractmethod
    def _prepare(self, program: str, ahead: bool) -> tuple[list[str], dict[str, str]]:
        """Write the launcher. Returns the command, and what it needs in the environment."""

    @abstractmethod
    def _encode(self, revision: Revision, values: Mapping[str, Any]) -> tuple[bytes, bytes]:
        """The script's file, and what the launcher reads from its standard input."""

    def _feed_stdout(self, chunk: bytes) -> None:
        self.stdout.feed(chunk)

    def _on_exit(self, code: int) -> None:
        self._exited.set_result(None)
        if not self.ended.done():
            self.ended.set_result(self._status_at_exit(code))

    def _status_at_exit(self, code: int) -> Status:
        return Status(128 - code, f"was ended by signal {-code}") if code < 0 else Status(code)

    def render(self, secrets: Collection[bytes]) -> tuple[bytes, bytes, bool]:
        """Standard output, standard error, and whether either was cut. They can be taken only once."""
        (stdout, stdout_cut), (stderr, stderr_cut) = self.stdout.render(secrets), self.stderr.render(secrets)
        # Megabytes, which would otherwise last as long as anything refers to this host.
        self.stdout.clear()
        self.stderr.clear()
        return stdout, stderr, stdout_cut or stderr_cut

    def is_usable(self) -> bool:
        """While it waited, someone may have ended the shell or cleaned its folder away."""
        return self._child.process.returncode is None and self._workspace.folder.is_dir()

    def listen(self) -> None:
        for pipe, sink in self._streams():
            self._watch(pipe, sink)

    def load(self, revision: Revision, values: Mapping[str, Any]) -> bytes:
        """Write the script's file. Returns the request, without which nothing starts."""
        source, request = self._encode(revision, values)
        self._workspace.write(self.account, self.script_name, source)
        return request

    def send(self, request: bytes, deadline: float) -> None:
        """Start the script. The deadline is saved first, for the watchdog."""
        self._workspace.save_deadline(deadline)
        if len(request) <= _PIPE_ROOM:
            self._close_stdin(request)
        else:
            self._sending = self._loop.run_in_executor(None, self._close_stdin, request)

    def stop_listening(self) -> None:
        for pipe, sink in self._streams():
            pipe.unwatch()
            self._drain(pipe, sink)

    def let_go(self) -> None:
        self._workspace.mark_finished()

    def left_behind(self) -> list[Leftover]:
        return self._workspaces.system.left_behind(self._child.trace)

    async def end_tree(self) -> None:
        await asyncio.to_thread(self._workspaces.system.end_tree, self._child.trace)

    async def close(self) -> None:
        """Remove all trace of the shell, once its script has ended or its tree was ended."""
        if not self._exited.done():
            await asyncio.wait([self._exited], timeout=_EXIT_SECONDS)
            with suppress(OSError):
                self._child.process.kill()
        if self._sending:
            await asyncio.wait([self._sending], timeout=_EXIT_SECONDS)
        await asyncio.to_thread(self._clean_up)

    def _streams(self) -> list[tuple[Pipe, Callable[[bytes], None]]]:
        return [(self._child.stdout, self._feed_stdout), (self._child.stderr, self.stderr.feed)]

    def _watch(self, pipe: Pipe, sink: Callable[[bytes], None]) -> None:
        def read() -> None:
            chunk = pipe.read()
            if chunk is None:
                pipe.unwatch()
                self._open_streams -= 1
                if self._open_streams == 0:
                    self.output_closed.set_result(None)
            elif chunk:
                self.chunks_read += 1
                sink(chunk)

        pipe.watch(read)

    def _drain(self, pipe: Pipe, sink: Callable[[bytes], None]) -> None:
        # No more than a pipe can hold, since a program that was left behind may never stop writing.
        remaining = limits.MIB
        while remaining > 0 and (chunk := pipe.read()):
            sink(chunk)
            remaining -= len(chunk)

    def _close_stdin(self, request: bytes = b"") -> None:
        stdin = self._child.process.stdin
        assert stdin is not None
        # A shell that has died is reported through its exit.
        with suppress(OSError), stdin:
            stdin.write(request)

    def _wait_for_exit(self) -> None:
        code = self._child.process.wait()
        # The loop is closed only if the shell outlasted every attempt to end it.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._on_exit, code)

    def _clean_up(self) -> None:
        if self._sending is None and self._child.process.stdin and not self._child.process.stdin.closed:
            self._close_stdin()
        self._workspaces.remove(self._workspace)
        for pipe, _ in self._streams():
            with suppress(OSError):
                pipe.abandon()


def join_fields(fields: Collection[str]) -> bytes:
    """A launcher's request: each field ends in NUL, so no value needs quoting."""
    if any("\0" in field for field in fields):
        raise Refused("A value of this tool contains a NUL character, which no shell can take. Remove it.")
    return "".join(f"{field}\0" for field in fields).encode()
