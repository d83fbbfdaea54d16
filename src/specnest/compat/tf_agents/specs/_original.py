"""Where the real TF-Agents is in use too, make its array specs and ours one family.

It accepts only instances of its own classes, so ours must derive from them. Importing it for that
would load TensorFlow, which takes seconds. So ours start from two placeholders, and change their
bases when the program itself imports it, be that before us or after. The standard library has no
call for "after this import", and Python asks nothing of ours in the original's `isinstance`. So
where TF-Agents is installed, an entry in `sys.meta_path` watches for it.
"""

import abc
import importlib.util
import sys

_MODULE = "tf_agents.specs.array_spec"


# Python lets a class change only to a base with the same slots. These are the original's.
class ArrayFields:
    __slots__ = ("_dtype", "_name", "_shape")


class BoundedFields(ArrayFields):
    __slots__ = ("_maximum", "_minimum")


class _Joiner:
    """Python shows it every import. It finds no module, and only notices when to act."""

    def __init__(self, plain: abc.ABCMeta, bounded: abc.ABCMeta) -> None:
        self._plain, self._bounded = plain, bounded
        self.is_done = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # The package imports many more modules after the one that we wait for.
        if not self.is_done and name.startswith("tf_agents."):
            self.join()

    def join(self) -> None:
        original = vars(sys.modules.get(_MODULE) or object)
        if "BoundedArraySpec" not in original:
            return
        self.is_done = True
        plain, bounded = original["ArraySpec"], original["BoundedArraySpec"]
        if (_slots(plain), _slots(bounded)) != (ArrayFields.__slots__, BoundedFields.__slots__):
            return  # a fork of it, or the drop-in itself under its name
        # Theirs count as instances of ours.
        self._plain.register(plain)
        self._bounded.register(bounded)
        # Ours derive from theirs. The first step keeps any class from having both sets of slots.
        self._bounded.__bases__ = (BoundedFields,)
        BoundedFields.__bases__ = self._plain.__bases__ = (plain,)
        self._bounded.__bases__ = (self._plain, bounded)


def _slots(cls: type) -> tuple[str, ...]:
    return tuple(sorted(vars(cls).get("__slots__", ())))


def mix_with_original(plain: abc.ABCMeta, bounded: abc.ABCMeta) -> None:
    joiner = _Joiner(plain, bounded)
    joiner.join()
    if not joiner.is_done and ("tf_agents" in sys.modules or importlib.util.find_spec("tf_agents")):
        sys.meta_path.insert(0, joiner)
