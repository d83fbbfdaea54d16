"""A network's view of a nest."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NoReturn

import numpy as np

from specnest._base.dtypes import FORMATS, parse_dtype
from specnest._base.errors import Path, brief, locate
from specnest._base.tracing import skip_autograph
from specnest._nest.containers import LEAF, MAPPING, NAMED_TUPLE, RECORD, canonical_key
from specnest._nest.tree import Node, paths_of
from specnest._ops.arguments import parse_sizes, sizes_within
from specnest._ops.flatten import places
from specnest._ops.flatten.decode import decode, split
from specnest._ops.flatten.encode import encode
from specnest._ops.flatten.plan import Options, VectorPlan, expands, vector_plan
from specnest._ops.masks import parts_of
from specnest._plan.entry import takes_data
from specnest._plan.frozen import freeze, plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build, cached, each_leaf
from specnest._specs.spec import Spec


class FlatLayout:
    """Where each leaf of a nest lies in a vector of floats, as a network takes or gives it.

    It is immutable and hashable, so it can be a static argument for jit.

    Args:
        spec: A nest of specs of numbers. A complex element takes two places.
        one_hot: Which integer leaves are one-hot, as a nest of bools that may leave out any part.
            Each element takes as many places as it has values. `True` for a container means its
            integer leaves, but for those that span their dtype, as pixels do, or lack a bound.
        normalize: Map each element that has two bounds and is not one-hot onto [-1, 1]. An integer
            of 8 or 16 bits always has them. The limit of a 32- or 64-bit integer is no bound.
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
        options = Options(
            _read_dtype(dtype),
            _read_one_hot(plan, one_hot),
            normalize,
            None if order == "sorted" else _given_order(plan),
            parse_sizes(sizes),
        )
        object.__setattr__(self, "_plan", plan)
        object.__setattr__(self, "_options", options)
        object.__setattr__(self, "size", self._vector_plan().size)

    def _vector_plan(self) -> VectorPlan:
        return cached(self._plan, vector_plan, self._options)

    @property
    def slices(self) -> Any:
        """A nest of slices: where each leaf lies along the last dim.

        Example:
            >>> spec = {"b": sn.Spec((2, 3), "float32"), "a": sn.Spec((), "bool")}
            >>> sn.FlatLayout(spec, order="given").slices
            {'b': slice(0, 6, None), 'a': slice(6, 7, None)}
        """
        return build(self._plan, [slice(begin, end) for begin, end in self._vector_plan().spans])

    @property
    def flat_spec(self) -> Spec:
        """The vector's own spec, with a name and bounds for each place.

        Example:
            >>> joints = sn.Spec((2,), "float32", -3, 3, element_names=["wrist", "elbow"])
            >>> spec = {"gear": sn.Spec((), "int32", 1, 2), "joints": joints}
            >>> sn.FlatLayout(spec, one_hot=True).flat_spec.element_names
            ('gear=1', 'gear=2', 'joints.wrist', 'joints.elbow')
        """
        return cached(self._plan, places.flat_spec, self._options)

    @takes_data("self", "value")
    def flatten(self, value: object) -> Any:
        """A nest with any outer dims as one array of shape `outer + (size,)`.

        Raises:
            SpecError: The value does not fit the spec, or a one-hot leaf has no place for it.
            ValueError: A number does not fit `dtype`.

        Example:
            >>> layout = sn.FlatLayout(sn.Spec((2,), "int32", 0, [1, 2]), one_hot=True)
            >>> layout.flatten(np.int32([[0, 2], [1, 0]]))
            array([[1., 0., 0., 0., 1.],
                   [0., 1., 1., 0., 0.]], dtype=float32)
        """
        return encode(value, self._plan, self._options)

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
        return decode(vector, self._plan, self._options, mask)

    @takes_data("self", "vector")
    def split(self, vector: object, *, mask: object = None) -> Any:
        """A network's output as a nest, for your own distributions.

        A one-hot leaf gives scores of shape `outer + shape + (largest count,)`, in which score `i`
        is for the element's minimum plus `i`. Forbidden and padding places have the dtype's lowest
        finite value. Other leaves give their places in their own shape, unscaled. As with slices,
        the results may share the vector's memory.

        Args:
            vector: An array of floats, of shape `outer + (size,)`.
            mask: As in `unflatten`.

        Example:
            >>> layout = sn.FlatLayout(sn.Spec((2,), "int64", 0, [1, 2]), one_hot=True)
            >>> layout.split(np.float16([1, 2, 3, 4, 5]), mask=[1, 1, 0, 1, 1]).tolist()
            [[1.0, 2.0, -65504.0], [-65504.0, 4.0, 5.0]]
        """
        return split(vector, self._plan, self._options, mask)

    def to_json(self) -> str:
        """The layout as text, to keep with a model's weights. `from_json` reads it.

        Example:
            >>> layout = sn.FlatLayout({"gear": sn.Spec((), "int32", 1, 3)}, one_hot=True)
            >>> sn.FlatLayout.from_json(layout.to_json()) == layout
            True
        """
        from specnest._ops.flatten.stored import write_layout

        return write_layout(self._plan, self._options)

    @classmethod
    def from_json(cls, text: str | bytes, *, classes: Iterable[type] = ()) -> "FlatLayout":
        """The layout that `to_json` wrote. Nothing in the text is run or imported.

        Args:
            text: What `to_json` gave.
            classes: Your own container and enum classes, as for `load`.

        Raises:
            ValueError: The text is faulty, or of a newer version.

        Example:
            >>> text = sn.FlatLayout(sn.Spec((2, 3), "float32")).to_json()
            >>> sn.FlatLayout.from_json(text).size
            6
        """
        from specnest._ops.flatten.stored import read_layout

        state, spans = read_layout(text, classes)
        layout = object.__new__(cls)
        try:
            layout.__setstate__(state)
        except TypeError as error:
            raise ValueError(str(error)) from None
        if [list(span) for span in layout._vector_plan().spans] != spans:
            raise ValueError('its leaves no longer lie where "slices" says; was the text edited?')
        return layout

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a FlatLayout is immutable")

    __delattr__ = __setattr__

    def _identity(self) -> tuple[object, ...]:
        options = self._options._replace(sizes=None)
        return _outline(self._plan.tree), self._plan.kinds, options, self._vector_plan().shapes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FlatLayout) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash((self._plan.kinds, self.size))

    def __repr__(self) -> str:
        arguments = self._arguments() | {"spec": build(self._plan, self._plan.specs)}
        listed = [f"{name}={value!r}".removeprefix("spec=") for name, value in arguments.items()]
        call = f"FlatLayout({', '.join(listed)})"
        if self._options.scales_by_limits:
            return f"<{call} of an earlier release, which scales by the limits of dtypes>"
        return call

    def _arguments(self) -> dict[str, Any]:
        dtype, flags, normalize, order, sizes, _ = self._options
        assert isinstance(flags, tuple)
        return {
            "spec": freeze(self._plan),
            "one_hot": any(flags) and build(self._plan, flags),
            "normalize": normalize,
            "order": "sorted" if order is None else "given",
            "dtype": dtype,
            "sizes": dict(sizes) if sizes else None,
        }

    # A trained network needs the very vector that it was trained on. Earlier releases scaled by
    # the limits of wide dtypes too, so a state that does not say otherwise still does.

    def _differs_from_released(self) -> bool:
        released = self._options._replace(scales_by_limits=True)
        return cached(self._plan, vector_plan, released) != self._vector_plan()

    def __getstate__(self) -> dict[str, Any]:
        if self._differs_from_released():
            return self._arguments() | {"scales_by_limits": False}
        return self._arguments()

    def __setstate__(self, state: dict[str, Any]) -> None:
        arguments = dict(state)
        scales_by_limits = arguments.pop("scales_by_limits", True)
        arguments["sizes"] = sizes_within(plan_of(state["spec"]), state["sizes"])
        FlatLayout.__init__(self, **arguments)
        if scales_by_limits and self._differs_from_released():
            object.__setattr__(self, "_options", self._options._replace(scales_by_limits=True))


