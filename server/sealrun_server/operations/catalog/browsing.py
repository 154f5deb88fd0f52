"""The catalog as people look through it: searched, filtered, counted and paged."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import func, or_, select

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.catalog import drafts
from sealrun_server.catalog import tools as catalog
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.flows.pinning import closed_to_ai
from sealrun_server.catalog.rotation import unsigned_tools
from sealrun_server.catalog.trust_chain import current_trust
from sealrun_server.operations.base import Name, operation
from sealrun_server.operations.catalog.tools import ToolSummary, may_open_to_ai, summaries
from sealrun_server.runs.policy import Policy
from sealrun_server.runs.sight import Sight
from sealrun_server.store.tables import tools
from sealrun_server.store.transaction import Transaction
from sealrun_shared.tool import Platform, Revision, Risk
from sealrun_shared.trust import KeyRole

PAGE = 50
REVIEW_PAGE = 200
State = Literal["draft", "published", "changed", "disabled", "archived"]
FACETS: dict[str, tuple[str, ...]] = {
    "platform": tuple(Platform),
    "kind": ("builtin", "custom", "flow", "http", "mcp", "server"),
    "risk": (*Risk, "unset"),
    "state": ("draft", "published", "changed", "disabled", "archived"),
    "approval": tuple(Policy),
    "ai": ("on", "off"),
}
_UNPUBLISHED = ~tools.c.archived & or_(tools.c.published.is_(None), tools.c.published != tools.c.latest)


class Paging(BaseModel):
    page: int = Field(1, ge=1)


class Filters(Paging):
    """Values of one facet widen the list, and different facets narrow it."""

    q: Name = ""
    platform: list[str] = []
    kind: list[str] = []
    risk: list[str] = []
    state: list[str] = []
    approval: list[str] = []
    ai: list[str] = []


@dataclass(frozen=True)
class Listed:
    tool: ToolSummary
    state: State
    # Why this person cannot move the AI access switch.
    obstacle: str | None


@dataclass(frozen=True)
class Listing:
    rows: list[Listed]
    matches: int
    page: int
    pages: int
    # For each facet, how many tools each value has under the search and the other facets.
    counts: dict[str, Counter[str]]
    total: int
    unpublished: int
    awaiting_acceptance: int


@dataclass(frozen=True)
class Unpublished:
    revision: Revision
    latest: int
    published: int | None
    ai_access: bool


@dataclass(frozen=True)
class ReviewQueue:
    rows: list[Unpublished]
    total: int
    page: int
    pages: int
    can_sign: bool


@operation(Permission.VIEW)
def browse(tx: Transaction, principal: Principal, filters: Filters) -> Listing:
    chosen = {facet: set(getattr(filters, facet)) or None for facet in FACETS}
    # Archived tools are counted, but shown only when asked for.
    chosen["state"] = chosen["state"] or set(FACETS["state"]) - {"archived"}
    counts: dict[str, Counter[str]] = {facet: Counter() for facet in FACETS}
    sight = Sight(tx, principal)
    everything, matching = summaries(tx, sight, archived=True), []
    for tool in _search(tx, everything, filters.q):
        values = _facet_values(tool)
        missed = [facet for facet, wanted in chosen.items() if wanted and values[facet] not in wanted]
        if not missed:
            matching.append(tool)
        if len(missed) <= 1:
            for facet in missed or FACETS:
                counts[facet][values[facet]] += 1
    unpublished = len(_waiting_ids(tx)) if sight.sees_all else 0
    page, pages = _page(filters.page, len(matching), PAGE)
    shown = matching[(page - 1) * PAGE : page * PAGE]
    rows = [Listed(tool, _state(tool), _obstacle(tx, principal, tool)) for tool in shown]
    awaiting = sum(tool.awaits_acceptance and not tool.archived for tool in everything)
    return Listing(rows, len(matching), page, pages, counts, len(everything), unpublished, awaiting)


@operation(Permission.BUILD)
def review_queue(tx: Transaction, _: Principal, paging: Paging) -> ReviewQueue:
    ids = _waiting_ids(tx)
    total = len(ids)
    page, pages = _page(paging.page, total, REVIEW_PAGE)
    waiting = select(*tools.c["latest_digest", "latest", "published", "ai_access"]).order_by(tools.c.id)
    found = tx.all(waiting.where(tools.c.id.in_(ids[(page - 1) * REVIEW_PAGE : page * REVIEW_PAGE])))
    rows = [Unpublished(outline(tx, digest), *rest) for digest, *rest in found]
    can_sign = tx.home.held_key(KeyRole.PUBLISHER, current_trust(tx)) is not None
    return ReviewQueue(rows, total, page, pages, can_sign)


def _waiting_ids(tx: Transaction) -> list[str]:
    """The tools whose latest revision is not the published one, or whose key was withdrawn."""
    return sorted({row.id for row in tx.all(select(tools.c.id).where(_UNPUBLISHED))} | unsigned_tools(tx))


def _page(wanted: int, count: int, size: int) -> tuple[int, int]:
    pages = max(1, -(-count // size))
    return min(wanted, pages), pages


def _search(tx: Transaction, listed: list[ToolSummary], query: str) -> list[ToolSummary]:
    """Those that have every word, or part of a word, somewhere in what describes them."""
    if not (words := query.casefold().split()):
        return listed
    digests = select(tools.c.id, func.coalesce(tools.c.published_digest, tools.c.latest_digest))
    guidance = {tool_id: outline(tx, digest).guidance for tool_id, digest in tx.all(digests)}

    def matches(tool: ToolSummary) -> bool:
        said = guidance[tool.id]
        text = " ".join((tool.id, tool.owner, said.title, said.summary, said.when_to_use, *said.tags))
        return all(map(text.casefold().__contains__, words))

    return list(filter(matches, listed))


def _facet_values(tool: ToolSummary) -> dict[str, str]:
    return {
        "platform": tool.platform or "",
        "kind": "builtin" if drafts.is_builtin(tool.id) else "custom" if tool.platform else tool.kind,
        "risk": tool.risk or "unset",
        "state": _state(tool),
        "approval": tool.approval,
        "ai": "on" if tool.ai_access else "off",
    }


def _state(tool: ToolSummary) -> State:
    if tool.archived:
        return "archived"
    if not tool.published:
        return "draft"
    if not tool.enabled:
        return "disabled"
    return "published" if tool.published == tool.latest else "changed"


def _obstacle(tx: Transaction, principal: Principal, tool: ToolSummary) -> str | None:
    if not principal.may(Permission.BUILD):
        return "Needs a builder or an admin"
    if tool.ai_access:
        return None
    if tool.archived:
        return "Unarchive it first"
    if not tool.published:
        return "Publish it first"
    stored = catalog.find_tool(tx, tool.id)
    if closed := closed_to_ai(outline(tx, stored.published_digest)):
        return f"For people only: {closed}"
    if not may_open_to_ai(tx, principal, stored):
        return f"Needs an admin: it is not a {'read-only user tool' if tool.platform else 'device script'}"
    return None
