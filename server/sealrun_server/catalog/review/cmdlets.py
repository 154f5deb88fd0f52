"""Whether one call of a PowerShell command is known to read."""

import re
from dataclasses import dataclass, field

from sealrun_server.catalog.review.dotnet import COM_OBJECTS, METHODS, is_known_type
from sealrun_server.catalog.review.findings import is_scratch
from sealrun_server.catalog.review.powershell_tree import Node, plain_type
from sealrun_server.catalog.review.powershell_values import Expressions, Sort
from sealrun_server.catalog.review.small_languages import wmi_only_reads
from sealrun_server.catalog.review.tables import POWERSHELL_NAMES, read_table
from sealrun_shared.tool import Platform, Script, Shell

_PARAMETERS = {
    name.lower(): parameters.lower().split()
    for names, parameters, _ in read_table("cmdlets.txt")
    for name in names
}
_FAMILIES = [name[:-1] for name in _PARAMETERS if name.endswith("*")]
_COMMON = ("erroraction", "ea", "warningaction", "wa", "informationaction", "verbose", "errorvariable", "ev")
_SWITCHES = re.compile(
    r"verbose|force|recurse|append|quiet|nonewline|usebasicparsing|usedefault\w+|skip\w+|disable\w+|valueonly"
    r"|all|keyonly|shallow|amended|directread|asjob|enableallprivileges|notypeinformation|hidecomputername"
)
MODULE = re.compile(
    r"microsoft\.powershell\.\w+|activedirectory|grouppolicy|servermanager|bitlocker|defender|dism|appx|storage"
    r"|net(adapter|tcpip|security|connection)|dns(client|server)|dhcpserver|smbshare|scheduledtasks|hyper-v"
    r"|printmanagement|cimcmdlets|webadministration|iisadministration|failoverclusters"
    r"|microsoft\.graph(\.\w+)*|exchangeonlinemanagement|msonline|azuread|az(\.\w+)?|vmware\.powercli|dfs[nr]"
    r"|remotedesktop|adsync|updateservices|windowsserverbackup|pswindowsupdate|pki|secureboot|pnpdevice"
)
_ASSEMBLY = re.compile(r"system(\.\w+)+|presentation(core|framework)")
_CIM_METHOD = re.compile(
    r"get(owner(sid)?|(conversion|protection|lock)status|encryptionmethod|keyprotector(s|type)|\w+value)"
    r"|enum(key|values)|is(enabled|activated|owned|ready)|determineifrebootpending"
)
_PROPERTIES = POWERSHELL_NAMES["properties"]
_WMI_COMMANDS = ("get-wmiobject", "get-ciminstance", "invoke-cimmethod", "invoke-wmimethod")
# Any other parameter could be the class, or a switch that stands before it.
_BESIDE_THE_CLASS = re.compile(
    r"f(ilter)?|prop\w*|comp\w*|cn|namesp\w*|ns|name|cred\w*|cimsession|(error|warning)\w+|[ew][av]|method\w*"
    r"|argument\w*|operationtimeoutsec|authentication|impersonation|inputobject"
)


def _pairs(text: str) -> dict[str, str]:
    return {
        alias: name for entry in text.split() for name, *aliases in [entry.split("=")] for alias in aliases
    }


_ALIASES = _pairs(
    """
    ForEach-Object=%=foreach Where-Object=?=where Select-Object=select Group-Object=group Measure-Object=measure
    Write-Output=echo Format-List=fl Format-Table=ft Format-Wide=fw Out-Host=oh Select-String=sls Get-Unique=gu
    Get-ChildItem=dir=gci Get-Content=gc=type Get-Item=gi Get-ItemProperty=gp Get-ItemPropertyValue=gpv
    Get-Process=gps Get-Command=gcm Get-Member=gm Get-Module=gmo Get-PSDrive=gdr Get-CimInstance=gcim
    Get-Location=pwd=gl Set-Location=cd=chdir=sl Push-Location=pushd Pop-Location=popd Clear-Host=cls
    Import-Csv=ipcsv Import-Module=ipmo Invoke-WebRequest=iwr Invoke-RestMethod=irm Invoke-Command=icm
    Get-Variable=gv Get-Alias=gal Get-TimeZone=gtz Get-ComputerInfo=gin
    Invoke-Expression=iex Test-NetConnection=tnc Remove-Item=ri=del=erase=rd
    """
)
# Elsewhere, these are the names of programs.
_WINDOWS_ALIASES = _pairs(
    """
    Get-ChildItem=ls Get-Content=cat Sort-Object=sort Get-Process=ps Start-Sleep=sleep Write-Output=write
    Compare-Object=compare=diff Clear-Host=clear Get-Service=gsv Remove-Item=rm=rmdir
    """
)
_OLD_ALIASES = _pairs("Get-WmiObject=gwmi Invoke-WebRequest=curl=wget Set-Content=sc")
_OTHER_NAMES = POWERSHELL_NAMES["other-aliases"] | POWERSHELL_NAMES["other-commands"]


@dataclass
class Arguments:
    # A switch has no value.
    named: dict[str, Node | None] = field(default_factory=dict)
    positional: list[Node] = field(default_factory=list)

    def given(self, *names: str) -> list[Node]:
        return [value for name, value in self.named.items() if value and name in names]


