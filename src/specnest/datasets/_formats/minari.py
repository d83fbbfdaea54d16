"""Minari's folders: one HDF5 file, or an Arrow or Parquet file for each episode."""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from specnest._arrays.lazy import Hole, LazyArray, Piece
from specnest._base.errors import Path
from specnest._io.features import minari
from specnest._io.place import Place
from specnest._plan.frozen import plan_of
from specnest._plan.plan import Plan
from specnest._specs.spec import Spec
from specnest.datasets._formats import groups, hdf5, images, parquet
from specnest.datasets._names import joined
from specnest.datasets._protocol import (
    Conventions,
    Count,
    DataSet,
    Encoded,
    Episode,
    Part,
    Selection,
    Stored,
    batches,
    recording,
)
from specnest.datasets._report import Fault, Source

# What every episode has besides its two spaces.
_STEP = {
    "rewards": Spec((), "float64"),
    "terminations": Spec((), "bool"),
    "truncations": Spec((), "bool"),
}
_CONVENTIONS = Conventions(
    outer_rank=1,
    optional=tuple(_STEP),
    one_row_more=("observations",),
    undeclared=("infos",),
    any_number_type=("rewards",),
)
_HDF5 = "main_data.hdf5"
_MOST_MISSING = 1000  # episodes that are each a fault
_LEAST_IMAGE_SIDE = 32


def recognises(place: Place) -> bool:
    """By its files, so that damaged metadata is a fault of a Minari data set."""
    folder = _data_folder(place)
    is_empty = (folder / "metadata.json").exists() and folder.name == "data"
    return (folder / _HDF5).exists() or (folder / "0" / "metadata.json").exists() or is_empty


def _data_folder(place: Place) -> Place:
    folder = place / "data"
    return folder if folder.is_folder() or (folder / "metadata.json").exists() else place


def open_data_set(place: Place, selection: Selection) -> DataSet:
    folder, faults = _data_folder(place), list[Fault]()
    with recording(faults, Source((folder / "metadata.json").shown)):
        metadata = (folder / "metadata.json").read_json()
        has_spaces = metadata.get("observation_space") and metadata.get("action_space")
        declared = plan_of(minari.read_metadata(metadata) | _STEP) if has_spaces else None
        total = counted.integer() if (counted := metadata.get("total_episodes")) else 0
    if faults:
        return DataSet(faults=faults)
    shapes = _row_shapes(declared, metadata.value.get("jpeg_encoding", True))
    in_hdf5 = metadata.value.get("data_format", "hdf5") == "hdf5"
    where, parts = folder / _HDF5 if in_hdf5 else folder, list[Part]()
    counts = []
    with recording(faults, Source(where.shown)):
        found = _list_groups(where) if in_hdf5 else _list_tables(where)
        if counted and len(found) > total:  # too few are faults
            counts = [Count(folder / "metadata.json", "total_episodes", total, len(found))]
        missing = itertools.islice((x for x in range(total) if x not in found), _MOST_MISSING)
        names = {number: [f"episode_{number}"] for number in sorted([*found, *missing])}
        chosen, unmatched = selection.choose(Source(place.shown), names)
        faults += unmatched
        detail = f"the metadata counts {total:,} episodes, but this one is not there"
        for number in (number for number in chosen if number not in found):
            faults.append(Fault.at(Source(where.shown, number), (), "missing", detail))
        numbers = [number for number in chosen if number in found]
        if in_hdf5:
            for batch, size in batches(numbers, where.size()):
                read = functools.partial(_read_groups, where, batch, shapes)
                parts.append(Part(Source(where.shown), size, read))
        else:
            for number in numbers:
                source = Source(found[number].shown, number)
                read = functools.partial(
                    _read_table, where / str(number), found[number], source, shapes
                )
                parts.append(Part(source, found[number].size(), read))
    return DataSet(parts, faults, declared, _CONVENTIONS, counts=counts)


# By the names that lead to a leaf: its path, its shape, and whether it may be JPEG.
Shapes = Mapping[str, tuple[Path, tuple[int, ...], bool]]


def _row_shapes(declared: Plan | None, uses_jpeg: bool) -> Shapes:
    shapes = {}
    for path, spec in zip(declared.paths, declared.specs, strict=True) if declared else ():
        shape = tuple(dim for dim in spec.shape if isinstance(dim, int))  # as all of a space's are
        is_large = len(shape) in (2, 3) and min(shape[:2]) >= _LEAST_IMAGE_SIDE
        shapes[joined(path)] = path, shape, uses_jpeg and is_large and spec == Spec(shape, "uint8")
    return shapes


def _list_groups(file: Place) -> dict[int, Place]:
    """The file of each episode."""
    with hdf5.open_file(file) as root:
        found = [re.fullmatch(r"episode_(0|[1-9][0-9]{0,17})", name) for name in root.names()]
    return {int(match[1]): file for match in found if match}


