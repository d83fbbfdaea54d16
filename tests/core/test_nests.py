import dataclasses
import enum
import gc
import pickle
import types
import weakref
from collections import OrderedDict, UserDict, defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import specnest as sn
from support import assert_same, need, run_python

A, B = sn.Spec((2,), "int32"), sn.Spec((), "float32")
Pair = namedtuple("Pair", "z a")
Colour = enum.Enum("Colour", "RED BLUE")


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    z: object
    a: object

    def __post_init__(self):
        assert isinstance(self.z, sn.Spec)


class Keywords(dict):
    def __init__(self, *, z, a):
        super().__init__(z=z, a=a)


class Items(list):
    pass


def attrs_record():
    attrs = need("attrs")
    return attrs.make_class("Attributes", ["z", "a"], frozen=True, slots=True)(A, B)


NAMED = [
    lambda: {"z": A, "a": B},
    lambda: OrderedDict(z=A, a=B),
    lambda: defaultdict(list, z=A, a=B),
    lambda: UserDict(z=A, a=B),
    lambda: types.MappingProxyType({"z": A, "a": B}),
    lambda: Keywords(z=A, a=B),
    lambda: Pair(A, B),
    lambda: Record(A, B),
    attrs_record,
]


@pytest.mark.parametrize("make", NAMED)
@pytest.mark.parametrize("prepare", [lambda nest: nest, sn.freeze])
def test_containers_come_back_as_they_were(make, prepare):
    nest = make()
    sample = sn.sample_spec_nest(prepare(nest), 1, (3,))
    assert type(sample) is type(nest)
    if hasattr(nest, "keys"):
        assert list(sample) == ["z", "a"]
    fields = {key: sample[key] if hasattr(nest, "keys") else getattr(sample, key) for key in "za"}
    assert_same(fields, sn.sample_spec_nest({"a": B, "z": A}, 1, (3,)))
    assert sn.get_outer_shape(sample, nest) == (3,)
    assert type(sn.clip(sample, nest)) is type(nest)
    assert getattr(sample, "default_factory", list) is list


@pytest.mark.parametrize("cls", [list, tuple, Items])
def test_sequences(cls):
    zeros = sn.zero_spec_nest(cls([A, None, {}, ()]))
    assert type(zeros) is cls
    assert list(zeros[1:]) == [None, {}, ()]


def test_results_are_fresh():
    frozen = sn.freeze({"a": [A], "empty": []})
    first = sn.zero_spec_nest(frozen)
    first["a"][0] += 1
    first["empty"].append(1)
    assert_same(sn.zero_spec_nest(frozen), {"a": [np.int32([0, 0])], "empty": []})


def test_key_order_changes_neither_values_nor_layout():
    keys = [0, "0", "k", 2.5, None, (1, "a"), b"k", Colour.RED, -1]
    one, other = dict.fromkeys(keys, B), dict.fromkeys(reversed(keys), B)
    sample = sn.sample_spec_nest(one, 0)
    assert len({float(value) for value in sample.values()}) == len(keys)
    assert_same(sn.sample_spec_nest(other, 0), sample)
    assert sn.flat_slices(one) == sn.flat_slices(other)
    assert list(sn.zero_spec_nest(other)) == keys[::-1]


def test_equal_keys_keep_their_own_spelling():
    for key in (1, True, 1.0, np.int64(1)):
        sample = sn.sample_spec_nest({key: B}, 0)
        assert type(next(iter(sample))) is type(key)
        assert sample[1] == sn.sample_spec_nest([B, B], 0)[1]


def test_frozen_equality_includes_form():
    nest = {"a": A, "b": [B]}
    frozen = sn.freeze(nest)
    twin = sn.freeze({"a": A.replace(name="x"), "b": [B]})
    assert frozen == twin == pickle.loads(pickle.dumps(frozen))
    assert hash(frozen) == hash(twin)
    for other in ({"b": [B], "a": A}, OrderedDict(nest), {"a": A, "b": (B,)}, {"a": B, "b": [B]}):
        assert frozen != sn.freeze(other)
    assert sn.as_spec([twin])[0]["a"].name == "x"
    with pytest.raises(AttributeError, match="immutable"):
        frozen.anything = 1


