import json
from pathlib import Path

import pytest

from sealrun_agent.execution.executor import Executor
from sealrun_shared import limits
from sealrun_shared.errors import Refused
from sealrun_shared.tool import Parameter, ValueType
from tests.execution.helpers import UNIX_SHELLS, run

pytestmark = pytest.mark.posix


async def test_each_type_becomes_a_variable(executor):
    values = {"text": "a b", "count": -3, "flag": False, "items": ["x y", "", 2, [1]], "table": {"k": None}}
    outcome = await run(executor, 'printf "%s|" "$text" "$count" "$flag" "${items[@]}" "$table"', values)
    assert outcome.stdout == b'a b|-3|false|x y||2|[1]|{"k":null}|'


async def test_omitted_parameters_are_empty_and_positions_keep_their_gaps(executor):
    parameters = [
        Parameter("left_out", position=1),
        Parameter("third", position=3),
        Parameter("none", ValueType.ARRAY),
    ]
    source = 'set -u; echo "$#:$1:$2:$3:$left_out:${#none[@]}"'
    outcome = await run(executor, source, {"third": "-n *"}, parameters=parameters)
    assert outcome.stdout == b"3:::-n *::0"


async def test_values_are_in_no_environment_command_line_or_file(executor):
    source = 'env; ps -o args= -p $$; cat "${0%/*}"/*'
    outcome = await run(executor, source, {"word": "needle-1", "LOGNAME": "needle-2"})
    assert b"PATH=" in outcome.stdout
    assert b"needle" not in outcome.stdout


async def test_a_value_is_not_evaluated_by_an_integer_variable(executor, tmp_path):
    value = f"x[$(touch {tmp_path}/ran)]"
    outcome = await run(executor, 'echo "$OPTIND"', {"OPTIND": value})
    assert outcome.stdout.decode() == value
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("values", [{"a[1]": "x"}, {"_kind": "x"}, {"text": "a\0run\0"}])
async def test_what_would_confuse_the_launcher_is_refused(executor, tmp_path, values):
    with pytest.raises(Refused):
        await run(executor, f"touch {tmp_path}/ran", values)
    assert not (tmp_path / "ran").exists()


async def test_the_script_runs_as_a_file_of_its_own(executor):
    source = (
        "#!/bin/bash\n"
        "main() { echo main; no_such_command; }\n"
        "(return 0 2>/dev/null) && echo sourced\n"
        '[[ "${BASH_SOURCE[0]}" == "$0" ]] && main\n'
    )
    outcome = await run(executor, source)
    assert (outcome.ending, outcome.exit_code, outcome.stdout) == ("failed", 127, b"main")
    assert b"script.sh: line 2: no_such_command" in outcome.stderr


async def test_source_saved_on_windows_runs(executor):
    outcome = await run(executor, "\ufeff#!/bin/bash\r\ncat <<END\r\nfine\r\nEND\r\necho done\r\n")
    assert (outcome.stdout, outcome.stderr) == (b"fine\ndone", b"")


@pytest.mark.parametrize(("line", "cause"), [("zsh", "Set 'shell' to zsh"), ("bash -l", "'-l'")])
async def test_a_first_line_that_cannot_be_honoured_is_refused(executor, tmp_path, line, cause):
    with pytest.raises(Refused, match=cause):
        await run(executor, f"#!/bin/{line}\ntouch {tmp_path}/ran")
    assert not (tmp_path / "ran").exists()


@UNIX_SHELLS
async def test_tracing_shows_the_script_and_not_its_values(executor, shell):
    outcome = await run(executor, f"#!/bin/{shell} -x\necho traced", {"word": "needle"}, shell=shell)
    [traced] = outcome.stderr.splitlines()
    assert traced.endswith(b" echo traced")


@UNIX_SHELLS
async def test_the_first_line_turns_on_no_trace_of_a_secret(executor, shell):
    source = f'#!/bin/{shell} -x\n[[ a == "$word" ]] || : "$word"; echo on'
    secret = [Parameter("word", secret=True)]
    outcome = await run(executor, source, {"word": "it's mine"}, shell=shell, parameters=secret)
    assert (outcome.stdout, outcome.stderr) == (b"on", b"")


async def test_the_largest_source_and_arguments_fit(executor):
    source = "# padding\n" * (limits.SOURCE_BYTES // 10 - 10) + 'echo "${#text} ${#items[@]}"'
    outcome = await run(executor, source, {"text": "é" * 30_000, "items": [7] * 2000})
    assert outcome.stdout == b"30000 2000"


async def test_the_script_starts_clean(executor, monkeypatch):
    monkeypatch.setenv("AGENT_ONLY", "1")
    outcome = await run(executor, "cat; compgen -A function | grep -v json; env | cut -d= -f1", {"word": "x"})
    expected = {"HOME", "LANG", "LOGNAME", "PATH", "PWD", "SCRIPT_RUN_MARK", "SHLVL", "TERM", "USER"}
    optional = {"XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "_"}
    assert set(outcome.stdout.decode().split()) - optional == expected


async def test_programs_inherit_only_the_standard_descriptors(executor):
    probe = "for n in 3 4 5 6 7 8 9 10 11 255; do [ -e /dev/fd/$n ] && echo $n; done; echo checked"
    outcome = await run(executor, f"bash -c '{probe}'")
    assert outcome.stdout == b"checked"


async def test_the_script_starts_at_home_and_its_file_is_removed(state_dir):
    async with Executor(state_dir, None) as executor:
        outcome = await run(executor, '[ "$PWD" = "$HOME" ] && echo "$0"')
    assert outcome.ending == "succeeded"
    assert not Path(outcome.stdout.decode()).parent.exists()
    assert list((state_dir / "shells").iterdir()) == []


@pytest.mark.parametrize(
    ("source", "codes", "ending", "exit_code"),
    [
        ("exit 3", (0,), "failed", 3),
        ("exit 3", (0, 3), "succeeded", 3),
        ("true", (3,), "failed", 0),
        ("kill -9 $$", (0, 137), "failed", 137),
        ("if then", (0,), "failed", 2),
    ],
)
async def test_exit_codes(executor, source, codes, ending, exit_code):
    outcome = await run(executor, source, success_codes=codes)
    assert (outcome.ending, outcome.exit_code) == (ending, exit_code)
    assert (outcome.message is None) == (ending == "succeeded")


async def test_floods_on_both_streams_are_drained(executor):
    outcome = await run(executor, "seq 900000 >&2; seq 900000; exit 5")
    assert (outcome.exit_code, outcome.truncated) == (5, True)
    for stream in (outcome.stdout, outcome.stderr):
        assert len(stream) <= limits.OUTPUT_BYTES
        assert stream.startswith(b"1\n2\n")
        assert stream.endswith(b"\n900000")


async def test_only_secret_values_are_masked(executor):
    parameters = [Parameter("token", secret=True), Parameter("name")]
    source = """printf '{"t":"%s","n":"%s"}' "$token" "$name"; echo "$token" >&2"""
    outcome = await run(executor, source, {"token": "hunter2", "name": "ada"}, parameters=parameters)
    assert json.loads(outcome.stdout) == {"t": "[secret]", "n": "ada"}
    assert outcome.stderr == b"[secret]"