FlatLayout.__module__ = "specnest"

# The functions' defaults, made once: on a small nest, reading them would be a tenth of the call.
_ANY_SIZES = Options("float32", False, False, None, None)
_NO_SIZES = Options("float32", False, False, None, ())


@takes_data("value")
def flatten(
    value: object, spec: object, *, dtype: object = "float32", one_hot: object = False
) -> Any:
    """`FlatLayout(spec, dtype=dtype, one_hot=one_hot).flatten(value)`. Mapping keys are sorted.

    Named dims have the sizes that they have in the value.

    Example:
        >>> spec = {"gear": sn.Spec((), "int64", 1, 3), "x": sn.Spec((2,), "float32")}
        >>> sn.flatten({"x": np.float32([7, 8]), "gear": 2}, spec, one_hot=True)
        array([0., 1., 0., 7., 8.], dtype=float32)
    """
    plan, options = plan_of(spec), _ANY_SIZES
    if one_hot is not False or dtype is not options.dtype:
        options = Options(_read_dtype(dtype), _read_flags(plan, one_hot), False, None, None)
    return encode(value, plan, options)


@takes_data("vector")
def unflatten(
    vector: object, spec: object, *, one_hot: object = False, sizes: Mapping[Any, int] | None = None
) -> Any:
    """`FlatLayout(spec, one_hot=one_hot, sizes=sizes).unflatten(vector)`.

    Example:
        >>> sn.unflatten(np.float32([0.1, 0.9, 0]), {"a": sn.Spec((), "int32", 0, 2)}, one_hot=True)
        {'a': array(1, dtype=int32)}
    """
    plan, options = plan_of(spec), _NO_SIZES
    if one_hot is not False or sizes is not None:
        options = Options("float32", _read_flags(plan, one_hot), False, None, parse_sizes(sizes))
    return decode(vector, plan, options, None)


