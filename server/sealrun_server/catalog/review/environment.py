"""Which settings of the environment leave known commands as they are."""

import re

from sealrun_server.catalog.review.values import ANY, PLAIN
from sealrun_shared.reserved_names import is_reserved
from sealrun_shared.tool import Shell

# Folders that only an administrator, or the owner of Homebrew, can put programs in.
UNIX_FOLDER = re.compile(
    r"(/usr(/local)?|/opt/(homebrew|local)|/snap|/Library/Apple/usr)?/s?bin|/usr/local/jamf/bin"
    r"|/usr/libexec(/ApplicationFirewall)?|/System/Library/(Private)?Frameworks(/\w+(\.framework)?)+"
    r"|/System/Library/CoreServices/RemoteManagement/ARDAgent\.app/Contents/Support"
)
# Where the installers of products in the tables put their programs.
PRODUCT_FOLDERS = (
    "/Applications/Falcon.app/Contents/Resources",
    "/Applications/Microsoft Defender.app/Contents/Resources/Tools",
    "/Library/CS",
    "/Library/Internet Plug-Ins/JavaAppletPlugin.plugin/Contents/Home/bin",
    "/Library/NessusAgent/run/bin",
    "/opt/CrowdStrike",
)
_HARMLESS = re.compile(
    r"LC_\w+|LANG(UAGE)?|TZ|IFS|COLUMNS|LINES|TERM|NO_COLOR|USER(NAME)?|LOGNAME|HOST(NAME|TYPE)?|OSTYPE|UID"
    r"|SECONDS|OPT(IND|ARG|ERR)|REPLY|GROUPS|TIMEFORMAT|NAME|SOFTWARE|HOMEBREW_NO_\w+|DEBIAN_FRONTEND"
    r"|status|match|reply|PGPASSWORD|MYSQL_PWD"
)


def is_harmless_variable(name: str, *, exported: bool, shell: Shell = Shell.BASH) -> bool:
    """Whether it may be given any value. No program reads a variable that is neither exported nor reserved."""
    if _HARMLESS.fullmatch(name):
        return True
    is_own = not exported or (re.fullmatch(r"[a-z]\w*", name) and not name.startswith("npm_"))
    return bool(is_own) and not is_reserved(name, shell)


def is_system_path(value: str) -> bool:
    return all(UNIX_FOLDER.fullmatch(folder.rstrip("/")) for folder in value.split(":"))


def inherited_value(name: str) -> str:
    """What a reserved variable holds before the script sets it."""
    if name in ("USER", "LOGNAME", "HOSTNAME", "UID", "EUID", "PPID", "RANDOM", "SECONDS", "LINENO"):
        return PLAIN
    return {"HOME": f"/{PLAIN}", "PWD": f"/{ANY}", "PATH": "/usr/bin"}.get(name, ANY)
