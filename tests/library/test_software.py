"""Built-in tools for software, updates, services and start-up items."""

import os
import plistlib
import shlex
import shutil
import sys

import pytest

from tests.support import needs

pytestmark = pytest.mark.linux

# Keeps the real systemctl to unit files, away from the machine's service manager.
OFFLINE = "export SYSTEMD_OFFLINE=1"
PLUTIL = f"""exec {shlex.quote(sys.executable)} -S -c '
import plistlib, sys
value = plistlib.load(open(sys.argv[6], "rb"))
for key in sys.argv[2].split("."):
    value = value[int(key) if key.isdigit() else key]
print(str(value).lower() if isinstance(value, bool) else value)' "$@" """


def prints(text):
    return f"printf '%s\\n' {shlex.quote(text)}"


def columns(rows, names):
    return [tuple(row[name] for name in names.split()) for row in rows]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else plistlib.dumps(content))
    return path


async def test_linux_finds_bash_among_the_real_packages(builtin):
    ran = await builtin("software.list", "linux", {"name": "BASH"}, programs={"snap": None, "flatpak": None})
    assert ("bash", "dpkg") in columns(ran.output["software"], "name source")


async def test_linux_does_not_open_an_rpm_database_in_the_home_folder(builtin):
    programs = {
        "dpkg-query": prints("installed\tbash\t5.2\tX"),
        "rpm": '[ "$1" = --dbpath ] || { echo cannot open Packages database >&2; exit 1; }',
        "snap": None,
        "flatpak": None,
    }
    ran = await builtin("software.list", "linux", {}, programs=programs)
    assert columns(ran.output["software"], "name source") == [("bash", "dpkg")]


async def test_linux_merges_package_sources_and_cuts_the_list(builtin):
    programs = {
        "dpkg-query": prints("config-files\tremoved\t1\tX <x@example.com>"),
        "rpm": prints("rpm\tzsh\t5.8-9\tRed Hat\nrpm\tgpg-pubkey\t1-1\t"),
        "snap": prints(
            "Name Version Rev Tracking Publisher Notes\nfirefox 130.0 1 latest/stable mozilla** -"
        ),
        "flatpak": prints("Big Editor\t"),
    }
    ran = await builtin("software.list", "linux", {"limit": 2}, programs=programs)
    assert ran.output["total"] == 3
    assert columns(ran.output["software"], "name version publisher") == [
        ("Big Editor", None, None),
        ("firefox", "130.0", "mozilla"),
    ]


async def test_macos_lists_apps_without_their_helpers(builtin, tmp_path):
    write(tmp_path / "Applications/My Editor.app/Contents/Info.plist", {"CFBundleShortVersionString": "2.1"})
    (tmp_path / "Applications/My Editor.app/Contents/Editor Helper.app").mkdir()
    (tmp_path / "Applications/Other.app").mkdir()
    ran = await builtin(
        "software.list", "macos", {"name": "editor"}, programs={"plutil": PLUTIL}, prelude=f"HOME={tmp_path}"
    )
    assert columns(ran.output["software"], "name version") == [("My Editor", "2.1")]


@needs.pwsh
async def test_windows_lists_registry_and_store_software_by_literal_name(builtin):
    prelude = """
    function Get-ChildItem {
        @{ DisplayName = 'Notepad++ (x64)'; DisplayVersion = '8.6' }, @{ DisplayName = 'Notepad' },
        @{ DisplayName = 'Notepad++ part'; SystemComponent = 1 }, @{ Publisher = 'Nameless' } |
            Add-Member -PassThru ScriptMethod GetValue { $this[$args[0]] }
    }
    function Get-AppxPackage { @{ Name = 'Store.Notepad++'; Version = '1.0'; Publisher = 'CN=Acme, C=US' } }"""
    ran = await builtin("software.list", "windows", {"name": "notepad++"}, prelude=prelude)
    assert columns(ran.output["software"], "name version publisher source") == [
        ("Notepad++ (x64)", "8.6", None, "registry"),
        ("Store.Notepad++", "1.0", "Acme", "store"),
    ]


async def test_real_apt_reports_updates_only_once_it_has_lists(builtin, tmp_path):
    package = "Package: demo\nArchitecture: all\nVersion: {}\n"
    write(tmp_path / "status", package.format(1) + "Status: install ok installed\n")
    write(tmp_path / "etc/apt/sources.list", "deb [trusted=yes] file:/repo ./\n")
    (tmp_path / "lists/partial").mkdir(parents=True)
    settings = (
        f'Dir "{tmp_path}"; Dir::State::status "{tmp_path}/status"; Dir::State::lists "{tmp_path}/lists";\n'
    )
    prelude = f"export APT_CONFIG={write(tmp_path / 'apt.conf', settings)}"
    assert "no package lists" in (await builtin("updates.pending", "linux", prelude=prelude)).stderr

    cached = write(tmp_path / "lists/_repo_._Packages", package.format(2) + "Filename: demo.deb\nSize: 1\n")
    os.utime(cached, (86400, 86400))
    ran = await builtin("updates.pending", "linux", prelude=prelude)
    assert ran.output["as_of"] == "1970-01-02T00:00:00Z"
    assert columns(ran.output["updates"], "name version security") == [("demo", "2", False)]


