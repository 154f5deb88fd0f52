"""Linux: a systemd unit."""

import re
import sys
from pathlib import Path

from sealrun_agent.services.manager import STOP_SECONDS, agent_command, tell, write_definition
from sealrun_shared.errors import Invalid
from sealrun_shared.text import quoted

UNIT = Path("/etc/systemd/system/sealrun-agent.service")

_TEMPLATE = """\
# Written by `sealrun-agent install`. Put changes in `systemctl edit sealrun-agent`.
# Every account can read those, so a proxy's password belongs in the enrolment.
[Unit]
Description=Sealrun device agent
After=network.target
StartLimitIntervalSec=0

# Scripts inherit any sandbox that is set here, and their job is to manage the machine.
[Service]
Type=exec
ExecStart={command}
Restart=always
RestartSec=5
# Each run gets a cgroup below this one.
Delegate=yes
# A script that runs out of memory fails alone.
OOMPolicy=continue
# The device agent ends running scripts itself. What finished scripts left behind keeps running.
KillMode=process
TimeoutStopSec={stop_seconds}
SyslogIdentifier=sealrun-agent

[Install]
WantedBy=multi-user.target
"""


def unit(python: str) -> str:
    if not python.isprintable() or re.search(r"""["'\\$]""", python):
        raise Invalid(
            f"systemd cannot start {quoted(python)}. "
            "Install Sealrun in a folder whose path has no quote, backslash or dollar sign."
        )
    command = " ".join(agent_command(f'"{python.replace("%", "%%")}"'))
    return _TEMPLATE.format(command=command, stop_seconds=STOP_SECONDS)


def install() -> None:
    content = unit(sys.executable).encode()
    # First, so that a machine without systemd is told so and gets no unit.
    tell("systemctl", "show", "--property=Version")
    write_definition(UNIT, content)
    tell("systemctl", "daemon-reload")
    tell("systemctl", "enable", UNIT.name)
    tell("systemctl", "restart", UNIT.name)


def uninstall() -> None:
    if UNIT.exists():
        tell("systemctl", "disable", "--now", UNIT.name)
        UNIT.unlink()
        tell("systemctl", "daemon-reload")
