"""Keys and TLS, end to end."""

import shutil
import ssl

import httpx2
import msgspec
import pytest

from sealrun_server.catalog.definition import parse_definition
from sealrun_server.catalog.folder import write_folder
from sealrun_server.home import tls
from sealrun_server.home.folder import Folder
from sealrun_shared.errors import SealrunError
from sealrun_shared.invite import Invite
from sealrun_shared.tool import digest_of, encode_revision
from tests.support.installation import Device, Installation, call, definition, running_installation, unique
from tests.support.processes import free_port

pytestmark = pytest.mark.posix


def test_offline_keys_sign_on_the_admins_machine(tmp_path):
    keys, folder = tmp_path / "keys", tmp_path / "tool"
    write_folder(definition("echo signed offline"), folder)
    with running_installation(tmp_path, offline_keys=keys) as site:
        device = site.add_device()
        assert {path.name for path in keys.iterdir()} == {"root.key", "publisher.key"}
        assert not {"root.key", "publisher.key"} & {path.name for path in site.folder.path.rglob("*")}
        assert "--key" in site.cli("tool", "publish", folder).stderr
        for wrong in (keys / "root.key", site.folder.keys / "dispatch.key"):
            assert (
                "not signed by a key that is trusted"
                in site.cli("tool", "publish", folder, "--key", wrong).stderr
            )

        tool = site.json("tool", "publish", folder, "--key", keys / "publisher.key")["id"]
        by_id = site.cli("tool", "publish", tool, "--key", keys / "publisher.key")

        assert by_id.returncode == 0
        assert "echo signed offline" in by_id.stderr
        assert site.json("run", tool, "--device", device.name)["output"] == "signed offline"


def test_owning_the_database_does_not_get_a_script_run_or_signed(site, device, tmp_path):
    suffix = unique("victim")
    tool = site.publish(suffix=suffix)
    content = encode_revision(parse_definition(definition(f"touch {tmp_path}/ran", suffix=suffix)))
    planted = {"digest": digest_of(content), "tool": tool}
    site.sql("INSERT INTO contents VALUES (:digest, :content)", content=content, **planted)
    site.sql("UPDATE revisions SET digest = :digest WHERE tool_id = :tool", **planted)
    site.sql(
        "UPDATE tools SET published_digest = :digest, latest_digest = :digest WHERE id = :tool", **planted
    )

    run_id = site.submit(tool, device)["run_id"]
    assert site.status(run_id) == "awaiting_approval"
    site.api.post("approvals", run_id, "approve")
    assert site.finished(run_id)["status"] == "refused"
    with pytest.raises(SealrunError, match="changed inside the database"):
        site.api.post("tools", tool, "publish")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
async def test_tls_with_the_authority_that_init_makes(tmp_path, host):
    with running_installation(tmp_path, url=f"https://{host}:{free_port()}") as site:
        device = site.add_device()
        context = ssl.create_default_context(cafile=site.folder.authority)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        async with site.mcp(verify=context) as client:
            assert (await call(client, "run_tool", tool=site.publish(), device=device.name))["output"] == "ok"

        other = Folder(tmp_path / "other")
        tls.create_authority(other, host)
        invite = Invite.from_text(site.api.post("invites")["invite"])
        pinned_elsewhere = msgspec.structs.replace(
            invite, authority=ssl.PEM_cert_to_DER_cert(other.authority.read_text())
        )
        assert Device(site, "misled").cli("enroll", pinned_elsewhere.to_text()).returncode == 1
        assert len(site.api.get("devices")) == 1


def test_tls_with_the_admins_certificate(tmp_path):
    url = f"https://localhost:{free_port()}"
    with running_installation(tmp_path, url=url) as issuer:
        pem = shutil.copy(issuer.folder.certificate, tmp_path / "own.pem")
    own = {"tls_certificate": pem, "tls_key": pem, "tls_authority": issuer.folder.authority}
    (tmp_path / "second").mkdir()
    with running_installation(tmp_path / "second", url=url, **own) as site:
        assert not site.folder.authority.exists()
        assert site.json("run", site.publish(), "--device", site.add_device().name)["output"] == "ok"


def test_behind_a_proxy_the_port_is_plain_and_local(tmp_path):
    port = free_port()
    site = Installation(tmp_path, url="https://localhost", trusted_proxies=["127.0.0.1"], listen_port=port)
    site.initialise()
    site.server.start()
    try:
        transport = httpx2.HTTPTransport(retries=8)
        assert httpx2.Client(transport=transport).get(f"http://127.0.0.1:{port}/healthz").json() == {
            "status": "ok"
        }
    finally:
        site.close()


@pytest.mark.parametrize("url", ["http://sealrun.example.com", "http://0.0.0.0:8470", "sealrun.example.com"])
def test_plain_http_is_for_loopback_only(tmp_path, url):
    site = Installation(tmp_path)
    done = site.cli("init", "--url", url)
    assert done.returncode == 1
    assert "https://" in done.stderr
    assert not site.folder.path.exists()
