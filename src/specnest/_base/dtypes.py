"""The supported dtypes. Inside the package a dtype is its name, which every tracer can follow."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from specnest._base.errors import brief
from specnest._base.tracing import precomputed

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
COMPLEX_PARTS = {"complex64": "float32", "complex128": "float64"}
ORDERED = ("bool", *INTEGERS, *FLOATS)
NAMES = (*ORDERED, *COMPLEX_PARTS, "string")


class _NumpyDtypes(dict[str, np.dtype[Any]]):
    """Gets bfloat16 on first use, since importing ml_dtypes can take most of a second."""

    def __missing__(self, name: str) -> np.dtype[Any]:
        if name != "bfloat16":
            raise KeyError(name)
        import ml_dtypes

        dtype = self[name] = np.dtype(ml_dtypes.bfloat16)
        _NAMES[dtype] = name
        return dtype

    def __contains__(self, name: object) -> bool:
        return name in NAMES

    def __iter__(self) -> Iterator[str]:
        return iter(NAMES)


NUMPY = _NumpyDtypes(
    {name: np.dtype(name.replace("string", "str")) for name in NAMES if name != "bfloat16"}
)
_NAMES = {dtype: name for name, dtype in NUMPY.items()}


class FloatFormat(NamedTuple):
    bits: int
    fraction_bits: int
    least_normal_exponent: int
    largest: float

    @property
    def least_step_exponent(self) -> int:
        return self.least_normal_exponent - self.fraction_bits


FORMATS = {
    "float16": FloatFormat(16, 10, -14, 65504.0),
    "bfloat16": FloatFormat(16, 7, -126, (2 - 2.0**-7) * 2.0**127),
    "float32": FloatFormat(32, 23, -126, (2 - 2.0**-23) * 2.0**127),
    "float64": FloatFormat(64, 52, -1022, sys.float_info.max),
}

# The least and greatest value of each ordered dtype.
LIMITS: dict[str, tuple[Any, Any]] = {
    "bool": (0, 1),
    **{name: (int(np.iinfo(name).min), int(np.iinfo(name).max)) for name in INTEGERS},
    **dict.fromkeys(FLOATS, (-np.inf, np.inf)),
}
FINITE_LIMITS = LIMITS | {name: (-form.largest, form.largest) for name, form in FORMATS.items()}


def name_of(dtype: np.dtype[Any]) -> str:
    """Our name for a NumPy dtype, supported or not."""
    return _NAMES.get(dtype) or ("string" if dtype.kind in "USOT" else dtype.name)


def is_masked(x: object) -> bool:
    """Whether it is of `numpy.ma`. We take it for no array, since nearly any use drops its mask."""
    return isinstance(x, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def holds_masked(data: object) -> bool:
    """The same for lists that NumPy has read as an array, and so are of bounded depth."""
    if not isinstance(data, list | tuple):
        return is_masked(data)
    others = set(map(type, data)) - {bool, int, float}
    return bool(others) and any(map(holds_masked, data))


@precomputed
def parse_dtype(dtype: Any) -> str:
    """The name of a supported dtype given in any framework's spelling."""
    spelling = dtype
    framework = type(dtype).__module__.partition(".")[0]
    if framework == "tensorflow":
        spelling = getattr(dtype, "name", dtype)
    elif framework == "torch" or isinstance(dtype, str):
        spelling = str(dtype).removeprefix("torch.")
    try:
        known = isinstance(spelling, str) and spelling in NUMPY
        name = spelling if known else name_of(np.dtype(spelling))
    except (TypeError, ValueError, SyntaxError):
        name = None
    if name not in NUMPY or dtype is None:  # NumPy would read None as float64
        raise TypeError(f"dtype {brief(dtype)} is not supported; use one of {', '.join(NUMPY)}")
    if name == "bfloat16":
        _mend_bfloat16()
    return str(name)


def _mend_bfloat16() -> None:
    """Undo what unpickling a spec's bounds has just done.

    NumPy writes a pickled dtype's flags into the one shared bfloat16. Where they are another
    version's, its hash changes, and JAX no longer knows it. We may not have seen it before that,
    so the right flags come from its sibling, which ml_dtypes makes alike.
    """
    import ml_dtypes

    shared: Any = np.dtype(ml_dtypes.bfloat16)
    if shared.flags != (flags := np.dtype(ml_dtypes.float8_e5m2).flags):
        shared.__setstate__((*shared.__reduce__()[2][:-1], flags))
