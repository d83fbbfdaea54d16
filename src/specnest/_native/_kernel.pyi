"""The sampling kernel, in kernel/. docs/kernels.md describes it."""

from typing import Any

from numpy.typing import NDArray

def use_instruction_set(name: str, /) -> str:
    """Choose the best set that this CPU runs, from that one down, and give its name."""

def sample(
    jobs: tuple[tuple[Any, ...], ...], key: int, outer: tuple[int, ...], start: int, threads: int, /
) -> list[NDArray[Any]]:
    """An array for each job, as `_random/host.py` lays them out."""
