"""Making a new installation: keys, database and the first admin."""

import asyncio
import os
import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from sealrun_server.access.credentials import FOLDER_TOKEN, issue_token
from sealrun_server.access.people import add_person
from sealrun_server.access.principal import PersonRole, Principal
from sealrun_server.audit import checkpoints, log
from sealrun_server.catalog.builtins import library_edition, sign_library
from sealrun_server.home import tls
from sealrun_server.home.folder import Folder, write_private
from sealrun_server.home.home import Home
from sealrun_server.home.key_files import write_key
from sealrun_server.home.settings import Settings, parse_settings
from sealrun_server.operations.catalog.library import install, note_edition
from sealrun_server.store.database import Database
from sealrun_server.store.engine import migrate
from sealrun_server.store.names import check_name
from sealrun_server.store.tables import people
from sealrun_server.store.transaction import Transaction
from sealrun_shared.envelope import seal
from sealrun_shared.errors import Conflict, Invalid
from sealrun_shared.keys import SigningKey
from sealrun_shared.tool import Revision
from sealrun_shared.trust import KeyRole, TrustDocument, TrustedKey

_OFFLINE_ROLES = (KeyRole.ROOT, KeyRole.PUBLISHER)


def initialise(
    folder: Folder,
    values: dict[str, Any],
    admin: str,
    offline_keys: Path | None,
    library: Sequence[Revision] = (),
) -> Settings:
    """Makes everything or, on a failure, leaves nothing. It never touches an earlier installation."""
    settings, admin = parse_settings(values), check_name(admin, "a person")
    offline = {role: offline_keys / f"{role}.key" for role in _OFFLINE_ROLES} if offline_keys else {}
    ours = (folder.settings, folder.database, folder.keys, folder.first_trust, folder.checkpoints)
    ours_too = (folder.admin_token, folder.authority)
    if taken := next((path for path in (*ours, *ours_too, *offline.values()) if path.exists()), None):
        raise Conflict(
            f"{taken} already exists, and init overwrites nothing. "
            "Use `sealrun serve` for that server, or choose an empty folder for a new one."
        )
    if offline_keys and offline_keys.resolve().is_relative_to(folder.path.resolve()):
        raise Invalid("--offline-keys must be outside the server's data folder, or they are not offline.")
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        folder.path.chmod(0o700)
        publisher = _create_keys(folder, offline)
        if settings.has_own_authority:
            tls.create_authority(folder, settings.hostname)
        chosen = settings.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        if settings.notify_urls:
            # The dump has asterisks in their place.
            chosen["notify_urls"] = [url.get_secret_value() for url in settings.notify_urls]
        write_private(folder.settings, tomlkit.dumps(chosen).encode())
        asyncio.run(_create_database(Home(folder), admin, library, publisher))
    except BaseException:
        shutil.rmtree(folder.keys, ignore_errors=True)
        for path in (*ours, *ours_too, *offline.values()):
            if os.path.isfile(path):  # noqa: PTH113 (unlike Path.is_file, never raises)
                path.unlink()
        raise
    return settings


def _create_keys(folder: Folder, offline: dict[KeyRole, Path]) -> SigningKey:
    """The publisher's."""
    keys = {role: SigningKey.generate() for role in KeyRole}
    for role, key in keys.items():
        write_key(offline.get(role, folder.keys / f"{role}.key"), key)
    write_key(folder.keys / "audit.key", SigningKey.generate())
    write_private(folder.keys / "secret.key", secrets.token_hex(32).encode())
    document = TrustDocument(1, tuple(TrustedKey(role, key.public) for role, key in keys.items()))
    write_private(folder.first_trust, msgspec.json.encode(seal(document, keys[KeyRole.ROOT])))
    return keys[KeyRole.PUBLISHER]


async def _create_database(
    home: Home, admin: str, library: Sequence[Revision], publisher: SigningKey
) -> None:
    def first_admin(tx: Transaction) -> str:
        if tx.first(people.select()):
            raise Conflict("That database already holds a Sealrun installation. Give an empty one.")
        log.record(tx, None, "server.initialised", admin=admin, trust=home.first_trust.digest)
        person = Principal(add_person(tx, admin, [PersonRole.ADMIN]), admin, frozenset([PersonRole.ADMIN]))
        # So that the first start has no upgrades to look for.
        note_edition(tx, library_edition())
        if library:
            install(tx, person, library, sign_library(library, publisher))
        return issue_token(tx, person.person_id, FOLDER_TOKEN)[1]

    database = Database(home, before_commit=log.append_recorded)
    try:
        migrate(database.engine)
        write_private(home.folder.admin_token, (await database.write(first_admin)).encode())
        signed = await database.read(lambda tx: checkpoints.advance(tx, [checkpoints.START]))
        checkpoints.write_checkpoints(home, signed)
    finally:
        database.close()
