import pytest

from sealrun_server.catalog.definition import parse_definition, publish_blockers
from sealrun_server.catalog.folder import read_folder
from sealrun_shared.errors import Invalid
from sealrun_shared.shebang import shell_options
from sealrun_shared.tool import Platform, Script, Shell


@pytest.mark.parametrize(
    ("shell", "source", "options"),
    [
        ("bash", "echo\n#!/bin/zsh -e", []),
        ("bash", "\ufeff#! /bin/sh -eu\r\necho -x", ["errexit", "nounset"]),
        ("bash", "#!/usr/bin/env -S bash --norc -eo pipefail -e # -x", ["errexit", "pipefail"]),
        ("bash", "#!!!! Do not edit\necho", []),
        ("bash", "#!/bin/bash -f", ["noglob"]),
        ("zsh", "#!/bin/zsh -fe --no-rcs -o PIPE_FAIL", ["errexit", "pipefail"]),
        ("pwsh", "#!/usr/bin/env pwsh -NoProfile", []),
    ],
)
def test_options_are_read(shell, source, options):
    assert shell_options(Script(Platform.LINUX, Shell(shell), source)) == options


@pytest.mark.parametrize(
    "line",
    [
        "bash -a",
        "bash -k",
        "bash -o posix",
        "bash -o",
        "bash --login",
        "bash -c id",
        "bash x.sh",
        "env A=1 bash",
    ],
)
def test_what_could_change_the_reviewed_commands_is_refused(line):
    with pytest.raises(Invalid, match="#! line"):
        shell_options(Script(Platform.LINUX, Shell.BASH, f"#!/bin/{line}\necho"))


@pytest.mark.parametrize(
    ("file", "line", "field", "shell", "blocker"),
    [
        ("script.sh", "/bin/zsh", "", "zsh", None),
        ("script.zsh", "/bin/bash", "", "bash", None),
        ("script", "/usr/bin/env pwsh", "", "pwsh", None),
        ("script.sh", "/bin/zsh", "shell: bash", "bash", "Set 'shell' to zsh"),
        ("script.sh", "/usr/bin/perl", "", "bash", "names 'perl'"),
    ],
)
def test_the_line_chooses_a_folders_shell_or_blocks_publishing(tmp_path, file, line, field, shell, blocker):
    (tmp_path / file).write_text(f"#!{line}\necho")
    fields = f"platform: macos\nsuffix: a\nsource: {file}\nsummary: A\nwhen_to_use: A\nrisk: low\n{field}"
    (tmp_path / "tool.yaml").write_text(fields)
    revision = parse_definition(read_folder(tmp_path))
    assert revision.script.shell == shell
    assert [blocker in each for each in publish_blockers(revision)] == ([True] if blocker else [])
