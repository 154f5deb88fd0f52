"""A real server and real device agents, as processes in a scratch folder."""

import contextlib
import itertools
import json
import os
import shutil
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from sqlalchemy import text

from sealrun_server.doors.cli.api import Api, Unreachable
from sealrun_server.home.folder import Folder
from sealrun_server.operations.installation.setup import initialise
from sealrun_server.store.engine import connect
from sealrun_shared.errors import SealrunError
from tests.support import forking
from tests.support.processes import Process, free_port, wait_until

IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
PLATFORM = {"linux": "linux", "darwin": "macos", "win32": "windows"}[sys.platform]
# The role that a device agent started by this account can run with no further set-up.
OWN_ROLE = "administrator" if IS_ROOT else "user"

_numbers = itertools.count(1)


def unique(prefix):
    return f"{prefix}{next(_numbers)}"


def definition(source="echo ok", **fields):
    return {
        "title": "A test tool",
        "platform": PLATFORM,
        "suffix": unique("test.tool"),
        "source": source,
        "summary": "Do what a test needs",
        "when_to_use": "In a test.",
        "risk": "read_only",
        "role": OWN_ROLE,
        **fields,
    }


class Device(Process):
    def __init__(self, installation, name):
        self.installation, self.name = installation, name
        self.home = installation.root / f"device-{name}"
        self.environment = {**installation.environment, "SEALRUN_AGENT_HOME": str(self.home)}
        super().__init__(["sealrun_agent", "run"], self.environment, installation.root / f"device-{name}.log")

    def cli(self, *arguments):
        return run_command("sealrun_agent", arguments, self.environment)

    def start(self):
        super().start()
        self.wait_online()

    def wait_online(self, online=True):
        wait_until(lambda: self.installation.api.get("devices", self.name)["online"] == online, self.describe)


