import contextlib
import email
import email.policy
import json
import socketserver
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from apprise.plugins.slack import NotifySlack
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from sealrun_server.home.folder import Folder
from sealrun_server.home.home import Home
from sealrun_server.home.settings import Settings
from sealrun_server.home.tls import load_certificate
from sealrun_server.notifications import notice, outbox
from sealrun_server.notifications.destination import Destination
from sealrun_server.store import engine
from sealrun_server.store.transaction import Transaction
from tests.support.installation import running_installation
from tests.support.processes import wait_until
from tests.support.simulated_device import enrolled_device

MARKUP = [
    "<!channel>",
    "<@U1>",
    "<at>Ann</at>",
    "@here",
    "[a](https://x.example)",
    "www.example.com",
    "**b**",
    "_i_",
    "`c`",
]
MARKUP += ["~~s~~", "<b>", "&lt;", "a@example.com", "\n# h", "//example.com", "mailto:a@example.com", "\\"]
URL = "https://sealrun.example/approvals/run_1"
NOTICE = notice.of_request(
    notice.Request("bot for ann", "linux.a.b", "low", " ".join(MARKUP), URL), ["pc-1"], 3
)


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.answering.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


class Mailbox(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.received.append(email.message_from_bytes(data, policy=email.policy.default))
            self.wfile.write(b"250 ok\r\n")


@pytest.fixture
def listen(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def start(handler=Hook, tls=None):
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.received, server.statuses, server.answering = [], [], threading.Event()
        server.address = f"127.0.0.1:{server.server_port}"
        server.answering.set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        stack.callback(server.shutdown)
        stack.callback(server.answering.set)
        return server

    with contextlib.ExitStack() as stack:
        yield start


def restart(site, *hooks):
    site.server.stop()
    urls = [f"json://{hook.address}/s3cret-token?rto=600" for hook in hooks]
    site.environment["SEALRUN_NOTIFY_URLS"] = json.dumps(urls)
    site.start()


def links_and_markup(markdown):
    tokens = [
        token for block in MarkdownIt("gfm-like").parse(markdown) for token in block.children or [block]
    ]
    return [
        t.attrs.get("href", t.type)
        for t in tokens
        if t.type not in ("text", "paragraph_open") and t.nesting >= 0
    ]


@given(st.lists(st.sampled_from([*MARKUP, " "]) | st.text(max_size=3)).map("".join))
def test_any_reason_stays_text(reason):
    made = notice.of_request(notice.Request(reason, "linux.a.b", "low", reason, URL), [reason], 1)
    assert links_and_markup(made.as_markdown()) == [URL]
    assert len(made.as_text().splitlines()) == 6
    assert not set("<>@&") & set(made.as_text())


async def test_slack_gets_plain_text(listen, monkeypatch):
    hook = listen()
    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{hook.address}")
    assert await Destination(1, "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ").send(NOTICE)
    (payload,) = hook.received
    assert payload["mrkdwn"] is False
    assert payload["attachments"][0]["text"] == NOTICE.as_text()
    assert "Devices: pc-1 and 2 more" in NOTICE.as_text()


async def test_teams_gets_one_link_and_no_mention(listen, tmp_path, monkeypatch):
    folder, tls = Folder(tmp_path), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    folder.keys.mkdir()
    load_certificate(tls, folder, Settings(url="https://127.0.0.1"))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(folder.authority))
    hook = listen(tls=tls)
    assert await Destination(1, f"workflows://{hook.address}/flow/signature").send(NOTICE)
    card = hook.received[0]["attachments"][0]["content"]
    assert "entities" not in card["msteams"]
    assert [block["type"] for block in card["body"]] == ["TextBlock", "TextBlock"]
    assert links_and_markup(card["body"][1]["text"]) == [URL]


@pytest.mark.parametrize(("option", "kind"), [("", "plain"), ("&format=html", "html")])
async def test_mail_holds_no_markup(listen, option, kind):
    mailbox = listen(Mailbox)
    url = f"mailto://{mailbox.address}?from=a@example.com&to=b@example.com&mode=insecure{option}"
    assert await Destination(1, url).send(NOTICE)
    body = mailbox.received[0].get_body([kind]).get_content()
    assert mailbox.received[0]["Subject"] == NOTICE.title
    assert URL in body
    assert "<" not in body.replace("<br/>", "")


def test_each_request_is_announced_once_and_a_flood_is_condensed(database_settings, tmp_path, listen):
    hook = listen()
    with running_installation(tmp_path, **database_settings()) as site:
        device = site.add_device()
        tool = site.publish(
            risk="low",
            approval="confirm",
            parameters=[{"name": "word", "type": "string", "description": "A word"}],
        )
        for n in range(8):
            site.submit(tool, device, arguments={"word": f"flood{n}"})
        restart(site, hook)
        wait_until(lambda: hook.received, site.server.describe)
        restart(site, hook)
        device.wait_online()
        run = site.submit(tool, device, arguments={"word": "argument"}, approval_reason="It is stuck")
        wait_until(lambda: len(hook.received) > 1, site.server.describe)
    many, one = hook.received
    assert many["title"] == "Sealrun: 8 requests need approval"
    assert one["message"].splitlines() == [
        *("Asked by: admin", f"Tool: {tool}", "Risk: low", f"Devices: {device.name}"),
        *(f"Review: {run['approval_url']}", "Reason, in the asker's words: It is stuck"),
    ]


@pytest.mark.posix
def test_failing_and_hanging_services_hold_nothing_up(own_site, listen):
    hanging, failing = listen(), listen()
    hanging.answering.clear()
    failing.statuses.append(500)
    restart(own_site, hanging, failing)
    run_id = own_site.submit(own_site.publish(risk="low", approval="confirm"), own_site.add_device())[
        "run_id"
    ]
    wait_until(lambda: hanging.received and len(failing.received) == 2, own_site.server.describe)
    assert own_site.status(run_id) == "awaiting_approval"
    own_site.api.post("approvals", run_id, "approve")
    assert own_site.finished(run_id)["status"] == "succeeded"
    own_site.server.stop()
    assert own_site.server.popen.poll() == 0
    assert "a notification failed" in own_site.server.log.read_text()
    assert "s3cret" not in own_site.server.log.read_text()


@pytest.mark.posix
def test_a_notification_is_kept_until_it_is_delivered_or_pointless(database_settings, tmp_path, listen):
    slow, dead, well = listen(), listen(), listen()
    slow.answering.clear()
    dead.statuses += [500] * 100
    urls = [f"json://{hook.address}/s3cret-token?rto=600" for hook in (slow, dead, well)]
    with running_installation(tmp_path, notify_urls=urls, **database_settings()) as site:
        tool, device = site.publish(risk="low", approval="confirm"), enrolled_device(site)
        servers = [site.server, *([site.add_replica()] if site._settings.get("database_url") else [])]
        run_id = site.submit(tool, device, wait_for_device_seconds=600)["run_id"]

        def kept():
            return len(site.sql("SELECT destination FROM undelivered"))

        wait_until(lambda: slow.received and dead.received and kept() == 2, site.server.describe)
        for server in servers:
            server.kill()
        slow.answering.set()
        restart(site, well, dead, slow)
        wait_until(lambda: kept() == 1, site.server.describe)
        told = [[run_id in each["message"] for each in hook.received] for hook in (slow, well)]
        assert told == [[True, True], [True]]

        site.api.post("runs", run_id, "cancel")

        wait_until(lambda: "given up" in site.server.log.read_text(), site.server.describe)
        assert kept() == 0


def test_attempts_grow_rare_and_one_that_works_brings_the_others_forward(database_settings, tmp_path):
    with running_installation(tmp_path, **database_settings()) as site:
        tool, device = site.publish(risk="low", approval="confirm"), enrolled_device(site)
        for name in ("one", "two"):
            last = site.submit(tool, device, wait_for_device_seconds=600, request_id=name)
        site.server.stop()
        home = Home(site.folder)
        with engine.opened(home.database_url) as connection, engine.transaction(connection, writes=True):
            tx, failed = Transaction(connection, home), 0
            outbox.add_new(tx, ["mail"])
            for _ in range(60):
                if parcel := outbox.claim(tx, "mail", "here", room=1):
                    outbox.settle(tx, parcel, delivered=False)
                    failed += 1
                tx.now += 60_000
            assert failed == 8 and not outbox.is_due(tx, "mail", "here")

            delivered = outbox.Parcel(NOTICE, "mail", {last["run_id"]: 1})
            outbox.settle(tx, delivered, delivered=True)

            assert len(outbox.claim(tx, "mail", "here", room=1).attempts) == 1


def test_the_trial_and_bad_urls_are_named_by_position(own_site, listen):
    assert "Add notify_urls" in own_site.cli("notify", "test").stderr
    good, bad = listen(), listen()
    bad.statuses.append(403)
    restart(own_site, good, bad)
    assert "reached 1 of 2 notify_urls, but not number 2 (JSON)" in own_site.cli("notify", "test").stderr
    assert [each["delivered"] for each in own_site.json("notify", "test")] == [True, True]
    own_site.server.stop()
    for url in ("slak://s3cret", "slack://s3cret", "s3cret"):
        done = own_site.cli("serve", SEALRUN_NOTIFY_URLS=json.dumps([f"json://{good.address}", url]))
        assert "URL number 2" in done.stderr
        assert "s3cret" not in done.stderr + done.stdout
