"""An OAuth app, and a signed-in person who answers it, both over plain HTTP."""

import base64
import hashlib
import re
import secrets
from urllib.parse import parse_qsl, urlsplit

import httpx2

from tests.support.installation import unique

REDIRECT = "http://127.0.0.1:1/callback"


def console_of(site, person, of=None):
    http = httpx2.Client(base_url=site.url, verify=site.verify, trust_env=False, timeout=60)
    token = person.post("sign-in-links", person=of)["url"].partition("#")[2]
    http.post("/sign-in/link", json={"token": token}).raise_for_status()
    return signed_in(http)


def signed_in(http):
    http.headers["X-CSRF-Token"] = re.search(r'csrf-token" content="(\w+)', http.get("/clients").text)[1]
    return http


def at_mcp(site, token, **headers):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    headers["Accept"] = "application/json, text/event-stream"
    return site.http(token).post("/mcp", json=ping, headers=headers)


def works(site, tokens):
    return {200: True, 401: False}[at_mcp(site, tokens["access_token"]).status_code]


def error(response):
    assert response.is_client_error, response.text
    return response.json()["error"]


def answer_in(url):
    return dict(parse_qsl(urlsplit(url).query))


class App:
    def __init__(self, site, name=None, redirect=REDIRECT, client_id=None):
        self.site, self.redirect, self.name = site, redirect, name or unique("App")
        self.http = httpx2.Client(base_url=site.url, verify=site.verify, trust_env=False, timeout=60)
        self.verifier = secrets.token_urlsafe(40)
        self.id = client_id or self._register()

    def _register(self):
        metadata = {"client_name": self.name, "redirect_uris": [self.redirect]}
        response = self.http.post("/oauth/register", json=metadata | {"token_endpoint_auth_method": "none"})
        return response.raise_for_status().json()["client_id"]

    def request(self, **changes):
        digest = hashlib.sha256(self.verifier.encode()).digest()
        request = {
            "client_id": self.id,
            "response_type": "code",
            "redirect_uri": self.redirect,
            "state": "a b&c'",
            "code_challenge": base64.urlsafe_b64encode(digest).decode().rstrip("="),
            "code_challenge_method": "S256",
            "resource": f"{self.site.url}/mcp",
        }
        return {name: value for name, value in (request | changes).items() if value is not None}

    def consent(self, console, scope=None, seconds=86_400, **changes):
        body = {"request": self.request(**changes), "scope": scope or {}, "expires_seconds": seconds}
        return console.post("/oauth/authorize", json=body)

    def code(self, console, scope=None, **changes):
        response = self.consent(console, scope, **changes)
        assert response.is_success, response.text
        return answer_in(response.json()["redirect"])["code"]

    def redeem(self, code, **changes):
        form = {"code": code, "code_verifier": self.verifier, "redirect_uri": self.redirect}
        return self.post("token", grant_type="authorization_code", **form | changes)

    def connect(self, console, scope=None):
        return self.redeem(self.code(console, scope)).raise_for_status().json()

    def refresh(self, tokens, **changes):
        return self.post(
            "token", grant_type="refresh_token", refresh_token=tokens["refresh_token"], **changes
        )

    def post(self, endpoint, auth=None, headers=None, **form):
        form = {"client_id": self.id} | form
        return self.http.post(f"/oauth/{endpoint}", data=form, auth=auth, headers=headers)
