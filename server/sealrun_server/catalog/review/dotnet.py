"""Which .NET types and methods are known to read."""

import re

from sealrun_server.catalog.review.tables import read_table

_TYPES = {
    name: set(members.lower().split())
    for names, members, _ in read_table("dotnet.txt")
    for name in map(str.lower, names)
}

# A method is known only by its name, so no common object may have one of these that changes anything.
TEXT_METHODS = frozenset(
    """
    tostring trim trimstart trimend tolower toupper tolowerinvariant toupperinvariant substring padleft padright
    split getstring readtoend readline toshortdatestring tolongdatestring toshorttimestring tolongtimestring
    totitlecase normalize
    """.split()
)
METHODS = TEXT_METHODS | frozenset(
    """
    contains containskey containsvalue startswith endswith indexof indexofany lastindexof equals compareto
    tochararray toarray getenumerator movenext gettype gethashcode trygetvalue getbytes hasflag clone
    match matches ismatch addyears addmonths adddays addhours addminutes addseconds addmilliseconds addticks
    subtract touniversaltime tolocaltime tofiletime tofiletimeutc tounixtimeseconds isdaylightsavingtime
    getutcoffset converttodatetime convertfromdatetime toint32 toint64 next computehash getaddressbytes
    getvalue getvaluenames getvaluekind getsubkeynames opensubkey getfiles getdirectories enumeratefiles
    enumeratedirectories enumeratefilesysteminfos getaccesscontrol getaccessrules isinrole translate
    getowner getownersid getrelated getipproperties getphysicaladdress getactivetcplisteners
    getactivetcpconnections selectnodes selectsinglenode getelementsbytagname getattribute loadxml toxml item
    findall findone createupdatesearcher search queryhistory gettotalhistorycount getcerthashstring getnameinfo
    getexpirationdatestring getnetworkcredential shouldprocess throwterminatingerror writeerror dispose close
    setshouldexit waitone endconnect getprotectionstatus getconversionstatus getencryptionmethod getkeyprotectors
    getkeyprotectortype isenabled isactivated isowned getstringvalue getdwordvalue enumkey enumvalues
    getfolder gettasks getdetailsof namespace items parsename
    """.split()
)
# These contact the host that they are given, and send it nothing.
CONNECTING_METHODS = ("connect", "beginconnect", "connectasync")
# These change the object, which is harmless only where the script made it.
LIST_METHODS = frozenset(
    "add addrange insert remove removeat clear sort reverse push pop peek enqueue dequeue".split()
)
OWN_METHODS = frozenset(
    "add remove clear set_item append appendline appendformat start stop restart reset".split()
)
# Objects of these types live only in memory.
OWN_TYPE = re.compile(
    r"ordered|hashtable|(management\.automation\.)?ps(custom)?object|object|array|.*\[\]|collections\..*"
    r"|text\.stringbuilder|diagnostics\.stopwatch|xml(\.xmldocument)?|io\.(stream|string)reader"
    r"|adsisearcher|directoryservices\.directorysearcher"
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
