"""What a PowerShell script's expressions may come to: which text, and which sort of object."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto

from sealrun_server.catalog.review.dotnet import COPYING_CAST, OWN_TYPE, TEXT_METHODS
from sealrun_server.catalog.review.powershell_tree import Node, plain_type
from sealrun_server.catalog.review.programs import WINDOWS
from sealrun_server.catalog.review.values import ANY, NUMBER, PLAIN, SCRATCH, Reference, Values, literal
from sealrun_shared.reserved_names import is_reserved
from sealrun_shared.tool import Shell

NUMBER_TYPE = re.compile(r"u?int\d*|long|double|decimal|bool|guid|datetime|version|ipaddress")
_ENVIRONMENT = {"env:windir": "C:\\Windows", "env:systemroot": "C:\\Windows"} | dict.fromkeys(
    ("env:computername", "env:systemdrive"), PLAIN
)
# These have a value at the start, although a parameter may have their name.
_PRESET = ("profile", "?", "^", "$")
_TEXT_PROPERTY = re.compile(
    r"\w*(name|path|version|string|description|caption|message|number|id)|line|publisher|manufacturer|model"
)
_TEXT_OPERATORS = ("Format", "Join", "Ireplace", "Creplace", "Isplit", "Csplit")
_TEXT_COMMANDS = ("out-string", "join-path", "split-path", "convertto-json")


class Sort(Enum):
    # It lives only in memory, so that changing it changes nothing else.
    OWN = auto()
    # A list of the script's own, whose items may be anything.
    LIST = auto()
    # A stack or a queue of its own, which passes Add and Remove on to its items.
    QUEUE = auto()
    TEXT = auto()
    # It goes by a name that only texts ordinarily have.
    LIKELY_TEXT = auto()
    # An object of a directory, such as a group.
    ENTRY = auto()
    # Code that stands in the script, and so is reviewed there.
    BLOCK = auto()
    OTHER = auto()


TEXTS = (Sort.TEXT, Sort.LIKELY_TEXT)


class Expressions:
    def __init__(self, given: Mapping[str, Sequence[str]], functions: Collection[str]) -> None:
        self._given, self._functions = given, functions
        self._values = Values()
        # Just the sort, for a value that the script does not spell out.
        self._assigned: defaultdict[str, list[Node | Sort]] = defaultdict(list)
        self._extended: set[str] = set()
        self._sorts: dict[str, Sort] = {}
        # The uses of variables that have certainly been set by then.
        self.certain: set[Node] = set()
        # Until the script splats, which can name any variable in -OutVariable.
        self.knows_texts = True

    def assign(self, name: str, value: Node | Sort) -> None:
        self._assigned[name].append(value)
        self._values.assign(name, self._template(value) if isinstance(value, Node) else [ANY])

    def assign_any_of(self, name: str, sort: Sort, values: Sequence[Node]) -> None:
        """For a parameter or a loop's variable whose every value stands in the script."""
        self._assigned[name].append(sort)
        for template in [self._template(value) for value in values] or [[""]]:
            self._values.assign(name, template)

    def is_only_assigned(self, name: str) -> bool:
        """Whether nothing but = gives it a value."""
        return name not in self._extended and all(isinstance(each, Node) for each in self._assigned[name])

    def constrain(self, name: str, cast: Node) -> None:
        """A variable's type converts whatever is assigned to it, as [adsi] does a text to a live group."""
        is_kept = cast.type_name == "string" or OWN_TYPE.fullmatch(cast.type_name)
        if cast.kind == "TypeConstraint" and not is_kept:
            self._assigned[name].append(Sort.OTHER)
        if cast.kind == "TypeConstraint" and cast.type_name not in ("string", "string[]", "object", "array"):
            is_integer = re.fullmatch(r"u?int\d*|long", cast.type_name)
            is_word = cast.type_name in ("bool", "switch")
            self._values.assign(name, [NUMBER if is_integer else PLAIN if is_word else ANY])

    def extend(self, name: str) -> None:
        """With +=, which keeps a text a text and a list a list. On nothing, it assigns."""
        self._extended.add(name)
        self._values.assign(name, [ANY])

    def declare_parameter(self, name: str, default: Node | None) -> None:
        """One of the script's own, which holds a caller's value or else its default."""
        if name in self._given:
            self._assigned[name].append(Sort.TEXT)
        for text in self._given.get(name, [""] * (default is None)):
            self._values.assign(name, [text])
        if default:
            self.assign(name, default)

    def texts(self, node: Node) -> list[str]:
        template = self._template(node)
        return self._values.texts(
            [each if self.knows_texts or isinstance(each, str) else ANY for each in template]
        )

    def _template(self, node: Node) -> list[str | Reference]:
        node = node.bare
        match node.kind, node.children:
            case (("StringConstantExpression" | "ConstantExpression"), _):
                return [literal(node.detail)]
            case "VariableExpression", _:
                name = node.variable
                if name == "null" or name in _ENVIRONMENT:
                    return [_ENVIRONMENT.get(name, "")]
                if not is_reserved(name, Shell.PWSH) and name != "_":
                    inherited = ANY if ":" in name or name in _PRESET else ""
                    return [Reference(name, unset=None if node in self.certain else inherited)]
            case "ExpandableStringExpression", children:
                return self._expanded(node.detail, children)
            case "BinaryExpression", [left, right] if node.detail == "Plus" and self._is_string(left):
                return [*self._template(left), *self._template(right)]
            case "ConvertExpression", [cast, _] if re.fullmatch(r"u?int\d*|long", cast.type_name):
                return [NUMBER]
            case "Command", [name_node] if (name_node.constant or "").lower() == "new-temporaryfile":
                return [SCRATCH]
            case "InvokeMemberExpression", [owner, member] if owner.type_name == "io.path":
                return [SCRATCH if member.detail.lower() == "gettempfilename" else ANY]
        return [ANY]

    def cannot_fail(self, node: Node) -> bool:
        """After an error, PowerShell goes on to the next statement, and the variable stays as it was."""
        node = node.bare
        if node.kind == "VariableExpression":
            return node in self.certain or node.variable.startswith("env:")
        is_joined = node.kind == "ExpandableStringExpression" or (
            node.detail == "Plus" and self._is_string(node)
        )
        is_constant = node.kind in ("StringConstantExpression", "ConstantExpression")
        return is_constant or (is_joined and all(map(self.cannot_fail, node.children)))

    def is_no_foreign_block(self, node: Node) -> bool:
        """Whether it certainly holds no code but what stands in the script."""
        node = node.bare
        if node.kind in ("Hashtable", "ArrayLiteral", "ArrayExpression", "StatementBlock"):
            return all(map(self.is_no_foreign_block, node.children))
        is_switch = node.written.lower() in ("$true", "$false")
        return is_switch or self.sort(node) in (Sort.TEXT, Sort.BLOCK) or ANY not in self.texts(node)

    def _is_string(self, node: Node) -> bool:
        while node.kind == "BinaryExpression" and node.detail == "Plus":
            node = node.children[0]
        return node.kind in ("StringConstantExpression", "ExpandableStringExpression")

    def _expanded(self, layout: str, children: list[Node]) -> list[str | Reference]:
        template: list[str | Reference] = []
        for piece in re.split(r"(\{\{|\}\}|\{\d+\})", layout):
            if re.fullmatch(r"\{\d+\}", piece):
                template += self._template(children[int(piece[1:-1])])
            else:
                template.append(piece[0] if piece in ("{{", "}}") else literal(piece))
        return template

    def sort(self, node: Node) -> Sort:
        node = node.bare
        match node.kind, node.children:
            case "ScriptBlockExpression", _:
                return Sort.BLOCK
            case "Hashtable", _:
                return Sort.OWN
            case (("ArrayExpression" | "ArrayLiteral"), _):
                return Sort.LIST
            case (("StringConstantExpression" | "ExpandableStringExpression"), _):
                return Sort.TEXT
            case "BinaryExpression", [left, _]:
                is_text = node.detail in _TEXT_OPERATORS or (node.detail == "Plus" and self._is_string(left))
                return Sort.TEXT if is_text else Sort.OTHER
            case "VariableExpression", _:
                return (
                    Sort.TEXT if node.variable.startswith("env:") else self._sort_of_variable(node.variable)
                )
            case "ConvertExpression", [cast, value]:
                return self._sort_of_cast(cast.type_name, value)
            case "IndexExpression", [owner, _]:
                return sort if (sort := self.sort(owner)) in TEXTS else Sort.OTHER
            case "MemberExpression", [owner, member] if member.detail.lower() == "psbase":
                return Sort.ENTRY if self.sort(owner) is Sort.ENTRY else Sort.OTHER
            case "MemberExpression", [_, member] if _TEXT_PROPERTY.fullmatch(member.detail[:100].lower()):
                return Sort.LIKELY_TEXT
            case "InvokeMemberExpression", [owner, member, *arguments]:
                name = member.detail.lower()
                if node.detail == "static" and name in ("new", "startnew"):
                    return _sort_of_new(owner.type_name, bool(arguments))
                return Sort.TEXT if name in TEXT_METHODS or name == "replace" else Sort.OTHER
            case "Pipeline", [*_, last]:
                return self.sort(last)
            case "Command", [command, *arguments]:
                name = (command.constant or "").lower()
                is_own = name in self._functions or f"get-{name}" in self._functions
                return Sort.OTHER if is_own else _sort_of_output(name, arguments)
        return Sort.OTHER

    def _sort_of_cast(self, type_name: str, value: Node) -> Sort:
        if type_name == "string":
            return Sort.TEXT
        if type_name == "adsi":
            return Sort.ENTRY
        if COPYING_CAST.fullmatch(type_name):
            return Sort.OWN
        inner = self.sort(value)
        return inner if OWN_TYPE.fullmatch(type_name) and inner in (Sort.OWN, Sort.LIST) else Sort.OTHER

    def _sort_of_variable(self, name: str) -> Sort:
        if name not in self._sorts:
            # A variable that is made from itself finds this.
            self._sorts[name] = Sort.OTHER
            sorts = {
                each if isinstance(each, Sort) else self.sort(each)
                for each in self._assigned[name]
                if isinstance(each, Sort) or each.bare.written.lower() != "$null" or name in self._extended
            }
            sorts = {Sort.LIKELY_TEXT} if sorts == set(TEXTS) else sorts
            if len(sorts) == 1 and name not in ("_", *_PRESET) and not is_reserved(name, Shell.PWSH):
                [sort] = sorts
                self._sorts[name] = Sort.OTHER if sort is Sort.BLOCK and name in self._extended else sort
        return self._sorts[name]


