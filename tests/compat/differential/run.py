"""Compare the drop-in with TF-Agents 0.19, which is called and never read.

scripts/compare-tf-agents sets up and calls this. It fails on any difference that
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
    parser.add_argument("--tf-agents", metavar="PYTHON", help="an interpreter that has TF-Agents")
    python = parser.parse_args().tf_agents
    if python is None:
        python = subprocess.check_output(ROOT / "scripts" / "tf-agents-python", text=True).strip()
    theirs = record(os.path.abspath(python), "tf_agents")
    sys.exit(not compare(theirs, record(sys.executable, "specnest.compat.tf_agents")))


if __name__ == "__main__":
    main()
