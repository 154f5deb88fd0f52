"""Single sign-on against a provider that can be made to misbehave."""

import asyncio
import base64
import html
import json
import re
import time
from urllib.parse import urlsplit

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joserfc import jwt
from joserfc.jwk import OctKey

from sealrun_server.access import people
from sealrun_server.access.sso_flow import FLOW_SECONDS, new_flow, open_flow, seal_flow
from sealrun_server.access.sso_identity import NotAdmitted, ProviderFault, identity_of
from sealrun_server.access.sso_provider import Provider, Tokens
from sealrun_server.audit.log import append_recorded
from sealrun_server.home.home import Home
from sealrun_server.home.settings import GOOGLE_ISSUER, parse_settings
from sealrun_server.home.vault import Vault
from sealrun_server.store.database import Database
from sealrun_shared.errors import Invalid, SealrunError
from tests.support.installation import running_installation, unique
from tests.support.oauth import App, at_mcp, signed_in
from tests.support.openid import new_key, scripted_provider, signed
from tests.support.postgres import needs_postgres, running_cluster
from tests.support.processes import wait_until
from tests.support.simulated_device import SimulatedDevice, enrolled_device

MAPPING = {
    "sso_roles": {"Staff": ["member"], "IT": ["operator"], "Root": ["admin"]},
    "sso_groups": {"IT": ["Help desk"]},
    "sso_recheck_seconds": 1,
}
SETTINGS = {"url": "http://127.0.0.1:1", "sso_client_id": "a", "sso_client_secret": "b"}


@pytest.fixture(scope="module")
def provider():
    with scripted_provider() as made:
        yield made


@pytest.fixture(scope="module")
def site(tmp_path_factory, provider):
    with running_installation(tmp_path_factory.mktemp("sso"), **provider.settings, **MAPPING) as made:
        made.api.post("groups", name="Help desk")
        yield made


class Visitor:
    def __init__(self, site, provider, *groups, **claims):
        self.site, self.provider, self.subject = site, provider, unique("subject-")
        self.claims = {
            "email": f"{unique('ada')}@example.com",
            "email_verified": True,
            "groups": groups,
        } | claims
        self.name = self.claims["email"]
        provider.people[self.subject] = self.claims
        self.http = httpx2.Client(base_url=site.url, verify=site.verify, trust_env=False)

    def go_to_provider(self, next_path="/", **script):
        url = self.http.get("/sign-in/sso", params={"next": next_path}).headers["location"]
        return self.provider.authorize(url, self.subject, **script)

    def come_back(self, query):
        return self.http.get("/sign-in/sso/callback", params=query)

    def sign_in(self, next_path="/"):
        answer = self.come_back(self.go_to_provider(next_path))
        assert answer.status_code == 303, answer.text
        return answer.headers["location"]

    def refusal(self, **script):
        answer = self.come_back(self.go_to_provider(**script))
        assert answer.is_client_error and self.me() is None
        return html.unescape(answer.text)

    def me(self):
        answer = self.http.get("/api/v1/me")
        return answer.json() if answer.is_success else None

    def token(self):
        return self.site.api.post("tokens", name="test", person=self.name)["token"]

    def belongings(self):
        """An API token, a static client and a real grant. Gives a function that says which still work."""
        site, page = self.site, self.http.get("/clients").text
        self.http.headers["X-CSRF-Token"] = re.search(r'csrf-token" content="(\w+)', page)[1]
        app, token, static = App(site), self.token(), site.add_client(owner=self.name)
        granted = app.connect(self.http)
        return lambda: [
            works(site, token),
            site.http(static).post("/mcp", json={}).status_code != 401,
            site.http(granted["access_token"]).post("/mcp", json={}).status_code != 401,
            app.refresh(granted).is_success,
        ]

    def standing(self):
        return next(each for each in self.site.api.get("sso", "people") if each["name"] == self.name)

    def history(self):
        entries = self.site.api.get("audit", action="sso")
        return [each["action"] for each in entries if each["details"]["name"] == self.name]


@pytest.fixture
def visitor(site, provider):
    return lambda *groups, **claims: Visitor(site, provider, *groups, **claims)


