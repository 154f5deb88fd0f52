"""Every role at every door, aimed at things that exist and are somebody else's: what it learns, and what it changes."""

import asyncio
import importlib
import itertools
import pkgutil
import re
from types import SimpleNamespace

import pytest

from sealrun_server.doors.console import pages
from tests.support.http_api import http_api, publish_http
from tests.support.installation import call, definition, running_installation
from tests.support.oauth import console_of
from tests.support.role_table import ADMIN, ANYONE, APPROVER, BUILDER, ROLES, RULES

# Each word is stored in one place, and these roles find it behind some door. A visitor owns and may run nothing.
WORDS = {
    "her-serial": BUILDER | APPROVER,
    "her-client-scope": ADMIN,
    "her-token": ADMIN,
    "her-output": ADMIN,
    "her-past-argument": ADMIN,
    "her-waiting-argument": APPROVER,
    "her-proposal": BUILDER,
    "published-source": BUILDER | APPROVER,
    "unpublished-source": BUILDER,
    "fixed-value": BUILDER,
    "invite-tag": ADMIN,
    "connector-path": ADMIN,
    "connector-secret": set(),
    "stored-secret": set(),
    "secret-argument": set(),
}
STRANGERS = "strangers too"
CONSOLE = {
    "GET /": ANYONE,
    "GET /account": ANYONE,
    "PUT /account/password": ANYONE,
    "DELETE /account/password": ANYONE,
    "POST /account/passkeys": ANYONE,
    "DELETE /account/passkeys/{passkey_id}": ANYONE,
    "POST /challenges/new-passkey": ANYONE,
    "POST /challenges/change": ANYONE,
    "POST /challenges/approvals/{run_id}": APPROVER,
    "GET /approvals": ANYONE,
    "GET /approvals/{run_id}": ANYONE,
    "GET /audit": ADMIN,
    "GET /tools": ANYONE,
    "GET /tools/acceptance": BUILDER,
    "GET /tools/review": BUILDER,
    "GET /tools/{key}": BUILDER | APPROVER,
    "GET /tools/{key}/preview": BUILDER | APPROVER,
    "GET /tools/{key}/publish": BUILDER,
    "GET /tools/{tool_id}/history": BUILDER | APPROVER,
    "GET /cli-login": ANYONE,
    "POST /cli-login": ANYONE,
    "GET /clients": ANYONE,
    "GET /clients/{name}": ADMIN,
    "GET /connectors": ADMIN,
    "GET /oauth/authorize": ANYONE,
    "POST /oauth/authorize": ANYONE,
    "POST /oauth/summary": ANYONE,
    "GET /devices": ANYONE,
    "GET /devices/{name}": BUILDER | APPROVER,
    "GET /people": ADMIN,
    "GET /proposals": BUILDER,
    "GET /proposals/{proposal_id}": BUILDER,
    "GET /runs": ANYONE,
    "GET /runs/{run_id}": ADMIN,
    "POST /sign-out": ANYONE,
    "GET /sign-in": STRANGERS,
    "GET /sign-in/sso": STRANGERS,
    "GET /sign-in/sso/callback": STRANGERS,
    "POST /sign-in/link": STRANGERS,
    "POST /sign-in/password": STRANGERS,
    "POST /sign-in/passkey": STRANGERS,
    "POST /challenges/sign-in": STRANGERS,
    "POST /cli-login/token": STRANGERS,
    "GET /oauth/with-token": STRANGERS,
    "POST /oauth/with-token": STRANGERS,
}
# The actions that a role gets into the audit log by sending every change that the API has.
OWN_AFFAIRS = {"access.denied", "person.link_made", "token.created"}
CHANGES = {
    "member": OWN_AFFAIRS,
    "operator": OWN_AFFAIRS,
    "approver": OWN_AFFAIRS | {"approval.granted"},
    "builder": OWN_AFFAIRS
    | {"draft.started", "draft.discarded", "assistant.cleared", "proposal.rejected"}
    | {"tool.saved", "tool.published", "tool.disabled", "tool.owner"},
}


def set_up_office(tmp_path_factory):
    with running_installation(tmp_path_factory.mktemp("reach")) as site, http_api() as api:
        her, device = site.add_person(), site.add_device()
        site.api.put("devices", device.name, "owner", owner=her.name)
        site.sql("UPDATE devices SET facts = json_set(facts, '$.serial', 'her-serial')")
        parameters = [
            {"name": "note"},
            {"name": "pin", "secret": True},
            {"name": "queue", "fixed": True, "default": "fixed-value"},
        ]
        reading = site.publish("echo her-OUTPUT | tr A-Z a-z", parameters=parameters)
        changing = site.publish("echo published-source", risk="medium", parameters=parameters)
        newer = site.api.get("tools", changing)["definition"] | {"source": "echo unpublished-source"}
        site.api.post("tools", tool=changing, definition=newer)
        connector = api.connect(
            site, base_url=f"{api.url}/connector-path", secret_headers={"X-Key": "connector-secret"}
        )
        site.api.put("secrets", "vault", value="stored-secret")
        scope = {"tools": ["custom.*", "her-client-scope.*"]}
        token = site.add_client("hers", owner=her.name, may_propose=True, scope=scope)

        async def work():
            async with site.mcp(token) as client:
                given = {"note": "her-past-argument", "pin": "secret-argument"}
                done = await call(client, "run_tool", tool=reading, arguments=given)
                assert done["output"] == "her-output"
                given["note"] = "her-waiting-argument"
                waiting = await call(client, "run_tool", tool=changing, arguments=given)
                proposed = await call(client, "propose_tool", reason="her-proposal", **definition())
                return [waiting["run_id"], done["run_id"]], proposed["proposal_id"]

        runs, proposal = asyncio.run(work())
        tools = [changing, reading, publish_http(site, connector)]
        names = {
            "name": [device.name, "hers", her.name, connector, "vault"],
            **dict.fromkeys(("tool_id", "tool", "key"), tools),
            "run_id": runs,
            "proposal_id": [proposal],
            "token_id": [her.post("tokens", name="her-token")["id"]],
            "invite_id": [site.api.post("invites", tags=["invite-tag"])["id"]],
            "change": ["disable"],
        }
        people = {role: site.add_person(role) for role in ROLES}
        yield SimpleNamespace(site=site, names=names, people=people, device=device)


