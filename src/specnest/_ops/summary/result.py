"""The object that `summarize` gives."""

import functools
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from specnest._base.bounds import Array
from specnest._base.errors import brief
from specnest._base.tracing import skip_autograph
from specnest._ops.summary import combine, figures, stored
from specnest._ops.summary.moments import Moments
from specnest._ops.summary.ranges import observed_spec
from specnest._ops.summary.standardize import rescale
from specnest._ops.summary.stored import AllMoments, AllSketches
from specnest._ops.summary.tracers import register_with_jax, usable_moments
from specnest._plan.batch import NestT
from specnest._plan.frozen import freeze, plan_of
from specnest._plan.plan import Plan, build, each_leaf


def _figure(read: Callable[[Moments], Any], doc: str) -> property:
    @skip_autograph
    def get(summary: "Summary") -> Any:
        leaves = [None if found is None else read(found) for found in summary._moments]
        return build(summary._plan, leaves)

    return property(get, doc=doc)


class Summary:
    """The statistics of each element of a nest. Immutable. `summarize` makes one; `+` merges two.

    Each figure is a nest like the spec, with an array of the leaf's known dims, or `None` for a
    leaf without numbers. An element that has had no finite value has NaN for its floats.

    Example:
        >>> spec = {"x": sn.Spec((), "float32", 0, 5)}
        >>> first = sn.summarize({"x": np.float32([1, np.nan])}, spec)
        >>> both = first + sn.summarize({"x": np.float32([7])}, spec)
        >>> both.mean, both.nonfinite, both.above
        ({'x': array(4.)}, {'x': array(1)}, {'x': array(1)})
    """

    __slots__ = ("_held_moments", "_plan", "_sketches")

    _plan: Plan
    _held_moments: AllMoments
    _sketches: AllSketches

    count = _figure(lambda m: figures.whole_number(m.count), "How many values were finite.")
    mean = _figure(lambda m: figures.unless_empty(m, m.mean.value), "Of the finite values.")
    std = _figure(lambda m: figures.unless_empty(m, m.std.value), "Of the finite values: ddof=0.")
    minimum = _figure(lambda m: figures.unless_empty(m, m.minimum), "The least finite value.")
    maximum = _figure(lambda m: figures.unless_empty(m, m.maximum), "The greatest finite value.")
    nonfinite = _figure(lambda m: figures.whole_number(m.nonfinite), "How many NaN or infinite.")
    below = _figure(lambda m: figures.whole_number(m.below), "How many were below the minimum.")
    above = _figure(lambda m: figures.whole_number(m.above), "How many were above the maximum.")

    def __init__(self) -> None:
        raise TypeError("a Summary is made by summarize(value, spec) or by Summary.from_arrays")

    @skip_autograph
    def __add__(self, other: "Summary") -> "Summary":
        if not isinstance(other, Summary):
            return NotImplemented
        return make_summary(self._plan, *combine.merge(self._parts(), other._parts()))

    def __radd__(self, zero: int) -> "Summary":
        """For the built-in `sum`, which starts from 0."""
        return self if type(zero) is int and zero == 0 else NotImplemented

    @skip_autograph
    def quantile(self, q: float) -> Any:
        """For each element, a value seen that has a share `q` of the values at or below it.

        It needs `quantiles=True`. The share is right to 0.003 at 0.01 and 0.99.

        Example:
            >>> values = np.float32([3, 1, 2, 1e30, 4])
            >>> sn.summarize(values, sn.Spec((), "float32"), quantiles=True).quantile(0.5)
            array(3.)
        """
        if not 0 <= (q := _number(q, "q")) <= 1:
            raise ValueError(f"q must be between 0 and 1, got {brief(q)}")
        if self._sketches is None:
            raise ValueError("this summary has no quantiles: pass quantiles=True to summarize")
        of_leaf = functools.partial(figures.quantile, q)
        return build(self._plan, each_leaf(self._plan, of_leaf, self._moments, self._sketches))

    @skip_autograph
    def standardize(self, value: NestT) -> NestT:
        """Float leaves moved to mean 0 and deviation 1. A deviation below 1e-4 counts as 1.

        Example:
            >>> values = np.float32([[1, 10], [5, 10]])
            >>> sn.summarize(values, sn.Spec((2,), "float32")).standardize(values[0])
            array([-1.,  0.], dtype=float32)
        """
        return rescale(value, self._plan, self._moments, False)

    @skip_autograph
    def unstandardize(self, value: NestT) -> NestT:
        """The inverse of `standardize`.

        Example:
            >>> summary = sn.summarize(np.float32([1, 5]), sn.Spec((), "float32"))
            >>> summary.unstandardize(np.float32([0, 1]))
            array([3., 5.], dtype=float32)
        """
        return rescale(value, self._plan, self._moments, True)

    @skip_autograph
    def to_spec(self, *, margin: float = 0.0) -> Any:
        """The spec with each element's observed range as its bounds.

        Args:
            margin: The share of the range to add on each side, as far as the dtype allows.

        Example:
            >>> summary = sn.summarize(np.int32([[10, 0], [20, 0]]), sn.Spec((2,), "int32"))
            >>> summary.to_spec(margin=0.1)
            Spec((2,), 'int32', minimum=[9, 0], maximum=[21, 0])
        """
        if not 0 <= (margin := _number(margin, "margin")) < math.inf:
            raise ValueError(f"margin must be finite and not negative, got {brief(margin)}")
        of_leaf = functools.partial(observed_spec, margin)
        return build(self._plan, each_leaf(self._plan, of_leaf, self._plan.specs, self._moments))

    @skip_autograph
    def to_arrays(self) -> dict[str, Array]:
        """A flat dict of NumPy arrays for any checkpoint, which every later release will read.

        Example:
            >>> spec = {"x": sn.Spec((), "float32")}
            >>> sn.summarize({"x": np.float32([1, 5])}, spec).to_arrays()["x:mean"]
            array(3.)
        """
        return stored.write(*self._parts())

    @classmethod
    @skip_autograph
    def from_arrays(cls, arrays: Mapping[str, Any], spec: Any) -> "Summary":
        """The summary that `to_arrays` was called on, held in NumPy arrays.

        Example:
            >>> spec = sn.Spec((), "float32")
            >>> np.savez("stats.npz", **sn.summarize(np.float32([1, 5]), spec).to_arrays())
            >>> sn.Summary.from_arrays(np.load("stats.npz"), spec).std
            array(2.)
        """
        plan = plan_of(spec)
        return make_summary(plan, *stored.read(arrays, plan))

    @property
    def _moments(self) -> AllMoments:
        return usable_moments(self._held_moments)

    def _parts(self) -> combine.Parts:
        return self._plan, self._moments, self._sketches

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a Summary is immutable")

    __delattr__ = __setattr__

    def __repr__(self) -> str:
        leaves = sum(found is not None for found in self._moments)
        quantiles = "" if self._sketches is None else ", with quantiles"
        return f"<Summary of {leaves:,} {'leaf' if leaves == 1 else 'leaves'}{quantiles}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Summary.from_arrays, (self.to_arrays(), freeze(self._plan))

    def __copy__(self, memo: object = None) -> "Summary":
        return self

    __deepcopy__ = __copy__

    # What JAX and TensorFlow need to pass a summary in and out of compiled code.

    def __tf_flatten__(self) -> tuple[Plan, tuple[AllMoments, AllSketches]]:
        return self._plan, (self._moments, self._sketches)

    @classmethod
    def __tf_unflatten__(cls, plan: Plan, arrays: tuple[Any, Any]) -> "Summary":
        return make_summary(plan, *arrays)


# Pickles name the public module, so that they outlive our layout.
Summary.__module__ = "specnest"


def make_summary(plan: Plan, moments: AllMoments, sketches: AllSketches) -> Summary:
    register_with_jax(Summary)
    summary = object.__new__(Summary)
    object.__setattr__(summary, "_plan", plan)
    object.__setattr__(summary, "_held_moments", tuple(moments))
    object.__setattr__(summary, "_sketches", None if sketches is None else tuple(sketches))
    return summary


def _number(given: Any, name: str) -> float:
    if isinstance(given, bool) or not isinstance(given, numbers.Real):
        raise TypeError(f"{name} must be a number, got {brief(given)}")
    return float(given)
