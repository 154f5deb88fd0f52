"""Text with a version's shape that may as well be a date or a large number, and its order if it is."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

LOOKS_ALIKE = (
    "the values may be dates or numbers in a local format, which have another order than versions. "
    "Write a version with a v, as in 'v10.11.12', or have the tool print plain numbers, or dates as 2026-12-31"
)
_DAY = re.compile(r"(\d\d?)([._-])(\d\d?)\2((?:19|20)?\d\d)( .*)?", re.ASCII)
_MONTH = re.compile(r"(0[1-9]|1[0-2])[._-](20\d\d)", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+", re.ASCII)


class Reading(NamedTuple):
    format: str
    key: tuple[int, ...]
    # Many versions, such as 3.9.18, could be dates. Few are written in full as one, or are as long as 1.234.567.
    is_likely: bool


def readings_of(text: str, *, is_named_version: bool) -> Iterator[Reading]:
    if date := _DAY.fullmatch(text):
        first, second, year = int(date[1]), int(date[3]), int(date[4])
        year += 2000 * (year < 100)
        is_in_full = len(date[4]) == 4 or len(date[1] + date[3]) == 4
        for name, day, month in (("day first", first, second), ("month first", second, first)):
            if 1 <= day <= 31 and 1 <= month <= 12:
                yield Reading(name, (year, month, day), is_in_full)
    elif date := _MONTH.fullmatch(text):
        yield Reading("month", (int(date[2]), int(date[1])), True)
    elif not is_named_version and _THOUSANDS.fullmatch(text):
        yield Reading("thousands", (int(text.replace(".", "")),), text.count(".") > 1)


def other_orders(values: Sequence[Sequence[Reading]]) -> Iterator[list[tuple[int, ...]]]:
    """What to sort the values by, for each format that fits them all and is likely for one."""
    for name in (each.format for each in values[0]) if values else ():
        fitting = [each for readings in values for each in readings if each.format == name]
        if len(fitting) == len(values) and any(each.is_likely for each in fitting):
            yield [each.key for each in fitting]
