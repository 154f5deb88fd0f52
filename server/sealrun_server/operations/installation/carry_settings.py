"""Keeping an installation's present settings, which also give access: role mappings, proxies, the metrics token."""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from sealrun_server.home.folder import Folder, write_private


def carry_settings(folder: Folder, staged: Folder) -> list[str]:
    """Puts them in place of the backup's, and gives a warning if the two differ."""
    if not (_is_same(folder, staged, "trust.json") or _is_same(folder, staged, "keys/secret.key")):
        return []
    # Devices pin it, and it is made for the host that the settings name.
    authority = [folder.authority, folder.keys / "ca.key"]
    for path in authority if all(map(Path.exists, authority)) else []:
        write_private(staged.path / path.relative_to(folder.path), path.read_bytes())
    if not folder.settings.exists():
        return []
    old, new = _values(staged), _values(folder)
    write_private(staged.settings, folder.settings.read_bytes())
    changed = sorted(name for name in {*old, *new} - {"database_url"} if old.get(name) != new.get(name))
    kept = f"These settings have changed since the backup, and stay as they are now: {', '.join(changed)}."
    return [kept] if changed else []


def _is_same(folder: Folder, staged: Folder, name: str) -> bool:
    with suppress(FileNotFoundError):
        return (folder.path / name).read_bytes() == (staged.path / name).read_bytes()
    return False


def _values(folder: Folder) -> dict[str, Any]:
    """Damaged settings are reported when they are loaded."""
    with suppress(OSError, ValueError):
        return tomllib.loads(folder.settings.read_text(encoding="utf-8-sig"))
    return {}
