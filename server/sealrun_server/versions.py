"""The order of versions, as dpkg, rpm, Windows and macOS write them: 9 before 10, and 2.0-beta before 2.0."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

_LONGEST = 200
_VERSION = re.compile(
    r"""(?: (?P<epoch>\d{1,9}) : )? v?
    (?P<numbers> \d++ (?: (?:[._]|,\ ?) \d++ )*+ )
    (?P<rest> [\w.+~^:-]*+ (?: \ [\w.+~()\ -]++ | \([\w.\ -]++\) )? )""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
# A date, or a number with its unit.
_NO_VERSION = re.compile(r"\d{4}-\d\d(-\d\d([T ].*)?)?|[\d.]+ ?[kmgt]i?b", re.IGNORECASE)
_PRERELEASE = re.compile(
    r"[. _-]?((?i:alpha|beta|rc|pre|preview|dev|snapshot)(?![a-zA-Z])|(?:[abd]|fc)(?=\d))"
)
_STAGES = {"a": "alpha", "b": "beta", "fc": "rc", "d": "~dev", "dev": "~dev", "snapshot": "~snapshot"}
# A package's revision, or a build's number as in 5.17.11 (34827).
_REVISION = re.compile(r"(.*)-(\d.*)|([^ (]*) ?\((.*)\)")
# Debian's marks for a source that it has repacked.
_REPACKED = re.compile(r"[+.~](dfsg|ds|repack)\d*(\.\d+)?$")
_PART = re.compile(r"(\+?~|\^)|([^\da-z~^]*)(?:(\d+)|([a-z]+))")
# What may follow a part of a program's own version, lowest first.
_NEXT = ("~", "end", "^", "0", "a", "+~", "+0", "+a", "-0", "-a", ".a", ".0")
_RANKS = {kind: chr(ord("A") + rank) for rank, kind in enumerate(_NEXT)}
_DPKG_PART = re.compile(r"(\D*)(\d*)")
_RPM_PART = re.compile(r"([~^])|(\d+)|([a-zA-Z]+)")
_OLD_JAVA = re.compile(r"1\.[5-8]\.0_\d|[5-8]u\d")
_WINDOWS = re.compile(r"(?:10\.0|6\.[1-3])\.(\d{4,5})(\.\d+)?")
_WINDOWS_BUILD = re.compile(r"\d{4,5}(\.\d+)?")
# What only one system's packages have in their versions.
_MARKS = {
    "dpkg": re.compile(r"[+~]deb\d|ubuntu|dfsg|~bpo|\+nmu|\+(b|ds)\d*(-|$)"),
    "rpm": re.compile(r"[.+](el|fc|amzn)\d|\^"),
}


class Version(NamedTuple):
    epoch: int | None
    # These two as they were written. The revision, or a build's number, is empty where there is none.
    upstream: str
    revision: str
    # Sorts as people order the program's own version, without the packager's marks.
    bare: str
    # Whether it is written as only a package's is, and whose, if that shows.
    is_package: bool
    system: str | None
    # Whether `bare` reads more into it than dpkg and rpm do, as with a beta.
    is_interpreted: bool

    @property
    def key(self) -> str:
        return self.bare + (self.revision and _key(self.revision))


@functools.lru_cache(maxsize=8192)
def _read(text: str) -> Version | None:
    whole = _VERSION.fullmatch(text)
    if whole is None or _NO_VERSION.fullmatch(text):
        return None
    rest, revision = whole["rest"], ""
    if parts := _REVISION.fullmatch(rest):
        rest, revision = parts[1] or parts[3] or "", parts[2] or parts[4]
    really, own = _read(rest.partition("really")[2].lstrip(".")), _REPACKED.sub("", rest)
    system = next((name for name, mark in _MARKS.items() if mark.search(text)), None)
    return Version(
        epoch=int(whole["epoch"]) if whole["epoch"] else None,
        upstream=whole["numbers"] + rest,
        revision=revision,
        bare=really.bare if really else _bare_key(whole["numbers"], own),
        is_package=bool(whole["epoch"] or system or (parts and parts[2])),
        system=system,
        is_interpreted=bool(really or own != rest or _PRERELEASE.match(rest)),
    )


def read_version(text: str) -> Version | None:
    return _read(text.strip()) if len(text) <= _LONGEST else None


