"""What makes a function an operation: a caller, a declared permission and one transaction."""

import functools
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar, cast

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from sealrun_server.access.credentials import Audience, authenticate, check_unchanged
from sealrun_server.access.hold import Held
from sealrun_server.access.organization import read_choices
from sealrun_server.access.passkeys import PasskeyNeeded
from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.operations.service import Service
from sealrun_server.runs.judge import Denial, record_denial
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import Forbidden, Offline, RateLimited
from sealrun_shared.text import visible

P = ParamSpec("P")
T = TypeVar("T")

Name = Annotated[str, Field(max_length=300)]
# Where leaving it out means the caller, an unset variable must not give away the caller's own rights.
OtherPerson = Annotated[Name, Field(min_length=1)]
# Free text that other people will read, so nothing in it may be invisible.
Note = Annotated[str, Field(max_length=2000), AfterValidator(lambda text: visible(text.strip(), keep="\n"))]
PasskeyAnswer = Annotated[str, Field(max_length=20_000, description="A WebAuthn response, as JSON text")]
BAD_CURSOR = "That cursor is not a next_cursor of this list. Leave it out to start again."
DAY_SECONDS = 86_400
RevisionNumber = Annotated[int, Field(ge=1, lt=2**31)]
Lifetime = Annotated[int, Field(ge=1, le=3660 * DAY_SECONDS, description="In seconds")]


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Rehearsable(Input):
    """An operation that is given one with `dry_run` does all its work, answers, and is then undone."""

    dry_run: bool = Field(False, description="Only say what this would do")


@dataclass(frozen=True)
class Span:
    """A part of a list, by position."""

    offset: int = 0
    limit: int | None = None

    def of(self, whole: list[T]) -> list[T]:
        return whole[self.offset :][: self.limit]


WHOLE = Span()


class _Rehearsed(Exception):
    def __init__(self, result: Any) -> None:
        self.result = result


@dataclass(frozen=True)
class Caller:
    service: Service
    principal: Principal
    # Told how a run stands, every few seconds while the caller waits for it.
    on_progress: Callable[[str], Awaitable[None]] | None = None


async def sign_in(service: Service, token: str, audience: Audience) -> Caller:
    is_held = await service.check_hold(token)
    principal = await service.database.look_up(lambda tx: authenticate(tx, token, audience))
    if is_held:
        # The console is closed, so nobody could bring a passkey to mend what the restore brought back.
        principal = replace(principal, in_console=True, touched_passkey=True)
    count_request(service, principal.id)
    return Caller(service, principal)


def count_request(service: Service, sender_id: str) -> None:
    if service.allowances[sender_id].take():
        limit = service.home.settings.requests_per_second
        raise RateLimited(f"Over the limit of {limit} requests a second. Slow down and try again.")


def operation(
    permission: Permission, *, writes: bool = False, harmless: bool | Callable[..., bool] = False
) -> Callable[
    [Callable[Concatenate[Transaction, Principal, P], T]],
    Callable[Concatenate[Caller, P], Coroutine[Any, Any, T]],
]:
    """Where passkeys are required, a write takes one, unless it only runs a tool or is declared `harmless`.

    Harmless means that it builds or tightens, or asks for a passkey by itself. Where that depends on the
    request, give a function of the transaction and the operation's arguments.
    """
    guarded = writes and permission is not Permission.USE_TOOLS and harmless is not True

    def declare(
        function: Callable[Concatenate[Transaction, Principal, P], T],
    ) -> Callable[Concatenate[Caller, P], Coroutine[Any, Any, T]]:
        @functools.wraps(function)
        async def perform(caller: Caller, /, *args: P.args, **kwargs: P.kwargs) -> T:
            database, principal = caller.service.database, caller.principal
            await require(caller, permission, function.__name__)

            def work(tx: Transaction) -> T:
                # A client's run is spared this, as its caller is asked about again before it starts.
                if not (principal.is_client and writes and permission is Permission.USE_TOOLS):
                    check_unchanged(tx, principal)
                if any(isinstance(each, Rehearsable) and each.dry_run for each in args):
                    # Nothing lasts, so nobody is asked for a passkey.
                    raise _Rehearsed(function(tx, replace(principal, touched_passkey=True), *args, **kwargs))
                needs_passkey = guarded and read_choices(tx).passkey_approvals
                if needs_passkey and not (callable(harmless) and harmless(tx, *args, **kwargs)):
                    _require_touch(principal)
                return function(tx, principal, *args, **kwargs)

            try:
                run = database.write if writes else database.read
                return await run(work)
            except _Rehearsed as rehearsed:
                return cast(T, rehearsed.result)
            except Denial as denial:
                await database.write(functools.partial(record_denial, principal=principal, denial=denial))
                raise denial.error from None
            except Offline:
                # Devices are still returning after a restore, and waiting for one would start nothing.
                if caller.service.is_held:
                    raise Held from None
                raise
            except Forbidden as error:
                await _record_refusal(caller, function.__name__, error)
                raise

        return perform

    return declare


async def require(caller: Caller, permission: Permission, attempted: str) -> None:
    if not caller.principal.may(permission):
        error = Forbidden(f"You may not {permission}. Ask an admin.")
        await _record_refusal(caller, attempted, error)
        raise error


def require_console(principal: Principal) -> None:
    if not principal.in_console:
        raise Forbidden(
            "This organization requires a passkey for that, so a token cannot do it. Use the web console."
        )


def _require_touch(principal: Principal) -> None:
    require_console(principal)
    if not principal.touched_passkey:
        raise PasskeyNeeded("This organization requires a passkey for that. Confirm it with yours.")


def moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


async def _record_refusal(caller: Caller, attempted: str, error: Forbidden) -> None:
    action = "passkey.asked" if isinstance(error, PasskeyNeeded) else "access.denied"
    await caller.service.database.write(
        lambda tx: log.record(tx, caller.principal, action, operation=attempted.strip("_"), why=error.message)
    )
