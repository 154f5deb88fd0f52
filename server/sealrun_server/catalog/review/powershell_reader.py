"""Holds each command, method, type and assignment in a PowerShell script against what is known to read."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, product
from math import prod

from sealrun_server.catalog.review import cmdlets, dotnet, powershell_methods
from sealrun_server.catalog.review.bash_reader import read_code
from sealrun_server.catalog.review.environment import is_harmless_variable
from sealrun_server.catalog.review.findings import Effect, Findings, Word, is_scratch
from sealrun_server.catalog.review.powershell_parser import Parsed, hidden_import, inert
from sealrun_server.catalog.review.powershell_passing import (
    VARIABLE_PARAMETER,
    Passing,
    item_of,
    passes_for_known,
)
from sealrun_server.catalog.review.powershell_tree import Node, build_tree, without_scope
from sealrun_server.catalog.review.powershell_values import NUMBER_TYPE, Expressions, Sort
from sealrun_server.catalog.review.programs import UNIX, WINDOWS, read_call
from sealrun_server.catalog.review.small_languages import REPAIRING_CLASS, wmi_only_reads
from sealrun_server.catalog.review.tables import POWERSHELL_NAMES
from sealrun_server.catalog.review.values import ANY, MOST_ALTERNATIVES, Definitions, literal
from sealrun_shared.tool import Platform, Script, Shell

# Any other kind of syntax needs a case in `_visit`.
_INERT = POWERSHELL_NAMES["inert-syntax"]
# What these define may not exist after them.
_BRANCHES = ("StatementBlock", "ScriptBlockExpression", "NamedBlock")
_SESSION_SETTING = re.compile(
    r"(?i)\[(system\.)?(console\]::outputencoding|net\.servicepointmanager\]::securityprotocol)"
    r"|\[(system\.)?console\]::(fore|back)groundcolor"
    r"|\[(system\.)?threading\.thread\]::currentthread\.current(ui)?culture|\$host\.ui\.rawui\.\w+"
)
# The first gives arguments to other commands. Through the second, a script reaches any variable or command.
_POWERFUL_VARIABLES = ("psdefaultparametervalues", "executioncontext")
_NETWORK = re.compile(r"invoke-(webrequest|restmethod)|test-((net)?connection|wsman)|resolve-dnsname")
_NAMING = ("StringConstantExpression", "ExpandableStringExpression", "VariableExpression")
# Another command's block runs wherever a filter may stand.
_FOREIGN_BLOCK = re.compile(r"(?i)\W*+(scriptblock\W*$|function:(?!\s))")
_TAKES_QUERY = re.compile(
    r"get-(ad(user|computer|group|object|organizationalunit)|wmiobject|ciminstance)|gwmi|gcim"
)
_COMPARISON = re.compile(r"[ci]?(eq|ne|[gl][te]|(not)?(like|match|contains|in))|is(not)?")
_ANY_CLASS = "A query of Win32_Product repairs software, so name another class in the script, or remove it"
_EVALUATING_METHODS = ("invokescript", "newscriptblock", "addscript", "expandstring")
_SENDS_BLOCKS = ("invoke-command", "icm", "start-job")
_RUNS_BLOCKS = ("foreach-object", "foreach", "%", "where-object", "where", "?")
_PASSING_ON = ("join-path", "write-output", "out-string", "echo")


def read_powershell(
    found: Findings, script: Script, parsed: Parsed, given: Mapping[str, Sequence[str]]
) -> None:
    """`given` has what each parameter may hold, by its name in the param() block."""
    if using := hidden_import(script.source):
        found.doubt(using[0], script.source.count("\n", 0, using.start()) + 1)
    for module in parsed.requires.modules:
        if not cmdlets.MODULE.fullmatch(module.lower()):
            found.doubt(f"#Requires -Modules {module}", 1)
    if parsed.requires.loads_code:
        found.doubt("#Requires -Assembly or -PSSnapin", 1)
    with found.bounded():
        _Reader(found, script, given, build_tree(parsed.nodes, inert(script.source))).read()


class _Reader:
    def __init__(
        self, found: Findings, script: Script, given: Mapping[str, Sequence[str]], nodes: list[Node]
    ) -> None:
        self.found, self.script, self.nodes = found, script, nodes
        self.passing = Passing(nodes)
        self.functions = {without_scope(node.detail) for node in nodes if node.kind == "FunctionDefinition"}
        self.expressions = Expressions(given, self.functions)
        self.entered: set[str] = set()
        self.defined = Definitions()
        self.bodies: dict[str, list[Node]] = {}
        self.own_types = {node.type_name for node in nodes if node.kind == "TypeDefinition"}
        self.elsewhere = _run_elsewhere(nodes)
        self.loops: list[Node] = []
        # These need the values of variables, and so wait until every assignment has been seen.
        self.checks: list[Callable[[], None]] = []

    def read(self) -> None:
        for node in self.nodes:
            if node.kind in _NAMING:
                self._name(node)
        # A class exists, and so can run, before the script's first statement.
        for node in self.nodes:
            if node.kind == "TypeDefinition":
                for member in node.children:
                    self._walk(member)
        self._blocks(self.nodes[0])
        while self.bodies:
            self._enter(next(iter(self.bodies)))
        for loop in self.loops:
            self._loop(loop)
        for splat in (node for node in self.nodes if node.kind == "Splat"):
            if self._splatted(splat) is None:
                self.expressions.knows_texts = False
                self.found.assume("it splats parameters that could set any variable", splat.line)
        for check in self.checks:
            check()

    def _name(self, node: Node) -> None:
        if repairing := REPAIRING_CLASS.search(node.detail):
            self.found.doubt(repairing[0], node.line)
        elif _FOREIGN_BLOCK.match(node.detail):
            self.found.doubt(node.written, node.line)
        elif re.match(r"\\\\[\w{]", node.detail):
            self.found.assume("it names another computer, and so could send away what it reads", node.line)

    def _blocks(self, script: Node) -> None:
        """What the first block defines exists in the others, unless it may be left early."""
        named = [each for each in script.children if each.kind == "NamedBlock"]
        # A clean block also runs after an error has ended the first.
        has_clean = any(each.written.lower().startswith("clean") for each in named)
        for block in script.children:
            is_first = block in named[:1] and (len(named) == 1 or (_begins_whole(block) and not has_clean))
            for node in block.children if is_first else [block]:
                self._walk(node)

    def _enter(self, name: str) -> None:
        """A body is read at its first call, when the least is defined that it can rely on."""
        self.entered.add(name)
        for function in self.bodies.pop(name, ()):
            with self.defined.function():
                for child in function.children:
                    self._walk(child)

    def _walk(self, node: Node) -> None:
        if node.kind == "FunctionDefinition":
            self._function(node)
        elif node.kind == "TypeDefinition" or (node.kind == "ScriptBlockExpression" and self._is_query(node)):
            return
        elif node.kind == "ScriptBlock":
            with self.defined.branch():
                self._blocks(node)
        elif node.kind in _BRANCHES:
            with self.defined.branch():
                for child in node.children:
                    self._walk(child)
        else:
            for child in node.children:
                self._walk(child)
            if node.kind not in _INERT:
                self._visit(node)

    def _is_query(self, block: Node) -> bool:
        """Whether it is a filter in braces, which the command takes as a text and does not run."""
        command = block.parent
        if not command or command.kind != "Command":
            return False
        name = (command.children[0].constant or "").lower()
        # With input, PowerShell runs a block to get its parameter's value.
        if not _TAKES_QUERY.fullmatch(name) or name in self.functions or _has_input(command):
            return False
        self.found.spend(len(command.children))
        return cmdlets.bind(command.children[1:], []).named.get("filter") is block

    def _visit(self, node: Node) -> None:
        match node.kind, node.children:
            case "Command", _:
                self._command(node)
            case "VariableExpression", _:
                self._variable(node)
            case "Splat", _:
                pass
            case "AssignmentStatement", [target, value]:
                self._assignment(node, target, value)
            case "UnaryExpression", [target]:
                if node.detail.endswith(("PlusPlus", "MinusMinus")):
                    self._assignment(node, target, None)
            case "ForEachStatement", [target, items, *_]:
                self.loops.append(node)
                self.found.flow(self._names(items), target.variable)
            case "Parameter", children:
                self._parameter(node, children)
            case "FileRedirection", [path]:
                self._require(node, ">", lambda: all(map(is_scratch, self.expressions.texts(path))))
            case (("InvokeMemberExpression" | "MemberExpression"), [owner, member, *arguments]):
                self._member(node, owner, (member.constant or "").lower(), arguments)
            case (("TypeExpression" | "TypeConstraint"), _):
                self._type(node)
            case "Attribute", _:
                self._require(node, "", lambda: bool(dotnet.ATTRIBUTE.fullmatch(node.type_name)))
            case "BinaryExpression", [_, right]:
                self._require(node, "", lambda: node.detail != "As" or right.kind == "TypeExpression")
            case _:
                self.found.doubt(node.written, node.line)

    def _require(self, node: Node, name: str, reads: Callable[[], bool]) -> None:
        self.checks.append(lambda: None if reads() else self.found.doubt(node.written, node.line, name))

    # Variables and properties

    def _variable(self, node: Node) -> None:
        # With a scope, it need not be the variable that was set.
        is_scoped = node.variable != node.detail.lower()
        if node.variable in self.defined and node not in self.elsewhere and not is_scoped:
            self.expressions.certain.add(node)
        if node.variable.rpartition(":")[2] in _POWERFUL_VARIABLES:
            self.found.doubt(node.written, node.line)

    def _assignment(self, statement: Node, target: Node, value: Node | None) -> None:
        names = self._names(value) if value else []
        is_whole = statement.detail == "Equals"
        is_sure = is_whole and value is not None and self.expressions.cannot_fail(value)
        while target.kind in ("ConvertExpression", "AttributedExpression", "ParenExpression"):
            cast, target = target.children[0], target.children[-1].bare
            names = [] if NUMBER_TYPE.fullmatch(cast.type_name) else names
            self.expressions.constrain(target.variable, cast)
            is_sure &= cast.type_name == "string"
        if target.kind == "ArrayLiteral":
            for each in target.children:
                self._assignment(statement, each, None)
                self.found.flow(names, each.variable)
        elif target.kind == "VariableExpression":
            if statement.detail == "PlusEquals":
                self.expressions.extend(target.variable)
                self._check_variable(target.variable, statement)
            else:
                self._set(target.variable, value if is_whole else None, statement)
            self.found.flow(names, target.variable)
            is_private = target.detail.lower().startswith("private:")
            if is_sure and not is_private and statement.parent and statement.parent.kind in _BRANCHES:
                self.defined.add(target.variable)
        elif not _SESSION_SETTING.fullmatch(target.written):
            # Through a list, a property is set on the items, which may be anything.
            sorts = (Sort.OWN, Sort.LIST) if target.kind == "IndexExpression" else (Sort.OWN,)
            self._require(statement, "", lambda: self.expressions.sort(target.children[0]) in sorts)
            for owner in self._names(target.children[0])[:1]:
                self.found.flow(names, owner)

    def _set(self, name: str, value: Node | None, place: Node) -> None:
        self.expressions.assign(name, value or Sort.OTHER)
        self._check_variable(name, place)

    def _loop(self, loop: Node) -> None:
        target, source, *_ = loop.children
        items = self.passing.items(source.bare)
        is_list = source.bare.kind != "VariableExpression"
        if items is None or not (is_list or self.expressions.is_only_assigned(source.bare.variable)):
            self.expressions.assign(target.variable, Sort.OTHER)
        else:
            self.expressions.assign_any_of(target.variable, Sort.TEXT, items)
        self._check_variable(target.variable, loop)

    def _splatted(self, splat: Node) -> list[tuple[str, Node]] | None:
        is_own = self.expressions.is_only_assigned(splat.variable)
        return self.passing.entries(splat.variable) if is_own else None

    def _check_variable(self, name: str, place: Node) -> None:
        # With a drive, such as function: or C:, a variable is a function or a file.
        drive, _, rest = name.rpartition(":")
        is_harmless = drive == "env" and is_harmless_variable(rest.upper(), exported=True)
        if (drive and not is_harmless) or rest in _POWERFUL_VARIABLES:
            self.found.doubt(f"setting the variable ${name}", place.line)

    def _parameter(self, node: Node, children: list[Node]) -> None:
        variable, *default = (each for each in children if each.kind not in ("Attribute", "TypeConstraint"))
        for cast in children:
            self.expressions.constrain(variable.variable, cast)
        script = node.parent and node.parent.parent
        if script and script.parent is None:
            self.expressions.declare_parameter(variable.variable, default[0] if default else None)
            self._check_variable(variable.variable, node)
            self.defined.add(variable.variable)
        else:
            is_text = any(each.kind == "TypeConstraint" and each.type_name == "string" for each in children)
            self._receive(node, variable.variable, Sort.TEXT if is_text else Sort.OTHER, default)
            self._check_variable(variable.variable, node)

    def _receive(self, parameter: Node, name: str, sort: Sort, default: list[Node]) -> None:
        """For a parameter of a function or a block."""
        values, are_all = self.passing.arguments_for(parameter, name, self.found)
        if are_all:
            self.expressions.assign_any_of(name, sort, values + default)
        else:
            self.expressions.assign(name, sort)
        self.found.flow([each for value in values + default for each in self._names(value)], name)

    def _names(self, node: Node) -> list[str]:
        """The variables whose text may be in the node's value."""
        names, pending = [], [node]
        while pending:
            node = pending.pop()
            self.found.spend(1)
            match node.kind, node.children:
                case (("VariableExpression" | "Splat"), _):
                    name = node.variable.removeprefix("using:")
                    names.append(item_of(node) if name in ("_", "psitem") else name)
                case "ConvertExpression", [cast, _] if NUMBER_TYPE.fullmatch(cast.type_name):
                    pass
                case "MemberExpression", [_, member] if member.detail.lower() in ("length", "count"):
                    pass
                case "Command", [command, *_] if command.detail.lower() not in _PASSING_ON:
                    pass
                case "Pipeline", [*_, last] if last.kind == "Command":
                    pending += node.children if last.children[0].detail.lower() in _PASSING_ON else ()
                case kind, children if kind not in ("ScriptBlockExpression", "AssignmentStatement"):
                    pending += reversed(children)
        return names

    # Types and their members

    def _type(self, node: Node) -> None:
        parent, name = node.parent, node.type_name
        assert parent
        is_owner = parent.detail == "static" and parent.children[0] is node
        is_test = parent.kind == "CatchClause" or parent.detail in ("Is", "IsNot")
        if not (is_owner or is_test or name in self.own_types or dotnet.is_known_type(name)):
            self.found.doubt(f"[{node.detail}]", node.line)
        elif name == "wmi" and not is_test:
            self.checks.append(lambda: self._assume_class(parent.children[-1]))
        elif name == "ref" and parent.kind == "ConvertExpression":
            self._set(parent.children[1].bare.variable, None, node)

    def _member(self, node: Node, owner: Node, name: str, arguments: list[Node]) -> None:
        is_call = node.kind == "InvokeMemberExpression"
        member = node.children[1].written
        what = (
            f"{owner.written[:60]}::{member}" if node.detail == "static" else f".{member}"
        ) + "()" * is_call
        if is_call and (
            name in _EVALUATING_METHODS or (name == "create" and "scriptblock" in owner.type_name)
        ):
            self.found.evaluate(what, [each for one in arguments[:1] for each in self._names(one)], node.line)
        elif node.detail == "static":
            is_known = owner.type_name in self.own_types or dotnet.is_known_type(owner.type_name, name)
            if owner.kind != "TypeExpression" or not name or not is_known:
                self.found.doubt(what, node.line, name)
            elif owner.type_name in ("net.dns", "net.sockets.tcpclient"):
                self._contact_later(what, arguments)
            elif name == "openremotebasekey":
                self._contact_later(what, arguments[1:])
        elif is_call and name == "getrelated":
            self.checks.append(lambda: self._assume_class(arguments[0] if arguments else node))
        elif is_call and name not in dotnet.METHODS:
            if name in dotnet.CONTACTING_METHODS:
                self._contact_later(what, arguments)
            windows = self.script.platform is Platform.WINDOWS
            self.checks.append(
                lambda: powershell_methods.check(self.found, self.expressions, node, what, windows=windows)
            )

    def _assume_class(self, node: Node) -> None:
        """For a WMI object that is ordinarily reached from another."""
        if not all(map(wmi_only_reads, self.expressions.texts(node))):
            self.found.assume("it gets a WMI object whose class is not named", node.line)

    def _contact_later(self, what: str, arguments: list[Node]) -> None:
        if arguments:
            self.checks.append(lambda: self.found.contact(what, self._words(arguments[0]), arguments[0].line))

    # Commands

    def _function(self, node: Node) -> None:
        name = without_scope(node.detail)
        if node.parent and node.parent.kind == "FunctionMember":
            name = f"<method {name}>"
        elif cmdlets.is_taken(name, self.script):
            self.found.doubt(f"a function that replaces {node.detail}", node.line)
        # A private function cannot be seen from others, which would find the command of that name.
        if not node.detail.lower().startswith("private:"):
            self.defined.add(f"{name}()")
        self.bodies.setdefault(name, []).append(node)
        # Its first call may be one that has been read already, or that is not seen to be its own.
        if name in self.entered or name.startswith("<method") or passes_for_known(name):
            self._enter(name)

    def _command(self, node: Node) -> None:
        first, *elements = (each for each in node.children if not each.kind.endswith("Redirection"))
        arguments = cmdlets.bind(elements, [])
        for parameter, value in arguments.named.items():
            if VARIABLE_PARAMETER.fullmatch(parameter):
                name = without_scope(((value and value.constant) or "?:").lstrip("+"))
                self._set(name, None, node)
        piped = [name for each in _piped_into(node) for name in self._names(each)]
        for block in (each for each in elements if each.kind == "ScriptBlockExpression"):
            self.found.flow(piped, item_of(block))
        name = (first.constant or "").lower()
        if not name or name in _SENDS_BLOCKS or f"{name}()" in self.defined:
            self.found.flow([each for element in elements for each in self._names(element)], "args")
        if f"{name}()" in self.defined and node not in self.elsewhere:
            self._enter(name)
        else:
            self.checks.append(lambda: self._run(node, first, elements))

    def _run(self, node: Node, first: Node, elements: list[Node]) -> None:
        if self.expressions.sort(first) is Sort.BLOCK:
            return
        for text in self.expressions.texts(first):
            command = cmdlets.resolve_alias(
                re.sub(r"(?i)^microsoft\.powershell\.\w+\\", "", text), self.script
            )
            if re.fullmatch(r"[A-Za-z]+-\w+", command) and not self._is_program(command):
                self._cmdlet(node, command, elements)
            else:
                self._program(node, Word(text, first.written), elements)

    def _is_program(self, name: str) -> bool:
        return name.lower() in (WINDOWS if self.script.platform is Platform.WINDOWS else UNIX)

    def _cmdlet(self, node: Node, command: str, elements: list[Node]) -> None:
        name, found = command.lower(), self.found
        known = cmdlets.parameters_of(name)
        arguments = cmdlets.bind(elements, known or [])
        piped = list(_piped_into(node))
        if name == "invoke-expression":
            found.evaluate(
                command, [each for one in elements + piped for each in self._names(one)], node.line
            )
        elif known is None or (name in _SENDS_BLOCKS and not _sends_blocks(node)):
            found.doubt(node.written, node.line, name)
        elif (part := cmdlets.objection(name, known, arguments, self.expressions)) is not None:
            found.doubt(
                node.written if part in node.written[:70].lower() else f"{command} … {part}", node.line, name
            )
        splats = [self._splatted(each) or [] for each in elements if each.kind == "Splat"]
        if cmdlets.may_repair_software(name, arguments, [*chain(*splats)], self.expressions):
            found.doubt(node.written, node.line, name)
            found.advice[node.line] = _ANY_CLASS
        if name == "get-cimassociatedinstance":
            self._assume_class(arguments.named.get("resultclassname") or node)
        self._check_blocks(node, name, arguments)
        hosts = arguments.given("cn", "uri", *("computername"[:length] for length in range(4, 13)))
        if name == "new-object" and "tcpclient" in node.written.lower():
            hosts = arguments.given("argumentlist") or arguments.positional[1:]
        elif _NETWORK.fullmatch(name):
            hosts = (
                hosts + arguments.given("targetname", "name", "server") or arguments.positional[:1] or piped
            )
        if words := [
            word for host in hosts for word in self._words(host) if word.text not in (".", "localhost")
        ]:
            found.contact(command, words, node.line)
        found.effects.append(Effect("command", command, node.line))

    def _check_blocks(self, node: Node, name: str, arguments: cmdlets.Arguments) -> None:
        """A command that is given input runs any block among its arguments, wherever that came from."""
        is_fed = any("inputobject".startswith(each) for each in arguments.named)
        is_note = name == "add-member" and "noteproperty" in node.written.lower()
        if (_has_input(node) or is_fed or name in ("measure-command", "compare-object")) and not is_note:
            named = [
                each for each in arguments.named if each != "inputobject" and not _COMPARISON.fullmatch(each)
            ]
            if not all(
                map(self.expressions.is_no_foreign_block, arguments.positional + arguments.given(*named))
            ):
                self.found.assume(
                    "a command would run its argument if that were another script's code", node.line
                )

    def _program(self, node: Node, program: Word, elements: list[Node]) -> None:
        choices = [self._arguments(element) for element in elements]
        if (
            prod(min(len(each), MOST_ALTERNATIVES) for each in choices[:1000]) > MOST_ALTERNATIVES
            or choices[1000:]
        ):
            choices = [[[Word(ANY, "…")] * 2]]
        for chosen in product(*choices):
            words = [program, *(word for each in chosen for word in each)]
            windows = self.script.platform is Platform.WINDOWS
            for shell, code in read_call(self.found, words, node.line, windows=windows):
                read_code(self.found, code, shell, node.line)

    def _arguments(self, element: Node) -> list[list[Word]]:
        """The arguments that a program may get for one element of its call."""
        if element.kind == "CommandParameter":
            is_plain = not element.children
            return [[Word(literal(element.written) if is_plain else ANY, element.written)]]
        if element.kind == "ArrayLiteral" and all(each.constant for each in element.children):
            # Its items become one argument or several, depending on the version and the spaces.
            items = [literal(each.detail) for each in element.children]
            return [[Word(text, element.written) for text in texts] for texts in ([",".join(items)], items)]
        words = self._words(element)
        # A list becomes several arguments, and so does a text with quotes in it in Windows PowerShell.
        choices = [
            [word, Word(ANY, word.written)] if re.search(f'[{ANY}"]|^--%', word.text) else [word]
            for word in words
            # Windows PowerShell leaves out an empty text, where PowerShell 7 leaves out only $null.
            if word.text or self.script.shell is Shell.PWSH
        ]
        return choices + [[]] * any(not word.text for word in words)

    def _words(self, node: Node) -> list[Word]:
        names = tuple(self._names(node))
        return [Word(text, node.written, names) for text in self.expressions.texts(node)]


