"""`sample` and `zeros`. They make a few rows at a time, so the data can be larger than memory."""

import functools
import math
import operator
import os
import zipfile
from argparse import Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

import specnest as sn
from specnest._backends import NUMPY_BACKEND
from specnest._base.atomic import open_atomically
from specnest._base.bounds import Array
from specnest._base.dims import tie_of
from specnest._base.errors import Path, brief, locate
from specnest._ops.arguments import item_bytes, lay_out, require_possible, sizes_within
from specnest._plan.base_spec import BaseSpec
from specnest._plan.frozen import plan_of
from specnest._plan.plan import Plan
from specnest.cli import sources, terminal
from specnest.cli.terminal import Result
from specnest.datasets._names import member_name

Sizes = dict[str | None, int]

_PIECE_BYTES = 2**24
# NumPy prints only the edges of an array with more elements than this.
_PRINTED_WHOLE = 1000
_EDGE = 3
_LONGEST_NAME = 2**16 - 1 - len(".npy")  # in a zip file, in bytes


def sample(args: Namespace) -> Result:
    if args.start is not None and not args.outer_dims:
        raise ValueError("--start counts rows of the first outer dim, so it needs --outer-dims")
    seed = int.from_bytes(os.urandom(4), "big") if args.seed is None else args.seed
    made = _make(args, seed, args.start or 0)
    return Result(0, {"seed": seed} | made.fields, f"{made.text}\nseed: {seed}")


def zeros(args: Namespace) -> Result:
    return _make(args, None, 0)


def _make(args: Namespace, seed: int | None, start: int) -> Result:
    if args.output is not None and not args.output.lower().endswith(".npz"):
        raise ValueError(f"{args.output}: the name must end in .npz; for JSON, use --json")
    terminal.require_free(args.force, args.output)
    plan, outer, sizes = sources.read_spec(args.spec), args.outer_dims or (), dict(args.size)
    _require_sizes(plan, sizes)
    layout = lay_out(plan, tuple(sizes.items()))
    require_possible(NUMPY_BACKEND, plan, layout, outer, None)
    leaves = [
        Leaf(*leaf, seed, outer, start, sizes)
        for leaf in zip(plan.paths, plan.specs, layout.shapes, strict=True)
    ]
    if args.output is not None:
        _write_npz(args.output, leaves, overwrite=args.force)
        return terminal.written(args.output)
    if args.json:
        return Result(0, {"values": {leaf.name: leaf.whole() for leaf in leaves}}, "")
    return Result(0, {}, "\n".join(map(str, leaves)))


def _require_sizes(plan: Plan, sizes: Sizes) -> None:
    """As the library does, in the words of the command line."""
    for path, shape in zip(plan.paths, plan.shapes, strict=True):
        for dim in shape:
            name, _ = tie_of(dim) or (None, 0)
            if not isinstance(dim, int) and name not in sizes:
                option = "--size N" if name is None else f"--size {name}=N"
                raise ValueError(f"{locate(path)}: shape {shape} needs a size: pass {option}")
    for name in sizes.keys() - set(sizes_within(plan, sizes) or ()):
        lacking = "dim of any size" if name is None else f"dim named {name!r}"
        raise ValueError(f"--size: the spec has no {lacking}")


class Leaf(NamedTuple):
    """One leaf's values, still to be made."""

    path: Path
    spec: BaseSpec
    shape: tuple[int, ...]  # with a size for every dim
    seed: int | None  # None for zeros
    outer: tuple[int, ...]
    start: int
    sizes: Sizes

    @property
    def name(self) -> str:
        return member_name(self.path)

    @property
    def nbytes(self) -> int:
        return math.prod(self.outer + self.shape) * item_bytes(self.spec._kind)

    def whole(self) -> Any:
        return self._values(self.outer, self.start)

    def rows(self, first: int, count: int) -> Array:
        """Of the outer dims taken as one. The stream gives them the same values either way."""
        rows: Array = self._values((count,), self.start * math.prod(self.outer[1:]) + first)
        return rows

    def _values(self, outer: tuple[int, ...], start: int) -> Any:
        kind = self.spec._kind
        if self.seed is None and kind.is_sparse:
            return np.zeros(outer + self.shape, kind.numpy_dtype)
        alone: Any = self.spec
        for key in reversed(self.path):  # a leaf's values depend on its path, and not on others
            alone = {key: alone}
        sizes = sizes_within(plan_of(self.spec), self.sizes)
        if self.seed is None:
            value = sn.zero_spec_nest(alone, outer, sizes=sizes)
        else:
            value = sn.sample_spec_nest(alone, self.seed, outer, start=start, sizes=sizes)
        value = functools.reduce(operator.getitem, self.path, value)
        if kind.holds_nests:
            return value
        array = value.toarray() if kind.is_sparse else np.asarray(value)
        return array.astype(str) if kind.dtype == "string" else array

    def pieces(self) -> Iterator[Array]:
        """At least one. Together they are the array, in row-major order."""
        if not self.outer or self.nbytes <= _PIECE_BYTES:
            yield self.whole()
            return
        total = math.prod(self.outer)
        step = max(1, _PIECE_BYTES * total // self.nbytes)
        for row in range(0, total, step):
            yield self.rows(row, min(step, total - row))

    def __str__(self) -> str:
        prefix = f"{self.name}: "
        if self.spec._kind.holds_nests:
            return prefix + repr(self.whole()).replace("\n", "\n" + " " * len(prefix))
        is_long = bool(self.outer) and math.prod(self.outer + self.shape) > _PRINTED_WHOLE
        return prefix + np.array2string(
            self._edges() if is_long else self.whole(),
            separator=", ",
            prefix=prefix,
            threshold=0 if is_long else _PRINTED_WHOLE,
            edgeitems=_EDGE,
        )

    def _edges(self) -> Array:
        """The rows that are printed. Along a long dim, one more stands for those between."""
        kept = [
            np.r_[: _EDGE + 1, size - _EDGE : size] if size > 2 * _EDGE else np.arange(size)
            for size in self.outer
        ]
        numbers = np.ravel_multi_index(np.ix_(*kept), self.outer)
        rows = [self.rows(number, 1) for number in numbers.ravel().tolist()]
        return np.concatenate(rows).reshape(numbers.shape + self.shape)


def _write_npz(path: str, leaves: list[Leaf], *, overwrite: bool) -> None:
    """As `numpy.savez` does, which needs each array whole."""
    for leaf in leaves:
        if (kind := leaf.spec._kind).holds_nests:
            raise ValueError(
                f"{locate(leaf.path)}: an .npz file holds arrays, and the values of "
                f"{kind.summary()} are none; use --json"
            )
        if len(leaf.name.encode()) > _LONGEST_NAME:
            raise ValueError(f"{brief(leaf.name)} is too long a name for an .npz file")
    done, total = 0, sum(leaf.nbytes for leaf in leaves)
    with (
        terminal.progress("writing") as show,
        open_atomically(path, overwrite=overwrite) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        for leaf in leaves:
            dtype = leaf.spec._kind.numpy_dtype
            if dtype.kind == "U":  # as wide as the longest string
                dtype = np.result_type(*(piece.dtype for piece in leaf.pieces()))
            header = {"descr": npy.dtype_to_descr(dtype), "shape": leaf.outer + leaf.shape}
            with archive.open(f"{leaf.name}.npy", "w", force_zip64=True) as stream:
                npy.write_array_header_1_0(stream, header | {"fortran_order": False})
                for piece in leaf.pieces():
                    stream.write(piece.astype(dtype, copy=False).tobytes())
                    show(done := done + piece.nbytes, total)
