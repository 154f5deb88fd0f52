"""A device that speaks the real protocol with real signatures, and does exactly what a test tells it."""

import asyncio
import secrets

import httpx2
from websockets.asyncio.client import connect

from sealrun_shared import limits, messages
from sealrun_shared.envelope import peek, seal
from sealrun_shared.invite import Invite
from sealrun_shared.keys import SigningKey
from sealrun_shared.tool import Platform, Role, Shell
from tests.support.installation import PLATFORM, unique


class SimulatedDevice:
    def __init__(self, url, name=None, platform=PLATFORM, **facts):
        self.url, self.name = url, name or unique("sim-")
        self.key = SigningKey.generate()
        self.facts = messages.Facts(
            Platform(platform), **{"shells": frozenset(Shell), "roles": frozenset(Role), **facts}
        )
        self.instance = secrets.token_hex(8)
        self.socket = None

    def enrolment(self, invite):
        statement = messages.Enrolment(
            Invite.from_text(invite).secret, self.name, self.key.public, self.facts
        )
        return messages.encode(seal(statement, self.key))

    def enrol(self, invite):
        response = httpx2.post(self.url + messages.ENROL_PATH, content=self.enrolment(invite), verify=False)
        if response.is_success:
            self.id = response.json()["device"]
        return response

    async def connect(self, socket=None, **changes):
        """The server's answer to the greeting."""
        address = self.url.replace("http", "ws", 1) + messages.LINK_PATH
        self.socket = socket or await connect(
            address, max_size=limits.FRAME_BYTES, proxy=None, compression=None
        )
        self.nonce = secrets.token_hex(8)
        hello = {
            "protocol": messages.PROTOCOL,
            "device": self.id,
            "challenge": (await self.receive()).challenge,
            "nonce": self.nonce,
            "instance": self.instance,
            "trust_version": 1,
            "facts": self.facts,
        }
        await self.send(messages.Greeting(seal(messages.Hello(**hello | changes), self.key)))
        return await self.receive()

    async def close(self):
        await self.socket.close()

    async def send(self, message):
        await self.socket.send(messages.encode(message))

    async def receive(self, seconds=30):
        async with asyncio.timeout(seconds):
            return messages.decode_to_device(await self.socket.recv())

    async def next(self, kind):
        while not isinstance(message := await self.receive(), kind):
            pass
        return message

    async def next_order(self):
        return peek((await self.next(messages.Dispatch)).order, messages.Order)

    def report(self, execution, ending="succeeded", stdout=b"", stderr=b"", **fields):
        result = messages.Result(execution, ending, messages.output_digest(stdout, stderr), **fields)
        return messages.Report(seal(result, self.key), stdout, stderr)

    async def answer(self, execution, *arguments, **fields):
        await self.send(self.report(execution, *arguments, **fields))
        await self.next(messages.Acknowledgement)


def enrolled_device(site, *, invite=None, **options):
    device = SimulatedDevice(site.url, **options)
    device.enrol(site.api.post("invites", **invite or {})["invite"]).raise_for_status()
    return device


async def linked_device(site, **options):
    device = enrolled_device(site, **options)
    assert isinstance(await device.connect(), messages.Welcome)
    return device
