"""`sealrun login`: a person confirms in the console, and the CLI that asked trades a code for an API token."""

import hmac
from typing import Annotated

from pydantic import BaseModel, Field

from sealrun_server.access.credentials import Audience, authenticate, issue_token
from sealrun_server.access.pkce import challenge_of
from sealrun_server.access.principal import Permission, Principal
from sealrun_server.access.sessions import end_session, session_of
from sealrun_server.audit import log
from sealrun_server.operations.access.tokens import IssuedToken, NewToken, make_token
from sealrun_server.operations.base import DAY_SECONDS, Input, operation
from sealrun_server.operations.service import Service
from sealrun_server.store.names import check_name
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import Unauthenticated

_CODE_SECONDS = 60
Random = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{43}$")]


class LoginRequest(Input):
    challenge: Random
    machine: str = Field(min_length=1, max_length=40)
    seconds: int = Field(ge=1, le=90 * DAY_SECONDS)


class Code(BaseModel):
    code: str


class Redemption(Input):
    code: str = Field(pattern=r"^[A-Za-z0-9_-]+\.[0-9]{1,8}\.[!-~]+$", max_length=300)
    verifier: Random


@operation(Permission.VIEW, writes=True)
def confirm_login(tx: Transaction, principal: Principal, asked: LoginRequest) -> Code:
    code_id, secret = issue_token(
        tx,
        principal.person_id,
        check_name(f"login on {asked.machine}", "a token"),
        audience=Audience.LOGIN,
        expires_at=tx.now + _CODE_SECONDS * 1000,
        made_by=principal.credential_id,
    )
    log.record(
        tx, principal, "person.login_confirmed", code_id=code_id, machine=asked.machine, seconds=asked.seconds
    )
    return Code(code=_code(tx, secret, asked.seconds, asked.challenge))


async def redeem_code(service: Service, given: Redemption) -> IssuedToken:
    secret, life, _ = given.code.split(".", 2)

    def check(tx: Transaction) -> Principal:
        if not hmac.compare_digest(given.code, _code(tx, secret, int(life), challenge_of(given.verifier))):
            raise Unauthenticated("That code is not for this login. Run `sealrun login` again.")
        return authenticate(tx, secret, Audience.LOGIN)

    def redeem(tx: Transaction) -> IssuedToken:
        principal = check(tx)
        row = session_of(tx, principal, Audience.LOGIN)
        assert row is not None
        issued = make_token(tx, principal, NewToken(name=row.name, expires_seconds=int(life)))
        end_session(tx, principal)
        return issued

    # Read first, so that a stranger cannot keep the writer busy.
    await service.database.read(check)
    return await service.database.write(redeem)


def _code(tx: Transaction, secret: str, seconds: int, challenge: str) -> str:
    return f"{secret}.{seconds}.{tx.home.vault.mac('login', secret, seconds, challenge)}"
