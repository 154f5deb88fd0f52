from fastapi import APIRouter

from sealrun_server.access.organization import Choices
from sealrun_server.doors.rest.caller import Caller
from sealrun_server.doors.rest.paging import Window
from sealrun_server.operations import policy

router = APIRouter(prefix="/policy", tags=["policy"])


@router.get("")
async def show_policy(caller: Caller) -> Choices:
    return await policy.show_choices(caller)


@router.patch("")
async def change_policy(caller: Caller, body: policy.ChoicesChange) -> Choices:
    return await policy.change_choices(caller, body)


@router.post("/explain")
async def explain_policy(caller: Caller, body: policy.Question) -> policy.Explanation:
    return await policy.explain(caller, body)


@router.get("/rules")
async def list_rules(caller: Caller, window: Window) -> list[policy.AllowRule]:
    return window.of(await policy.list_rules(caller))


@router.delete("/rules/{rule_id}")
async def revoke_rule(caller: Caller, rule_id: str) -> policy.AllowRule:
    return await policy.revoke_rule(caller, rule_id)
