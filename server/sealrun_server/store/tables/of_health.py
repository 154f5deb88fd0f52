"""What the health check writes to."""

from sqlalchemy import Column, Integer, LargeBinary, Table

from sealrun_server.store.tables.columns import metadata, required

# One row, whose content means nothing.
health_probes = Table(
    "health_probes",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    required("filler", LargeBinary),
)
