"""A build hook that keeps `pip install` from upgrading NumPy 1.

Where ml_dtypes is missing, pip takes its newest release, which needs NumPy 2. A fixed upper limit
would downgrade it for everyone else, so the limit is added only where it is needed.
"""

import subprocess
import sys


def dynamic_metadata(settings: object, project: object) -> dict[str, list[str]]:
    needs_limit = _installed("numpy").startswith("1.") and not _installed("ml_dtypes")
    return {"dependencies": ["ml_dtypes<0.6"] if needs_limit else []}


def _installed(package: str) -> str:
    """The package's version where pip is installing, or an empty string."""
    code = f"import importlib.metadata; print(importlib.metadata.version({package!r}))"
    # -E looks past pip's build environment, which is set up through PYTHONPATH.
    return subprocess.run([sys.executable, "-E", "-c", code], capture_output=True, text=True).stdout
