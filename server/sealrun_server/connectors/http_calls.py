"""Sending an HTTP tool's request, and saying how it ended."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import httpx2

from sealrun_server.connectors import register
from sealrun_server.connectors.connections import Connection, Connections
from sealrun_server.connectors.filling import filled
from sealrun_server.connectors.http_building import Built, build
from sealrun_server.connectors.masking import Mask
from sealrun_server.connectors.openapi.fixed import check_call
from sealrun_server.connectors.openapi.options import read_options
from sealrun_server.connectors.outcome import Outcome
from sealrun_server.outbound import OutOfReach
from sealrun_shared.errors import TooLarge
from sealrun_shared.secrets import texts_in
from sealrun_shared.tool import HttpRequest, Method, Revision, Risk

_DROPPED = (httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError)
# After a change, these do not say that it failed: a redirect to its result, or a gateway that lost the answer.
_IN_DOUBT = (302, 303, 502, 504, 520, 524)


async def call_http(
    connections: Connections, revision: Revision, values: dict[str, Any], secrets: list[Any]
) -> Outcome:
    tool = revision.body
    assert isinstance(tool, HttpRequest)
    async with connections.open(tool.connector) as connection:
        register.check_fit(connection.connector, connection.provider, tool)
        if connection.connector.kind == "openapi":
            options = read_options(connection.connector.options, connection.connector.base_url)
            check_call(options.fixed, revision, values)
        building = partial(build, revision, connection.connector.base_url, values)
        built = await filled(building, [tool.path, tool.query, tool.headers, tool.body], values, revision.id)
        outcome = await _Call(connection, tool, built, changes=revision.risk is not Risk.READ_ONLY).make()
    # The run masks secret arguments too, but knows nothing of how an address spells them.
    for mask in (connection.mask, Mask(texts_in(secrets))):
        outcome = replace(
            outcome,
            output=_masked_body(outcome.output, mask),
            stderr=mask.text(outcome.stderr),
            message=outcome.message and mask.text(outcome.message),
        )
    return outcome


class _Call:
    def __init__(self, connection: Connection, tool: HttpRequest, built: Built, *, changes: bool) -> None:
        self._connection, self._method, self._built, self._changes = connection, tool.method, built, changes
        self._name = connection.connector.name
        self._seconds = min(tool.timeout, connection.connector.timeout)
        self._is_repeatable = tool.method is Method.GET and not changes
        self._may_have_arrived = False

    async def make(self) -> Outcome:
        try:
            async with asyncio.timeout(self._seconds):
                # Apart from the request, so that waiting for a token is never taken for a lost answer.
                await self._connection.own_headers()
                self._may_have_arrived = True
                return self._answered(*await (self._read() if self._is_repeatable else self._write()))
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            advice = "An admin can check the connector's URL, and that the service is up."
            return Outcome("failed", "", str(error), f"{self._name} could not be reached. {advice}")
        except OutOfReach as error:
            return Outcome("refused", message=error.message)
        except (TimeoutError, httpx2.TimeoutException):
            return self._lost("timed_out", f"{self._name} did not answer within {self._seconds} seconds.")
        except (httpx2.HTTPError, httpx2.InvalidURL, TooLarge) as error:
            return self._lost("failed", f"{self._name} gave no complete answer.", str(error))

    async def _read(self) -> tuple[int, str | TooLarge]:
        """Once more if a pooled connection was stale, or if an OAuth token ended early."""
        provider = self._connection.provider
        with suppress(*_DROPPED):
            status, body = await self._exchange(self._connection.client)
            if status != 401 or not provider or provider.kind != "oauth":
                return status, body
        return await self._exchange(self._connection.client)

    async def _write(self) -> tuple[int, str | TooLarge]:
        """On a connection of its own: one from the pool could be stale, and leave the outcome in doubt."""
        async with self._connection.new_client(seconds=self._seconds) as http:
            return await self._exchange(http)

    async def _exchange(self, http: httpx2.AsyncClient) -> tuple[int, str | TooLarge]:
        built = self._built
        async with http.stream(
            self._method.value,
            built.url,
            headers=built.headers,
            content=built.content,
            follow_redirects=self._is_repeatable,
        ) as response:
            try:
                await response.aread()
            except TooLarge as error:
                return response.status_code, error
            # Not `response.text`, which raises on UTF-16 without a byte order mark.
            text = response.content.decode(response.encoding or "utf-8", errors="replace")
            return response.status_code, text.removeprefix("\ufeff")

    def _lost(self, ending: Literal["failed", "timed_out"], cause: str, detail: str = "") -> Outcome:
        if self._changes and self._may_have_arrived:
            advice = "The request may have been carried out. Check there before you run it again."
            return Outcome("unknown", "", detail, f"{cause} {advice}")
        return Outcome(ending, "", detail, f"{cause} Try again later.")

    def _answered(self, status: int, body: str | TooLarge) -> Outcome:
        is_success = httpx2.codes.is_success(status)
        said = f"{self._name} answered {status} {httpx2.codes.get_reason_phrase(status)}".strip()
        if self._changes and status in _IN_DOUBT:
            return replace(self._lost("failed", f"{said}."), output=body if isinstance(body, str) else "")
        if isinstance(body, TooLarge):
            # No part is kept, as a cut could leave half of a secret unmasked.
            message = f"{said}. {body.message} None of it was kept; ask for less."
            was_done = is_success and self._changes
            return Outcome("succeeded" if was_done else "failed", message=message, truncated=True)
        if is_success:
            return Outcome("succeeded", body)
        moved = (
            " The request was not sent on; correct its address." if httpx2.codes.is_redirect(status) else ""
        )
        return Outcome("failed", body, message=f"{said}.{moved}")


def _masked_body(text: str, mask: Mask) -> str:
    """Whatever its Content-Type says, since output that is JSON will be read as JSON."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if (masked := mask.value(value)) != value:
            return json.dumps(masked, ensure_ascii=False, separators=(",", ":"))
    return mask.text(text)
