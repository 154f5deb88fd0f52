"""What a built-in tool's output leaves open: lists that were cut, sums that are partial, and nulls."""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from sealrun_server.expressions import Doubted, Fields, Unknown, no_answer
from sealrun_shared.tool import Revision

Schema = Mapping[str, Any]
# Each list, with the field that counts it.
_LISTS = {
    "disk.largest": {"folders": "total"},
    "logs.errors": {"errors": "total", "crashes": "crash_total"},
    "network.config": {"adapters": "total"},
    "network.dns.lookup": {"addresses": "total"},
    "network.ports": {"listeners": "total"},
    "network.proxy": {"settings": "total"},
    "network.vpn": {"connections": "total"},
    "printer.list": {"printers": "total"},
    "process.top": {"processes": "total"},
    "security.admins": {"admins": "total"},
    "security.antivirus": {"products": "total"},
    "security.certificates": {"certificates": "total"},
    "security.encryption": {"volumes": "total"},
    "service.status": {"services": "total"},
    "software.list": {"software": "total"},
    "startup.items": {"items": "total"},
    "updates.pending": {"updates": "total"},
}
# These hold the largest entries, so their first ones are an answer in themselves.
_TOPS = ("folders", "processes", "unfinished")
# network.config lists this many of each, and does not count them.
_MOST_ADDRESSES = 16
_LIBRARY = Path(__file__).with_name("library")

# Stands for any other tool that takes a `limit`. A clone keeps no trace of its origin, so its shape must tell.
LIKE_A_BUILTIN = "any listing"
_ALL_LISTS = {name: count for lists in _LISTS.values() for name, count in lists.items()}


def is_like_a_builtin(revision: Revision) -> bool:
    return not builtin_suffix(revision.id) and any(each.name == "limit" for each in revision.parameters)


def _lists_of(tool: str) -> dict[str, str]:
    return _ALL_LISTS if tool == LIKE_A_BUILTIN else _LISTS.get(builtin_suffix(tool) or "", {})


def builtin_suffix(tool: str) -> str | None:
    """From an id, with or without its platform."""
    found = re.fullmatch(r"(?:(?:linux|macos|windows|server)\.)?builtin\.(.+)", tool)
    return found and found[1]


def with_doubts(tool: str, output: Any) -> Any:
    """So that what a tool did not return, or could not know, is not taken to be missing from the device."""
    return with_doubts_of_any([tool], output)


def with_doubts_of_any(tools: Collection[str], value: Any) -> Any:
    """For what a branch or a loop hands on, which may be the output of any of these tools, or lists of those."""
    suffixes = {suffix for tool in tools if tool and (suffix := builtin_suffix(tool))}
    lists = {name: count for tool in tools if tool for name, count in _lists_of(tool).items()}
    if any(tool.startswith("flow.") for tool in tools if tool):
        return _with_open_nulls(_with_cuts(value, lists, suffixes))
    return _with_cuts(value, lists, suffixes)


class Outputs(Fields):
    """The root of an expression over what tools gave."""

    # A clone keeps no trace of its origin, so the names beside a field must tell whose it is.
    def is_no_answer(self, owner: Collection[str], name: str) -> bool:
        return any(
            ("null" in field.get("type", ()) or None in field.get("enum", ()))
            and 3 * (shared := sum(each in owner for each in shape)) >= 2 * len(shape)
            and shared >= min(len(shape), 3)
            for field, shape in _builtin_fields().get(name, ())
        )

    def choices_of(self, owner: Collection[str], name: str) -> Collection[str]:
        for field, shape in _builtin_fields().get(name, ()):
            if "enum" in field and all(each in owner for each in shape):
                return list(filter(None, field["enum"]))
        return ()


def _with_open_nulls(value: Any) -> Any:
    """A flow's null stands for a step that was skipped, or for a built-in's null under another name."""
    if isinstance(value, list):
        return list(map(_with_open_nulls, value))
    if not isinstance(value, dict):
        return value
    whole = value if isinstance(value, Doubted) else Doubted(value)
    whole.update({name: _with_open_nulls(each) for name, each in value.items()})
    nulls = {name: no_answer(name) for name, each in value.items() if each is None}
    whole.in_tests = {**whole.in_tests, **nulls}
    return whole


