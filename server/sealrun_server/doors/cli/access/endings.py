"""The options and the output of the commands that end access."""

import sys
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.declaring import takes
from sealrun_server.doors.cli.output import as_json, say, show, table

_COLUMNS = ("person", "kind", "name", "made_by", "id")


@dataclass(frozen=True)
class Ending:
    keep: Annotated[
        list[str] | None,
        typer.Option(
            help="A person whose credentials stay, one credential's id, or '*' for everyone else's."
        ),
    ] = None
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would end.")] = False
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before other people's access ends.")] = False

    def send(self, method: str, *path: str, body: Any = None) -> dict[str, Any]:
        """At a terminal, it asks first if that reaches an AI client, or anyone but the person whom it names."""

        def request(*, dry_run: bool) -> dict[str, Any]:
            return dict(
                api().request(method, *path, query={"keep": self.keep, "dry_run": dry_run}, body=body)
            )

        if not (self.dry_run or self.yes or as_json.get()) and sys.stdin.isatty():
            plan = request(dry_run=True)
            named = plan.get("person") or plan["name"]
            if any(each["person"] != named or each["kind"] == "client" for each in plan["ended"]):
                say(listing(plan, "would end", "would stay"), err=True)
                typer.confirm(
                    "To keep some, answer no and add --keep NAME. End all these?", abort=True, err=True
                )
        return request(dry_run=self.dry_run)

    def show(self, answer: dict[str, Any], done: str) -> None:
        if self.dry_run:
            plan = listing(answer, "would end", "would stay") or "No credential would end."
            show(answer, plan, "\nNothing was changed.")
        else:
            lists = listing(answer)
            show(answer, done, f"\n{lists}" if lists else None)


takes_ending = takes("ending", Ending)


def listing(answer: dict[str, Any], ended: str = "ended", kept: str = "stay") -> str:
    parts = ((ended, answer["ended"]), (kept, answer["kept"]))
    lists = [f"These {verb}:\n{table(rows, _COLUMNS)}" for verb, rows in parts if rows]
    named = answer.get("person") or answer["name"]
    losers = {each["person"] for each in answer["ended"] if each["kind"] in ("password", "passkey")} - {named}
    if losers:
        lists.append(
            f"A password or passkey is listed because {named}'s credentials led to the link that it was set up with. "
            f"These people may need a new link (`sealrun console --person`): {', '.join(sorted(losers))}."
        )
    return "\n\n".join(lists)
