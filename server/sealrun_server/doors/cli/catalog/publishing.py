"""Publishing from the CLI. With an offline key it signs only what it has read locally, or has shown."""

import sys
from pathlib import Path
from typing import Any

import msgspec
import typer

from sealrun_server.catalog.definition import parse_definition, to_definition
from sealrun_server.catalog.flows.pinning import with_pins
from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.catalog.locking import read_locked
from sealrun_server.doors.cli.catalog.stamps import stamps_for
from sealrun_server.doors.cli.catalog.tools import definition_text
from sealrun_server.doors.cli.output import fields, say
from sealrun_server.doors.cli.values import is_folder
from sealrun_server.home.key_files import read_key
from sealrun_shared import limits
from sealrun_shared.envelope import seal
from sealrun_shared.errors import Conflict, Invalid
from sealrun_shared.keys import SigningKey
from sealrun_shared.tool import Flow, Pins, digest_of, encode_revision
from sealrun_shared.trust import Publication


def publish_target(
    target: str,
    key_file: Path | None,
    notes: str | None,
    risk_reason: str | None,
    reviewed: int | None,
    *,
    asks: bool,
) -> Any:
    key = read_key(key_file) if key_file else None
    local = read_locked(Path(target)) if is_folder(target) else None
    saved = api().post("tools", definition=local) if local else None
    tool_id = saved["id"] if saved else target
    expected = reviewed or (saved and saved["revision"])
    read: dict[str, Any] = {"revision": reviewed} if reviewed else _read_builders_work(tool_id, expected)
    expected, seen = read.get("revision", expected), read.get("seen", {})
    if risk_reason:
        given = api().put("tools", tool_id, "risk-reason", reason=risk_reason, revision=expected, seen=seen)
        expected = given["revision"]
    if key is None:
        return api().post(
            "tools", tool_id, "publish", revision=expected, notes=notes, seen=seen, accept=bool(read)
        )
    return publish_signed(tool_id, key, notes, expected, local=local, asks=asks, accept=bool(read), seen=seen)


def _read_builders_work(tool_id: str, expected: int | None) -> dict[str, Any]:
    """The revision that an admin has read and agreed to. Empty if publishing would accept nobody's work."""
    ready = api().get("tools", tool_id, "review")
    number, accepted = ready["revision"], ready["accepted"]
    # The server refuses a folder that someone has saved over.
    if not ready["accepts_work_of"] or expected not in (None, number):
        return {}
    changes = api().get("tools", tool_id, "diff", old=accepted, new=number)["diff"]
    since = f"Changes since revision {accepted}:" if accepted else "None was accepted before:"
    findings = dict.fromkeys([*ready["blockers"], *ready["concerns"], *ready["unchecked"]])
    say("\n".join([since, changes or "No difference.", "", *findings, *ready["dependents"]]), err=True)
    if not sys.stdin.isatty():
        raise Invalid(f"Nothing was published. To accept what is shown above, add --revision {number}.")
    typer.confirm(f"Publish and accept revision {number}?", abort=True, err=True)
    return {"revision": number, "seen": ready["seen"]}


def publish_signed(
    tool_id: str,
    key: SigningKey,
    notes: str | None,
    expected: int | None,
    *,
    local: Any = None,
    asks: bool,
    accept: bool,
    seen: dict[str, Any] | None = None,
) -> Any:
    if tool_id.lower().startswith("flow.") and not local:
        expected = api().post("tools", tool_id, "pins", revision=expected)
    tool = api().get("tools", tool_id)
    namespace = "builtin" if tool_id.lower().split(".")[1:2] == ["builtin"] else "custom"
    revision = parse_definition(
        local or tool["definition"], max_timeout=limits.LARGEST_INTEGER, namespace=namespace
    )
    if isinstance(revision.body, Flow):
        revision = with_pins(revision, msgspec.convert(tool["pins"], Pins))
        say(f"It pins these tools:\n{fields({**tool['pins']['tools'], 'risk': revision.risk})}", err=True)
    if local is None:
        if revision.id != tool_id.lower():
            raise Conflict("The server answered with another tool, so nothing was signed.")
        say(f"Signing revision {tool['latest']}:\n\n{definition_text(to_definition(revision))}\n", err=True)
        if asks and sys.stdin.isatty():
            typer.confirm("Sign this?", abort=True, err=True)
    stamp = stamps_for({revision.id: tool}, key)[revision.id]
    statement = Publication(revision.id, digest_of(encode_revision(revision)), stamp)
    publication = msgspec.to_builtins(seal(statement, key))
    # The question may have waited long, and publishing would undo a disabling.
    shown = {"revision": expected or tool["latest"], "seen": seen or {"enabled": tool["enabled"]}}
    return api().post(
        "tools", tool_id, "publish", **shown, notes=notes, publication=publication, accept=accept
    )
