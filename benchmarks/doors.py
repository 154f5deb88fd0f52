"""The same actions through each door, every one up to the point where its user has the whole answer."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import yaml
from mcp import Client

from benchmarks.bench import Bench
from sealrun_server.doors.cli.api import Api
from tests.support.installation import Installation, call
from tests.support.oauth import console_of
from tests.support.workstation import Workstation

Fields = dict[str, Any]
_WAIT_SECONDS = 45


class Rest:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def run(self, tool: str, arguments: Fields) -> Fields:
        return self._api.post("runs", tool=tool, arguments=arguments)

    async def approve(self, run_id: str) -> Fields:
        self._api.post("approvals", run_id, "approve")
        return self._api.get("runs", run_id, wait_seconds=_WAIT_SECONDS)

    def save(self, definition: Fields) -> str:
        return self._api.post("tools", definition=definition)["id"]

    def publish(self, tool: str) -> None:
        self._api.post("tools", tool, "publish")


class Mcp:
    def __init__(self, client: Client, approver: Api) -> None:
        self._client, self._approver = client, approver

    async def run(self, tool: str, arguments: Fields) -> Fields:
        result = page = await call(self._client, "run_tool", tool=tool, arguments=arguments)
        while offset := page["next_offset"]:
            page = await call(self._client, "get_run", run_id=result["run_id"], offset=offset)
            result["output"] += page["output"]
        return result

    async def approve(self, run_id: str) -> Fields:
        self._approver.post("approvals", run_id, "approve")
        return await call(self._client, "get_run", run_id=run_id, wait_seconds=_WAIT_SECONDS)


class Cli:
    def __init__(self, site: Installation) -> None:
        self._site = site

    async def run(self, tool: str, arguments: Fields) -> Fields:
        return self._site.json("run", tool, *(f"--arg={name}={value}" for name, value in arguments.items()))

    async def approve(self, run_id: str) -> Fields:
        self._site.json("approval", "approve", run_id)
        return self._site.finished(run_id)

    def save(self, definition: Fields) -> str:
        (folder := self._site.root / definition["suffix"]).mkdir()
        (folder / "script.sh").write_text(definition["source"])
        (folder / "tool.yaml").write_text(yaml.safe_dump(definition | {"source": "script.sh"}))
        return self._site.json("tool", "save", folder)["id"]

    def publish(self, tool: str) -> None:
        self._site.json("tool", "publish", tool)


class Console:
    """A signed-in browser's requests, with the pages that it loads on the way. Nothing is drawn."""

    def __init__(self, site: Installation) -> None:
        self._http = console_of(site, site.api)

    async def run(self, tool: str, arguments: Fields) -> Fields:
        result = self._post("runs", tool=tool, arguments=arguments)
        self._load(f"/runs/{result['run_id']}")
        return result

    async def approve(self, run_id: str) -> Fields:
        self._load(f"/approvals/{run_id}")
        self._post(f"approvals/{run_id}/approve")
        return json.loads(self._load(f"/api/v1/runs/{run_id}?wait_seconds={_WAIT_SECONDS}"))

    def save(self, definition: Fields) -> str:
        tool = self._post("tools", definition=definition)["id"]
        self._load(f"/tools/{tool}")
        self._load(f"/tools/{tool}/preview")
        return tool

    def publish(self, tool: str) -> None:
        self._load(f"/tools/{tool}/publish")
        self._post(f"tools/{tool}/publish")

    def _post(self, path: str, **body: Any) -> Fields:
        return self._http.post(f"/api/v1/{path}", json=body).raise_for_status().json()

    def _load(self, address: str) -> str:
        return self._http.get(address).raise_for_status().text


Door = Rest | Mcp | Cli | Console


@asynccontextmanager
async def open_doors(bench: Bench) -> AsyncIterator[dict[str, Door]]:
    site = bench.site
    scope = {"connectors": [each["name"] for each in site.api.get("connectors")]}
    bridge = Workstation(site.root / "workstation").mcp(
        **site.client_environment(site.add_client(scope=scope))
    )
    async with site.mcp(site.add_client(scope=scope)) as direct, bridge as bridged:
        yield {
            "REST": Rest(site.api),
            "MCP": Mcp(direct, site.api),
            "Bridge": Mcp(bridged, site.api),
            "Console": Console(site),
            "CLI": Cli(site),
        }
