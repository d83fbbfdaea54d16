"""Pin the public names and signatures. A line of public_api.txt may be added, but never changed."""

import importlib
import inspect

import specnest as sn
from support import ROOT, need

INTEROP = {
    "dm_env": "to_dm_env",
    "gymnasium": "to_gymnasium",
    "hypothesis": "from_spec",
    "tensorflow": "to_tensorflow",
    "torchrl": "to_torchrl",
}


def public_objects():
    found = {name: getattr(sn, name) for name in sn.__all__} | {"Spec.replace": sn.Spec.replace}
    for module, name in INTEROP.items():
        need(module)
        home = importlib.import_module(f"specnest.interop.{module}")
        found[f"interop.{module}.{name}"] = getattr(home, name)
    return found


def spell(name, obj):
    parameters = inspect.signature(obj).parameters.values()
    return f"{name}{inspect.Signature([p.replace(annotation=p.empty) for p in parameters])}"


def test_names_and_signatures():
    pinned = (ROOT / "tests" / "public_api.txt").read_text().splitlines()
    assert [spell(*item) for item in public_objects().items()] == pinned


def test_nothing_else_is_exposed():
    submodules = {"cli", "compat", "interop"}
    assert {name for name in vars(sn) if name[0] != "_"} - submodules == set(sn.__all__)


def test_each_has_an_example():
    assert [name for name, obj in public_objects().items() if ">>>" not in obj.__doc__] == []
