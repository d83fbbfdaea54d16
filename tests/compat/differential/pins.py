"""Where the drop-in differs from the original, hold each case to its one expected outcome.

A line of pinned.txt has a label of the docs, a function, what it does, and a digest for each case.
The digest covers the mode, the expression, and the exception's type or the whole result.
"""

import collections
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from expected import RULES

PINNED = Path(__file__).with_name("pinned.txt")
PAGE = Path(__file__).resolve().parents[3] / "docs" / "tf-agents.md"
NOT_LISTED = "NOT LISTED"


class Difference(NamedTuple):
    case: str
    label: str
    theirs: dict
    ours: dict

    @property
    def pin(self):
        """Its line's heading in pinned.txt, and its digest."""
        names = re.findall(r"(?:ar|ts|nu|co|specs|AS|BA)(?:\.\w+)?(?=\()", self.case)
        action = f"raises {self.ours['raises'][0]}" if "raises" in self.ours else "returns"
        digest = hashlib.sha256(f"{self.case} {self.ours.get('result')}".encode()).hexdigest()
        return f"{self.label} | {names[0]} | {action}", digest[:6]


def way_of_differing(theirs, ours):
    if "raises" not in theirs:
        return "rejects" if "raises" in ours else None if theirs == ours else "result"
    if "raises" not in ours:
        return "accepts"
    return None if theirs["raises"][0] in ours["raises"] else "error"


def differences(theirs, ours):
    page = PAGE.read_text(encoding="utf-8")
    rules = [rule for rule in RULES if f"| {rule[0]} |" in page]
    found = []
    for case, outcome in theirs.items():
        if way := way_of_differing(outcome, ours[case]):
            expression = case.partition(": ")[2]
            labels = (r[0] for r in rules if way in r[1].split() and re.search(r[2], expression))
            found.append(Difference(case, next(labels, NOT_LISTED), outcome, ours[case]))
    return found


def read():
    lines = [line.rpartition(" | ") for line in PINNED.read_text().splitlines()]
    return {(heading, digest) for heading, _, digests in lines for digest in digests.split()}


def write(found):
    digests = collections.defaultdict(list)
    for heading, digest in sorted({each.pin for each in found if each.label != NOT_LISTED}):
        digests[heading].append(digest)
    PINNED.write_text("".join(f"{head} | {' '.join(rest)}\n" for head, rest in digests.items()))


def unexpected(found):
    pinned = read()
    return [
        f"{each.case} ({each.label})\n  original: {each.theirs}\n  drop-in:  {each.ours}"
        for each in found
        if each.pin not in pinned
    ]


def outdated(found):
    """The pins that no case has met. `found` must come from all of the cases."""
    unmet = collections.Counter(heading for heading, _ in read() - {each.pin for each in found})
    return [f"{count} cases no longer do as pinned: {heading}" for heading, count in unmet.items()]
