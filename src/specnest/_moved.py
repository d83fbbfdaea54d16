"""Stored pickles name private modules. This table says where what they name lives now."""

import importlib
import sys
import types

_MOVED = {
    "_core.errors": {"RaggedError": "_base.errors", "Step": "_base.errors"},
    "_ops.rows.index": {"RowError": "_ops.index"},
    "_kinds.graph": {"GraphInstance": "_specs.graph"},
}


class _FormerModule(types.ModuleType):
    def __getattr__(self, name: str) -> object:
        home = _MOVED[self.__name__.removeprefix("specnest.")].get(name)
        if home is None:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"specnest.{home}"), name)


for _name in _MOVED:
    sys.modules[f"specnest.{_name}"] = _FormerModule(f"specnest.{_name}")
