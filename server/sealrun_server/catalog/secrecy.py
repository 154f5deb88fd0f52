"""Which parts of a parameter's value are secret."""

import operator
import re
from dataclasses import astuple, dataclass, replace
from typing import Any

from sealrun_server.catalog import spelling
from sealrun_shared.tool import HttpRequest, McpCall, Parameter, Revision

_SECRET_NAME = re.compile(
    r"((password|passwd|passphrase|secret|(api|private)key|(access|refresh|auth|api)token)s?|^token)$"
)


@dataclass(frozen=True)
class Secrecy:
    whole: bool = False
    # Folded names. They count at any depth, so a schema that contains itself needs no paths.
    fields: frozenset[str] = frozenset()
    # Nothing says which fields are secret, so any text inside may be.
    unknown: bool = False
    # It is such a field, or lies in one.
    doubtful: bool = False

    def __or__(self, other: "Secrecy") -> "Secrecy":
        return Secrecy(*map(operator.or_, astuple(self), astuple(other)))

    def inside(self, name: str, value: Any) -> "Secrecy":
        """That of one field of the value."""
        if (is_secret_name(name) and _could_be_secret(value)) or spelling.folded(name) in self.fields:
            return WHOLE
        return replace(self, doubtful=True) if self.unknown else self


WHOLE = Secrecy(whole=True)


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(spelling.folded(name)) is not None


def _could_be_secret(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_could_be_secret, value.values() if isinstance(value, dict) else value))
    return type(value) in (str, int, float)


def declared_secrecy(revision: Revision, parameter: Parameter) -> Secrecy | None:
    """Only a connector's tool has secret fields: a device masks whole arguments."""
    if parameter.secret:
        return WHOLE
    if parameter.holds_objects and isinstance(revision.body, HttpRequest | McpCall):
        return Secrecy(fields=frozenset(map(spelling.folded, parameter.secret_fields or ())))
    return None
