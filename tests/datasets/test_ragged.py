"""Arrow's lists, in which each row has sizes of its own, and other odd columns."""

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec, datasets
from specnest._arrays.lazy import base
from specnest._io.place import Place
from specnest.datasets._formats.parquet import open_parquet
from support.data_sets import places


def written(columns, **options):
    table = support.need("pyarrow").table(columns)
    support.need("pyarrow.parquet").write_table(table, "t.parquet", **options)
    return table


def lists(*lengths):
    return [[1.0] * length for length in lengths]


@pytest.mark.parametrize(
    ("a", "b", "bad"),
    [
        ((1, 3, 3, 2), (1, 3, 3, 2), []),
        ((1, 4, 2, 4), (1, 4, 2, 4), [("a", 1, 2)]),
        ((2, 2, 2, 2), (2, 2, 3, 2), [("b", 2, 1)]),
    ],
)
def test_named_dims_hold_in_each_row(a, b, bad):
    table = written({"a": lists(*a), "b": lists(*b)})
    spec = dict.fromkeys("ab", Spec((sn.Dim("T", maximum=3),), "float64"))
    found = datasets.check("t.parquet", spec).violations
    assert [(*v.path, *v.index, v.count) for v in found if v.kind == "named_dim"] == bad
    assert len(found) == len(bad)
    assert sn.conforms(table, spec) == (not bad)


@pytest.mark.parametrize("empty", [1, 70])
def test_an_empty_row_fits_any_dims_inside_it(empty):
    table, spec = written({"a": [[]] * empty + [[[1.0, 2]]]}), {"a": Spec((None, 2), "float64")}
    assert datasets.check("t.parquet", spec).ok
    assert not datasets.check("t.parquet", {"a": Spec((None, 3), "float64")}).ok
    assert datasets.summarize("t.parquet", spec).mean["a"].ravel().tolist() == [1, 2]
    assert sn.summarize(table, spec).mean["a"].ravel().tolist() == [1, 2]
    assert sn.conforms(table, spec)
    if empty == 1:
        assert datasets.infer("t.parquet") == sn.infer([table], outer_rank=1) == spec


def test_a_column_of_tensors():
    values = np.zeros((4, 2, 3))
    values[2, 1, 0] = 5
    tensors = support.need("pyarrow").FixedShapeTensorArray.from_numpy_ndarray(values)
    written({"a": tensors})
    report = datasets.check("t.parquet", {"a": Spec((2, 3), "float64", 0, 1)})
    assert places(report) == [(None, ("a",), "bounds", (2, 1, 0))]


def test_short_first_rows_do_not_make_pieces_large(monkeypatch):
    monkeypatch.setattr(base, "PIECE_BYTES", 4000)
    written({"a": lists(*[1] * 100, *[100] * 100)}, row_group_size=100)
    with open_parquet(Place.of("t.parquet")) as columns:
        assert max(piece.values.nbytes for piece in columns["a",].read(0)) <= 4000


def test_names_that_look_like_paths():
    written({"a/b": [1], "a.b": [True], "a": [{"b": 5.0}]})
    assert datasets.check("t.parquet", datasets.infer("t.parquet")).ok
