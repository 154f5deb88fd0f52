"""Finding tools, and saving and publishing their revisions."""

from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import bindparam, insert, or_, select, update

from sealrun_server.catalog.acceptance import clearance
from sealrun_server.catalog.contents import load_content, load_revision, store_content
from sealrun_server.catalog.flows.pinning import pinned
from sealrun_server.catalog.schema import mcp_name
from sealrun_server.catalog.trust_chain import current_trust
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import client_policies, publications, revisions, tools
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.envelope import Envelope, seal
from sealrun_shared.errors import Conflict, Forbidden, NotFound, Untrusted, did_you_mean
from sealrun_shared.text import quoted
from sealrun_shared.tool import Platform, Revision
from sealrun_shared.trust import KeyRole, Publication

IS_BUILTIN = or_(*(tools.c.id.startswith(f"{place}.builtin.") for place in (*Platform, "server")))
_BY_ID = select(tools).where(tools.c.id == bindparam("id"))
# A stamp far in the future would block the tool's later publications on every device that saw it.
_STAMP_LEEWAY_MS = 86_400_000


def tool_or_none(tx: Transaction, tool_id: str) -> Record | None:
    return tx.first(_BY_ID, id=name_key(tool_id))


def find_tool(tx: Transaction, tool_id: str) -> Record:
    tool = tool_or_none(tx, tool_id)
    if tool is None:
        raise no_such_tool(tool_id, [row.id for row in tx.all(select(tools.c.id).order_by(tools.c.id))])
    return tool


def no_such_tool(tool_id: str, known: Sequence[str]) -> NotFound:
    if variants := [each for each in known if each.partition(".")[2] == name_key(tool_id)]:
        return NotFound(f"There is no tool {quoted(tool_id)}. Give its whole id: {' or '.join(variants)}.")
    remedy = did_you_mean(tool_id, known) or " `sealrun tool list` shows those that you may see."
    return NotFound(f"There is no tool {quoted(tool_id)}.{remedy}")


def change_tool(tx: Transaction, tool_id: str, **values: Any) -> None:
    tx.execute(update(tools).where(tools.c.id == tool_id).values(values))
    tx.wake("catalog")


def find_revision(tx: Transaction, tool: Record, number: int) -> Record:
    """A revision that this server saved, and not one that was put into its database."""
    row = tx.first(select(revisions).where(revisions.c.tool_id == tool.id, revisions.c.number == number))
    if row is None:
        raise NotFound(f"{tool.id} has no revision {number}. Its revisions are 1 to {tool.latest}.")
    if row.proof != tx.home.vault.mac("revision", number, row.digest):
        raise Untrusted(f"Revision {number} of {tool.id} was changed inside the database. Save it anew.")
    return row


def save_revision(tx: Transaction, revision: Revision, author_id: str, notes: str | None) -> tuple[int, bool]:
    """The latest revision's number, and whether this call made it."""
    digest = store_content(tx, pinned(tx, revision))
    tool = tool_or_none(tx, revision.id)
    if tool and tool.latest_digest == digest:
        return tool.latest, False
    if tool:
        check_not_archived(tool)
    number = tool.latest + 1 if tool else 1
    if tool:
        change_tool(tx, tool.id, latest=number, latest_digest=digest)
    else:
        tx.execute(
            insert(tools),
            id=revision.id,
            mcp_name=mcp_name(revision.id),
            owner_id=author_id,
            latest=number,
            latest_digest=digest,
            created_at=tx.now,
        )
    tx.execute(
        insert(revisions),
        tool_id=revision.id,
        number=number,
        digest=digest,
        proof=tx.home.vault.mac("revision", number, digest),
        author_id=author_id,
        notes=notes,
        created_at=tx.now,
    )
    return number, True


def is_governed(tx: Transaction, tool: Record) -> bool:
    """Whether an admin has restricted this id. Freeing the id and saving under it anew would shed that."""
    for_a_client = select(client_policies).filter_by(tool_id=tool.id)
    return bool(tool.disabled_by_admin or tool.approval or tool.confirmer or tx.first(for_a_client))


def rename_tool(tx: Transaction, tool: Record, new_id: str, *, by_admin: bool) -> None:
    if tool.id.partition(".")[0] != new_id.partition(".")[0]:
        raise Conflict(
            f"The platform or kind of {tool.id} is fixed. Clone it to make a variant for another one."
        )
    if tool.published:
        raise Conflict(f"The id {tool.id} is permanent, now that it was published. Clone it to use another.")
    if not by_admin and is_governed(tx, tool):
        raise Forbidden(f"An admin disabled {tool.id} or gave it a policy, so only an admin can rename it.")
    if tool_or_none(tx, new_id):
        raise Conflict(f"There is already a tool {new_id}. Choose another suffix.")
    change_tool(tx, tool.id, id=new_id, mcp_name=mcp_name(new_id))


def check_not_archived(tool: Record) -> None:
    if tool.archived:
        raise Conflict(f"{tool.id} is archived. Run `sealrun tool unarchive {tool.id}` first.")


def revision_content(tx: Transaction, tool: Record, number: int | None = None) -> Revision:
    """That revision or the latest, under the tool's present id."""
    revision = load_revision(tx, find_revision(tx, tool, number or tool.latest).digest)
    return msgspec.structs.replace(revision, id=tool.id)


def next_stamp(tx: Transaction, tool: Record) -> int:
    return max(tx.now, int(tool.stamp) + 1)


def keeps_ai_access(tool: Record, digest: str) -> bool:
    """Whether publishing that content leaves it open to AI: only if it is what AI clients can run already."""
    return bool(tool.ai_access and tool.enabled and tool.published_digest == digest)


def publish_latest(
    tx: Transaction,
    tool: Record,
    publication: Envelope | None,
    publisher_id: str,
    notes: str | None,
    *,
    by_admin: bool,
    cleared: bool = False,
) -> None:
    """Publish under the server's key, or take a publication that was signed elsewhere.

    It awaits acceptance, unless an admin publishes it or it is `cleared` as needing none.
    """
    digest = find_revision(tx, tool, tool.latest).digest
    trust = current_trust(tx)
    if publication is None:
        key = tx.home.held_key(KeyRole.PUBLISHER, trust)
        if key is None and trust.lists_withdrawn:
            raise Conflict(
                "A publisher key was withdrawn before a restore. Run `sealrun keys recover` first."
            )
        if key is None:
            raise Conflict("This server holds no publisher key. Publish with `--key PATH/publisher.key`.")
        publication = seal(Publication(tool.id, digest, next_stamp(tx, tool)), key)
    # The check that devices will make: better to fail here than on each of them.
    stamp = trust.verify(load_content(tx, digest), publication).stamp or 0
    if not tool.stamp < stamp <= next_stamp(tx, tool) + _STAMP_LEEWAY_MS:
        raise Conflict("The publication's stamp is outdated or far in the future. Sign it again.")
    change_tool(
        tx,
        tool.id,
        published=tool.latest,
        published_digest=digest,
        publication=msgspec.json.encode(publication),
        stamp=stamp,
        enabled=True,
        disabled_by_admin=False,
        ai_access=keeps_ai_access(tool, digest),
        accepted=tool.latest if by_admin else tool.accepted,
        clearance=clearance(tx, digest) if by_admin or cleared else None,
    )
    tx.execute(
        insert(publications),
        tool_id=tool.id,
        stamp=stamp,
        revision=tool.latest,
        publisher_id=publisher_id,
        notes=notes,
        created_at=tx.now,
    )
