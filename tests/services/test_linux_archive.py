"""The real archive and a real server. Each command sees scratch folders in place of the system's own."""

import json
import os
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.services.archives import CHECKOUT, assert_openssl_reads_only, unpacked
from tests.support import needs
from tests.support.installation import running_installation, unique
from tests.support.package_index import running_index
from tests.support.processes import wait_until

pytestmark = [
    pytest.mark.linux,
    pytest.mark.timeout(600),
    needs.root,
    *map(needs.program, ("micromamba", "unshare", "systemctl")),
]

AGENT = "/usr/local/bin/sealrun-agent"
HOME = "/var/lib/sealrun-agent"
UNIT = "/etc/systemd/system/sealrun-agent.service"


class Machine:
    PRIVATE = ("/opt", "/usr/local/bin", "/etc/systemd/system", "/var/lib", "/var/cache", "/run")

    def __init__(self, root):
        self.root = root
        for folder in self.PRIVATE:
            self.path(folder).mkdir(mode=0o755, parents=True)
        mounts = [(self.path(folder), folder) for folder in self.PRIVATE]
        mounts.append((Path(__file__).with_name("systemctl"), shutil.which("systemctl")))
        self._mount = " && ".join(shlex.join(["mount", "-n", "--bind", str(a), b]) for a, b in mounts)

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def run(self, *command):
        private = [
            "unshare",
            "--mount",
            "--propagation",
            "private",
            "sh",
            "-c",
            f'{self._mount} && exec "$@"',
        ]
        return subprocess.run(
            [*private, "sh", *command], env={"PATH": os.defpath}, capture_output=True, text=True, umask=0o077
        )

    def json(self, *command):
        done = self.run(*command, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def refusal(self, *command):
        done = self.run(*command)
        assert done.returncode != 0 and "Traceback" not in done.stderr, done
        return done.stderr

    def installed(self):
        return {each.name for folder in self.PRIVATE[:3] for each in self.path(folder).iterdir()}

    def wait_connected(self):
        wait_until(lambda: self.json(AGENT, "status")["connected"], self.path("/run/service.log").read_text)

    def journal(self):
        with closing(sqlite3.connect(self.path(HOME) / "journal.sqlite3")) as journal:
            return "\n".join(journal.iterdump())


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = unpacked("linux", tmp_path_factory.mktemp("archive"))
    # As when a person unpacks it before using sudo.
    subprocess.run(["chown", "-hR", "nobody", folder], check=True)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_installation(tmp_path_factory.mktemp("site")) as installation:
        yield installation


@pytest.fixture
def invite(site):
    return site.api.post("invites", any_owner=True)["invite"]


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    yield machine
    machine.run("systemctl", "disable", "--now", "sealrun-agent.service")
    shutil.rmtree(machine.path("/opt"))


def run_a_tool(site, name):
    tool = site.publish("id -u")
    run = site.finished(site.submit(tool, SimpleNamespace(name=name))["run_id"])
    assert (run["status"], run["output"]) == ("succeeded", "0")
    return tool


def test_openssl_reads_nothing_that_an_ordinary_account_could_supply(archive):
    assert_openssl_reads_only(archive, "/opt/sealrun-agent/")


def test_install_upgrade_uninstall_and_purge(archive, machine, site, invite):
    name, install = unique("pc-"), archive / "install.sh"
    first = machine.json(install, invite, "--name", name, "--max-risk", "medium", "--owner", "admin")
    assert site.api.get("devices", name)["owner"] == "admin"
    assert (first["name"], first["max_risk"], first["running"], first["home"]) == (name, "medium", True, HOME)
    assert machine.path(UNIT).read_text() == (CHECKOUT / "systemd/sealrun-agent.service").read_text()
    assert machine.path(UNIT).stat().st_mode & 0o777 == 0o644
    assert "enable sealrun-agent.service" in machine.path("/run/systemctl.log").read_text()
    machine.wait_connected()
    tool = run_a_tool(site, name)

    outdated, process = machine.path("/opt/sealrun-agent/runtime/outdated"), machine.path("/run/service.pid")
    outdated.touch()
    before = process.read_text()
    assert "another --max-risk" in machine.refusal(install, "--max-risk", "low")
    assert outdated.exists() and process.read_text() == before

    # An MDM runs the same line again, with an invite that is spent by now.
    assert machine.json(install, invite, "--max-risk", "medium")["device"] == first["device"]
    assert not outdated.exists() and process.read_text() != before
    machine.wait_connected()
    run_a_tool(site, name)

    assert machine.json("/opt/sealrun-agent/uninstall.sh") == {"installed": False, "kept": HOME}
    assert not machine.installed() and not process.exists()
    assert f"'{tool}'" in machine.journal()
    assert machine.json(install)["device"] == first["device"]
    machine.json(archive / "uninstall.sh")
    assert machine.json(archive / "uninstall.sh", "--purge")["kept"] is None
    assert not machine.installed() and not machine.path(HOME).exists()


@needs.program("uv")
def test_the_packaged_python_runs_a_users_tool_with_dependencies(archive, machine, site, invite, monkeypatch):
    source = """import asyncio, greeter, os, sqlite3, ssl, sys, zoneinfo
def execute():
    authorities = ssl.create_default_context().cert_store_stats()["x509_ca"]
    return [greeter.WORD, sys.prefix, os.getuid(), authorities > 0, zoneinfo.ZoneInfo("Asia/Tokyo").key]
"""
    device = SimpleNamespace(name=unique("pc-"))
    machine.json(archive / "install.sh", invite, "--name", device.name, "--user-account", "nobody")
    shutil.copyfile(shutil.which("uv"), uv := machine.path("/usr/local/bin/uv"))
    uv.chmod(0o755)
    with running_index(monkeypatch) as index:
        settings = " ".join(f"{name}={value}" for name, value in index.environment.items())
        unit = machine.path(UNIT)
        unit.write_text(
            unit.read_text().replace("ExecStart=", f"ExecStart=env PATH=/usr/local/bin {settings} ")
        )
        machine.run("systemctl", "restart", "sealrun-agent.service")
        machine.wait_connected()
        lock = index.add("greeter", "WORD = 'hello'")
        tool = site.publish(source, shell="python", role="user", dependencies=["greeter"], lock=lock)
        run = site.finished(site.submit(tool, device, wait_for_device_seconds=30)["run_id"])
    assert run["output"] == ["hello", "/opt/sealrun-agent/runtime", 65534, True, "Asia/Tokyo"], run
    machine.json(archive / "uninstall.sh", "--purge")
    assert not any(machine.path("/var/cache/sealrun-agent").iterdir())


def test_changing_an_installed_device(archive, machine, site, invite, tmp_path):
    first = machine.json(archive / "install.sh", invite, "--name", unique("pc-"))
    with running_installation(tmp_path / "other") as other:
        assert "another server" in machine.refusal(AGENT, "install", other.api.post("invites")["invite"])

    assert "invite" in machine.refusal(AGENT, "install", invite, "--replace")
    machine.wait_connected()
    fresh = site.api.post("invites")["invite"]
    second = machine.json(AGENT, "install", fresh, "--replace", "--name", unique("pc-"))
    assert second["device"] != first["device"] and second["set_aside"].startswith(HOME)
    machine.wait_connected()

    assert "SEALRUN_AGENT_HOME" in machine.refusal("env", "SEALRUN_AGENT_HOME=/run", AGENT, "uninstall")
    as_nobody = ["setpriv", "--reuid=nobody", "--regid=65534", "--clear-groups"]
    assert "Only an administrator" in machine.refusal(*as_nobody, AGENT, "uninstall")
    assert "Only root" in machine.refusal(*as_nobody, "/opt/sealrun-agent/uninstall.sh")
    module = "/opt/sealrun-agent/runtime/lib/python3.11/site-packages/sealrun_agent/gate.py"
    machine.path(module).chmod(0o666)
    assert f"An ordinary user can change {module}" in machine.refusal(AGENT, "install")


def test_a_first_install_that_fails_leaves_no_program(archive, machine, invite):
    install = archive / "install.sh"
    assert "--max-risk" in machine.run(install, "--help").stdout
    assert not machine.installed()
    assert "An invite is needed" in machine.refusal(install)
    assert not machine.installed() and not machine.path(HOME).exists()

    machine.path("/run/no-systemd").touch()
    assert "not been booted with systemd" in machine.refusal(install, invite, "--name", unique("pc-"))
    assert not machine.installed()

    machine.path("/run/no-systemd").rename(machine.path("/run/cannot-start"))
    assert "restart sealrun-agent.service` failed" in machine.refusal(install, invite)
    assert not machine.installed()

    machine.path("/opt").chmod(0o777)
    assert "An ordinary user can change /opt," in machine.refusal(install, invite)
    assert not machine.installed()
