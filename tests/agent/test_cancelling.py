import asyncio
import contextlib

from sealrun_agent import cancelling
from sealrun_agent.home import Home
from sealrun_agent.identity import Identity
from sealrun_agent.link import Link


async def stubborn(*_):
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.Event().wait()
    await asyncio.Event().wait()


async def test_a_task_that_drops_a_cancellation_still_ends(monkeypatch):
    monkeypatch.setattr(cancelling, "_CANCEL_AGAIN_SECONDS", 0.01)
    task = asyncio.create_task(stubborn())
    await asyncio.sleep(0)
    await cancelling.end_task(task)
    assert task.cancelled()


async def test_a_link_that_drops_a_cancellation_does_not_keep_the_device_agent_from_stopping(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(cancelling, "_CANCEL_AGAIN_SECONDS", 0.01)
    monkeypatch.setattr(Link, "_keep_linking", stubborn)
    identity = Identity("d", "pc", "http://localhost", None, b"", None, None)
    task = asyncio.create_task(Link(Home(tmp_path), identity, None).maintain())
    await asyncio.sleep(0.05)
    await asyncio.wait_for(cancelling.end_task(task), 10)
    assert task.cancelled()
