"""Carrying over the trust documents and keys that are newer than a backup, so that no withdrawn key returns."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec
from sqlalchemy import select

from sealrun_server.audit import log
from sealrun_server.catalog import key_changes, rotation
from sealrun_server.catalog.tools import change_tool
from sealrun_server.catalog.trust_chain import append_trust, remember_trust, trusts
from sealrun_server.home.folder import Folder
from sealrun_server.home.home import Home, successor
from sealrun_server.home.key_files import read_key
from sealrun_server.operations.installation.carry_over import DISABLED, Carried
from sealrun_server.operations.installation.newer_data import Found, earlier_folders
from sealrun_server.store.tables import tools, trust_documents
from sealrun_server.store.transaction import Transaction
from sealrun_shared.envelope import Envelope, seal
from sealrun_shared.errors import Invalid, Untrusted
from sealrun_shared.keys import SigningKey, key_id
from sealrun_shared.trust import KeyRole, Trust, TrustedKey


def carry_keys(tx: Transaction, folder: Folder, found: Found) -> list[Carried]:
    """`tx.home` is the restored folder, and `folder` the one that it replaces."""
    home, before, folders = tx.home, trusts(tx), earlier_folders(folder)
    chain = _newest_chain(home, before, folders, found)
    newest = chain[-1]
    _hold_listed_keys(home, chain, folders)
    lacks_dispatch = not home.held_key(KeyRole.DISPATCH, newest)
    if lacks_dispatch and not home.held_key(KeyRole.ROOT, newest):
        while len(chain) > len(before) and not home.held_key(KeyRole.DISPATCH, chain[-1]):
            chain.pop()
        found.warnings.append(
            f"The dispatch key of trust document {newest.document.version} is lost, so the server goes back "
            f"to document {chain[-1].document.version}. See `sealrun device list --attention` for the remedy."
        )
    for trust in chain[1:]:
        append_trust(tx, trust)
    home.forget_later_trusts()
    if lacks_dispatch and home.held_key(KeyRole.ROOT, chain[-1]) and chain[-1] is newest:
        _replace_dispatch_key(tx, newest)
    remember_trust(tx)
    return _differences(before[-1], home.trusts[-1]) + _disable_unsigned(tx, newest)


def _newest_chain(home: Home, restored: list[Trust], folders: Sequence[Folder], found: Found) -> list[Trust]:
    """Of those that the root signed, the one with the highest version. Between equals, the most recently used."""
    listings: list[list[bytes | msgspec.Raw]] = []
    for folder in folders:
        try:
            listings.append([*msgspec.json.decode(folder.later_trust.read_bytes(), type=list[msgspec.Raw])])
        except FileNotFoundError:
            continue
        except (OSError, ValueError, msgspec.DecodeError):
            found.warnings.append(f"{folder.later_trust} cannot be read. Check `sealrun keys list`.")
    for data in found.data:
        rows = sorted(data.rows.get(trust_documents, []), key=lambda row: row["version"])
        listings.append([row["envelope"] for row in rows if row["version"] > 1])
    chains = [*(_verified(home.first_trust, each) for each in listings), list(restored)]
    newest = max(chains, key=lambda chain: chain[-1].document.version)
    if not {each[-1].digest for each in chains} <= {trust.digest for trust in newest}:
        found.warnings.append(
            "The keys were changed in two different ways, and the later history was kept. "
            "Check `sealrun keys list` for a key that you had revoked."
        )
    return newest


def _verified(first: Trust, envelopes: Iterable[bytes | msgspec.Raw]) -> list[Trust]:
    chain = [first]
    with suppress(Untrusted, ValueError, TypeError, msgspec.DecodeError):
        for each in envelopes:
            chain.append(successor(chain[-1], msgspec.json.decode(each, type=Envelope)))
    return chain


def _hold_listed_keys(home: Home, chain: Sequence[Trust], folders: Sequence[Folder]) -> None:
    """Those that have been retired since are destroyed again when the chain is remembered."""
    roles = {key.public: key.role for trust in chain for key in trust.document.keys}
    for path in (path for folder in folders for path in folder.keys.glob("*.key")):
        try:
            key = read_key(path)
        except (OSError, Invalid):
            continue
        if key.public in roles:
            home.hold_key(roles[key.public], key)


def _replace_dispatch_key(tx: Transaction, trust: Trust) -> None:
    key, lost = SigningKey.generate(), key_changes.key_to_rotate(trust.document, KeyRole.DISPATCH, None)
    document = key_changes.next_document(trust.document, add=TrustedKey(lost.role, key.public), remove=lost)
    rotation.adopt(tx, seal(document), {}, key)
    log.record(
        tx,
        None,
        "key.rotated",
        role=lost.role,
        added=key.id,
        removed=key_id(lost.public),
        version=document.version,
    )


def _differences(before: Trust, after: Trust) -> list[Carried]:
    old, new = before.document.keys, after.document.keys
    return [
        Carried(
            kind=f"{key.role} key", name=key_id(key.public), change="withdrawn" if key in old else "added"
        )
        for key in (*old, *new)
        if (key in old) != (key in new)
    ]


def _disable_unsigned(tx: Transaction, trust: Trust) -> list[Carried]:
    enabled = tx.all(select(tools).where(tools.c.enabled).order_by(tools.c.id))
    unsigned = [tool.id for tool in enabled if not rotation.valid_publication(tx, tool, trust)]
    for tool_id in unsigned:
        change_tool(tx, tool_id, **DISABLED)
    return [Carried(kind="tool", name=each, change="disabled: its key was withdrawn") for each in unsigned]
