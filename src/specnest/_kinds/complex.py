"""Dense arrays of complex numbers, which have no order and so no bounds."""

from collections.abc import Iterator
from typing import Any

from specnest._arrays import elements
from specnest._backends import Backend
from specnest._core.bounds import OPEN, Array
from specnest._core.dtypes import COMPLEX_PARTS
from specnest._core.errors import Path, Violation
from specnest._core.record import Checking, FlatForm, Making, Record, Request
from specnest._random.plan import draw_between
from specnest._random.stream import Draw, stream_of


class Complex(Record):
    kind = "complex"
    has_fixed_size = True

    def draws(self, request: Request) -> list[Draw]:
        # The last dim holds the two parts, and each limit applies to both.
        limits = [it and ((*it[0], 1), it[1]) for it in (request.minimum, request.maximum)]
        low, high = OPEN[COMPLEX_PARTS[self.dtype]]
        return [draw_between(stream_of(request.path), (*request.shape, 2), low, high, *limits)]

    def finish(self, making: Making, drawn: Iterator[Any], shape: tuple[int, ...]) -> Any:
        return making.xp.complex(next(drawn))

    def faults(self, checking: Checking, path: Path, x: Array) -> list[Violation]:
        return elements.find_faults(path, x, self, checking.finite)

    def verdicts(self, checking: Checking, xp: Backend, x: Any) -> list[Any]:
        return elements.verdicts(xp, x, self, checking.finite)

    def flat_form(self) -> FlatForm:
        return FlatForm(parts=2)
