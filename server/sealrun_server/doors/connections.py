"""uvicorn's two protocols, with bounds on what one connection can make the server hold."""

import asyncio

from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.datastructures import Headers
from websockets.frames import Frame
from websockets.http11 import Request

from sealrun_shared import limits

HEAD_BYTES = 64 * limits.KIB
_HEADERS = 128
# A body, or a handshake and greeting together, from someone who has not proved who they are.
STRANGER_BYTES = 64 * limits.KIB
_FRAGMENTS = 4096
_ADMIT = "sealrun.admit"


def admit(scope: Scope) -> None:
    """The device on this WebSocket has proved who it is, so it may send frames of any allowed size."""
    scope["extensions"][_ADMIT]()


class HttpProtocol(HttpToolsProtocol):
    """httptools keeps a request's line and headers, however long they grow."""

    # Received since the parser last finished a head or delivered some of a body.
    _unparsed = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # uvicorn's own timer starts only after a response.
        self._first_request = self.loop.call_later(self.timeout_keep_alive, transport.abort)

    def data_received(self, data: bytes | memoryview) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > HEAD_BYTES:
            self.transport.abort()

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) >= _HEADERS:
            # The parser turns this into a 400.
            raise ValueError("too many headers")
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        if len(self.url) + sum(len(name) + len(value) for name, value in self.headers) > HEAD_BYTES:
            raise ValueError("the head is too long")
        self._unparsed = 0
        self._first_request.cancel()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def connection_lost(self, exc: Exception | None) -> None:
        self._first_request.cancel()
        super().connection_lost(exc)


class SocketProtocol(WebSocketsSansIOProtocol):
    # What a stranger may still send. None once the device is admitted.
    _allowance: int | None = STRANGER_BYTES

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if not self.close_sent:
            self.scope["extensions"][_ADMIT] = self._admit  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        if self._allowance is not None:
            self._allowance -= len(data)
            if self._allowance < 0:
                self.transport.abort()
                return
        super().data_received(data)

    def handle_bytes(self, event: Frame) -> None:
        super().handle_bytes(event)
        # The parser keeps its last frame until the next one comes.
        event.data = b""

    def handle_cont(self, event: Frame) -> None:
        # Empty fragments count nothing towards a message's size.
        if len(self.frames) < _FRAGMENTS:
            super().handle_cont(event)
            event.data = b""
        else:
            self.transport.abort()

    def handle_ping(self) -> None:
        super().handle_ping()
        # Pongs for a device that does not read.
        if self.transport.get_write_buffer_size() > 2 * limits.FRAME_BYTES:
            self.transport.abort()

    def keepalive_timeout(self) -> None:
        super().keepalive_timeout()
        # uvicorn only closes, which waits for unsent bytes that a half-open connection never takes.
        self.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        # The parser is in a reference cycle, so its buffer would stay until a full collection.
        self.conn.reader.discard()
        self.frames = []

    def _admit(self) -> None:
        self._allowance = None
        # The handshake is over, and would be kept for as long as the link.
        self.request.headers = self.response.headers = Headers()
        self.scope["headers"] = []
