"""A server on loopback that holds every key and sends whatever a test likes to a real device agent."""

import asyncio
import contextlib
import itertools
import json
import os
import secrets
import sys
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgspec
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from sealrun_agent.systems import system
from sealrun_shared import limits, messages
from sealrun_shared.envelope import Envelope, peek, seal, unseal
from sealrun_shared.invite import Invite
from sealrun_shared.keys import SigningKey
from sealrun_shared.tool import Guidance, Revision, Risk, Role, Script, Shell, digest_of, encode_revision
from sealrun_shared.trust import KeyRole, Publication, TrustDocument, TrustedKey

# The role whose scripts run as the account of the tests, and so can write to their folders.
ROLE = Role.ADMINISTRATOR if system.is_privileged() else Role.USER
PATIENCE = 30
DEVICE = "device-1"


async def eventually(condition):
    async with asyncio.timeout(PATIENCE):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


@dataclass(frozen=True)
class Tool:
    content: bytes
    publication: Envelope | None

    @property
    def digest(self):
        return digest_of(self.content)


@dataclass(frozen=True)
class Answer:
    result: messages.Result
    stdout: bytes

    def __getattr__(self, name):
        return getattr(self.result, name)


class Link:
    """One connection from the device, seen from the server."""

    def __init__(self, server, socket, hello):
        self.server, self.socket, self.hello = server, socket, hello
        self.began = time.monotonic()
        self.nonce, self.facts = hello.nonce, hello.facts
        self.answers = []
        self.pulls = []
        self.trust_reports = []
        self.answer_pulls = True

    async def send(self, message):
        await self.socket.send(messages.encode(message))

    def dispatch(self, tool, arguments=None, *, key=None, within=limits.ORDER_SECONDS, **changes):
        order = messages.Order(
            execution=secrets.token_hex(8),
            device=DEVICE,
            digest=tool.digest,
            arguments=arguments or {},
            requested_by="a-client",
            approved_by="an-approver",
            nonce=self.nonce,
            deadline_ms=int((time.monotonic() - self.began + within) * 1000),
        )
        signed = seal(msgspec.structs.replace(order, **changes), key or self.server.dispatch_key)
        return messages.Dispatch(signed, tool.publication)

    async def start(self, tool, arguments=None, **changes):
        dispatch = self.dispatch(tool, arguments, **changes)
        await self.send(dispatch)
        return execution_of(dispatch)

    async def run(self, tool, arguments=None, **changes):
        return await self.answer(await self.start(tool, arguments, **changes))

    async def deliver(self, dispatch):
        await self.send(dispatch)
        return await self.answer(execution_of(dispatch))

    async def cancel(self, execution, key=None):
        await self.send(
            messages.Cancel(seal(messages.Cancellation(execution), key or self.server.dispatch_key))
        )

    async def acknowledge(self, execution):
        await self.send(messages.Acknowledgement(execution))
        await self.settle()

    async def settle(self):
        """Returns once the device has dealt with, and answered, all that was sent before."""
        refusal = await self.run(Tool(b"", None), device="nobody")
        await self.send(messages.Acknowledgement(refusal.execution))

    def answers_for(self, execution):
        return [answer for answer in self.answers if answer.execution == execution]

    async def answer(self, execution):
        """Takes the next answer about this execution."""
        first, *_ = await eventually(lambda: self.answers_for(execution))
        self.answers.remove(first)
        return first

    async def listen(self):
        async for frame in self.socket:
            assert isinstance(frame, bytes)
            match messages.decode_to_server(frame):
                case messages.Refresh(nonce, facts):
                    self.nonce, self.facts, self.began = nonce, facts, time.monotonic()
                case messages.TrustReport() as report:
                    self.trust_reports.append(report)
                case messages.Pull(digest):
                    self.pulls.append(digest)
                    if self.answer_pulls:
                        await self.send(messages.Content(digest, self.server.contents.get(digest)))
                case messages.Report(signed, stdout, stderr):
                    result, _ = unseal(signed, messages.Result, [self.server.device_key])
                    assert result.output_digest == messages.output_digest(stdout, stderr)
                    self.answers.append(Answer(result, stdout))


def execution_of(dispatch):
    return json.loads(dispatch.order.payload)["execution"]