def works(site, token):
    return site.http(token).get("/api/v1/me").is_success


def changed(**changes):
    return lambda claims, key: signed({k: v for k, v in (claims | changes).items() if v is not None}, key)


def unsigned(claims, _):
    parts = ({"alg": "none", "kid": "first"}, claims)
    return "".join(
        base64.urlsafe_b64encode(json.dumps(each).encode()).decode().rstrip("=") + "." for each in parts
    )


BAD_ANSWERS = {
    "another issuer": {"sign": changed(iss="https://other.example")},
    "another audience": {"sign": changed(aud="other")},
    "another party": {"sign": changed(aud=["sealrun", "other"], azp="other")},
    "a further audience": {"sign": changed(aud=["sealrun", "other"], azp="sealrun")},
    "expired": {"sign": changed(exp=1000)},
    "no expiry": {"sign": changed(exp=None)},
    "not yet valid": {"sign": changed(nbf=2**40)},
    "wrong nonce": {"sign": changed(nonce="other")},
    "no nonce": {"sign": changed(nonce=None)},
    "no subject": {"sign": changed(sub=None)},
    "empty subject": {"sign": changed(sub="")},
    "another access token": {"sign": changed(at_hash="AAAAAAAAAAAAAAAAAAAAAA")},
    "odd groups": {"sign": changed(groups=[{"id": 1}])},
    "forged": {"sign": lambda claims, key: signed(claims, new_key(key.kid))},
    "unknown key": {"sign": lambda claims, _: signed(claims, new_key("other"))},
    "unsigned": {"sign": unsigned},
    "public key as a secret": {
        "sign": lambda claims, key: jwt.encode(
            {"alg": "HS256", "kid": key.kid}, claims, OctKey.import_key(key.as_der(private=False))
        )
    },
    "garbage": {"id_token": "a.b.c"},
    "no ID token": {"id_token": None},
    "no refresh token": {"refresh_token": None},
    "huge": {"padding": "x" * 2**20},
}


@pytest.mark.parametrize("case", BAD_ANSWERS)
def test_a_bad_answer_signs_nobody_in(site, visitor, case):
    ada = visitor("Root")
    assert "provider could not be used" in ada.refusal(**BAD_ANSWERS[case])
    assert ada.name not in [each["name"] for each in site.api.get("people")]
    assert site.api.get("audit", limit=1, action="person.sign_in")[0]["action"] == "person.sign_in_failed"


def test_a_new_signing_key_is_fetched(provider, visitor):
    visitor("Staff").sign_in()
    for _ in range(2):
        provider.key = new_key("second")
        visitor("Staff").sign_in()


def test_an_answer_works_once_and_only_in_the_browser_that_asked(visitor):
    ada, eve = visitor("Root"), visitor("Staff")
    hers = ada.go_to_provider()
    assert "another browser" in eve.come_back(hers).text
    own = eve.go_to_provider()
    assert "another browser" in eve.come_back(hers).text
    assert "invalid_grant" in eve.come_back(own | {"code": hers["code"]}).text
    assert "another issuer" in eve.come_back(eve.go_to_provider() | {"iss": "https://other.example"}).text
    assert eve.me() is None
    hers = ada.go_to_provider()
    assert [ada.come_back(hers).status_code for _ in range(2)] == [303, 403]


@pytest.mark.parametrize(
    "path",
    ["//other.example", "/\\other.example", "https://other.example", "@other.example", "/\r\nA: b", ""],
)
def test_next_stays_on_this_server(site, visitor, path):
    assert urlsplit(visitor("Staff").sign_in(path)).netloc == urlsplit(site.url).netloc


def test_next_keeps_its_query(site, visitor):
    path = "/runs?to=https%3A%2F%2Fa.example%2F%3Fb%3Dc&state=a+b%26"
    assert visitor("Staff").sign_in(path) == site.url + path


