"""Compare the drop-in with TF-Agents 0.19, which is called and never read.

Run it with an interpreter that has specnest and TensorFlow. It fails on any difference that
docs/tf-agents.md does not list.
"""

import argparse
import collections
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from expected import RULES

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
REQUIREMENTS = [
    *("tensorflow-cpu==2.15.1", "tensorflow-probability==0.23.0", "tf-keras==2.15.1"),
    *("gin-config", "gym==0.23.0", "typing-extensions==4.5.0", "pillow"),
]


def prepare(environment, base_python):
    """The interpreter of an environment that has the original. It is made if it is absent."""
    python = environment / "bin" / "python"
    if not python.exists():
        subprocess.run([base_python, "-m", "venv", environment], check=True)
    pip = [python, "-m", "pip", "--quiet"]
    probe = "import importlib.util as u; raise SystemExit(not u.find_spec('tf_agents'))"
    if subprocess.run([python, "-c", probe]).returncode:
        subprocess.run([*pip, "install", *REQUIREMENTS], check=True)
        subprocess.run([*pip, "install", "--no-deps", "tf-agents==0.19.0"], check=True)
    return python


def record(python, package):
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [python, HERE / "record.py", package, "outcomes.json"],
            cwd=folder,
            env=os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"the cases did not run against {package}:\n{done.stderr[-3000:]}")
        return json.loads(Path(folder, "outcomes.json").read_text())


def way_of_differing(theirs, ours):
    if "raises" not in theirs:
        return "rejects" if "raises" in ours else None if theirs == ours else "result"
    if "raises" not in ours:
        return "accepts"
    return None if theirs["raises"][0] in ours["raises"] else "error"


def compare(theirs, ours):
    """Print a summary, and return whether every difference is listed."""
    page = (ROOT / "docs" / "tf-agents.md").read_text()
    rules = [rule for rule in RULES if f"| {rule[0]} |" in page]
    counts = collections.Counter()
    for case, outcome in theirs.items():
        label = "the same"
        if way := way_of_differing(outcome, ours[case]):
            expression = case.partition(": ")[2]
            labels = (r[0] for r in rules if way in r[1].split() and re.search(r[2], expression))
            label = next(labels, "NOT LISTED")
        if label == "NOT LISTED":
            print(f"{case}\n  original: {outcome}\n  drop-in:  {ours[case]}")
        counts[label] += 1
    for label, count in [*counts.most_common(), ("cases in all", len(theirs))]:
        print(f"{count:7,}  {label}")
    return not counts["NOT LISTED"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--env",
        type=Path,
        default=ROOT / "build" / "tf-agents-0.19",
        help="the original's virtual environment; made if absent (default: %(default)s)",
    )
    parser.add_argument("--python", default="python3.11", help="the Python 3.11 to make it with")
    options = parser.parse_args()
    theirs = record(prepare(options.env.absolute(), options.python), "tf_agents")
    sys.exit(not compare(theirs, record(sys.executable, "specnest.compat.tf_agents")))


if __name__ == "__main__":
    main()
