"""Connecting to SQLite or PostgreSQL, and bringing the schema up to date."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from sealrun_server.home.folder import replacing
from sealrun_server.home.vault import Vault
from sealrun_shared.errors import Invalid, SealrunError
from sealrun_shared.text import quoted

READERS = 4
MIGRATIONS = Path(__file__).with_name("migrations")
VERSION_TABLE = "alembic_version"
_DRIVERS = {"sqlite": "sqlite", "postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg"}
WRITER_LOCK = 0x5EA1
# Followed by a replica's id, this names the sessions that the others end once it is dead.
REPLICA_SESSION = "sealrun replica "
_STALLED_WRITER_SECONDS = 30
_POSTGRES_DEFAULTS = {
    # Of several hosts, or several addresses of one, libpq then takes the first that accepts writes.
    "target_session_attrs": "read-write",
    # For each of them.
    "connect_timeout": "3",
    # Without these, a connection that the network dropped in silence would be waited on for hours.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
_SEVERAL_HOSTS = re.compile(r"(postgres[^:]*://(?:[^/]*@)?)([^/?@]*,[^/?@]*)([/?][^@]*)?")


class Unavailable(SealrunError):
    code = "unavailable"


class MaybeCommitted(Unavailable):
    """The connection was lost during the commit."""


def connect(url: str) -> Engine:
    try:
        parsed = _parse(url)
        parsed = parsed.set(drivername=_DRIVERS[parsed.get_backend_name()])
    except (ArgumentError, KeyError, ValueError):
        raise Invalid("Setting 'database_url' must look like postgresql://USER@HOST/DATABASE.") from None
    if parsed.get_backend_name() == "postgresql":
        parsed = parsed.set(query={**_POSTGRES_DEFAULTS, **parsed.query})
    engine = create_engine(
        parsed,
        pool_size=READERS + 3,
        # Values can be anything that a caller sent; keep them out of error messages and logs.
        hide_parameters=True,
        json_serializer=lambda value: msgspec.json.encode(value).decode(),
        json_deserializer=msgspec.json.decode,
        isolation_level="AUTOCOMMIT",
    )
    event.listen(
        engine, "connect", _configure_sqlite if engine.dialect.name == "sqlite" else _configure_postgres
    )
    return engine


@contextmanager
def opened(url: str) -> Iterator[Connection]:
    """One connection, for a command that works on the database without a server."""
    engine = connect(url)
    try:
        with engine.connect() as connection:
            yield connection
    finally:
        engine.dispose()


@contextmanager
def transaction(connection: Connection, *, writes: bool, replica: str | None = None) -> Iterator[None]:
    """Readers get one snapshot. Writers take turns, across processes too, so no change needs a row lock."""
    if connection.dialect.name == "sqlite":
        begin = "BEGIN IMMEDIATE" if writes else "BEGIN"
    elif writes:
        begin = f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = '{_STALLED_WRITER_SECONDS}s'; "
        if replica:
            begin += f"SET LOCAL application_name = '{REPLICA_SESSION}{replica}'; "
        begin += f"SELECT pg_advisory_xact_lock({WRITER_LOCK})"
    else:
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    try:
        try:
            connection.exec_driver_sql(begin)
        except DBAPIError as error:
            # PostgreSQL has restarted since this connection was last used, and nothing was done on it yet.
            if not error.connection_invalidated:
                raise
            connection.rollback()
            connection.exec_driver_sql(begin)
        yield
        connection.commit()
    except BaseException:
        connection.rollback()
        raise


def schema_version(connection: Connection) -> str | None:
    """None for a database that Sealrun has not set up."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()


def migrate(engine: Engine, vault: Vault | None = None) -> None:
    """Bring the schema up to date. A SQLite database is first copied beside itself.

    The vault vouches for rows that gain a keyed digest. Only an empty database can do without.
    """
    try:
        with engine.connect() as connection:
            version = schema_version(connection)
            if version == known_versions()[-1]:
                return
            _refuse_unknown(version)
            if engine.dialect.name == "postgresql":
                with transaction(connection, writes=True):
                    upgrade(connection, vault=vault)
                return
            if version:
                copy_sqlite(connection, Path(f"{engine.url.database}.version-{version}"))
            _migrate_sqlite(connection, vault)
    except OperationalError as error:
        raise Unavailable(f"The database cannot be opened or migrated: {error.orig}") from error


def upgrade(connection: Connection, version: str | None = None, vault: Vault | None = None) -> None:
    """Run the migrations, up to that version or all of them, in the caller's transaction."""
    # Slow to import, and most starts have no use for it.
    from alembic import command
    from alembic.config import Config

    _refuse_unknown(version)
    config = Config(attributes={"connection": connection, "vault": vault})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, version or "head")


def copy_sqlite(connection: Connection, path: Path) -> None:
    """One snapshot, as a private file. Writers carry on meanwhile."""
    with replacing(path) as new:
        connection.exec_driver_sql("VACUUM INTO ?", (str(new),))


def known_versions() -> list[str]:
    """Oldest first. Migration N is in versions/vN_*.py, so that this needs no Alembic."""
    return sorted((path.name[1:].partition("_")[0] for path in MIGRATIONS.glob("versions/v*_*.py")), key=int)


def _parse(url: str) -> URL:
    """libpq lists hosts where one would stand, as in `@a:5432,b:5432/`. SQLAlchemy wants them in the query."""
    if not (found := _SEVERAL_HOSTS.fullmatch(url)):
        return make_url(url)
    nodes = [make_url(f"postgresql://{each}") for each in found[2].split(",")]
    hosts, ports = (node.host or "" for node in nodes), (str(node.port or "") for node in nodes)
    rest = make_url(found[1] + (found[3] or ""))
    return rest.update_query_dict({"host": ",".join(hosts), "port": ",".join(ports)})


def _refuse_unknown(version: str | None) -> None:
    if version and version not in known_versions():
        raise Unavailable(
            f"The database is from a newer Sealrun (schema {quoted(version)}). Upgrade this one."
        )


def _migrate_sqlite(connection: Connection, vault: Vault | None) -> None:
    # SQLite alters a table by copying and dropping it, and the drop would cascade to other tables' rows.
    connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
    try:
        with transaction(connection, writes=True):
            upgrade(connection, vault=vault)
            if broken := connection.exec_driver_sql("PRAGMA foreign_key_check").first():
                raise Unavailable(
                    f"The database was not migrated: rows of {broken[0]} refer to missing {broken[2]}. "
                    "Restore a backup."
                )
    finally:
        connection.exec_driver_sql("PRAGMA foreign_keys=ON")


def _configure_sqlite(connection: Any, _: object) -> None:
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
    # An erased secret must not linger in a free page.
    connection.execute("PRAGMA secure_delete=FAST")


def _configure_postgres(connection: Any, _: object) -> None:
    # A plan is kept while its table grows, and one made for a small table reads all of it. Where no index
    # fits, a scan is still chosen, at a cost so high that it would be compiled first.
    connection.execute("SET enable_seqscan = off; SET jit = off")
