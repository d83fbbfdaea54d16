"""The oldest supported version of each framework.

The modules here hold all that differs between a framework's versions, and every private name that
we use. None of them imports its framework before it is called, so any layer may use them.
"""

import re

FLOORS = {"torch": "2.6", "jax": "0.4.38", "tensorflow": "2.15"}


def parse_version(text: str) -> tuple[int, ...]:
    """The leading numbers: `(2, 7, 0)` for `"2.7.0a0+git1234"`."""
    return tuple(int(number) for number in re.findall(r"\d+", text)[:3])


def require_version(package: str, installed: str, floor: str, user: str) -> None:
    if parse_version(installed) < parse_version(floor):
        raise ImportError(f"{user} needs {package} {floor} or later, but {installed} is installed")
