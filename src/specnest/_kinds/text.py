"""Arrays of strings."""

import string
from collections.abc import Iterator
from typing import Any

import numpy as np

from specnest._backends import NUMPY_BACKEND, Backend
from specnest._core.bounds import Array
from specnest._core.errors import Path, Violation
from specnest._core.record import Checking, Making, Record, Request
from specnest._random.plan import draw_integers
from specnest._random.stream import Draw, stream_of

_PLAIN_LENGTH = 8
_PLAIN_ALPHABET = string.ascii_lowercase


class Text(Record):
    kind = "text"

    def backend_within(self, xp: Backend) -> Backend:
        return xp if xp.has_strings else NUMPY_BACKEND

    def draws(self, request: Request) -> list[Draw]:
        shape = (*request.shape, _PLAIN_LENGTH)
        return [draw_integers(stream_of(request.path), shape, "int32", 0, len(_PLAIN_ALPHABET) - 1)]

    def require_samplable(self, making: Making) -> None:
        making.xp.require_strings()

    def finish(self, making: Making, drawn: Iterator[Any], shape: tuple[int, ...]) -> Any:
        return self.backend_within(making.xp).strings(next(drawn), _PLAIN_ALPHABET)

    def zeros(self, making: Making, shape: tuple[int, ...]) -> Any:
        making.xp.require_strings()
        return super().zeros(making._replace(xp=self.backend_within(making.xp)), shape)

    def faults(self, checking: Checking, path: Path, x: Array) -> list[Violation]:
        if x.dtype != object:
            return []
        # An array of objects passes for strings by its dtype, whatever it holds.
        for index, item in np.ndenumerate(x):
            if not isinstance(item, str | bytes):
                count = sum(not isinstance(other, str | bytes) for other in x.flat)
                got = type(item).__name__
                detail = f"expected a string, got {got}"
                return [Violation(path, "dtype", detail, got, "string", index, count)]
        return []

    def verdicts(self, checking: Checking, xp: Backend, x: Any) -> list[Any]:
        return []
