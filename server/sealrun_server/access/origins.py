"""What made each credential. A row outlives its credential, so the line from a token to all that it led to holds."""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum

from sqlalchemy import BindParameter, bindparam, delete, exists, insert, select, update

from sealrun_server.store.tables import origins, people
from sealrun_server.store.transaction import Record, Transaction, chunks
from sealrun_server.store.witnessed import witnessed_now
from sealrun_shared.errors import Unauthenticated


class Kind(StrEnum):
    TOKEN = "token"
    LINK = "link"
    SESSION = "session"
    # What `sealrun login` trades for a token.
    CODE = "code"
    PASSWORD = "password"
    PASSKEY = "passkey"
    CLIENT = "client"
    GRANT = "grant"
    # One consent's code and refresh token.
    CONNECTION = "connection"
    INVITE = "invite"


BRIEF = frozenset({Kind.LINK, Kind.SESSION, Kind.CODE})
# The rows of `credentials` that stand for a person. Those that a token leads to end no later than it does.
BEARER = BRIEF | {Kind.TOKEN}
SUSPENDED = (
    "This is suspended, because the sign-on provider no longer confirms the admin who made it. "
    "Ask another admin."
)
# Longer than any run that was asked for with it can wait.
_KEEP_CHILDLESS_MS = 90 * 86_400_000
_IDS: BindParameter[list[str]] = bindparam("ids", expanding=True)
_CHILDREN = select(origins).where(origins.c.made_by.in_(_IDS)).order_by(origins.c.id)


def record(
    tx: Transaction,
    credential_id: str,
    kind: Kind,
    person_id: str | None,
    name: str,
    made_by: str | None,
    ends_by: int | None = None,
) -> None:
    """`made_by` is None for what the server's own machine or the sign-on provider made."""
    check_not_suspended(tx, made_by)
    values = {"id": credential_id, "kind": kind.value, "person_id": person_id, "name": name}
    tx.execute(insert(origins), **values, made_by=made_by, ends_by=ends_by, created_at=tx.now)


def origin_of(tx: Transaction, credential_id: str) -> Record:
    return tx.all(select(origins).filter_by(id=credential_id))[0]


def held_by(tx: Transaction, person_id: str, kinds: Iterable[Kind] = Kind) -> Sequence[Record]:
    """Including those that have ended."""
    theirs = select(origins).filter_by(person_id=person_id).where(origins.c.kind.in_(list(kinds)))
    return tx.all(theirs.order_by(origins.c.id))


def made_for_others(tx: Transaction, person_id: str) -> list[Record]:
    made = tx.all_of(_CHILDREN, [each.id for each in held_by(tx, person_id)])
    return [each for each in made if each.person_id != person_id]


def children(tx: Transaction, parents: Iterable[Record]) -> list[Record]:
    return tx.all_of(_CHILDREN, [each.id for each in parents])


def descend(
    tx: Transaction, first: Iterable[Record], stops_at: Callable[[Record], bool] = lambda _: False
) -> tuple[list[Record], list[Record]]:
    """Those and all that they led to, without passing a row that `stops_at`; and the rows where it stopped."""
    reached: dict[str, Record] = {}
    stopped: dict[str, Record] = {}
    generation = list(first)
    while generation:
        new = [each for each in generation if each.id not in reached and each.id not in stopped]
        for each in new:
            (stopped if stops_at(each) else reached)[each.id] = each
        generation = children(tx, [each for each in new if each.id in reached])
    return list(reached.values()), list(stopped.values())


def makers_of(tx: Transaction, credential_ids: Sequence[str]) -> dict[str, str]:
    """For each that has a recorded maker: whose credential that was."""
    maker = origins.alias()
    found = (
        select(origins.c.id, people.c.name)
        .join(maker, maker.c.id == origins.c.made_by)
        .join(people, people.c.id == maker.c.person_id)
    )
    return {row.id: row.name for row in tx.all_of(found.where(origins.c.id.in_(_IDS)), credential_ids)}


def end_of_token_behind(tx: Transaction, credential_id: str | None) -> int | None:
    """When the API token was to expire that is this credential, or whose link began it. Revoking it lifts nothing."""
    ends_by: int | None = tx.scalar(select(origins.c.ends_by).filter_by(id=credential_id))
    return ends_by


def check_not_suspended(tx: Transaction, credential_id: str | None) -> None:
    if is_suspended(tx, credential_id):
        raise Unauthenticated(SUSPENDED)


def is_suspended(tx: Transaction, credential_id: str | None) -> bool:
    return bool(tx.scalar(select(origins.c.suspended).filter_by(id=credential_id)))


def suspend_made_by(tx: Transaction, person: Record, *, on: bool) -> bool:
    """Suspends or restores what they made for others. Says whether that is a change."""
    if person.made_suspended == on:
        return False
    tx.execute(update(people).filter_by(id=person.id).values(made_suspended=on))
    apply_suspensions(tx)
    return True


def apply_suspensions(tx: Transaction) -> None:
    # From the start, as a credential can descend from two such people.
    tx.execute(update(origins).where(origins.c.suspended).values(suspended=False))
    for doubted in tx.all(select(people.c.id).where(people.c.made_suspended)):
        reached, _ = descend(tx, made_for_others(tx, doubted.id))
        for some in chunks([each.id for each in reached]):
            tx.execute(update(origins).where(origins.c.id.in_(some)).values(suspended=True))


def note_revoked(tx: Transaction, rows: Sequence[Record]) -> None:
    for some in chunks([each.id for each in rows]):
        tx.execute(update(origins).where(origins.c.id.in_(some)).values(revoked_at=tx.now))


def forget_spent(tx: Transaction, person_id: str) -> None:
    """A person's old sessions and links that led to nothing."""
    child = origins.alias()
    cutoff = witnessed_now(tx, _KEEP_CHILDLESS_MS) - _KEEP_CHILDLESS_MS
    spent = origins.c.kind.in_(list(BRIEF)), origins.c.created_at < cutoff
    childless = ~exists().where(child.c.made_by == origins.c.id)
    tx.execute(delete(origins).filter_by(person_id=person_id).where(*spent, childless))
