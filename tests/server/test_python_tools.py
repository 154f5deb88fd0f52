"""Python tools from the author's folder to a device, and the secrets that admins bind to them."""

import hashlib
import json
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from sealrun_agent.systems import system
from sealrun_server.catalog.folder import read_folder, write_folder
from sealrun_shared.dependencies import lock_heading
from sealrun_shared.errors import SealrunError
from tests.support import needs
from tests.support.installation import OWN_ROLE, definition, unique
from tests.support.package_index import running_index
from tests.support.processes import files_holding
from tests.support.simulated_device import enrolled_device

pytestmark = pytest.mark.linux
VALUE = "first line\nsw0rdfish-ünique"
TOKEN = {"name": "token", "secret": True, "fixed": True}
SOURCE = """import hashlib
def execute(token):
    print(token)
    return {"token": token, "digest": hashlib.sha256(token.encode()).hexdigest()}
"""


def publish(site, source=SOURCE, **fields):
    return site.publish(source, shell="python", parameters=[TOKEN], **fields)


def bind(site, tool, device, revision=1, value=VALUE):
    name = site.api.put("secrets", unique("secret-"), value=value)["name"]
    site.api.post(
        "secrets", name, "bind", tool=tool, parameter="token", revision=revision, devices=[device.name]
    )
    return name


def ran(site, tool, device, **options):
    return site.finished(site.submit(tool, device, **options)["run_id"])


@needs.program("uv")
def test_dependencies_are_locked_by_the_cli_and_installed_by_the_device(
    own_site, tmp_path, monkeypatch, request
):
    folder = tmp_path / "tool"
    source = "import greeter\ndef execute(): return {'word': greeter.WORD}"
    write_folder(definition(source, shell="python", dependencies=["greeter>=1"]), folder)
    with running_index(monkeypatch) as index:
        kept = {name: value for name, value in own_site.environment.items() if not name.startswith("UV_")}
        own_site.environment = kept | index.environment | {"NO_PROXY": "127.0.0.1"}
        assert "uv could not lock" in own_site.cli("tool", "save", folder).stderr
        index.add("words", "WORD = 'hello'")
        index.add("greeter", "from words import WORD", requires=["words; sys_platform == 'linux'"])
        tool = own_site.json("tool", "publish", folder, "--risk-reason", "Both packages only hold a word")[
            "id"
        ]
        assert "127.0.0.1" not in (folder / "requirements.lock").read_text()
        index.add("words", "WORD = 'newer'", version="2.0")

        device = own_site.add_device()
        request.addfinalizer(lambda: shutil.rmtree(system.environments_folder(device.home)))
        # The device agent dies in the middle of the first install.
        index.open.clear()
        index.asked.clear()
        lost = own_site.submit(tool, device)["run_id"]
        assert index.asked.wait(30)
        device.kill()
        device.start()
        assert own_site.finished(lost)["status"] == "unknown"
        index.open.set()
        assert ran(own_site, tool, device)["output"] == {"word": "hello"}
        assert len(list(system.environments_folder(device.home).iterdir())) == 1

        assert own_site.json("tool", "lock", folder)["pinned"] == ["greeter==1.0", "words==1.0"]
        assert own_site.json("tool", "lock", folder, "--upgrade")["pinned"] == ["greeter==1.0", "words==2.0"]


def test_a_bound_secret_reaches_the_tool_and_is_kept_nowhere_else(site, device):
    tool, name = publish(site), unique("secret-")
    command = [sys.executable, "-m", "sealrun_server", "secret", "set", name]
    subprocess.run(command, input=f"{VALUE}\r\n".encode("utf-8-sig"), env=site.environment, check=True)
    binding = ("secret", "bind", name, tool, "token", "--device", device.name)
    assert "--revision 1" in site.cli(*binding).stderr
    assert site.cli(*binding, "--revision", 1).returncode == 0

    result = ran(site, tool, device)

    assert result["output"] == {"token": "[secret]", "digest": hashlib.sha256(VALUE.encode()).hexdigest()}
    assert result["stderr"] == "[secret]"
    listed = site.cli("secret", "list").stdout
    assert name in listed and "sw0rdfish" not in listed + str(
        [result, site.api.get("secrets"), site.api.get("audit")]
    )
    files = [*site.root.glob("*.log"), *site.folder.path.rglob("*"), *device.home.rglob("*.sqlite3*")]
    assert not files_holding(b"sw0rdfish", files)
    with pytest.raises(SealrunError, match="no argument 'token'"):
        site.submit(tool, device, arguments={"token": "mine"})
    site.api.put("secrets", name, value="rotated")
    assert ran(site, tool, device)["output"]["digest"] == hashlib.sha256(b"rotated").hexdigest()


