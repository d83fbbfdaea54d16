"""The names of the arrays in an .npz file, and the leaves that they stand for."""

import ast
import re
from collections.abc import Collection, Sequence
from typing import Any
from urllib.parse import quote, unquote

from specnest._core.errors import Path, brief, spell_path
from specnest._core.tree import MAX_DEPTH

_UNNAMED = "arr_0"  # what numpy.savez calls an array that is given no name

# With these escaped, an unzip tool finds no folder and no drive in a name.
_UNSAFE = re.compile(r"[%/\\:]")
_KEY = re.compile(r"""\.([^.\[]+)|\[(-?\d{1,20}|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\]""")


def member_name(path: Path) -> str:
    """The path as `show` prints it."""
    return (
        _UNSAFE.sub(lambda found: quote(found[0], safe=""), spell_path(path)) if path else _UNNAMED
    )


def find_members(paths: Sequence[Path], names: Collection[str]) -> list[str | None]:
    """For each leaf, the array that has its name or one that a person would have given it."""
    if list(paths) == [()] and len(names) == 1:
        return list(names)
    own = [member_name(path) for path in paths]
    free = set(names) - set(own)
    found: list[str | None] = []
    for path, name in zip(paths, own, strict=True):
        keys = [str(key) for key in path]
        others = ["/".join(keys), ".".join(keys)]
        if len(path) == 1 and isinstance(path[0], int):
            others.append(f"arr_{path[0]}")
        found.append(name if name in names else next((n for n in others if n in free), None))
        free.discard(found[-1] or name)
    return found


def nest_of(arrays: dict[str, Any]) -> Any:
    """The nest that the names spell: dicts, and tuples where the keys count from zero."""
    if list(arrays) == [_UNNAMED]:
        return arrays[_UNNAMED]
    root: dict[Any, Any] = {}
    for name, array in arrays.items():
        *parents, last = path_of(name)
        if len(parents) >= MAX_DEPTH:
            raise ValueError(f"the name {brief(name)} is more than {MAX_DEPTH} levels deep")
        branch = root
        for key in parents:
            branch = branch.setdefault(key, {}) if isinstance(branch, dict) else branch
        if not isinstance(branch, dict) or last in branch:
            raise ValueError(f"the name {brief(name)} overlaps that of another array")
        branch[last] = array
    return _with_tuples(root)


def path_of(name: str) -> Path:
    text = unquote(name)
    text, path, position = text if text.startswith("[") else f".{text}", [], 0
    while found := _KEY.match(text, position):
        try:
            path.append(found[1] or ast.literal_eval(found[2]))  # one integer or one string
        except (SyntaxError, ValueError):
            break
        position = found.end()
    return tuple(path) if path and member_name(tuple(path)) == name else tuple(name.split("/"))


def _with_tuples(nest: Any) -> Any:
    if not isinstance(nest, dict):
        return nest
    if nest and nest.keys() == set(range(len(nest))):
        return tuple(_with_tuples(nest[position]) for position in range(len(nest)))
    return {key: _with_tuples(child) for key, child in nest.items()}
