from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from sealrun_server.access.principal import PersonRole
from sealrun_server.doors.console.rendering import Visitor, render
from sealrun_server.operations import policy
from sealrun_server.operations.access import groups, people, sso, tokens
from sealrun_server.store.names import name_key

router = APIRouter()

_SHOWN = 50


@router.get("/people")
async def people_page(
    request: Request, caller: Visitor, query: str = "", offset: Annotated[int, Query(ge=0)] = 0
) -> Response:
    found = [
        person for person in await people.list_people(caller) if name_key(query) in name_key(person.name)
    ]
    page = found[offset : offset + _SHOWN]
    shown = {person.name for person in page}
    return render(
        request,
        caller,
        "people.html",
        people=page,
        offset=offset,
        sso={each.name: each for each in await sso.list_people(caller)},
        tokens=[each for each in await tokens.list_tokens(caller) if each.person in shown],
        provider=caller.service.home.settings.sso_issuer,
        total=len(found),
        query=query,
        groups=await groups.list_groups(caller),
        choices=await policy.show_choices(caller),
        roles=[role.value for role in PersonRole if role is not PersonRole.MEMBER],
    )
