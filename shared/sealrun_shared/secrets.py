"""Finding secrets in text, in each way that it may spell them, and masking them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, AnyStr
from urllib.parse import quote, quote_plus

from sealrun_shared.tool import Parameter

MASK = "[secret]"
_COVERED = re.compile(b"\1+")
_UNICODE_ESCAPE = re.compile(r"(?<=\\u)[0-9a-f]{4}")
# Windows PowerShell, and Go apart from the apostrophe, escape these in JSON as well.
_HTML_ESCAPES = [{ord(each): f"\\u{ord(each):04x}" for each in group} for group in ("<>&'", "<>&")]


def secret_values(parameters: Iterable[Parameter], arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {p.name: arguments[p.name] for p in parameters if p.secret and p.name in arguments}


def masked(
    text: AnyStr, secrets: Iterable[AnyStr], mask: AnyStr, start: int = 0, stop: int | None = None
) -> AnyStr:
    """`text[start:stop]`, with every secret that reaches into it masked, even where secrets overlap."""
    present = [secret for secret in secrets if secret and secret in text]
    if not present:
        return text[start:stop]
    covered = bytearray(len(text))
    for secret in present:
        position = text.find(secret)
        while position >= 0:
            covered[position : position + len(secret)] = b"\1" * len(secret)
            position = text.find(secret, position + len(secret))
    between: list[AnyStr] = []
    for stretch in _COVERED.finditer(covered, start, len(text) if stop is None else stop):
        between.append(text[start : stretch.start()])
        start = stretch.end()
    between.append(text[start:stop])
    return mask.join(between)


def spellings(values: Iterable[Any]) -> set[str]:
    """As typed, inside JSON, in Bash's trace, and as Python's errors show it: escaped, or in a URL."""
    plain = set()
    for text in texts_in(values):
        plain |= {text, text.strip(), text.replace("\r\n", "\n"), text.replace("\n", "\r\n")}
    escaped = {spelling for text in plain for spelling in _json_spellings(text)}
    # JSON text held in a JSON string.
    twice = {json.dumps(text, ensure_ascii=False)[1:-1] for text in escaped}
    shown = {repr(form)[start:-1] for text in plain for form, start in ((text, 1), (text.encode(), 2))}
    in_url = {form for text in plain for form in (quote(text), quote(text, safe=""), quote_plus(text))}
    traced = {
        form for text in plain for form in (text.replace("'", "'\\''"), "".join(f"\\{each}" for each in text))
    }
    return (plain | escaped | twice | shown | in_url | traced) - {""}


def texts_in(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | dict):
            yield from texts_in(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, float):
            yield from (repr(value).removesuffix(".0"), repr(value).upper())
        elif value is not None and not isinstance(value, bool):
            yield str(value)


def _json_spellings(text: str) -> Iterator[str]:
    for ascii_only in (False, True):
        escaped = json.dumps(text, ensure_ascii=ascii_only)[1:-1]
        for spelling in (escaped, escaped.replace("/", "\\/"), *map(escaped.translate, _HTML_ESCAPES)):
            yield spelling
            yield _UNICODE_ESCAPE.sub(lambda digits: digits[0].upper(), spelling)
