"""Who goes next, where more work waits than there is room for."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")
# Whom a piece of work counts against, widest first: a person, and then that person or one of their clients.
Parties = tuple[str, ...]


class Turns:
    """Room goes to whoever has least running, and among equals to whoever had a turn longest ago.

    Who had a turn is only remembered here. Forgetting it changes an order and loses no work.
    """

    __slots__ = ("_given", "_latest")

    def __init__(self) -> None:
        self._given = 0
        self._latest: dict[tuple[int, str], int] = {}

    def choose(
        self,
        waiting: Iterable[tuple[Parties, T]],
        running: Iterable[Parties],
        room: int,
        most_each: Sequence[int] = (),
    ) -> list[T]:
        """`waiting` is oldest first. `most_each` bounds what one party may have running, for the first parties."""
        busy = Counter(party for parties in running for party in enumerate(parties))
        lines: defaultdict[Parties, deque[T]] = defaultdict(deque)
        for parties, work in waiting:
            lines[parties].append(work)

        def has_room(parties: Parties) -> bool:
            return all(busy[level, parties[level]] < most for level, most in enumerate(most_each))

        def rank(parties: Parties) -> list[tuple[int, int]]:
            return [(busy[party], self._latest.get(party, 0)) for party in enumerate(parties)]

        chosen: list[T] = []
        while len(chosen) < room and (ready := [each for each in lines if lines[each] and has_room(each)]):
            first = min(ready, key=rank)
            chosen.append(lines[first].popleft())
            self._given += 1
            for party in enumerate(first):
                busy[party] += 1
                self._latest[party] = self._given
        return chosen