@given(st.text(max_size=600))
def test_a_flow_fits_a_cookie_and_opens_only_with_its_state_and_in_time(path):
    vault, flow = Vault(b"one"), new_flow(path, 0)
    cookie = seal_flow(vault, flow)
    assert len(cookie) < 4000 and flow.next_path.startswith("/")
    assert open_flow(vault, cookie, flow.state, 1) == flow
    assert open_flow(vault, cookie, path, 1) is open_flow(vault, path, flow.state, 1) is None
    assert open_flow(vault, cookie, flow.state, FLOW_SECONDS * 1000) is None


def test_unknown_people_get_nothing(site, visitor):
    before = site.api.get("people")
    assert "in no group" in visitor("Sales", "staff").refusal()
    assert "no verified 'email'" in visitor("Root", email_verified=False).refusal()
    assert "too many groups" in visitor(_claim_names={"groups": "src1"}).refusal()
    assert site.api.get("people") == before


def test_a_local_person_is_taken_over_only_once_linked(site, visitor):
    local = site.add_person("builder")
    ada = visitor("Staff", email=local.name)
    assert "not linked" in ada.refusal()
    assert works(site, local.token)
    site.json("sso", "link", local.name)
    assert not works(site, local.token)
    ada.sign_in()
    assert ada.me()["roles"] == ["builder"] and works(site, local.token)

    assert "not linked" in visitor("Staff", email=local.name).refusal()
    ada.claims["email"] = "renamed@example.com"
    ada.sign_in()
    assert ada.me()["name"] == local.name


def test_a_person_added_ahead_needs_no_group_but_a_verified_exact_name(site, visitor):
    site.api.post("sso", "people", name="Kim", account="Kim@example.com", roles=["approver"])
    visitor(email="kim@example.com", email_verified=False).refusal()
    visitor(email="\N{KELVIN SIGN}im@example.com").refusal()
    kim = visitor(email="KIM@example.com")
    kim.sign_in()
    assert (kim.me()["name"], kim.me()["roles"]) == ("Kim", ["approver"])
    visitor(email="kim@example.com").refusal()
    with pytest.raises(SealrunError, match="already linked to Kim"):
        site.api.post("sso", "people", name="Other", subject=kim.subject)
    site.api.patch("people", "Kim", disabled=True)
    assert "disabled in Sealrun" in kim.refusal()


def test_a_given_subject_outranks_the_name(site, visitor):
    ada = visitor(email_verified=False)
    site.api.post("sso", "people", name=ada.name, subject=ada.subject)
    visitor(email=ada.name).refusal()
    ada.sign_in()


def test_groups_are_applied_again_at_each_check(site, visitor):
    ada = visitor("Staff", "IT")
    ada.sign_in()
    assert (ada.me()["roles"], ada.me()["groups"]) == (["operator"], ["Help desk"])
    site.api.patch("people", ada.name, roles=["operator", "builder"])
    http = site.http(token := ada.token())
    ada.claims["groups"] = ["Staff"]
    wait_until(lambda: http.get("/api/v1/me").json()["roles"] == ["builder"])
    assert http.get("/api/v1/me").json()["groups"] == []
    ada.claims["groups"] = []
    wait_until(lambda: not works(site, token))
    ada.claims["groups"] = ["IT"]
    wait_until(lambda: ada.standing()["state"] == "active")
    assert ada.history()[-3:] == ["sso.suspended", "sso.access_changed", "sso.restored"]
    assert not works(site, token)


def test_only_a_definite_refusal_ends_grants_and_tokens_for_good(site, provider, visitor):
    # What the provider says in turn, and whether their things outlive it.
    cases = [
        ([(400, "invalid_grant")], False),
        ([(403, "access_denied")], False),
        ([(400, "login_required"), (400, "invalid_grant")], False),
        ([(400, "interaction_required")], True),
        ([(401, "access_denied"), (503, "invalid_grant")], True),
    ]
    everyone = []
    for answers, outlive in cases:
        ada = visitor("IT")
        ada.sign_in()
        everyone.append((ada, ada.belongings(), answers, outlive))
    for turn in range(2):
        for ada, _, answers, _ in everyone:
            status, error = answers[min(turn, len(answers) - 1)]
            provider.failures[ada.subject] = status, {"error": error, "error_description": f"turn {turn}"}
        for ada, *_ in everyone:
            wait_until(lambda ada=ada, turn=turn: f"turn {turn}" in (ada.standing()["problem"] or ""))
    assert [ada.standing()["state"] for ada, *_ in everyone] == ["suspended"] * 4 + ["active"]
    for ada, working, answers, outlive in everyone:
        del provider.failures[ada.subject]
        ada.sign_in()
        assert working() == [outlive] * 4, answers
        ended = [each["details"].get("holder") for each in site.api.get("audit", action="token.revoked")]
        assert ended.count(ada.name) == (not outlive)
    assert everyone[0][0].belongings()() == [True] * 4


