"""The tutorial's own commands, run as written apart from the port."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.installation import IS_ROOT
from tests.support.processes import free_port

ROOT = Path(__file__).parent.parent
# Stands in for a reader, who does not type the next line before the last one has taken effect.
PATIENCE = {
    "sealrun serve &": "until sealrun tool list >/dev/null 2>&1; do sleep 0.1; done",
    "sealrun-agent run &": 'until sealrun device list | grep -q "$name.*yes"; do sleep 0.1; done',
}


@pytest.mark.linux
def test_the_tutorial_works_from_start_to_restore(tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL))
    script = script.replace("sealrun init", "sealrun init --url http://127.0.0.1:8470")
    script = script.replace("8470", str(free_port()))
    for line, wait in PATIENCE.items():
        script = script.replace(line, f"{line}\n{wait}")
    if IS_ROOT:
        script = script.replace("--name $name", "--name $name --user-account nobody")
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    command = ["timeout", "120", "bash", "-ec", f"trap 'kill $(jobs -p); wait' EXIT\n{script}"]

    done = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    for shown in (
        "linux.builtin.disk.usage on lab-01: succeeded",
        "builtin.disk.usage: succeeded; 2 succeeded",
        "Hello, Ada",
        "claude mcp add",
        "Approved linux.builtin.network.reach on lab-01",
        '"reachable": true',
        "2 succeeded: lab-01, lab-02\n  Hello, world",
        "Restored the backup",
        "entries hold",
    ):
        assert shown in done.stdout
