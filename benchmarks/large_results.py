"""A member's fleet run in which every device returns a different list of software, of nearly 1 MiB."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.bench import Bench, CannotMeasure
from sealrun_server.doors.cli.api import Api
from tests.support.simulated_device import SimulatedDevice

DEVICES, QUICK_DEVICES = 200, 8
_PROGRAMS = 11_000


@asynccontextmanager
async def large_run(bench: Bench) -> AsyncIterator[tuple[Api, str, int]]:
    """The member, the run's id and its number of devices."""
    site, count = bench.site, QUICK_DEVICES if bench.quick else DEVICES
    invite = site.api.post("invites", uses=count, tags=["large"])["invite"]
    member, devices = (
        site.add_person("operator"),
        [SimulatedDevice(site.url, f"large-{n:03}") for n in range(count)],
    )
    site.api.post("groups", name="large", members=[member.name], scope={"all_devices": True})
    for device in devices:
        device.enrol(invite)
        await device.connect()
    request = {"tool": site.publish(timeout=300), "tags": ["large"]}
    run_id = member.request("POST", "fleet-runs", query={"wait_seconds": 0}, body=request)["run_id"]
    for number, device in enumerate(devices):
        order = await device.next_order()
        await device.send(device.report(order.execution, stdout=_software(number), exit_code=0))
    result = await asyncio.to_thread(member.get, "runs", run_id, wait_seconds=45)
    if result["counts"] != {"succeeded": count}:
        raise CannotMeasure(f"The run did not succeed on {count} devices: {result['counts']}")
    yield member, run_id, count


def _software(number: int) -> bytes:
    programs = [
        {"name": f"program-{n}", "version": f"1:{n % 90}.{n}.{number}-2+deb12u1", "publisher": "Example"}
        for n in range(_PROGRAMS)
    ]
    return json.dumps({"software": programs}).encode()
