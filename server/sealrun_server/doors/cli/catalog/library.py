"""`sealrun library`: the built-in tools."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.declaring import command, group
from sealrun_server.doors.cli.output import show, show_table

commands = group("The built-in tools for Windows, macOS and Linux.")

OPEN_TO_AI = (
    "To open the read-only built-in tools to AI: sealrun tool ai-access 'builtin.*' on --risk read_only"
)


@command(commands, "list")
def list_library() -> None:
    """List the built-in tools, and how each stands on this server."""
    show_table(api().get("library"), ("id", "risk", "state", "summary"), empty="")


@command(commands)
def install(
    platform: Annotated[
        list[str] | None, typer.Option(help="Only for this one; by default, all three.")
    ] = None,
    key: Annotated[Path | None, typer.Option(help="Sign here, with this offline publisher key.")] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Also publish and enable those whose key was withdrawn.")
    ] = False,
) -> None:
    """Publish the built-in tools under your own key. AI access stays off."""
    options: dict[str, Any] = {"platforms": [each.lower() for each in platform]} if platform else {}
    if key:
        options["publications"] = _signed(key, options.get("platforms"), again=again)
    installed = api().post("library", "install", again=again, **options)
    counts = Counter(tool["state"] for tool in installed)
    show(
        installed,
        f"Built-in tools: {', '.join(f'{count} {state}' for state, count in counts.items())}.",
        "Those whose key was withdrawn are enabled again, even any that you had disabled." if again else None,
        OPEN_TO_AI if counts["installed"] else None,
        "Review upgrades in the console, or with `sealrun tool diff ID`, then publish them."
        if counts["upgrade waiting"]
        else None,
        "Those whose key was withdrawn stay disabled. To publish them all, run `sealrun library install --again`."
        if counts["key withdrawn"]
        else None,
    )


def _signed(key_file: Path, platforms: list[str] | None, *, again: bool) -> Any:
    # Imported here, so that `sealrun --help` does not pay for it.
    import msgspec

    from sealrun_server.catalog.builtins import read_library, sign_library
    from sealrun_server.doors.cli.catalog.stamps import stamps_for
    from sealrun_server.home.key_files import read_key

    key = read_key(key_file)
    library = [each for each in read_library() if not platforms or each.platform in (None, *platforms)]
    states = {each["id"]: each["state"] for each in api().get("library")} if again else {}
    # A new publication must be dated after the last one, which may lie ahead.
    withdrawn = {
        each.id: api().get("tools", each.id) for each in library if states.get(each.id) == "key withdrawn"
    }
    return msgspec.to_builtins(sign_library(library, key, stamps_for(withdrawn, key)))
