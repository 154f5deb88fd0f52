"""Every role against every route. A route that is not in the table fails."""

import httpx2
import pytest

from sealrun_shared.errors import SealrunError
from tests.support.installation import definition, running_installation, unique
from tests.support.role_table import PUBLIC, ROLES, RULES
from tests.support.simulated_device import enrolled_device


class Anything(dict):
    def __missing__(self, name):
        return "nothing"


@pytest.fixture(scope="module")
def staffed(tmp_path_factory):
    with running_installation(tmp_path_factory.mktemp("roles")) as site:
        site.people = {role: site.add_person(role) for role in ROLES}
        site.tokens = {role: person.token for role, person in site.people.items()} | {
            "client": site.add_client()
        }
        site.device, site.tool = enrolled_device(site), site.publish(risk="medium")
        yield site


def test_every_route_has_a_rule(staffed):
    paths = httpx2.get(f"{staffed.url}/openapi.json", trust_env=False).json()["paths"]
    routes = {f"{method.upper()} {path.removeprefix('/api/v1')}" for path in paths for method in paths[path]}
    assert routes == RULES.keys() | PUBLIC


@pytest.mark.parametrize("route", RULES)
def test_a_route_admits_exactly_its_roles(staffed, route):
    (method, path), (allowed, body) = route.split(), RULES[route]

    def status(token):
        names = Anything(change="disable")
        if "approvals/" in path:
            request = {"wait_for_device_seconds": 60, "request_id": unique("r")}
            names["run_id"] = staffed.submit(staffed.tool, staffed.device, **request)["run_id"]
        return staffed.http(token).request(method, f"/api/v1{path.format_map(names)}", json=body).status_code

    statuses = {who: status(token) for who, token in {**staffed.tokens, "nobody": "none"}.items()}

    assert (statuses.pop("client"), statuses.pop("nobody")) == (401, 401)
    assert {role for role, code in statuses.items() if code != 403} == allowed
    assert max(statuses.values()) < 500


def test_a_builder_opens_only_read_only_user_tools_to_ai(staffed):
    builder = staffed.people["builder"]
    plain = staffed.publish(role="user", ai_access=False)
    assert builder.put("tools", plain, "ai-access", on=True)["ai_access"]
    for fields in ({"role": "administrator"}, {"role": "user", "risk": "low"}):
        tool = staffed.publish(ai_access=False, **fields)
        with pytest.raises(SealrunError, match="Ask an admin"):
            builder.put("tools", tool, "ai-access", on=True)
        staffed.api.put("tools", tool, "ai-access", on=True)
        builder.post("tools", tool, "state", "disable")
        assert not builder.post("tools", tool, "state", "enable")["ai_access"]
    denied = [entry for entry in staffed.api.get("audit") if entry["action"] == "access.denied"]
    assert (denied[-1]["person"], denied[-1]["details"]["operation"]) == (builder.name, "set_ai_access")


def test_the_publisher_can_be_required_to_differ_from_the_author(own_site):
    author, other = own_site.add_person("builder"), own_site.add_person("builder")
    own_site.json("policy", "set", "separate-publisher", "on")
    tool = author.post("tools", definition=definition())["id"]
    with pytest.raises(SealrunError, match="someone else publishes"):
        author.post("tools", tool, "publish")
    with pytest.raises(SealrunError, match="--revision 1"):
        other.post("tools", tool, "publish")
    assert own_site.json("tool", "publish", tool, "--revision", 1, SEALRUN_TOKEN=other.token)["revision"] == 1


def test_revoking_a_token_revokes_those_made_with_it(staffed):
    member = staffed.add_person()
    offspring = member.post("tokens", name="kept by a thief")["token"]
    staffed.api.request("DELETE", "tokens", member.get("tokens")[0]["id"])
    assert staffed.http(offspring).get("/api/v1/me").status_code == 401


def test_a_builder_cannot_shed_or_test_past_a_deny(staffed):
    builder = staffed.people["builder"]
    tool = builder.post("tools", definition=definition())["id"]
    staffed.api.put("tools", tool, "approval", policy="deny")
    for attempt in (
        lambda: builder.request("DELETE", "tools", tool),
        lambda: builder.post("tests", tool=tool),
    ):
        with pytest.raises(SealrunError, match="admin"):
            attempt()


def test_people_keep_to_their_own_tokens_and_clients(staffed):
    member, builder = staffed.people["member"], staffed.people["builder"]
    staffed.add_client("of-member", owner=member.name)
    with pytest.raises(SealrunError, match="Only an admin"):
        member.post("tokens", name="x", person="admin")
    with pytest.raises(SealrunError, match="no token"):
        member.request("DELETE", "tokens", builder.get("tokens")[0]["id"])
    assert {token["person"] for token in member.get("tokens")} == {member.name}
    assert builder.get("clients") == []
    assert member.post("clients", "of-member", "revoke")["revoked"]


@pytest.mark.parametrize(
    "tampering",
    [
        """UPDATE people SET roles = '["admin"]' WHERE name = :name""",
        "UPDATE credentials SET person_id = (SELECT min(id) FROM people) WHERE id = :token",
        "UPDATE credentials SET expires_at = NULL WHERE id = :token",
    ],
)
def test_writing_to_the_database_promotes_nobody(staffed, tampering):
    member = staffed.add_person()
    staffed.sql(tampering, name=member.name, token=member.get("tokens")[0]["id"])
    assert staffed.http(member.token).get("/api/v1/me").status_code == 401


def test_a_lost_admin_login_is_recovered_on_the_servers_machine(own_site):
    own_site.json("token", "revoke", own_site.json("token", "list")[0]["id"])
    assert own_site.cli("person", "me").returncode == 1
    own_site.json("recover-admin")
    assert own_site.json("person", "me")["roles"] == ["admin"]
    assert own_site.json("audit", "list")[-1]["action"] == "admin.recovered"


def test_a_link_for_someone_else_ends_with_its_makers_role(site):
    maker = site.add_person("admin")
    token = maker.post("sign-in-links", person="admin")["url"].partition("#")[2]
    site.api.patch("people", maker.name, roles=["member"])
    assert site.http("none").post("/sign-in/link", json={"token": token}).status_code == 401
