from fastapi import APIRouter

from sealrun_server.doors.rest.caller import Caller, Ending
from sealrun_server.doors.rest.paging import Window
from sealrun_server.operations.access import account, groups, people, sessions, tokens
from sealrun_server.operations.changes import Change

router = APIRouter(tags=["people"])


@router.get("/me")
async def who_am_i(caller: Caller) -> people.Person:
    return await people.who_am_i(caller)


@router.get("/people")
async def list_people(caller: Caller, window: Window) -> list[people.Person]:
    return window.page(await people.list_people(caller, window.span))


@router.post("/people")
async def add_person(caller: Caller, body: people.NewPerson) -> people.Person:
    return await people.add_person(caller, body)


@router.patch("/people/{name}")
async def change_person(
    caller: Caller, name: str, body: people.PersonChange, ending: Ending
) -> people.ChangedPerson:
    return await people.change_person(caller, name, body, ending)


@router.post("/people/{name}/reset-sign-in")
async def reset_sign_in(caller: Caller, name: str, ending: Ending) -> account.Reset:
    return await account.reset_sign_in(caller, name, ending)


@router.get("/tokens")
async def list_tokens(caller: Caller, window: Window) -> list[tokens.Token]:
    return window.page(await tokens.list_tokens(caller, window.span))


@router.post("/tokens")
async def create_token(caller: Caller, body: tokens.NewToken) -> tokens.IssuedToken:
    return await tokens.create_token(caller, body)


@router.delete("/tokens/{token_id}")
async def revoke_token(caller: Caller, token_id: str, ending: Ending) -> tokens.EndedToken:
    return await tokens.revoke_token(caller, token_id, ending)


@router.post("/tokens/{token_id}/expire")
async def expire_token(caller: Caller, token_id: str) -> tokens.EndedToken:
    return await tokens.expire_token(caller, token_id)


@router.get("/groups")
async def list_groups(caller: Caller, window: Window) -> list[groups.Group]:
    return window.of(await groups.list_groups(caller))


@router.post("/groups")
async def add_group(caller: Caller, body: groups.NewGroup) -> groups.Group:
    return await groups.add_group(caller, body)


@router.patch("/groups/{name}")
async def change_group(caller: Caller, name: str, body: groups.GroupChange) -> groups.Group:
    return await groups.change_group(caller, name, body)


@router.delete("/groups/{name}")
async def delete_group(caller: Caller, name: str, body: Change | None = None) -> groups.Group:
    return await groups.delete_group(caller, name, body or Change())


@router.post("/sign-in-links")
async def create_sign_in_link(caller: Caller, body: sessions.NewLink) -> sessions.SignInLink:
    return await sessions.create_link(caller, body)
