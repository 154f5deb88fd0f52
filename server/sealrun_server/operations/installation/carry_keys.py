"""Carrying over the trust documents and keys that are newer than a backup, so that no withdrawn key returns."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec
from sqlalchemy import delete, update

from sealrun_server.audit import log
from sealrun_server.catalog import key_changes, lost_trust, rotation
from sealrun_server.catalog.key_recovery import Recovery
from sealrun_server.catalog.trust_chain import append_trust, current_trust, recovery, remember_trust, trusts
from sealrun_server.home.folder import Folder
from sealrun_server.home.home import Home, successor
from sealrun_server.home.key_files import read_key
from sealrun_server.operations.installation.carry_over import Carried
from sealrun_server.operations.installation.newer_data import Found, earlier_folders
from sealrun_server.store.tables import devices, lost_trust_documents, trust_documents
from sealrun_server.store.transaction import Transaction
from sealrun_shared import messages
from sealrun_shared.envelope import Envelope, seal
from sealrun_shared.errors import Invalid, Untrusted
from sealrun_shared.keys import SigningKey, key_id
from sealrun_shared.trust import KeyRole, Trust, TrustedKey


def carry_keys(tx: Transaction, folder: Folder, found: Found) -> list[Carried]:
    """`tx.home` is the restored folder, and `folder` the one that it replaces."""
    home, restored, folders = tx.home, recovery(tx), earlier_folders(folder)
    chains = [*_newer_chains(home, folders, found), restored.chain]
    chain = _newest(chains, found)
    newest = chain[-1]
    found.warnings += _way_back(restored.chain[-1], chain)
    _hold_listed_keys(home, chain, folders)
    lacks_dispatch = not home.held_key(KeyRole.DISPATCH, newest)
    if lacks_dispatch and not home.held_key(KeyRole.ROOT, newest):
        while len(chain) > 1 and not home.held_key(KeyRole.DISPATCH, chain[-1]):
            chain.pop()
        found.warnings.append(
            f"The dispatch key of trust document {newest.document.version} is lost, so the server goes back "
            f"to document {chain[-1].document.version}."
        )
    # All of them: a recovery skips numbers, and another history must not fill the gap.
    tx.execute(delete(trust_documents).where(trust_documents.c.version > 1))
    for trust in chain[1:]:
        append_trust(tx, trust)
    home.forget_later_trusts()
    if lacks_dispatch and home.held_key(KeyRole.ROOT, chain[-1]) and chain[-1] is newest:
        _replace_dispatch_key(tx, newest)
    remember_trust(tx)
    # How such a device stood against a document that the server no longer has says nothing now.
    tx.execute(update(devices).where(devices.c.trust_version > home.trust_version).values(trust_compared=0))
    # A document that the server cannot follow may still have withdrawn a key, and devices may hold it.
    others = [*(trust.envelope for each in chains for trust in each), *_known_to_be_lost(found)]
    lost_trust.keep(tx, Recovery.verified(trusts(tx), others).lost)
    return _differences(restored, recovery(tx)) + _disable_unsigned(tx, found)


def _newer_chains(home: Home, folders: Sequence[Folder], found: Found) -> list[list[Trust]]:
    """As far as the root signed each. The most recently used comes first."""
    listings: list[list[bytes | msgspec.Raw]] = []
    for folder in folders:
        try:
            listings.append([*msgspec.json.decode(folder.later_trust.read_bytes(), type=list[msgspec.Raw])])
        except FileNotFoundError:
            continue
        except (OSError, ValueError, msgspec.DecodeError):
            found.warnings.append(f"{folder.later_trust} cannot be read. Check `sealrun keys list`.")
    for data in found.data:
        rows = sorted(data.rows(trust_documents), key=lambda row: row["version"])
        listings.append([row["envelope"] for row in rows if row["version"] > 1])
    return [_verified(home.first_trust, each) for each in listings]


def _newest(chains: Sequence[Sequence[Trust]], found: Found) -> list[Trust]:
    newest = max(chains, key=lambda chain: chain[-1].document.version)
    if not {each[-1].digest for each in chains} <= {trust.digest for trust in newest}:
        found.warnings.append(
            "The keys were changed in two different ways, and the later history was kept. "
            "Check `sealrun keys list` for a key that you had revoked."
        )
    return list(newest)


def _way_back(own: Trust, kept: Sequence[Trust]) -> list[str]:
    """The backup's history cannot simply be kept instead: it knows nothing of what the other one withdrew."""
    ever = {key for trust in kept for key in trust.document.keys}
    if all(key in ever for key in own.document.keys if key.role is KeyRole.ROOT):
        return []
    withdrawn = [
        f"the {key.role} key {key_id(key.public)}"
        for key in own.document.keys
        if key in ever and key not in kept[-1].document.keys
    ]
    again = f" Before you resume there, withdraw again {', '.join(withdrawn)}." if withdrawn else ""
    return [
        "The history that was kept lacks this backup's root key, so devices that follow that key get no work. "
        "To return to it, restore this backup into an empty folder and database. Nothing carries over there, so "
        f"repeat what you have revoked or disabled since the backup.{again}"
    ]


def _known_to_be_lost(found: Found) -> Iterator[Envelope]:
    for row in (row for data in found.data for row in data.rows(lost_trust_documents)):
        with suppress(Invalid):
            yield messages.decode(row["envelope"], Envelope)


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


def _differences(before: Recovery, after: Recovery) -> list[Carried]:
    old, new = before.standing, after.standing
    return [
        Carried(
            kind=f"{key.role} key", name=key_id(key.public), change="withdrawn" if key in old else "added"
        )
        for key in (*old, *new)
        if (key in old) != (key in new)
    ]


def _disable_unsigned(tx: Transaction, found: Found) -> list[Carried]:
    """Nothing is signed again: whoever rotated a key under another backup never saw these publications."""
    unsigned = [tool for tool in rotation.disable_unsigned(tx, current_trust(tx)) if tool.enabled]
    if unsigned:
        found.warnings.append(
            "A tool whose key was rotated or revoked cannot be enabled. Review it, publish it again and turn its AI "
            "access back on. The console's Review and publish page takes them all; here, use "
            "`sealrun tool publish ID`, `sealrun connector publish NAME --again` and "
            "`sealrun library install --again`, with the `--platform` that you installed it for."
        )
    change = "disabled: its key was rotated or revoked, so publish it again"
    return [
        Carried(kind="tool", name=tool.id, change=f"{change}. {rotation.later_revision(tool)}".rstrip(". "))
        for tool in unsigned
    ]
