"""Run every example: in docstrings, in the docs and in examples/."""

import ast
import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import specnest as sn
from support import IN_CI, ROOT
from support.pages import blocks_of, run_doctest, run_page

pytestmark = pytest.mark.skipif(
    not IN_CI and not all(map(find_spec, ["torch", "jax", "tensorflow", "gymnasium"])),
    reason="the examples use every framework",
)

PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if blocks_of(page)]


def docstrings():
    for file in sorted(ROOT.glob("src/**/*.py")):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                text = ast.get_docstring(node) or ""
                if ">>>" in text:
                    yield pytest.param(text, id=f"{file.stem}.{getattr(node, 'name', '')}")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("text", list(docstrings()))
def test_docstring(text):
    assert run_doctest(text, {"sn": sn, "np": np, "__name__": "__main__"}, "docstring")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    run_page(page)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda file: file.name)
def test_example(script):
    environment = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, env=environment, timeout=300
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout
