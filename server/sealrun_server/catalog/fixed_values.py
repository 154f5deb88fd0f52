"""Keeping the values of `fixed` parameters from people who do not build tools."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from sealrun_server.catalog.flows.checks import leaves
from sealrun_shared.secrets import masked
from sealrun_shared.tool import Parameter, Revision

FIXED, CHANGED = "(fixed)", "(fixed, and changed)"
# A shorter text is withheld only where it stands alone, or it would blot out parts of other words.
_SHORTEST_PART = 4


def withheld(revision: Revision, *, since: Revision | None = None) -> Revision:
    """With a marker for each value, and without the words and limits that could give it away."""
    earlier = {each.name: _spelt(each) for each in since.parameters if each.fixed} if since else {}

    def marked(parameter: Parameter) -> Parameter:
        is_same = earlier.get(parameter.name) in (None, _spelt(parameter))
        marker = FIXED if is_same else CHANGED
        return Parameter(
            parameter.name, parameter.type, default=marker, fixed=True, position=parameter.position
        )

    # A stored secret has no value in the definition.
    parameters = (marked(each) if each.fixed and not each.secret else each for each in revision.parameters)
    return replace(revision, parameters=tuple(parameters))


def withheld_from(arguments: Mapping[str, Any], flows: Iterable[Revision]) -> dict[str, Any]:
    """A step's arguments, with a marker wherever they repeat a fixed input of these flows."""
    inputs = [each.default for flow in flows for each in flow.parameters if each.fixed]
    # Any argument could be true or false by chance.
    values = [each for each in leaves(inputs) if each not in (None, "") and not isinstance(each, bool)]
    texts = [text for text in map(str, values) if len(text) >= _SHORTEST_PART]

    def shown(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: shown(each) for name, each in value.items()}
        if isinstance(value, list):
            return [shown(each) for each in value]
        if value in values and not isinstance(value, bool):
            return FIXED
        return masked(value, texts, FIXED) if isinstance(value, str) else value

    return {name: shown(each) for name, each in arguments.items()} if values else dict(arguments)


def _spelt(parameter: Parameter) -> bytes:
    """As JSON, where 1 is not true."""
    return msgspec.json.encode(parameter.default, order="deterministic")
