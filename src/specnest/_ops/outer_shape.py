"""The batch shape of real data."""

from typing import Any

from specnest._base.errors import raise_for
from specnest._base.tracing import skip_autograph
from specnest._plan.frozen import plan_of
from specnest._plan.plan import present_in
from specnest._plan.shapes import backend_of_leaves, check_shapes, outlines
from specnest._plan.walker import AS_GIVEN, gather, walk


@skip_autograph
def get_outer_shape(nested_tensor: Any, spec: Any) -> Any:
    """The leading dims that every leaf has beyond its spec. It reads shapes only.

    The result is a legal `outer_dims`, in the data's own shape type: a tuple, a `torch.Size`, or
    an int32 `tf.Tensor` of the run-time sizes.

    Raises:
        SpecError: The structures differ, an inner shape does not fit, or two leaves disagree.

    Example:
        >>> sn.get_outer_shape({"x": np.zeros((32, 10, 3))}, {"x": sn.Spec((3,), "float32")})
        (32, 10)
    """
    plan = plan_of(spec)
    if plan.optional:
        plan = present_in(plan, nested_tensor)
    if batch := walk(plan, nested_tensor, AS_GIVEN):
        return batch.xp.outer_shape(batch.outer, plan, batch.leaves)
    leaves = outlines(gather(plan, nested_tensor))
    outer, faults = check_shapes(plan, leaves)
    raise_for(faults)
    return backend_of_leaves(leaves).outer_shape(outer, plan, leaves)
