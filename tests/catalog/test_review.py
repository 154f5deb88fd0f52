import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sealrun_server.catalog.review.bash_reader import read_bash
from sealrun_server.catalog.review.examine import examine
from sealrun_server.catalog.review.findings import Findings
from sealrun_server.catalog.review.powershell_parser import find_powershell, parse_scripts
from sealrun_server.catalog.review.report import Touch
from sealrun_shared.tool import Guidance, Parameter, Platform, Revision, Risk, Role, Script, Shell, ValueType
from tests.support import needs

BASH, PWSH = Shell.BASH, Shell.PWSH
TEXT = {BASH: Parameter("text", position=1), PWSH: Parameter("text")}
PARAM = {BASH: "", PWSH: "param($text) "}


def tool(shell, source, *parameters, risk=Risk.READ_ONLY):
    platform = Platform.WINDOWS if shell.is_powershell else Platform.LINUX
    return Revision("a.b", Guidance(), Script(platform, shell, source), risk, parameters)


def review(*arguments, **options):
    return examine([tool(*arguments, **options)])[0]


def cases(shell, lines):
    return [(shell, line.strip().replace("⏎", "\n")) for line in lines.strip().splitlines()]


@pytest.fixture
def no_shells(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


INJECTED = cases(
    BASH,
    r"""
    eval "ls $text"
    a=$1; b="x $a"; sudo bash -c "$b"
    f() { eval "$1"; }; f "$text"
    echo "$text" | sh
    bash <<E⏎ls $text⏎E
    echo $((text + 1))
    (( $1 > 1 ))
    [[ -n $a && $text -gt 0 ]]
    [ $text = a ]
    test -v "$text"
    declare -i k=$text
    declare -i k; k=text
    declare -i k; read k <<< "$text"
    OPTIND=$text
    echo ${a[$text]}
    echo ${s:$text}
    let k=text+1
    for ((i = 0; i < text; i++)); do :; done
    cat <<E⏎$((text))⏎E
""",
) + cases(
    PWSH,
    r"""
    Invoke-Expression "ls $Text"
    $a = 'ls {0}' -f $text; $a | iex
    & ([scriptblock]::Create("ls $($text.Trim())"))
    foreach ($a in $text) { cmd /c dir $a }
""",
)


@pytest.mark.parametrize("shell", [BASH, pytest.param(PWSH, marks=needs.pwsh)])
def test_free_text_as_code_is_a_concern_below_high(shell):
    sources = [f"{PARAM[shell]}{source}" for each, source in INJECTED if each is shell]
    medium = examine([tool(shell, source, TEXT[shell], risk=Risk.MEDIUM) for source in sources])
    missed = [
        s for s, found in zip(sources, medium, strict=True) if "'text' reaches" not in str(found.concerns)
    ]
    assert missed == []
    high = examine([tool(shell, source, TEXT[shell], risk=Risk.HIGH) for source in sources])
    assert [found.concerns for found in high if found.concerns] == []


@pytest.mark.parametrize(
    ("limits", "free"),
    [({"pattern": pattern}, False) for pattern in (r"^[\w.-]{1,9}$", r"(?:a|b)\d+", "[[:alpha:]]+")]
    + [({"pattern": pattern}, True) for pattern in (".*", r"id-\S+", "[^/]+", "[ -~]{20}", r"[\w\s]+")]
    + [({"allowed": ("a",)}, False), ({"type": ValueType.INTEGER}, False), ({"type": ValueType.ARRAY}, True)],
)
def test_what_counts_as_free_text(no_shells, limits, free):
    assert (
        bool(review(BASH, 'eval "ls $text"', Parameter("text", **limits), risk=Risk.MEDIUM).concerns) is free
    )


@pytest.mark.parametrize(
    ("shell", "source"),
    [
        (BASH, 'curl "https://$text/a"'),
        (BASH, 'echo >"/dev/tcp/$1/80"'),
        pytest.param(PWSH, "param($text) tnc $text -Port 80", marks=needs.pwsh),
    ],
)
def test_a_host_from_the_caller(shell, source):
    found, low = examine([tool(shell, source, TEXT[shell], risk=risk) for risk in (Risk.READ_ONLY, Risk.LOW)])
    assert "contacts a host" in found.concerns[0]
    assert (found.suggested_risk, low.concerns) == (Risk.LOW, [])


@needs.pwsh
def test_touches_and_suggestions():
    found = review(PWSH, "'a😀\n\n'\r\nStop-Service a\nStop-Service a")
    assert found.touches == [Touch("service", "Stop-Service a", 4), Touch("command", "Stop-Service", 4)]
    assert (found.suggested_risk, found.suggested_role) == (Risk.MEDIUM, Role.ADMINISTRATOR)


def test_without_powershell_no_script_of_it_is_taken_to_read(no_shells):
    found = review(PWSH, "Get-Date # unread")
    assert "the server has no PowerShell" in found.concerns[0]
    assert "Install PowerShell" in found.unchecked[0]
    assert (found.changes, found.suggested_risk) == (True, Risk.MEDIUM)
    assert review(PWSH, "Get-Date # unread", risk=Risk.LOW).concerns == []
    assert "free text" in review(PWSH, "param($text) # unread", TEXT[PWSH], risk=Risk.MEDIUM).concerns[0]


@pytest.mark.posix
@needs.program("bash")
def test_bash_syntax(tmp_path):
    assert review(BASH, "echo\nif true; then fi").blockers[0].startswith("Line 2: ")
    valid = f"\ufeffshopt -s extglob\r\nif :; then\r\nls !(a) ${{s:$n:1}}\r\nfi\r\ntouch {tmp_path}/ran"
    assert review(BASH, valid).blockers == []
    assert list(tmp_path.iterdir()) == []


@needs.pwsh
def test_powershell_syntax_and_param_block(tmp_path):
    mandatory = "param([Parameter(Mandatory)][Alias('n')][ValidateSet('a')][string]$Name)"
    expected = [
        (tool(PWSH, "1\nif ("), "Line 2: PowerShell cannot parse"),
        (tool(PWSH, "1", TEXT[PWSH]), "not in the script's param()"),
        (tool(PWSH, mandatory), "Declare it"),
        (tool(PWSH, mandatory, Parameter("name")), "may leave it out"),
        (tool(PWSH, "param([switch]$Text)", TEXT[PWSH]), "does not fit"),
        (tool(PWSH, mandatory, Parameter("N", required=True)), None),
        (tool(PWSH, "param([Parameter(Mandatory=$false)]$a, [string[]]$Text)", TEXT[PWSH]), None),
        (tool(PWSH, "using module Absent\nparam($text)\nclass A : Absent {}", TEXT[PWSH]), None),
        (tool(PWSH, f"param($a = (New-Item '{tmp_path}/ran'))"), None),
    ]
    for (revision, words), found in zip(expected, examine([each for each, _ in expected]), strict=True):
        assert found.unchecked == []
        assert [words in blocker for blocker in found.blockers] == ([True] if words else []), revision
    assert list(tmp_path.iterdir()) == []


@needs.pwsh
def test_param_block_is_described():
    source = "param([ValidateRange(1, 9)][int]$Days = 7, [ValidateSet('é', 'configuration a')]$Kind)"
    days, kind = parse_scripts(find_powershell(), [source])[0].parameters
    assert (days.type, days.default, days.minimum, days.maximum) == ("int", 7, 1, 9)
    assert kind.allowed == ("é", "configuration a")


@pytest.mark.parametrize("shell", [BASH, pytest.param(PWSH, marks=needs.pwsh)])
def test_what_is_nested_too_deeply_is_a_concern(shell):
    found = review(shell, "echo " + "$(echo " * 400 + "a" + ")" * 400)
    assert "could not be reviewed" in found.concerns[0]
    assert found.changes


PIECES = [
    *"$(){}[]'\"`|&;<>=#@\n\\ a1é",
    "eval ",
    "rm ",
    "[[ ",
    " -gt ",
    "for ",
    "local ",
    "<<E\n",
]


@settings(deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_is_read_and_lines_stay_in_range(source):
    found = Findings()
    read_bash(found, source, {})
    assert all(1 <= effect.line <= source.count("\n") + 1 for effect in found.effects)
