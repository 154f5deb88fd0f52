"""Connectors and token providers: where secrets go, and where they never do."""

import base64
import json
import subprocess
import sys
from urllib.parse import parse_qs, quote

import pytest

from sealrun_server.connectors.connections import Connection
from sealrun_server.connectors.masking import Mask
from sealrun_server.connectors.register import Connector
from sealrun_server.outbound import OutOfReach
from sealrun_shared.errors import SealrunError
from tests.support.http_api import http_api, publish_http, run
from tests.support.installation import unique
from tests.support.postgres import needs_postgres
from tests.support.processes import files_holding

SECRET = 'hunter2/+&"Zq9'


@pytest.fixture
def api():
    with http_api() as server:
        yield server


@pytest.fixture
def other():
    with http_api() as server:
        yield server


def add_provider(site, api, **fields):
    return site.api.post("token-providers", name=unique("p"), urls=[api.url], secret=SECRET, **fields)["name"]


def add_oauth(site, api, issuer, **fields):
    oauth = {"kind": "oauth", "token_url": f"{issuer.url}/token", "client_id": "sealrun", "scope": "a b"}
    return add_provider(site, api, **oauth, internal_hosts=[issuer.host], **fields)


def test_a_secret_goes_only_to_its_service(own_site, api, tmp_path):
    site, file = own_site, tmp_path / "secret.txt"
    file.write_text(f"{SECRET}\r\n", encoding="utf-8-sig", newline="")
    shown = [site.json("connector", "provider", "add", "desk", "--for", api.url, "--secret-file", file)]
    adding = ["connector", "add", "tickets", "--url", api.url, "--token-provider", "desk"]
    assert f"--internal-host {api.host}" in site.cli(*adding).stderr
    adding += ["--internal-host", api.host, "--secret-header", "X-Key"]
    command = [sys.executable, "-m", "sealrun_server", *adding]
    piped = subprocess.run(
        command, env=site.environment, input=b"hunter2-key\n", capture_output=True, check=True
    )
    tool = publish_http(site, "tickets")
    for status, body in [
        (200, dict),
        (200, lambda headers: json.dumps(headers).replace("hunter", "\\u0068unter")),
        (500, lambda headers: f"bad {quote(headers['Authorization'])} or {headers['X-Key']}"),
    ]:
        api.answer = lambda request, status=status, body=body: (status, body(dict(request.headers)))
        shown.append(run(site, tool))
        assert str(shown[-1]["output"]).count("[secret]") == 2
    assert [api.seen[0].headers[name] for name in ("Authorization", "X-Key")] == [
        f"Bearer {SECRET}",
        "hunter2-key",
    ]
    shown += [site.api.get(path) for path in ("connectors", "token-providers", "audit", "export", "runs")]
    assert "hunter2" not in f"{shown}{piped}"
    assert not files_holding(b"hunter2", [tmp_path / "server.log", *site.folder.path.rglob("*")])


def test_parts_of_a_credential_are_masked():
    basic = base64.b64encode(b"ada:long-password").decode()
    mask = Mask([f"Basic {basic}", "sid=cookie-value; a=b", "12345678"])
    assert mask.text(f"{basic} long-password cookie-value ada b") == "[secret] [secret] [secret] ada b"
    assert mask.value({"12345678": [12345678, 7, True]}) == {"[secret]": ["[secret]", 7, True]}


def test_credentials_do_not_follow_a_redirect_to_another_origin(site, api, other):
    connector = api.connect(
        site, secret_headers={"X-Key": SECRET}, token_provider=add_provider(site, api, header="X-Token")
    )
    tool = publish_http(site, connector, headers={"X-Own": "mine"})
    moves = {"/v1/things": "/v1/moved", "/v1/moved": f"{other.url}/away", "/away": f"{api.url}/back"}
    api.answer = other.answer = lambda request: (
        (302, "", {"Location": moves[request.target], "Set-Cookie": "a=b"})
        if request.target in moves
        else (200, "")
    )
    assert run(site, tool)["status"] == "refused" and not other.seen
    site.api.patch("connectors", connector, internal_hosts=[api.host, other.host])
    api.seen.clear()
    assert run(site, tool)["status"] == "succeeded"
    names = ("X-Key", "X-Token", "X-Own", "Cookie")
    sent = [[each.headers[name] for name in names] for each in (*api.seen, *other.seen)]
    assert sent == [[SECRET, SECRET, "mine", None]] * 2 + [[None] * 4] * 2


async def test_a_name_that_resolves_inward_is_not_contacted(api):
    async def resolver(_):
        return ["127.0.0.1"]

    url = f"http://tickets.example:{api.server_port}/"
    async with Connection(Connector("a", url), None, resolver).client as http:
        with pytest.raises(OutOfReach, match="internal host"):
            await http.get(url)
    assert not api.seen


