"""`sealrun-agent run`: puts the parts together, and keeps them going until told to stop."""

import asyncio
import contextlib
import functools
import logging
import signal
import sys
from collections.abc import Callable

from sealrun_agent.cache import Cache
from sealrun_agent.cancelling import end_task
from sealrun_agent.execution.executor import Executor
from sealrun_agent.facts import gather_facts
from sealrun_agent.gate import Gate
from sealrun_agent.home import Home
from sealrun_agent.identity import Identity, protect_proxy_passwords, signing_key
from sealrun_agent.journal import Journal
from sealrun_agent.link import Link
from sealrun_agent.runner import Runner
from sealrun_agent.session import Device, new_id
from sealrun_agent.summary import publish_if_stopped
from sealrun_agent.upkeep import Upkeep
from sealrun_shared.text import visible

log = logging.getLogger(__name__)


class _VisibleFormatter(logging.Formatter):
    """Much of what is logged comes from the server, which must not forge lines or steer a terminal."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return visible(super().formatMessage(record))


def run_until_stopped(
    home: Home,
    handler: logging.Handler | None = None,
    stop_requests: Callable[[], asyncio.Event] | None = None,
) -> None:
    """A Windows service has no terminal and gets no signals, so it brings its own of both."""
    handler = handler or logging.StreamHandler()
    handler.setFormatter(_VisibleFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    # Before the folder is claimed, so that a device that is not enrolled is left untouched.
    Identity.load(home)
    with home.claimed(), contextlib.closing(Journal(home.journal)) as journal:
        try:
            protect_proxy_passwords(home)
        except OSError as error:
            log.warning("The proxy's password stays unprotected until the next start: %s", error)
        asyncio.run(_serve(home, Identity.load(home), journal, stop_requests or _stop_requests))
    publish_if_stopped(home)


async def _serve(
    home: Home, identity: Identity, journal: Journal, stop_requests: Callable[[], asyncio.Event]
) -> None:
    stop = stop_requests()
    key, cache = signing_key(identity.private_key), Cache(home.cache)
    gate = Gate(home, identity, journal, cache)
    async with Executor(home.path, identity.limits.user_account) as executor:
        runner = Runner(key, gate, journal, cache, executor)
        runner.recover()
        facts = functools.partial(gather_facts, executor, home, identity.limits)
        device = Device(identity.device, new_id(), key, gate, journal, runner, facts)
        link = Link(home, identity, device)
        log.info("Running as %s, in %s.", identity.name, home.path)
        upkeep = Upkeep(home, identity.limits, journal)
        tasks = [asyncio.create_task(link.maintain()), asyncio.create_task(upkeep.keep(device.facts_changed))]
        for task in tasks:
            task.add_done_callback(lambda _: stop.set())
        await stop.wait()
        log.info("Stopping.")
        await runner.stop()
        await link.flush()
        for task in tasks:
            await end_task(task)
        journal.catch_up()


def _stop_requests() -> asyncio.Event:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    if sys.platform == "win32":
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    else:
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop.set)
        # A closed terminal stops it cleanly, unless it was started with nohup.
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
            loop.add_signal_handler(signal.SIGHUP, stop.set)
    return stop