office = pytest.fixture(set_up_office, scope="module", name="office")
own_office = pytest.fixture(set_up_office, name="own_office")


def addresses(office, path):
    """The path with every name that its places can take."""
    places = re.findall(r"{(\w+)}", path)
    for values in itertools.product(*(office.names.get(place, ["nothing"]) for place in places)):
        yield path.format_map(dict(zip(places, values, strict=True)))


def words_in(answers):
    return {word for word in WORDS for answer in answers if word in answer}


def test_someone_elses_ended_run_has_no_approval_page(office):
    console = console_of(office.site, office.people["member"])
    assert console.get(f"/approvals/{office.names['run_id'][1]}").status_code == 404


def test_every_console_route_has_a_rule():
    modules = (f"{pages.__name__}.{module.name}" for module in pkgutil.iter_modules(pages.__path__))
    routes = [route for module in modules for route in importlib.import_module(module).router.routes]
    assert {f"{method} {route.path_format}" for route in routes for method in route.methods} == CONSOLE.keys()


@pytest.mark.parametrize("route", [route for route, roles in CONSOLE.items() if roles != STRANGERS])
def test_a_console_route_admits_exactly_its_roles(office, route):
    method, path = route.split()

    def admits(http):
        codes = {http.request(method, each, json={}).status_code for each in addresses(office, path)}
        assert max(codes) < 500
        # What a role may not know of reads as missing. So does a passkey that nobody has.
        hides = "{" in path if method == "GET" else "{run_id}" in path
        return bool(codes - {303, 401, 403} - ({404} if hides else set()))

    assert not admits(office.site.http(office.people["admin"].token))
    sessions = {role: console_of(office.site, person) for role, person in office.people.items()}
    assert {role for role, http in sessions.items() if admits(http)} == CONSOLE[route]


@pytest.mark.parametrize("role", ROLES)
def test_a_role_reads_exactly_what_it_may(office, role):
    person = office.people[role]
    api, console = office.site.http(person.token), console_of(office.site, person)
    reads = [(api, route.replace(" ", " /api/v1")) for route in RULES if route != "GET /audit/follow"]
    reads += [(console, route) for route in CONSOLE]
    answers = [
        http.get(address, params={"wait_seconds": 0} if "v1/runs/" in address else None)
        for http, route in reads
        if route.startswith("GET")
        for address in addresses(office, route.split()[1])
    ]
    assert [str(each.url) for each in answers if each.status_code >= 500] == []
    assert words_in([each.text for each in answers]) == {word for word in WORDS if role in WORDS[word]}


@pytest.mark.parametrize("role", ROLES)
async def test_an_ai_client_has_none_of_its_owners_roles(office, role):
    site, names, answers = office.site, office.names, []
    calls = {
        "list_devices": [{}],
        "search_tools": [{"query": "what a test needs"}],
        "describe_tool": [{"tool": tool} for tool in names["tool"]],
        "get_run": [{"run_id": run, "wait_seconds": 0} for run in names["run_id"]],
        "cancel_run": [{"run_id": run} for run in names["run_id"]],
        "run_tool": [{"tool": names["tool"][1], "device": office.device.name}],
        "run_on_fleet": [{"tool": names["tool"][1], "devices": [office.device.name]}],
    }
    async with site.mcp(site.add_client(owner=office.people[role].name)) as client:
        listed = (await client.list_tools()).tools
        assert {tool.name for tool in listed if "_custom_" not in tool.name} == calls.keys()
        for name, inputs in calls.items():
            answers += [(await client.call_tool(name, given)).model_dump_json() for given in inputs]
    # An admin's client reaches every device, so it sees that one and gets the same output from its own run.
    reached = {"her-serial", "her-output"} if role == "admin" else set()
    assert words_in([*answers, *(tool.model_dump_json() for tool in listed)]) == reached
    assert site.status(names["run_id"][0]) == "awaiting_approval"


def test_a_role_changes_exactly_what_it_may(own_office):
    office, site, changed = own_office, own_office.site, {}
    for role in CHANGES:
        person = office.people[role]
        with site.http(person.token) as http:
            for route, (_, body) in RULES.items():
                method, path = route.split()
                for address in addresses(office, path) if method != "GET" else ():
                    assert http.request(method, f"/api/v1{address}", json=body).status_code < 500, address
        entries = site.api.get("audit", person=person.name, limit=1000)
        changed[role] = {entry["action"] for entry in entries if entry["person"] == person.name}
    assert changed == CHANGES
