"""Telling waiting tasks that something was committed. Only ever a hint: the database holds the truth."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from sealrun_server.store.transaction import Topic


class Wakeups:
    def __init__(self) -> None:
        self._events: defaultdict[Topic, set[asyncio.Event]] = defaultdict(set)
        self._listeners: defaultdict[str, list[Callable[[str], None]]] = defaultdict(list)

    def listen(self, kind: str, listener: Callable[[str], None]) -> None:
        self._listeners[kind].append(listener)

    def event(self, kind: str, key: str = "") -> asyncio.Event:
        """For a loop that watches as long as the process lives."""
        self._events[kind, key].add(event := asyncio.Event())
        return event

    @contextmanager
    def watch(self, kind: str, key: str = "") -> Iterator[asyncio.Event]:
        topic, event = (kind, key), asyncio.Event()
        self._events[topic].add(event)
        try:
            yield event
        finally:
            self._events[topic].discard(event)
            if not self._events[topic]:
                del self._events[topic]

    def announce(self, topics: Iterable[Topic]) -> None:
        for topic in topics:
            for event in self._events.get(topic, ()):
                event.set()
            for listener in self._listeners.get(topic[0], ()):
                listener(topic[1])


async def woken(event: asyncio.Event, seconds: float | None) -> bool:
    """Wait for the event, at most that long, and make it ready for the next wait."""
    try:
        async with asyncio.timeout(seconds):
            await event.wait()
    except TimeoutError:
        return False
    event.clear()
    return True
