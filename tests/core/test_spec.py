import copy
import pickle

import ml_dtypes
import numpy as np
import pytest

import specnest as sn
from specnest import SparseSpec, Spec
from support import NUMBERS


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ("f4", "float32"),
        (">f4", "float32"),
        (float, "float64"),
        (np.uint8, "uint8"),
        (np.longlong, "int64"),
        (ml_dtypes.bfloat16, "bfloat16"),
        (str, "str"),
        ("string", "str"),
    ],
)
def test_dtype_is_a_numpy_dtype(spelling, expected):
    assert Spec((), spelling).dtype.name == expected


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "datetime64[s]", "nonsense", None, 3])
def test_unsupported_dtype(dtype):
    with pytest.raises(TypeError, match="not supported"):
        Spec((), dtype)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (((-1,), "int8"), ValueError, "negative"),
        (((2**62, 4), "int8"), ValueError, "too large"),
        (((0, 2**63), "int8"), ValueError, "too large"),
        (((1,) * 33, "int8"), ValueError, "more than 32 dims"),
        (((1.5,), "int8"), TypeError, "whole number"),
        (((True,), "int8"), TypeError, "whole number"),
        (("T", "int8"), TypeError, "sequence of dims"),
        (((), "float32", np.nan), ValueError, "NaN"),
        (((2,), "int8", 0, [1, np.nan]), ValueError, "NaN"),
        (((2,), "int8", [0, 3], 2), ValueError, r"minimum 3 is above maximum 2 at \[1\]"),
        (((2, 2), "int8", [[0], [3]], [2, 5]), ValueError, "minimum 3 is above maximum 2$"),
        (((), "int8", 0, 128), ValueError, "128 is outside the range of int8"),
        (((), "uint8", np.int64(-1)), ValueError, "outside the range of uint8"),
        (((), "int64", 0, 2.0**63), ValueError, "outside the range of int64"),
        (((), "bool", 0, 2), ValueError, "outside the range of bool"),
        (((), "float16", 0, 1e5), ValueError, "outside the range of float16"),
        (((), "float64", 0, 10**400), ValueError, "outside the range of float64"),
        (((), "int8", np.inf), ValueError, "outside the range"),
        (((), "float32", None, -np.inf), ValueError, "outside the range"),
        (((2,), "int8", [0, 0, 0]), ValueError, "does not broadcast"),
        (((None,), "int8", [0, 1]), ValueError, "does not broadcast"),
        (((), "int8", "0"), TypeError, "minimum must be a number"),
        (((2,), "int8", [0, [1]]), TypeError, "minimum must be a number"),
        (((), "string", 0), ValueError, "no order"),
        (((), "complex64", None, 1), ValueError, "no order"),
        (((), "int8", 0, 1, 5), TypeError, "name must be a string"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        Spec(*arguments)


def test_bounds_are_exact_and_rounded_as_documented():
    assert Spec((2,), "int64", 0, [2**60 + 1, np.inf]).maximum.tolist() == [2**60 + 1, 2**63 - 1]
    assert Spec((), "uint64", 2**64 - 1).minimum == 2**64 - 1
    assert Spec((), "float32", 0.1).minimum == np.float32(0.1)
    assert Spec((), "float32", None, 3.4028235e38).maximum == np.finfo("float32").max
    assert Spec((), "int8", 0.2, 2.9) == Spec((), "int8", 1, 2)
    assert Spec((), "float32").minimum is None


def test_bounds_are_read_only_copies():
    given = np.array([3.0, np.inf])
    spec = Spec((2,), "int64", 0, given)
    assert given.tolist() == [3, np.inf]
    assert given.flags.writeable
    given[0] = 7
    assert spec.maximum[0] == 3
    with pytest.raises(ValueError, match="WRITEABLE"):
        spec.maximum.flags.writeable = True
    with pytest.raises(AttributeError, match="immutable"):
        spec.shape = (3,)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (Spec((2,), "int8", 0, 1, "a"), Spec([2], np.int8, [0, 0], [1], "b")),
        (Spec((), "uint8"), Spec((), "uint8", 0, 255)),
        (Spec((), "int32"), Spec((), "int32", -np.inf, np.inf)),
        (Spec((), "float32"), Spec((), "float32", -np.inf, np.inf)),
        (Spec((), "float32", 0.0), Spec((), "float32", -0.0)),
        (Spec((2, 2), "int8", [0, 1]), Spec((2, 2), "int8", np.int8([[0, 1], [0, 1]]))),
        (Spec((), "bool"), Spec((), "bool", False, True)),
    ],
)
def test_equal(a, b):
    assert a == b
    assert hash(a) == hash(b)


@pytest.mark.parametrize(
    "other",
    [
        Spec((2,), "int8", 0),
        Spec((3,), "int8"),
        Spec((2,), "int16"),
        SparseSpec((2,), "int8"),
        np.zeros(3),
        None,
    ],
)
def test_unequal(other):
    assert (Spec((2,), "int8") == other) is False
    assert (other != Spec((2,), "int8")) is True


@pytest.mark.parametrize(
    "spec",
    [Spec(("T", None), dtype, name="n") for dtype in [*NUMBERS, "string"]]
    + [Spec((2,), "bfloat16", -1, [1, 2]), SparseSpec((2, 3), "int8")],
)
def test_copies(spec):
    for twin in (pickle.loads(pickle.dumps(spec)), copy.deepcopy(spec), spec.replace()):
        assert twin == spec
        assert repr(twin) == repr(spec)
    assert b"specnest._" not in pickle.dumps(spec)


def test_outer_dims_share_the_bounds():
    nest = {"a": Spec((2,), "float32", 0, [1, 2], "a"), "s": SparseSpec((4,), "int8")}
    wider = sn.add_outer_dims(nest, (1000, "T"))
    assert wider["s"] == SparseSpec((1000, "T", 4), "int8")
    assert wider["a"].shape == (1000, "T", 2)
    assert wider["a"].maximum.shape == (2,)
    assert np.shares_memory(wider["a"].maximum, nest["a"].maximum)
    assert repr(sn.remove_outer_dims(wider, 2)) == repr(nest)


def test_removing_outer_dims_keeps_every_bound_or_refuses():
    same_rows = Spec((2, 2), "int8", [[0, 1], [0, 1]])
    assert sn.remove_outer_dims(same_rows, 1).minimum.tolist() == [0, 1]
    with pytest.raises(ValueError, match="a: its bounds vary"):
        sn.remove_outer_dims({"a": Spec((2,), "int8", [0, 1])}, 1)
    with pytest.raises(ValueError, match="a: cannot remove 2 dims"):
        sn.remove_outer_dims({"a": Spec((2,), "int8")}, 2)


def test_a_broadcast_bound_is_never_spread_out():
    huge = (10**6, 10**6)
    assert Spec(huge, "float32", np.broadcast_to(0.0, huge)) == Spec(huge, "float32", 0)
    ramp = np.arange(10**6)
    assert Spec(huge, "int32", -ramp[:, None], ramp).minimum.shape == (10**6, 1)
