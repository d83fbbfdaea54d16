"""The names of the arrays in a file, and the leaves that they stand for."""

import ast
import functools
import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote, unquote

from specnest._base.errors import Path, brief, format_path
from specnest._nest.tree import MAX_DEPTH

_UNNAMED = "arr_0"  # what numpy.savez calls an array that is given no name

# With these escaped, an unzip tool finds no folder and no drive in a name.
_UNSAFE = re.compile(r"[%/\\:]")
_KEY = re.compile(r"""\.([^.\[]+)|\[(-?\d{1,20}|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\]""")


def member_name(path: Path) -> str:
    """The path as `show` prints it."""
    return (
        _UNSAFE.sub(lambda found: quote(found[0], safe=""), format_path(path)) if path else _UNNAMED
    )


def joined(path: Path) -> str:
    return "/".join(map(str, path))


def find_members(paths: Sequence[Path], names: Collection[str]) -> list[str | None]:
    """For each leaf, the array that has its name or one that a person would have given it."""
    if list(paths) == [()] and len(names) == 1:
        return list(names)
    own = [member_name(path) for path in paths]
    free = set(names) - set(own)
    found: list[str | None] = []
    for path, name in zip(paths, own, strict=True):
        others = [joined(path), ".".join(map(str, path))]
        if len(path) == 1 and isinstance(path[0], int):
            others.append(f"arr_{path[0]}")
        found.append(name if name in names else next((n for n in others if n in free), None))
        free.discard(found[-1] or name)
    return found


def path_of(name: str) -> Path:
    path = _parsed(unquote(name))
    return path if path and member_name(path) == name else tuple(name.split("/"))


def _parsed(text: str) -> Path | None:
    """A path from the way in which messages print it."""
    text, path, position = text if text.startswith("[") else f".{text}", [], 0
    while found := _KEY.match(text, position):
        try:
            path.append(found[1] or ast.literal_eval(found[2]))  # one integer or one string
        except (SyntaxError, ValueError):
            return None
        position = found.end()
    return tuple(path) if position == len(text) else None


@functools.lru_cache(4096)
def words_of(name: str) -> tuple[str, ...]:
    """What `a/b.c[0]`, `a.b.c.0` and `a['b.c'][0]` have in common."""
    keys = _parsed(unquote(name)) or (name,)
    return tuple(word for key in keys for word in re.split("[./]", str(key)) if word)


def words_of_path(path: Path) -> tuple[str, ...]:
    """A key can itself be a path, as in an .npz file or a flat table."""
    return tuple(word for key in path for word in words_of(str(key)))


@functools.lru_cache(4096)
def is_under(path: Path, pattern: str) -> bool:
    """Whether a name or a shell pattern stands for this leaf, or for a group that it is in."""
    words, wanted = words_of_path(path), words_of(pattern)
    if wanted and words[: len(wanted)] == wanted:
        return True
    names = (mark.join(words[: depth + 1]) for depth in range(len(words)) for mark in "/.")
    return any(fnmatchcase(name, pattern) for name in (*names, format_path(path)))


def paths_spelt_by(names: Sequence[str]) -> list[Path]:
    """The places in one nest that the names of an .npz file's arrays stand for."""
    if list(names) == [_UNNAMED]:
        return [()]
    paths = [path_of(name) for name in names]
    leaves: set[Path] = set()
    branches: set[Path] = set()
    for name, path in zip(names, paths, strict=True):
        if len(path) > MAX_DEPTH:
            raise ValueError(f"the name {brief(name)} is more than {MAX_DEPTH} levels deep")
        above = {path[:depth] for depth in range(1, len(path))}
        if path in leaves or path in branches or above & leaves:
            raise ValueError(f"the name {brief(name)} overlaps that of another array")
        leaves.add(path)
        branches |= above
    return paths


def nest_of(leaves: Mapping[Path, Any]) -> Any:
    """Dicts, and tuples where the keys count from zero."""
    if () in leaves:
        return leaves[()]
    children: dict[Any, dict[Path, Any]] = {}
    for path, leaf in leaves.items():
        children.setdefault(path[0], {})[path[1:]] = leaf
    if children and children.keys() == set(range(len(children))):
        return tuple(nest_of(children[position]) for position in range(len(children)))
    return {key: nest_of(child) for key, child in children.items()}
