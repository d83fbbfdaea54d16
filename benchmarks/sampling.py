"""Sampling, zeros, validation and stacking, beside the peers in one run."""

import argparse
import itertools
import json
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import contenders
import jax
import report
import torch
from timing import measure, race
from workloads import GROWTH, REAL_OPERATIONS, WORKLOADS, Workload, leaves_of, real_workloads

import specnest as sn

HERE = Path(__file__).resolve().parent


def on_cpu(workload: Workload, is_real: bool) -> dict[str, Any]:
    libraries = {
        "specnest": contenders.specnest(workload),
        "specnest, plain dict": {"sample": contenders.specnest(workload, dict)["sample"]},
        "Gymnasium": contenders.gymnasium_spaces(workload),
        "TorchRL": contenders.torchrl_specs(workload),
        "NumPy by hand": contenders.by_hand(workload),
    }
    if is_real:
        return measure(workload, libraries, REAL_OPERATIONS)
    results = measure(workload, libraries)
    threads = sn.kernel_info().threads
    sn.set_num_threads(1)
    results["sample"] |= race({report.ONE_THREAD: libraries["specnest"]["sample"]})
    sn.set_num_threads(threads)
    return results


def under_jit(workload: Workload) -> dict[str, Any]:
    keys = itertools.cycle(list(jax.random.split(jax.random.key(0), 1000)))
    compile_times, libraries = {}, {}
    for name, sampler in contenders.jax_samplers(workload).items():
        begin = time.perf_counter()
        program = jax.jit(sampler).lower(next(keys)).compile()
        compile_times[name] = 1e6 * (time.perf_counter() - begin)
        run = lambda program=program: jax.block_until_ready(program(next(keys)))  # noqa: E731
        libraries[name] = {"jitted sample": [run]}
    return {"jit compile": compile_times} | measure(workload, libraries)


def _operations(workload: Workload) -> tuple[dict[str, Callable[[], Any]], int]:
    spec, outer, seeds = sn.freeze(contenders.spec_of(workload)), workload.outer, itertools.count()
    batch = sn.sample_spec_nest(spec, 0, outer)
    operations = {
        "sample": lambda: sn.sample_spec_nest(spec, next(seeds), outer),
        "zeros": lambda: sn.zero_spec_nest(spec, outer),
        "validate": lambda: sn.validate(batch, spec),
    }
    return operations, sum(leaf.nbytes for leaf in leaves_of(batch))


def peak_memory(workload: Workload) -> dict[str, tuple[int, int]]:
    """For each operation: the most bytes allocated at once, and the bytes of its output."""
    operations, size = _operations(workload)
    peaks = {}
    for name, call in operations.items():
        tracemalloc.start()
        call()
        peaks[name] = tracemalloc.get_traced_memory()[1], 0 if name == "validate" else size
        tracemalloc.stop()
    return peaks


def growth(small: Workload, large: Workload) -> dict[str, float]:
    def calls(workload: Workload) -> dict[str, Callable[[], Any]]:
        return _operations(workload)[0] | {
            "`np.zeros` by hand": contenders.by_hand(workload)["zeros"][0],
            "filling the output": contenders.floor(workload)["sample"][0],
        }

    smaller, larger = calls(small), calls(large)
    times = {name: race({"small": [smaller[name]], "large": [larger[name]]}) for name in smaller}
    return {name: pair["large"] / pair["small"] for name, pair in times.items()}


def import_milliseconds(then: str = "pass") -> float:
    code = (
        "import time, numpy; begin = time.perf_counter(); import specnest as sn; "
        f"{then}; print(1000 * (time.perf_counter() - begin))"
    )
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7))


def on_gpu() -> dict[str, Any]:
    workloads = {name: WORKLOADS[name] for name in ("step", "agents", "control")} | {
        "large control": WORKLOADS["control"]._replace(outer=(262_144,)),
        "large pixels": WORKLOADS["pixels"]._replace(outer=(16_384,)),
    }
    return {name: measure(w, contenders.on_cuda(w)) for name, w in workloads.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tf-agents", metavar="PYTHON", help="by default, one is set up")
    parser.add_argument("--specs", type=Path, default=HERE.parents[1] / "shared/data/specs")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()

    times = {}
    for name, workload in (WORKLOADS | real_workloads(options.specs)).items():
        print("measuring", name, file=sys.stderr)
        times[name] = on_cpu(workload, name not in WORKLOADS)
    print("measuring TF-Agents", file=sys.stderr)
    set_up = HERE.parent / "scripts" / "tf-agents-python"
    python = options.tf_agents or subprocess.check_output([set_up], text=True).strip()
    command = [python, HERE / "tf_agents_peer.py", options.specs]
    for name, operations in json.loads(subprocess.check_output(command)).items():
        for operation, figures in operations.items():
            times[name][operation] |= figures
    print("measuring JAX, memory, growth and import", file=sys.stderr)
    for name, workload in WORKLOADS.items():
        times[name] |= under_jit(workload)
    results = report.Results(
        times,
        on_gpu() if torch.cuda.is_available() else {},
        {n: peak_memory(w) for n, w in (WORKLOADS | {"control x10": GROWTH["rows"][0]}).items()},
        {name: growth(*sizes) for name, sizes in GROWTH.items()},
        import_milliseconds(),
        import_milliseconds("sn.sample_spec_nest(sn.Spec((3,), 'float32'), 0)"),
        jax.default_backend(),
    )
    print(report.markdown(results))
    if options.chart:
        report.chart(times, options.chart)


if __name__ == "__main__":
    main()
