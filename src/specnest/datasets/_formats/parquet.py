"""Parquet files, through pyarrow: a leaf for each column, and a dict for each struct."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from specnest._arrays.lazy import LazyArray, base
from specnest._arrays.lazy.arrow import SAMPLED_ROWS, ArrowArray, ArrowColumn, Column
from specnest._base.errors import Path, brief
from specnest._base.versions import MissingPackage, require
from specnest._nest.groups import members_of
from specnest.datasets._place import Place
from specnest.datasets._protocol import Conventions, DataSet, Encoded, Episode, Part, Stored
from specnest.datasets._report import Source

_OLDEST_PYARROW = 15  # before 14.0.1, opening a file could unpickle
_BUFFER_BYTES = 2**20  # without a buffer, a row group is read whole, and it can be the whole file


def recognises(place: Place) -> bool:
    if place.is_folder():
        return False
    with open(place.absolute, "rb") as file:
        return file.read(4) == b"PAR1"


def open_data_set(place: Place, episodes: str | None) -> DataSet:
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
def open_parquet(place: Place) -> Iterator[dict[Path, Stored]]:
    pyarrow = require_pyarrow()
    with pyarrow.OSFile(place.inside()) as stream:
        file = require("pyarrow.parquet", "parquet").ParquetFile(
            stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        # The schema's own `empty_table` fails on extension types.
        schema, rows = file.schema_arrow, file.metadata.num_rows
        empty = pyarrow.table([pyarrow.nulls(0, field.type) for field in schema], schema.names)
        yield {
            path: column if isinstance(column, Encoded) else _ParquetColumn(file, path, column)
            for path, column in _columns(empty, (), rows)
        }


@contextlib.contextmanager
def open_arrow(place: Place) -> Iterator[dict[Path, Stored]]:
    """The same for a file in Arrow's own format."""
    pyarrow = require_pyarrow()
    with pyarrow.memory_map(place.inside()) as stream:
        table = pyarrow.ipc.open_file(stream).read_all()
        table.validate(full=True)  # Arrow trusts offsets, and a damaged one would crash it
        yield {
            path: column if isinstance(column, Encoded) else ArrowArray(column)
            for path, column in _columns(table, (), len(table))
        }


def _columns(table: Any, path: Path, rows: int) -> Iterator[tuple[Path, Any]]:
    types = require_pyarrow().types
    for name, column in (members_of(table) or {}).items():
        members = members_of(column)
        is_binary = types.is_binary(column.type) or types.is_large_binary(column.type)
        # The datasets library keeps an image, a sound or a video in a struct of these two.
        if is_binary or (members and members.keys() == {"bytes", "path"}):
            yield (*path, name), Encoded("encoded bytes", rows=rows)
        elif members is None:
            yield (*path, name), column
        else:
            yield from _columns(column, (*path, name), rows)


class _ParquetColumn(ArrowColumn):
    def __init__(self, file: Any, path: Path, empty: Any) -> None:
        self._file, self._path = file, path
        rows = file.metadata.num_rows
        super().__init__(rows, empty.chunk(0) if empty.num_chunks else empty.combine_chunks())
        if self.may_be_ragged and rows:  # only the values tell the lengths of such lists
            super().__init__(rows, next(self.batches(1)))
            sampled = min(super().rows_in_a_piece(), SAMPLED_ROWS)
            super().__init__(rows, next(self.batches(sampled)))

    def rows_in_a_piece(self) -> int:
        """The first rows can be far shorter than the others, so go by the row groups too."""
        most, metadata = super().rows_in_a_piece(), self._file.metadata
        if self.may_be_ragged:
            paths = enumerate(self._file.reader.column_paths)
            own = [at for at, path in paths if tuple(path[: len(self._path)]) == self._path]
            for group in map(metadata.row_group, range(metadata.num_row_groups)):
                values = sum(group.column(at).num_values for at in own)
                if nbytes := values * base.bytes_of_item(self.dtype):
                    most = min(most, base.PIECE_BYTES * group.num_rows // nbytes)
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
        if done != self.shape[0]:
            raise ValueError(f"{brief(self._path[-1])} has {done:,} rows of {self.shape[0]:,}")


class Reshaped(LazyArray):
    """A column's first `rows` rows, each with the same elements in another shape."""

    def __init__(self, column: LazyArray, rows: int, row_shape: tuple[int, ...]) -> None:
        self._column = column
        self.shape, self.dtype = (rows, *row_shape), column.dtype

    def read(self, whole_dims: int) -> Iterator[base.Piece | base.Hole]:
        rows, *row_shape = self.shape
        in_one = whole_dims >= len(self.shape)
        for piece in self._column.fitting(len(self._column.shape) - (not in_one), ()):
            row = piece.row if isinstance(piece, base.Hole) else piece.start[0]
            if row >= rows:
                return
            if isinstance(piece, base.Hole):
                yield piece._replace(rows=min(piece.rows, rows - row))
            else:
                values = piece.values[: rows - row]
                start = (row, *[0] * len(row_shape))
                yield base.Piece(start, values.reshape(len(values), *row_shape))
