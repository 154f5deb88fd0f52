"""Reviewing revisions for a decision about their acceptance. A flow answers for every tool that it can reach."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from sealrun_server.access.principal import PersonRole
from sealrun_server.catalog import acceptance
from sealrun_server.catalog.contents import load_revision
from sealrun_server.catalog.flows.pinning import pinned
from sealrun_server.catalog.review.examine import examine
from sealrun_server.catalog.review.report import Review
from sealrun_server.store.database import Database
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.tool import Flow, Revision, Risk


async def reviews_of(database: Database, revisions: Sequence[Revision]) -> list[Review]:
    """Parsers may start a process, so they run outside any transaction."""

    def reach(tx: Transaction) -> list[list[Revision]]:
        return [_tools_of_reading_flow(tx, each) for each in revisions]

    def review(reached: list[list[Revision]]) -> list[Review]:
        return [_with_steps(own, steps) for own, steps in zip(examine(revisions), reached, strict=True)]

    return await asyncio.to_thread(review, await database.read(reach))


def unread_authors(tx: Transaction, tool: Record, number: int) -> list[Record]:
    """Those whose work in this revision an admin must read before publishing it."""
    authors = acceptance.authors_of(tx, tool, number)
    return [each for each in authors if each.disabled or PersonRole.ADMIN not in each.roles]


def _tools_of_reading_flow(tx: Transaction, revision: Revision) -> list[Revision]:
    """Any other flow of a builder's awaits acceptance whatever it calls."""
    now = pinned(tx, revision)
    pins = now.body.pins if isinstance(now.body, Flow) and now.risk is Risk.READ_ONLY else None
    return [load_revision(tx, digest) for digest in pins.tools.values()] if pins else []


def _with_steps(own: Review, steps: list[Revision]) -> Review:
    for step, review in zip(steps, examine(steps), strict=True):
        # A script that was not wholly understood may contact one too, if it takes anything to send.
        is_doubtful = review.concerns or review.unchecked
        if step.parameters and (is_doubtful or any(each.kind == "network" for each in review.touches)):
            return replace(
                own, needs_trust=f"{step.id} may contact a host, and so send away what it is given"
            )
    return own
