"""A place in a JSON document, so that every error can say where it is."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar

from specnest._base.dtypes import NUMPY
from specnest._base.errors import Path, brief, locate
from specnest._nest.tree import MAX_DEPTH

T = TypeVar("T")

_DEEPEST = 3 * MAX_DEPTH  # a level of a nest takes up to three of a document


class Field:
    def __init__(self, value: Any, path: Path = ()) -> None:
        self.value, self.path = value, path
        if len(path) > _DEEPEST:
            self.fail("the features are nested too deeply")

    def fail(self, reason: str) -> NoReturn:
        raise ValueError(f"{locate(self.path)}: {reason}" if self.path else reason)

    def expect(self, kind: type[T], wanted: str) -> T:
        if type(self.value) is not kind:
            # The parser leaves a flaw, with a reason, in the place of what JSON forbids.
            got = f"expected {wanted}, got {brief(self.value)}"
            self.fail(getattr(self.value, "reason", got))
        return self.value

    def get(self, name: str) -> "Field | None":
        """A field of this object, unless it is absent or null."""
        value = self.expect(dict, "an object").get(name)
        return None if value is None else Field(value, (*self.path, name))

    def __getitem__(self, name: str) -> "Field":
        return self.get(name) or self.fail(f"the field {name!r} is missing")

    def fields(self) -> dict[str, "Field"]:
        items = self.expect(dict, "an object").items()
        return {name: Field(value, (*self.path, name)) for name, value in items}

    def items(self) -> list["Field"]:
        items = enumerate(self.expect(list, "a list"))
        return [Field(value, (*self.path, position)) for position, value in items]

    def text(self) -> str:
        return self.expect(str, "a string")

    def integer(self) -> int:
        """Protocol buffers write integers as strings."""
        if isinstance(self.value, str) and re.fullmatch(r"-?[0-9]{1,19}", self.value):
            return int(self.value)
        if isinstance(self.value, float) and self.value.is_integer():
            return int(self.value)
        return self.expect(int, "a whole number")

    def dtype(self, aliases: Mapping[str, str] | None = None) -> str:
        name = self.text().strip().lower()
        name = (aliases or {}).get(name, name)
        return name if name in NUMPY else self.fail(f"dtype {brief(self.value)} is not supported")

    def unpacked(self) -> "Field":
        """The document that a string holds. Python wrote it, so it may have `Infinity`."""
        if not isinstance(self.value, str):
            return self
        try:
            return Field(json.loads(self.value), self.path)
        except (ValueError, RecursionError) as error:
            self.fail(f"the string holds no valid JSON: {error}")

    def make(self, constructor: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """Call a spec's constructor, whose errors come to name this place."""
        try:
            return constructor(*arguments, **options)
        except (TypeError, ValueError, OverflowError) as error:
            self.fail(str(error))
