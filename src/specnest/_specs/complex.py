"""Dense arrays of complex numbers, which have no order and so no bounds."""

from collections.abc import Iterator
from typing import Any

from specnest._backends import Backend
from specnest._base.bounds import OPEN, Array
from specnest._base.dtypes import COMPLEX_PARTS
from specnest._base.errors import Path, Violation
from specnest._plan.leaf import CheckContext, FlatForm, LeafKind, Request, SampleContext
from specnest._random.plan import draw_between
from specnest._random.stream import Draw, stream_of
from specnest._specs import elements


class Complex(LeafKind):
    tag = "complex"
    has_fixed_size = True

    def draws(self, request: Request) -> list[Draw]:
        # The last dim holds the two parts, and each limit applies to both.
        limits = [it and ((*it[0], 1), it[1]) for it in (request.minimum, request.maximum)]
        low, high = OPEN[COMPLEX_PARTS[self.dtype]]
        return [draw_between(stream_of(request.path), (*request.shape, 2), low, high, *limits)]

    def finish(self, context: SampleContext, drawn: Iterator[Any], shape: tuple[int, ...]) -> Any:
        return context.xp.complex(next(drawn))

    def faults(self, context: CheckContext, path: Path, x: Array) -> list[Violation]:
        return elements.find_faults(path, x, self, context.finite)

    def verdicts(self, context: CheckContext, xp: Backend, x: Any) -> list[Any]:
        return elements.verdicts(xp, x, self, context.finite)

    def flat_form(self) -> FlatForm:
        return FlatForm(parts=2)
