"""Parquet files, through pyarrow: a leaf for each column, and a dict for each struct."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from specnest._arrays.lazy import LazyArray, base
from specnest._arrays.lazy.arrow import SAMPLED_ROWS, ArrowArray, ArrowColumn, Column
from specnest._core.errors import Path, brief
from specnest._core.groups import members_of
from specnest.datasets._place import Place
from specnest.datasets._protocol import (
    Customs,
    DataSet,
    Encoded,
    Episode,
    MissingPackage,
    Part,
    Stored,
    require,
)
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
    return DataSet([part], customs=Customs(outer_rank=1))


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
    with require_pyarrow().OSFile(place.inside()) as stream:
        file = require("pyarrow.parquet", "parquet").ParquetFile(
            stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        yield {
            path: column if isinstance(column, Encoded) else _ParquetColumn(file, path, column)
            for path, column in _columns(file.schema_arrow.empty_table(), ())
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
            for path, column in _columns(table, ())
        }


def _columns(table: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    types = require_pyarrow().types
    for name, column in (members_of(table) or {}).items():
        members = members_of(column)
        is_binary = types.is_binary(column.type) or types.is_large_binary(column.type)
        # The datasets library keeps an image, a sound or a video in a struct of these two.
        if is_binary or (members and members.keys() == {"bytes", "path"}):
            yield (*path, name), Encoded("encoded bytes")
        elif members is None:
            yield (*path, name), column
        else:
            yield from _columns(column, (*path, name))


class _ParquetColumn(ArrowColumn):
    def __init__(self, file: Any, path: Path, empty: Any) -> None:
        self._file, self._path = file, path
        rows = file.metadata.num_rows
        super().__init__(rows, empty.combine_chunks())
        if self.may_be_ragged and rows:  # only the values tell the lengths of such lists
            super().__init__(rows, next(self.batches(1)))
            super().__init__(rows, next(self.batches(min(self.rows_in_a_piece(), SAMPLED_ROWS))))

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
