"""Compare the drop-in with TF-Agents 0.19, which is called and never read.

scripts/compare-tf-agents sets up and calls this. It fails unless every case does what the
original does, or exactly what pinned.txt says.
"""

import argparse
import collections
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pins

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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tf-agents", metavar="PYTHON", help="an interpreter that has TF-Agents")
    parser.add_argument("--pin", action="store_true", help="rewrite pinned.txt, for you to review")
    args = parser.parse_args()
    python = args.tf_agents
    if python is None:
        python = subprocess.check_output(ROOT / "scripts" / "tf-agents-python", text=True).strip()
    theirs = record(os.path.abspath(python), "tf_agents")
    ours = record(sys.executable, "specnest.compat.tf_agents")
    found = pins.differences(theirs, ours)
    if args.pin:
        pins.write(found)
    faults = pins.unexpected(found) + pins.outdated(found)
    labels = collections.Counter(difference.label for difference in found)
    counts = [("the same", len(theirs) - len(found)), *labels.most_common()]
    for label, count in [*counts, ("cases in all", len(theirs))]:
        print(f"{count:7,}  {label}")
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
