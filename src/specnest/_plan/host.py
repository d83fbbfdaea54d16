"""What the remaining whole-nest loops need."""

from typing import Any

from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array
from specnest._plan.batch import loops_for, table_of, walk
from specnest._plan.plan import Plan, build, to_user_values

LeafTable = Any
READ = 1


def make_plan(plan: Plan) -> Any:
    return table_of(plan) if all(kind.has_fixed_size for kind in plan.kinds) else ()


def read_values(plan: Plan, values: Any, *rest: Any) -> Any:
    if not (batch := walk(plan, values[0], 0)):
        return None
    views, left = batch.loops.host_views(batch.leaves, False)
    return None if left else ((views,), batch.outer, batch.xp)


def read_leaves(lists: Any, *rest: Any) -> Any:
    if (xp := backend_of_array(lists[0][0])) is None:
        return None
    views, left = loops_for(xp).host_views(lists[0], False)
    return None if left or not views[0].dtype.isnative else ((views,), views[0].shape, xp)


def deliver_host(plan: Plan, xp: Backend, arrays: Any, outer: Any, like: object = None) -> Any:
    arrays = to_user_values(xp, plan, arrays) if xp is NUMPY_BACKEND else xp.share_all(arrays)
    return build(plan, arrays, outer, like)
