"""What a device and the server say to each other. Every message is safe to repeat, on any transport.

A link goes: Challenge, Greeting, Welcome (or Goodbye), then any of the others in any order.
"""

import hashlib
import json
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from sealrun_shared import limits
from sealrun_shared.envelope import Envelope, Statement
from sealrun_shared.errors import Invalid
from sealrun_shared.tool import Platform, Risk, Role, Shell
from sealrun_shared.trust import PublicKey

PROTOCOL = 1
ENROL_PATH = "/device/enrol"
LINK_PATH = "/device/link"
POLL_PATH = "/device/poll/"
# Answered with nothing but the Date header.
CLOCK_PATH = "/device/clock"

Id = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{1,64}\Z")]
Fact = Annotated[str, Meta(max_length=256)]
Output = Annotated[bytes, Meta(max_length=limits.OUTPUT_BYTES)]
MESSAGE_CHARACTERS = 2000
Version = Annotated[int, Meta(ge=1, lt=2**31)]
DOCUMENTS_SHOWN = 32


class Facts(Struct, frozen=True):
    """What a device says about itself. None of it grants access."""

    platform: Platform
    hostname: Fact = ""
    os_version: Fact = ""
    architecture: Fact = ""
    serial: Fact = ""
    signed_in_user: Fact = ""
    agent_version: Fact = ""
    shells: frozenset[Shell] = frozenset()
    roles: frozenset[Role] = frozenset()
    max_risk: Risk = Risk.HIGH
    allow_drafts: bool = False
    # Patterns of the only tools that it runs; None for any.
    tools: Annotated[tuple[Fact, ...], Meta(max_length=50)] | None = None
    paused: bool = False
    # Whether the signed-in person is asked before a changing tool runs.
    asks_first: bool = False


class Enrolment(Statement, frozen=True):
    """Posted to ENROL_PATH in an envelope, signed by the key that it names. Safe to repeat with that key."""

    subject = "enrolment"

    secret: Fact
    name: Fact
    public_key: PublicKey
    facts: Facts
    # Whose device it says that it is.
    owner: Fact = ""


class Enrolled(Struct, frozen=True):
    device: Id
    name: str
    # Every trust document, oldest first; the invite pins one of them.
    trust: tuple[Envelope, ...]
    owner: Fact = ""


class PolledLink(Struct, frozen=True):
    """The answer to opening a link under POLL_PATH."""

    token: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_.-]{1,256}\Z")]


class TrustVersion(Struct, frozen=True):
    version: Version
    digest: Id


class TrustHeld(Struct, frozen=True):
    """The newest trust document that a device has accepted."""

    version: Version
    # None from a device agent of release 0.1.0.
    digest: Id | None
    # It lists a key that the device saw withdrawn, or the device has seen a newer one that it cannot use.
    objects: bool = False


class Hello(Statement, frozen=True):
    """Signed by the device key."""

    subject = "hello"

    protocol: int
    device: Id
    challenge: Id
    # New for each link; orders name it.
    nonce: Id
    # New for each start of the device agent. Only the process that an order was sent to can vouch that
    # it never started: a later one may have been given an older copy of the journal.
    instance: Id
    trust_version: Version
    facts: Facts
    # A device that gives the digest also sends a TrustReport whenever there is more to say.
    trust_digest: Id | None = None
    trust_objects: bool = False

    @property
    def trust(self) -> TrustHeld:
        return TrustHeld(self.trust_version, self.trust_digest, self.trust_objects)