@pytest.mark.parametrize("manager", ["apt-get", "dnf"])
async def test_linux_puts_security_updates_first(builtin, manager):
    plan = "Inst bash [1] (2 Debian:12/stable [all])\nInst new (1 Debian:12/stable [all])\n"
    plan += "Inst zlib [2] (3 Debian-Security:12/stable-security [all])"
    stand_ins = {
        "apt-get": f'case $* in *indextargets*) echo "$0" ;; *--simulate*) {prints(plan)} ;; esac',
        "dnf": '[[ $1 == --cacheonly ]] || exit 1; [[ $* == *--security ]] || echo "bash 2"; echo "zlib 3"',
    }
    ran = await builtin("updates.pending", "linux", programs={"apt-get": None, manager: stand_ins[manager]})
    assert columns(ran.output["updates"], "name version security") == [
        ("zlib", "3", True),
        ("bash", "2", False),
    ]


async def test_macos_reads_the_last_update_check(builtin):
    listing = "* Label: macOS 15.6-24G84\n\tTitle: macOS 15.6, Version: 15.6, Size: 9KiB, Action: restart, "
    programs = {"softwareupdate": prints(listing), "plutil": "echo 2026-01-02T03:04:05Z"}
    ran = await builtin("updates.pending", "macos", programs=programs)
    assert columns(ran.output["updates"], "name version needs_restart") == [("macOS 15.6", "15.6", True)]
    programs["softwareupdate"] = "echo No new software available. >&2"
    assert (await builtin("updates.pending", "macos", programs=programs)).output["total"] == 0
    programs["softwareupdate"] = "echo Software Update Tool"
    assert "gave no list" in (await builtin("updates.pending", "macos", programs=programs)).stderr


@needs.pwsh
async def test_windows_reads_the_last_update_check(builtin):
    prelude = """
    function New-Object {
        $com = [pscustomobject]@{ Online = $true; Results = @{ LastSearchSuccessDate = [datetime]'2026-01-02 03:04' } }
        $com | Add-Member ScriptMethod CreateUpdateSearcher { $this }
        $com | Add-Member -PassThru ScriptMethod Search {
            if ($this.Online) { throw 'went online' }
            @{ ResultCode = 2; Updates = @{ Title = 'A driver'; KBArticleIDs = @() }, @{
                Title = 'Cumulative'; KBArticleIDs = @('500'); InstallationBehavior = @{ RebootBehavior = 1 }
                Categories = @(@{ CategoryID = '0FA1201D-4330-4FA8-8AE9-B877473B6441' }) } }
        }
    }"""
    ran = await builtin("updates.pending", "windows", prelude=prelude)
    assert ran.output["as_of"] == "2026-01-02T03:04:00Z"
    assert columns(ran.output["updates"], "name version security needs_restart") == [
        ("Cumulative", "KB500", True, True),
        ("A driver", None, False, None),
    ]


@needs.program("systemctl")
async def test_linux_says_when_systemd_does_not_answer(builtin):
    ran = await builtin("service.status", "linux", prelude=OFFLINE)
    assert not ran.succeeded
    assert "systemd is not running" in ran.stderr


async def test_linux_tells_broken_services_from_idle_ones(builtin, tmp_path):
    usual = "LoadState=loaded ActiveState=inactive UnitFileState=enabled Type=simple ConditionResult=yes MainPID=0"
    for name, differences in {
        "crashed": "ActiveState=failed ExecMainStatus=3",
        "due": "",
        "gone": "LoadState=not-found",
        "looping": "ActiveState=activating SubState=auto-restart ExecMainStatus=1",
        "once": "Type=oneshot",
        "socketed": "TriggeredBy=socketed.socket",
        "web": "ActiveState=active MainPID=42",
    }.items():
        lines = f"Id={name}.service ExecMainStatus=0 {usual} {differences}".split()
        write(tmp_path / f"units/{name}.service", "\n".join(lines) + "\n\n")
    systemctl = f"""cd {tmp_path}/units
    case $* in *=Version) echo Version=252 ;; list-units*) ls ;; *) shift 3; cat "$@" ;; esac"""

    async def status(**arguments):
        return await builtin("service.status", "linux", arguments, programs={"systemctl": systemctl})

    assert columns((await status()).output["services"], "name state pid exit_code") == [
        ("crashed", "failed", None, 3),
        ("due", "stopped", None, 0),
        ("looping", "failed", None, 1),
    ]
    assert columns((await status(name="web")).output["services"], "state start pid") == [
        ("running", "automatic", 42)
    ]
    assert "no service named gone" in (await status(name="gone")).stderr


