"""Caches. Reading needs no lock, and neither does writing, since each step is atomic.

A lock could be inherited, held, by a forked child.
"""

import contextlib
import gc
import itertools
import sys
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

# For all shared caches together. What is derived in ways that we cannot weigh may double it.
BUDGET = 12 * 2**20

_shared: list["SharedCache"] = []
_spent = 0  # bytes that any cache has taken in since the shared ones were last emptied


class BoundedCache(dict[Hashable, Any]):
    """Lives as long as its owner, and forgets its older half when it is full."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def keep(self, key: Hashable, value: T, nbytes: int | None = None) -> T:
        global _spent
        # The owner may itself be in a shared cache, so every cache counts against the budget.
        nbytes = bytes_in((key, value)) if nbytes is None else nbytes
        _spent += nbytes
        if _spent > BUDGET:
            forget_shared()
            _spent = min(nbytes, BUDGET)
        if len(self) >= self._limit:
            for stale in list(self)[: -(self._limit // 2)]:
                self.pop(stale, None)
        self[key] = value
        return value


class SharedCache(BoundedCache):
    """Lives as long as the process, so all of these together keep within `BUDGET`."""

    def __init__(self, limit: int) -> None:
        super().__init__(limit)
        _shared.append(self)

    def keep(self, key: Hashable, value: T, nbytes: int | None = None) -> T:
        nbytes = bytes_in((key, value)) if nbytes is None else nbytes
        return value if nbytes > BUDGET else super().keep(key, value, nbytes)


class WhileInUse:
    """Keeps each value only while all its owners live, and only until `limit` more have come."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._entries: dict[Hashable, tuple[Any, int, list[weakref.ref[object]]]] = {}
        self._serials = itertools.count()

    def get(self, key: Hashable) -> Any:
        return self._entries.get(key, (None,))[0]

    def keep(self, key: Hashable, value: object, owners: Sequence[object]) -> None:
        deaths = itertools.count()

        def forget(_: object) -> None:
            # The collector may report every owner at once, and hashing the key reads them all.
            if next(deaths) == 0:
                self._entries.pop(key, None)

        serial = next(self._serials)
        with contextlib.suppress(TypeError):  # an owner that cannot be watched
            self._entries[key] = value, serial, [weakref.ref(owner, forget) for owner in owners]
        if serial % self._limit == 0:
            for old, (_, born, _) in self._entries.copy().items():
                if born < serial - self._limit:
                    self._entries.pop(old, None)


def forget_shared() -> None:
    global _spent
    _spent = 0
    for cache in _shared:
        cache.clear()


def bytes_in(value: object) -> int:
    """About how much memory an object of ours keeps alive. It stops counting past `BUDGET`."""
    seen, pending, total = set(), [value], 0
    while pending and total <= BUDGET:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, tuple | list | dict) or type(item).__module__.startswith("specnest"):
            pending += gc.get_referents(item)
            total += sys.getsizeof(item)
        elif isinstance(item, bytes | str | int):
            total += sys.getsizeof(item)
        elif hasattr(type(item), "nbytes"):  # an array of any framework
            total += item.nbytes  # type: ignore[attr-defined]
    return total
