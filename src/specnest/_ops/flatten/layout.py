"""A network's view of a nest."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NoReturn

import numpy as np

from specnest._arrays.mask import masks_by_leaf, parts_of
from specnest._base.errors import Path, brief, locate
from specnest._base.tracing import skip_autograph
from specnest._nest.containers import LEAF, MAPPING
from specnest._nest.tree import Node, paths_of
from specnest._ops.arguments import parse_sizes
from specnest._ops.flatten import fast_paths
from specnest._ops.flatten.decode import decode
from specnest._ops.flatten.encode import encode
from specnest._ops.flatten.plan import Options, make_plan, parse_vector_dtype
from specnest._plan.entry import takes_data
from specnest._plan.frozen import freeze, plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build, cached, each_leaf


class FlatLayout:
    """Where each leaf of a nest lies in a vector of floats, as a network takes or gives it.

    It is immutable and hashable, so it can be a static argument for jit.

    Args:
        spec: A nest of specs of numbers. A complex element takes two places.
        one_hot: Which integer leaves are one-hot: `True` for all, or a nest of bools that may
            leave out any part. Each element takes as many places as it has values.
        normalize: Map each bounded element that is not one-hot onto [-1, 1]. An integer without
            bounds has its dtype's.
        order: Of the keys of mappings: `"sorted"`, or as `"given"` in the spec.
        dtype: The float dtype of the vectors.
        sizes: The size of each named dim.

    Attributes:
        size: The number of places.

    Example:
        >>> spec = {"gear": sn.Spec((), "int64", 1, 3), "pixels": sn.Spec((2,), "uint8")}
        >>> layout = sn.FlatLayout(spec, one_hot={"gear": True}, normalize=True)
        >>> layout.size
        5
        >>> layout.flatten({"gear": 2, "pixels": np.uint8([0, 255])})
        array([ 0.,  1.,  0., -1.,  1.], dtype=float32)
    """

    __slots__ = ("_options", "_plan", "size")

    _plan: Plan
    _options: Options
    size: int

    @skip_autograph
    def __init__(
        self,
        spec: object,
        *,
        one_hot: object = False,
        normalize: bool = False,
        order: Literal["sorted", "given"] = "sorted",
        dtype: object = "float32",
        sizes: Mapping[Any, int] | None = None,
    ) -> None:
        if not isinstance(order, str) or order not in ("sorted", "given"):
            raise ValueError(f"order must be 'sorted' or 'given', got {brief(order)}")
        if not isinstance(normalize, bool):
            raise TypeError(f"normalize must be a bool, got {brief(normalize)}")
        plan = plan_of(spec)
        options = (
            parse_vector_dtype(dtype),
            tuple(each_leaf(plan, _is_one_hot, _flags_by_leaf(plan.tree, one_hot, ()))),
            normalize,
            None if order == "sorted" else _given_order(plan),
            parse_sizes(sizes),
        )
        object.__setattr__(self, "_plan", plan)
        object.__setattr__(self, "_options", options)
        object.__setattr__(self, "size", cached(plan, make_plan, *options).size)

    @property
    def slices(self) -> Any:
        """A nest of slices: where each leaf lies along the last dim.

        Example:
            >>> spec = {"b": sn.Spec((2, 3), "float32"), "a": sn.Spec((), "bool")}
            >>> sn.FlatLayout(spec, order="given").slices
            {'b': slice(0, 6, None), 'a': slice(6, 7, None)}
        """
        spans = cached(self._plan, make_plan, *self._options).spans
        return build(self._plan, [slice(begin, end) for begin, end in spans])

    @takes_data("self", "value")
    def flatten(self, value: object) -> Any:
        """A nest with any outer dims as one array of shape `outer + (size,)`.

        Raises:
            ValueError: A number does not fit `dtype`, or a one-hot leaf has no place for it.

        Example:
            >>> layout = sn.FlatLayout(sn.Spec((2,), "int32", 0, [1, 2]), one_hot=True)
            >>> layout.flatten(np.int32([[0, 2], [1, 0]]))
            array([[1., 0., 0., 0., 1.],
                   [0., 1., 1., 0., 0.]], dtype=float32)
        """
        vector = fast_paths.encode(value, self._plan, self._options)
        return encode(value, self._plan, self._options) if vector is None else vector

    @takes_data("self", "vector")
    def unflatten(self, vector: object, *, mask: object = None) -> Any:
        """The inverse of `flatten`, in the spec's containers and dtypes.

        An integer is the nearest one, or the arg-max if it is one-hot.

        Args:
            vector: An array of shape `outer + (size,)`.
            mask: The values that one-hot leaves may take, as in `sample_spec_nest`.

        Example:
            >>> layout = sn.FlatLayout({"move": sn.Spec((), "int32", 0, 2)}, one_hot=True)
            >>> layout.unflatten(np.float32([0.3, 0.6, 0.1]), mask={"move": [True, False, True]})
            {'move': array(0, dtype=int32)}
        """
        masks = None if mask is None else masks_by_leaf(self._plan.tree, mask)
        value = fast_paths.decode(vector, self._plan, self._options, masks)
        return decode(vector, self._plan, self._options, masks) if value is None else value

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a FlatLayout is immutable")

    __delattr__ = __setattr__

    def _identity(self) -> tuple[object, ...]:
        return self._plan, *self._options[:-1], frozenset(self._options[-1] or ())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FlatLayout) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        arguments = self.__getstate__()
        spec = build(self._plan, plan_of(arguments.pop("spec")).specs)
        return f"FlatLayout({spec!r}, {', '.join(f'{k}={v!r}' for k, v in arguments.items())})"

    def __getstate__(self) -> dict[str, Any]:
        """The constructor's arguments, which every later release will still take."""
        dtype, flags, normalize, order, sizes = self._options
        assert isinstance(flags, tuple)
        return {
            "spec": freeze(self._plan),
            "one_hot": any(flags) and build(self._plan, flags),
            "normalize": normalize,
            "order": "sorted" if order is None else "given",
            "dtype": dtype,
            "sizes": dict(sizes) if sizes else None,
        }

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        FlatLayout.__init__(self, **arguments)


