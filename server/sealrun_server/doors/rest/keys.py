from fastapi import APIRouter

from sealrun_server.doors.rest.caller import Caller
from sealrun_server.operations.catalog import keys

router = APIRouter(prefix="/keys", tags=["Keys"])


@router.get("")
async def list_keys(caller: Caller) -> list[keys.Key]:
    return await keys.list_keys(caller)


@router.post("")
async def add_key(caller: Caller) -> keys.KeyChange:
    return await keys.remembered(caller, keys.add_key(caller))


@router.post("/rotate")
async def rotate_key(caller: Caller, body: keys.Rotate) -> keys.KeyChange:
    return await keys.remembered(caller, keys.rotate_key(caller, body))


@router.post("/{key_id}/revoke")
async def revoke_key(caller: Caller, key_id: str) -> keys.KeyChange:
    return await keys.remembered(caller, keys.revoke_key(caller, key_id))


@router.post("/recover")
async def recover_keys(caller: Caller, body: keys.Recover) -> keys.Recovered:
    return await keys.remembered(caller, keys.recover_keys(caller, body))


@router.get("/trust")
async def show_signed(caller: Caller) -> keys.Signed:
    return await keys.show_signed(caller)


@router.post("/trust")
async def submit_document(caller: Caller, body: keys.NewDocument) -> keys.KeyChange:
    return await keys.remembered(caller, keys.submit_document(caller, body))