def _with_cuts(value: Any, lists: dict[str, str], suffixes: set[str]) -> Any:
    if not (lists or "web_fetch" in suffixes):
        return value

    def doubted(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(doubted, part))
        if not isinstance(part, dict):
            return part
        inner = {name: doubted(each) for name, each in part.items() if type(each) in (list, dict)}
        doubts = dict(_cut_lists(part, lists, suffixes)) if inner else {}
        in_tests = dict(_partial_values(part, lists, suffixes))
        if not (doubts or in_tests):
            return part | inner if inner else part
        whole = Doubted(part | inner)
        whole.doubts, whole.tops, whole.in_tests = doubts, _TOPS, in_tests
        return whole

    return doubted(value)


def _cut_lists(part: dict[str, Any], lists: dict[str, str], suffixes: set[str]) -> Iterator[tuple[str, str]]:
    for name, entries in part.items():
        if not isinstance(entries, list):
            continue
        total = part.get(lists.get(name, ""))
        is_cut = isinstance(total, int) and total > len(entries)
        alone = f"; for those alone, write {name}[:{len(entries)}]" * bool(entries)
        if name == "folders" and name in lists and part.get("partial") is True:
            yield (
                name,
                f"the tool could not measure all of '{name}' (raise max_seconds, or narrow its path{alone})",
            )
        elif is_cut and name in _TOPS:
            yield name, f"the tool returned only the top entries of '{name}' (raise its limit{alone})"
        elif is_cut:
            yield name, f"the tool returned only part of '{name}' (narrow its search, or raise its limit)"
        elif name == "unfinished" and "folders" in lists and _may_be_cut(entries, part):
            yield name, f"the tool may have returned only part of '{name}' (raise its limit{alone})"
        elif (
            "network.config" in suffixes
            and name in ("addresses", "dns_servers")
            and len(entries) == _MOST_ADDRESSES
        ):
            yield (
                name,
                f"the tool returns only the first {_MOST_ADDRESSES} of '{name}' (that is fixed{alone})",
            )


def _may_be_cut(unfinished: list[Any], output: dict[str, Any]) -> bool:
    """It shares its limit with `folders`, so it is whole if it is the shorter."""
    folders, total = output.get("folders"), output.get("total")
    return (
        isinstance(folders, list)
        and isinstance(total, int)
        and max(len(folders), 1) <= len(unfinished) < total
    )


def _partial_values(
    part: dict[str, Any], lists: dict[str, str], suffixes: set[str]
) -> Iterator[tuple[str, Unknown]]:
    if "folders" in lists and (part.get("partial") is True or part.get("complete") is False):
        for name in ("measured_gb", "size_gb"):
            if isinstance(part.get(name), int | float):
                why = f"'{name}' counts only what the tool could read in time (raise max_seconds, or narrow its path)"
                yield name, Unknown(why, at_least=part[name])
    if "web_fetch" in suffixes and part.get("truncated") is True:
        yield "text", Unknown("the page's text was cut (raise max_characters)", part.get("text") or None)


@functools.cache
def output_schema(suffix: str) -> Schema:
    """Of that built-in. Empty if it has none."""
    file = _LIBRARY / suffix / "output.schema.json"
    return json.loads(file.read_bytes()) if file.is_file() else {}


@functools.cache
def _builtin_fields() -> dict[str, list[tuple[Schema, Collection[str]]]]:
    """By name, each field's schema, with the fields of the object that it stands in."""
    found = defaultdict(list)
    # The calculator's null is the group of the rows that have none, and so is known.
    pending = [output_schema(each.name) for each in _LIBRARY.iterdir() if each.name != "calculator"]
    for schema in pending:
        fields = schema.get("items", schema).get("properties", {})
        pending += fields.values()
        for name, field in fields.items():
            found[name].append((field, fields.keys()))
    return found
