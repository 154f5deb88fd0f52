"""The installed dependencies of Python tools: a folder for each lock and interpreter.

A folder gets its name only when it is whole and on disk, and loses it before it is deleted.
"""

import asyncio
import os
import secrets
import shutil
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from sealrun_agent.execution.installer import Installer
from sealrun_agent.execution.workspace import Workspaces
from sealrun_agent.home import is_protected
from sealrun_shared import limits
from sealrun_shared.dependencies import RELOCK, is_locked, pins_of
from sealrun_shared.errors import Invalid, Refused
from sealrun_shared.tool import Script, digest_of

MOST_KEPT = 20
UNUSED_SECONDS = 30 * 86_400
_PARTIAL = ".partial"


class Stopped(Exception):
    """The run was cancelled while its dependencies were installed."""


class Environments:
    """One for a state folder, used from one event loop."""

    def __init__(self, workspaces: Workspaces, state_dir: Path) -> None:
        self._workspaces = workspaces
        self._folder = workspaces.system.environments_folder(state_dir)
        self._in_use: Counter[Path] = Counter()
        self._building: dict[Path, asyncio.Future[None]] = {}

    @asynccontextmanager
    async def ready(self, script: Script, python: str, stop: asyncio.Future[Any]) -> AsyncIterator[Path]:
        """The folder with the script's packages, which stays until the block ends."""
        if not is_locked(script):
            raise Refused(f"The tool's dependencies are not locked. {RELOCK}")
        try:
            pins = pins_of(script.lock).encode()
        except Invalid as error:
            raise Refused(error.message) from error
        packages = self._folder / digest_of(os.fsencode(Path(python).resolve()) + b"\0" + pins)
        self._in_use[packages] += 1
        try:
            try:
                self._make_folder()
                await self._obtain(packages, pins, python, stop)
                # A full disk must not stop a tool that is installed.
                with suppress(OSError):
                    os.utime(packages)
                    await self._prune()
            except OSError as error:
                raise Refused(
                    f"The device could not install the tool's dependencies: {error}. Check its free disk space."
                ) from error
            yield packages
        finally:
            self._in_use -= Counter([packages])

    def _make_folder(self) -> None:
        for folder in (self._folder.parent, self._folder):
            if not folder.exists():
                folder.mkdir(mode=0o711, exist_ok=True)
                folder.chmod(0o711)
            if not is_protected(folder):
                raise Refused(
                    f"Another account can change {folder}, so no package there is trusted. Remove it."
                )

    async def _obtain(self, packages: Path, pins: bytes, python: str, stop: asyncio.Future[Any]) -> None:
        deadline = time.monotonic() + limits.INSTALL_SECONDS
        # If another run's attempt fails or is cancelled, this one makes its own in the time that is left.
        while other := self._building.get(packages):
            await _wait(other, stop, deadline)
        if packages.is_dir():
            return
        done = self._building[packages] = asyncio.get_running_loop().create_future()
        staging = self._unnamed()
        self._in_use[staging] += 1
        try:
            staging.mkdir(mode=0o700)
            await self._install(staging, pins, python, stop, deadline)
            await asyncio.to_thread(_settle, staging / "packages", packages)
        finally:
            await asyncio.to_thread(shutil.rmtree, staging, ignore_errors=True)
            del self._in_use[staging], self._building[packages]
            done.set_result(None)

    async def _install(
        self, staging: Path, pins: bytes, python: str, stop: asyncio.Future[Any], deadline: float
    ) -> None:
        uv = await asyncio.to_thread(Installer, asyncio.get_running_loop(), self._workspaces, python, staging)
        try:
            uv.listen()
            uv.send(pins, self._workspaces.system.uptime() + deadline - time.monotonic())
            await _wait(uv.ended, stop, deadline)
        finally:
            await uv.end_tree()
            uv.stop_listening()
            await uv.close()
        if uv.ended.result().exit_code:
            raise Refused(
                f"uv could not install the tool's dependencies, so nothing ran. It said: {uv.complaint()}. "
                "Check that the device reaches its package index, and that this has the locked wheels."
            )

    async def _prune(self) -> None:
        """Also removes what a crash left half made or half deleted."""
        idle = {path: path.stat().st_mtime for path in self._folder.iterdir() if path not in self._in_use}
        whole = sorted((path for path in idle if path.suffix != _PARTIAL), key=idle.__getitem__, reverse=True)
        kept = {path for path in whole[: MOST_KEPT - 1] if time.time() - idle[path] < UNUSED_SECONDS}
        doomed = Counter(path.rename(self._unnamed()) for path in idle.keys() - kept)
        self._in_use += doomed
        try:
            for path in doomed:
                await asyncio.to_thread(shutil.rmtree, path, ignore_errors=True)
        finally:
            self._in_use -= doomed

    def _unnamed(self) -> Path:
        return self._folder / f"{secrets.token_hex(12)}{_PARTIAL}"


async def _wait(work: asyncio.Future[Any], stop: asyncio.Future[Any], deadline: float) -> None:
    await asyncio.wait([work, stop], timeout=deadline - time.monotonic(), return_when=asyncio.FIRST_COMPLETED)
    if stop.done():
        raise Stopped
    if not work.done():
        raise Refused(
            f"The tool's dependencies were not installed within {limits.INSTALL_SECONDS} s, so nothing ran. "
            "Check that the device reaches its package index, or give it a nearer one."
        )


def _settle(built: Path, packages: Path) -> None:
    """Make it everyone's to read and only its owner's to change, then name it."""
    for path in (built, *built.rglob("*")):
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    built.rename(packages)