def test_an_approver_sees_the_dependencies(site, device):
    lock = f"{lock_heading(['greeter'])}\ngreeter==1 --hash=sha256:{'a' * 64}"
    tool = site.publish(
        "def execute(): pass", shell="python", risk="low", dependencies=["greeter"], lock=lock
    )
    waiting = site.submit(tool, device)["run_id"]
    assert "# Dependencies: greeter" in str(site.api.get("approvals", waiting))
    site.api.post("runs", waiting, "cancel")


def test_a_binding_is_for_one_revision_and_its_devices(site, device, away):
    suffix = unique("test.bound")
    tool = publish(site, suffix=suffix, risk="low")
    bind(site, tool, away)
    refused = site.submit(tool, device)
    assert refused["status"] == "refused" and "nobody was asked" in refused["message"]

    name = bind(site, tool, device)
    assert site.submit(tool, device, request_id=unique("r"))["status"] == "awaiting_approval"
    site.api.post(
        "tools", definition=definition(f"{SOURCE}# draft", shell="python", suffix=suffix, parameters=[TOKEN])
    )
    assert "must bind a new one again" in str(site.api.get("tools", tool, "review")["dependents"])
    for number, source in enumerate((f"{SOURCE}# changed", SOURCE), 3):
        publish(site, source, suffix=suffix, risk="low")
        assert f"for revision {number}" in site.submit(tool, device, request_id=unique("r"))["message"]
    with pytest.raises(SealrunError, match="not the published one"):
        bind(site, tool, device, revision=1)
    [listed] = [each for each in site.api.get("secrets") if each["name"] == name]
    assert [each["current"] for each in listed["bindings"]] == [False]

    site.sql("UPDATE secret_bindings SET revision = 4 WHERE tool_id = :tool", tool=tool)
    assert site.submit(tool, device, request_id=unique("r"))["status"] == "refused"


@pytest.mark.parametrize("verb", ["unbind", "remove"])
def test_taking_a_secret_away_cancels_what_has_not_started(site, device, verb):
    tool = publish(site, risk="low")
    name = bind(site, tool, device)
    waiting = site.submit(tool, device)["run_id"]
    site.json("secret", verb, name, *([tool] if verb == "unbind" else []))
    assert site.status(waiting) == "cancelled"
    assert site.submit(tool, device, request_id=unique("r"))["status"] == "refused"


def test_a_test_gets_only_the_testers_own_value(own_site):
    tool, lab = publish(own_site), own_site.add_device("--allow-drafts")
    bind(own_site, tool, enrolled_device(own_site))
    with pytest.raises(SealrunError, match="is a test device"):
        bind(own_site, tool, lab)
    with pytest.raises(SealrunError, match="gets no stored secret"):
        own_site.api.post("tests", tool=tool)
    result = own_site.finished(own_site.api.post("tests", tool=tool, arguments={"token": "mine"})["run_id"])
    assert result["output"] == {"token": "[secret]", "digest": hashlib.sha256(b"mine").hexdigest()}


@pytest.mark.parametrize(
    ("value", "said"), [(" ", "empty"), ("a\0b", "NUL"), ("x" * 7000, "6 KiB")], ids=["blank", "nul", "long"]
)
def test_an_unusable_value_is_refused(site, value, said):
    with pytest.raises(SealrunError, match=said):
        site.api.put("secrets", "unusable", value=value)


def test_the_example_asks_a_help_desk(site, device):
    class HelpDesk(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.headers["Authorization"] == "Bearer t0ken" else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"status": f"open at {self.path}"}).encode())

    example = read_folder(Path(__file__).parents[2] / "examples/ticket-status") | {"role": OWN_ROLE}
    with HTTPServer(("127.0.0.1", 0), HelpDesk) as desk:
        example["parameters"][1]["default"] = f"http://127.0.0.1:{desk.server_port}"
        tool = site.api.post("tools", definition=example)["id"]
        site.api.post("tools", tool, "publish")
        bind(site, tool, device, value="t0ken")
        threading.Thread(target=desk.handle_request, daemon=True).start()
        result = ran(site, tool, device, arguments={"number": 7})
    assert result["output"] == {"number": 7, "status": "open at /tickets/7", "assignee": None}
