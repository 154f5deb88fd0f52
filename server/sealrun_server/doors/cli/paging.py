"""`--offset` and `--limit`, for a list that is given whole unless the caller asks for less."""

from typing import Annotated, Any

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.output import say

Offset = Annotated[int, typer.Option(min=0, help="Leave out this many.")]
Limit = Annotated[int | None, typer.Option(min=1, help="List at most this many. By default, all.")]


def listed(name: str, offset: int, limit: int | None, **query: Any) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = api().get(name, offset=offset, limit=limit and limit + 1, **query)
    if limit and len(found) > limit:
        say(f"There are more: use --offset {offset + limit}.", err=True)
    return found[:limit]
