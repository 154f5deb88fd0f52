"""The checks of the device agent's folder, while another process uses it."""

import subprocess
import sys

import pytest

from sealrun_agent.home import Home
from sealrun_shared.errors import Forbidden

# What an installer and `status` do while the service starts.
LOOKING = "home.is_claimed()"
# What SQLite does as a device agent starts and stops.
OPENING = "home.journal_files[1].touch(); home.journal_files[1].unlink()"


@pytest.mark.parametrize(
    "step",
    [pytest.param(LOOKING, marks=pytest.mark.windows), pytest.param(OPENING, marks=pytest.mark.posix)],
    ids=["looking", "opening"],
)
def test_another_process_at_work_in_the_folder_does_not_stop_a_start(tmp_path, step):
    home = Home(tmp_path / "state")
    home.secure()
    program = (
        "import pathlib, sys, time; from sealrun_agent.home import Home\n"
        "home, end = Home(pathlib.Path(sys.argv[1])), time.monotonic() + 1\n"
        f"while time.monotonic() < end: {step}"
    )
    with subprocess.Popen([sys.executable, "-c", program, home.path]) as other:
        while other.poll() is None:
            home.secure()
    assert other.returncode == 0
    with home.claimed():
        assert home.is_claimed()


@pytest.mark.posix
def test_a_link_that_leads_nowhere_is_refused(tmp_path):
    home = Home(tmp_path / "state")
    home.secure()
    home.log.symlink_to(tmp_path / "missing")
    with pytest.raises(Forbidden, match="is a link"):
        home.secure()
