"""Getting back in, from the server's own machine."""

import asyncio

from sqlalchemy import select, update

from sealrun_server.access import origins, people, sso_accounts
from sealrun_server.access.credentials import FOLDER_TOKEN, issue_token, token_digest
from sealrun_server.access.organization import read_choices, write_choices
from sealrun_server.access.principal import PersonRole
from sealrun_server.audit import log
from sealrun_server.home.folder import Folder, write_private
from sealrun_server.home.home import Home
from sealrun_server.operations.access.account import Reset, forget_sign_in
from sealrun_server.operations.access.endings import retire
from sealrun_server.store.database import Database
from sealrun_server.store.tables import credentials, restore_holds
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import Invalid


def recover_admin(folder: Folder, name: str | None) -> tuple[str, Reset | None]:
    """Make that person, or else the first admin, an enabled, local admin, and put a new token in the folder.

    Where passkeys are required that token could mend nothing, so the requirement ends, and the admin's
    sign-in is reset.
    """

    def recover(tx: Transaction) -> tuple[str, str, Reset | None]:
        chosen = name or next((admin.name for admin in people.admins(tx)), None)
        if chosen is None:
            raise Invalid("No admin is left. Name the person to make one.")
        if (person := people.person_or_none(tx, chosen)) and sso_accounts.account_of(tx, person.id):
            sso_accounts.unlink(tx, person)
            log.record(tx, None, "sso.unlinked", name=person.name)
        if person := people.person_or_none(tx, chosen):
            people.change_person(tx, person, [PersonRole.ADMIN], disabled=False)
        person_id = person.id if person else people.add_person(tx, chosen, [PersonRole.ADMIN])
        _retire_folder_tokens(tx)
        token_id, token = issue_token(tx, person_id, FOLDER_TOKEN)
        tx.execute(update(restore_holds).values(token_hash=token_digest(tx, token)))
        log.record(tx, None, "admin.recovered", name=chosen, token_id=token_id)
        if not read_choices(tx).passkey_approvals:
            return chosen, token, None
        write_choices(tx, passkey_approvals=False)
        log.record(tx, None, "policy.changed", passkey_approvals=False)
        return chosen, token, forget_sign_in(tx, people.find_person(tx, chosen))

    database = Database(Home(folder), before_commit=log.append_recorded)
    try:
        admin, token, reset = asyncio.run(database.write(recover))
    finally:
        database.close()
    write_private(folder.admin_token, token.encode())
    return admin, reset


def _retire_folder_tokens(tx: Transaction) -> None:
    """The first one set everyone up, and losing it is no reason to lock them out."""
    tokens = tx.all(select(credentials).filter_by(client_id=None, name=FOLDER_TOKEN, expires_at=None))
    old, holders = [origins.origin_of(tx, each.id) for each in tokens], {each.person_id for each in tokens}
    retire(tx, None, old, "the folder's token was replaced", lambda row: row.person_id not in holders)