def resolve_alias(name: str, script: Script) -> str:
    aliases = [_ALIASES]
    aliases += [_WINDOWS_ALIASES] * (script.platform is Platform.WINDOWS)
    aliases += [_OLD_ALIASES] * (script.shell is Shell.POWERSHELL)
    return next((each[name.lower()] for each in aliases if name.lower() in each), name)


def is_taken(name: str, script: Script) -> bool:
    """Whether a function of this name would replace a command, also one named by its path, or lose to an alias."""
    is_path = "\\" in name or "/" in name
    return is_path or name in _PARAMETERS or name in _OTHER_NAMES or resolve_alias(name, script) != name


def parameters_of(name: str) -> list[str] | None:
    """None unless the command is known."""
    family = next((f"{each}*" for each in _FAMILIES if name.startswith(each) and name[4:].isalnum()), name)
    return _PARAMETERS.get(name, _PARAMETERS.get(family))


def bind(elements: list[Node], known: list[str]) -> Arguments:
    """A parameter's name may be shortened, as PowerShell allows."""
    arguments, waiting = Arguments(), None
    names = [each.lstrip("!") for each in known]
    for element in elements:
        if element.kind == "CommandParameter":
            name = element.detail.lower()
            longer = [each for each in names if each.startswith(name)]
            name = longer[0] if longer and len(name) > 2 and name not in (*names, *_COMMON) else name
            arguments.named[name] = element.children[0] if element.children else None
            waiting = None if element.children or _SWITCHES.fullmatch(name) else name
        elif waiting:
            arguments.named[waiting], waiting = element, None
        else:
            arguments.positional.append(element)
    return arguments


def objection(name: str, known: list[str], arguments: Arguments, expressions: Expressions) -> str | None:
    """The part of a known command's call that is not known to read, if any. It may be empty."""
    if known == ["*"]:
        return None
    for parameter in arguments.named:
        if parameter not in known and f"!{parameter}" not in known and parameter not in _COMMON:
            return f"-{parameter}"
    if any(each[1:] not in arguments.named for each in known if each.startswith("!")):
        return ""
    if splat := next((each for each in arguments.positional if each.kind == "Splat"), None):
        return splat.written
    return None if _arguments_read(name, arguments, expressions) else ""


def may_repair_software(
    name: str, arguments: Arguments, splatted: list[tuple[str, Node]], expressions: Expressions
) -> bool:
    """Whether it asks WMI for a class that could be Win32_Product."""
    lists_classes = "list" in arguments.named and all(each.constant for each in arguments.given("list"))
    if name not in _WMI_COMMANDS or lists_classes:
        return False
    named = [*arguments.named.items(), *splatted]
    classes = [value for parameter, value in named if value and not _BESIDE_THE_CLASS.fullmatch(parameter)]
    classes += [each for each in arguments.positional if each.kind != "Splat"][:1]
    # With none, the class comes from the pipeline. A method is called on what has been listed already.
    if not classes:
        return name.startswith("get-")
    return not all(wmi_only_reads(text) for each in classes for text in expressions.texts(each))


def _arguments_read(name: str, arguments: Arguments, expressions: Expressions) -> bool:
    given, positional = arguments.given, arguments.positional

    def texts(nodes: list[Node]) -> list[str]:
        items = (
            item for node in nodes for item in (node.children if node.kind == "ArrayLiteral" else [node])
        )
        # With none, the value would come from the pipeline.
        return [text.lower() for item in items for text in expressions.texts(item)] or ["(none)"]

    def is_block(node: Node) -> bool:
        return expressions.sort(node) is Sort.BLOCK

    match name:
        case "foreach-object":
            nodes = positional + given("process", "begin", "end", "membername")
            return all(
                is_block(each) or (each.constant or "").lower() in (*METHODS, *_PROPERTIES) for each in nodes
            )
        case "invoke-command" | "start-job":
            return all(map(is_block, positional + given("scriptblock")))
        case "new-object" if "comobject" in arguments.named:
            return "property" not in arguments.named and set(texts(given("comobject"))) <= set(COM_OBJECTS)
        case "new-object":
            types = [plain_type(each) for each in texts(given("typename") or positional[:1])]
            # -Property also calls the methods that it names, so it is only for objects that have none.
            is_plain = all(
                re.fullmatch(r"(management\.automation\.)?ps(custom)?object", each) for each in types
            )
            return all(map(is_known_type, types)) and (is_plain or "property" not in arguments.named)
        case "get-gporeport":
            # The third is a file to write.
            return not positional
        case "add-type":
            return not positional and all(map(_ASSEMBLY.fullmatch, texts(given("assemblyname"))))
        case "import-module":
            return all(map(MODULE.fullmatch, texts(positional + given("name"))))
        case "invoke-cimmethod" | "invoke-wmimethod":
            return all(map(_CIM_METHOD.fullmatch, texts(given("methodname", "name"))))
        case "invoke-webrequest" | "invoke-restmethod":
            is_get = "method" not in arguments.named or set(texts(given("method"))) <= {"get", "head"}
            # Under the names curl and wget, it is often given the options of those programs.
            return is_get and len(positional) <= 1
        case "out-file" | "export-csv" | "set-content" | "add-content" | "remove-item":
            return all(map(is_scratch, texts(given("path", "literalpath", "filepath") or positional[:1])))
    return True
