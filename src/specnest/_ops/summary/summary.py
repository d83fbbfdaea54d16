"""The object that `summarize` gives."""

import math
import numbers
import sys
from collections.abc import Hashable, Mapping
from typing import Any, NoReturn

import numpy as np

from specnest._backends import backend_named
from specnest._base.atomic import FilePath
from specnest._base.bounds import Array, Packed, pack
from specnest._base.errors import brief
from specnest._base.tracing import compiling, precomputed, skip_autograph
from specnest._ops.summary import stats_files, stored
from specnest._ops.summary.bounds import observed_specs
from specnest._ops.summary.contents import (
    Contents,
    Gaps,
    add,
    quantile_on_host,
    require_figures,
    require_single,
)
from specnest._ops.summary.moments import (
    Layout,
    Moments,
    backend_of_figure,
    count_as,
    figure,
    layouts_of,
    on_host,
    shaped,
)
from specnest._ops.summary.standardize import rescale
from specnest._plan.frozen import freeze, plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.parts import part_of
from specnest._plan.plan import Plan, build, cached, each_leaf
from specnest._plan.walker import NestT

_Structure = tuple[Plan, tuple[Gaps, ...] | None]  # all of a summary that is no array


def _figure(name: str, doc: str) -> property:
    @skip_autograph
    def get(summary: "Summary") -> Any:
        contents = contents_of(summary)
        require_figures(contents, name)
        pairs = zip(cached(contents.plan, layouts_of), contents.moments, strict=True)
        leaves = [
            None if x is None or layout is None else figure(name, layout, x) for layout, x in pairs
        ]
        return build(contents.plan, leaves)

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
        >>> both["x"].maximum
        array(7.)
    """

    __slots__ = ("_contents",)
    _contents: Contents

    count = _figure("count", "How many values were finite.")
    mean = _figure("mean", "Of the finite values.")
    std = _figure("std", "Of the finite values: ddof=0.")
    minimum = _figure("minimum", "The least finite value.")
    maximum = _figure("maximum", "The greatest finite value.")
    nonfinite = _figure("nonfinite", "How many NaN or infinite.")
    below = _figure("below", "How many were below the minimum.")
    above = _figure("above", "How many were above the maximum.")

    def __init__(self) -> None:
        raise TypeError("a Summary is made by summarize(value, spec) or by Summary.from_arrays")

    @skip_autograph
    def __add__(self, other: "Summary") -> "Summary":
        if not isinstance(other, Summary):
            return NotImplemented
        return make_summary(add(contents_of(self), contents_of(other)))

    def __radd__(self, zero: int) -> "Summary":
        """For the built-in `sum`, which starts from 0."""
        return self if type(zero) is int and zero == 0 else NotImplemented

    @skip_autograph
    def __getitem__(self, key: Hashable) -> "Summary":
        """The summary of that part of the nest."""
        plan, moments, sketches, gaps = contents_of(self)
        part, leaves = part_of(plan, key)
        return make_summary(
            Contents(part, moments[leaves], sketches and sketches[leaves], gaps and gaps[leaves])
        )

    __iter__ = None  # or Python would iterate by indexing

    @skip_autograph
    def quantile(self, q: float) -> Any:
        """For each element, a value seen that has a share `q` of the values at or below it.

        It needs `quantiles=True`. The share is right to 0.003 at 0.01 and 0.99.

        Example:
            >>> values = np.float32([3, 1, 2, 1e30, 4])
            >>> sn.summarize(values, sn.Spec((), "float32"), quantiles=True).quantile(0.5)
            array(3.)
        """
        q, contents = _share(q, "q"), contents_of(self)
        _require_quantiles(contents)

        def of_leaf(kind: LeafKind, layout: Layout, moments: Moments | None, at: int) -> Any:
            if moments is None:
                return None
            xp, host = backend_of_figure(moments.floats), backend_named("numpy")
            found = quantile_on_host(contents, at, q)
            found = np.where(count_as(host, on_host(moments, layout), "int64") > 0, found, np.nan)
            found = shaped(host, found, layout).astype(xp.dtype(moments.floats))
            return xp.from_host(found, xp.device_of(moments.floats))

        plan, positions = contents.plan, range(len(contents.moments))
        layouts = cached(plan, layouts_of)
        return build(plan, each_leaf(plan, of_leaf, layouts, contents.moments, positions))

    @skip_autograph
    def standardize(self, value: NestT, *, clip: float | None = None) -> NestT:
        """Float leaves moved to mean 0 and deviation 1. A deviation below 1e-4 counts as 1.

        Args:
            value: Data of any backend, with any outer dims.
            clip: Hold the results to `[-clip, clip]`.

        Example:
            >>> summary = sn.summarize(np.float32([[1, 10], [5, 10]]), sn.Spec((2,), "float32"))
            >>> summary.standardize(np.float32([1, 10]))
            array([-1.,  0.], dtype=float32)
            >>> summary.standardize(np.float32([99, 10]), clip=5)
            array([5., 0.], dtype=float32)
        """
        contents = contents_of(self)
        scaled: NestT = rescale(value, contents, False, checked_clip(clip, contents.plan))
        return scaled

    @skip_autograph
    def unstandardize(self, value: NestT) -> NestT:
        """The inverse of `standardize`.

        Example:
            >>> summary = sn.summarize(np.float32([1, 5]), sn.Spec((), "float32"))
            >>> summary.unstandardize(np.float32([0, 1]))
            array([3., 5.], dtype=float32)
        """
        unscaled: NestT = rescale(value, contents_of(self), True, None)
        return unscaled

    @skip_autograph
    def to_spec(self, *, margin: float = 0.0, quantiles: tuple[float, float] | None = None) -> Any:
        """The spec with each element's observed range as its bounds.

        Args:
            margin: The share of the range to add on each side, as far as the dtype allows.
            quantiles: The two quantiles that end the range, in place of the extremes.

        Example:
            >>> summary = sn.summarize(np.int32([[10, 0], [20, 0]]), sn.Spec((2,), "int32"))
            >>> summary.to_spec(margin=0.1)
            Spec((2,), 'int32', minimum=[9, 0], maximum=[21, 0])
            >>> summary = sn.summarize(np.arange(1, 101), sn.Spec((), "int64"), quantiles=True)
            >>> summary.to_spec(quantiles=(0.1, 0.9))
            Spec((), 'int64', minimum=10, maximum=90)
        """
        if not 0 <= (margin := _number(margin, "margin")) < math.inf:
            raise ValueError(f"margin must be finite and not negative, got {brief(margin)}")
        contents = self._contents
        if quantiles is None:
            require_single(contents, "to_spec")
            require_figures(contents, "minimum", "maximum")
            low, high = 0.0, 1.0
        else:
            if not isinstance(quantiles, tuple | list) or len(quantiles) != 2:
                raise TypeError(f"quantiles must be a pair of numbers, got {brief(quantiles)}")
            low, high = (_share(q, "quantiles") for q in quantiles)
            if low >= high:
                raise ValueError(f"quantiles must have the lower first, got {brief(quantiles)}")
            _require_quantiles(contents)
        return build(contents.plan, observed_specs(contents, (low, high), margin))

    @skip_autograph
    def to_arrays(self) -> dict[str, Array]:
        """A flat dict of NumPy arrays for any checkpoint, which every later release will read.

        Example:
            >>> spec = {"x": sn.Spec((), "float32")}
            >>> sn.summarize({"x": np.float32([1, 5])}, spec).to_arrays()["x:mean"]
            array(3.)
        """
        return stored.write(self._contents)

    @classmethod
    @skip_autograph
    def from_arrays(cls, arrays: Mapping[str, Any], spec: object) -> "Summary":
        """The summary that `to_arrays` was called on, held in NumPy arrays.

        Example:
            >>> spec = sn.Spec((), "float32")
            >>> np.savez("stats.npz", **sn.summarize(np.float32([1, 5]), spec).to_arrays())
            >>> sn.Summary.from_arrays(np.load("stats.npz"), spec).std
            array(2.)
        """
        return make_summary(stored.read(arrays, plan_of(spec)))

    @skip_autograph
    def save(self, path: FilePath, *, format: stats_files.Format) -> None:
        """Write LeRobot's `stats.json` or openpi's `norm_stats.json`, atomically.

        Args:
            path: The file.
            format: `"lerobot"` or `"openpi"`.

        Example:
            >>> spec = {"action": sn.Spec((1,), "float32")}
            >>> summary = sn.summarize({"action": np.float32([[1], [5]])}, spec)
            >>> summary.save("stats.json", format="lerobot")
            >>> sn.Summary.load("stats.json", spec).maximum
            {'action': array([5.])}
        """
        require_single(self._contents, "save")
        stats_files.save(self._contents, path, format)

    @classmethod
    @skip_autograph
    def load(cls, path: FilePath, spec: object) -> "Summary":
        """Read LeRobot's `stats.json` or openpi's `norm_stats.json`, for the leaves of a spec.

        A figure that the file lacks is an error when it is asked for.

        Example:
            >>> with open("norm_stats.json", "w") as file:
            ...     _ = file.write('{"norm_stats": {"state": {"mean": [3, 0], "std": [2, 0]}}}')
            >>> sn.Summary.load("norm_stats.json", {"state": sn.Spec((1,), "float32")}).std
            {'state': array([2.])}
        """
        return make_summary(stats_files.load(path, plan_of(spec)))

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a Summary is immutable")

    __delattr__ = __setattr__

    def __repr__(self) -> str:
        leaves = sum(found is not None for found in self._contents.moments)
        quantiles = ", with quantiles" if self._contents.has_all_quantiles else ""
        return f"<Summary of {leaves:,} {'leaf' if leaves == 1 else 'leaves'}{quantiles}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Summary.from_arrays, (self.to_arrays(), freeze(self._contents.plan))

    def __copy__(self, memo: object = None) -> "Summary":
        return self

    __deepcopy__ = __copy__

    # What TensorFlow needs to pass a summary in and out of compiled code.

    def __tf_flatten__(self) -> tuple[_Structure, tuple[Any, ...]]:
        return _flatten(self)[::-1]

    @classmethod
    def __tf_unflatten__(cls, structure: _Structure, arrays: tuple[Any, ...]) -> "Summary":
        return _unflatten(structure, arrays)


# Pickles name the public module, so that they outlive our layout.
Summary.__module__ = "specnest"


def make_summary(contents: Contents) -> Summary:
    if not compiling() and not _jax_claims:
        _register_with_jax()
    summary = object.__new__(Summary)
    object.__setattr__(summary, "_contents", contents)
    return summary


# Arguments


def _number(given: object, name: str) -> float:
    if isinstance(given, bool) or not isinstance(given, int | float | numbers.Real):
        raise TypeError(f"{name} must be a number, got {brief(given)}")
    return float(given)


def _share(given: object, name: str) -> float:
    if not 0 <= (share := _number(given, name)) <= 1:
        raise ValueError(f"{name} must be between 0 and 1, got {brief(share)}")
    return share


def checked_clip(clip: object, plan: Plan) -> float | None:
    if clip is None:
        return None
    if not (limit := _number(clip, "clip")) > 0:
        raise ValueError(f"clip must be positive, got {brief(clip)}")
    for kind in plan.kinds:
        if kind.is_scalable:
            return limit
    raise ValueError("clip would have no effect: only float leaves are scaled, and there is none")


def _require_quantiles(contents: Contents) -> None:
    require_single(contents, "a quantile")
    if contents.sketches is None:
        raise ValueError("this summary has no quantiles: pass quantiles=True to summarize")


# Under Dynamo, which misreads NumPy code


def contents_of(summary: Summary) -> Contents:
    """In a graph, with tensors in place of NumPy's figures."""
    contents = summary._contents
    if not compiling():
        return contents
    torch, xp = sys.modules["torch"], backend_named("torch")
    from specnest._backends.torch.versions import is_exporting

    def as_tensor(x: Any, leaf: int, field: int) -> Any:
        if not isinstance(x, np.ndarray):
            return x
        if is_exporting():  # which would keep a fake tensor for a NumPy array
            return xp.constant(_packed(summary, leaf, field), torch.device("cpu"))
        return torch.as_tensor(x)

    moments = [
        None if found is None else Moments(*[as_tensor(x, leaf, i) for i, x in enumerate(found)])
        for leaf, found in enumerate(contents.moments)
    ]
    return Contents(contents.plan, moments, contents.sketches, contents.gaps)