FlatLayout.__module__ = "specnest"

# What `one_hot` says of a leaf: nothing, that it is if it can be, or that it must be.
_NO, _IF_INTEGER, _YES = range(3)


def _flags_by_leaf(node: Node, flags: object, path: Path) -> list[int]:
    if flags is None or isinstance(flags, bool | np.bool_):
        is_named = node.form.kind == LEAF and bool(path)
        return [(_YES if is_named else _IF_INTEGER) if flags else _NO] * len(paths_of(node))
    if node.form.kind == LEAF:
        raise TypeError(f"{locate(path)}: one_hot must be a bool here, got {brief(flags)}")
    parts = parts_of(node, flags, path, "one_hot")
    found = []
    for key, child, part in zip(node.keys, node.children, parts, strict=True):
        found += _flags_by_leaf(child, part, (*path, key))
    return found


def _is_one_hot(kind: LeafKind, flag: int) -> bool:
    form = kind.flat_form()
    if flag == _YES and not form.can_be_one_hot and not form.groups:
        raise TypeError(f"only an integer leaf can be one-hot, but this one is {kind.dtype}")
    return flag != _NO and form.can_be_one_hot


def _given_order(plan: Plan) -> tuple[int, ...]:
    return tuple(_positions(plan.tree, iter(range(len(plan.kinds)))))


def _positions(node: Node, counter: Iterator[int]) -> list[int]:
    """The positions of the leaves below a node, with mappings in their own order."""
    if node.form.kind == LEAF:
        return [next(counter)]
    below = {key: _positions(c, counter) for key, c in zip(node.keys, node.children, strict=True)}
    keys = node.form.keys if node.form.kind == MAPPING else node.keys
    return [position for key in keys for position in below[key]]
