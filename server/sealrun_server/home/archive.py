"""The backup file: a header line, then numbered AES-GCM pieces that hold some small files and a database.

The header is authenticated with every piece, and only the last piece is empty. So a file that was
changed, reordered, cut short or added to does not open.
"""

import hashlib
import itertools
import os
import re
import unicodedata
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from sealrun_server.home.folder import Folder, replacing, sync_folder
from sealrun_server.home.scratch import scratch_folder
from sealrun_server.home.vault import Vault
from sealrun_shared import limits
from sealrun_shared.errors import Invalid, NotFound, TooLarge
from sealrun_shared.text import quoted

_MAGIC = b"sealrun backup 1\n"
_HEADER_BYTES = 1024
_LARGEST_PIECE = 16 * limits.MIB
_TAG_BYTES = 16
_PART = r"[\w-][\w .@+-]{0,200}"
_FILE_NAME = re.compile(rf"{_PART}|keys(?:/{_PART}){{1,8}}")


class Header(msgspec.Struct, frozen=True):
    created_at: Annotated[int, msgspec.Meta(ge=0, lt=2**43)]
    # With keys, the file's key comes from a passphrase. Without, it comes from the server's secret.
    has_keys: bool
    salt: bytes = msgspec.field(default_factory=lambda: os.urandom(32))


def passphrase_key(header: Header, passphrase: str) -> bytes:
    # The costs belong to the format, so a file cannot ask for more.
    typed = unicodedata.normalize("NFKC", passphrase).encode(errors="surrogatepass")
    return hashlib.scrypt(typed, salt=header.salt, n=2**17, r=8, p=1, maxmem=256 * limits.MIB, dklen=32)


def server_key(header: Header, folder: Folder) -> bytes:
    try:
        vault = Vault(bytes.fromhex((folder.keys / "secret.key").read_text()))
    except (FileNotFoundError, ValueError):
        raise NotFound(
            f"This backup holds no keys. Put the original keys folder and settings.toml in {folder.path} first."
        ) from None
    return bytes.fromhex(vault.mac("backup", header.salt))


def write_archive(path: Path, header: Header, key: bytes, files: dict[str, bytes], database: Path) -> None:
    _check_names(files)
    line, cipher, listing = msgspec.json.encode(header) + b"\n", AESGCM(key), msgspec.json.encode(files)
    if len(listing) > _LARGEST_PIECE:
        raise TooLarge("The keys folder is too large to back up. Move whatever is not a key out of it.")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # No server tidies the folder of backups, so what a kill leaves there must be known to the next backup.
    with scratch_folder(path.parent) as scratch:
        with replacing(scratch / "backup") as new, new.open("wb") as file, database.open("rb") as source:
            file.write(_MAGIC + line)
            pieces = itertools.chain([listing], iter(partial(source.read, limits.MIB), b""), [b""])
            for number, piece in enumerate(pieces):
                file.write(len(piece).to_bytes(4) + cipher.encrypt(number.to_bytes(12), piece, line))
        (scratch / "backup").replace(path)
        sync_folder(path.parent)


class Archive:
    """A backup being read. Its header is only a claim until `unpack` has returned."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        if file.read(len(_MAGIC)) != _MAGIC:
            raise Invalid(
                "That is not a backup that this Sealrun can read. Give a file from `sealrun backup`."
            )
        self._line = file.readline(_HEADER_BYTES)
        try:
            self.header = msgspec.json.decode(self._line, type=Header)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise damaged("its header cannot be read") from None

    def unpack(self, key: bytes, database: Path) -> dict[str, bytes]:
        """Writes the database to that path, and returns the other files by name."""
        pieces = self._pieces(AESGCM(key))
        try:
            files = msgspec.json.decode(next(pieces, b""), type=dict[str, bytes])
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise damaged("its list of files cannot be read") from None
        _check_names(files)
        with replacing(database) as new, new.open("wb") as file:
            file.writelines(pieces)
        return files

    def _pieces(self, cipher: AESGCM) -> Iterator[bytes]:
        for number in itertools.count():
            size = int.from_bytes(self._file.read(4))
            if size > _LARGEST_PIECE:
                raise damaged("it was changed")
            try:
                piece = cipher.decrypt(number.to_bytes(12), self._file.read(size + _TAG_BYTES), self._line)
            except InvalidTag:
                if number:
                    raise damaged("it was changed or cut short") from None
                cause = (
                    "The passphrase is wrong" if self.header.has_keys else "These are another server's keys"
                )
                raise Invalid(f"{cause}, or the backup is damaged. Nothing was changed.") from None
            # The last piece's size could be raised, since the file ends before any more is read.
            if len(piece) != size:
                raise damaged("it was changed")
            if not piece:
                break
            yield piece
        if self._file.read(1):
            raise damaged("something was added to its end")


def damaged(finding: str) -> Invalid:
    return Invalid(f"The backup is damaged: {finding}. Nothing was changed. Use another copy.")


def _check_names(files: dict[str, bytes]) -> None:
    for name in files:
        if not _FILE_NAME.fullmatch(name):
            raise Invalid(f"A backup cannot hold a file named {quoted(name)}. Nothing was changed.")
