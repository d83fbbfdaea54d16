"""Parquet files, through pyarrow: a leaf for each column, and a dict for each struct."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any

from specnest._arrays.lazy import Hole, LazyArray, Piece, base
from specnest._arrays.lazy.arrow import ArrowArray, ArrowColumn, Column
from specnest._base.errors import Path, brief
from specnest._base.versions import MissingPackage, require
from specnest._io.place import Place, Remote
from specnest._nest.groups import members_of
from specnest.datasets._formats.images import as_images, recognised
from specnest.datasets._protocol import (
    Allowance,
    Conventions,
    DataSet,
    Encoded,
    Episode,
    Part,
    Selection,
    Stored,
)
from specnest.datasets._report import Source

_OLDEST_PYARROW = 15  # before 14.0.1, opening a file could unpickle
_BUFFER_BYTES = 2**20  # without a buffer, a row group is read whole, and it can be the whole file
_MOST_ROWS_OF_A_LARGE_GROUP = 1024  # in one piece
_MOST_FILES = 128  # such as images, in one piece


def recognises(place: Place) -> bool:
    return place.head(4) == b"PAR1"


def open_data_set(place: Place, selection: Selection) -> DataSet:
    selection.require_no_episodes(place, "a Parquet file")
    require_pyarrow()
    part = Part(Source(place.shown), place.size(), functools.partial(_read, place))
    return DataSet([part], conventions=Conventions(outer_rank=1))


def require_pyarrow() -> Any:
    pyarrow = require("pyarrow", "parquet")
    if int(pyarrow.__version__.partition(".")[0]) < _OLDEST_PYARROW:
        raise MissingPackage(
            f"this needs pyarrow {_OLDEST_PYARROW} or later: pip install -U pyarrow"
        )
    return pyarrow


def _read(place: Place) -> Iterator[Episode]:
    with open_parquet(place) as leaves:
        yield Episode(Source(place.shown), leaves)


@contextlib.contextmanager
def open_parquet(place: Place, images: Collection[Path] = ()) -> Iterator[dict[Path, Stored]]:
    """`images` has the columns that the data set declares to be images, whatever they hold."""
    pyarrow = require_pyarrow()
    with (
        place.open() as opened,
        opened if isinstance(place, Remote) else pyarrow.OSFile(place.inside()) as stream,
    ):
        file = require("pyarrow.parquet", "parquet").ParquetFile(
            stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        Allowance(place.size()).spend((file.metadata.num_rows, file.metadata.num_columns), 1, None)
        # The schema's own `empty_table` fails on extension types.
        empty = pyarrow.nulls(0, pyarrow.struct(list(file.schema_arrow)))
        yield dict(_columns(empty, (), functools.partial(_ParquetColumn, file), images))


@contextlib.contextmanager
def open_arrow(place: Place) -> Iterator[dict[Path, Stored]]:
    """The same for a file in Arrow's own format."""
    pyarrow = require_pyarrow()
    with (
        place.open() as opened,
        opened if isinstance(place, Remote) else pyarrow.memory_map(place.inside()) as stream,
    ):
        table = pyarrow.ipc.open_file(stream).read_all()
        table.validate(full=True)  # Arrow trusts offsets, and a damaged one would crash it
        yield dict(_columns(table, (), lambda _, column: ArrowArray(column), ()))


def read_schema(place: Place) -> Any:
    """Of a file in either format."""
    with place.open() as file:
        if recognises(place):
            return require("pyarrow.parquet", "parquet").read_schema(file)
        return require_pyarrow().ipc.open_file(file).schema


def _columns(
    table: Any,
    above: Path,
    as_array: Callable[[Path, Column], LazyArray],
    declared_images: Collection[Path],
) -> Iterator[tuple[Path, Stored]]:
    for name, column in (members_of(table) or {}).items():
        path, members = (*above, name), members_of(column)
        if members is None:
            yield path, _leaf(as_array(path, column), column, path in declared_images)
            continue
        # The datasets library keeps an image, a sound or a video in a struct of these two.
        if members.keys() == {"bytes", "path"}:
            array = as_array((*path, "bytes"), members["bytes"])
            if isinstance(leaf := _leaf(array, members["bytes"], path in declared_images), Encoded):
                yield path, leaf
                continue
        yield from _columns(column, path, as_array, declared_images)


def _leaf(array: LazyArray, column: Column, is_declared_image: bool) -> Stored:
    if is_declared_image and str(column.type) in ("binary", "large_binary", "binary_view"):
        return as_images(array, Encoded("image"))
    return array if "string" in str(column.type) else recognised(array)


class _ParquetColumn(ArrowColumn):
    def __init__(self, file: Any, path: Path, empty: Column) -> None:
        self._file, self._path = file, path
        self._is_binary = "binary" in str(empty.type)
        super().__init__(file.metadata.num_rows, empty)

    def head(self) -> Column:
        return next(self.batches(min(self._rows_by_row_groups, base.SAMPLED_ROWS)))

    def rows_in_a_piece(self) -> int:
        """The first rows can be far shorter than the others, so go by the row groups too."""
        most = super().rows_in_a_piece()
        is_of_any_size = self.may_be_ragged or self.dtype == object
        return min(most, self._rows_by_row_groups) if is_of_any_size else most

    @functools.cached_property
    def _rows_by_row_groups(self) -> int:
        # Files that are all alike are stored once, so their size says nothing of the memory.
        most, metadata = _MOST_FILES if self._is_binary else base.PIECE_BYTES, self._file.metadata
        paths = enumerate(self._file.reader.column_paths)
        own = [at for at, path in paths if tuple(path[: len(self._path)]) == self._path]
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            nbytes = sum(
                max(x.num_values * self.dtype.itemsize, x.total_uncompressed_size)
                for x in map(group.column, own)
            )
            most = (
                min(most, base.PIECE_BYTES * group.num_rows // max(nbytes, 1))
                if group.num_rows
                else most
            )
            if nbytes > base.LARGEST_PIECE_BYTES:  # most of which may be in a few of its rows
                most = min(most, _MOST_ROWS_OF_A_LARGE_GROUP)
        return max(most, 1)

    def batches(self, rows: int) -> Iterator[Column]:
        done = 0
        for batch in self._file.iter_batches(
            rows, columns=[".".join(self._path)], use_threads=False
        ):
            for name in self._path:
                batch = (members_of(batch) or {})[name]
            done += len(batch)
            yield batch
        if done != self._rows:
            raise ValueError(f"{brief(self._path[-1])} has {done:,} rows of {self._rows:,}")


class Reshaped(LazyArray):
    """A column's first `rows` rows, each with the same elements in another shape."""

    def __init__(self, column: LazyArray, rows: int, row_shape: tuple[int, ...]) -> None:
        self._column = column
        self.shape, self.dtype = (rows, *row_shape), column.dtype

    def read(self, whole_dims: int) -> Iterator[Piece | Hole]:
        rows, *row_shape = self.shape
        in_one = whole_dims >= len(self.shape)
        for piece in self._column.fitting(len(self._column.shape) - (not in_one), ()):
            row = piece.row if isinstance(piece, Hole) else piece.start[0]
            if row >= rows:
                return
            if isinstance(piece, Hole):
                yield piece._replace(rows=min(piece.rows, rows - row))
            else:
                values = piece.values[: rows - row]
                start = (row, *[0] * len(row_shape))
                yield Piece(start, values.reshape(len(values), *row_shape))
