"""Bash and zsh as hosts: values become shell variables."""

import re
from collections.abc import Mapping
from importlib import resources
from typing import Any

import msgspec

from sealrun_agent.execution.host import Host, join_fields
from sealrun_shared.errors import Invalid, Refused
from sealrun_shared.secrets import secret_values
from sealrun_shared.shebang import shell_options
from sealrun_shared.text import quoted
from sealrun_shared.tool import Revision, ValueType

_LAUNCHER = resources.files(__package__).joinpath("launcher.sh").read_text("ascii").encode()
# Functions defined under `emulate` keep zsh's default options, whichever ones the script sets.
_ZSHENV = b"""emulate -R zsh -c 'source "$ZDOTDIR/launcher.sh"'\nunset ZDOTDIR\n"""
# Last of all, so that the #! line's options act on the script alone: -x would show the launcher's values.
_SET_OPTIONS = b'eval "unset -v _options${_options:+; set$_options}"\n'
# The system's zshenv always runs. If it moved ZDOTDIR, a user's file would run in place of the launcher.
# The failure waits for a request, so that it is always reported as that run's.
_ZSH_START = """[[ $ZDOTDIR == "${1:h}" ]] && exec "$0" "$1"
read -rd '' _request
print -u2 "The system's zshenv changes ZDOTDIR, so nothing ran. Have it keep a ZDOTDIR that is already set."
exit 125"""
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


class BashHost(Host):
    script_name = "script.sh"
    has_loggers = True

    def _prepare(self, program: str, ahead: bool) -> tuple[list[str], dict[str, str]]:
        launcher = self._workspace.write(self.account, "launcher.sh", _LAUNCHER + _SET_OPTIONS)
        # Bash expands BASH_ENV once, so the path goes through a second variable to stay as it is.
        environment = {"BASH_ENV": "$_LAUNCHER", "_LAUNCHER": launcher}
        return [program, str(self._workspace.folder / self.script_name)], environment

    def listen(self) -> None:
        super().listen()
        self.ready.set_result(None)

    def _encode(self, revision: Revision, values: Mapping[str, Any]) -> tuple[bytes, bytes]:
        try:
            options = shell_options(revision.script)
        except Invalid as error:
            raise Refused(f"{error.message} Then publish the tool again.") from error
        # A trace quotes values in ways of its own, in which a secret would not be masked.
        if "xtrace" in options and secret_values(revision.parameters, values):
            options.remove("xtrace")
        fields = [field for name in options for field in ("option", name)]
        positions = {}
        for parameter in revision.parameters:
            # The shell would evaluate a subscript in a name.
            if not _NAME.fullmatch(parameter.name):
                raise Refused(f"{quoted(parameter.name)} cannot be a shell variable. Rename the parameter.")
            value = values.get(parameter.name)
            text = "" if value is None else _text(value)
            if parameter.type is ValueType.ARRAY:
                items = value or []
                fields += ["array", parameter.name, str(len(items)), *map(_text, items)]
            else:
                fields += ["variable", parameter.name, text]
            if parameter.position and value is not None:
                positions[parameter.position] = text
        for position in range(1, max(positions, default=0) + 1):
            fields += ["position", positions.get(position, "")]
        source = revision.script.source.removeprefix("\ufeff").replace("\r\n", "\n")
        return source.encode(), join_fields([*fields, "run"])


class ZshHost(BashHost):
    script_name = "script.zsh"

    def _prepare(self, program: str, ahead: bool) -> tuple[list[str], dict[str, str]]:
        folder = self._workspace.folder
        self._workspace.write(self.account, "launcher.sh", _LAUNCHER)
        # Read in place of ~/.zshenv, the only file of the user's that zsh would run before a script.
        self._workspace.write(self.account, ".zshenv", _ZSHENV + _SET_OPTIONS)
        command = [program, "-f", "-c", _ZSH_START, program, str(folder / self.script_name)]
        return command, {"ZDOTDIR": str(folder)}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
