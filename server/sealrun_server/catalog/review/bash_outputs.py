"""What a few commands are known to print, so that their output may be an argument of any other."""

import re

from sealrun_server.catalog.review.bash_tree import Command, Group, Statement
from sealrun_server.catalog.review.values import ANY, NUMBER, PLAIN, SCRATCH

_LONGEST = 1000
# The last command of a pipeline as it is written, and what it may print.
_OUTPUTS = [
    (r"mktemp( -[dq]+| --directory)*( (-t |/tmp/)[\w.-]*XXX[\w.-]*)?", [SCRATCH]),
    (r"whoami|logname|hostname( -[sf])?|uname( -[rms])?|id -[ugn]+( -n)?( [^-\s]\S*)?|arch", [PLAIN]),
    (r"stat -f ?%S?u /dev/console|sw_vers --?(productVersion|buildVersion)", [PLAIN]),
    (r"defaults read /Library/Preferences/com\.apple\.loginwindow(\.plist)? lastUserName", [PLAIN]),
    (r"nproc( --all)?|date( -u)? \+%s|stat (-c ?%[sY]|-f ?%[zm]) [^-\s]\S*", [NUMBER]),
    (r"getconf (LONG_BIT|PAGE_?SIZE|CLK_TCK|_NPROCESSORS_\w+)", [NUMBER]),
    (r"tput (seta[fb] \d+|bold|sgr0|smul|rmul|dim)", ["\x1b"]),
    (r"e?grep -[EFiwxv]*q[EFiwxv]* [^-].*", [""]),
    (r"date( -u)? \+(%[YmdHMSFTs][-_:.T]?)+", [PLAIN]),
    (r"wc -[lcw]|grep -c [^-]\S*", [NUMBER, f" {NUMBER}"]),
    (r"pwd", [f"/{ANY}"]),
]
_LOCATES = re.compile(r"(which|command -v|type -[pP]) ([\w.-]+)")
# Pipelines that pick one figure from what the kernel reports.
# They must miss its headings and labels, which arithmetic would take for the names of variables.
_ROW = r"\^?(Mem|Swap)\w*:?"
_SUM = r"( ?[-+*/] ?\$?\d+)* ?\}"
_FIGURE = re.compile(
    rf"free( -[bkmg])? \| (grep( -i)? {_ROW} \| awk |awk (/{_ROW}/|NR ?== ?[23]) ?)\{{ ?print \$[2-7]{_SUM}"
    rf"|(cat /proc/meminfo \| grep( -i)? [\w^:]+|grep( -i)? [\w^:]+ /proc/meminfo) \| awk \{{ ?print \$2{_SUM}"
    rf"|awk /[\w^:]+/ ?\{{ ?print \$2{_SUM} /proc/meminfo"
    rf"|cat /proc/(loadavg|uptime) \| awk \{{ ?print \$[1-3]{_SUM}"
    rf"|awk \{{ ?print \$[1-3]{_SUM} /proc/(loadavg|uptime)"
)
_SCUTIL_SHOWS = re.compile(r"echo show [\w:/.]+ \| scutil|scutil <<< show [\w:/.]+")
_CONSOLE_USER = re.compile(
    r"(echo show State:/Users/ConsoleUser \| scutil|scutil <<< show State:/Users/ConsoleUser|ls -l /dev/console)"
    r" \| (awk (/Name :/ ?(&& ! ?/loginwindow/ ?)?)?\{ ?print \$3 ?\}|cut -d +-f ?4)"
    r"|who \| (grep console \| awk |awk /console/ ?)\{ ?print \$1 ?\}"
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


def prints_nothing(statement: Statement) -> bool:
    """Or only what makes a client hang up."""
    return bool(re.fullmatch(r"true|:|echo( -n)?( Q| QUIT| quit)?", _written(statement)))


def _written(command: Statement) -> str:
    """Without quotes, a system folder or discarded errors. Empty unless it is a simple command, all constant."""
    if not isinstance(command, Command) or command.keyword:
        return ""
    words = [word.constant for word in command.words]
    for redirect in command.redirects:
        written = [redirect.descriptor + redirect.operator, redirect.target.constant]
        words += written * (written != ["2>", "/dev/null"])
    if None in words or command.assignments:
        return ""
    return re.sub(r"^(/usr)?/s?bin/", "", " ".join(filter(None, words)))


def _discards_output(command: Command) -> bool:
    written = " ".join(
        f"{each.descriptor}{each.operator}{each.target.constant}" for each in command.redirects
    )
    return bool(re.fullmatch(r"[1&]?>/dev/null( 2>&1| 2>/dev/null)?", written))


def known_output(body: Statement) -> list[str]:
    commands = commands_in(body)
    whole = " | ".join(map(_written, commands))
    if commands and _discards_output(commands[-1]):
        return [""]
    if len(whole) > _LONGEST:
        return [ANY]
    if _CONSOLE_USER.fullmatch(whole):
        return [PLAIN]
    if _FIGURE.fullmatch(whole):
        return [NUMBER]
    if located := _LOCATES.fullmatch(whole):
        # Whatever its folder, it is the program that this name would start.
        return [f"/usr/bin/{located[2]}", ""]
    written = _written(commands[-1]) if commands else ""
    return next((texts for pattern, texts in _OUTPUTS if re.fullmatch(pattern, written)), [ANY])
