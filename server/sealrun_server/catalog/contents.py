"""Revision bytes, stored once under their digest."""

import threading

import msgspec
from sqlalchemy import bindparam, insert, select

from sealrun_server.store.tables import contents
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import Untrusted
from sealrun_shared.shebang import shebang_line
from sealrun_shared.tool import Revision, Script, decode_revision, digest_of, encode_revision

_CONTENT = select(contents.c.content).where(contents.c.digest == bindparam("digest"))
_OUTLINES_KEPT = 10_000
# A digest names its content for ever, so these never go stale.
_outlines: dict[str, Revision] = {}
_outlines_lock = threading.Lock()


def store_content(tx: Transaction, revision: Revision) -> str:
    content = encode_revision(revision)
    digest = digest_of(content)
    if tx.first(select(contents.c.digest).where(contents.c.digest == digest)) is None:
        tx.execute(insert(contents), digest=digest, content=content)
    return digest


def load_content(tx: Transaction, digest: str) -> bytes:
    content: bytes | None = tx.scalar(_CONTENT, digest=digest)
    if content is None or digest_of(content) != digest:
        raise Untrusted("A tool's revision was changed inside the database. Restore it from a backup.")
    return content


def load_revision(tx: Transaction, digest: str) -> Revision:
    return decode_revision(load_content(tx, digest))


def outline(tx: Transaction, digest: str) -> Revision:
    """The revision with only its #! line for a source, and no lock, cached: all that lists and checks need."""
    if (known := _outlines.get(digest)) is not None:
        return known
    revision = load_revision(tx, digest)
    if isinstance(revision.body, Script):
        revision = msgspec.structs.replace(
            revision,
            body=msgspec.structs.replace(revision.body, source=shebang_line(revision.body.source), lock=""),
        )
    with _outlines_lock:
        if len(_outlines) >= _OUTLINES_KEPT:
            del _outlines[next(iter(_outlines))]
        _outlines[digest] = revision
    return revision
