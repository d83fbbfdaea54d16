"""Whether every shape that one nest of specs allows is allowed by another."""

from typing import Any

from specnest._base.dims import SizeRange, SpecDim, is_within, tie_of
from specnest._base.errors import Path
from specnest._plan.plan import Plan, cached, named_ranges


def misshapen(source: Plan, target: Plan) -> set[Path]:
    """The leaves that can have a shape in `source` which `target` refuses."""
    shapes = dict(zip(source.paths, source.shapes, strict=True))
    given, allowed = dict(cached(source, named_ranges)), dict(cached(target, named_ranges))
    refused = set()
    # For each of the target's names, what each use of it makes of its size.
    uses: dict[str, list[tuple[Path, Any, bool]]] = {}
    for path, shape in zip(target.paths, target.shapes, strict=True):
        if path not in shapes or len(shapes[path]) != len(shape):
            refused.add(path)
            continue
        for dim, wanted in zip(shapes[path], shape, strict=True):
            sizes = _sizes_of(dim, given)
            if not is_within(sizes, _sizes_of(wanted, allowed)):
                refused.add(path)
            if tie := tie_of(wanted):
                size = _symbol(dim, sizes, tie[1])
                uses.setdefault(tie[0], []).append((path, size, dim != wanted))
    for found in uses.values():
        if len({size for _, size, _ in found}) > 1:  # the name ties together what can differ
            refused |= {path for path, _, is_changed in found if is_changed}
    return refused


def _sizes_of(dim: SpecDim, ranges: dict[str, SizeRange]) -> SizeRange:
    if isinstance(dim, int):
        return SizeRange(dim, dim)
    if (tie := tie_of(dim)) is None:
        return SizeRange()
    (least, greatest), offset = ranges[tie[0]], tie[1]
    return SizeRange(least + offset, None if greatest is None else greatest + offset)


def _symbol(dim: SpecDim, sizes: SizeRange, less: int) -> object:
    """Stands for the size of `dim`, less some: equal for two dims only if those always are."""
    if sizes.least == sizes.greatest:
        return sizes.least - less
    return (tie[0], tie[1] - less) if (tie := tie_of(dim)) else object()
