import pytest

from sealrun_server.catalog.folder import read_folder, write_folder
from sealrun_shared.tool import Parameter, Risk, Shell
from tests.catalog.test_review import review
from tests.support import needs

FIRST = Parameter("text", position=1)


@needs.program("zsh")
def test_zsh_judges_its_own_syntax_and_runs_nothing(tmp_path):
    source = f"for x (a b) print ${{(U)x}} *(.N)\necho $(<{tmp_path}/absent) $(touch {tmp_path}/ran)\n! true"
    valid = review(Shell.ZSH, source)
    assert valid.blockers == []
    assert "'(a b) print" in valid.concerns[0]
    [blocker] = review(Shell.ZSH, f"true\n\n}}; touch {tmp_path}/ran; {{\ntrue").blockers
    assert blocker.startswith("Line 3: zsh cannot parse")
    assert list(tmp_path.iterdir()) == []


def test_without_zsh_the_syntax_is_unchecked(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "put zsh on" in review(Shell.ZSH, "echo no zsh").unchecked[0]


@pytest.mark.parametrize(
    ("shell", "source"),
    [
        (Shell.ZSH, 'eval "$1"'),
        (Shell.ZSH, 'eval "$argv"'),
        (Shell.BASH, 'eval "$(json_object a="$text")"'),
        pytest.param(Shell.PWSH, "$code = $args[0]; Invoke-Expression $code", marks=needs.pwsh),
    ],
)
def test_free_text_is_followed_into_code(shell, source):
    [concern] = review(shell, source, FIRST, risk=Risk.MEDIUM).concerns
    assert "parameter 'text' reaches" in concern


def test_free_text_in_syntax_that_only_zsh_has_is_a_concern():
    assert "takes free text" in review(Shell.ZSH, "echo ${(e)text}", FIRST, risk=Risk.MEDIUM).concerns[0]


@pytest.mark.parametrize("shell", [Shell.BASH, Shell.ZSH])
def test_the_json_functions_touch_nothing(shell):
    found = review(shell, 'json_object a="$text" b+="$(ls | json_strings)" | json_array', FIRST)
    assert ([touch.what for touch in found.touches], found.concerns) == (["ls"], [])


@needs.pwsh
def test_positions_are_for_powershell_scripts_without_a_param_block():
    assert review(Shell.PWSH, "$args[0]", FIRST).blockers == []
    for source in ("param([Parameter(Mandatory)]$text)", "param($other)", "[CmdletBinding()] param()"):
        assert "has a position" in review(Shell.PWSH, source, FIRST).blockers[0]


@needs.pwsh
@pytest.mark.parametrize(
    ("source", "parameter", "blocker"),
    [
        ("[CmdletBinding()] param()", Parameter("Verbose"), "PowerShell's own"),
        ("param([Parameter()] $Debug)", Parameter("Debug"), "will not run it with two"),
        ("param([securestring] $Word)", Parameter("Word"), "Add 'secret: true'"),
        ("param([pscredential] $Login)", Parameter("Login"), "does not fit"),
    ],
)
def test_common_switches_and_secure_strings_are_checked(source, parameter, blocker):
    [found] = review(Shell.PWSH, source, parameter).blockers
    assert blocker in found


def test_a_zsh_file_implies_its_shell(tmp_path):
    (tmp_path / "tool.yaml").write_text("platform: macos\nsuffix: a\nsource: run.zsh\n")
    (tmp_path / "run.zsh").write_bytes(b"print a\r\n")
    definition = read_folder(tmp_path)
    assert definition["shell"] == "zsh"
    write_folder(definition, tmp_path / "copy")
    assert (tmp_path / "copy/script.zsh").read_bytes() == b"print a\n"
