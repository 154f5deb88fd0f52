"""Taking on a new trust document, and carrying the published tools over to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace
from sqlalchemy import select

from sealrun_server.catalog.contents import load_content
from sealrun_server.catalog.key_changes import next_document
from sealrun_server.catalog.key_recovery import Recovery
from sealrun_server.catalog.tools import change_tool
from sealrun_server.catalog.trust_chain import append_trust, current_trust, trusts
from sealrun_server.home.home import successor
from sealrun_server.store.tables import tools
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared import messages
from sealrun_shared.envelope import Envelope, Signature, peek, seal, unseal
from sealrun_shared.errors import Conflict, Invalid, Untrusted
from sealrun_shared.keys import SigningKey, key_id
from sealrun_shared.trust import KeyRole, Publication, Trust, TrustDocument, TrustedKey

_PUBLISHED = select(tools).where(tools.c.published.is_not(None)).order_by(tools.c.id)


@dataclass
class Change:
    trust: Trust
    added: TrustedKey | None
    removed: TrustedKey | None
    signed_again: list[str] = field(default_factory=list)
    publish_again: list[str] = field(default_factory=list)


def valid_publication(tx: Transaction, tool: Record, trust: Trust) -> Envelope | None:
    """The tool's publication, if a device that follows this document would accept it."""
    try:
        publication = messages.decode(tool.publication or b"", Envelope)
        verified = trust.verify(load_content(tx, tool.published_digest), publication)
    except (Invalid, Untrusted):
        return None
    return publication if (verified.revision.id, verified.stamp) == (tool.id, tool.stamp) else None


def valid_publications(tx: Transaction, trust: Trust) -> list[Envelope]:
    return [found for tool in tx.all(_PUBLISHED) if (found := valid_publication(tx, tool, trust))]


def unsigned_tools(tx: Transaction) -> set[str]:
    """The ids of the tools that lost their signature with its key, and must be published again."""
    trust, disabled = current_trust(tx), tx.all(_PUBLISHED.where(~tools.c.enabled, ~tools.c.archived))
    return {tool.id for tool in disabled if not valid_publication(tx, tool, trust)}


def adopt(
    tx: Transaction, envelope: Envelope, signatures: Mapping[str, Signature], new_key: SigningKey | None
) -> Change:
    """`signatures` are a new publisher key's, by tool. `new_key` is given where the server is to hold it."""
    chain = trusts(tx)
    before, document = current_trust(tx), peek(envelope, TrustDocument)
    added, removed = _one_change(chain, document)
    change = Change(successor(before, _with_root_signature(tx, before, envelope)), added, removed)
    # A new root signs too. That shows that somebody has it, and lets its holder recognise the document.
    unseal(change.trust.envelope, TrustDocument, document.keys_for(KeyRole.ROOT))
    if removed and removed.role is KeyRole.PUBLISHER:
        _carry_tools_over(tx, before, change, signatures)
    if added and new_key and new_key.public == added.public:
        tx.home.hold_key(added.role, new_key)
    elif new_key or (added and added.role is KeyRole.DISPATCH):
        raise Invalid("A new dispatch key must come with its own private key. Use `sealrun keys rotate`.")
    append_trust(tx, change.trust)
    return change


def adopt_recovery(
    tx: Transaction, recovery: Recovery, envelope: Envelope, new_keys: Mapping[KeyRole, SigningKey]
) -> Change:
    """`new_keys` are for the server to hold, and the only keys that the document may bring in."""
    head, document = recovery.chain[-1], peek(envelope, TrustDocument)
    root, *_ = document.keys_for(KeyRole.ROOT)
    publishers = [key.public for role, key in new_keys.items() if role is KeyRole.PUBLISHER]
    if document != recovery.document(root, new_keys[KeyRole.DISPATCH].public, *publishers):
        raise Conflict("The keys have changed meanwhile, or a device has shown a newer document. Try again.")
    used = {key.public for trust in (*recovery.chain, *recovery.lost) for key in trust.document.keys}
    if used.intersection(key.public for key in new_keys.values()):
        raise Invalid("A recovery needs a dispatch key that was never used. Run `sealrun keys recover`.")
    is_new_root = KeyRole.ROOT in new_keys
    if not is_new_root and (
        TrustedKey(KeyRole.ROOT, root) in recovery.withdrawn
        or root not in recovery.newest.keys_for(KeyRole.ROOT)
    ):
        raise Conflict(
            "The root key was replaced after the backup was made, so nothing was changed. If you have a later "
            "backup, restore that first: it may hold the new key. If the new key is offline, give it with "
            "`--root-key FILE`. Only if it is lost, add `--new-root`: each device that has seen it must then be "
            "enrolled again."
        )
    chain = [head, *([] if is_new_root else recovery.handovers)]
    chain.append(successor(chain[-1], _with_root_signature(tx, chain[-1], envelope)))
    unseal(chain[-1].envelope, TrustDocument, [root])
    change = Change(chain[-1], added=None, removed=None)
    _carry_tools_over(tx, head, change, {})
    for role, key in new_keys.items():
        tx.home.hold_key(role, key)
    for trust in chain[1:]:
        append_trust(tx, trust)
    return change