@pytest.mark.parametrize("how", ["refused", "demoted"])
def test_what_an_admin_made_for_others_is_suspended_with_them(site, provider, visitor, how):
    ada, kept, other = visitor("Root", "Staff"), site.add_person(), site.add_person()
    ada.sign_in()

    def post(path, **body):
        return signed_in(ada.http).post(f"/api/v1/{path}", json=body).json()

    tokens = [post("tokens", name="a", person=each.name)["token"] for each in (kept, other)]
    client, invite = post("clients", name=unique("client-"), owner=other.name), post("invites", uses=9)
    console, password = (
        httpx2.Client(base_url=site.url, trust_env=False),
        {"password": "some unrelated words"},
    )
    console.post(
        "/sign-in/link", json={"token": post("sign-in-links", person=kept.name)["url"].split("#")[1]}
    )
    signed_in(console).put("/account/password", json=password).raise_for_status()
    grant = App(site).connect(console)["access_token"]

    def working():
        return [
            *(works(site, each) for each in tokens),
            *(at_mcp(site, each).is_success for each in (grant, client["token"])),
            site.http("none").post("/sign-in/password", json={"name": kept.name, **password}).is_success,
            SimulatedDevice(site.url).enrol(invite["invite"]).is_success,
        ]

    def leave():
        if how == "refused":
            provider.failures[ada.subject] = 400, {"error": "invalid_grant"}
        else:
            ada.claims["groups"] = ["Staff"]
        wait_until(lambda: not works(site, tokens[1]))

    site.api.patch("people", other.name, roles=["admin"])
    request = {"tool": site.publish(), "device": enrolled_device(site).name, "wait_for_device_seconds": 600}
    waiting = site.http(tokens[1]).post("/api/v1/runs?wait_seconds=0", json=request).json()["run_id"]
    leave()
    assert working() == [False] * 6
    assert site.status(waiting) == "cancelled"
    site.api.patch("people", other.name, roles=["operator"])
    [listed] = [each for each in site.api.get("clients") if each["id"] == client["id"]]
    assert (listed["suspended"], listed["made_by"]) == (True, ada.name)
    assert "suspended" in site.http(tokens[0]).get("/api/v1/me").text
    provider.failures.pop(ada.subject, None)
    ada.claims["groups"] = ["Root"]
    ada.sign_in()
    assert working() == [True] * 6

    leave()
    change = {"disabled": True} if how == "refused" else {"roles": []}
    site.api.request("PATCH", "people", ada.name, body=change, query={"keep": kept.name})
    time.sleep(2 * MAPPING["sso_recheck_seconds"])
    assert working() == [True, False, True, False, True, False]


def test_an_outage_ends_access_after_the_hour_and_heals(site, provider, visitor):
    ada = visitor("Root")
    ada.sign_in()
    token = ada.token()
    provider.failures[ada.subject] = 503, "Down for maintenance"
    wait_until(lambda: ada.standing()["problem"])
    assert ada.me() and works(site, token)
    [(hour,)] = site.sql(
        "select confirmed_until - confirmed_at from people join sso_accounts on id = person_id where name = :name",
        name=ada.name,
    )
    assert hour == 3_600_000

    def end_the_hour(tx):
        person = people.find_person(tx, ada.name)
        people.set_confirmed(tx, person, person.roles, until=tx.now)

    database = Database(Home(site.folder), before_commit=append_recorded)
    asyncio.run(database.write(end_the_hour))
    database.close()
    assert not ada.me() and not works(site, token)
    wait_until(lambda: "sso.suspended" in ada.history())
    del provider.failures[ada.subject]
    wait_until(lambda: works(site, token))
    assert ada.history()[-3:] == ["sso.check_failed", "sso.suspended", "sso.restored"]
    assert not ada.me()


