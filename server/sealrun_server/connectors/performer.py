"""Carrying out one execution, by its tool's kind."""

from typing import Any

from sealrun_server.connectors.connections import Connections
from sealrun_server.connectors.functions.calling import Functions
from sealrun_server.connectors.http_calls import call_http
from sealrun_server.connectors.outcome import Outcome
from sealrun_server.store.database import Database
from sealrun_shared.errors import Refused
from sealrun_shared.tool import Function, HttpRequest, McpCall, Revision


class Performer:
    """One for each server process. Policy, approval and the signature were all checked before."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.connections = Connections(database)
        self._functions = Functions(database.home.settings)

    async def perform(self, revision: Revision, values: dict[str, Any], secrets: list[Any]) -> Outcome:
        """`values` are checked, with defaults, and hold the `secrets`. A SealrunError means that nothing was sent.

        The caller cancels it a little after the tool's timeout, and bounds and masks the output.
        """
        match revision.body:
            case Function() as body:
                return await self._functions.call(revision, body, values)
            case McpCall() as body:
                from sealrun_server.connectors.workbench.calling import call_upstream

                async with self.connections.open(body.connector) as connection:
                    return await call_upstream(self._database, connection, revision, body, values)
            case HttpRequest():
                return await call_http(self.connections, revision, values, secrets)
            case _:
                raise Refused(f"This server cannot run a tool of the kind {revision.kind}. Upgrade it.")

    async def close(self) -> None:
        """Let go of connections."""
        await self.connections.close()
