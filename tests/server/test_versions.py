"""The order of versions, against the programs that define it."""

import itertools
import random
import subprocess

import pytest

from sealrun_server.expressions import Expression, Fields, Unknown
from sealrun_server.versions import compare, package_key, read_version
from tests.support import needs


def sign(first, second):
    return compare(read_version(first), read_version(second))


def pairs_of(*parts, system="dpkg"):
    """Neighbours in our own order are the hardest pairs, and by them the whole order follows."""
    every = ["".join(each) for each in itertools.product(*parts)]
    chosen = random.Random(1).sample(every, min(len(every), 250))
    chosen.sort(key=lambda text: (read_version(text).epoch or 0, package_key(read_version(text), system)))
    return list(itertools.pairwise(chosen))


def answers(command, script):
    done = subprocess.run(command, input=script, capture_output=True, text=True, check=True)
    return list(map(int, done.stdout.split()))


@needs.program("dpkg")
def test_dpkg_agrees():
    pairs = pairs_of(
        ["0:", "1:"],
        ["1.8.4", "1.8.10", "9.2", "9.2.0", "2024"],
        [
            "",
            "p1",
            "p10",
            "k",
            "~rc1",
            "~beta2",
            "~",
            "+dfsg",
            "+dfsg1",
            "+git20240101",
            "+9",
            "+~cs1",
            "rc1",
            ".a",
            ".R1",
            ".1",
            ".ds1",
        ],
        ["-1", "-10", "-2", "-2.1", "-0"],
        ["", "+deb12u2", "+deb12u10", "+b1", "~bpo12+1", "ubuntu0.1", "ubuntu1~22.04", "build1"],
    )
    test = "dpkg --compare-versions"
    script = "\n".join(f"{test} {a} lt {b} && echo -1 || ({test} {a} eq {b}; echo $?)" for a, b in pairs)
    for pair, expected in zip(pairs, answers(["bash"], script), strict=True):
        shows_system = any(read_version(each).system for each in pair)
        assert sign(*pair) == expected or (sign(*pair) is None and not shows_system), pair


@needs.program("rpm")
def test_rpm_agrees():
    pairs = pairs_of(
        ["0:", "32:"],
        ["5.14.1", "5.9.1", "8.7", "2024"],
        ["", "p1", "k", "~rc1", "~rc10", "^20240101gitabc", ".1", ".a", "+1", "_2", "P1"],
        ["-1", "-284", "-284.11.1", "-284.9.1", "-0.3.rc1"],
        [".el9", ".el9_2", ".el9_2.1", ".el9_10", ".fc40", ".amzn2023.0.1"],
        system="rpm",
    )
    script = "\n".join(f'print(rpm.vercmp("{a}", "{b}") .. " ")' for a, b in pairs)
    assert [sign(*pair) for pair in pairs] == answers(["rpm", "--eval", f"%{{lua:{script}}}"], "")


@needs.pwsh
def test_dotnet_agrees():
    pairs = pairs_of(
        ["9", "10", "023"], [".0", ".01", ".10"], [".0", ".999", ".19045"], [".0", ".3", ".3803"]
    )
    script = "; ".join(f"([version]'{a}').CompareTo([version]'{b}')" for a, b in pairs)
    assert [sign(*pair) for pair in pairs] == answers(["pwsh", "-NoProfile", "-Command", script], "")


@pytest.mark.parametrize(
    ("reported", "order", "asked"),
    [
        ("2:1.8.4-2+deb12u2", -1, "1.8.7"),
        ("2:1.8.4-2+deb12u2", 0, "1.8.4"),
        ("2:1.8.4-2+deb12u2", -1, "1.8.4-2+deb12u3"),
        ("2:1.8.4-2+deb12u2", 1, "1:9.9"),
        ("1:9.2p1", 1, "9.0"),
        ("1:9.2p1-2+deb12u3", -1, "9.8p1"),
        ("3.0.7-27.el9", 1, "1:3.0.7-25.el9"),
        ("1:1.2.13.dfsg-1", 0, "1.2.13"),
        ("5.6.1+really5.4.5-1", -1, "5.6.0"),
        ("6.1.0-18-amd64", -1, "6.1.0-20"),
        ("10.0.19045.3803", 1, "10.0.19045"),
        ("10.0.19041.1 (WinBuild.160101.0800)", 0, "10.0.19041.1"),
        ("1, 2, 30, 4", 1, "1.2.4"),
        ("22H2", -1, "23h2"),
        ("14", 0, "14.0.0"),
        ("13.4.1", -1, "13.4.1 (a)"),
        ("13.4.1 (c)", 1, "13.4.1 (a)"),
        ("5.17.11 (34827)", 0, "5.17.11"),
        ("23A344", -1, "23B74"),
        ("3.1.4_1", 1, "3.1.4"),
        ("128.0b3", -1, "128.0"),
        ("2.0~rc1-1", 1, "2.0 Beta 2"),
        # Where dpkg and rpm disagree.
        ("1.0.a-1+deb12u1", 1, "1.0.1-1"),
        ("1.0.a-1.el9", -1, "1.0.1-1"),
        ("1.0.a-1", None, "1.0.1-1"),
        ("1.0.a-1", None, "1.0.1"),
        ("2.0-1+deb12u1", -1, "1:1.0-1"),
        ("2.0-1", None, "1:1.0-1"),
        # As Tunnelblick, Zoom, Apache Directory Studio and macOS itself have reported them.
        ("8.0 (build 6300)", -1, "8.0.1 (build 6301)"),
        ("8.0 (build 6300)", -1, "8.0.1"),
        ("4.5.0 (3261.0825)", 0, "4.5"),
        ("5.17.11 (31580)", None, "5.17.11.31580"),
        ("5.17.11 (31580)", -1, "6.0.0.33147"),
        ("2.0.0.v20180908-M14", 1, "2.0.0.v20120312-M3"),
        ("13.3.1 (a)", -1, "13.4"),
        ("22E772610a", 1, "22E261"),
        ("1.0fc1", -1, "1.0"),
        ("1.0d2", -1, "1.0a1"),
        ("1.1.1w\n", 1, "v1.1.1k"),
    ],
)
def test_a_bound_means_what_a_person_means_by_it(reported, order, asked):
    assert sign(reported, asked) == order


@pytest.mark.parametrize("text", ["latest", "", "2024-01-05", "1.5 GB", "-5", "1" * 201])
def test_what_is_no_version(text):
    assert read_version(text) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("max(['1.0.a-1+deb12u1', '1.0.1-1'])", "1.0.a-1+deb12u1"),
        ("max(['1.0.a-1.el9', '1.0.1-1.el9'])", "1.0.1-1.el9"),
        ("max(['1.0.a-1', '1.0.1-1'])", None),
        ("max(['1.0.a-1', '1.0.1-1', '2-1'])", "2-1"),
        ("'1.0.a-1' < '1.0.1-1'", None),
        ("'2021-10' > '2021-9'", True),
        ("'Java 7 Update 55' > 'Java 7 Update 9'", True),
        ("'14.0' == '14'", True),
        ("'1.10' == '1.1'", None),
        ("'1.10' == 'v1.1'", False),
        ("'007' == '7'", False),
    ],
)
def test_an_expression_gives_the_right_order_or_none(text, expected):
    value = Expression(text, "where").value(Fields()).value
    assert isinstance(value, Unknown) if expected is None else value == expected