class HostileServer:
    """Enrolment and the link share a port as on a real server: the first by HTTP, then the other."""

    def __init__(self, tls=None, authority=None):
        self.root_key, self.publisher_key, self.dispatch_key = (SigningKey.generate() for _ in range(3))
        self.trust = [self.trust_document(1)]
        self.tls, self.authority = tls, authority
        self.contents = {}
        self.enrolments = []
        # Status, headers and body to give in place of the right answer.
        self.enrolment_answer = None
        self.welcome = messages.Welcome((), ())
        self.port = 0
        self._links = asyncio.Queue()
        self._stamps = itertools.count(1000)

    @property
    def device_key(self):
        return self.enrolments[-1].public_key

    def trust_document(self, version, *, signer=None, **keys):
        keys = {"root": self.root_key, "publisher": self.publisher_key, "dispatch": self.dispatch_key, **keys}
        trusted = tuple(TrustedKey(KeyRole(role), key.public) for role, key in keys.items())
        return seal(TrustDocument(version, trusted), signer or self.root_key)

    def invite(self, **changes):
        url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"
        invite = Invite(url, "the-secret", digest_of(self.trust[0].payload), self.authority)
        return msgspec.structs.replace(invite, **changes).to_text()

    def revision(self, source, *, name=None, risk=Risk.LOW, parameters=(), platform=system.platform):
        return Revision(
            id=f"{platform}.custom.{name or 't' + secrets.token_hex(4)}",
            guidance=Guidance(title="A test", summary="Do a test", when_to_use="In tests."),
            body=Script(platform, Shell.BASH, source, ROLE, timeout=120),
            risk=risk,
            parameters=parameters,
        )

    def offer(self, content, publication=None):
        self.contents[digest_of(content)] = content
        return Tool(content, publication)

    def sign(self, content, *, key=None, stamp=None):
        statement = Publication(json.loads(content)["id"], digest_of(content), stamp or next(self._stamps))
        return self.offer(content, seal(statement, key or self.publisher_key))

    def publish(self, source, *, key=None, stamp=None, **revision):
        return self.sign(encode_revision(self.revision(source, **revision)), key=key, stamp=stamp)

    def draft(self, source, **revision):
        return self.offer(encode_revision(self.revision(source, **revision)))

    @contextlib.contextmanager
    def enrolling(self):
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                assert self.path == messages.ENROL_PATH
                signed = messages.decode(self.rfile.read(int(self.headers["Content-Length"])), Envelope)
                key = peek(signed, messages.Enrolment).public_key
                enrolment, _ = unseal(signed, messages.Enrolment, [key])
                server.enrolments.append(enrolment)
                enrolled = messages.encode(messages.Enrolled(DEVICE, enrolment.name, tuple(server.trust)))
                status, headers, body = server.enrolment_answer or (200, {}, enrolled)
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

        with HTTPServer(("127.0.0.1", self.port), Handler) as http:
            if self.tls:
                http.socket = self.tls.wrap_socket(http.socket, server_side=True)
            self.port = http.server_port
            threading.Thread(target=http.serve_forever, args=(0.01,)).start()
            try:
                yield
            finally:
                http.shutdown()

    def linking(self, **options):
        return serve(
            self._converse, "127.0.0.1", self.port, ssl=self.tls, max_size=limits.FRAME_BYTES, **options
        )

    async def next_link(self):
        return await asyncio.wait_for(self._links.get(), PATIENCE)

    async def relink(self, link, awaited=(), trust=(), **more):
        self.welcome = messages.Welcome(tuple(trust), tuple(awaited), **more)
        await link.socket.close()
        return await self.next_link()

    async def _converse(self, socket):
        assert socket.request.path == messages.LINK_PATH
        with contextlib.suppress(ConnectionClosed):
            challenge = secrets.token_hex(8)
            await socket.send(messages.encode(messages.Challenge(challenge)))
            greeting = messages.decode_to_server(await socket.recv())
            hello, _ = unseal(greeting.hello, messages.Hello, [self.device_key])
            assert (hello.challenge, hello.device) == (challenge, DEVICE)
            link = Link(self, socket, hello)
            await link.send(self.welcome)
            self._links.put_nowait(link)
            await link.listen()


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


class Agent:
    """The real `sealrun-agent`, with a folder of its own."""

    def __init__(self, folder):
        self.home = folder / "agent"
        self.log = folder / "agent.log"
        self.environment = {**os.environ, "SEALRUN_AGENT_HOME": str(self.home)}
        self.process = None

    async def command(self, *arguments):
        process = await self._spawn(arguments, asyncio.subprocess.PIPE)
        stdout, stderr = await process.communicate()
        assert b"Traceback" not in stderr, stderr.decode()
        return Finished(process.returncode, stdout.decode(), stderr.decode())

    async def start(self):
        with self.log.open("ab") as log:
            self.process = await self._spawn(["run"], log)

    async def kill(self):
        self.process.kill()
        await self.process.wait()

    async def stop(self):
        if self.process.returncode is None:
            self.process.terminate()
        try:
            return await asyncio.wait_for(self.process.wait(), PATIENCE)
        except TimeoutError:
            await self.kill()
            raise

    def _spawn(self, arguments, output):
        return asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "sealrun_agent", *arguments),
            env=self.environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
