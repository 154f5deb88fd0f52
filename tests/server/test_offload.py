"""The helper processes, and each caller's share of them."""

import asyncio
import os
import time
from functools import partial

import pytest

from sealrun_server.offload import pool, shares
from sealrun_server.offload.pool import TooCostly
from sealrun_server.offload.shares import Share
from sealrun_shared.errors import RateLimited, SealrunError

ENDLESS = partial(exec, "while True: pass", {})


async def test_work_is_stopped_and_spends_only_its_owners_budget(monkeypatch):
    monkeypatch.setattr(shares, "BUDGET_SECONDS", 0.01)
    monkeypatch.setattr(shares, "_REFILL_PER_SECOND", 0.0001)
    greedy, other = Share(), Share()
    with pytest.raises(TooCostly, match=r"more than 0\.1 seconds"):
        await greedy.run(ENDLESS, 0.1)
    with pytest.raises(RateLimited, match="Try again in"):
        async with greedy.request():
            pytest.fail("it was let in")
    async with other.request():
        assert (await other.run(os.getpid, 1))[0] != os.getpid()


async def test_a_caller_who_hangs_up_keeps_one_process_and_leaves_the_other(tmp_path):
    gate, greedy = tmp_path / "gate", Share()
    waiting = partial(exec, f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.01)", {})
    tasks = [asyncio.create_task(greedy.run(waiting, 30)) for _ in range(4)]
    try:
        await asyncio.sleep(0.05)
        tasks[0].cancel()
        async with asyncio.timeout(60):
            assert (await Share().run(partial(abs, -1), 1))[0] == 1
    finally:
        gate.touch()
        await asyncio.wait(tasks)


async def test_a_process_that_dies_is_replaced():
    share = Share()
    with pytest.raises(SealrunError, match="ended early"):
        await share.run(partial(os._exit, 1), 1)
    assert (await share.run(partial(time.sleep, 0), 1))[0] is None


async def test_a_process_is_given_none_of_the_servers_secrets(monkeypatch):
    names = ("SEALRUN_DATABASE_URL", "LANGFUSE_SECRET_KEY", "HOMEBREW_GITHUB_API_TOKEN")
    for name in names:
        monkeypatch.setenv(name, "secret")
    pool._end_all()
    assert [(await Share().run(partial(os.getenv, name), 1))[0] for name in names] == [None] * 3
