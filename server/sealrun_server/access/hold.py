"""The hold after a restore: nothing runs and no credential works, but for the token that the restore wrote."""

from sqlalchemy import select

from sealrun_server.store.engine import Unavailable
from sealrun_server.store.tables import restore_holds
from sealrun_server.store.transaction import Record, Transaction

_HOLD = select(restore_holds.c.token_hash)


class Held(Unavailable):
    """Not a 401, which would make apps throw away credentials that will work again."""

    code = "held_after_restore"

    def __init__(self) -> None:
        super().__init__(
            "This server was restored from a backup, so nothing runs and nobody can sign in yet. An admin "
            "must look over what came back and run `sealrun resume`, on the server's machine and with "
            "SEALRUN_HOME set to its data folder."
        )


def current_hold(tx: Transaction) -> Record | None:
    return tx.first(_HOLD)


def check_not_held(tx: Transaction) -> None:
    if current_hold(tx):
        raise Held
