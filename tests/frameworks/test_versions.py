"""Frameworks that are too old, or that have lost a private name, cost only what needs them."""

import inspect
import sys
import sysconfig
import textwrap
import types

import pytest

import specnest as sn
from specnest import Spec
from support import ROOT, assert_same, need, run_python, to_backend

NEST = {"x": Spec((3,), "float32", -1, [1, 2, 3])}

NUMPY_CALLS = """
import dataclasses, numpy, specnest as sn
Pair = dataclasses.make_dataclass("Pair", ["a", "b"])
nest = Pair(sn.Spec((2,), "float32", 0, 1), sn.Spec((), "string"))
for seed in (None, 1, numpy.random.default_rng(0)):
    sn.validate(sn.clip(sn.sample_spec_nest(nest, seed, 2), nest), nest)
"""


def run(*parts):
    return run_python("\n".join(map(textwrap.dedent, parts)))


def test_below_a_floor_only_that_backend_fails():
    stand_ins = """
        import sys, types
        old = {"torch": "1.13.1+cu117", "jax": "0.4.37", "tensorflow": "2.9.0-rc1"}
        for name in [*old, "torch._dynamo", "jax.tree_util"]:
            sys.modules[name] = types.ModuleType(name)
            sys.modules[name].__version__ = old.get(name)
    """
    each_backend = """
        for name in old:
            try:
                sn.zero_spec_nest(nest, backend=name)
            except ImportError as error:
                print(error)
    """
    assert run(stand_ins, NUMPY_CALLS, each_backend).splitlines() == [
        "specnest's torch backend needs torch 2.6 or later, but 1.13.1+cu117 is installed",
        "specnest's jax backend needs jax 0.4.38 or later, but 0.4.37 is installed",
        "specnest's tensorflow backend needs tensorflow 2.15 or later, but 2.9.0-rc1 is installed",
    ]


def test_an_old_scipy_still_makes_sparse_matrices(monkeypatch):
    monkeypatch.setattr(need("scipy"), "__version__", "1.11.4")
    nest = {"a": sn.SparseSpec((4, 4), "float32")}
    sn.validate(sn.sample_spec_nest(nest, 0), nest)
    with pytest.raises(ImportError, match=r"^a: a sparse 3-D array needs scipy 1\.15 or later"):
        sn.sample_spec_nest(nest, 0, 2)


def test_a_framework_that_is_half_imported_or_blocked():
    run(
        "import sys, types",
        "sys.modules |= {name: types.ModuleType(name) for name in ('torch', 'jax')}",
        "sys.modules['tensorflow'] = None",
        NUMPY_CALLS,
    )


def test_numpy_calls_beside_each_framework(backend):
    if backend == "torch":  # this loads the compiler
        torch = need("torch")
        torch.optim.SGD([torch.zeros(1, requires_grad=True)])
    exec(NUMPY_CALLS, {"__name__": __name__})


def test_torch_without_its_private_names(monkeypatch):
    torch = need("torch")
    with monkeypatch.context() as patch:
        patch.delattr(torch._C, "_len_torch_dispatch_stack")
        patch.delattr(torch._C._functorch, "is_functorch_wrapped_tensor")
        patch.delitem(sys.modules, "torch._dynamo", raising=False)
        sample = sn.sample_spec_nest(NEST, torch.tensor(1), 2)
        sn.validate(sn.clip(sample, NEST), NEST)
        assert not sn.conforms({"x": sample["x"] + 9}, NEST)
    assert_same(sample, sn.sample_spec_nest(NEST, 1, 2))


def test_jax_without_its_trace_state():
    need("jax")
    hide = """
        import jax, jax.extend.core
        for module in (jax.core, jax.extend.core):
            module.get_opaque_trace_state = None
    """
    under_jit = """
        print(jax.jit(lambda: sn.sample_spec_nest(nest.a, 1, backend="jax"))().tolist())
        try:
            jax.jit(lambda: sn.sample_spec_nest(nest.a))()
        except ValueError as error:
            print(error)
    """
    sample, refusal = run(hide, NUMPY_CALLS, under_jit).splitlines()
    assert sample == str(sn.sample_spec_nest(Spec((2,), "float32", 0, 1), 1).tolist())
    assert "pass backend='jax'" in refusal


def test_tensorflow_without_its_private_names(monkeypatch):
    tf, seed = need("tensorflow"), to_backend(1, "tensorflow")
    monkeypatch.setattr(tf, "__internal__", types.SimpleNamespace())
    nest = NEST | {"text": Spec((), "string")}
    assert_same(sn.sample_spec_nest(nest, seed), sn.sample_spec_nest(nest, 1))


def test_private_names_stay_in_their_modules():
    marks = ("torch._", "jax._", "__internal__", "tensorflow.python", "_dynamo_marked", "_info__")
    source = ROOT / "src" / "specnest"
    found = [
        f"{path.relative_to(source)}: {mark}"
        for path in source.rglob("*.py")
        for mark in marks
        if mark in path.read_text("utf-8") and path.name not in ("versions.py", "tracing.py")
    ]
    assert found == []


def test_every_entry_point_is_marked():
    """Unmarked, AutoGraph would rewrite it, and a Dynamo older than 2.11 would misread it."""
    exported = {name: getattr(sn, name) for name in sn.__all__}
    functions = {name: obj for name, obj in exported.items() if inspect.isfunction(obj)}
    assert [name for name, obj in functions.items() if not hasattr(obj, "autograph_info__")] == []


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="Python has a GIL")
def test_the_gil_stays_off():
    assert run(NUMPY_CALLS, "import sys; print(sys._is_gil_enabled())") == "False"
