"""From a FastAPI application's own description to calls that it accepts."""

import socket
import threading
from typing import Annotated, Literal

import pytest
import uvicorn
from fastapi import FastAPI, Form, Header, HTTPException, Query, Request
from pydantic import BaseModel, SecretStr

from sealrun_shared.errors import SealrunError
from tests.support.http_api import http_api, run
from tests.support.installation import call, unique

KEY = "the-help-desks-key"
LIST = {"type": "array", "items": {"type": "string"}}
STYLED = [
    {"name": "ids", "in": "query", "explode": False, "schema": LIST},
    {"name": "any", "in": "query", "style": "pipeDelimited", "schema": LIST},
    {"name": "where", "in": "query", "style": "deepObject", "schema": {"type": "object"}},
]


class Ticket(BaseModel):
    title: str
    queue: str
    device: str | None = None
    priority: Literal["low", "urgent"] = "low"
    parent: "Ticket | None" = None


def help_desk():
    app = FastAPI(servers=[{"url": "https://elsewhere.example"}])

    @app.get("/tickets", operation_id="listTickets")
    def list_tickets(
        x_key: Annotated[str, Header()], tag: Annotated[list[str] | None, Query()] = None, limit: int = 20
    ):
        if x_key != KEY:
            raise HTTPException(401)
        return {"tag": tag, "limit": limit}

    @app.get("/search", operation_id="search", openapi_extra={"parameters": STYLED})
    def search(request: Request):
        return {"query": request.query_params.multi_items(), "team": request.headers["x-team"]}

    @app.post("/tickets", operation_id="createTicket")
    def create_ticket(ticket: Ticket):
        return ticket.model_dump(exclude_unset=True)

    @app.post("/users/{name}/password", operation_id="setPassword")
    def set_password(name: str, value: Annotated[SecretStr, Form()]):
        return {"name": name, "length": len(value)}

    @app.delete("/tickets/{number}", operation_id="deleteTicket")
    def delete_ticket(number: int):
        return number

    return app


@pytest.fixture(scope="module")
def host():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        address = f"127.0.0.1:{listening.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(help_desk(), log_config=None))
        thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        yield address
        server.should_exit = True
        thread.join()


def connect(site, host, **options):
    fields = {"base_url": f"http://{host}", "internal_hosts": [host], "secret_headers": {"X-Key": KEY}}
    return site.api.post("connectors", name=unique("desk"), kind="openapi", options=options, **fields)["name"]


@pytest.fixture(scope="module")
def desk(site, host):
    """The start of its tools' ids."""
    name = connect(
        site, host, allowed_operations="*", fixed={"queue": "it"}, custom_headers={"X-Team": "{{a}}"}
    )
    assert "5 new" in site.cli("connector", "sync", name, "--spec", f"http://{host}/openapi.json").stdout
    assert "Published 5 of 5" in site.cli("connector", "publish", name, "--ai-access").stdout
    return f"http.custom.{name}"


def test_only_reads_are_imported_by_default(site, host):
    report = site.api.post("connectors", connect(site, host, spec_url="openapi.json"), "sync")
    assert ([row["name"] for row in report["tools"]], report["filtered"]) == (["listTickets", "search"], 3)


def test_a_query_is_written_in_each_parameters_style(site, desk):
    assert run(site, f"{desk}.list_tickets", tag=["a,b", "c&d"])["output"] == {
        "tag": ["a,b", "c&d"],
        "limit": 20,
    }
    where = {"age": {"over": 3}, "in": ["x"], "by": [{"id": True}]}
    assert run(site, f"{desk}.search", ids=["1", "2"], any=["a", "b"], where=where)["output"] == {
        "query": [["any", "a|b"], ["ids", "1,2"], ["where[age][over]", "3"],
                  ["where[in][]", "x"], ["where[by][0][id]", "true"]],
        "team": "{{a}}",
    }  # fmt: skip
    assert run(site, f"{desk}.search", ids=[])["output"]["query"] == []
    assert "separates" in run(site, f"{desk}.search", ids=["1,2"])["message"]


def test_bodies_hold_what_was_given_and_what_is_fixed(site, desk):
    for name in ("create_ticket", "set_password"):
        site.api.put("tools", f"{desk}.{name}", "approval", policy="auto")
    made = run(site, f"{desk}.create_ticket", title="{{input.queue}}", field_device="pc")
    assert made["output"] == {"title": "{{input.queue}}", "queue": "it", "device": "pc"}
    with pytest.raises(SealrunError, match="no argument 'queue'"):
        run(site, f"{desk}.create_ticket", title="a", queue="finance")
    changed = run(site, f"{desk}.set_password", name="ann b?", value="p&ss=word")
    assert changed["output"] == {"name": "ann b?", "length": 9}
    assert "p&ss" not in str(site.api.get("runs", changed["run_id"]))


def test_a_call_that_would_set_a_fixed_field_is_refused(site, host, desk):
    for where in ({"queue": "hr"}, {"any": [{"QUEUE": None}]}, {"ticket.queue": {}}):
        assert "an admin has fixed" in run(site, f"{desk}.search", where=where)["message"]

    name = connect(site, host, spec_url="openapi.json")
    site.api.post("connectors", name, "sync")
    site.api.post("tools", tool := f"http.custom.{name}.list_tickets", "publish")
    site.api.patch("connectors", name, options={"fixed": {"limit": 5}})
    assert "an admin has fixed" in run(site, tool, limit=99)["message"]
    assert run(site, tool, tag=["limit"])["status"] == "succeeded"


async def test_an_ai_client_reads_at_once_and_asks_before_a_change(site, desk):
    async with site.mcp(site.add_client(scope={"connectors": [desk.split(".")[-1]]})) as client:
        read = await call(client, "run_tool", tool=f"{desk}.list_tickets", arguments={"limit": 3})
        change = await call(client, "run_tool", tool=f"{desk}.delete_ticket", arguments={"number": 1})
    assert (read["output"], change["status"]) == ({"tag": None, "limit": 3}, "awaiting_approval")


def test_a_description_elsewhere_needs_its_host_allowed_and_gets_no_credentials(site, host):
    with http_api() as other:
        other.answer = lambda _: (200, {"openapi": "3.0.0", "paths": {"/a": {"get": {}}}})
        name = connect(site, host, spec_url=f"{other.url}/spec")
        with pytest.raises(SealrunError, match="not among the allowed hosts"):
            site.api.post("connectors", name, "sync")
        assert other.seen == []
        site.api.patch("connectors", name, internal_hosts=[host, other.host])
        assert site.api.post("connectors", name, "sync")["tools"][0]["id"] == f"http.custom.{name}.get_a"
        assert "X-Key" not in other.seen[0].headers


def test_a_file_may_be_larger_than_a_request(site, host, tmp_path):
    file = tmp_path / "large.yaml"
    file.write_text(f"openapi: 3.0.3\npaths: {{/a: {{get: {{description: {'word ' * 1_000_000}}}}}}}")
    assert (
        site.json("connector", "sync", connect(site, host), "--spec", str(file))["tools"][0]["status"]
        == "new"
    )
