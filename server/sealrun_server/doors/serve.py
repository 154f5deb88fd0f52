"""Running the server process."""

import asyncio
import contextlib
import signal
import socket
import ssl
from collections.abc import Iterator
from functools import partial

import structlog
import uvicorn

from sealrun_server.doors import process
from sealrun_server.doors.connections import HttpProtocol, SocketProtocol
from sealrun_server.doors.logs import configure_logging
from sealrun_server.doors.web import Web
from sealrun_server.home import locks
from sealrun_server.home.folder import Folder
from sealrun_server.home.home import Home
from sealrun_server.home.settings import Settings
from sealrun_server.home.tls import load_certificate
from sealrun_server.operations.catalog.accepting import clear_harmless
from sealrun_server.operations.catalog.library import offer_upgrades
from sealrun_server.operations.service import Service, attempt
from sealrun_server.store.engine import migrate
from sealrun_server.store.loops import Loop
from sealrun_shared import limits
from sealrun_shared.errors import Conflict, SealrunError

_CERTIFICATE_RELOAD_SECONDS = 86_400
# How long a start waits for reviews, so that the first calls do not ask needlessly.
_CLEARING_SECONDS = 5
_BACKLOG = 4096
PING_SECONDS = 30
log = structlog.get_logger()


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        # uvicorn's own version raises the signal again at once, before the last audit checkpoint is written.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        yield


def serve(folder: Folder) -> None:
    configure_logging()
    process.allow_many_files()
    process.switch_threads_promptly()
    home = Home(folder)
    service = Service(home)
    with locks.as_replica(folder) if service.database.is_shared else locks.alone(folder):
        migrate(service.database.engine, home.vault)
        tls = _tls_context(home)
        config = uvicorn.Config(
            web := Web(service),
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            http=HttpProtocol,
            ws=SocketProtocol,
            ws_max_size=limits.FRAME_BYTES,
            ws_per_message_deflate=False,
            ws_ping_interval=PING_SECONDS,
            ws_ping_timeout=PING_SECONDS,
            backlog=_BACKLOG,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
            runner.run(_run(web, _Server(config), _listen(home.settings), tls))
    if service.failure:
        raise service.failure


async def _run(web: Web, server: _Server, sockets: list[socket.socket], tls: ssl.SSLContext | None) -> None:
    service = web.service
    async with service.running(), web.mcp.running(), asyncio.TaskGroup() as tasks:
        process.start_collecting_garbage()
        service.loops.start(Loop("freeing memory", process.collect_garbage_if_idle))
        if tls:
            renew = partial(_renew_certificate, service.home, tls)
            service.loops.start(Loop("the certificate", renew, allowed_seconds=_CERTIFICATE_RELOAD_SECONDS))
        upgrades = tasks.create_task(attempt(lambda: offer_upgrades(service.database)))
        clearing = tasks.create_task(attempt(lambda: clear_harmless(service.database)))
        await asyncio.wait([clearing], timeout=_CLEARING_SECONDS)
        serving = tasks.create_task(server.serve(sockets))
        log.info("serving", url=service.home.settings.url, port=service.home.settings.bind_port)
        while not server.should_exit and not serving.done():
            server.should_exit |= service.failure is not None
            await asyncio.wait([serving], timeout=0.2)
        service.stopping = True
        upgrades.cancel()
        clearing.cancel()
        web.mcp.listeners.close()
        await web.polling.close()


def _listen(settings: Settings) -> list[socket.socket]:
    host, port = settings.bind_host, settings.bind_port
    try:
        if not host:
            both = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if both else socket.AF_INET
            return [socket.create_server(("", port), family=family, dualstack_ipv6=both, backlog=_BACKLOG)]
        address = "127.0.0.1" if host == "localhost" else host
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return [socket.create_server((address, port), family=family, backlog=_BACKLOG)]
    except OSError as error:
        raise Conflict(
            f"Cannot listen on port {port}: {error.strerror}. Free the port, or set listen_port or another URL."
        ) from error


def _tls_context(home: Home) -> ssl.SSLContext | None:
    if not home.settings.serves_tls:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    load_certificate(context, home.folder, home.settings)
    return context


async def _renew_certificate(home: Home, context: ssl.SSLContext) -> None:
    await asyncio.sleep(_CERTIFICATE_RELOAD_SECONDS)
    try:
        # Tried apart first: a half-renewed pair of files must not spoil the context in use.
        _tls_context(home)
        load_certificate(context, home.folder, home.settings)
    except SealrunError as error:
        log.error("the certificate was not renewed", cause=error.message)
