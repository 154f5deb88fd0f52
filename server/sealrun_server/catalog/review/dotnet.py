"""Which .NET types and methods are known to read."""

import re

from sealrun_server.catalog.review.tables import POWERSHELL_NAMES, read_table

_TYPES = {
    name: set(members.lower().split())
    for names, members, _ in read_table("dotnet.txt")
    for name in map(str.lower, names)
}

TEXT_METHODS = POWERSHELL_NAMES["text-methods"]
METHODS = TEXT_METHODS | POWERSHELL_NAMES["methods"]
# These contact the host that they are given, and send it nothing.
CONTACTING_METHODS = ("send", "sendpingasync", "connect", "beginconnect", "connectasync")
QUEUE_METHODS = POWERSHELL_NAMES["queue-methods"]
LIST_METHODS = POWERSHELL_NAMES["list-methods"]
OWN_METHODS = POWERSHELL_NAMES["own-methods"]
# Objects of these types live only in memory.
OWN_TYPE = re.compile(
    r"ordered|hashtable|(management\.automation\.)?ps(custom)?object|object|array|.*\[\]|collections\..*"
    r"|text\.stringbuilder|diagnostics\.stopwatch|xml(\.xmldocument)?|io\.(stream|string)reader"
    r"|adsisearcher|directoryservices\.directorysearcher|net\.networkinformation\.ping"
    r"|net\.sockets\.tcpclient"
)
# These make a new object. A cast to any other type may hand back the object that it was given.
COPYING_CAST = re.compile(r"xml|adsisearcher|string\[\]|int\[\]|byte\[\]")
COM_OBJECTS = (
    "microsoft.update.session",
    "microsoft.update.autoupdate",
    "microsoft.update.systeminfo",
    "microsoft.update.searcher",
    "microsoft.update.servicemanager",
    "hnetcfg.fwpolicy2",
    "hnetcfg.fwmgr",
    "schedule.service",
    "scripting.filesystemobject",
    "shell.application",
)
ATTRIBUTE = re.compile(
    r"(management\.automation\.)?(cmdletbinding|parameter|alias|outputtype|validate\w+|allow\w+|flags"
    r"|supportswildcards|credential)(attribute)?|diagnostics\.codeanalysis\.suppressmessage(attribute)?"
)


def is_known_type(name: str, member: str = "new") -> bool:
    """`name` is in lower case without "System.", and may be an array or generic type."""
    outer, *arguments = re.findall(r"[^\[\],]+", name) or [""]
    members = _TYPES.get(re.sub(r"`\d$", "", outer), ())
    is_known = "*" in members or member in members or (member == "new" and outer.endswith("exception"))
    return is_known and all("*" in _TYPES.get(each, ()) for each in arguments)
