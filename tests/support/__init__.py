"""What the test modules share: backends, modes, data and comparisons."""

import contextlib
import importlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import specnest as sn

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"
CORE_ONLY = bool(os.environ.get("SPECNEST_TEST_CORE_ONLY"))
# In a pinned stack, the packages that it has. None in the full environment.
STACK = [] if CORE_ONLY else os.environ.get("SPECNEST_TEST_STACK", "").split() or None
ONLY_IN_STACKS = ["tf_agents"]  # its pins rule out the full environment
IN_CI = bool(os.environ.get("CI"))

BACKENDS = ["numpy", *(n for n in ("torch", "jax", "tensorflow") if STACK is None or n in STACK)]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
NUMBERS = ["bool", *INTEGERS, *FLOATS, "complex64", "complex128"]


def need(module):
    """Import an optional package. Missing where CI or a stack should have it, it is a failure."""
    package = module.partition(".")[0]
    required = IN_CI and package not in ONLY_IN_STACKS if STACK is None else package in STACK
    return importlib.import_module(module) if required else pytest.importorskip(module)


def version_of(package):
    """The first two numbers of an installed package's version."""
    return tuple(int(part) for part in need(package).__version__.split(".")[:2])


def data_files(pattern):
    """Files of the data folder as test parameters, or one skip if it is absent."""
    found = [pytest.param(path, id=path.stem) for path in sorted(DATA.glob(pattern))]
    assert found or not IN_CI or CORE_ONLY, f"no {DATA / pattern}"
    return found or [pytest.param(None, marks=pytest.mark.skip(reason=f"no {DATA / pattern}"))]


def real_spec(path):
    """The nest in one of the data folder's specs/*.json."""

    def number(bound):
        if isinstance(bound, list):
            return [number(item) for item in bound]
        return float(bound) if isinstance(bound, str) else bound

    def read(node):
        if "dict" in node:
            return {key: read(child) for key, child in node["dict"].items()}
        if "tuple" in node:
            return tuple(map(read, node["tuple"]))
        if "list" in node:
            return list(map(read, node["list"]))
        bounds = [number(node.get(side)) for side in ("minimum", "maximum")]
        return sn.Spec(node["shape"], node["dtype"], *bounds)

    return read(json.loads(path.read_text())["spec"])


def run_python(code, **environment):
    """The output of a fresh interpreter."""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout.strip()


@contextlib.contextmanager
def using(backend):
    module = need(backend)
    if backend != "jax":
        yield
        return
    with (module if hasattr(module, "enable_x64") else need("jax.experimental")).enable_x64(True):
        yield


class Mode(NamedTuple):
    name: str
    backend: str
    wrap: Callable  # a function of tensors, as this mode runs it

    @property
    def traces(self):
        return self.name != self.backend and (self.backend != "torch" or has_full_graphs())

    def run(self, function, *arguments):
        """Call with NumPy arguments, and get NumPy results."""
        return to_numpy(self.wrap(function)(*(to_backend(a, self.backend) for a in arguments)))


def has_full_graphs():
    """Whether `torch.compile` traces specnest. An older one runs it between two graphs."""
    return version_of("torch") >= (2, 11)


def _torch_compile(function, compiler="aot_eager"):
    torch = need("torch")
    torch.compiler.reset()
    return torch.compile(function, fullgraph=has_full_graphs(), backend=compiler)


_COMPILED = [
    Mode("torch.compile", "torch", _torch_compile),
    Mode("jax.jit", "jax", lambda f: need("jax").jit(f)),
    Mode("tf.function", "tensorflow", lambda f: need("tensorflow").function(f)),
    Mode("tf.xla", "tensorflow", lambda f: need("tensorflow").function(f, jit_compile=True)),
]
MODES = [Mode(name, name, lambda function: function) for name in BACKENDS]
MODES += [mode for mode in _COMPILED if mode.backend in BACKENDS]


def map_nest(function, nest):
    if isinstance(nest, Mapping):
        return {key: map_nest(function, nest[key]) for key in nest.keys()}  # noqa: SIM118
    if isinstance(nest, list | tuple):
        children = [map_nest(function, child) for child in nest]
        return type(nest)(*children) if hasattr(nest, "_fields") else type(nest)(children)
    return None if nest is None else function(nest)


def leaves(nest):
    found = []
    map_nest(found.append, nest)
    return found


def to_backend(nest, backend):
    def convert(leaf):
        array = np.array(leaf)
        if backend == "tensorflow":
            return need("tensorflow").constant(array)
        if backend == "numpy" or array.dtype.kind in "UO":
            return array
        if backend == "jax":
            return need("jax").numpy.asarray(array)
        torch = need("torch")
        if array.dtype == ml_dtypes.bfloat16:
            return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
        return torch.from_numpy(array)

    return map_nest(convert, nest)


def to_numpy(nest):
    """Dense NumPy arrays, with strings as str."""

    def convert(leaf):
        package = type(leaf).__module__.partition(".")[0]
        if package == "torch":
            torch, leaf = need("torch"), leaf.detach().to_dense()
            if leaf.dtype == torch.bfloat16:
                return leaf.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
        elif type(leaf).__name__ == "SparseTensor":
            leaf = need("tensorflow").sparse.to_dense(leaf)
        elif hasattr(leaf, "todense"):
            leaf = leaf.todense()
        array = np.asarray(leaf)
        return array.astype(str) if array.dtype.kind in "OS" else array

    return map_nest(convert, nest)


def assert_same(actual, expected):
    """The same structure, dtypes, shapes and bits."""

    def fingerprint(array):
        if array.dtype.kind == "U":
            return "string", array.shape, array.tolist()
        return array.dtype.name, array.shape, array.tobytes().hex()

    assert map_nest(fingerprint, to_numpy(actual)) == map_nest(fingerprint, to_numpy(expected))
