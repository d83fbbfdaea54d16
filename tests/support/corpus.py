"""Specs that every engine must agree on, and a strategy that makes more."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

from specnest import Spec
from support import FLOATS, INTEGERS, NUMBERS

EVERY_DTYPE = {dtype: Spec((3,), dtype) for dtype in NUMBERS}

EDGES = {
    "top of int32": Spec((), "int32", 2**31 - 2, 2**31 - 1),
    "top of int8": Spec((), "int8", 126, 127),
    "negative": Spec((), "int32", -4, -2),
    "true": Spec((2,), "bool", minimum=[True, False]),
    "16 bits": Spec((3,), "int32", -512, 511),
    "64 bits in 32": Spec((3,), "int32", 0, 2**20),
    "half of int64": Spec((3,), "int64", 0, 2**63 - 1),
    "far int64": Spec((), "int64", 2**60 + 1, 2**60 + 5),
    "64 bits": Spec((3,), "int64", -(2**40), 2**40),
    "128 bits": Spec((3,), "uint64", 5, 2**63 + 77),
    "open element": Spec((2,), "int64", 0, [3, np.inf]),
    "by column": Spec((2, 2), "float32", [[0, 10], [0, 10]], [[1, 11], [1, 11]]),
    "by row": Spec((3, 4), "int32", [[0], [10], [20]], [[1], [12], [23]]),
    "long rows": Spec((2, 130), "uint8", [[0], [100]], [[3], [200]]),
    "large": Spec((3,), "float32", 1e38, 3e38),
    "wide": Spec((3,), "float32", -3e38, 3e38),
    "wide float64": Spec((3,), "float64", -1e308, 1e308),
    "tiny": Spec((5,), "float32", 0, 1e-32),
    "subnormal": Spec((5,), "float32", -1e-40, 1e-39),
    "subnormal float16": Spec((5,), "float16", -1e-5, 1e-4),
    "subnormal bfloat16": Spec((5,), "bfloat16", -1e-38, 2e-38),
    "subnormal float64": Spec((5,), "float64", -1e-310, 1e-305),
    "one-sided": Spec((2,), "float32", [0, -np.inf], [np.inf, -5]),
    "constant": Spec((2,), "float32", 0.1, 0.1),
    "empty": Spec((0, 3), "float32"),
}

_LARGEST = {name: float(ml_dtypes.finfo(getattr(ml_dtypes, name, name)).max) for name in FLOATS}


def _values(dtype):
    if dtype == "bool":
        return st.booleans()
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        return st.integers(int(info.min), int(info.max)) | st.integers(0, 9)
    largest = _LARGEST[dtype]
    return st.floats(-largest, largest) | st.floats(-1e-37, 1e-37) | st.floats(-9, 9)


@st.composite
def specs(draw, dtypes=("bool", *INTEGERS, *FLOATS), dims=(0, 1, 2, 3, 5, 131)):
    dtype = draw(st.sampled_from(dtypes))
    shape = tuple(draw(st.lists(st.sampled_from(dims), max_size=2)))
    varying = tuple(dim if dim < 9 and draw(st.booleans()) else 1 for dim in shape)
    pairs = [
        sorted([draw(_values(dtype)), draw(_values(dtype))])
        for _ in range(np.prod(varying, dtype=int))
    ]
    ends = [np.array([pair[side] for pair in pairs], object).reshape(varying) for side in (0, 1)]
    return Spec(shape, dtype, *(end if draw(st.integers(0, 4)) else None for end in ends))


def nests(leaves):
    containers = lambda inner: (  # noqa: E731
        st.dictionaries(st.text("abc", max_size=2) | st.integers(0, 2), inner, max_size=3)
        | st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
    )
    return st.recursive(leaves, containers, max_leaves=5)


SEEDS = st.integers(0, 2**64 - 1)
OUTER_DIMS = st.lists(st.integers(0, 5), max_size=2).map(tuple)
# Around zero, and around where each width's block index passes 32 bits.
STARTS = st.builds(
    lambda base, offset: max(0, base + offset),
    st.sampled_from([0, 2**32, 2**33, 2**34, 2**35, 2**36]),
    st.integers(-9, 9),
)
