"""Numbers, true, false and null without JMESPath's backticks, as people and models write them."""

import json
import re

# Keeps a bare number as it was typed: as a version, 120.10 is not 120.1.
TYPED = "typed number"
_COMPARISON = r"[<>]=?|[=!]="
_QUOTED = "|".join(rf"{mark}(?:\\[\s\S]|[^{mark}\\])*{mark}" for mark in "'`\"")
_BARE = re.compile(
    # Quoted text is left alone, and so is the number that ends an index or a slice.
    rf"{_QUOTED}|(?P<before>(?P<op>{_COMPARISON})|^|[(,]|&&|\|\||\[\?|[\[:](?!\s*-?\d+\s*]))\s*"
    r"(?:(?P<version>\d+(?:\.\d+){2,})|(?P<number>-?\d+(?:\.\d+)?)|(?P<value>(?i:true|false|null)|\[]))"
    rf"(?![\w.\[]|\s*:)(?=\s*(?P<next_op>{_COMPARISON})|)"
)
# With a zero at either end, it would be another text once it has been read.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?")


def spelt_out(text: str) -> str:
    return _BARE.sub(_literal, text)


def _literal(match: re.Match[str]) -> str:
    before, number, value = match["before"], match["number"], match["value"]
    if match["version"]:
        return f"{before} '{match['version']}'"
    if number and (match["op"] or match["next_op"]):
        return f"{before} `{json.dumps({TYPED: number})}`"
    if number and _PLAIN_NUMBER.fullmatch(number):
        return f"{before} `{number}`"
    # Elsewhere, [] flattens, and True is a field.
    if value and (match["op"] or value in ("true", "false", "null")):
        return f"{before} `{value.lower()}`"
    return match[0]
