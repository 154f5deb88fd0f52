"""Starting, waiting for and ending the processes that tests own."""

import asyncio
import socket
import subprocess
import sys
import threading
import time

from tests.support import forking


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, what="a condition", seconds=60):
    """The condition's first true value. `what` may be a function, called only on failure."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.03)
    return value


class Process:
    """One of Sealrun's own long-running commands, which can be stopped and started again."""

    def __init__(self, arguments, environment, log):
        self._command = [sys.executable, "-m", *arguments]
        self._environment = environment
        self.log = log
        self.popen = None

    def start(self):
        if forking.can_fork(self._command[2], self._environment):
            self.log.touch()
            self.popen = forking.Forked(self._command[3:], self._environment, self.log, self.log)
            return
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                self._command, env=self._environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def stop(self):
        if self.popen:
            self.popen.terminate()
            try:
                self.popen.wait(20)
            finally:
                self.kill()

    def describe(self):
        return f"{self._command[2]}, whose log ends:\n{self.log.read_text(errors='replace')[-3000:]}"


class ServerThread:
    """Runs `_serve(ready)` on a loop of its own. That sets `_loop` and `_stop`, then `ready`."""

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(ready)), daemon=True)
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()


def files_holding(secret, paths):
    """A running server's temporary files come and go, so one may vanish after it was listed."""

    def holds(path):
        try:
            return path.is_file() and secret in path.read_bytes()
        except FileNotFoundError:
            return False

    return list(filter(holds, paths))