def disable_signed_only_by(tx: Transaction, keys: Sequence[TrustedKey], trust: Trust) -> list[str]:
    if all(key.role is not KeyRole.PUBLISHER for key in keys):
        return []
    without = Trust.pinned(trust.envelope, (key.public for key in keys))
    return [tool.id for tool in disable_unsigned(tx, without) if tool.enabled]


def disable_unsigned(tx: Transaction, trust: Trust) -> list[Record]:
    """Disable every tool that a device which follows this document would refuse. Returns them as they were."""
    unsigned = [tool for tool in tx.all(_PUBLISHED) if not valid_publication(tx, tool, trust)]
    for tool in unsigned:
        change_tool(tx, tool.id, enabled=False, disabled_by_admin=True)
    return unsigned


def later_revision(tool: Record) -> str:
    """A warning for whoever is told to publish it again, since that takes the latest revision."""
    if tool.latest_digest == tool.published_digest:
        return ""
    return (
        f"Revision {tool.published} was the published one, and publishing takes revision {tool.latest}. "
        f"To keep the former, first run `sealrun tool restore {tool.id} {tool.published}`."
    )


def _one_change(
    chain: Sequence[Trust], document: TrustDocument
) -> tuple[TrustedKey | None, TrustedKey | None]:
    before = chain[-1].document
    if document.version != before.version + 1:
        raise Conflict("The keys have changed meanwhile. Look at `sealrun keys list`, then try again.")
    added = next((key for key in document.keys if key not in before.keys), None)
    removed = next((key for key in before.keys if key not in document.keys), None)
    if added and any(added.public == key.public for trust in chain for key in trust.document.keys):
        raise Invalid(f"The key {key_id(added.public)} has been used before. Make a new one.")
    fits = added.role is (removed.role if removed else KeyRole.PUBLISHER) if added else removed is not None
    if not fits or document != next_document(before, add=added, remove=removed):
        raise Invalid("A trust document must add a publisher key, or rotate or revoke one key. Send that.")
    return added, removed


def _with_root_signature(tx: Transaction, before: Trust, envelope: Envelope) -> Envelope:
    if root := tx.home.held_key(KeyRole.ROOT, before):
        ours = seal(peek(envelope, TrustDocument), root)
        # At most one other signature matters: a new root's.
        others = [each for each in envelope.signatures if each.keyid != root.id][:1]
        return replace(ours, signatures=(*ours.signatures, *others))
    roots = set(map(key_id, before.document.keys_for(KeyRole.ROOT)))
    if roots.isdisjoint(each.keyid for each in envelope.signatures):
        raise Conflict("This server holds no root key. Give it with `--root-key PATH/root.key`.")
    return envelope


def _carry_tools_over(
    tx: Transaction, before: Trust, change: Change, signatures: Mapping[str, Signature]
) -> None:
    for tool in tx.all(_PUBLISHED):
        if not change.added or valid_publication(tx, tool, change.trust):
            continue
        if old := valid_publication(tx, tool, before):
            signature = (signatures[tool.id],) if tool.id in signatures else ()
            new = replace(seal(peek(old, Publication)), signatures=signature)
            try:
                unseal(new, Publication, [change.added.public])
            except Untrusted:
                raise Conflict(
                    f"The new key has not signed {tool.id} as it is published now. Rotate again."
                ) from None
            change_tool(tx, tool.id, publication=msgspec.json.encode(new))
            change.signed_again.append(tool.id)
    change.publish_again = [tool.id for tool in disable_unsigned(tx, change.trust) if not tool.archived]
