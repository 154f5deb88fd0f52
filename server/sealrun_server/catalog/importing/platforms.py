"""Which platform a script is for."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from sealrun_server.catalog.importing.candidate import Candidate
from sealrun_shared.shebang import shebang_of
from sealrun_shared.tool import Platform, Shell

_IN_A_NAME = {
    Platform.MACOS: {"mac", "macos", "macosx", "osx", "darwin", "jamf"},
    Platform.LINUX: {"linux", "ubuntu", "debian", "rhel", "fedora", "centos"},
}
_IN_CODE = {
    Platform.MACOS: re.compile(
        r"(?<![\w-])(?:launchctl|osascript|sw_vers|networksetup|systemsetup|system_profiler|diskutil|dscl|scutil"
        r"|pmset|softwareupdate|fdesetup|csrutil|spctl|pkgutil|hdiutil|PlistBuddy|plutil|dscacheutil|dseditgroup"
        r"|dsconfigad|tmutil|mdutil|mdfind|ioreg|sysadminctl|jamf|defaults (?:read|write|delete))(?![\w-])"
        r"|/(?:Library|Applications|Volumes|Users)/|\bcom\.apple\."
    ),
    Platform.LINUX: re.compile(
        r"(?<![\w-])(?:systemctl|journalctl|apt-get|apt|dpkg|dnf|yum|rpm|zypper|pacman|lsblk|lscpu|nmcli|ufw"
        r"|iptables|firewall-cmd|useradd|usermod|timedatectl|hostnamectl|loginctl|lsb_release|getent)(?![\w-])"
        r"|/proc/|/sys/|/etc/(?:os-release|systemd)|\bfree (?:-[a-z]\b|\|)"
    ),
}
_NEAREST_FOLDERS = 2
_PLATFORM_FOLDERS = ("macos", "macosx", "osx", "linux")


def evident(candidate: Candidate) -> tuple[Platform, ...]:
    """By its name, else its commands, else its folders. None if it could be either."""
    if named := _named(candidate.path.stem):
        return named
    used = tuple(platform for platform, pattern in _IN_CODE.items() if pattern.search(candidate.code))
    if len(used) == 1 or (used and "darwin" in candidate.code.lower()):
        return used
    return next(filter(None, (_named(folder.name) for folder in _folders(candidate))), ())


def of_powershell(candidate: Candidate, given: Sequence[Platform]) -> Sequence[Platform]:
    """Windows, unless it is made for PowerShell 7 and its folder names another. A doubt is noted.

    Its name and commands tell nothing: a Windows script may well manage Linux machines.
    """
    folders = takewhile(lambda folder: "windows" not in folder.name.lower(), _folders(candidate))
    named = next(filter(None, (_named(folder.name) for folder in folders)), ())
    if named and candidate.shell is Shell.PWSH:
        return named
    if not given and (named or shebang_of(candidate.text)):
        sign = f"its folder names {named[0]}" if named else "it has a #! line, which Windows ignores"
        candidate.attention.append(
            f"It was taken for a Windows script, although {sign}. If it is not, import it with --platform."
        )
    return given or (Platform.WINDOWS,)


def _folders(candidate: Candidate) -> Iterator[Path]:
    """Nearest first. Far above what is imported, a name may be this computer's own, as in /home/ubuntu."""
    root = candidate.root and candidate.root.resolve()
    for depth, folder in enumerate(candidate.path.resolve().parents):
        is_imported = root is not None and folder.is_relative_to(root)
        is_home = folder.parent.name in ("home", "Users")
        if is_imported or (
            not is_home and (depth < _NEAREST_FOLDERS or folder.name.lower() in _PLATFORM_FOLDERS)
        ):
            yield folder


def _named(name: str) -> tuple[Platform, ...]:
    # A MAC address is no sign of a Mac.
    words = set(re.split(r"[^a-z]+", re.sub(r"mac.?addr|(get|show).mac\b", "", name.lower())))
    found = tuple(platform for platform, names in _IN_A_NAME.items() if words & names)
    return found if len(found) == 1 else ()
