"""The Renders that are waiting for a turn.

A name waits at most once however often it is added, and is never worked on twice at a time. Namespaces take
turns, and each has only so many under way, so one that is crowded or stuck holds up no other. Urgent names
(drift on a Render that was Ready) overtake a backlog of new Renders.
"""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Callable

_URGENT_IN_A_ROW = 4  # then the backlog gets a turn


class _Lane:
    """First in, first out within a namespace, and round robin between them."""

    def __init__(self) -> None:
        self._namespaces: OrderedDict[str, OrderedDict[str, None]] = OrderedDict()

    def add(self, name: str) -> None:
        self._namespaces.setdefault(_namespace(name), OrderedDict())[name] = None

    def remove(self, name: str) -> None:
        names = self._namespaces[_namespace(name)]
        del names[name]
        if not names:
            del self._namespaces[_namespace(name)]

    def take(self, has_room: Callable[[str], bool]) -> str | None:
        if (namespace := next(filter(has_room, self._namespaces), None)) is None:
            return None
        self._namespaces.move_to_end(namespace)
        self.remove(name := next(iter(self._namespaces[namespace])))
        return name


class Queue:
    def __init__(self, per_namespace: int) -> None:
        self._per_namespace = per_namespace
        self._urgent, self._backlog = _Lane(), _Lane()
        self._waiting: dict[str, _Lane] = {}
        self._working: dict[str, bool | None] = {}  # whether it was added again meanwhile, and how urgently
        self._busy: Counter[str] = Counter()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._changed = asyncio.Event()
        self._overtaken = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, name: str, urgent: bool = False) -> None:
        if name in self._working:
            self._working[name] = urgent or bool(self._working[name])
            return
        lane = self._waiting.get(name)
        if lane is None:
            self._changed.set()
        elif urgent and lane is self._backlog:
            lane.remove(name)
        else:
            return
        self._waiting[name] = self._urgent if urgent else self._backlog
        self._waiting[name].add(name)

    async def take(self) -> str:
        """The next name. The caller must give it back with `done`."""
        while (name := self._next()) is None:
            self._changed.clear()
            await self._changed.wait()
        self._overtaken = self._overtaken + 1 if self._waiting.pop(name) is self._urgent else 0
        self._working[name] = None
        self._busy[_namespace(name)] += 1
        if timer := self._timers.pop(name, None):
            timer.cancel()  # this turn will say when the next is due
        return name

    def done(self, name: str, again_in: float | None = None) -> None:
        namespace, urgent = _namespace(name), self._working.pop(name)
        if self._busy[namespace] == self._per_namespace:
            self._changed.set()
        self._busy[namespace] -= 1
        if not self._busy[namespace]:
            del self._busy[namespace]
        if urgent is not None or again_in == 0:
            self.add(name, bool(urgent))
        elif again_in is not None:
            self._timers[name] = asyncio.get_running_loop().call_later(again_in, self.add, name)

    def _next(self) -> str | None:
        first, second = self._urgent, self._backlog
        if self._overtaken >= _URGENT_IN_A_ROW:
            first, second = second, first
        return first.take(self._has_room) or second.take(self._has_room)

    def _has_room(self, namespace: str) -> bool:
        return self._busy[namespace] < self._per_namespace


def _namespace(name: str) -> str:
    return name.partition("/")[0]
