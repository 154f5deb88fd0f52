"""Review revisions without running them."""

import copy
import shutil
import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence

from sealrun_server.catalog.review import bash_syntax
from sealrun_server.catalog.review.bash_reader import read_bash
from sealrun_server.catalog.review.binding import disagreements
from sealrun_server.catalog.review.caller_text import given_values
from sealrun_server.catalog.review.findings import Findings
from sealrun_server.catalog.review.judgement import judge
from sealrun_server.catalog.review.powershell_parser import (
    BlockParameter,
    Parsed,
    find_powershell,
    parse_scripts,
)
from sealrun_server.catalog.review.powershell_reader import read_powershell
from sealrun_server.catalog.review.python_reader import read_python
from sealrun_server.catalog.review.python_syntax import parse_tool
from sealrun_server.catalog.review.report import Review
from sealrun_server.catalog.review.server_tools import review_server_tool
from sealrun_server.catalog.review.shipped import shipped_risk
from sealrun_shared.dependencies import RELOCK, is_locked
from sealrun_shared.text import visible
from sealrun_shared.tool import Revision, Risk, Script, Shell, digest_of, encode_revision

_REMEMBERED = 2048
_FAULTS_SHOWN = 10
_BROKEN = "it has a syntax error"
# These depend on what is installed, and the server is not the device.
_NOT_SYNTAX = {
    "TypeNotFound",
    "CustomAttributeTypeNotFound",
    "InvalidNamespaceValue",
    "ModuleNotFoundDuringParse",
}

_cache: OrderedDict[str, Review] = OrderedDict()
_lock = threading.Lock()


def examine(revisions: Sequence[Revision], known: Mapping[str, Parsed] | None = None) -> list[Review]:
    """A review for each revision, in order. Blocks, and may be called from any thread.

    `known` has the sources that PowerShell has parsed already.
    """
    digests = [digest_of(encode_revision(revision)) for revision in revisions]
    with _lock:
        reviews = {digest: _cache[digest] for digest in digests if digest in _cache}
    fresh = {
        digest: revision for digest, revision in zip(digests, revisions, strict=True) if digest not in reviews
    }
    parsed: dict[str, Parsed | None] = dict(known or {})
    scripts = (each.body for each in fresh.values() if isinstance(each.body, Script))
    sources = list({each.source for each in scripts if each.shell.is_powershell} - set(parsed))
    program = find_powershell() if sources else None
    if program:
        parsed.update(zip(sources, parse_scripts(program, sources), strict=True))
    for digest, revision in fresh.items():
        if not isinstance(revision.body, Script):
            reviews[digest] = review_server_tool(revision)
        elif revision.script.shell.is_powershell:
            reviews[digest] = _review_powershell(revision, parsed.get(revision.script.source), bool(program))
        elif revision.script.shell is Shell.PYTHON:
            reviews[digest] = _review_python(revision)
        else:
            reviews[digest] = _review_unix_shell(revision)
    _remember(reviews)
    return [copy.deepcopy(reviews[digest]) for digest in digests]


def _remember(reviews: dict[str, Review]) -> None:
    with _lock:
        for digest, review in reviews.items():
            # A check that could not be made is tried again next time.
            if not review.unchecked:
                _cache[digest] = review
                _cache.move_to_end(digest)
        while len(_cache) > _REMEMBERED:
            _cache.popitem(last=False)


def _source(revision: Revision) -> str:
    """As a device reads it."""
    return revision.script.source.removeprefix("\ufeff").replace("\r\n", "\n")


def _review_unix_shell(revision: Revision) -> Review:
    source = _source(revision)
    if revision.script.shell is Shell.ZSH:
        name, needed, program = "zsh", "zsh", shutil.which("zsh")
        blockers = bash_syntax.zsh_syntax_errors(program, source) if program else None
    else:
        name, needed, program = "Bash", "Bash 4 or later", bash_syntax.find_bash()
        blockers = bash_syntax.syntax_errors(program, source) if program else None
    unchecked = []
    if blockers is None:
        cause = (
            f"{name} could not finish reading the script" if program else f"put {needed} on the server's PATH"
        )
        unchecked.append(f"The syntax was not checked: {cause}.")
    found = Findings()
    read_bash(found, source, given_values(revision, ()), revision.script.shell)
    return _judge(revision, found, (), blockers or [], unchecked)


def _review_python(revision: Revision) -> Review:
    found = Findings()
    tree, blockers = parse_tool(_source(revision), revision.parameters)
    if tree:
        read_python(found, revision.script, tree, given_values(revision, ()))
    else:
        found.unread = _BROKEN
    if not is_locked(revision.script):
        blockers.append(f"'dependencies' are not locked, or have changed since they were. {RELOCK}")
    unchecked = ["What its dependencies do was not reviewed."] if revision.script.dependencies else []
    return _judge(revision, found, (), blockers, unchecked)


def _review_powershell(revision: Revision, parsed: Parsed | None, installed: bool) -> Review:
    blockers: list[str] = []
    cause = None
    install = "Install PowerShell 7 (https://aka.ms/powershell) and put pwsh on the server's PATH"
    if parsed is None:
        cause = (
            "PowerShell failed or took too long to read the script"
            if installed
            else f"the server has no PowerShell. {install}"
        )
    elif not (faults := _syntax_errors(parsed, revision.script.shell)):
        blockers = list(disagreements(revision.parameters, parsed))
    elif revision.script.shell is Shell.PWSH and parsed.version < 7:
        cause = f"the server's PowerShell is older than the script's. {install}"
    else:
        blockers = faults
    unchecked = [f"The syntax and the param() block were not checked: {cause}."] if cause else []
    found, block = Findings(), parsed.parameters if parsed else ()
    if parsed is None or cause:
        found.unread = (cause or "").partition(". ")[0]
    elif _syntax_errors(parsed, revision.script.shell):
        found.unread = _BROKEN
    else:
        read_powershell(found, revision.script, parsed, given_values(revision, block))
    return _judge(revision, found, block, blockers, unchecked)


def _judge(
    revision: Revision,
    found: Findings,
    block: Sequence[BlockParameter],
    blockers: list[str],
    unchecked: list[str],
) -> Review:
    review = judge(revision, found, block, blockers, unchecked)
    if review.changes and (shipped_as := shipped_risk(revision)):
        if shipped_as is Risk.READ_ONLY:
            found.effects = [each for each in found.effects if each.risk is Risk.READ_ONLY]
        if shipped_as is revision.risk or shipped_as is Risk.READ_ONLY:
            found.unread = ""
        return judge(revision, found, block, blockers, unchecked)
    return review


def _syntax_errors(parsed: Parsed, shell: Shell) -> list[str]:
    ignored = _NOT_SYNTAX | ({"WorkflowNotSupportedInPowerShellCore"} if shell is Shell.POWERSHELL else set())
    return [
        f"Line {fault.line}: PowerShell cannot parse the script (syntax error): "
        + visible(" ".join(fault.message[:300].split()))
        for fault in parsed.faults
        if fault.id not in ignored
    ][:_FAULTS_SHOWN]