class Installation:
    def __init__(self, root, **settings):
        self.root = root
        self.folder = Folder(root / "server")
        self.url = settings.setdefault("url", f"http://127.0.0.1:{free_port()}")
        self._settings = settings
        outside = {name: value for name, value in os.environ.items() if not name.startswith("SEALRUN_")}
        self.environment = {**outside, "SEALRUN_HOME": str(self.folder.path)}
        self.server = Process(["sealrun_server", "serve"], self.environment, root / "server.log")
        self.devices = []
        self.replicas = []

    def initialise(self, offline_keys=None):
        initialise(self.folder, self._settings, "admin", offline_keys)

    def start(self):
        self.server.start()
        self.api = Api.of_folder(self.folder)
        wait_until(self._answers, self.server.describe)

    def close(self):
        # A server that is stopping waits five seconds for an idle TLS connection to answer its goodbye.
        if hasattr(self, "api"):
            self.api._client.close()
        for process in (*self.devices, *self.replicas, self.server):
            process.stop()

    def add_replica(self, *, copy=False, start=True):
        """Another server on the same PostgreSQL database, from the same data folder or from a copy."""
        replica = Replica(self, copy)
        self.replicas.append(replica)
        if start:
            replica.start()
        return replica

    def cli(self, *arguments, **environment):
        """The finished `sealrun` process, whatever its exit status."""
        return run_command("sealrun_server", arguments, self.environment | environment)

    def json(self, *arguments, **environment):
        done = self.cli(*arguments, "--json", **environment)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def add_device(self, *options, name=None, start=True, **invite):
        device = Device(self, name or unique("pc-"))
        done = device.cli(
            "enroll", self.api.post("invites", **invite)["invite"], "--name", device.name, *options
        )
        assert done.returncode == 0, done.stderr
        self.devices.append(device)
        if start:
            device.start()
        return device

    def publish(self, source="echo ok", *, ai_access=True, approval=None, **fields):
        """The id of a new published tool."""
        tool_id = self.api.post("tools", definition=definition(source, **fields))["id"]
        try:
            self.api.post("tools", tool_id, "publish")
        except SealrunError:
            # Tests leave markers from read-only tools, to see what ran.
            self.api.put("tools", tool_id, "risk-reason", reason="It only writes a test's marker")
            self.api.post("tools", tool_id, "publish")
        if approval:
            self.api.put("tools", tool_id, "approval", policy=approval)
        if ai_access:
            self.api.put("tools", tool_id, "ai-access", on=True)
        return tool_id

    def add_client(self, name=None, **options):
        return self.api.post("clients", name=name or unique("client-"), **options)["token"]

    def add_person(self, *roles):
        """The API as a new person, who has a `name` and a `token`."""
        name = self.api.post("people", name=unique("person-"), roles=roles)["name"]
        token = self.api.post("tokens", name="test", person=name)["token"]
        api = Api.of_folder(self.folder, token)
        api.name, api.token = name, token
        return api

    @property
    def verify(self):
        """For an HTTP client: the server's own authority, where it has one."""
        if self.folder.authority.exists():
            return ssl.create_default_context(cafile=self.folder.authority)
        # Loading the system's authorities takes longer than most requests, and plain HTTP needs none.
        return self.url.startswith("https:")

    def client_environment(self, token):
        """What the CLI and the stdio bridge need on another machine."""
        authority = {"SEALRUN_CA_FILE": str(self.folder.authority)} if self.folder.authority.exists() else {}
        return {"SEALRUN_URL": self.url, "SEALRUN_TOKEN": token, **authority}

    def http(self, token):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx2.Client(base_url=self.url, headers=headers, trust_env=False, verify=self.verify)

    @contextlib.asynccontextmanager
    async def mcp(self, token=None, mode="auto", **http_options):
        """The official MCP client, connected."""
        headers = {"Authorization": f"Bearer {token or self.add_client()}"}
        http_options.setdefault("verify", self.verify)
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False, **http_options) as http,
            Client(streamable_http_client(f"{self.url}/mcp", http_client=http), mode=mode) as client,
        ):
            yield client

    def submit(self, tool, device, **options):
        """A person's request, answered without waiting."""
        body = {"tool": tool, "device": device.name, **options}
        return self.api.request("POST", "runs", query={"wait_seconds": 0}, body=body)

    def status(self, run_id):
        return self.api.get("runs", run_id)["status"]

    def finished(self, run_id):
        return self.api.get("runs", run_id, wait_seconds=45)

    def sql(self, statement, **values):
        """Straight into the database, as someone who has stolen it."""
        engine = connect(self._settings.get("database_url") or f"sqlite:///{self.folder.database}")
        try:
            with engine.connect() as connection:
                result = connection.execute(text(statement), values)
                return result.all() if result.returns_rows else None
        finally:
            engine.dispose()

    def _answers(self):
        assert self.server.popen.poll() is None, self.server.describe()
        with contextlib.suppress(Unreachable):
            return self.api.get("runs") is not None


class Replica(Installation):
    """Has a URL of its own, so the devices that it enrols link to it."""

    def __init__(self, first, copy):
        name = unique("replica-")
        super().__init__(first.root, **first._settings | {"url": f"http://127.0.0.1:{free_port()}"})
        self.devices = first.devices
        if copy:
            passing = shutil.ignore_patterns(".new-*", "*.lock")
            self.folder = Folder(shutil.copytree(first.folder.path, self.root / name, ignore=passing))
        self.environment["SEALRUN_HOME"] = str(self.folder.path)
        environment = self.environment | {
            "SEALRUN_URL": self.url,
            "SEALRUN_LISTEN_PORT": self.url.split(":")[-1],
        }
        self.server = Process(["sealrun_server", "serve"], environment, self.root / f"{name}.log")
        self.kill, self.stop = self.server.kill, self.server.stop
        self.api = Api(self.url, self.folder.admin_token.read_text())

    def start(self):
        self.server.start()
        wait_until(self._answers, self.server.describe)


@contextlib.contextmanager
def running_installation(root, offline_keys=None, **settings):
    installation = Installation(root, **settings)
    try:
        # `initialise` runs its own event loop, and a test may already be inside one.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(installation.initialise, offline_keys).result()
        installation.start()
        yield installation
    finally:
        installation.close()


def run_command(module, arguments, environment):
    if forking.can_fork(module, environment):
        return forking.run(arguments, environment, timeout=120)
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", timeout=120
    )


async def call(client, name, /, **arguments):
    """The structured result of an MCP call that must not be a tool error."""
    result = await client.call_tool(name, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, name, /, **arguments):
    """The message of an MCP call that must be a tool error."""
    result = await client.call_tool(name, arguments)
    assert result.is_error, result.content
    return result.content[0].text
