"""mypy on a user's program must flag its mistakes, and nothing else."""

import os
import re
import subprocess
import sys

import support

# Each mistake names the error that it must get.
PROGRAM = """
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import specnest as sn
from specnest import datasets


class Step(NamedTuple):
    joints: NDArray[np.float32]


joint = sn.Spec((7,), "float32", -1, 1)
spec = {"joints": joint}
batch = Step(np.zeros((4, 7), np.float32))

rows: Step = sn.take(batch, spec, slice(2))
rows = sn.put(batch, spec, slice(2), rows)
rows = sn.reshape_outer(sn.concatenate([rows, rows], spec), spec, (-1, 2))
rows = sn.clip(sn.denormalize(sn.normalize(rows, spec), spec), spec)
rows = sn.stack(sn.unstack(rows, spec), spec)
summary: sn.Summary = sn.summarize(batch, spec) + sn.summarize(rows, spec)
rows = summary.unstandardize(summary.standardize(batch))
wider: sn.Spec = joint.replace(maximum=2, name="joints")
width: int = sn.FlatLayout(spec, order="given").size
sn.sample_spec_nest(spec, 0, (4,), backend="torch")
sn.allocate(spec, (4,), path="buffer", mode="r+")
rows = sn.where(np.ones(4, bool), 0, sn.put(batch, spec, 0, {}, partial=True))
version: str = sn.__version__
leaf: sn.BaseSpec = sn.OneHotSpec(3)
changes: sn.Diff = sn.diff(spec, {"joints": sn.OptionalSpec(joint)})
table: sn.Description = sn.describe(spec)
part: sn.FrozenNest = sn.freeze(spec)["joints"]
report: datasets.Report = datasets.check("data.h5", spec, strict=True)
back: sn.Adapter = sn.Adapter(spec, spec).inverse()
layout: sn.FlatLayout = sn.FlatLayout.from_json(sn.FlatLayout(spec).to_json())
whole: sn.Summary = datasets.summarize("data.h5", spec)["joints"]

sn.where(np.ones(4, bool), 0, batch).jionts  # error: attr-defined
datasets.check("data.h5", frames="some")  # error: arg-type
datasets.summarize("data.h5", by_episode=True).mean  # error: attr-defined
summary.save("stats.json", format="csv")  # error: arg-type
sn.takes(batch, spec, 0)  # error: attr-defined
sn.take(batch, spec, 0).jionts  # error: attr-defined
sn.put(batch, spec, 0, rows).jionts  # error: attr-defined
sn.concatenate([batch, batch], spec).jionts  # error: attr-defined
sn.reshape_outer(batch, spec, (2, 2)).jionts  # error: attr-defined
sn.stack([batch, batch], spec).jionts  # error: attr-defined
sn.unstack(batch, spec)[0].jionts  # error: attr-defined
sn.where(np.ones(4, bool), batch, batch).jionts  # error: attr-defined
sn.pad([batch, batch], spec)[0].jionts  # error: attr-defined
sn.clip(batch, spec).jionts  # error: attr-defined
sn.normalize(batch, spec).jionts  # error: attr-defined
sn.denormalize(batch, spec).jionts  # error: attr-defined
summary.standardize(batch).jionts  # error: attr-defined
summary.variance  # error: attr-defined
summary + 1  # error: operator
sn.sample_spec_nest(spec, 0, backend="pytorch")  # error: arg-type
sn.zero_spec_nest(spec, backend="tf")  # error: arg-type
sn.convert(batch, spec, backend="cuda")  # error: arg-type
sn.allocate(spec, (4,), path="buffer", mode="write")  # error: arg-type
sn.FlatLayout(spec, order="random")  # error: arg-type
joint.replace(max=2)  # error: call-arg
joint.replace(name=3)  # error: arg-type
"""


def test_mypy_flags_a_users_mistakes_and_nothing_else(tmp_path):
    support.need("mypy")
    (program := tmp_path / "program.py").write_text(PROGRAM)
    # The project's settings keep mypy out of the frameworks, which would take it minutes.
    options = ["--config-file", support.ROOT / "pyproject.toml", "--follow-imports=silent"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "--cache-dir", os.devnull, program.name],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(support.ROOT / "src")},
    )
    lines = PROGRAM.splitlines()
    errors = re.findall(r"^program\.py:(\d+): error: .*\[([\w-]+)\]$", done.stdout, re.MULTILINE)
    flagged = {(lines[int(number) - 1], code) for number, code in errors}
    expected = {(line, line.partition("# error: ")[2]) for line in lines if "# error: " in line}
    assert flagged == expected, done.stdout + done.stderr
