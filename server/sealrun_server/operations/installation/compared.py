"""Rows in the form in which a restore compares and remembers them."""

import hashlib
from typing import Any

import msgspec
from sqlalchemy import Table, select
from sqlalchemy.exc import DataError, IntegrityError

from sealrun_server.connectors.register import Connector, TokenProvider, unsealed
from sealrun_server.store import tables
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import Untrusted

Row = dict[str, Any]

# What rows that make no sense raise.
DAMAGE = (IntegrityError, DataError, ValueError, TypeError, msgspec.DecodeError, Untrusted)
# What each sealed record is, and its lists of the addresses that it may reach.
ADDRESSES: dict[Table, tuple[type[Any], tuple[str, ...]]] = {
    tables.connectors: (Connector, ("allowed_hosts", "internal_hosts")),
    tables.token_providers: (TokenProvider, ("urls", "internal_hosts")),
}
_SECRETS = ("sealed", "sealed_hash")
# These grant nothing, and are most of a large fleet's data.
_BULKY = ("facts", "search_text", "instances", "public_key")


def key_of(table: Table, row: Row) -> str:
    return "/".join(str(row[column.name]) for column in table.primary_key)


def compared_rows(tx: Transaction, table: Table) -> dict[str, Row]:
    rows = (row._asdict() for row in tx.all(select(table).order_by(*table.primary_key)))
    return {key_of(table, row): compared(tx, table, row) for row in rows}


def compared(tx: Transaction, table: Table, row: Row) -> Row:
    """A fingerprint stands for a secret, so that one which was removed is not kept."""
    values = {name: value for name, value in row.items() if name not in (*_SECRETS, *_BULKY)}
    for name in row.keys() & _SECRETS:
        values["fingerprint"] = hashlib.sha256(row[name]).hexdigest()
    if table in ADDRESSES:
        model, lists = ADDRESSES[table]
        record = unsealed(tx, model, row["name"], row["sealed"])
        values |= {"id": record.id} | {name: list(getattr(record, name)) for name in lists}
    return values