@skip_autograph
def flat_slices(
    spec: object, *, one_hot: object = False, sizes: Mapping[Any, int] | None = None
) -> Any:
    """`FlatLayout(spec, one_hot=one_hot, sizes=sizes).slices`: where `flatten` puts each leaf.

    Example:
        >>> sn.flat_slices({"b": sn.Spec((2, 3), "float32"), "a": sn.Spec((), "bool")})
        {'b': slice(1, 7, None), 'a': slice(0, 1, None)}
    """
    return FlatLayout(spec, one_hot=one_hot, sizes=sizes).slices


def layout_changes(old: object, new: object) -> Iterator[tuple[Any, ...]]:
    """What `diff` says of two layouts, as the first fields of each `Change`."""
    if not (isinstance(old, FlatLayout) and isinstance(new, FlatLayout)):
        raise TypeError("a FlatLayout can be compared only with another; its flat_spec is a spec")
    return places.changes(old._plan, old._options, new._plan, new._options)


def _read_flags(plan: Plan, one_hot: object) -> bool | tuple[bool, ...]:
    """A bool stays one, which spares each call a walk over the nest."""
    return one_hot if type(one_hot) is bool else _read_one_hot(plan, one_hot)


def _read_dtype(dtype: object) -> str:
    name = dtype if type(dtype) is str and dtype in FORMATS else parse_dtype(dtype)
    if name not in FORMATS:
        raise TypeError(f"dtype must be a float dtype, got {name}")
    return name


# What `one_hot` says of a leaf: nothing, that a container around it is one-hot, or that it is.
_NO, _AROUND, _NAMED = range(3)


def _read_one_hot(plan: Plan, one_hot: object) -> tuple[bool, ...]:
    return cached(plan, _one_hot_leaves, tuple(_said_of_leaves(plan.tree, one_hot, ())))


def _said_of_leaves(node: Node, flags: object, path: Path) -> list[int]:
    if flags is None or isinstance(flags, bool | np.bool_):
        if node.form.kind == LEAF:
            return [_NAMED if flags else _NO]
        return [_AROUND if flags else _NO] * len(paths_of(node))
    if node.form.kind == LEAF:
        raise TypeError(f"{locate(path)}: one_hot must be a bool here, got {brief(flags)}")
    parts = parts_of(node, flags, path, "one_hot")
    found = []
    for key, child, part in zip(node.keys, node.children, parts, strict=True):
        found += _said_of_leaves(child, part, (*path, key))
    return found


def _one_hot_leaves(plan: Plan, said: tuple[int, ...]) -> tuple[bool, ...]:
    def is_one_hot(kind: LeafKind, path: Path, flag: int) -> bool:
        form = kind.flat_form()
        # At the root it is also what code for any spec says, which means every integer leaf.
        if flag == _NAMED and path and not form.can_be_one_hot and not form.groups:
            raise TypeError(f"only an integer leaf can be one-hot, but this one is {kind.dtype}")
        return flag != _NO and expands(kind, is_named=flag == _NAMED)

    return tuple(each_leaf(plan, is_one_hot, plan.paths, said))


def _given_order(plan: Plan) -> tuple[int, ...]:
    return tuple(_positions(plan.tree, iter(range(len(plan.kinds)))))


def _positions(node: Node, counter: Iterator[int]) -> list[int]:
    """The positions of the leaves below a node, with mappings in their own order."""
    if node.form.kind == LEAF:
        return [next(counter)]
    below = {key: _positions(c, counter) for key, c in zip(node.keys, node.children, strict=True)}
    keys = node.form.keys if node.form.kind == MAPPING else node.keys
    return [position for key in keys for position in below[key]]


def _outline(node: Node) -> tuple[object, ...]:
    """A structure as a spec file keeps it, so that a stand-in equals the class that it names."""
    kind, cls, keys, _ = node.form
    name = cls.__name__ if kind in (NAMED_TUPLE, RECORD) else None
    children = tuple(map(_outline, node.children))
    return kind, name, node.optional is None, tuple(map(canonical_key, keys)), children