def _begins_whole(block: Node) -> bool:
    """Whether it is a begin block whose statements all run before the next block does."""
    pending = [block]
    while pending:
        node = pending.pop()
        if node.kind in ("ReturnStatement", "BreakStatement", "ContinueStatement", "TrapStatement"):
            return False
        pending += node.children if node.kind not in ("FunctionDefinition", "ScriptBlockExpression") else ()
    return block.written.lower().startswith("begin")


def _has_input(command: Node) -> bool:
    pipeline = command.parent
    return bool(pipeline and pipeline.kind == "Pipeline" and pipeline.children[0] is not command)


def _piped_into(command: Node) -> Iterator[Node]:
    pipeline = command.parent
    if pipeline and pipeline.kind == "Pipeline" and command in pipeline.children[1:3]:
        yield pipeline.children[0]


def _sends_blocks(node: Node) -> bool:
    return node.kind == "Command" and node.children[0].detail.lower().rpartition("\\")[2] in _SENDS_BLOCKS


def _run_elsewhere(nodes: list[Node]) -> set[Node]:
    """What may go to a job or a computer that lacks the script's functions and variables."""
    sending = set(filter(_sends_blocks, nodes))
    sent: set[Node] = set()
    for node in nodes:
        is_background = node.kind in ("Pipeline", "PipelineChain") and node.detail == "True"
        # A block that is kept in a variable, or given to a function, can be sent from there.
        is_loose = sending and node.kind == "ScriptBlockExpression" and not _is_run_in_place(node)
        if is_background or is_loose or node.parent in sent or node.parent in sending:
            sent.add(node)
    return sent


def _is_run_in_place(block: Node) -> bool:
    command = block.parent
    if not command or command.kind != "Command":
        return False
    return command.children[0] is block or command.children[0].detail.lower() in _RUNS_BLOCKS
