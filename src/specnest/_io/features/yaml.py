"""YAML that builds only plain values, within the limits of spec files."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from specnest._base.errors import brief
from specnest._base.versions import require
from specnest._io.json.text import MAX_BYTES, require_small
from specnest._nest.tree import MAX_DEPTH, MAX_ENTRIES

_LONGEST_WORD = 1000  # PyYAML reads a long number in quadratic time


def parse_yaml(data: bytes) -> Any:
    require_small(len(data))
    yaml = require("yaml", "yaml")
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        _require_within_limits(yaml.parse(data, loader))
        return yaml.load(data, loader)
    except yaml.MarkedYAMLError as error:
        raise ValueError(
            f"line {error.problem_mark.line + 1}: not valid YAML: {error.problem}"
        ) from None
    except yaml.reader.ReaderError as error:
        raise ValueError(f"the file is not UTF-8 text: {error.reason}") from None
    except RecursionError:  # mappings that merge each other in a long chain
        raise ValueError(f"written out, the file is more than {MAX_DEPTH} levels deep") from None
    except (AttributeError, LookupError, TypeError):  # PyYAML's, for `!!bool 3` and the like
        raise ValueError("not valid YAML: a value does not fit its tag") from None


@dataclass
class Budget:
    """The size of a file, were all that it only refers to written out."""

    entries: int = 0
    size: int = 0

    def spend(self, entries: int, size: int) -> None:
        self.entries, self.size = self.entries + entries, self.size + size
        if self.entries > MAX_ENTRIES:
            raise ValueError(f"written out, the file has more than {MAX_ENTRIES:,} entries")
        if self.size > MAX_BYTES:
            raise ValueError(f"written out, the file is larger than {MAX_BYTES // 2**20} MiB")


def _require_within_limits(events: Iterable[Any]) -> None:
    """Before anything is built, since a few aliases can stand for billions of entries."""
    tally = _Tally()
    for event in events:
        try:
            tally.read(type(event).__name__, event)
        except ValueError as error:
            raise ValueError(f"line {event.start_mark.line + 1}: {error}") from None


@dataclass
class _Open:
    """A mapping or a list whose end has not come yet."""

    anchor: str | None
    spent_before: tuple[int, int]
    keys: set[str] | None  # of a mapping
    children: int = 0


class _Tally:
    def __init__(self) -> None:
        self.budget = Budget()
        self.stack = [_Open(None, (0, 0), None)]
        self.anchored: dict[str | None, tuple[int, int]] = {}  # the entries and size of each

    def read(self, kind: str, event: Any) -> None:
        budget = self.budget
        if kind in ("MappingStartEvent", "SequenceStartEvent"):
            self._add(1, 0)
            keys: set[str] | None = set() if kind == "MappingStartEvent" else None
            self.stack.append(_Open(event.anchor, (budget.entries - 1, budget.size), keys))
            if len(self.stack) > MAX_DEPTH + 1:
                raise ValueError(f"the file is more than {MAX_DEPTH} levels deep")
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            done = self.stack.pop()
            entries, size = done.spent_before
            self.anchored[done.anchor] = budget.entries - entries, budget.size - size
        elif kind == "ScalarEvent":
            self._read_scalar(event.value, event.anchor)
        elif kind == "AliasEvent":
            if event.anchor not in self.anchored:
                raise ValueError(f"the alias {brief(event.anchor)} names nothing before it")
            self._add(*self.anchored[event.anchor])

    def _read_scalar(self, text: str, anchor: str | None) -> None:
        parent = self.stack[-1]
        if len(text) > _LONGEST_WORD and " " not in text:
            raise ValueError(f"a word is longer than {_LONGEST_WORD:,} letters")
        if parent.keys is not None and parent.children % 2 == 0:
            if text in parent.keys:  # PyYAML would keep the last
                raise ValueError(f"duplicate field {brief(text)}")
            parent.keys.add(text)
        self.anchored[anchor] = 1, len(text)
        self._add(1, len(text))

    def _add(self, entries: int, size: int) -> None:
        self.stack[-1].children += 1
        self.budget.spend(entries, size)
