"""Whether a published revision still needs an admin to accept it. Until one does, its runs ask."""

from msgspec.structs import replace
from sqlalchemy import select

from sealrun_server.catalog.contents import load_revision
from sealrun_server.catalog.review.report import Review
from sealrun_server.store.tables import people, publications, revisions
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.tool import Flow, Revision, Risk, Role

_CONNECTOR_KINDS = ("http.", "mcp.")


def clearance(tx: Transaction, digest: str) -> str:
    """Keyed, so that writing to the database accepts nothing."""
    return tx.home.vault.mac("clearance", digest)


def awaits_acceptance(tx: Transaction, tool: Record) -> bool:
    return bool(tool.published_digest) and tool.clearance != clearance(tx, tool.published_digest)


def awaits_only_review(tx: Transaction, tool: Record) -> bool:
    """Whether an admin published it as read-only under release 0.1.0, whose review let changing scripts pass."""
    return bool(tool.clearance == tx.home.vault.mac("clearance-if-reading", tool.published_digest))


def why_needed(revision: Revision, review: Review) -> str | None:
    """Why a builder's publication of this needs an admin's acceptance, completing "because …"."""
    if declared := why_needed_as_declared(revision):
        return declared
    # A justification lets a concern be published. It does not make the script harmless.
    if review.concerns or review.blockers:
        return "its review has concerns"
    return "part of it could not be reviewed" if review.unchecked else review.needs_trust


def why_needed_as_declared(revision: Revision) -> str | None:
    """The reasons that take no review to find. A flow answers for every tool that it can reach."""
    pins = revision.body.pins if isinstance(revision.body, Flow) else None
    if revision.risk is not Risk.READ_ONLY:
        return "it is not read-only"
    if revision.role is Role.ADMINISTRATOR:
        return "it runs as administrator"
    if any(each.startswith(_CONNECTOR_KINDS) for each in (revision.id, *(pins.tools if pins else ()))):
        return "it calls a connector"
    return None


def makers(tx: Transaction, tool: Record) -> set[str]:
    """The people who wrote or published what no admin has accepted of this tool."""
    since = tool.accepted or 0
    publishers = select(publications.c.publisher_id).where(
        publications.c.tool_id == tool.id, publications.c.revision > since
    )
    return _authors(tx, tool, since, tool.published) | {person_id for (person_id,) in tx.all(publishers)}


def authors_of(tx: Transaction, tool: Record, number: int) -> list[Record]:
    """Those who had a hand in this revision since the last accepted one.

    Not only its author: a sync, an amendment or an edit keeps one person's work under another's name.
    """
    since = tool.accepted if tool.accepted and tool.accepted <= number else 0
    authors = select(people).where(people.c.id.in_(_authors(tx, tool, since, number)))
    found = tx.all(authors.order_by(people.c.name_key))
    is_as_accepted = found and since and _as_written(tx, tool, since) == _as_written(tx, tool, number)
    return [] if is_as_accepted else list(found)


def _authors(tx: Transaction, tool: Record, after: int, last: int) -> set[str]:
    between = revisions.c.tool_id == tool.id, revisions.c.number > after, revisions.c.number <= last
    rows = tx.all(select(*revisions.c["author_id", "copied_author_ids"]).where(*between))
    return {each for row in rows for each in (row.author_id, *(row.copied_author_ids or ()))}


def _as_written(tx: Transaction, tool: Record, number: int) -> Revision:
    """Without what pinning a flow adds, which is nobody's work."""
    digest = tx.scalar(select(revisions.c.digest).filter_by(tool_id=tool.id, number=number))
    revision = load_revision(tx, digest)
    if isinstance(revision.body, Flow):
        return replace(revision, body=replace(revision.body, pins=None), risk=None)
    return revision


def runs_the_same(old: Revision, new: Revision) -> bool:
    """Whether the two differ only in the words that describe them."""

    def executable(revision: Revision) -> object:
        return revision.body, [replace(each, description="") for each in revision.parameters]

    return executable(old) == executable(new)