def _sort_of_new(type_name: str, has_arguments: bool) -> Sort:
    # A PSObject wraps the object that it is given.
    if has_arguments and type_name.endswith("object"):
        return Sort.OTHER
    if re.match(r"collections\.(generic\.)?(queue|stack)", type_name):
        return Sort.QUEUE
    if re.search(r"list|set\b|array|\[\]", type_name) and OWN_TYPE.fullmatch(type_name):
        return Sort.LIST
    return Sort.OWN if OWN_TYPE.fullmatch(type_name) else Sort.OTHER


def _sort_of_new_object(arguments: list[Node], options: list[str]) -> Sort:
    """Only where the type comes first: after another parameter, a type's name could be any argument."""
    lead = options[0] if arguments and arguments[0].kind == "CommandParameter" else ""
    rest = arguments[bool(lead) :]
    naming = [each for each in options if "typename".startswith(each) or "comobject".startswith(each)]
    if not rest or not rest[0].constant or naming != [lead] * bool(lead) or (lead and arguments[0].children):
        return Sort.OTHER
    if lead.startswith("c"):
        return Sort.OWN if rest[0].constant.lower() == "schedule.service" else Sort.OTHER
    has_arguments = len(rest) > 1 + 2 * options.count("property")
    return _sort_of_new(plain_type(rest[0].constant), has_arguments)


def _sort_of_output(command: str, arguments: list[Node]) -> Sort:
    options = [each.detail.lower() for each in arguments if each.kind == "CommandParameter"]
    first = next((each for each in arguments if each.kind != "CommandParameter"), None)
    if command == "new-object":
        return _sort_of_new_object(arguments, options)
    # With a list of properties, it copies them to a new object.
    if command in ("select-object", "select") and options in ([], ["property"]) and first:
        return Sort.OWN if first.kind == "ArrayLiteral" else Sort.OTHER
    if command == "convertfrom-json":
        return Sort.OWN
    # On the drive of functions, it returns their code.
    if command == "get-content":
        return Sort.LIKELY_TEXT
    is_text = command in _TEXT_COMMANDS or command.removesuffix(".exe") in WINDOWS.keys() - {"where"}
    return Sort.TEXT if is_text else Sort.OTHER
