"""stack, unstack and where."""

from collections import OrderedDict

import numpy as np
import pytest
from hypothesis import assume, given

import specnest as sn
from specnest import Spec
from support import BACKENDS, assert_same, corpus, leaves, map_nest, to_backend

NEST = corpus.EVERY_DTYPE | {"scalar": Spec((), "float32")}


def test_stack_and_unstack(mode):
    batch = sn.sample_spec_nest(NEST, 0, (3, 2))
    rows = [map_nest(lambda x, i=i: x[i], batch) for i in range(3)]
    assert_same(mode.run(lambda value: sn.unstack(value, NEST), batch), rows)
    assert_same(mode.run(lambda items: sn.stack(items, NEST), rows), batch)


@given(corpus.nests(corpus.specs()), corpus.OUTER_DIMS)
def test_round_trip(nest, inner):
    assume(leaves(nest))
    batch = sn.sample_spec_nest(nest, 0, (3, *inner))
    assert_same(sn.stack(sn.unstack(batch, nest), nest), batch)


def test_scalars_strings_and_strided_leaves():
    nest = {"r": Spec((), "float32"), "n": Spec((), "uint8"), "s": Spec((), "string")}
    nest["x"] = Spec((2,), "int64")
    items = (OrderedDict(x=np.arange(4)[::2], s="a" * i, n=i, r=i / 2) for i in (1, 200))
    batch = sn.stack(items, nest)
    assert type(batch) is OrderedDict
    assert list(batch) == ["x", "s", "n", "r"]
    assert_same(
        batch,
        {
            "x": np.int64([[0, 2]] * 2),
            "s": np.array(["a", "a" * 200]),
            "n": np.uint8([1, 200]),
            "r": np.float32([0.5, 100]),
        },
    )


def test_no_items():
    assert_same(sn.stack([], Spec((3,), "int8")), np.zeros((0, 3), "int8"))
    assert sn.unstack(np.zeros((0, 3)), Spec((3,), "float64")) == []


@pytest.mark.parametrize(
    ("second", "error", "message"),
    [
        ({"a": np.int8([1, 2, 3])}, ValueError, r"^\[1\]\.a: has shape \(3,\), but item 0"),
        ({"a": np.int16([1, 2])}, ValueError, r"^\[1\]\.a: expected dtype int8, got int16"),
        ({"b": np.int8([1, 2])}, ValueError, r"^\[1\]\.a: missing"),
        ([np.int8([1, 2])], TypeError, r"^\[1\]: expected a mapping"),
    ],
)
def test_an_item_that_differs(backend, second, error, message):
    items = to_backend([{"a": np.int8([1, 2])}, second], backend)
    with pytest.raises(error, match=message):
        sn.stack(items, {"a": Spec((None,), "int8")})


def test_python_numbers_are_never_wrapped_or_truncated():
    with pytest.raises(ValueError, match=r"\[1\]: 300 is no value of int8"):
        sn.stack([1, 300], Spec((), "int8"))
    with pytest.raises(ValueError, match=r"\[1\]: 1\.5 is no value of int8"):
        sn.stack([1, 1.5], Spec((), "int8"))


def test_out(backend):
    batch = sn.sample_spec_nest(NEST, 0, 2, backend=backend)
    items, out = sn.unstack(batch, NEST), sn.zero_spec_nest(NEST, 2, backend=backend)
    if backend in ("jax", "tensorflow"):
        with pytest.raises(TypeError, match="out must hold NumPy or PyTorch arrays"):
            sn.stack(items, NEST, out=out)
        return
    with pytest.raises(ValueError, match=r"^uint8: in out, expected dtype uint8"):
        sn.stack(items, NEST, out=out | {"uint8": out["int8"]})
    assert_same(out, sn.zero_spec_nest(NEST, 2))
    assert sn.stack(items, NEST, out=out) is out
    assert_same(out, batch)


def test_out_never_cuts_a_string():
    with pytest.raises(ValueError, match="cut a string short"):
        sn.stack(["long"], Spec((), "string"), out=np.zeros(1, "U2"))


def test_unstack_needs_an_outer_dim():
    with pytest.raises(ValueError, match="needs a value with an outer dim"):
        sn.unstack(np.zeros(3), Spec((3,), "float64"))


def test_where_chooses_rows(mode):
    a, b = (sn.sample_spec_nest(NEST, seed, (3,)) for seed in (0, 1))
    condition = np.array([True, False, True])
    expected = {key: np.stack([a[key][0], b[key][1], a[key][2]]) for key in a}
    assert_same(mode.run(sn.where, condition, a, dict(reversed(b.items()))), expected)
    assert_same(mode.run(sn.where, np.array(False), a, b), b)


def test_where_with_strings(backend):
    flags, a, b = to_backend(
        [np.array([True, False]), *np.array([["a", "b"], ["c", "d"]])], backend
    )
    assert_same(sn.where(flags, {"s": a}, {"s": b}), {"s": np.array(["a", "d"])})


@pytest.mark.parametrize(
    ("condition", "b", "error", "message"),
    [
        (np.ones(2, bool), {"x": np.zeros((3, 2))}, ValueError, "^x: shape .* does not begin"),
        (np.ones(3, bool), {"x": np.zeros((3, 1))}, ValueError, "^x: a has shape"),
        (np.ones(3, bool), {"x": np.zeros((3, 2), "int8")}, TypeError, "^x: a holds float64"),
        (np.ones(3, bool), {"y": np.zeros((3, 2))}, ValueError, "^x: missing"),
        (np.ones(3), {"x": np.zeros((3, 2))}, TypeError, "condition must hold bools"),
    ],
)
def test_where_refuses(backend, condition, b, error, message):
    with pytest.raises(error, match=message):
        sn.where(*to_backend([condition, {"x": np.zeros((3, 2))}, b], backend))


@pytest.mark.parametrize("name", [name for name in BACKENDS if name in ("numpy", "torch")])
def test_out_may_hold_the_rows_themselves(name):
    nest = [Spec((), "int64")] * 2
    out = to_backend([np.arange(3), np.arange(3, 6)], name)
    sn.stack([row[::-1] for row in sn.unstack(out, nest)[::-1]], nest, out=out)
    assert_same(out, [np.int64([5, 4, 3]), np.int64([2, 1, 0])])


def test_python_scalars_beside_arrays(mode):
    got = mode.run(lambda x: sn.stack([1.0, x, 2], Spec((), "float32")), np.float32(7))
    assert_same(got, np.float32([1, 7, 2]))


def test_a_string_keeps_a_nul_at_its_end():
    assert sn.stack(["a\0", "a"], sn.TextSpec(alphabet="a\0")).tolist() == ["a\0", "a"]
