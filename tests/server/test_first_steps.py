"""What the CLI tells a newcomer: each answer names the next step, in the CLI's own words."""

import pytest

from sealrun_shared import __version__
from tests.support.installation import running_installation

pytestmark = [pytest.mark.posix, pytest.mark.fresh]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Two enrolled devices, both offline."""
    with running_installation(tmp_path_factory.mktemp("first_steps")) as installation:
        for name in ("lab-01", "lab-02"):
            installation.add_device(name=name, start=False)
        installation.publish(suffix="hello")
        yield installation


def test_the_version_is_shown(lab):
    assert lab.cli("--version").stdout == f"{__version__}\n"


def test_a_usage_error_is_whole_sentences(lab):
    assert lab.cli("--zzz").stderr == "No such option: --zzz. Add --help to see how to use it.\n"


def test_a_new_tool_says_that_it_needs_a_risk(lab, tmp_path):
    assert "set `risk`" in lab.cli("tool", "new", tmp_path / "greet").stdout


def test_an_invite_says_where_installers_come_from(lab):
    assert "make packages" in lab.cli("device", "invite").stdout


@pytest.mark.parametrize("choice", [["--device", "lab-01"], ["--all"]])
def test_an_offline_device_names_the_option_that_waits(lab, choice):
    assert "--wait-for-device (like 2h) to queue" in lab.cli("run", "custom.hello", *choice).stderr


def test_a_fleet_run_is_not_listed_under_one_device(lab):
    run = lab.json("run", "custom.hello", "--all", "--wait-for-device", "1h")["run_id"]
    [row] = [line for line in lab.cli("runs", "list").stdout.splitlines() if run in line]
    assert "2 devices" in row
    assert "lab-0" not in row


def test_an_id_without_its_platform_lists_every_variant(lab):
    for platform in ("macos", "linux"):
        lab.publish(suffix="both", platform=platform)
    assert "linux.custom.both or macos.custom.both." in lab.cli("tool", "show", "custom.both").stderr


def test_a_rotation_counts_the_tools_that_it_signed_again(lab):
    count = len(lab.json("tool", "list"))
    assert lab.cli("keys", "rotate", "publisher").stdout.endswith(f"with the new key: {count}.\n")
