"""A person's own password and passkeys, and the challenges that a passkey answers."""

from fastapi import APIRouter, Request, Response

from sealrun_server.access.passkeys import Options
from sealrun_server.doors.console.rendering import Visitor, render
from sealrun_server.doors.rest.caller import Ending
from sealrun_server.operations import approvals
from sealrun_server.operations.access import account, sign_in, tokens
from sealrun_server.operations.access.endings import Ended

router = APIRouter()


@router.get("/account")
async def account_page(request: Request, caller: Visitor) -> Response:
    own = [each for each in await tokens.list_tokens(caller) if each.person == caller.principal.person_name]
    return render(request, caller, "account.html", account=await account.show_account(caller), tokens=own)


@router.put("/account/password")
async def set_password(caller: Visitor, body: account.NewPassword) -> Ended:
    return await account.set_password(caller, body)


@router.delete("/account/password")
async def remove_password(caller: Visitor, ending: Ending) -> Ended:
    return await account.remove_password(caller, ending)


@router.post("/account/passkeys")
async def add_passkey(caller: Visitor, body: account.NewPasskey) -> None:
    await account.add_passkey(caller, body)


@router.delete("/account/passkeys/{passkey_id}")
async def remove_passkey(caller: Visitor, passkey_id: str, ending: Ending) -> Ended:
    return await account.remove_passkey(caller, passkey_id, ending)


@router.post("/challenges/new-passkey")
async def begin_passkey(caller: Visitor, body: account.PasskeyName) -> Options:
    return await account.begin_passkey(caller, body)


@router.post("/challenges/change")
async def begin_change(caller: Visitor, body: sign_in.Change) -> Options:
    return await sign_in.change_options(caller, body)


@router.post("/challenges/approvals/{run_id}")
async def begin_approval(caller: Visitor, run_id: str, body: approvals.Approval) -> Options:
    return await approvals.passkey_options(caller, run_id, body)