def test_a_local_admin_always_remains(site, visitor):
    visitor("Root").sign_in()
    with pytest.raises(SealrunError, match="must stay local"):
        site.api.put("sso", "people", "admin", account="admin@example.com")
    with pytest.raises(SealrunError, match="last admin"):
        site.api.patch("people", "admin", disabled=True)


def test_unlinking_takes_back_what_the_mapping_gave(site, visitor):
    ada = visitor("IT")
    ada.sign_in()
    site.api.request("DELETE", "sso", "people", ada.name)
    me = site.http(ada.token()).get("/api/v1/me").json()
    assert (me["roles"], me["groups"]) == (["member"], [])
    assert "not linked" in ada.refusal()


def test_the_database_alone_reveals_no_token_and_lets_nobody_in(site, provider, visitor):
    ada, eve = visitor("Root"), visitor()
    ada.sign_in()
    token = ada.token()
    assert "refresh-" not in repr(site.sql("select * from sso_accounts"))
    provider.failures[ada.subject] = 400, {"error": "invalid_grant"}
    wait_until(lambda: not works(site, token))
    site.sql("update sso_accounts set subject = :new where subject = :old", new=eve.subject, old=ada.subject)
    assert "changed inside the database" in eve.refusal()
    site.sql("update people set confirmed_until = null where name = :name", name=ada.name)
    assert not works(site, token)


@needs_postgres
def test_replicas_never_use_a_refresh_token_twice(tmp_path):
    with running_cluster() as cluster, scripted_provider() as provider:
        settings = provider.settings | MAPPING | {"database_url": cluster.new_database()}
        with running_installation(tmp_path, **settings) as site:
            site.add_replica()
            visitors = [Visitor(site, provider, "Staff") for _ in range(10)]
            for each in visitors:
                each.sign_in()
            wait_until(lambda: all(provider.refreshes[each.subject] >= 3 for each in visitors))
            assert provider.reused == [] and all(each.me() for each in visitors)


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"issuer": "https://other.example"}, "calls itself"),
        ({"authorization_endpoint": "javascript:1"}, "not an https"),
    ],
)
async def test_unsafe_metadata_is_refused(metadata, cause):
    with scripted_provider() as provider:
        provider.metadata = metadata
        client = Provider(parse_settings(SETTINGS | provider.settings))
        with pytest.raises(ProviderFault, match=cause):
            await client.authorization_url(new_flow("/", 0))
        await client.close()


def test_google_takes_only_the_workspace_domain():
    with pytest.raises(Invalid, match="sso_domain"):
        parse_settings(SETTINGS | {"sso_issuer": GOOGLE_ISSUER})
    google = {"sso_issuer": GOOGLE_ISSUER, "sso_domain": "Example.com", "sso_groups_claim": "hd"}
    settings = parse_settings(SETTINGS | google)
    claims = {"sub": "1", "email": "ada@example.com", "email_verified": True}
    assert identity_of(settings, claims | {"hd": "example.com"}).groups == {"example.com"}
    with pytest.raises(NotAdmitted, match="work account"):
        identity_of(settings, claims)


@pytest.mark.parametrize(
    "wrong",
    [
        {},
        {"sso_issuer": "http://id.example.com"},
        {"sso_issuer": "https://id.example.com", "sso_roles": {"a": ["boss"]}},
    ],
)
def test_bad_settings_are_refused(wrong):
    with pytest.raises(Invalid):
        parse_settings(SETTINGS | wrong)


