"""`sealrun` processes that are forked from one which has already imported the server.

That import is most of what a start, a backup or a restore costs. Each is still a process of its own, with its
own environment, locks, signals and exit status. On Linux, tests get these unless they are marked `fresh`.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_READ_LATE = ("SEALRUN_", "PYTEST_", "no_proxy")
_AT_IMPORT = dict(os.environ)

is_wanted = False


def can_fork(module, environment):
    """Python, the loader and libraries read most variables only as they start."""

    def foreign(variables):
        return {name: variables[name] for name in variables if not name.startswith(_READ_LATE)}

    is_usual = foreign(environment) == foreign(os.environ) == foreign(_AT_IMPORT)
    return is_wanted and module == "sealrun_server" and is_usual


class Forked:
    """As much of Popen as tests use. Its output is appended to the two files."""

    def __init__(self, arguments, environment, stdout, stderr):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, "tests.support.preloaded"])
        self.args = list(map(str, arguments))
        self._process = context.Process(target=_main, args=(self.args, environment, stdout, stderr))
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()


def run(arguments, environment, timeout):
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdout", "stderr")]
        process = Forked(arguments, environment, *streams)
        try:
            status = process.wait(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(
            process.args, status, *(each.read_text("utf-8") for each in streams)
        )


def _main(arguments, environment, stdout, stderr):
    for number, path in enumerate((os.devnull, stdout, stderr)):
        with Path(path).open("ab" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    runpy.run_module("sealrun_server", run_name="__main__", alter_sys=True)
