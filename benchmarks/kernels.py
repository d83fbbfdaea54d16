"""The CPU kernel's instruction sets against each other, and the GPU kernel's machine code."""

import importlib.util
import itertools
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from report import table, verdict
from timing import race
from workloads import WORKLOADS, Leaf, Workload, map_leaves

import specnest as sn
from specnest._native import KERNELS, requested
from specnest._random import host
from specnest._random.plan import DrawPlan, draw_between

GOALS = {("avx512", "control"): 1.5, ("avx512", "pixels"): 1.5}

# The leaves that take the GPU kernel's common path, and the most instructions for each element.
GPU_LEAVES = {
    "float32, per-element bounds": (WORKLOADS["control"].nest["observation"], 40),
    "float32, one pair of bounds": (WORKLOADS["control"].nest["action"], 40),
    "uint8, full range": (WORKLOADS["pixels"].nest["frames"], 10),
}


def _time_sets(workload: Workload, names: list[str]) -> dict[str, float]:
    spec = sn.freeze(map_leaves(lambda leaf: sn.Spec(*leaf), workload.nest))
    seeds = itertools.count()

    def sampler(name: str) -> Callable[[], Any]:
        def sample() -> Any:
            host._kernel.use_instruction_set(name)
            return sn.sample_spec_nest(spec, next(seeds), workload.outer)

        return sample

    return race({name: [sampler(name)] for name in names})


def instruction_sets() -> str:
    names = [n for n in KERNELS[:-1] if host._kernel and host._kernel.use_instruction_set(n) == n]
    if len(names) < 2:
        return "This machine has no vector kernel to measure."
    sn.set_num_threads(1)
    times = {w: _time_sets(WORKLOADS[w], names) for w in ("control", "pixels", "choices")}
    host._kernel.use_instruction_set(requested)

    def cell(better: str, worse: str, workload: str) -> str:
        ratio = times[workload][worse] / times[workload][better]
        goal = GOALS.get((better, workload))
        return verdict(f"{ratio:.2f}x", ratio >= goal, str(goal)) if goal else f"{ratio:.2f}x"

    return table(
        ["Times faster, on one thread", *times],
        (
            [f"{better} against {worse}", *(cell(better, worse, w) for w in times)]
            for better, worse in itertools.pairwise(names)
        ),
    )


class MachineCode(NamedTuple):
    """Static counts, with every branch included."""

    per_element: float
    store_bytes: int  # of the narrowest store
    calls: int  # a 64-bit division is one
    spills: int
    registers: int


def machine_code(leaf: Leaf, start: int = 0) -> MachineCode:
    """Compile the kernel that a sample of this leaf would launch, for sm_90, and read it."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from specnest._backends.torch import launches
    from specnest._backends.torch.kernel import fill

    spec = sn.Spec(*leaf)
    draw = draw_between(0, spec.shape, spec._kind.low, spec._kind.high)
    (group,) = launches.group_draws(DrawPlan([draw]))
    options = launches.kernel_options(group, 2**28, start)
    types = [f"*i{8 * spec.dtype.itemsize}", "*i64", "*i32", "*i64", "i32", "i64", "i64", "i64"]
    signature = dict(zip(fill.arg_names, types + ["constexpr"] * len(options), strict=True))
    # Triton learns this at a launch, from addresses that PyTorch always aligns.
    aligned = {(position,): [["tt.divisibility", 16]] for position in range(3)}
    source = ASTSource(fill, signature, options, aligned)
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "fill.cubin")
        binary.write_bytes(compiled.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "-sass", "-res-usage", binary]
        listing = subprocess.check_output(command, text=True)
    names = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?([A-Z][\w.]*)", listing)
    store_bits = [re.search(r"\d+|$", name)[0] or 32 for name in names if name.startswith("STG")]
    threads, elements = 32 * compiled.metadata.num_warps, options["blocks"] * 128 / options["width"]
    return MachineCode(
        len(names) * threads / elements,
        min(map(int, store_bits)) // 8,
        sum(name.startswith("CALL") for name in names),
        sum(name.startswith(("STL", "LDL")) for name in names),
        int(re.search(r"REG:(\d+)", listing)[1]),
    )


def gpu_instructions() -> str:
    if not importlib.util.find_spec("triton"):
        return "The GPU kernel was not compiled, since Triton is not installed."

    def row(name: str, leaf: Leaf, most: int) -> list[str]:
        code = machine_code(leaf)
        return [
            name,
            verdict(f"{code.per_element:.1f}", code.per_element <= most, str(most)),
            verdict(str(code.store_bytes), code.store_bytes == 16, "16"),
            *(verdict(str(count), not count, "0") for count in (code.calls, code.spills)),
            str(code.registers),
        ]

    header = ["Triton kernel for sm_90, not run", "Instructions for each element", "Bytes a store"]
    rows = [row(name, *case) for name, case in GPU_LEAVES.items()]
    return table([*header, "Calls", "Spills", "Registers"], rows)


def main() -> None:
    print(instruction_sets(), gpu_instructions(), sep="\n\n")


if __name__ == "__main__":
    main()
