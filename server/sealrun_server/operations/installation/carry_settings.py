"""Keeping an installation's present settings, which also give access: role mappings, proxies, the metrics token."""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from sealrun_server.home.folder import Folder, write_private
from sealrun_server.home.home import Home
from sealrun_server.home.tls import authority_for
from sealrun_shared.errors import Invalid


def carry_settings(folder: Folder, staged: Folder) -> list[str]:
    """Puts them in place of the backup's, and gives a warning if the two differ."""
    if not (_is_same_installation(folder, staged) and folder.settings.exists()):
        return []
    old, new = _values(staged), _values(folder)
    write_private(staged.settings, folder.settings.read_bytes())
    changed = sorted(name for name in {*old, *new} - {"database_url"} if old.get(name) != new.get(name))
    kept = f"These settings have changed since the backup, and stay as they are now: {', '.join(changed)}."
    return [kept] if changed else []


def carry_authority(folder: Folder, staged: Home) -> list[str]:
    """Devices pin the present one, so it stays, unless it could not serve the restored settings."""
    names = [each.relative_to(folder.path) for each in (folder.authority, folder.keys / "ca.key")]
    if not _is_same_installation(folder, staged.folder) or not folder.authority.exists():
        return []
    if all(_is_same(folder, staged.folder, name) for name in names):
        return []
    try:
        authority_for(folder, staged.settings.hostname)
    except Invalid:
        return [
            f"The present TLS authority is damaged or cannot vouch for {staged.settings.hostname}, so it was not "
            "kept. Devices that were enrolled under it must be enrolled again, unless the backup has the same."
        ]
    for name in names:
        write_private(staged.folder.path / name, (folder.path / name).read_bytes())
    return []


def _is_same_installation(folder: Folder, staged: Folder) -> bool:
    return _is_same(folder, staged, "trust.json") or _is_same(folder, staged, "keys/secret.key")


def _is_same(folder: Folder, staged: Folder, name: str | Path) -> bool:
    with suppress(FileNotFoundError):
        return (folder.path / name).read_bytes() == (staged.path / name).read_bytes()
    return False


def _values(folder: Folder) -> dict[str, Any]:
    """Damaged settings are reported when they are loaded."""
    with suppress(OSError, ValueError):
        return tomllib.loads(folder.settings.read_text(encoding="utf-8-sig"))
    return {}