class Order(Statement, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Signed by the dispatch key."""

    subject = "order"

    execution: Id
    device: Id
    digest: Id
    # Only what the caller gave: the device takes defaults and fixed values from the signed revision.
    arguments: dict[str, Any]
    requested_by: str
    approved_by: str | None
    nonce: Id
    # Counted from when the device made that nonce, so no wall clock has to be right.
    deadline_ms: int
    # The stored secrets that are bound to the revision's parameters.
    secrets: dict[str, str] = msgspec.field(default_factory=dict)


class Cancellation(Statement, frozen=True):
    """Signed by the dispatch key."""

    subject = "cancellation"

    execution: Id


Ending = Literal["succeeded", "failed", "timed_out", "cancelled", "refused", "unknown", "not_started"]


class Result(Statement, frozen=True):
    """Signed by the device key. `not_started` answers Welcome.awaited, and names that link's first nonce."""

    subject = "result"

    execution: Id
    ending: Ending
    output_digest: Id
    exit_code: Annotated[int, Meta(ge=-(2**31), lt=2**32)] | None = None
    truncated: bool = False
    duration_ms: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    message: Annotated[str, Meta(max_length=MESSAGE_CHARACTERS)] | None = None
    nonce: Id | None = None


def output_digest(stdout: bytes, stderr: bytes) -> str:
    return hashlib.sha256(hashlib.sha256(stdout).digest() + hashlib.sha256(stderr).digest()).hexdigest()


class Message(Struct, frozen=True, tag=str.lower):
    pass


class Challenge(Message, frozen=True):
    challenge: Id


class Welcome(Message, frozen=True):
    # Trust documents newer than the device's, oldest first.
    trust: tuple[Envelope, ...]
    # Executions that were ordered and have no answer yet.
    awaited: tuple[Id, ...]
    # The server's newest document. A server that leaves it out is sent no TrustReport.
    served: TrustVersion | None = None
    # The server never issued the device's document, or has lost it, and wants to see it.
    wants_documents: bool = False


class TrustUpdate(Message, frozen=True):
    trust: tuple[Envelope, ...]
    served: TrustVersion | None = None


class Goodbye(Message, frozen=True):
    """Why the server is about to close the link."""

    reason: str


class Dispatch(Message, frozen=True):
    order: Envelope
    # None for a draft.
    publication: Envelope | None


class Cancel(Message, frozen=True):
    cancellation: Envelope


class Content(Message, frozen=True):
    """The answer to Pull. None where the server has no such revision for this device."""

    digest: Id
    content: bytes | None


class Acknowledgement(Message, frozen=True):
    """The result is stored durably, so the device may drop its copy."""

    execution: Id


class Greeting(Message, frozen=True):
    hello: Envelope


class Refresh(Message, frozen=True):
    """A new nonce, so that the two clocks cannot drift apart on a long link, and the current facts."""

    nonce: Id
    facts: Facts


class TrustReport(Message, frozen=True):
    """What the device holds, now that it has been told of `served`."""

    held: TrustHeld
    served: TrustVersion
    # Its latest documents, where the two sides disagree.
    documents: Annotated[tuple[Envelope, ...], Meta(max_length=DOCUMENTS_SHOWN)] = ()


class Pull(Message, frozen=True):
    digest: Id


class Report(Message, frozen=True):
    """A Result, and the UTF-8 output that its digest covers."""

    result: Envelope
    stdout: Output = b""
    stderr: Output = b""


ToDevice = Challenge | Welcome | TrustUpdate | Goodbye | Dispatch | Cancel | Content | Acknowledgement
ToServer = Greeting | Refresh | TrustReport | Pull | Report

_TO_DEVICE: msgspec.json.Decoder[ToDevice] = msgspec.json.Decoder(ToDevice)
_TO_SERVER: msgspec.json.Decoder[ToServer] = msgspec.json.Decoder(ToServer)

T = TypeVar("T")


def encode(message: Struct) -> bytes:
    return msgspec.json.encode(message)


def decode_to_device(frame: bytes | str) -> ToDevice:
    return _decode(_TO_DEVICE, frame)


def decode_to_server(frame: bytes | str) -> ToServer:
    return _decode(_TO_SERVER, frame)


def decode(data: bytes, kind: type[T]) -> T:
    return _decode(msgspec.json.Decoder(kind), data)


def convert(value: Any, kind: type[T]) -> T:
    """For a message that arrived inside other JSON, and was parsed with it."""
    return decode(json.dumps(value).encode(), kind)


def _decode(decoder: "msgspec.json.Decoder[T]", data: bytes | str) -> T:
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Invalid(f"A message cannot be read: {str(error)[:200]}") from error
