"""Hold the measurements against the targets, as Markdown tables and one chart."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from workloads import REAL, WORKLOADS

EAGER_PEERS = ("TF-Agents", "Gymnasium", "TorchRL")
PEERS = (*EAGER_PEERS, "TF-Agents in tf.function")
ONE_THREAD = "specnest, one thread"


class Results(NamedTuple):
    times: dict[str, Any]  # microseconds by workload, operation and library
    gpu_times: dict[str, Any]
    memory: dict[str, Any]
    growth: dict[str, Any]
    import_milliseconds: float
    first_sample_milliseconds: float
    jax_platform: str


class Target(NamedTuple):
    """How many times faster specnest should be than the fastest of `rivals`, on each workload."""

    title: str
    operation: str
    rivals: tuple[str, ...]
    ratios: tuple[float | None, ...]
    ours: str = "specnest"
    rivals_operation: str | None = None


def _targets(jax_platform: str) -> list[Target]:
    small, hand, jax = (None,) * 3, ("NumPy by hand",), ("JAX by hand",)
    jitted = 1 / 2.5 if jax_platform == "cpu" else 1 / 1.2
    return [
        Target("sample, fastest peer", "sample", PEERS, (25, 25, 8, 8, 10)),
        Target("sample, fastest eager peer", "sample", EAGER_PEERS, (None,) * 5),
        Target("sample, NumPy by hand", "sample", hand, (3,) * 5),
        Target("sample on one thread, NumPy by hand", "sample", hand, (None,) * 5, ONE_THREAD),
        Target(
            "sample from a plain dict, fastest peer",
            "sample",
            PEERS,
            (10, 10, *small),
            "specnest, plain dict",
        ),
        Target(
            "sample to PyTorch, TorchRL",
            "torch sample",
            ("TorchRL",),
            (5,) * 5,
            "specnest",
            "sample",
        ),
        Target("zeros, fastest peer", "zeros", PEERS, (2, 2, *small)),
        Target("zeros, `np.zeros`", "zeros", hand, (None, None, *[1 / 1.15] * 3)),
        Target("outer shape, TF-Agents", "outer shape", ("TF-Agents",), (20,) * 5),
        Target("validate, fastest peer", "validate", PEERS, (4, 4, 2, 2, 2)),
        Target("stack 64, fastest peer", "stack", PEERS, (3, 3, *small)),
        Target("jit compile time, JAX by hand", "jit compile", jax, (None, 5, *small)),
        Target("jitted sample, JAX by hand", "jitted sample", jax, (jitted,) * 5),
    ]


_REAL_RATIOS = [
    Target("sample, fastest peer", "sample", PEERS, (None,) * len(REAL)),
    Target("sample, NumPy by hand", "sample", ("NumPy by hand",), (None,) * len(REAL)),
    Target("validate, fastest peer", "validate", PEERS, (None,) * len(REAL)),
]
_GPU_TARGETS = [
    Target("sample, PyTorch by hand", "sample", ("PyTorch by hand",), (1, 8, 1, 1, 1)),
    Target("sample, the fill", "sample", ("filling the output",), (*[None] * 3, *[1 / 1.5] * 2)),
]


def _speedup(times: dict[str, Any], target: Target) -> float | None:
    theirs = [times[target.rivals_operation or target.operation].get(r) for r in target.rivals]
    measured = [time for time in theirs if isinstance(time, float)]
    return min(measured) / times[target.operation][target.ours] if measured else None


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 2 else f"{value:.2f}"


def verdict(shown: str, holds: bool, goal: str) -> str:
    return f"{shown} ({goal})" if holds else f"**{shown} (misses {goal})**"


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _target_table(times: dict[str, Any], targets: list[Target]) -> str:
    def cell(figures: dict[str, Any], target: Target, goal: float | None) -> str:
        if (ratio := _speedup(figures, target)) is None:
            return "not measured"
        shown = f"{_number(ratio)}x"
        return shown if goal is None else verdict(shown, ratio >= goal, f"{goal:.2g}")

    return table(
        ["Operation, against", *times],
        (
            [target.title, *map(cell, times.values(), [target] * len(times), target.ratios)]
            for target in targets
        ),
    )


def _memory_table(memory: dict[str, Any]) -> str:
    def cell(peak: int, output: int) -> str:
        limit = 1.1 * output + 8e6
        return verdict(f"{peak / 1e6:.2f}", peak <= limit, f"{limit / 1e6:.1f}")

    return table(
        ["Peak MB (limit)", *memory],
        ([name, *(cell(*peaks[name]) for peaks in memory.values())] for name in memory["step"]),
    )


def _growth_table(growth: dict[str, Any]) -> str:
    def cell(name: str, ratio: float) -> str:
        is_ours = name in ("sample", "zeros", "validate")
        return verdict(f"{ratio:.1f}x", ratio <= 12, "12") if is_ours else f"{ratio:.1f}x"

    return table(
        ["Time for ten times the", *growth],
        ([name, *(cell(name, r[name]) for r in growth.values())] for name in growth["rows"]),
    )


def markdown(results: Results) -> str:
    standard = {name: results.times[name] for name in WORKLOADS}
    real = {name: times for name, times in results.times.items() if name not in WORKLOADS}
    loading = verdict(_number(results.import_milliseconds), results.import_milliseconds <= 30, "30")
    gpu = results.gpu_times
    sections = [
        "How many times faster specnest is. The target is in brackets.",
        _target_table(standard, _targets(results.jax_platform)),
        *(["Real environments, at 256 rows:", _target_table(real, _REAL_RATIOS)] if real else []),
        _memory_table(results.memory),
        _growth_table(results.growth),
        f"`import specnest`, in milliseconds beyond NumPy: {loading}. "
        f"With the first sample: {_number(results.first_sample_milliseconds)}.",
        *(["On the GPU:", _target_table(gpu, _GPU_TARGETS)] if gpu else []),
    ]
    return "\n\n".join(sections)


def chart(times: dict[str, Any], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "specnest", "font.size": 10}
    figure = Figure(figsize=(7.5, 3.2), layout="constrained")
    axes = figure.subplots()
    rivals = {"NumPy by hand": ("NumPy by hand",), "the fastest peer library": PEERS}
    for shift, colour, (label, names) in zip(
        (-0.2, 0.2), ("#9db7d5", "#24548c"), rivals.items(), strict=True
    ):
        ratios = [_speedup(times[name], Target("", "sample", names, ())) for name in WORKLOADS]
        places = [place + shift for place in range(len(ratios))]
        bars = axes.bar(places, ratios, 0.38, color=colour, label=f"against {label}")
        axes.bar_label(bars, [f"{_number(ratio)}x" for ratio in ratios], padding=2)
    axes.set_xticks(range(len(WORKLOADS)), list(WORKLOADS))
    axes.set(title="sample_spec_nest: times faster", yticks=[])
    axes.margins(y=0.12)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
