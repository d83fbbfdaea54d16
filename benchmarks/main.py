"""Measure specnest beside its peers. `benchmarks/run` sets up and calls this."""

import argparse
import platform
import re
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import specnest as sn

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs" / "performance.md"
MARK = "<!-- benchmarks/run --write-docs rewrites all below -->"

# Each part is a file here, whose `main()` prints Markdown.
PARTS = {
    "sampling": "Sampling, zeros and validation",
    "cliffs": "Batches and networks",
    "adapters": "Adapter",
    "spaces": "Gymnasium spaces",
    "summaries": "Summaries",
    "data_sets": "Data sets",
    "robot_data": "Robot data sets, beside lerobot-doctor",
    "kernels": "Kernels",
}


def run_part(name: str, write_docs: bool) -> str:
    """In a process of its own, so that no part inherits another's threads, caches or heap."""
    print("measuring", name, file=sys.stderr)
    begin = time.perf_counter()
    chart = ["--chart", str(PAGE.with_name("speed.svg"))] * (write_docs and name == "sampling")
    command = [sys.executable, "-c", f"import {name}; {name}.main()", *chart]
    tables = subprocess.check_output(command, cwd=HERE, encoding="utf-8").strip()
    print(f"{name} took {time.perf_counter() - begin:.0f} s", file=sys.stderr)
    return f"## {PARTS[name]}\n\n{tables}"


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    packages = ", ".join(
        f"{p} {version(p)}" for p in ("numpy", "torch", "jax", "gymnasium", "torchrl")
    )
    kernel, threads = sn.kernel_info()
    return (
        f"Measured on {model[1] if model else platform.machine()} with the {kernel} kernel and "
        f"{threads} threads; Python {platform.python_version()}, {packages}."
    )


def write_page(sections: dict[str, str]) -> None:
    """Replace the parts that were measured, and keep the others."""
    prose, _, figures = PAGE.read_text(encoding="utf-8").partition(MARK)
    pieces = re.split(r"<!-- part (\w+) -->", figures)
    sections = dict(zip(pieces[1::2], pieces[2::2], strict=True)) | sections
    parts = [f"<!-- part {n} -->\n\n{sections[n].strip()}" for n in PARTS if n in sections]
    PAGE.write_text("\n\n".join([prose + MARK, machine(), *parts]) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--write-docs", action="store_true", help="rewrite the figures in docs/")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"no part is called {unknown[0]!r}; there are {', '.join(PARTS)}")

    print(machine(), flush=True)
    failed = []
    for name in options.parts or PARTS:
        try:
            section = run_part(name, options.write_docs)
        except subprocess.CalledProcessError:
            failed.append(name)
            continue
        print(f"\n{section}", flush=True)
        if options.write_docs:
            write_page({name: section})
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