def test_a_changed_nest_is_never_answered_from_a_cache():
    nest = {"a": [A]}
    frozen = sn.freeze(nest)
    changes = [
        lambda: nest["a"].append(B),
        lambda: nest["a"].__setitem__(0, A.replace(minimum=7, maximum=7)),
        lambda: nest.update(b=B),
        lambda: nest.update(a=nest.pop("a")),
        lambda: nest.update(a=tuple(nest["a"])),
        lambda: nest.update(c=nest.pop("b")),
        lambda: nest.update(c=None),
    ]
    for change in changes:
        sn.sample_spec_nest(nest, 0)
        change()
        assert repr(sn.as_spec(nest)) == repr(nest)
        sn.validate(sn.sample_spec_nest(nest, 0), pickle.loads(pickle.dumps(nest)))
    assert sn.as_spec(frozen) == {"a": [A]}


def test_caches_are_bounded_and_thread_safe():
    Old = namedtuple("Old", "a")
    sn.sample_spec_nest(Old(A), 0)
    watched = weakref.ref(Old)
    del Old
    shared = sn.freeze(sn.Spec((), "int32", maximum=999))

    def work(n):
        own = sn.sample_spec_nest({"n": sn.Spec((), "int32", n, n)}, 0)["n"]
        return int(own), int(sn.sample_spec_nest(shared, 0, minimum=n, maximum=n))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(1000))) == [(n, n) for n in range(1000)]
    gc.collect()
    assert watched() is None


@pytest.mark.parametrize("function", [sn.sample_spec_nest, sn.zero_spec_nest, sn.freeze])
@pytest.mark.parametrize("leaf", [3, "spec", np.zeros(10**5), {A}, sn.Spec])
def test_a_leaf_that_is_no_spec(function, leaf):
    with pytest.raises(TypeError, match=r"^a\[1\]\['b c'\]: expected a spec") as caught:
        function({"a": [A, {"b c": leaf}]})
    assert len(str(caught.value)) < 300


def test_a_key_without_a_stable_order():
    with pytest.raises(TypeError, match=r"^a: key .* has no stable order"):
        sn.freeze({"a": {object(): A}})


def test_cycles_and_limits():
    cyclic = {"a": [A]}
    cyclic["a"].append(cyclic)
    with pytest.raises(ValueError, match=r"^a\[1\]: the nest contains itself"):
        sn.freeze(cyclic)
    deep, wide = A, [A] * 1000
    for _ in range(128):
        deep = [deep]
    assert sn.get_outer_shape(sn.sample_spec_nest(deep, 0, 2), deep) == (2,)
    with pytest.raises(ValueError, match="more than 128 levels") as caught:
        sn.freeze([deep])
    assert len(str(caught.value)) < 300
    for _ in range(60):
        wide = [wide, wide]
    with pytest.raises(ValueError, match="more than 1,000,000 entries"):
        sn.freeze(wide)


def test_import_and_use_load_nothing_heavy():
    loaded = run_python(
        "import sys, specnest as sn; spec = {'a': sn.Spec((2,), 'float32')}\n"
        "sn.validate(sn.sample_spec_nest(spec), spec)\n"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    heavy = "torch jax tensorflow scipy rich google gymnasium hypothesis multiprocessing"
    assert "specnest" in loaded.split()
    assert not set(loaded.split()) & set(heavy.split())


@pytest.mark.parametrize("name", ["torch", "jax", "tensorflow"])
def test_a_missing_framework_says_what_to_install(name):
    message = run_python(
        f"import sys; sys.modules[{name!r}] = None\n"
        "import specnest as sn\n"
        "sn.sample_spec_nest(sn.Spec((), 'bool'))\n"
        f"try: sn.zero_spec_nest(sn.Spec((), 'bool'), backend={name!r})\n"
        "except ImportError as error: print(error)"
    )
    assert f"pip install {name}" in message