async def test_google_is_asked_for_offline_access_in_its_own_way(monkeypatch, provider):
    monkeypatch.setattr("sealrun_server.access.sso_provider.GOOGLE_ISSUER", provider.issuer)
    client = Provider(parse_settings(SETTINGS | provider.settings | {"sso_domain": "example.com"}))
    asked = httpx2.URL(await client.authorization_url(new_flow("/", 0))).params
    await client.close()
    expected = {
        "scope": "openid profile email",
        "access_type": "offline",
        "prompt": "consent",
        "hd": "example.com",
    }
    assert {name: asked[name] for name in expected} == expected


@pytest.fixture
async def client_of():
    """A provider of its own, and a function that gives the server's side of it."""
    made = []

    def client(**settings):
        made.append(Provider(parse_settings(SETTINGS | provider.settings | MAPPING | settings)))
        return made[-1]

    with scripted_provider() as provider:
        yield provider, client
    for each in made:
        await each.close()


@pytest.mark.parametrize("is_entra", [True, False])
async def test_entra_gets_no_prompt_and_its_scope_again_at_each_refresh(monkeypatch, client_of, is_entra):
    provider, make = client_of
    if is_entra:
        monkeypatch.setattr("sealrun_server.access.sso_provider._ENTRA_ISSUERS", provider.issuer)
    provider.people["ada"] = {"preferred_username": "ada@example.com", "roles": ["IT"]}
    client, flow = make(sso_name_claim="preferred_username", sso_groups_claim="roles"), new_flow("/", 0)
    url = await client.authorization_url(flow)
    assert httpx2.URL(url).params.get("prompt") == (None if is_entra else "consent")
    identity, token = await client.redeem(provider.authorize(url, "ada")["code"], flow)
    assert (identity.name, identity.groups) == ("ada@example.com", {"IT"})
    assert await client.identity_after_refresh(await client.refresh(token), "ada") == identity
    assert provider.last_form.get("scope") == ("openid profile email offline_access" if is_entra else None)


@pytest.mark.parametrize(
    ("issuer", "is_entra"),
    [
        ("https://login.microsoftonline.com/tenant/v2.0", True),
        ("https://login.microsoftonline.us/tenant/v2.0", True),
        ("https://login.partner.microsoftonline.cn/tenant/v2.0", True),
        ("https://example.okta.com", False),
    ],
)
async def test_entra_is_known_by_its_issuer(client_of, issuer, is_entra):
    assert client_of[1](sso_issuer=issuer)._is_entra is is_entra


async def test_a_refresh_without_an_id_token_is_never_read_as_no_groups(monkeypatch, client_of):
    (provider, make), bare = client_of, Tokens("access")
    with pytest.raises(ProviderFault, match="no ID token"):
        await make().identity_after_refresh(bare, "ada")
    assert (await make(sso_roles={}, sso_groups={}).identity_after_refresh(bare, "ada")).subject == "ada"

    provider.metadata["userinfo_endpoint"] = f"{provider.issuer}/me"
    provider.pages["/me"] = 200, {"sub": "ada", "groups": ["IT"]}
    assert (await make().identity_after_refresh(bare, "ada")).groups == {"IT"}
    with pytest.raises(ProviderFault, match="someone else"):
        await make().identity_after_refresh(bare, "bo")
    monkeypatch.setattr("sealrun_server.access.sso_provider._ENTRA_ISSUERS", provider.issuer)
    with pytest.raises(ProviderFault, match="no ID token"):
        await make().identity_after_refresh(bare, "ada")


@pytest.mark.parametrize("path", ["/.well-known/openid-configuration", "/keys"])
async def test_a_blocked_page_of_the_provider_refuses_nobody(client_of, path):
    provider, make = client_of
    provider.pages[path] = 403, {"error": "access_denied"}
    with pytest.raises(ProviderFault, match="access_denied"):
        await make().identity_after_refresh(Tokens("access", "a.b.c"), "ada")


def test_recovery_makes_its_admin_local(tmp_path, provider):
    with running_installation(tmp_path, **provider.settings) as site:
        site.json("sso", "add", "ada", "--role", "admin")
        assert [each["state"] for each in site.json("sso", "list")] == ["expected"]
        assert site.cli("recover-admin", "ada").returncode == 0
        assert works(site, site.folder.admin_token.read_text())
        assert site.json("sso", "list") == []
