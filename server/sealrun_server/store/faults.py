"""Why the database cannot serve, in words that anyone may read. The driver's own words go only to the log."""

from enum import StrEnum

from sqlalchemy.exc import DBAPIError, OperationalError

from sealrun_server.store.engine import MaybeCommitted, Unavailable

_POSTGRES_READ_ONLY = "25006"


class Fault(StrEnum):
    FULL = "The database's disk is full."
    LOCKED = "Another process is holding the database's write lock."
    BLOCKED = "PostgreSQL is waiting for a locked table or for a synchronous standby."
    READ_ONLY = "The database is read-only, and the server has found none that takes writes."
    NOT_SAVING = "The database is taking too long to save a change."
    HUNG = "A transaction has hung in the database."
    SILENT = "The database does not answer."
    BROKEN = "The database is unavailable."


class NotDone(Unavailable):
    """Nothing was changed."""

    def __init__(self, fault: Fault, *, is_cut_off: bool = False) -> None:
        super().__init__(f"{fault} Try again shortly. An admin will find more in the server's log.")
        self.fault = fault
        # The connection was lost or refused, which no statement is to blame for.
        self.is_cut_off = is_cut_off


class Unsettled(MaybeCommitted):
    def __init__(self, fault: Fault) -> None:
        super().__init__(
            f"{fault} The server lost its database while saving this, so it may or may not have been done. "
            "Check before you try again."
        )
        self.fault = fault


_BY_CODE = {
    "SQLITE_FULL": Fault.FULL,
    "SQLITE_BUSY": Fault.LOCKED,
    "SQLITE_READONLY": Fault.READ_ONLY,
    "53100": Fault.FULL,
    "55P03": Fault.BLOCKED,
    _POSTGRES_READ_ONLY: Fault.READ_ONLY,
}


def fault_behind(error: Exception, *, writes: bool) -> Fault | None:
    """None where the statement is to blame, and not the database."""
    if not isinstance(error, DBAPIError):
        return None
    code = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "sqlite_errorname", "")
    if code == _POSTGRES_READ_ONLY and writes:
        return Fault.READ_ONLY
    if not (isinstance(error, OperationalError) or error.connection_invalidated):
        return None
    # libpq gives no code for a node that it passes over.
    if "session is read-only" in str(error.orig):
        return Fault.READ_ONLY
    return _BY_CODE.get(code, Fault.BROKEN)
