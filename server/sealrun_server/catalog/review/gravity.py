"""How to describe what is not known to read. This only shapes suggestions, and lets nothing pass."""

import re

from sealrun_server.catalog.review.report import Kind
from sealrun_shared.tool import Risk

_OF_SYSTEM = re.compile(
    r"(?i)(?<![\w/])/(etc|usr|var/l\w+|library|sys|proc|opt)/|c:\\(windows|program)|hklm|hkey_local_machine"
)
_REGISTRY = re.compile(r"(?i)hk(lm|cu|cr|u):|registry::")
_CHANGE = "(set|new|add|remove|clear|start|stop|restart|enable|disable|rename|reset|(un)?(install|register))"
# The names of commands and methods, what they touch, their risk, and whether they need an administrator.
_GRAVITY: list[tuple[str, Kind, Risk, bool]] = [
    (
        r"reboot|shutdown|halt|poweroff|(user|group)(add|del|mod)|(add|del)user|(g|ch)?passwd|dscl|dseditgroup"
        r"|sysadminctl|mkfs\S*|mkswap|format(-volume)?|diskpart|s?fdisk|parted|wipefs|diskutil|(lv|vg|pv)remove"
        r"|vssadmin|bcdedit|manage-bde|fdesetup|csrutil|spctl"
        rf"|{_CHANGE}-(computer|disk|partition|local(user|group)\w*|ad[ugca]\w+|bitlocker\w*)",
        "system",
        Risk.HIGH,
        True,
    ),
    (
        rf"systemctl|service|launchctl|sc|net|schtasks|docker|iisreset|{_CHANGE}-(service|scheduledtask)",
        "service",
        Risk.MEDIUM,
        True,
    ),
    (
        r"apt(-get)?|dnf|yum|zypper|apk|pacman|dpkg|rpm|snap|choco|winget|msiexec|installer|softwareupdate|dism"
        r"|sfc|chkdsk|u?mount|modprobe|sysctl|ip(6?tables)?|nft|ufw|firewall-cmd|pfctl|netsh|pmset|powercfg"
        rf"|(network|system)setup|{_CHANGE}-(net|windows|appx|mp|smb|printer)\w*",
        "system",
        Risk.MEDIUM,
        True,
    ),
    (r"p?kill(all)?|taskkill|stop-process", "system", Risk.MEDIUM, False),
    (r"ipconfig|dscacheutil|resolvectl|w32tm|gpupdate|clear-\w+cache", "system", Risk.LOW, True),
    (rf"reg|setx|{_CHANGE}-itemproperty", "registry", Risk.MEDIUM, False),
    (r"rm(dir|tree)?|del(ete)?|erase|rd|unlink|shred|remove(-item)?", "delete", Risk.MEDIUM, False),
    (
        r">|tee|touch|mkdir|cp|mv|ln|ch(mod|own|grp)|defaults|(new|copy|move|rename)-item|(set|add)-content"
        r"|out-file|export-\w+|write(all|_)\w+|open",
        "write",
        Risk.LOW,
        False,
    ),
]


def gravity_of(name: str, what: str) -> tuple[Kind, Risk, bool]:
    """What it touches, its likely risk, and whether it needs an administrator."""
    of_system = bool(_OF_SYSTEM.search(what.partition(" ")[2]))
    if name and _REGISTRY.search(what):
        return "registry", Risk.MEDIUM, of_system
    for names, kind, risk, needs_administrator in _GRAVITY:
        if re.fullmatch(names, name[:100].lower()):
            return kind, risk, needs_administrator or of_system
    return "command", Risk.MEDIUM, False
