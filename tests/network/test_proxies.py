import base64
import json
import ssl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealrun_agent.home import Home
from sealrun_agent.identity import Identity
from sealrun_agent.route import NetworkOptions, Proxy, Route, read_authorities
from sealrun_agent.systems import system
from sealrun_server.home.folder import Folder
from sealrun_server.home.settings import Settings
from sealrun_server.home.tls import load_certificate
from sealrun_shared.errors import Invalid
from tests.network.helpers import POLLING, SOCKET, failed_enrolment, logged, run


@pytest.fixture
def inspector(tmp_path):
    """A proxy's own authority as a file, and the context in which it passes for the server."""
    folder, context = Folder(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    folder.keys.mkdir()
    load_certificate(context, folder, Settings(url="https://127.0.0.1"))
    return folder.authority, context


@pytest.mark.posix
def test_a_tunnel_without_credentials(tls_site, proxy_to):
    proxy = proxy_to(tls_site)
    device = tls_site.add_device("--proxy", proxy.address)
    logged(device, SOCKET)
    assert run(tls_site, device)["output"] == "ok"
    assert proxy.tunnels == 2


@pytest.mark.posix
def test_credentials_are_used_and_never_shown(tls_site, proxy_to):
    proxy = proxy_to(tls_site, account="CORP\\jo:s3cret@#/ü:")
    for url in (proxy.url, f"http://jo:s3cret@{proxy.address}"):
        refusal = failed_enrolment(tls_site, "--proxy", url)
        assert "HTTP 407" in refusal
        assert "s3cret" not in refusal
    device = tls_site.add_device("--proxy", f"http://CORP\\jo:s3cret@#/ü:@{proxy.address}")
    logged(device, SOCKET)
    assert run(tls_site, device)["output"] == "ok"
    shown = device.cli("status").stdout + device.cli("status", "--json").stdout + device.log.read_text()
    assert "s3cret" not in shown + device.cli("doctor").stdout
    assert not [path for path in device.home.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


@pytest.mark.posix
def test_a_plain_password_in_the_identity_is_protected_at_the_next_start(tls_site, proxy_to, tmp_path):
    proxy = proxy_to(tls_site, account="jo:s3cret")
    url, file = f"http://jo:s3cret@{proxy.address}", tmp_path / "proxy.txt"
    file.write_text(f"{url}\r\n", encoding="utf-16")
    device = tls_site.add_device("--proxy-file", file, start=False)
    identity, replaced = device.home / "identity.json", device.home / "replaced-20260101-a/identity.json"
    stored = json.loads(identity.read_text())
    assert system.unprotect(base64.b64decode(stored.pop("protected_proxy"))) == url.encode()
    replaced.parent.mkdir()
    for path in (identity, replaced):
        path.write_text(json.dumps(stored | {"proxy": url}))

    device.start()

    assert run(tls_site, device)["output"] == "ok"
    assert "s3cret" not in identity.read_text() + replaced.read_text()
    assert Identity.load(Home(device.home)).proxy == url
    identity.write_text(json.dumps(json.loads(identity.read_text()) | {"proxy": "http://other.test:1"}))
    assert Identity.load(Home(device.home)).proxy == "http://other.test:1"


@pytest.mark.posix
def test_a_proxy_that_inspects_tls_and_blocks_websockets(tls_site, proxy_to, inspector):
    authority, context = inspector
    upstream = ssl.create_default_context(cafile=tls_site.folder.authority)
    proxy = proxy_to(tls_site, "strip", inspect=(context, upstream))
    assert "--ca-file" in failed_enrolment(tls_site, "--proxy", proxy.url)
    device = tls_site.add_device("--proxy", proxy.url, "--ca-file", authority)
    logged(device, POLLING)
    assert run(tls_site, device)["output"] == "ok"
    identity = Identity.load(Home(device.home))
    assert NetworkOptions.read(proxy.address, authority).not_in_force(identity) == []
    other = NetworkOptions.read("other.test:1", tls_site.folder.authority)
    assert other.not_in_force(identity) == ["--proxy", "--ca-file"]
    # Away from that proxy, the invite's pin still holds.
    tls_site.add_device("--ca-file", authority)


def test_an_authority_as_people_save_it(inspector, tmp_path):
    pem, path = inspector[0].read_text(), tmp_path / "saved"
    der = ssl.PEM_cert_to_DER_cert(pem)
    for data in (der, pem.replace("\n", "\r\n").encode("utf-8-sig"), f"Émis par: IT\n{pem}".encode("cp1252")):
        path.write_bytes(data)
        assert read_authorities(path) == (der,)
    for data in (b"", pem.encode("utf-16"), pem[:200].encode()):
        path.write_bytes(data)
        with pytest.raises(Invalid, match="no readable certificate"):
            read_authorities(path)
    with pytest.raises(Invalid, match="cannot be read"):
        read_authorities(tmp_path / "missing")


async def test_the_environment_decides_where_no_proxy_was_chosen(monkeypatch):
    for name, value in (("https_proxy", "proxy.test:3128"), ("no_proxy", ".inside.test")):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(name.upper(), value)
    chosen = Proxy.parse("chosen.test:1")
    assert str(await Route("https://outside.test", None, None).proxy()) == "proxy.test:3128"
    assert await Route("https://a.inside.test:8443", None, None).proxy() is None
    assert await Route("https://localhost", None, None).proxy() is None
    assert await Route("https://a.inside.test", None, chosen).proxy() == chosen


@pytest.mark.parametrize(
    "text",
    ["socks5://a:s3cret@p:1", "http://a:s3cret", "a:s3cret@p:99999", "a:s3cret@p/x.pac", "a:s3cret\n@p"],
)
def test_a_bad_proxy_is_refused_without_repeating_it(text):
    with pytest.raises(Invalid) as refusal:
        Proxy.parse(text)
    assert "s3cret" not in refusal.value.message


@given(
    st.text(min_size=1).filter(lambda user: ":" not in user), st.text(), st.sampled_from(["p.test", "[::1]"])
)
def test_any_account_survives_being_stored(user, password, host):
    proxy = Proxy(host, 8080, (user, password))
    assert Proxy.parse(proxy.secret_url) == proxy
