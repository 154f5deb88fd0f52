"""Points each bundled OpenSSL at a folder that only administrators can write to.

OpenSSL loads settings, certificates and code from folders that were written into it when it was built, such as
a build account's home or Homebrew's. Variables would not reach Python tools, which start with a clean
environment, so the binaries themselves are changed.
"""

import hashlib
import re
import struct
from pathlib import Path

from sealrun_shared.errors import SealrunError

_FOLDERS = re.compile(rb'(?:OPENSSLDIR|ENGINESDIR|MODULESDIR): "([^"\0]+)"')
_BINARIES = ("*.so", "*.so.*", "*.dylib", "*.dll", "*.pyd")

_UNIVERSAL, _MACH_O = b"\xca\xfe\xba\xbe", b"\xcf\xfa\xed\xfe"
_LC_CODE_SIGNATURE, _CODE_DIRECTORY, _AD_HOC = 0x1D, 0xFADE0C02, 0x2
_HASHES = {1: "sha1", 2: "sha256"}


def confine(runtime: Path, closed: str) -> None:
    """`closed` is a folder on the device, with its final separator. Folders that are in it already stay."""
    for path in (path for pattern in _BINARIES for path in runtime.rglob(pattern) if not path.is_symlink()):
        changed = original = path.read_bytes()
        for folder in sorted(set(_FOLDERS.findall(original)), key=len, reverse=True):
            if not folder.startswith(closed.encode()):
                if len(folder) < len(closed):
                    raise SealrunError(f"{path.name} reads {folder.decode()}, which is too short to replace.")
                # Of the same length, so that nothing in the file moves.
                changed = changed.replace(folder, closed.encode().ljust(len(folder), closed[-1].encode()))
        if changed != original:
            path.write_bytes(signed_again(changed))


def signed_again(binary: bytes) -> bytes:
    """Apple silicon loads only signed code. An ad hoc signature is no more than a hash of each page."""
    result = bytearray(binary)
    if binary.startswith(_UNIVERSAL):
        for index in range(struct.unpack_from(">I", binary, 4)[0]):
            start, size = struct.unpack_from(">II", binary, 16 + 20 * index)
            result[start : start + size] = signed_again(binary[start : start + size])
    elif binary.startswith(_MACH_O):
        for at in _code_directories(binary):
            flags, hashes, _, _, pages, limit = struct.unpack_from(">6I", binary, at + 12)
            size, kind, _, page_bits = struct.unpack_from("4B", binary, at + 36)
            if not flags & _AD_HOC:
                raise SealrunError(
                    "A library with OpenSSL in it has its maker's signature, and cannot be changed."
                )
            for page in range(pages):
                code = binary[page << page_bits : min((page + 1) << page_bits, limit)]
                slot = at + hashes + page * size
                result[slot : slot + size] = hashlib.new(_HASHES[kind], code).digest()
    return bytes(result)


def _code_directories(binary: bytes) -> list[int]:
    """Their offsets. Code for Intel may have none."""
    command = 32
    for _ in range(struct.unpack_from("<I", binary, 16)[0]):
        kind, size, signature = struct.unpack_from("<III", binary, command)
        if kind == _LC_CODE_SIGNATURE:
            count = struct.unpack_from(">I", binary, signature + 8)[0]
            offsets = struct.unpack_from(f">{2 * count}I", binary, signature + 12)[1::2]
            blobs = [signature + offset for offset in offsets]
            return [at for at in blobs if struct.unpack_from(">I", binary, at)[0] == _CODE_DIRECTORY]
        command += size
    return []
