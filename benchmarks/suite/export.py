"""The peak memory of the server, with its helper processes, and of the CLI while a large run is exported."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from subprocess import DEVNULL

import psutil

from benchmarks.bench import Bench, CannotMeasure
from benchmarks.large_results import large_run
from benchmarks.measures import resident_mib
from benchmarks.report import Row

_SAMPLE_SECONDS = 0.02
_GROWTH_MIB, _CLI_MIB = 150, 100


async def measure(bench: Bench) -> AsyncIterator[Row]:
    site = bench.site
    async with large_run(bench) as (_, run_id, count):
        yield Row(f"Server after taking in {count} results", memory_mib=resident_mib(site.server.popen.pid))
        # What it freed after taking the results in would hide any growth.
        site.server.stop()
        site.start()
        before = resident_mib(site.server.popen.pid)
        yield Row("Server before the exports", memory_mib=before)
        for file_format in ("json", "csv"):
            file, began = site.root / f"export.{file_format}", time.perf_counter()
            command = [sys.executable, "-m", "sealrun_server", "runs", "export", run_id, file]
            cli = await asyncio.create_subprocess_exec(*command, env=site.environment, stdout=DEVNULL)
            server_peak = cli_peak = 0.0
            while cli.returncode is None:
                with suppress(psutil.NoSuchProcess):
                    server_peak = max(server_peak, resident_mib(site.server.popen.pid))
                    cli_peak = max(cli_peak, resident_mib(cli.pid))
                await asyncio.sleep(_SAMPLE_SECONDS)
            if cli.returncode:
                raise CannotMeasure(f"The export as {file_format} failed.")
            what = f"{count} results as {file_format.upper()} ({file.stat().st_size / 2**20:.0f} MiB)"
            yield Row(f"Exporting {what}", 1, (time.perf_counter() - began) * 1000)
            yield Row(f"Server's peak growth, {what}", memory_mib=server_peak - before).within(_GROWTH_MIB)
            yield Row(f"CLI's peak, {what}", memory_mib=cli_peak).within(_CLI_MIB)
            file.unlink()
