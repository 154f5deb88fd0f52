"""What the database records when a device's link opens, refreshes and closes."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, bindparam, case, select, update

from sealrun_server.catalog.contents import load_content
from sealrun_server.catalog.trust_chain import later_than, served, trusts
from sealrun_server.devices import identity, register
from sealrun_server.devices.trust import greeting_columns, report_columns
from sealrun_server.runs.status import Status
from sealrun_server.store.clock import last_alive
from sealrun_server.store.tables import devices, executions
from sealrun_server.store.transaction import Transaction, new_id
from sealrun_shared.errors import Untrusted
from sealrun_shared.messages import Facts, Goodbye, Hello, TrustReport, Welcome
from sealrun_shared.trust_state import TrustState

_AWAITED = select(executions.c.device_id, executions.c.id).where(
    executions.c.device_id.in_(bindparam("ids", expanding=True)),
    executions.c.status.in_([Status.RUNNING, Status.UNKNOWN]),
    executions.c.signed_result.is_(None),
    executions.c.instance.is_not(None),
)
_UPDATE_IF_CURRENT = register.UPDATE.where(devices.c.link == bindparam("current"))
_IDENTITIES = select(*devices.c["id", "name", "public_key", "proof"]).where(
    devices.c.id.in_(bindparam("ids", expanding=True))
)
_ORDERED = select(executions.c.device_id, executions.c.digest).where(
    executions.c.device_id.in_(bindparam("ids", expanding=True)), executions.c.status == Status.RUNNING
)


@dataclass(frozen=True)
class Arrival:
    link: str
    hello: Hello


@dataclass(frozen=True)
class Admitted:
    welcome: Welcome
    # It was sent the newest trust document before, and still does not have it.
    is_stuck: bool


def public_keys(tx: Transaction, device_ids: Sequence[str]) -> list[bytes | None]:
    """None for a device that this server did not enrol."""
    keys = {
        row.id: row.public_key
        for row in tx.all_of(_IDENTITIES, device_ids)
        if row.proof == register.identity_proof(tx, row.id, row.name, row.public_key)
    }
    return [keys.get(device_id) for device_id in device_ids]


def new_link(process: str) -> str:
    """A link's id begins with that of the process that holds it."""
    return f"{process}.{new_id('lnk')}"


def record_arrivals(tx: Transaction, arrivals: Sequence[Arrival]) -> list[Admitted | Goodbye]:
    ids = [arrival.hello.device for arrival in arrivals]
    known, chain = register.devices_by_id(tx, ids), trusts(tx)
    newest, issued = served(chain), {trust.digest for trust in chain}
    awaited: defaultdict[str, list[str]] = defaultdict(list)
    for row in tx.all_of(_AWAITED, ids):
        awaited[row.device_id].append(row.id)
    answers: list[Admitted | Goodbye] = []
    rows = []
    for arrival in arrivals:
        hello = arrival.hello
        if known[hello.device].revoked_at:
            answers.append(Goodbye("This device was revoked. Enrol it again with a new invite."))
            continue
        if known[hello.device].link:
            # Another replica may hold the link that this one replaces.
            tx.wake("device", hello.device)
        link = {"device": hello.device, "link": arrival.link, "link_changed_at": tx.now, "lost_at": None}
        sighting = identity.sighting_columns(tx, known[hello.device], hello)
        trust = greeting_columns(known[hello.device], hello.trust, newest)
        rows.append(link | sighting | trust | register.fact_columns(hello.facts))
        news, is_unknown = later_than(chain, hello.trust_version), hello.trust_digest not in issued
        welcome = Welcome(news, tuple(awaited[hello.device]), newest, wants_documents=is_unknown)
        answers.append(Admitted(welcome, is_stuck=trust["trust_state"] == TrustState.STUCK))
    tx.execute_many(register.UPDATE, rows)
    return answers


def record_facts(tx: Transaction, device_id: str, link: str, facts: Facts) -> None:
    tx.execute(_UPDATE_IF_CURRENT, device=device_id, current=link, **register.fact_columns(facts))


def record_trust(tx: Transaction, reports: Sequence[tuple[str, str, TrustReport]]) -> list[None]:
    """For each device and link. An answer to a document that has been replaced since decides nothing."""
    newest = served(trusts(tx))
    rows = [
        {"device": device_id, "current": link} | report_columns(report.held, newest)
        for device_id, link, report in reports
        if report.served == newest
    ]
    tx.execute_many(_UPDATE_IF_CURRENT, rows)
    return [None] * len(reports)


def record_departures(tx: Transaction, departures: Sequence[tuple[str, str]]) -> list[None]:
    offline = {"link": None, "link_changed_at": tx.now}
    tx.execute_many(_UPDATE_IF_CURRENT, [{"device": d, "current": link} | offline for d, link in departures])
    return [None] * len(departures)


def forget_links(tx: Transaction, *only: ColumnElement[bool]) -> None:
    """The process that held them is gone. A rollout gives them time to return from now, however long ago that was."""
    alive, began = last_alive(tx), devices.c.link_changed_at
    lost_at = case((began.between(alive, tx.now), began), else_=alive)
    linked = update(devices).where(devices.c.link.is_not(None), *only)
    tx.execute(linked.values(link=None, link_changed_at=tx.now, lost_at=lost_at))


def contents_for(tx: Transaction, pulls: Sequence[tuple[str, str]]) -> list[bytes | None]:
    """For each device and digest. A device may pull only what it has been told to run."""
    ordered = {(row.device_id, row.digest) for row in tx.all_of(_ORDERED, [device for device, _ in pulls])}
    contents = {}
    for digest in {digest for _, digest in ordered.intersection(pulls)}:
        with contextlib.suppress(Untrusted):
            contents[digest] = load_content(tx, digest)
    return [contents.get(digest) if (device, digest) in ordered else None for device, digest in pulls]
