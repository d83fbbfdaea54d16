"""What the converters share."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from specnest._base.bounds import Array
from specnest._base.dtypes import INTEGERS, LIMITS
from specnest._base.errors import Path, at_leaf, each_at
from specnest._nest import tree
from specnest._nest.containers import LEAF, Form, is_tensordict, rebuild
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, each_leaf
from specnest._specs.spec import Spec


def read_array_spec(spec: Any) -> Spec:
    """For anything with a shape and a dtype, and perhaps a minimum, a maximum and a name."""
    minimum, maximum = getattr(spec, "minimum", None), getattr(spec, "maximum", None)
    return Spec(spec.shape, spec.dtype, minimum, maximum, getattr(spec, "name", None))


def refuse(library: str, spec: object) -> NoReturn:
    raise TypeError(f"{library}'s {type(spec).__name__} cannot be represented as a spec")


def same_container(form: Form, children: dict[Any, Any]) -> Any:
    """The nest's own container, unless that is a TensorDict, which is for tensors."""
    return children if is_tensordict(form.cls) else rebuild(form, list(children.values()), ())


def convert(
    spec: object,
    library: str,
    writers: Mapping[str, Callable[..., Any]],
    container: Callable[[Form, dict[Any, Any]], Any] = same_container,
) -> Any:
    """Convert a nest from its leaves up. An error comes to name its place.

    `writers` has a function for each kind of leaf that the library has. It is given the leaf's
    kind, and then the nests inside that leaf, already converted.
    """

    def leaf(kind: LeafKind) -> Any:
        if kind.tag not in writers:
            raise TypeError(f"{library} has no {kind.tag.replace('_', '-')} specs")
        inner = kind.inner()
        converted = each_at([(step,) for step in inner], whole, list(inner.values()))
        return writers[kind.tag](kind, *converted)

    def visit(node: tree.Node, leaves: Iterator[Any], path: Path) -> Any:
        if node.form.kind == LEAF:
            return next(leaves)
        pairs = zip(node.keys, node.children, strict=True)
        children = {key: visit(child, leaves, (*path, key)) for key, child in pairs}
        try:
            return container(node.form, {key: children[key] for key in node.form.keys})
        except (TypeError, ValueError) as error:
            raise at_leaf(path, error) from None

    def whole(plan: Plan) -> Any:
        if plan.optional:
            advice = "convert its .nest, and fill it in with pad where it is absent"
            raise at_leaf(
                plan.optional[0], TypeError(f"{library} has no optional entries; {advice}")
            )
        return visit(plan.tree, iter(each_leaf(plan, leaf)), ())

    return whole(plan_of(spec))


def fixed_shape(kind: LeafKind, library: str) -> tuple[int, ...]:
    sizes = tuple(dim for dim in kind.shape if isinstance(dim, int))
    if sizes != kind.shape:
        raise ValueError(f"{library} needs a size for every dim of {kind.shape}")
    return sizes


def count_values(kind: LeafKind) -> Array | None:
    """How many values each element of an integer leaf has, unless its range is open or vast."""
    if kind.dtype not in INTEGERS or 0 in kind.shape:
        return None
    least, greatest = LIMITS[kind.dtype]
    low, high = kind.full_bounds
    if (high == greatest).any() or (least < 0 and (low == least).any()):
        return None
    counts = np.asarray(high.astype(object) - low.astype(object) + 1)
    return counts.astype(kind.numpy_dtype) if counts.max() <= greatest else None
