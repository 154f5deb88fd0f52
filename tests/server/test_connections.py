"""What one connection can make the server hold, and many links at once."""

import asyncio
import contextlib
import socket
from urllib.parse import urlsplit

import psutil
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from sealrun_server.doors.connections import HEAD_BYTES, STRANGER_BYTES
from sealrun_shared import limits, messages
from tests.support.installation import call, running_installation
from tests.support.simulated_device import SimulatedDevice, enrolled_device, linked_device

# Well before the server's own timers would end the connection.
SOON = 15


def answer_to(site, request):
    """The start of the response; empty if the server hung up."""
    address = urlsplit(site.url)
    with socket.create_connection((address.hostname, address.port), timeout=SOON) as connection:
        with contextlib.suppress(ConnectionError):
            connection.sendall(request)
            return connection.recv(12)
        return b""


async def test_a_stranger_cannot_begin_a_large_message(site):
    async with connect(site.url.replace("http", "ws", 1) + messages.LINK_PATH, proxy=None) as stranger:
        await stranger.recv()
        unfinished = b"\x82\xff" + limits.FRAME_BYTES.to_bytes(8) + bytes(4 + STRANGER_BYTES)
        stranger.transport.write(unfinished)
        await asyncio.wait_for(stranger.wait_closed(), SOON)


async def test_a_device_may_send_a_large_message(site):
    device = await linked_device(site)
    run_id = site.submit(site.publish(), device)["run_id"]
    await device.answer((await device.next_order()).execution, stdout=b"x" * limits.OUTPUT_BYTES)
    assert site.status(run_id) == "succeeded"


async def test_endless_empty_fragments_end_the_link(site):
    device = await linked_device(site)
    device.socket.transport.write(b"\x02\x80" + bytes(4) + (b"\x00\x80" + bytes(4)) * 5000)
    with pytest.raises(ConnectionClosed):
        await device.receive(SOON)


@pytest.mark.parametrize(
    "rest",
    [
        b"x" * HEAD_BYTES,
        b" HTTP/1.1\r\nHost: h\r\nName: " + b"x" * HEAD_BYTES,
        b" HTTP/1.1\r\nHost: h\r\nName: " + b"x" * HEAD_BYTES + b"\r\n\r\n",
        b" HTTP/1.1\r\nHost: h\r\n" + b"a: b\r\n" * 200,
    ],
    ids=len,
)
def test_a_requests_head_is_bounded(site, rest):
    assert answer_to(site, b"GET /healthz" + rest) in (b"", b"HTTP/1.1 400")
    assert answer_to(site, b"GET /healthz HTTP/1.1\r\nHost: h\r\n\r\n") == b"HTTP/1.1 200"


@pytest.mark.parametrize("path", ["/api/v1/tools", "/mcp"])
@pytest.mark.parametrize("size", ["Content-Length: 4000000", "Transfer-Encoding: chunked"])
def test_a_strangers_large_body_is_refused_unread(site, path, size):
    request = f"POST {path} HTTP/1.1\r\nHost: {urlsplit(site.url).netloc}\r\n{size}\r\n\r\n"
    assert answer_to(site, request.encode()) == b"HTTP/1.1 401"


async def test_devices_that_come_together_each_get_their_own_answer(site):
    known, unknown = [enrolled_device(site) for _ in range(8)], SimulatedDevice(site.url)
    unknown.id = "dev_unknown"
    *welcomes, refusal = await asyncio.gather(*(device.connect() for device in [*known, unknown]))
    assert {type(welcome) for welcome in welcomes} == {messages.Welcome}
    assert "does not know" in refusal.reason

    site.submit(site.publish(), known[3])
    pull = messages.Pull((await known[3].next_order()).digest)
    await asyncio.gather(*(device.send(pull) for device in known))
    given = [device for device in known if (await device.next(messages.Content)).content]
    assert given == [known[3]]


@pytest.mark.linux
@pytest.mark.fresh
def test_the_server_raises_its_open_file_limit(tmp_path):
    own = psutil.Process()
    soft, hard = own.rlimit(psutil.RLIMIT_NOFILE)
    own.rlimit(psutil.RLIMIT_NOFILE, (512, hard))
    try:
        with running_installation(tmp_path) as site:
            raised, _ = psutil.Process(site.server.popen.pid).rlimit(psutil.RLIMIT_NOFILE)
    finally:
        own.rlimit(psutil.RLIMIT_NOFILE, (soft, hard))
    assert raised == min(hard, 2**20)


async def test_a_crowd_is_dispatched_in_batches_and_none_is_left_out(site):
    invite = site.api.post("invites", uses=40, tags=["crowd"])["invite"]
    crowd = [SimulatedDevice(site.url) for _ in range(40)]
    for device in crowd:
        device.enrol(invite)
    await asyncio.gather(*(device.connect() for device in crowd))

    async def obey(device):
        await device.answer((await device.next_order()).execution)

    async with site.mcp() as client:
        run = call(client, "run_on_fleet", tool=site.publish(), tags=["crowd"])
        result, *_ = await asyncio.gather(run, *map(obey, crowd))
    assert result["counts"] == {"succeeded": 40}
