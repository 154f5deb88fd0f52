"""From scripts to definitions, each with what its reviewer should know."""

import functools
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from sealrun_server.catalog.collection import Found
from sealrun_server.catalog.definition import parse_definition, shebang_blockers, to_definition
from sealrun_server.catalog.importing import intune, naming, platforms, tactical
from sealrun_server.catalog.importing.bash import read_bash
from sealrun_server.catalog.importing.candidate import Candidate
from sealrun_server.catalog.importing.powershell import read_powershell
from sealrun_server.catalog.review.examine import examine
from sealrun_server.catalog.review.powershell_parser import Parsed, find_powershell, parse_scripts
from sealrun_server.catalog.review.report import Review
from sealrun_shared.errors import Invalid
from sealrun_shared.text import cut, visible
from sealrun_shared.tool import Platform, Revision, Role, Shell

# Most scripts come from systems that wait for minutes, and 30 s would stop them half done.
_TIMEOUT = 300


@dataclass(frozen=True)
class Converted(Found):
    # What the server knows the file by when it is imported again.
    origin: str = ""
    advice: dict[str, Any] = field(default_factory=dict)


def convert(
    candidates: Sequence[Candidate], given: Sequence[Platform] = (), prefix: str = "", *, alone: bool = False
) -> list[Found]:
    """`given` settles what the scripts leave open. For a file that was named `alone`, it is the last word."""
    parsed = _parse([each for each in candidates if each.is_powershell and not each.problem])
    files_in = functools.cache(lambda folder: list(folder.iterdir()))
    # Among shell scripts, --platform answers for those, and must not move the Windows scripts beside them.
    only_powershell = all(each.is_powershell for each in candidates if not each.problem)
    for candidate in (each for each in candidates if not each.problem):
        if candidate.is_powershell:
            intune.recognize(candidate, files_in)
            read_powershell(candidate, parsed[candidate.text])
            fallback = (
                candidate.platforms
                or (given if only_powershell else ())
                or platforms.of_powershell(candidate, given if candidate.shell is Shell.PWSH else ())
            )
        else:
            read_bash(candidate)
            fallback = platforms.evident(candidate) or [
                each for each in given if each is not Platform.WINDOWS
            ]
        tactical.apply_values(candidate)
        candidate.platforms = tuple(
            dict.fromkeys(given if alone and given else candidate.platforms or fallback)
        )
        if not candidate.platforms and not candidate.problem:
            candidate.problem = (
                "It could be for macOS or Linux. Add --platform macos, --platform linux or both."
            )

    sound = [each for each in candidates if not each.problem]
    found = [Found(each.path, problem=each.problem) for each in candidates if each.problem]
    drafts: list[tuple[Candidate, Revision]] = []
    for candidate, suffix in zip(sound, naming.suffixes(sound, prefix), strict=True):
        for platform in candidate.platforms:
            try:
                drafts.append((candidate, _revision(candidate, platform, suffix)))
            except Invalid as error:
                found.append(Found(candidate.path, problem=error.message))
    known = {revision.script.source: parsed[each.text] for each, revision in drafts if each.is_powershell}
    reviews = examine([revision for _, revision in drafts], known)
    return [_converted(*draft, review) for draft, review in zip(drafts, reviews, strict=True)] + found


def _parse(candidates: Sequence[Candidate]) -> dict[str, Parsed]:
    texts = list(dict.fromkeys(each.text for each in candidates))
    program = find_powershell()
    answers = zip(texts, parse_scripts(program, texts), strict=True) if program else ()
    parsed = {text: answer for text, answer in answers if answer}
    for candidate in (each for each in candidates if each.text not in parsed):
        candidate.problem = (
            "PowerShell failed or took too long to read it. Import it on its own."
            if program
            else "Reading it needs PowerShell. Install PowerShell 7 (https://aka.ms/powershell), "
            "put pwsh on the PATH and import again."
        )
    return parsed


def _revision(candidate: Candidate, platform: Platform, suffix: str) -> Revision:
    is_elsewhere = candidate.shell is Shell.POWERSHELL and platform is not Platform.WINDOWS
    fields = {"timeout": _TIMEOUT} | {name: value for name, value in candidate.fields.items() if value}
    title = " ".join(visible(str(fields.get("title") or _title(candidate.path))).split())
    summary = fields.get("summary") or title.rstrip(". ")
    definition = fields | {
        "title": cut(title, 120),
        "summary": summary,
        "description": cut(str(fields.get("description", "")), 8000),
        "when_to_use": cut(str(fields.get("when_to_use", summary)), 2000),
        "platform": platform.value,
        "suffix": suffix,
        "shell": (Shell.PWSH if is_elsewhere else candidate.shell).value,
        "source": candidate.source,
        "parameters": msgspec.json.decode(msgspec.json.encode(candidate.parameters)),
    }
    # The ceiling on timeouts is the server's setting, and is applied there.
    return parse_definition(definition, max_timeout=sys.maxsize)


def _title(path: Path) -> str:
    words = re.sub(r"[_-]+", " ", path.stem).strip() or path.name
    return words[0].upper() + words[1:]


def _converted(candidate: Candidate, revision: Revision, review: Review) -> Converted:
    role = candidate.role or review.suggested_role
    role_evidence = [candidate.role_reason] if candidate.role else []
    if role is Role.ADMINISTRATOR:
        role_evidence += review.role_evidence
    advice = {
        "suggested_risk": review.suggested_risk.value,
        "risk_evidence": review.risk_evidence or ["All of it is known to only read"],
        "suggested_role": role.value,
        "role_evidence": role_evidence or ["Nothing that needs an administrator was recognized"],
        "attention": [
            *review.blockers,
            *shebang_blockers(revision),
            *candidate.attention,
            *review.concerns,
            *review.unchecked,
        ],
    }
    definition = to_definition(replace(revision, body=replace(revision.script, role=role)))
    origin = visible(candidate.path.resolve().as_posix())
    return Converted(candidate.path, definition, origin=origin, advice=advice)
