"""A file or folder of a data set, which can be opened only if it really lies inside."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from specnest._io.features.fields import Field
from specnest._io.json import text


class Place(NamedTuple):
    shown: str  # as the user spelt it
    absolute: str  # for workers, whose current folder is another
    root: str  # the data set's own real path

    @classmethod
    def of(cls, path: str) -> "Place":
        root = os.path.realpath(path)
        return cls(path, root, root)

    def __truediv__(self, name: str) -> "Place":
        return Place(os.path.join(self.shown, name), os.path.join(self.absolute, name), self.root)

    @property
    def name(self) -> str:
        return os.path.basename(self.absolute)

    def exists(self) -> bool:
        return os.path.lexists(self.absolute)

    def is_folder(self) -> bool:
        return os.path.isdir(self.absolute)

    def inside(self) -> str:
        """The path to open."""
        real = os.path.realpath(self.absolute)
        if os.path.commonpath([real, self.root]) != self.root:
            raise Refusal(f"{self.shown} leads out of the data set, and is not followed")
        if os.path.exists(real) and not (os.path.isfile(real) or os.path.isdir(real)):
            raise Refusal(f"{self.shown} is no regular file")  # a pipe would be read for ever
        return real

    def size(self) -> int:
        return os.lstat(self.absolute).st_size if self.exists() else 0

    def children(self) -> list["Place"]:
        """Without hidden files, such as the `._x` that macOS leaves in archives."""
        names = [name for name in os.listdir(self.inside()) if not name.startswith(".")]
        return [self / name for name in sorted(names, key=natural_order)]

    def find(self, suffix: str, depth: int) -> Iterator["Place"]:
        """The files with this suffix, at most `depth` folders further down."""
        for child in self.children() if self.is_folder() else ():
            if child.is_folder() and depth:
                yield from child.find(suffix, depth - 1)
            elif child.name.lower().endswith(suffix):
                yield child

    def bytes_inside(self) -> int:
        """The size of all that is in this folder, after making sure that no link leads out."""
        total, seen, folders = 0, set(), [self]
        while folders:
            if (real := (folder := folders.pop()).inside()) in seen:
                continue
            seen.add(real)
            with os.scandir(real) as entries:
                for entry in entries:
                    if entry.is_dir():
                        folders.append(folder / entry.name)
                    elif entry.is_file(follow_symlinks=False):
                        total += entry.stat().st_size
                    else:
                        (folder / entry.name).inside()
        return total

    def read_json(self) -> Field:
        with open(self.inside(), "rb") as file:
            return Field(text.parse(file.read(text.MAX_BYTES + 1)))


class Refusal(ValueError):
    """Something that could be read, but that it is not safe to read."""


def natural_order(name: str) -> list[str]:
    """A key by which `demo_2` comes before `demo_10`."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
