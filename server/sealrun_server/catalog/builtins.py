"""The built-in library: ordinary tool folders in this package, as library/SUFFIX/PLATFORM or library/SUFFIX/server."""

import functools
import hashlib
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from sealrun_server.catalog.definition import parse_definition
from sealrun_server.catalog.folder import read_folder
from sealrun_shared.envelope import Envelope, seal
from sealrun_shared.keys import SigningKey
from sealrun_shared.tool import Platform, Revision, digest_of, encode_revision
from sealrun_shared.trust import Publication

LIBRARY = Path(__file__).with_name("library")


def read_library(platforms: Collection[Platform] = tuple(Platform)) -> list[Revision]:
    """The tools that run in the server are there whatever the platforms."""
    folders = sorted(folder for place in (*platforms, "server") for folder in LIBRARY.glob(f"*/{place}"))
    return [_read_tool(folder) for folder in folders]


@functools.cache
def _read_tool(folder: Path) -> Revision:
    """Once, since any member can list the library and reading all of it takes a second."""
    return parse_definition(read_folder(folder), namespace="builtin")


def library_edition() -> str:
    """Changes with any of its files, and is far quicker than reading the tools."""
    digest = hashlib.sha256()
    for file in sorted(LIBRARY.glob("*/*/*")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def sign_library(
    library: Iterable[Revision], key: SigningKey, stamps: Mapping[str, int] | None = None
) -> dict[str, Envelope]:
    """For a server that holds no publisher key. A tool that is not among the stamps is dated now."""
    now, stamps = time.time_ns() // 1_000_000, stamps or {}
    return {
        revision.id: seal(
            Publication(revision.id, digest_of(encode_revision(revision)), stamps.get(revision.id, now)), key
        )
        for revision in library
    }
