"""Pin the public names and signatures. A change to public_api.txt belongs in the changelog."""

import importlib
import inspect

import specnest as sn
from support import ROOT, has_full_graphs, need, run_python

MODULES = {
    "interop.dm_env": "dm_env",
    "interop.gymnasium": "gymnasium",
    "interop.hypothesis": "hypothesis",
    "interop.onnx": "onnx",
    "interop.tensorflow": "tensorflow",
    "interop.torch": "torch",
    "interop.torchrl": "torchrl",
    "datasets": "numpy",
}


def public_objects():
    found = {name: getattr(sn, name) for name in sn.__all__} | {"Spec.replace": sn.Spec.replace}
    for module, package in MODULES.items():
        need(package)
        home = importlib.import_module(f"specnest.{module}")
        found |= {f"{module}.{name}": getattr(home, name) for name in home.__all__}
    return found


def spell(name, obj):
    parameters = inspect.signature(obj).parameters.values()
    return f"{name}{inspect.Signature([p.replace(annotation=p.empty) for p in parameters])}"


def test_names_and_signatures():
    pinned = (ROOT / "tests" / "public_api.txt").read_text().splitlines()
    assert [spell(*item) for item in public_objects().items()] == pinned


def test_nothing_else_is_exposed():
    submodules = {"cli", "compat", "datasets", "interop"}
    assert {name for name in dir(sn) if name[0] != "_"} - submodules == set(sn.__all__)


def test_the_version_is_the_packages():
    assert f'\nversion = "{sn.__version__}"\n' in (ROOT / "pyproject.toml").read_text()


def test_each_has_an_example():
    assert [name for name, obj in public_objects().items() if ">>>" not in obj.__doc__] == []


def test_a_name_may_first_be_used_inside_compiled_code():
    need("torch")
    code = f"""import torch, specnest as sn
spec = sn.Spec((), "float32", 0, 1)
step = lambda x: sn.take(sn.clip(x, spec), spec, 1)
step = torch.compile(step, fullgraph={has_full_graphs()}, backend="eager")
print(step(torch.tensor([0.0, 5.0])))"""
    assert run_python(code) == "tensor(1.)"
