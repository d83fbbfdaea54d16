import dataclasses
from typing import NamedTuple

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec

BYTE, FLAG = Spec((), "uint8"), Spec((), "bool")


@pytest.fixture
def Custom():
    """A class that no other test has registered."""

    class Custom:
        def __init__(self, content=None):
            self.content = content

    return Custom


def test_every_function_takes_a_registered_class_and_its_subclasses(Custom, tmp_path):
    class Child(Custom):
        pass

    sn.register_spec_type(Custom, lambda joint: Spec((2,), "float32", 0, joint.content))
    theirs = {"a": Custom(1), "b": [Child(2)]}
    ours = {"a": Spec((2,), "float32", 0, 1), "b": [Spec((2,), "float32", 0, 2)]}
    assert sn.as_spec(theirs) == ours
    value = sn.sample_spec_nest(theirs, 0, (3,))
    support.assert_same(value, sn.sample_spec_nest(ours, 0, (3,)))
    assert sn.conforms(sn.unflatten(sn.flatten(value, theirs), theirs), theirs)
    sn.save(theirs, tmp_path / "spec.json")
    assert not sn.diff(sn.load(tmp_path / "spec.json"), theirs)


def test_a_converter_may_return_other_foreign_objects(Custom):
    space = support.need("gymnasium.spaces").Discrete(3)
    sn.register_spec_type(Custom, lambda wrapper: wrapper.content)
    nest = Custom({"a": Custom(Custom(space)), "b": (Custom(sn.freeze([BYTE])), None)})
    assert sn.as_spec(nest) == {"a": Spec((), "int64", 0, 2), "b": ([BYTE], None)}


def test_a_changed_object_is_read_again(Custom):
    sn.register_spec_type(Custom, lambda wrapper: wrapper.content)
    wrapper = Custom(BYTE)
    assert sn.as_spec(wrapper) == BYTE
    wrapper.content = FLAG
    assert sn.as_spec(wrapper) == FLAG


def test_registering_later_or_again_takes_effect_at_once(Custom):
    nest = {"x": Custom()}
    with pytest.raises(TypeError, match=r"^x: expected a spec"):
        sn.as_spec(nest)
    for spec in (BYTE, FLAG):
        sn.register_spec_type(Custom, lambda _, spec=spec: spec)
        assert sn.as_spec(nest) == {"x": spec}


@pytest.mark.parametrize(
    "make_class",
    [
        lambda: NamedTuple("Pair", [("first", Spec)]),
        lambda: dataclasses.make_dataclass("Pair", ["first"]),
    ],
    ids=["named tuple", "dataclass"],
)
def test_a_class_that_was_a_container_can_be_registered(make_class):
    cls = make_class()
    nest = [cls(BYTE)]
    assert sn.as_spec(nest) == nest
    sn.register_spec_type(cls, lambda pair: pair.first)
    assert sn.as_spec(nest) == [BYTE]


@pytest.mark.parametrize("order", [1, -1])
def test_the_most_specific_class_wins(Custom, order):
    class Child(Custom):
        pass

    class Grandchild(Child):
        pass

    for cls, read in [(Custom, lambda _: BYTE), (Child, lambda _: FLAG)][::order]:
        sn.register_spec_type(cls, read)
    assert sn.as_spec([Custom(), Child(), Grandchild()]) == [BYTE, FLAG, FLAG]


def test_a_registered_space_wins_over_its_library_even_inside_a_cached_space():
    spaces = support.need("gymnasium.spaces")

    class Gear(spaces.Discrete):
        spec = BYTE

    space = spaces.Dict(a=spaces.Tuple([Gear(3)]))
    assert sn.as_spec(space) == {"a": (Spec((), "int64", 0, 2),)}
    sn.register_spec_type(Gear, lambda gear: gear.spec)
    assert sn.as_spec(space) == {"a": (BYTE,)}
    space["a"][0].spec = FLAG
    assert sn.as_spec(space) == {"a": (FLAG,)}


def _fails(error):
    def read(_):
        raise error

    return read


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (_fails(KeyError("size")), "converter for Custom raised KeyError: 'size'"),
        (_fails(RuntimeError("long\n" * 10_000)), "converter for Custom raised RuntimeError"),
        (lambda _: Spec((-1,), "int8"), "converter for Custom .* cannot be negative"),
        (lambda _: None, "converter for Custom returned None"),
        (lambda _: 42, "expected a spec, got int"),
        (lambda _: {"y": np.zeros(10_000)}, "expected a spec, got ndarray"),
        (lambda obj: obj, "without end"),
        (lambda obj: type(obj)(), "without end"),
        (lambda obj: [obj], "cycle"),
        (lambda obj: [type(obj)(), type(obj)()], "levels deep"),
        (sn.as_spec, "without end"),
        (lambda obj: sn.as_spec({"again": type(obj)()}), "without end"),
        (sn.SequenceSpec, "nested more than"),
    ],
)
def test_a_faulty_converter_gets_a_short_error_naming_the_leaf(Custom, read, message):
    sn.register_spec_type(Custom, read)
    with pytest.raises((TypeError, ValueError), match=rf"^arm\.x\b.*{message}") as caught:
        sn.sample_spec_nest({"arm": {"x": Custom()}})
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize("cls", [3, "Box", list[int], object, dict, tuple, Spec, sn.FrozenNest])
def test_what_cannot_be_registered(cls):
    with pytest.raises(TypeError, match=r"^cls must be|cannot be registered"):
        sn.register_spec_type(cls, lambda _: BYTE)


def test_read_must_be_callable(Custom):
    with pytest.raises(TypeError, match=r"^read must be a function"):
        sn.register_spec_type(Custom, BYTE)


def test_a_library_is_loaded_only_when_one_of_its_specs_is_met():
    support.need("gymnasium")
    code = """
import sys, gymnasium, specnest as sn
loaded = lambda: sorted(name for name in sys.modules if name.startswith("specnest.interop.g"))
sn.sample_spec_nest([sn.Spec((), "int8")])
print(loaded())
sn.sample_spec_nest(gymnasium.spaces.Discrete(2))
print(loaded())
"""
    assert support.run_python(code).splitlines() == ["[]", "['specnest.interop.gymnasium']"]
