"""Comparing, sorting, min and max agree with the true order of generated values, and so with one another."""

import operator
import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from sealrun_server.expressions import Expression, Fields, Unknown

RELEASES = ["1507", "1511", "1809", "1903", "1909", "2004", "20H2", "21H1", "21H2", "22H2", "24H2"]


def moment(n):
    return datetime(2026, 12, 1, tzinfo=UTC) + timedelta(days=3 * n, hours=n)


def dated(pattern):
    return lambda n: moment(n).strftime(pattern)


def scaled(n, units):
    return f"{(1, 20, 300)[n % 3]} {units[n // 3]}"


# Each writes 0 to 10, or 0 to 59, in rising order.
ALWAYS_JUDGED = {
    "signed": lambda n: str(7 * n - 200),
    "negative decimal": lambda n: str((n - 60) / 4),
    "dBm": lambda n: f"{2 * n - 120} dBm",
    "percent": lambda n: f"{n * 2.25}%",
    "duration": lambda n: f"{n}h" if n % 2 else f"{n * 60} min",
    "version": lambda n: f"{n // 12 + 8}.0.{n % 12}",
    "package": lambda n: f"1:2.{n // 12}-{n % 12}+deb12u1",
    "address": lambda n: f"10.0.{n // 12}.{n % 12 * 20}",
    "day": dated("%Y-%m-%d"),
    "local time": dated("%Y-%m-%d %H:%M"),
    "zoned time": lambda n: moment(n).astimezone(timezone(timedelta(hours=n % 23 - 11))).isoformat(),
}
FEW = {
    "size": lambda n: scaled(n, ["KB", "MB", "GB", "TB"]),
    "rate": lambda n: scaled(n, ["bps", "kbps", "Mbps", "Gbps"]),
    "Windows": RELEASES.__getitem__,
}
PATTERNS = "%d.%m.%y|%m.%d.%y|%d.%m.%Y|%d-%m-%y|%m/%d/%y|%d.%m.%y %H.%M|%d%b%y|%b %d %Y|%a %d.%m.%y|%d_%m_%y"
NEVER_WRONG = {each: dated(each) for each in PATTERNS.split("|")} | {
    "decimal": lambda n: str(n / 4),
    "factor": lambda n: f"{n / 4}x",
    "money": lambda n: f"${n / 4}",
    "thousands": lambda n: f"{990_000 + n * 1001:,}".replace(",", "."),
    "exponent": lambda n: f"{1.7**n:.2e}",
    "labelled": lambda n: f"RSSI {n - 90}",
    "true minus": lambda n: f"\N{MINUS SIGN}{90 - n}",
    "quarter": lambda n: f"Q{n % 4 + 1} {2020 + n // 4}",
    "half day": lambda n: f"2026-01-0{n // 24 + 1} {n % 12 or 12:02}:00 {'AP'[n // 12 % 2]}M",
    "lap": lambda n: f"{n // 8}:{10 + n % 8 / 4}",
}
SHAPES = ALWAYS_JUDGED | FEW | NEVER_WRONG


IN_ANY_FIELD = ["address", "%d.%m.%y", "%m.%d.%y", "%d-%m-%y", "%d.%m.%y %H.%M", "%d%b%y", "%d_%m_%y"]


@pytest.mark.parametrize(
    ("field", "shape"), [*(("x", each) for each in SHAPES), *(("version", each) for each in IN_ANY_FIELD)]
)
def test_every_answer_follows_the_true_order(field, shape):
    chance, write = random.Random(shape), SHAPES[shape]
    for _ in range(40):
        numbers = chance.choices(range(11 if shape in FEW else 60), k=3)
        texts = list(map(write, numbers))
        truths = {
            f"{field}[0] {sign} {bound}": holds(*numbers[:2])
            for sign, holds in (("<", operator.lt), (">", operator.gt), ("==", operator.eq))
            for bound in (f"'{texts[1]}'", f"{field}[1]")
        }
        truths[f"sort({field})"] = list(map(write, sorted(numbers)))
        truths[f"min({field})"], truths[f"max({field})"] = write(min(numbers)), write(max(numbers))
        for text, truth in truths.items():
            found = Expression(text, "where").value(Fields({field: texts})).value
            assert found == truth or (isinstance(found, Unknown) and shape in NEVER_WRONG), (text, texts)
