"""The table of other libraries' classes of spec."""

from collections.abc import Hashable
from typing import NamedTuple

from specnest._core import foreign


class Library(NamedTuple):
    name: str
    backend: str | None  # the one that its specs imply

    def read(self, obj: object) -> object:
        """A spec, or a plain container whose children may still be foreign."""
        return foreign.read(self.name, obj)

    def fingerprint(self, obj: object) -> Hashable | None:
        """Equal only for objects that read alike. `None` if there is no cheap way to tell."""
        return None


def library_of(cls: type) -> Library | None:
    name = foreign.source_of(cls)
    return None if name is None else Library(name, foreign.BACKENDS.get(name))
