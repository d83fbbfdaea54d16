"""Let a forked child use the modules that another thread was importing at that moment.

We import much on first use. Python holds a lock for each module that is being imported, and a child
inherits it without the thread that would release it. Waiting for that thread before the fork could
deadlock, since other modules' hooks hold their own locks by then. So the child starts those imports
afresh. Python has no public way to find them.
"""

import _thread
import importlib._bootstrap
import os
import sys


def _forget_unfinished_imports() -> None:
    locks = getattr(importlib._bootstrap, "_module_locks", {})
    importing_for_us = set()
    for name, reference in list(locks.items()):  # in each thread, the outermost import comes first
        lock, package = reference(), name.partition(".")[0]
        if lock is None or lock.owner == _thread.get_ident():
            continue
        if package == "specnest":
            importing_for_us.add(lock.owner)
        if lock.owner in importing_for_us or package in sys.stdlib_module_names:
            locks.pop(name, None)
            if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
                _forget(name)


def _forget(module: str) -> None:
    """With its submodules, which a new copy of a package would not have as attributes."""
    for name in list(sys.modules):
        if name == module or name.startswith(f"{module}."):
            del sys.modules[name]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_unfinished_imports)