def compare(version: Version, bound: Version) -> int | None:
    """Below, at or above zero. `bound` is what someone asked about, and what it leaves out does not count.

    Whoever asks for < 1.8.7 means the program's version, which in 2:1.8.4-2+deb12u2 is 1.8.4.
    None where the answer depends on something that neither of them shows.
    """
    if version.is_package or bound.is_package:
        systems = systems_of([version] if version.system else [bound])
        signs = {_as_packages(version, bound, system) for system in systems}
    else:
        signs = {_sign(version.key, bound.key) if bound.revision else _sign(version.bare, bound.bare)}
        # Zoom writes one release as 5.17.11 (31580) and as 5.17.11.31580. Others mean a fourth number by that.
        if version.revision.isdigit() and (version.upstream.count("."), bound.upstream.count(".")) == (2, 3):
            signs.add(_sign(_bare_key(f"{version.upstream}.{version.revision}", ""), bound.bare))
    return signs.pop() if len(signs) == 1 else None


def is_within(version: Version, bound: Version) -> bool:
    """Whether the bound is only its first numbers, as 10.0.19045 is of 10.0.19045.4046, or lacks only a flavour."""
    is_same_epoch = None in (version.epoch, bound.epoch) or version.epoch == bound.epoch
    if bound.revision:
        flavoured = re.match(rf"{re.escape(bound.revision)}[.-][a-z]", version.revision)
        return is_same_epoch and version.upstream == bound.upstream and bool(flavoured)
    own = re.match(r"\d+(\.\d+)+", version.upstream.rpartition("really")[2].lstrip("."))
    # With a colon, it is an address and its port.
    if not own or ":" in version.upstream or not re.fullmatch(r"\d+(\.\d+)*", bound.upstream):
        return False
    ours, theirs = ([*map(int, each.split("."))] for each in (own[0], bound.upstream))
    return is_same_epoch and (ours + [0] * len(theirs))[: len(theirs)] == theirs


def are_java_spellings(*versions: Version) -> bool:
    """Whether they may number Java differently: 1.8.0_391 is also 8u391 and 8.0.3910."""
    texts = [each.upstream for each in versions]
    ways = {(text[0] == "1", "u" in text) for text in texts if re.match(r"(1\.)?[5-8](\D|$)", text)}
    return len(ways) > 1 and any(map(_OLD_JAVA.match, texts))


def are_windows_spellings(*versions: Version) -> bool:
    """Whether they may number Windows differently: 10.0.22631.3296 is also 22631.3296, and Windows 11."""
    texts = [each.upstream for each in versions]
    builds = [int(found[1]) for each in texts if (found := _WINDOWS.fullmatch(each))]
    is_eleven = any(22000 <= each < 30000 for each in builds) and {"10", "11", "11.0"} & set(texts)
    return bool(builds and (is_eleven or any(map(_WINDOWS_BUILD.fullmatch, texts))))


def systems_of(versions: Iterable[Version]) -> list[str]:
    """The package managers that they may come from."""
    return sorted({each.system for each in versions if each.system} or _MARKS)


def package_key(version: Version, system: str) -> tuple[Any, Any]:
    """Sorts as that package manager does, within one epoch."""
    return _ORDERS[system](version.upstream), _ORDERS[system](version.revision)


def _as_packages(version: Version, bound: Version, system: str) -> int:
    # dpkg always reports an epoch that it has. Lists of rpm's packages mostly leave it out.
    epoch = (version.epoch or 0) if system == "dpkg" else version.epoch
    if epoch is not None and bound.epoch is not None and epoch != bound.epoch:
        return _sign(epoch, bound.epoch)
    if bound.revision:
        return _sign(package_key(version, system), package_key(bound, system))
    signs = {name: _sign(key(version.upstream), key(bound.upstream)) for name, key in _ORDERS.items()}
    is_disputed = len(set(signs.values())) > 1 and not (version.is_interpreted or bound.is_interpreted)
    return signs[system] if is_disputed else _sign(version.bare, bound.bare)


def _sign(ours: Any, theirs: Any) -> int:
    return int(ours > theirs) - int(ours < theirs)


def _dpkg_key(text: str) -> list[int]:
    """Text and numbers take turns. In text, ~ is before the end, and letters are before other signs."""
    key = []
    for signs, digits in _DPKG_PART.findall(text or "0"):
        key += [-1 if each == "~" else ord(each) + 256 * (not each.isalpha()) for each in signs]
        key += [0, int(digits or 0)]
    return key


def _rpm_key(text: str) -> list[tuple[int, Any]]:
    """Separators do not count. Lowest first: ~, the end, ^, letters, a number."""
    parts = _RPM_PART.findall(text)
    key: list[tuple[int, Any]] = [
        (3, int(digits)) if digits else (2, letters) if letters else (-1 if mark == "~" else 1, "")
        for mark, digits, letters in parts
    ]
    return [*key, (0, "")]


_ORDERS: dict[str, Callable[[str], Any]] = {"dpkg": _dpkg_key, "rpm": _rpm_key}


def version_key(text: str) -> str | None:
    """Text that sorts in version order, from the first number on. None where there is none."""
    version = read_version(re.sub(r"^\D+", "", text))
    return version and version.key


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
