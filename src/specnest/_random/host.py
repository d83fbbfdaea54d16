"""Make a plan's draws in host memory: with the C kernel if it was built, else with NumPy."""

import os
from typing import Any, NamedTuple

from specnest import _native
from specnest._base.bounds import Array, as_runs
from specnest._base.dims import parse_size
from specnest._base.dtypes import FORMATS, NUMPY
from specnest._base.tracing import outside_graph, skip_autograph
from specnest._random import reference
from specnest._random.plan import DrawPlan
from specnest._random.stream import Draw

# Beyond this many, memory bandwidth is the limit and more threads only cost their start.
_MOST_DEFAULT_THREADS = 8
_MOST_THREADS = 256


def _default_threads() -> int:
    if text := os.environ.get("SPECNEST_NUM_THREADS", "").strip():
        if not text.isdecimal() or not 1 <= int(text) <= _MOST_THREADS:
            raise ValueError(f"SPECNEST_NUM_THREADS must be 1 to {_MOST_THREADS}, got {text!r}")
        return int(text)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_DEFAULT_THREADS)


_kernel = _native.load("specnest._native._kernel")
_name = _kernel.use_instruction_set(_native.requested) if _kernel else "numpy"
_threads = _default_threads()


class KernelInfo(NamedTuple):
    kernel: str
    threads: int


@skip_autograph
def kernel_info() -> KernelInfo:
    """Which code samples on the host, and on how many threads.

    Example:
        >>> sn.kernel_info().kernel in ("avx512", "avx2", "neon", "portable", "numpy")
        True
    """
    return KernelInfo(_name, _threads if _kernel else 1)


@skip_autograph
def set_num_threads(count: int) -> None:
    """Limit the threads that fill large outputs and decode videos. No result depends on it.

    Example:
        >>> before = sn.kernel_info().threads
        >>> sn.set_num_threads(1)
        >>> sn.kernel_info().threads
        1
        >>> sn.set_num_threads(before)
    """
    global _threads
    if not 1 <= parse_size(count, "count") <= _MOST_THREADS:
        raise ValueError(f"count must be 1 to {_MOST_THREADS}, got {count}")
    _threads = int(count)


def sample(plan: DrawPlan, key: int, outer: tuple[int, ...], start: int) -> list[Array]:
    if _kernel is None:
        return [outside_graph(reference.sample)(draw, key, outer, start) for draw in plan.draws]
    jobs = plan.cache.get("host") or plan.cache.keep("host", outside_graph(_jobs)(plan.draws))
    return _kernel.sample(jobs, key, outer, start, _threads)


def _jobs(draws: tuple[Draw, ...]) -> tuple[tuple[Any, ...], ...]:
    """The draws as kernel/module.c reads them."""
    laid_out: dict[Any, tuple[int, bytes]] = {}
    jobs = []
    for draw in draws:
        if (draw.table, draw.shape) not in laid_out:
            laid_out[draw.table, draw.shape] = _lay_out(draw)
        fraction_bits = FORMATS[draw.dtype].fraction_bits if draw.dtype in FORMATS else 0
        head = (NUMPY[draw.dtype], draw.shape, draw.stream, draw.width, fraction_bits, draw.by_bits)
        jobs.append(head + laid_out[draw.table, draw.shape])
    return tuple(jobs)


def _lay_out(draw: Draw) -> tuple[int, bytes]:
    repeat, runs = as_runs(draw.table.unpack(), draw.shape)
    # A large table is usually laid out already, and then it is not copied.
    return repeat, draw.table.data if runs.nbytes == len(draw.table.data) else runs.tobytes()
