"""Whether a value fits its spec, and exactly where it does not."""

from typing import Any

from specnest._base.errors import SpecError
from specnest._ops import fast_paths
from specnest._ops.inspection import Inspection, Options, parse_required_dims
from specnest._plan.entry import takes_data
from specnest._plan.frozen import plan_of


@takes_data("value")
def validate(
    value: Any,
    spec: Any,
    *,
    outer_dims: Any = None,
    shapes_only: bool = False,
    lenient_dtypes: bool = False,
    allow_extra_keys: bool = False,
    finite: bool = False,
) -> None:
    """Check structure, dtypes, shapes, agreement of outer and named dims, bounds and NaN.

    While a framework traces there are no values, so only structure, dtypes and the known part of
    each shape are checked. `conforms` checks the rest inside the graph.

    Args:
        value: A nest of arrays of any framework. A Python scalar fits any dtype of its kind.
        spec: A nest of specs.
        outer_dims: The outer shape that the value must have, with `None` for a dim of any size.
            `()` means unbatched. Left out, any outer shape will do.
        shapes_only: Check neither dtypes nor elements.
        lenient_dtypes: Accept another dtype of the same kind or a lower one (bool, integer,
            float, complex), if the values are within the bounds.
        allow_extra_keys: Accept mappings that have keys beyond the spec's.
        finite: Make an infinity a fault, of kind `"infinite"`, even where the bounds allow it.

    Raises:
        SpecError: Its `violations` hold every fault.

    Example:
        >>> sn.validate({"x": np.float32([[0, 2.5]])}, {"x": sn.Spec((2,), "float32", 0, 1)})
        Traceback (most recent call last):
        specnest.SpecError: x[0, 1]: 2.5 is above the maximum 1.0 (1 of 2 values out of bounds)
    """
    plan, required = plan_of(spec), None if outer_dims is None else parse_required_dims(outer_dims)
    if fast_paths.conforms(plan, value, required, finite):
        return
    options = Options(shapes_only, lenient_dtypes, allow_extra_keys, finite)
    if faults := Inspection(plan, value, required, options).all_faults():
        raise SpecError(faults)


@takes_data("value")
def conforms(
    value: Any,
    spec: Any,
    *,
    outer_dims: Any = None,
    shapes_only: bool = False,
    lenient_dtypes: bool = False,
    allow_extra_keys: bool = False,
    finite: bool = False,
) -> Any:
    """The verdict of `validate` as a bool. For traced arrays it is a traced bool.

    Example:
        >>> sn.conforms(np.int8([100]), sn.Spec((1,), "int8", -90, 9))
        False
    """
    plan, required = plan_of(spec), None if outer_dims is None else parse_required_dims(outer_dims)
    if fast_paths.conforms(plan, value, required, finite):
        return True
    options = Options(shapes_only, lenient_dtypes, allow_extra_keys, finite)
    return Inspection(plan, value, required, options).verdict()
