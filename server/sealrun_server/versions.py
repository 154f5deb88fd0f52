"""The order of versions, as dpkg, rpm, Windows and macOS write them: 9 before 10, and 2.0-beta before 2.0."""

import functools
import re
from typing import NamedTuple

_LONGEST = 200
_VERSION = re.compile(
    r"""(?: (?P<epoch>\d{1,9}) : )? v?
    (?P<numbers> \d++ (?: (?:[._]|,\ ?) \d++ )*+ )
    (?P<rest> [\w.+~^:-]*+ (?: \ [\w.+~()\ -]++ | \([\w.\ -]++\) )? )""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
# A date, or a number with its unit.
_NO_VERSION = re.compile(r"\d{4}-\d\d(-\d\d([T ].*)?)?|[\d.]+ ?[kmgt]i?b", re.IGNORECASE)
_PRERELEASE = re.compile(r"[. _-]?((?i:alpha|beta|rc|pre|preview|dev|snapshot)(?![a-zA-Z])|[ab](?=\d))")
_STAGES = {"a": "alpha", "b": "beta", "dev": "~dev", "snapshot": "~snapshot"}
# A package's revision, or a build's number as in 5.17.11 (34827).
_REVISION = re.compile(r"(.*)-(\d.*)|([^ (]*) ?\((.*)\)")
# Debian's marks for a source that it has repacked.
_REPACKED = re.compile(r"[+.~](dfsg|ds|repack)\d*(\.\d+)?$")
_PART = re.compile(r"(\+?~|\^)|([^\da-z~^]*)(?:(\d+)|([a-z]+))")
# What may follow a part, lowest first. Where dpkg and rpm differ, it is as in the one whose packages
# use that form: + is dpkg's, and 2.el9 before 2.1.el9 is rpm's.
_NEXT = ("~", "end", "^", "0", "a", "+~", "+0", "+a", "-0", "-a", ".a", ".0")
_RANKS = {kind: chr(ord("A") + rank) for rank, kind in enumerate(_NEXT)}


class Version(NamedTuple):
    """Each text sorts in version order."""

    epoch: int | None
    # These two as a package manager orders them.
    upstream: str
    # Empty where there is none.
    revision: str
    # The program's own version as people order it, without the packager's marks.
    bare: str


@functools.lru_cache(maxsize=8192)
def _read(text: str) -> Version | None:
    whole = _VERSION.fullmatch(text)
    if whole is None or _NO_VERSION.fullmatch(text):
        return None
    rest, revision = whole["rest"], ""
    if parts := _REVISION.fullmatch(rest):
        rest, revision = parts[1] or parts[3] or "", _key(parts[2] or parts[4])
    really = _read(rest.partition("really")[2].lstrip("."))
    bare = really.bare if really else _bare_key(whole["numbers"], _REPACKED.sub("", rest))
    upstream = _key(whole["numbers"] + rest)
    return Version(int(whole["epoch"]) if whole["epoch"] else None, upstream, revision, bare)


def read_version(text: str) -> Version | None:
    return _read(text.strip()) if len(text) <= _LONGEST else None


def compare(version: Version, bound: Version) -> int:
    """Below, at or above zero. `bound` is what someone asked about, and what it leaves out does not count.

    Whoever asks for < 1.8.7 means the program's version, which in 2:1.8.4-2+deb12u2 is 1.8.4. An epoch counts
    only where both have one, since advisories give rpm's and inventories mostly leave it out.
    """
    if version.epoch is not None and bound.epoch is not None and version.epoch != bound.epoch:
        return version.epoch - bound.epoch
    ours, theirs = (each[1:3] if bound.revision else (each.bare,) for each in (version, bound))
    return (ours > theirs) - (ours < theirs)


def version_key(text: str) -> str | None:
    """Text that sorts in version order, from the first number on. None where there is none."""
    version = read_version(re.sub(r"^\D+", "", text))
    return version and version.bare + version.revision


def _bare_key(numbers: str, rest: str) -> str:
    """1.0 is 1.0.0: macOS and Windows leave out the zeros that others write."""
    if stage := _PRERELEASE.match(rest):
        name = stage[1].lower()
        rest = f"~{_STAGES.get(name, name)}{rest[stage.end() :].lstrip('. ')}"
    return _key(re.sub(r"(\D+0+)+$", "", numbers) + rest)


def _key(text: str) -> str:
    key = ""
    for mark, separator, digits, letters in _PART.findall(text.lower()):
        before = separator[:1] if separator[:1] in ("", "+", "-") else "."
        if mark:
            key += _RANKS[mark]
        elif digits:
            number = digits.lstrip("0")
            key += f"{_RANKS[before + '0']}{len(number):03}{number}"
        else:
            key += f"{_RANKS[before + 'a']}{letters} "
    return key + _RANKS["end"]
