"""Other people's calls while a member runs costly filters and flows, over results of 1 MiB."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial

from benchmarks.bench import Bench, Call
from benchmarks.large_results import large_run
from benchmarks.measures import milliseconds
from benchmarks.report import Row
from sealrun_shared.errors import SealrunError
from tests.support.flows import publish_flow

_PAUSE_SECONDS = 0.02
_MANUALS = "output.software[?name == 'program-7' && version < '120.0']"
_COSTLY = "output.software[?" + "||".join(["sort([version,name])[0]<'0'"] * 2 + ["version<'0'"] * 30) + "]"
_BIG_LIST = "printf '[%s0]' \"$(yes 0, | head -400000 | tr -d '\\n')\""
_COSTLY_CONDITION = "steps.big.output[?" + " || ".join(["@ > `1`"] * 40) + "]"


async def measure(bench: Bench) -> AsyncIterator[Row]:
    site = bench.site
    steps = [
        {"key": "big", "tool": site.publish(_BIG_LIST)},
        {"key": "pick", "branch": [{"when": _COSTLY_CONDITION, "steps": []}]},
    ]
    flow = publish_flow(site, steps)
    async with large_run(bench) as (member, run_id, count), bench.tool("bash") as single:
        yield Row.of_times("Single call, nothing else going on", await milliseconds(single, bench.rounds(50)))
        look = partial(member.get, "runs", run_id)
        loads = {
            f"the manual's filter over {count} results": [partial(look, where=_MANUALS)],
            "four costly filters at once": [partial(look, where=_COSTLY)] * 4,
            "four flows with a costly condition": [
                partial(member.post, "runs", tool=flow, device=bench.device.name, request_id=str(n))
                for n in range(4)
            ],
            "four readers of one whole result": [partial(look, device="large-000")] * 4,
        }
        for subject, requests in loads.items():
            began = time.perf_counter()
            beside = await _while_calling(requests, single)
            yield Row(f"The member's wait for {subject}", 1, (time.perf_counter() - began) * 1000)
            yield Row(f"Worst single call during {subject}", len(beside), max(beside)).under(250)


async def _while_calling(requests: list[Callable[[], object]], single: Call) -> list[float]:
    def send(request: Callable[[], object]) -> None:
        # Being stopped or refused is what a costly one should come to.
        with suppress(SealrunError):
            request()

    load, beside = asyncio.gather(*(asyncio.to_thread(send, each) for each in requests)), []
    while not load.done():
        beside += await milliseconds(single, 1, _PAUSE_SECONDS)
    await load
    return beside
