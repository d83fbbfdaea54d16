"""Arrow's lists, in which each row has sizes of its own, and other odd columns."""

import cProfile
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specnest as sn
import support
from specnest import Spec, datasets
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
    assert datasets.infer("t.parquet") == sn.infer([table], outer_rank=1) == spec


def test_a_column_of_tensors():
    values = np.zeros((4, 2, 3))
    values[2, 1, 0] = 5
    tensors = support.need("pyarrow").FixedShapeTensorArray.from_numpy_ndarray(values)
    written({"a": tensors})
    report = datasets.check("t.parquet", {"a": Spec((2, 3), "float64", 0, 1)})
    assert places(report) == [(None, ("a",), "bounds", (2, 1, 0))]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("has_null", [False, True])
def test_tensors_that_are_stored_permuted(order, has_null):
    pa, stored = support.need("pyarrow"), np.random.default_rng(0).random((5, 2, 3, 4))
    kind = pa.fixed_shape_tensor(pa.float64(), (2, 3, 4), permutation=order)
    rows = stored.reshape(5, -1).tolist() + [None] * has_null
    tensors = pa.ExtensionArray.from_storage(kind, pa.array(rows, kind.storage_type))
    values = stored.transpose(0, *np.add(order, 1))  # as Arrow's format defines it
    table, spec = written({"a": tensors}), {"a": Spec(values.shape[1:], "float64", 0, 0.99)}
    first = np.argwhere(values > 0.99)[0].tolist()
    assert places(datasets.check("t.parquet", spec))[0] == (None, ("a",), "bounds", tuple(first))
    np.testing.assert_allclose(sn.summarize(table[:5], spec).mean["a"], values.mean(axis=0))
    if order in [(0, 1, 2), (0, 2, 1), (1, 0, 2), (2, 1, 0)]:
        np.testing.assert_array_equal(tensors[:5].to_numpy_ndarray(), values)


@pytest.mark.parametrize("item", [[1.0] * 10_000, bytes(80_000)], ids=["lists", "bytes"])
def test_short_first_rows_do_not_make_pieces_large(item):
    pa, held = support.need("pyarrow"), []
    written({"a": [item[:1]] * 200 + [item] * 200}, row_group_size=200, use_dictionary=False)
    spec, before = datasets.infer("t.parquet"), pa.total_allocated_bytes()
    datasets.check("t.parquet", spec, progress=lambda *_: held.append(pa.total_allocated_bytes()))
    assert len(held) > 8 and max(held) - before < 40_000_000


NUMBERS = st.integers(0, 11) | st.integers(0, 9)
ROWS = st.lists(st.none() | st.lists(st.lists(NUMBERS, max_size=3), max_size=3), min_size=1)


@settings(max_examples=150)
@given(
    rows=ROWS,
    inner=st.sampled_from([(None, None), (None, 2), (2, None), (1, 1)]),
    skipped=st.integers(0, 9),
)
def test_lists_in_bulk_have_the_faults_of_each_row(rows, inner, skipped):
    expected = {}
    for number, row in enumerate(rows):
        lengths = {len(item) for item in row or ()}
        sizes = zip(inner, (len(row or ()), *lengths), strict=False)
        if row is None or len(lengths) > 1 or any(a not in (None, b) for a, b in sizes):
            expected.setdefault("null" if row is None else "shape", []).append((number,))
        elif row:
            for place in np.argwhere(np.array(row) > 9).tolist():
                expected.setdefault("bounds", []).append((number, *place))
    pa = support.need("pyarrow")
    column = pa.array([[[99]]] * skipped + rows, pa.list_(pa.large_list(pa.int64())))[skipped:]
    written({"a": column})
    spec = {"a": Spec(inner, "int64", 0, 9)}
    found = datasets.check("t.parquet", spec).violations
    assert {x.kind: (x.index, x.count) for x in found} == {
        kind: (indices[0], len(indices)) for kind, indices in expected.items()
    }
    if "shape" not in expected:
        assert sn.conforms({"a": column}, spec) == (not expected)


def test_lists_of_unequal_length_take_no_step_of_python_for_each_row():
    lengths = np.random.default_rng(0).integers(0, 9, 20_000)
    written({"a": lists(*lengths), "b": lists(*lengths)})
    spec = dict.fromkeys("ab", Spec(("T",), "float64", 0, 0.5))

    def work():
        (fault, _) = datasets.check("t.parquet", spec).violations
        assert f"({lengths.sum():,} of {lengths.sum():,} values" in fault.detail
        assert datasets.infer("t.parquet", bounds=True)["a"] == Spec((None,), "float64", 1, 1)
        assert datasets.summarize("t.parquet", spec).count["a"] == lengths.sum()

    work()  # so that imports are not counted
    with cProfile.Profile() as profile:
        work()
    assert max(entry.callcount for entry in profile.getstats()) < len(lengths) / 4


def test_names_that_look_like_paths():
    written({"a/b": [1], "a.b": [True], "a": [{"b": 5.0}]})
    assert datasets.check("t.parquet", datasets.infer("t.parquet")).ok
