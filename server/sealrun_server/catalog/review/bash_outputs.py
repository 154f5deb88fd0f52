"""What a few commands are known to print, so that their output may be an argument of any other."""

import re

from sealrun_server.catalog.review.bash_tree import Command, Group, Statement
from sealrun_server.catalog.review.values import ANY, NUMBER, PLAIN, SCRATCH

# The last command of a pipeline as it is written, and what it may print.
_OUTPUTS = [
    (r"mktemp( -[dq]+| --directory)*( (-t |/tmp/)[\w.-]*XXX)?", [SCRATCH]),
    (r"whoami|logname|hostname( -[sf])?|uname( -[rms])?|id -[ugn]+( -n)?|nproc", [PLAIN]),
    (r"stat -f ?%Su /dev/console", [PLAIN]),
    (r"date( -u)? \+(%[YmdHMSFTs][-_:.T]?)+", [PLAIN]),
    (r"wc -[lcw]|grep -c [^-]\S*", [NUMBER, f" {NUMBER}"]),
    (r"pwd", [f"/{ANY}"]),
]
_SCUTIL_SHOWS = re.compile(r"echo show [\w:/.]+ \| scutil|scutil <<< show [\w:/.]+")
_CONSOLE_USER = re.compile(
    r"(echo show State:/Users/ConsoleUser \| scutil|scutil <<< show State:/Users/ConsoleUser|ls -l /dev/console)"
    r" \| awk (/Name :/ ?(&& ! ?/loginwindow/ ?)?)?\{ ?print \$3 ?\}"
)


def commands_in(statement: Statement) -> list[Command]:
    """The statement's one command, or its pipeline's commands. Empty for anything more involved."""
    while isinstance(statement, Group) and len(statement.statements) == 1:
        statement = statement.statements[0]
    stages = statement.statements if isinstance(statement, Group) and statement.is_pipeline else [statement]
    commands = [stage for stage in stages if isinstance(stage, Command) and not stage.keyword]
    return commands if len(commands) == len(stages) else []


def asks_scutil(stages: list[Statement]) -> bool:
    """Whether they give scutil, which takes orders from its input, one that only shows."""
    return bool(_SCUTIL_SHOWS.fullmatch(" | ".join(map(_written, stages))))


def _written(command: Statement) -> str:
    """Without quotes or a system folder. Empty unless it is a simple command, and all constant."""
    if not isinstance(command, Command) or command.keyword:
        return ""
    words = [word.constant for word in command.words]
    for redirect in command.redirects:
        words += [redirect.descriptor + redirect.operator, redirect.target.constant]
    if None in words or command.assignments:
        return ""
    return re.sub(r"^(/usr)?/s?bin/", "", " ".join(filter(None, words)))


def known_output(body: Statement) -> list[str]:
    commands = commands_in(body)
    if _CONSOLE_USER.fullmatch(" | ".join(map(_written, commands))):
        return [PLAIN]
    written = _written(commands[-1]) if commands else ""
    return next((texts for pattern, texts in _OUTPUTS if re.fullmatch(pattern, written)), [ANY])
