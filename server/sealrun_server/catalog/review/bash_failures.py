"""Whether a shell script stops where a command fails, or goes on without its output."""

import re

from sealrun_server.catalog.review.bash_tree import Command, Group, Statement, Substitution, Text


class Guards:
    """Marks the assignments, such as `a=$(mktemp) || exit`, that the script does not outlive if they fail."""

    def __init__(self) -> None:
        self._stops_at_errors = False
        self._may_be_turned_off = False

    def see_outermost(self, statement: Statement, *, may_be_skipped: bool) -> None:
        """Anywhere else, `set -e` may be suspended, as it is in all that runs for a condition."""
        match statement:
            case Group([Command() as command], certain=True):
                if re.match(r"set( -\w+| pipefail| nounset)* (-[a-z]*e|errexit)", _text(command)):
                    self._stops_at_errors |= not command.redirects and not may_be_skipped
                elif self._stops_at_errors and not self._may_be_turned_off:
                    _mark(command)

    def see_group(self, group: Group) -> None:
        match group.statements:
            case [Command() as command, Group(follows_failure=True) as rescue] if _exits(rescue):
                _mark(command)

    def see_command(self, command: Command) -> None:
        if command.words and not command.keyword:
            name = command.words[0].constant
            is_plain_set = name == "set" and re.fullmatch(r"[-\w ]+", _text(command))
            self._may_be_turned_off |= name in (None, "set", "command", "builtin") and not is_plain_set


def _text(command: Command) -> str:
    return " ".join(word.constant or "?" for word in command.words)


def _mark(command: Command) -> None:
    # With a word, such as `local`, the status is that of the word. With several outputs, it is the last one's.
    if not command.words and not command.redirects:
        parts = [part for each in command.assignments for item in each.items for part in item.parts]
        match [part for part in parts if not isinstance(part, Text)]:
            case [Substitution() as output] if _has_its_commands_status(output.body):
                output.is_checked = True


def _has_its_commands_status(body: Statement) -> bool:
    """Not after ! or before &, where a failure is a success."""
    match body:
        case Group([Group([Command() | Group(is_pipeline=True)], certain=True)]):
            return True
    return False


def _exits(rescue: Group) -> bool:
    """Whether it is `exit`, after nothing but fixed messages."""
    commands = _in_order(Group(rescue.statements))
    if not commands or commands[-1].redirects or not re.fullmatch(r"exit( \d{1,3})?", _text(commands[-1])):
        return False
    return all(
        re.match("(echo|printf) ", _text(each))
        and not each.assignments
        and all(word.constant is not None for word in (*each.words, *(one.target for one in each.redirects)))
        for each in commands[:-1]
    )


def _in_order(statement: Statement) -> list[Command]:
    """Its commands if they all run, one after another. Otherwise none."""
    if isinstance(statement, Command):
        return [statement]
    parts = (
        [_in_order(each) for each in statement.statements]
        if isinstance(statement, Group) and statement.certain
        else []
    )
    return [command for part in parts for command in part] if all(parts) else []