async def test_macos_tells_broken_daemons_from_idle_ones(builtin):
    programs = {"launchctl": prints("PID\tStatus\tLabel\n-\t-9\tidle\n-\t78\tbroken\n42\t1\tweb")}
    ran = await builtin("service.status", "macos", programs=programs)
    assert columns(ran.output["services"], "name state exit_code") == [("broken", "failed", 78)]
    ran = await builtin("service.status", "macos", {"name": "web"}, programs=programs)
    assert columns(ran.output["services"], "state pid") == [("running", 42)]
    assert (
        "no loaded service"
        in (await builtin("service.status", "macos", {"name": "we"}, programs=programs)).stderr
    )


@needs.pwsh
async def test_windows_tells_broken_services_from_idle_ones(builtin):
    prelude = """
    function Test-Path($LiteralPath) { $LiteralPath -like '*Triggered*' }
    function Get-CimInstance {
        @{ Name = 'Broken'; State = 'Stopped'; StartMode = 'Manual'; ExitCode = 1066; ServiceSpecificExitCode = 7 }
        @{ Name = 'Due'; State = 'Stopped'; StartMode = 'Auto'; ExitCode = 0 }
        @{ Name = 'Triggered'; State = 'Stopped'; StartMode = 'Auto'; ExitCode = 0 }
        @{ Name = 'Unused'; State = 'Stopped'; StartMode = 'Manual'; ExitCode = 1077 }
        @{ Name = 'Spooler'; DisplayName = 'Print Spooler'; State = 'Running'; StartMode = 'Auto'; ProcessId = 42 }
    }"""
    ran = await builtin("service.status", "windows", prelude=prelude)
    assert sorted(columns(ran.output["services"], "name state exit_code")) == [
        ("Broken", "failed", 7),
        ("Due", "stopped", 0),
    ]
    ran = await builtin("service.status", "windows", {"name": "print spooler"}, prelude=prelude)
    assert columns(ran.output["services"], "name state pid") == [("Spooler", "running", 42)]


async def test_linux_lists_autostart_entries_without_arguments(builtin, tmp_path):
    entry = '[Desktop Entry]\r\nName = Chat\r\nExec="/opt/my chat" --token=x\r\n[Desktop Action a]\r\nName=New\r\n'
    write(tmp_path / ".config/autostart/chat.desktop", entry)
    write(tmp_path / ".config/autostart/off.desktop", "[Desktop Entry]\nHidden=true\n")
    ran = await builtin("startup.items", "linux", {"limit": 2}, prelude=f"{OFFLINE}; HOME={tmp_path}")
    assert columns(ran.output["items"], "name program scope enabled") == [
        ("Chat", "/opt/my chat", "user", True),
        ("off.desktop", None, "user", False),
    ]


async def test_macos_lists_agents_that_start_by_themselves(builtin, tmp_path):
    for label, settings in {
        "chat": {"RunAtLoad": True, "ProgramArguments": ["/bin/chat", "--token=x"]},
        "demand": {"Program": "/bin/demand"},
        "off": {"KeepAlive": True, "Program": "/bin/off"},
    }.items():
        write(tmp_path / f"Library/LaunchAgents/{label}.plist", {"Label": label, **settings})
    programs = {"plutil": PLUTIL, "launchctl": prints('disabled services = {\n\t"off" => disabled\n}')}
    ran = await builtin("startup.items", "macos", programs=programs, prelude=f"HOME={tmp_path}")
    assert columns(ran.output["items"], "program enabled") == [("/bin/chat", True), ("/bin/off", False)]


@needs.pwsh
async def test_windows_lists_start_up_programs_without_arguments(builtin):
    prelude = r"""
    function Get-ItemProperty($LiteralPath) {
        if ($LiteralPath -eq 'HKCU:\SOFTWARE\Microsoft\Windows\CurrentVersion\Run') {
            [pscustomobject]@{ Chat = '"C:\My Apps\chat.exe" /key x'; Sync = 'C:\My Apps\sync.exe x'; PSPath = 'p' }
        } elseif ($LiteralPath -like 'HKCU:*Approved\Run') { [pscustomobject]@{ Sync = [byte[]](3, 0) } }
    }
    function Get-ScheduledTask {
        @{ TaskName = 'Timed'; TaskPath = '\' }
        @{ TaskName = 'Boot'; TaskPath = '\'; State = 'Ready'; Actions = @(@{ Execute = 'boot.exe' })
           Triggers = @(@{ Enabled = $true; CimClass = @{ CimClassName = 'MSFT_TaskBootTrigger' } }) }
    }"""
    ran = await builtin("startup.items", "windows", prelude=prelude)
    assert columns(ran.output["items"], "program scope enabled") == [
        (r"C:\My Apps\chat.exe", "user", True),
        (r"C:\My Apps\sync.exe", "user", False),
        ("boot.exe", "machine", True),
    ]


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="needs dpkg")
async def test_linux_names_a_library_as_advisories_do(builtin):
    ran = await builtin("software.list", "linux", {"name": "libc6"}, programs={"snap": None, "flatpak": None})
    assert columns(ran.output["software"], "name source").count(("libc6", "dpkg")) == 1
