"""The audit log, and the clock that dates it."""

from sqlalchemy import BigInteger, Column, Index, Integer, Table, Text

from sealrun_server.store.tables.columns import Id, Json, metadata, partial_index, required

audit_entries = Table(
    "audit_entries",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    # Needs no index: it grows with the number (see audit/log.py).
    required("at", BigInteger),
    required("action", Id),
    Column("person", Id),
    Column("client", Id),
    Column("tool", Id),
    Column("device", Id),
    Column("run_id", Id),
    # JSON, kept as the exact text that is hashed.
    required("details", Text),
    required("hash", Text),
    Index(None, "action", "number"),
    *(
        partial_index(f"ix_audit_entries_{name}", name, "number", where=f"{name} IS NOT NULL")
        for name in ("person", "client", "tool", "device", "run_id")
    ),
)

# See audit/mentions.py.
audit_mentions = Table(
    "audit_mentions",
    metadata,
    Column("field", Id, primary_key=True),
    Column("name", Id, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)

# Entries of release 0.1.0 that may hold secrets: see runs/old_secrets.py.
unchecked_requests = Table(
    "unchecked_requests", metadata, Column("number", BigInteger, primary_key=True, autoincrement=False)
)

# One row: see store/clock.py and store/witnessed.py.
clock = Table(
    "clock",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    required("reading", BigInteger),
    required("settled", BigInteger),
    required("alive_at", BigInteger),
    # In microseconds.
    required("witnessed", BigInteger),
    required("offsets", Json),
)
