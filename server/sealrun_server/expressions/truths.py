"""Values that JMESPath takes for true, or counts, although they may mean no."""

import re
from typing import Any

from sealrun_server.expressions import parsing
from sealrun_server.expressions.values import Unknown, is_false

# JMESPath takes these for true, as it does all text that is not empty. Windows' own programs translate them.
_NOES = re.compile(
    r"\$?false|no?|off|0|0x0|disabled|inactive|stopped|none|null|unknown|n/a|"
    r"|falsch|faux|falso|onwaar|falskt?|fałsz|ложь|nein|non|nee|nej|nei|nie|não|ne|nem|ei|нет|いいえ|否|아니요"
    r"|aus|deaktiviert|désactivé|inactif|desactivado|desativado|disattivato|uit|uitgeschakeld"
)


def word_of(text: str) -> str:
    return text.strip().lower().rstrip(".!") if len(text) < 20 else text[:20]


def may_mean_no(value: Any) -> bool:
    return bool(_NOES.fullmatch(word_of(value))) if isinstance(value, str) else value == 0


def doubt_of_null(node: Any, value: Any) -> Unknown | None:
    """For a value that is compared with null, and is not null but may mean the same."""
    if value == [] and parsing.is_selection(node):
        return Unknown(
            "a filter that nothing passes gives an empty list, and not null. Write LIST[?…] by itself "
            "for 'has one', and !LIST[?…] for 'has none'"
        )
    if value == {} and node["path"][-1:] != ("input",):
        return Unknown(
            "it is an empty object, which Windows PowerShell writes for no value. Test the field by itself, or with !"
        )
    return None


def doubt_of_list(node: Any, items: Any, *, is_counted: bool = False) -> Unknown | None:
    """A[].B[?…] gives a list for each A, and A[].on a value for each, however many of them say no."""
    if not (isinstance(items, list) and items) or parsing.is_as_written(node):
        return None
    is_projected = parsing.is_projected(node)
    if is_counted and not is_projected:
        return None
    if all(isinstance(each, list) for each in items):
        filled = sum(map(bool, items))
        if is_counted or not filled:
            return Unknown(
                "it tests or counts a list of lists, which has an item even for an empty one. Join them with "
                "[] at the end, as in output.adapters[].addresses[?…][]. To take it as it is, put it in exact(…)",
                at_least=filled if is_counted else None,
            )
        return None
    noes = [each for each in items if (each is False if is_counted else may_mean_no(each))]
    if noes if is_projected else all(map(is_false, items)):
        return Unknown(
            "it tests or counts a list in which an item may mean no. Put the test inside the brackets, as in "
            "output.adapters[?name == 'eth0' && up == true]. To take it as it is, put it in exact(…)"
        )
    return None