def _read_groups(file: Place, numbers: Sequence[int], shapes: Shapes) -> Iterator[Episode | Fault]:
    with hdf5.open_file(file) as root:
        for number in numbers:
            source, faults = Source(file.shown, number), list[Fault]()
            with recording(faults, source):
                group = groups.descend(root, (f"episode_{number}",))
                assert isinstance(group, hdf5.Hdf5Group)
                steps = group.attribute("total_steps")
                leaves = _as_declared(
                    groups.with_images(groups.leaves_of(group)), shapes, is_table=False
                )
                episode = Episode(source, leaves, None if steps is None else int(steps))
            yield faults[0] if faults else episode


def _list_tables(folder: Place) -> dict[int, Place]:
    return {
        int(child.name): file
        for child in folder.children()
        if re.fullmatch("0|[1-9][0-9]{0,17}", child.name)
        for file in (child / "part-0.arrow", child / "part-0.parquet")
        if file.exists()
    }


def _read_table(
    folder: Place, file: Place, source: Source, shapes: Shapes
) -> Iterator[Episode | Fault]:
    steps, faults = None, list[Fault]()
    with recording(faults, source._replace(file=(folder / "metadata.json").shown)):
        steps = (folder / "metadata.json").read_json()["total_steps"].integer()
    yield from faults
    open_table = parquet.open_arrow if file.name.endswith(".arrow") else parquet.open_parquet
    with open_table(file) as columns:
        if any(path[0] == "infos" for path in columns):
            shapes = {**shapes, **_info_shapes(parquet.read_schema(file).field("infos"), ())}
        yield Episode(source, _as_declared(columns, shapes, is_table=True), steps)


def _info_shapes(field: Any, above: Path) -> Shapes:
    """In a table the rows of an array are flat, and its field keeps their shape."""
    path = (*above, field.name)
    if (text := (field.metadata or {}).get(b"shape")) is not None:
        return {joined(path): (path, tuple(int(dim) for dim in text.split(b",") if dim), False)}
    members = map(field.type.field, range(field.type.num_fields))
    return {name: x for member in members for name, x in _info_shapes(member, path).items()}


def _as_declared(
    stored: Mapping[Path, Stored], shapes: Shapes, is_table: bool
) -> dict[Path, Stored]:
    """The leaves as Minari's own reader gives them."""
    leaves: dict[Path, Stored] = {}
    for path, leaf in stored.items():
        name = "/".join(re.sub(r"^_index_(?=[0-9]+$)", "", key) for key in path)
        path, shape, is_image = shapes.get(name, (path, None, False))
        if path[0] == "infos":
            # They have the reset's row too, so none is padding.
            if isinstance(leaf, LazyArray) and shape is not None:
                leaf = parquet.Reshaped(leaf, leaf.shape[0], shape)
            leaves[tuple(name.split("/"))] = leaf
            continue
        if is_image and isinstance(leaf, Encoded):
            leaf = leaf._replace(shape=shape)
        elif is_image and isinstance(leaf, LazyArray) and _holds_bytes(leaf, is_table):
            leaf = images.as_images(leaf, Encoded("JPEG", shape))
        elif isinstance(leaf, LazyArray) and is_table:
            # Each row is flat, and what has no final observation has a last row of padding.
            rows = max(leaf.shape[0] - (path[0] != "observations"), 0)
            if shape is None or math.prod(shape) != math.prod(leaf.shape[1:]):
                shape = leaf.shape[1:]
            leaf = parquet.Reshaped(leaf, rows, shape)
        if is_table and isinstance(leaf, Encoded) and leaf.rows and path[0] != "observations":
            leaf = leaf._replace(rows=leaf.rows - 1)
        if path == ("rewards",) and isinstance(leaf, LazyArray) and leaf.dtype.kind in "iu":
            leaf = _AsFloats(leaf)
        leaves[path] = leaf
    return leaves


def _holds_bytes(array: LazyArray, is_table: bool) -> bool:
    """HDF5 has a list of bytes for each frame, or one plain array where all are as long."""
    return array.dtype == object if is_table else array.dtype == np.uint8 and len(array.shape) == 2


class _AsFloats(LazyArray):
    """An episode whose rewards all happen to be Python integers is stored as such."""

    def __init__(self, array: LazyArray) -> None:
        self._array, self.shape, self.dtype = array, array.shape, np.dtype("float64")

    def read(self, whole_dims: int) -> Iterator[Piece | Hole]:
        for piece in self._array.fitting(whole_dims, ()):
            if isinstance(piece, Piece):
                piece = Piece(piece.start, piece.values.astype(self.dtype))
            yield piece
