"""Text that stands for an amount, a moment or an address, and so must not be ordered by its letters."""

import ipaddress
import re
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

SIZE, PERCENTAGE, DURATION, RATE = "a size", "a percentage", "a duration", "a data rate"
WITH_SECONDS = "a time with seconds"
WITH_UNIT = "a number with a unit"
IPV4, IPV6 = "an IPv4 address", "an IPv6 address"
# With how one is written.
AMOUNTS = {SIZE: "10 GB", PERCENTAGE: "90%", DURATION: "12h", RATE: "100 Mbps", WITH_UNIT: "-70 dBm"}
DATE, ZONED, UNZONED = "a date", "a time with its zone", "a time without a zone"
# Its order depends on habits that the text does not show, as in 01/02/2026 or 1,234.
LOCAL = "a date, time or number in a local format"
_AMOUNT = re.compile(r"(-?(?:0|[1-9]\d*)(?:\.\d+|,\d\d?)?) ?(%|°?[A-Za-z][A-Za-z/]{0,11})", re.ASCII)
_SIZE = re.compile(r"(?i:([kmgtp])(i?)b?|bytes?)|B")
_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+),? ?", re.ASCII)
_SECONDS = {
    name: Decimal(seconds)
    for names, seconds in {
        "ms": "0.001",
        "s sec secs second seconds": "1",
        "m min mins minute minutes": "60",
        "h hr hrs hour hours": "3600",
        "d day days": "86400",
        "w week weeks": "604800",
    }.items()
    for name in names.split()
}
# As .NET writes one of a day or more.
_TIME_SPAN = re.compile(r"(\d+)\.(\d\d):(\d\d):(\d\d(?:\.\d+)?)", re.ASCII)
_RATE = re.compile(r"([kKMGT]?)(?:bps|bit/s|b/s)")
# Any other word may turn the order round, as in "12 AM".
_UNITS = re.compile(
    r"dBm?|°[CF]|[kMG]?Hz|[mk]?(V|W|Wh|Ah)|mA|rpm|RPM|dpi|px|[kKMGT]i?B/s|MT/s|[un]s"
    r"|(month|year|core|cycle|file|item|page|error|update|user|bit)s?"
)
_CLOCK = re.compile(r"\d+(:\d\d){1,2}", re.ASCII)
_MAC = re.compile(
    r"[\da-f]{1,2}([:-][\da-f]{1,2}){5}|[\da-f]{12}|[\da-f]{4}(\.[\da-f]{4}){2}", re.ASCII | re.IGNORECASE
)
_IP = re.compile(
    r"(\d+(\.\d+){3}|[\da-f]*(:[\da-f]*){2,})(%[\w.-]+)?(/(\d{1,3}|255(\.\d{1,3}){3}))?",
    re.ASCII | re.IGNORECASE,
)
_PADDING = re.compile(r"\b0+(?=\d)", re.ASCII)
_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d.*)?)?", re.ASCII)
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_LOCAL = re.compile(
    rf"""\d+/\d+.* | \d\d?[.-]\d\d?[.-](19|20)\d\d(\ .*)? | \d\d?-\d\d-\d\d | -?[\d.]+(,\d+)+(\.\d+)?(\ ?[a-z%]+)?
    | [\d.-]+:\d\d(:\d\d.*|\ ?[ap]m) | \d+\ (year|month|week|day|hour|min|minute|second)s?,?\ .* | up\ \d.*
    | ([a-z]+,?\ )?(\d\d?[ -])?{MONTH}[ ,.-]+\d.*""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)


class Measure(NamedTuple):
    # Only those of one kind have an order.
    kind: str
    # One for each way to read it: a G is 1000 M or 1024 M.
    keys: tuple[Any, ...]


def _read_moment(text: str) -> Measure:
    try:
        moment = datetime.fromisoformat(f"{text}-01" if len(text) == 7 else re.sub(" (UTC|GMT)$", "Z", text))
    except ValueError:
        return Measure(LOCAL, ())
    if moment.tzinfo:
        return Measure(ZONED, (moment.timestamp(),))
    return Measure(UNZONED, (moment,)) if len(text) > 10 else Measure(DATE, (text,))


def is_same_address(value: str, bound: str) -> bool:
    """A MAC address however it is divided, or an IP address of which one leaves out the prefix or zone."""
    if not 2 < len(bound) < 100 or len(value) > 100:
        return False
    if _MAC.fullmatch(value) and _MAC.fullmatch(bound):
        # macOS leaves out leading zeros.
        digits = {
            "".join(part.zfill(2) for part in re.split("[:.-]", each.lower())) for each in (value, bound)
        }
        return len(digits) == 1
    own, asked = (read_address(each) if _IP.fullmatch(each) else None for each in (value, bound))
    if not (own and asked and own.kind == asked.kind):
        return False
    is_given = (True, *(mark in value and mark in bound for mark in "/%"))
    return all(
        ours == theirs
        for ours, theirs, counts in zip(own.keys[0], asked.keys[0], is_given, strict=True)
        if counts
    )


def network_around(value: str, bound: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    """The network that the bound names, if the value is a host in it. A default route holds every address."""
    if "/" not in bound or max(len(value), len(bound)) > 100 or not _IP.fullmatch(bound):
        return None
    try:
        host, network = ipaddress.ip_interface(value), ipaddress.ip_network(bound)
    except ValueError:
        return None
    is_host = "/" not in value or int(host.ip) != int(host.network.network_address)
    return (
        network if is_host and 0 < network.prefixlen < network.max_prefixlen and host.ip in network else None
    )


def read_address(text: str) -> Measure | None:
    """Its key is the address, the prefix's length and the zone."""
    try:
        address = ipaddress.ip_interface(_PADDING.sub("", text))
    except ValueError:
        return None
    key = int(address.ip), address.network.prefixlen, text.partition("%")[2].partition("/")[0]
    return Measure(IPV4 if address.version == 4 else IPV6, (key,))


def read_measure(text: str) -> Measure | None:
    if _ISO.fullmatch(text):
        return _read_moment(text)
    if text[:1].isdigit() and not _SPAN.sub("", text):
        spans = _SPAN.findall(text)
        if all(unit in _SECONDS for _, unit in spans):
            return Measure(DURATION, (sum(Decimal(count) * _SECONDS[unit] for count, unit in spans),))
    if span := _TIME_SPAN.fullmatch(text):
        days, hours, minutes, seconds = map(Decimal, span.groups())
        return Measure(DURATION, (((days * 24 + hours) * 60 + minutes) * 60 + seconds,))
    if amount := _AMOUNT.fullmatch(text):
        number, unit = Decimal(amount[1].replace(",", ".")), amount[2]
        if size := _SIZE.fullmatch(unit):
            power = " kmgtp".index((size[1] or " ").lower())
            return Measure(SIZE, (number * (1024 if size[2] else 1000) ** power, number * 1024**power))
        if rate := _RATE.fullmatch(unit):
            return Measure(RATE, (number * 1000 ** " kmgt".index((rate[1] or " ").lower()),))
        if unit == "%" or _UNITS.fullmatch(unit):
            return Measure(PERCENTAGE if unit == "%" else WITH_UNIT, ((unit, number),))
    if _CLOCK.fullmatch(text):
        kind = "a time" if text.count(":") == 1 else WITH_SECONDS
        return Measure(kind, (tuple(map(int, text.split(":"))),))
    may_be_address = text.count(":") > 1 or (text.count(".") == 3 and "/" in text)
    if may_be_address and (address := read_address(text)):
        return address
    return Measure(LOCAL, ()) if _LOCAL.fullmatch(text) else None