@precomputed
def _packed(summary: Summary, leaf: int, field: int) -> Packed:
    moments: Any = summary._contents.moments[leaf]
    array = moments[field]
    return pack(array, array.dtype.name)


# As a pytree. Orbax stores these keys and arrays, so they are a stored format too.

_jax_claims: dict[type, object] = {}


def _register_with_jax() -> None:
    if (trees := sys.modules.get("jax.tree_util")) is None:
        return

    def flatten_with_keys(summary: Summary) -> tuple[list[tuple[Any, Any]], _Structure]:
        children, structure = _flatten(summary)
        paths = [stored.stored_path(path) for path in structure[0].paths]
        names = [f"{path}:{part}" for part in ("moments", "quantiles") for path in paths]
        return list(zip(map(trees.DictKey, names), children, strict=False)), structure

    claim = object()  # of all calls, in any thread, only the first finds its own
    if _jax_claims.setdefault(Summary, claim) is claim:
        trees.register_pytree_with_keys(Summary, flatten_with_keys, _unflatten, _flatten)


def _flatten(summary: Summary) -> tuple[tuple[Any, ...], _Structure]:
    plan, moments, sketches, gaps = summary._contents
    return (*moments, *(sketches or ())), (plan, gaps)


def _unflatten(structure: _Structure, children: Any) -> Summary:
    plan, gaps = structure
    leaves = len(plan.paths)
    return make_summary(Contents(plan, children[:leaves], children[leaves:] or None, gaps))
