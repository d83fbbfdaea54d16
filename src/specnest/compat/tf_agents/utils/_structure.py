"""The structure of nests. TensorFlow is needed only for the options that are its own."""

from collections.abc import Callable, Mapping
from typing import Any

from specnest._base.errors import SpecError
from specnest._base.tracing import skip_autograph
from specnest._base.versions import NEST_MODULE
from specnest._nest.containers import MAPPING, NAMED_TUPLE, NONE, RECORD, open_container, rebuild
from specnest.compat.tf_agents._nests import flatten
from specnest.compat.tf_agents._tensorflow import is_tensor, load, tf


@skip_autograph
def assert_same_structure(
    nest1: Any,
    nest2: Any,
    check_types: bool = True,
    expand_composites: bool = False,
    allow_shallow_nest1: bool = False,
    message: str | None = None,
) -> None:
    """Raise `ValueError` if the nests differ, or `TypeError` if their container types do.

    With `allow_shallow_nest1`, a leaf of `nest1` may stand for a whole nest in `nest2`.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.assert_same_structure({"x": 1, "y": 2}, {"x": 1}, message="bad step")
        Traceback (most recent call last):
        specnest.SpecError: bad step: y: missing
    """
    for option in (check_types, expand_composites):
        if not isinstance(option, bool):
            raise TypeError(f"expected True or False, got {option!r}; pass a message by keyword")
    try:
        if allow_shallow_nest1:
            load(NEST_MODULE).assert_shallow_structure(nest1, nest2, check_types, expand_composites)
        elif expand_composites or not check_types:
            tf.nest.assert_same_structure(nest1, nest2, check_types, expand_composites)
        else:
            flatten(nest1).leaves_of(nest2)
    except SpecError as error:
        error.args = (f"{message}: {error}",) if message else error.args
        raise
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{message}: {error}" if message else str(error)) from None


@skip_autograph
def flatten_with_joined_paths(structure: Any, expand_composites: bool = False) -> list[Any]:
    """Each leaf with its path, whose parts are joined by slashes.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.flatten_with_joined_paths({"arm": [5, 6]})
        [('arm/0', 5), ('arm/1', 6)]
    """
    if expand_composites:
        pairs = load(NEST_MODULE).flatten_with_tuple_paths(structure, expand_composites=True)
    else:
        flat = flatten(structure)
        pairs = zip(flat.paths, flat.leaves, strict=True)
    return [("/".join(map(str, path)), leaf) for path, leaf in pairs]


# The next two are not marked as public: AutoGraph must reach the caller's `func`.
def fast_map_structure_flatten(
    func: Callable[..., Any], structure: Any, *flat_structure: Any, **kwargs: Any
) -> Any:
    """`func` over lists of leaves, with the results in the shape of `structure`.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.fast_map_structure_flatten(max, {"x": 0, "y": 0}, [1, 5], [3, 4])
        {'x': 3, 'y': 5}
    """
    results = [func(*leaves) for leaves in zip(*flat_structure)]  # noqa: B905 (AutoGraph's zip)
    return _pack(structure, results, kwargs)


def fast_map_structure(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    """`func` over the leaves of nests, with no check that their structures agree.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.fast_map_structure(max, {"x": 1}, {"x": 3})
        {'x': 3}
    """
    columns = [_leaves(nest, kwargs) for nest in structure]
    return fast_map_structure_flatten(func, structure[0], *columns, **kwargs)


@skip_autograph
def _leaves(nest: Any, options: Mapping[str, Any]) -> list[Any]:
    if options.get("expand_composites"):
        return tf.nest.flatten(nest, expand_composites=True)
    return flatten(nest).leaves


@skip_autograph
def _pack(nest: Any, leaves: list[Any], options: Mapping[str, Any]) -> Any:
    if options.get("expand_composites"):
        return tf.nest.pack_sequence_as(nest, leaves, expand_composites=True)
    return flatten(nest).pack(leaves)


@skip_autograph
def has_tensors(*x: Any) -> bool:
    """Whether any leaf of the arguments is a TensorFlow tensor.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.has_tensors({"x": np.zeros(2)}, 3)
        False
    """
    return any(map(is_tensor, flatten(x).leaves))


@skip_autograph
def prune_extra_keys(narrow: Any, wide: Any) -> Any:
    """`wide` without the keys that `narrow` lacks. An empty tuple in `narrow` prunes everything.

    Where the two differ in any other way, that part of `wide` comes back as it is.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.prune_extra_keys([{"x": 0}], [{"x": 1, "debug": 2}])
        [{'x': 1}]
    """
    if isinstance(narrow, tuple) and not narrow and not hasattr(narrow, "_fields"):
        return ()
    opened = open_container(narrow), open_container(wide)
    if opened[0] is None or opened[1] is None:
        return wide
    (model, model_children), (form, children) = opened[0], opened[1]
    if model.kind != form.kind or form.kind == NONE:
        return wide
    if form.kind == MAPPING:
        if not all(key in wide for key in model.keys):
            return wide
        form, children = form._replace(keys=model.keys), [wide[key] for key in model.keys]
    elif model.keys != form.keys or (
        form.kind in (NAMED_TUPLE, RECORD) and model.cls.__name__ != form.cls.__name__
    ):
        return wide
    return rebuild(form, list(map(prune_extra_keys, model_children, children)), ())