def test_a_new_address_needs_the_secret_again(site, api, other):
    provider, hosts = add_oauth(site, api, other), [api.host, other.host]
    keyed, signed = (
        api.connect(site, secret_headers={"X-Key": SECRET}),
        api.connect(site, token_provider=provider),
    )
    for path, change, words in [
        (("connectors", keyed), {"base_url": other.url, "internal_hosts": hosts}, "Enter X-Key again"),
        (("connectors", keyed), {"base_url": f"{api.url}/v10"}, "Enter X-Key again"),
        (("connectors", signed), {"base_url": other.url, "internal_hosts": hosts}, "is not for"),
        (("token-providers", provider), {"urls": [api.url, other.url]}, "Enter it again"),
        (("token-providers", provider), {"token_url": f"{other.url}/new"}, "Enter it again"),
        (("token-providers", provider), {"urls": [other.url], "secret": "new"}, "is not for"),
    ]:
        with pytest.raises(SealrunError, match=words):
            site.api.patch(*path, **change)
    site.api.patch(
        "connectors", keyed, base_url=other.url, internal_hosts=hosts, secret_headers={"x-key": "new"}
    )
    run(site, publish_http(site, keyed))
    assert [each.headers.get_all("X-Key") for each in other.seen] == [["new"]]


def test_bad_settings_are_refused_without_repeating_them(site):
    for words, fields in {
        "whole address": {"base_url": "tickets.example"},
        "password": {"base_url": "https://a:hunter2@tickets.example"},
        "unencrypted": {"base_url": "http://tickets.example", "secret_headers": {"X-Key": "hunter2"}},
        "--internal-host localhost:443": {"base_url": "https://localhost"},
        "without wildcards": {"internal_hosts": ["*.example"]},
        "Make it a secret header": {"headers": {"X-Api-Key": "hunter2"}},
        "one line": {"secret_headers": {"X-Key": "hunter2\nmore"}},
        "twice": {"headers": {"X-A": "1"}, "secret_headers": {"x-a": "hunter2"}},
        "no token provider": {"token_provider": "absent"},
    }.items():
        with pytest.raises(SealrunError, match=words) as refusal:
            site.api.post("connectors", **{"name": "bad", "base_url": "https://tickets.example"} | fields)
        assert "hunter2" not in refusal.value.message


def test_an_oauth_token_is_reused_and_renewed_and_no_write_is_repeated(site, api, other):
    provider = add_oauth(site, api, other)
    connector, lifetime, revoked = api.connect(site, token_provider=provider), [0], set()
    read, write = publish_http(site, connector), publish_http(site, connector, method="POST")
    other.answer = lambda _: (200, {"access_token": f"token-{len(other.seen)}", "expires_in": lifetime[0]})
    api.answer = lambda seen: (401 if seen.headers["Authorization"] in revoked else 200, dict(seen.headers))
    assert run(site, read)["output"]["Authorization"] == "Bearer [secret]"
    lifetime[0] = "3600"

    def tokens_sent(tool, status):
        api.seen.clear()
        assert run(site, tool)["status"] == status
        return [each.headers["Authorization"] for each in api.seen]

    expired = api.seen[0].headers["Authorization"]
    [first] = tokens_sent(read, "succeeded")
    assert first != expired and tokens_sent(write, "succeeded") == [first]
    revoked.add(first)
    _, second = tokens_sent(read, "succeeded")
    revoked.add(second)
    assert tokens_sent(write, "failed") == [second]
    assert tokens_sent(write, "succeeded") != [second]
    asked = other.seen[0]
    assert parse_qs(asked.body.decode()) == {"grant_type": ["client_credentials"], "scope": ["a b"]}
    assert base64.b64decode(asked.headers["Authorization"][6:]).decode() == f"sealrun:{quote(SECRET, '')}"

    site.api.patch("token-providers", provider, client_authentication="body")
    other.answer = lambda seen: (401, {"error": "invalid_client", "error_description": seen.body.decode()})
    api.seen.clear()
    result = run(site, write)
    assert (result["status"], api.seen) == ("refused", []) and "invalid_client" in result["message"]
    assert "hunter2" not in str(result) and parse_qs(other.seen[-1].body.decode())["client_secret"] == [
        SECRET
    ]


def test_one_in_use_cannot_be_removed(site, api):
    provider = add_provider(site, api)
    connector = api.connect(site, token_provider=provider)
    tool = publish_http(site, connector)
    for path, user in ((("token-providers", provider), connector), (("connectors", connector), tool)):
        with pytest.raises(SealrunError, match=f"in use by {user}"):
            site.api.request("DELETE", *path)
    site.api.post("tools", tool, "state", "archive")
    site.api.request("DELETE", "connectors", connector)
    site.api.request("DELETE", "token-providers", provider)
    assert provider not in [each["name"] for each in site.api.get("token-providers")]


@needs_postgres
@pytest.mark.posix
def test_a_restore_and_a_move_keep_them(own_site, api, cluster, tmp_path):
    site, passphrase = own_site, {"SEALRUN_BACKUP_PASSPHRASE": "correct horse battery"}
    connector = api.connect(site, secret_headers={"X-Key": "key-one"}, token_provider=add_provider(site, api))
    tool = publish_http(site, connector)
    site.json("backup", tmp_path / "backup", **passphrase)
    site.api.patch("connectors", connector, secret_headers={"X-Key": "key-two"})
    site.server.stop()
    site.json("restore", tmp_path / "backup", "--replace", **passphrase)
    site.json("resume")
    site.json("move-to-postgres", cluster.new_database())
    site.start()
    assert run(site, tool)["status"] == "succeeded"
    assert [api.seen[0].headers[name] for name in ("X-Key", "Authorization")] == [
        "key-one",
        f"Bearer {SECRET}",
    ]
