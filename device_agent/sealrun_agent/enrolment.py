"""Joining a server with an invite."""

import asyncio
import re
import secrets
import socket
import tempfile
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from msgspec import Struct

from sealrun_agent.execution.executor import Executor
from sealrun_agent.facts import gather_facts
from sealrun_agent.home import Home, write_durably
from sealrun_agent.identity import (
    KEY_BYTES,
    Identity,
    LocalLimits,
    earlier_identity,
    open_key,
    protect_proxy_passwords,
    signing_key,
)
from sealrun_agent.network import Unreachable, post, unreachable
from sealrun_agent.route import NetworkOptions, Route, tls_context
from sealrun_agent.systems import system
from sealrun_agent.user_account import check_user_account
from sealrun_shared import messages
from sealrun_shared.envelope import seal
from sealrun_shared.errors import Conflict, Invalid, SealrunError, Untrusted
from sealrun_shared.invite import Invite, check_server_url
from sealrun_shared.text import quoted
from sealrun_shared.tool import digest_of
from sealrun_shared.trust import KeyRole, Trust

_NAME_CHARACTERS = 64
_OWNER_CHARACTERS = 128


class _Problem(Struct):
    code: messages.Id
    message: str


class _Failure(Struct):
    error: _Problem


class Joined(Struct, frozen=True):
    # The folder that an earlier identity and its journal were moved to, if there were any.
    set_aside: Path | None
    owner: str


def enrol(
    home: Home,
    invite: Invite,
    name: str | None,
    owner: str,
    local: LocalLimits,
    replace: bool,
    network: NetworkOptions,
) -> Joined:
    url = check_server_url(invite.url)
    name = default_name(socket.gethostname()) if name is None else name.strip()
    if not 0 < len(name) <= _NAME_CHARACTERS or not name.isprintable():
        raise Invalid(f"{quoted(name)} cannot name a device. Give --name with 1 to 64 visible characters.")
    if len(owner) > _OWNER_CHARACTERS or not owner.isprintable():
        raise Invalid(
            f"{quoted(owner)} cannot name a person. Give --owner their name as the server knows it."
        )
    if local.user_account is not None:
        check_user_account(local.user_account)
    route = Route(url, tls_context(url, invite.authority, network.authorities), network.proxy)
    with home.claimed():
        if home.identity.exists() and not replace:
            raise Conflict(
                f"This device is already enrolled in {home.path}; `sealrun-agent status` shows where. "
                "To enrol it as a new device, add --replace: the old identity and journal are set aside."
            )
        facts = asyncio.run(_facts(home, local))
        private_key = _enrolling_key(home)
        key = signing_key(private_key)
        request = seal(messages.Enrolment(invite.secret, name, key.public, facts, owner), key)
        enrolled = _post(route, messages.encode(request))
        earlier = earlier_identity(home)
        trust = _pinned_trust(invite, enrolled, earlier.withdrawn_keys if earlier else frozenset())
        protect_proxy_passwords(home)
        set_aside = _set_aside(home)
        identity = Identity(
            enrolled.device,
            enrolled.name,
            url,
            invite.authority,
            private_key,
            trust.envelope,
            local,
            proxy=network.proxy.secret_url if network.proxy else None,
            extra_authorities=network.authorities,
            withdrawn_keys=trust.withdrawn,
            earlier_trust=earlier.trust_documents if earlier else (),
        )
        identity.save(home)
        home.enrolling_key.unlink()
        return Joined(set_aside, enrolled.owner)


def default_name(hostname: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", hostname.partition(".")[0]).strip("-")[:_NAME_CHARACTERS]


async def _facts(home: Home, local: LocalLimits) -> messages.Facts:
    async with Executor(home.path, local.user_account) as executor:
        return gather_facts(executor, home, local)


def _enrolling_key(home: Home) -> bytes:
    """Saved before it is sent: if the answer is lost, only this key can use the invite again."""
    with suppress(FileNotFoundError, ValueError):
        return open_key(home.enrolling_key.read_bytes())
    key = secrets.token_bytes(KEY_BYTES)
    write_durably(home.enrolling_key, system.protect(key))
    return key


def _post(route: Route, body: bytes) -> messages.Enrolled:
    try:
        response = post(route, messages.ENROL_PATH, body)
    except (OSError, UnicodeError) as error:
        raise Unreachable(f"{unreachable(route.url, error)} Then run the same command again.") from error
    try:
        if response.status == HTTPStatus.OK:
            return messages.decode(response.body, messages.Enrolled)
        problem = messages.decode(response.body, _Failure).error
    except Invalid as error:
        raise Unreachable(
            f"{route.url} did not answer as a Sealrun server does (HTTP {response.status}). "
            "Check the server's URL and any proxy in front of it, then run the same command again."
        ) from error
    refusal = SealrunError(problem.message[: messages.MESSAGE_CHARACTERS])
    refusal.code = problem.code
    raise refusal


def _pinned_trust(invite: Invite, enrolled: messages.Enrolled, withdrawn: frozenset[bytes]) -> Trust:
    for position, envelope in enumerate(enrolled.trust):
        if digest_of(envelope.payload) == invite.trust:
            pinned = Trust.pinned(envelope, withdrawn)
            if not pinned.keys_for(KeyRole.ROOT):
                raise Untrusted(
                    "The invite pins a root key that this device saw withdrawn. Use a new invite. If the server "
                    "was restored from a backup, an admin must run `sealrun keys recover` before making it."
                )
            return pinned.updated(enrolled.trust[position + 1 :])
    raise Untrusted(
        "The server did not present the trust document that the invite pins, so it may not be the server "
        "that made the invite. Check its address, or make a new invite with `sealrun device invite`."
    )


def _set_aside(home: Home) -> Path | None:
    # The identity goes first: a crash must not leave it in use without its journal.
    earlier = [path for path in (home.identity, *home.journal_files, home.link_state) if path.exists()]
    if not earlier:
        return None
    folder = Path(tempfile.mkdtemp(prefix=time.strftime(f"{home.REPLACED}%Y%m%d-"), dir=home.path))
    for path in earlier:
        path.rename(folder / path.name)
    return folder
