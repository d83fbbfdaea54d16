"""Stop a call at each of its file operations in turn. For a fresh interpreter, since it forks."""

import io
import itertools
import os
import signal
import sys

_CHANGE_NOTHING = {"fspath", "_path_normpath", "_path_splitroot_ex", "getcwd", "urandom", "getpid"}
_CHANGE_NOTHING |= {"stat", "lstat", "fstat", "read", "tell", "seek", "fileno", "scandir"}
_CHANGE_NOTHING |= {"close", "__exit__"}
_FINISHED = 7


def _is_file_operation(function):
    is_method = isinstance(getattr(function, "__self__", None), io.IOBase)
    is_system = getattr(function, "__module__", None) in ("posix", "fcntl", "io", "_io")
    return (is_method or is_system) and function.__name__ not in _CHANGE_NOTHING


def _stop(how):
    if how == "fail":
        raise OSError("injected")
    if how == "interrupt":
        raise KeyboardInterrupt
    os.kill(os.getpid(), getattr(signal, how))


def _child(call, how, step):
    operations = itertools.count()

    def watch(frame, event, function):
        if event == "c_call" and _is_file_operation(function) and next(operations) == step:
            _stop(how)

    sys.setprofile(watch)
    try:
        call()
    finally:
        sys.setprofile(None)
        os._exit(_FINISHED if next(operations) <= step else 0)


def at_every_step(prepare, call, how):
    """Yield after each child that was stopped: by a signal's name, "fail" or "interrupt"."""
    for step in itertools.count():
        prepare()
        if not (child := os.fork()):
            _child(call, how, step)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == _FINISHED:
            return
        yield step
