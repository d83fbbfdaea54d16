"""Read lists of lists as a shape and the items."""

from typing import Any

from specnest._base.dims import MAX_RANK


def unnest(value: object, rank: int | None = None) -> tuple[tuple[int, ...], list[Any]] | None:
    """The shape and the items of evenly nested lists, tuples or ranges; `None` if they are uneven.

    With a `rank` it opens just so many levels, and those below an empty one have size 0. Without,
    it opens all that it can. Dynamo can follow it.
    """
    items: list[Any] = [value]
    shape: list[int] = []
    while rank is None or len(shape) < rank:
        are_rows = [
            type(item) in (list, tuple, range) or isinstance(item, RowsOfAView) for item in items
        ]
        if rank is None and not any(are_rows):
            break
        if (
            len(shape) == MAX_RANK
            or not all(are_rows)
            or any(len(row) != len(items[0]) for row in items)
        ):
            return None
        shape.append(len(items[0]) if items else 0)
        items = [item for row in items for item in row]
    return tuple(shape), items


class RowsOfAView(tuple[Any, ...]):
    """The sequences in a view of a batch. Unlike its arrays they are no views, so `put` refuses."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)  # whose arrays are no views any more
