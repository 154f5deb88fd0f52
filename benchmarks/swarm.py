"""Thousands of simulated devices in one process, for `python -m benchmarks.swarm URL [CA_FILE]`.

Each has its own key and WebSocket, pulls tools, verifies orders and publications, and signs its results.
It runs no script and keeps no journal.

Each line of input is a count, then the invite with which to add that many devices. A line of output says
that every device is linked. The process ends with its input.
"""

import asyncio
import gc
import http.client
import random
import secrets
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import NoReturn
from urllib.parse import urlsplit

import uvloop
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from sealrun_agent.link import FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS
from sealrun_server.doors.process import allow_many_files
from sealrun_shared import limits, messages
from sealrun_shared.envelope import Envelope, seal, unseal
from sealrun_shared.errors import Untrusted
from sealrun_shared.invite import Invite
from sealrun_shared.keys import SigningKey
from sealrun_shared.tool import Platform, Role, Shell
from sealrun_shared.trust import KeyRole, Trust

_FACTS = messages.Facts(Platform.LINUX, shells=frozenset(Shell), roles=frozenset(Role))
_OUTPUT = b"ok\n"
_ENROLLERS = 16


class Device:
    def __init__(self, invite: Invite, server: http.client.HTTPConnection) -> None:
        self.key = SigningKey.generate()
        self.instance = secrets.token_hex(8)
        enrolment = messages.Enrolment(invite.secret, f"sim-{self.instance}", self.key.public, _FACTS)
        server.request("POST", messages.ENROL_PATH, messages.encode(seal(enrolment, self.key)))
        enrolled = messages.decode(server.getresponse().read(), messages.Enrolled)
        self.id = enrolled.device
        self.trust = Trust.pinned(enrolled.trust[0]).updated(enrolled.trust[1:])
        self.tools: dict[str, bytes] = {}


class Link(asyncio.Protocol):
    """Callbacks, with no task for each message: the swarm shares its cores with the server."""

    def __init__(self, swarm: "Swarm", device: Device) -> None:
        self._swarm, self._device = swarm, device
        self._socket = ClientProtocol(swarm.address, max_size=limits.FRAME_BYTES)
        self._nonce = secrets.token_hex(8)
        self._pulling: dict[str, list[tuple[messages.Order, Envelope]]] = {}
        self.welcomed = False
        self.closed = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._socket.send_request(self._socket.connect())
        transport.writelines(self._socket.data_to_send())

    def connection_lost(self, error: Exception | None) -> None:
        if not self.closed.done():
            self.closed.set_result(None)

    def data_received(self, data: bytes) -> None:
        self._socket.receive_data(data)
        for event in self._socket.events_received():
            if isinstance(event, Frame) and event.opcode is Opcode.BINARY:
                self._handle(messages.decode_to_device(event.data))
        self._transport.writelines(self._socket.data_to_send())
        if self._socket.close_expected() or self._socket.handshake_exc:
            self._transport.close()

    def _handle(self, message: messages.ToDevice) -> None:
        device = self._device
        match message:
            case messages.Challenge(challenge):
                version = device.trust.document.version
                hello = messages.Hello(
                    messages.PROTOCOL,
                    device.id,
                    challenge,
                    self._nonce,
                    device.instance,
                    version,
                    _FACTS,
                    device.trust.digest,
                )
                self._send(messages.Greeting(seal(hello, device.key)))
            case messages.Welcome():
                self.welcomed = True
                self._swarm.count_arrival()
            case messages.Dispatch(envelope, publication):
                order, _ = unseal(envelope, messages.Order, device.trust.document.keys_for(KeyRole.DISPATCH))
                if (order.device, order.nonce) != (device.id, self._nonce):
                    raise Untrusted("The order is for another device or link.")
                if order.digest in device.tools:
                    self._answer(order, publication)
                else:
                    self._pulling.setdefault(order.digest, []).append((order, publication))
                    self._send(messages.Pull(order.digest))
            case messages.Content(digest, content):
                device.tools[digest] = content
                for order, publication in self._pulling.pop(digest, []):
                    self._answer(order, publication)

    def _answer(self, order: messages.Order, publication: Envelope) -> None:
        self._device.trust.verify(self._device.tools[order.digest], publication)
        digest = messages.output_digest(_OUTPUT, b"")
        result = messages.Result(order.execution, "succeeded", digest, exit_code=0, duration_ms=0)
        self._send(messages.Report(seal(result, self._device.key), _OUTPUT))

    def _send(self, message: messages.ToServer) -> None:
        self._socket.send_binary(messages.encode(message))


class Swarm:
    def __init__(self, url: str, authority: str | None = None) -> None:
        self._tls = ssl.create_default_context(cafile=authority) if authority else None
        self.address = parse_uri(url.replace("http", "ws", 1) + messages.LINK_PATH)
        self._size = self._linked = 0

    def count_arrival(self) -> None:
        self._linked += 1
        if self._linked == self._size:
            print(self._size, flush=True)

    async def grow_on_request(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            links = []
            while line := await asyncio.to_thread(sys.stdin.readline):
                count, invite = line.split()
                devices = await asyncio.to_thread(_enrol, Invite.from_text(invite), int(count), self._tls)
                self._size += len(devices)
                links += [tasks.create_task(self._keep_linking(device)) for device in devices]
            for link in links:
                link.cancel()

    async def _keep_linking(self, device: Device) -> NoReturn:
        loop = asyncio.get_running_loop()
        longest_wait = FIRST_RETRY_SECONDS
        while True:
            with suppress(OSError):
                _, link = await loop.create_connection(
                    lambda: Link(self, device), self.address.host, self.address.port, ssl=self._tls
                )
                await link.closed
                if link.welcomed:
                    self._linked -= 1
                    longest_wait = FIRST_RETRY_SECONDS
            await asyncio.sleep(random.uniform(longest_wait / 2, longest_wait))
            longest_wait = min(2 * longest_wait, LONGEST_RETRY_SECONDS)


def _enrol(invite: Invite, count: int, tls: ssl.SSLContext | None) -> list[Device]:
    connect = partial(http.client.HTTPSConnection, context=tls) if tls else http.client.HTTPConnection

    def share(first: int) -> list[Device]:
        with closing(connect(urlsplit(invite.url).netloc, timeout=60)) as server:
            return [Device(invite, server) for _ in range(first, count, _ENROLLERS)]

    with ThreadPoolExecutor(_ENROLLERS) as threads:
        return [device for devices in threads.map(share, range(_ENROLLERS)) for device in devices]


if __name__ == "__main__":
    allow_many_files()
    # Its own pauses would be counted against the server.
    gc.disable()
    uvloop.run(Swarm(*sys.argv[1:]).grow_on_request())
