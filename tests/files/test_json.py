"""What `save` and `load` keep."""

import collections
import copy
import dataclasses
import enum
import json
import pickle
import types
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import specnest as sn
import support
from specnest import Spec
from support import corpus

GOLDEN = Path(__file__).with_name("golden-v1.json")
X = Spec((2,), "float32", 0, 1)

Step = collections.namedtuple("Step", ["reward", "info"])
Colour = enum.Enum("Colour", ["RED", "BLUE"])
Level = enum.IntEnum("Level", {"HIGH": 9})


@dataclasses.dataclass
class State:
    words: object
    rest: object


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("json") / "spec.json"


@pytest.fixture(scope="module")
def schema():
    jsonschema = support.need("jsonschema")
    published = json.loads((support.ROOT / "docs" / "specnest-1.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(published)
    return jsonschema.Draft202012Validator(published)


def reload(spec, path, **options):
    sn.save(spec, path)
    return sn.load(path, **options)


def test_golden_file_is_read_and_written_unchanged(path, schema):
    keys = ["z", 3, 0.5, True, None, ("a", 2), b"\0\xff", -np.inf, Colour.RED, Level.HIGH]
    expected = {
        "camera": Spec((84, 84, 3), "uint8", name="caméra"),
        "joints": Spec((2, 3), "float32", -np.inf, [0.1, 2, np.inf]),
        "gear": Spec((), "int64", 5, 7),
        "ids": Spec(("T", None, "3"), "uint64", 1, 2**64 - 2),
        "alive": Spec((2,), "bool", [True, False]),
        "graph": sn.SparseSpec((9, 9), "complex64"),
        "step": Step(Spec((), "bfloat16", -1), None),
        "state": State([Spec((), "string")], ()),
        "keys": collections.OrderedDict.fromkeys(keys),
    }
    assert sn.load(GOLDEN) == expected
    loaded = sn.load(GOLDEN, classes=[Step, State, Colour, Level])
    assert sn.freeze(loaded) == sn.freeze(expected)
    assert loaded["camera"].name == "caméra"
    sn.save(loaded, path)
    assert path.read_text("utf-8") == GOLDEN.read_text("utf-8")
    schema.validate(json.loads(GOLDEN.read_bytes()))


@pytest.mark.parametrize(
    "node",
    [
        {"shape": [1]},
        {"shape": ["3"], "dtype": "int8"},
        {"shape": [-1], "dtype": "int8"},
        {"shape": [], "dtype": "float"},
        {"shape": [], "dtype": "int8", "min": 0},
        {"shape": [], "dtype": "int8", "minimum": "low"},
        {"shape": [], "dtype": "int8", "sparse": True, "minimum": 0},
        {"namedtuple": {}},
        {"list": [], "tuple": []},
        {"dict": [[1]]},
    ],
    ids=str,
)
def test_schema_and_reader_refuse_the_same(node, path, schema):
    document = {"specnest": 1, "spec": {"dict": {"x": node}}}
    path.write_text(json.dumps(document))
    assert not schema.is_valid(document)
    with pytest.raises(ValueError, match=r"spec\.json: x: "):
        sn.load(path)


@pytest.mark.parametrize("source", support.data_files("specs/*.json"))
def test_real_specs_survive(source, path, schema):
    spec = support.real_spec(source)
    assert sn.freeze(reload(spec, path)) == sn.freeze(spec)
    schema.validate(json.loads(path.read_bytes()))


@given(nest=corpus.nests(corpus.specs()))
def test_any_nest_survives(nest, path):
    loaded = reload(nest, path)
    assert sn.freeze(loaded) == sn.freeze(nest)
    absent = [(x.minimum is None, x.maximum is None) for x in support.leaves(nest)]
    assert [(x.minimum is None, x.maximum is None) for x in support.leaves(loaded)] == absent


@pytest.mark.parametrize("nest", [corpus.EDGES, corpus.EVERY_DTYPE, X, None, {}, (), [[]]])
def test_edges_survive(nest, path):
    assert sn.freeze(reload(nest, path)) == sn.freeze(nest)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_short_float_survives(dtype, path):
    values = np.arange(0x7C00, dtype="uint16").view(Spec((), dtype).dtype)
    spec = Spec(values.shape, dtype, maximum=values)
    assert reload(spec, path) == spec


def test_float_whose_short_spelling_rounds_twice_survives(path):
    bounds = np.uint32([0x15AE43FD, 0x15AE43FE, 0x7F7FFFFF]).view("float32")
    spec = Spec((3,), "float32", maximum=bounds)
    assert reload(spec, path) == spec


def test_broadcast_bounds_stay_small(path):
    high = np.broadcast_to([1, 2, 3], (500, 500, 3)).copy()
    sn.save(Spec(high.shape, "int32", np.zeros_like(high), high), path)
    assert path.stat().st_size < 150


@pytest.mark.parametrize(
    "kind",
    [dict, collections.OrderedDict, types.MappingProxyType, collections.defaultdict(None).__or__],
)
def test_mappings_keep_type_and_order(kind, path):
    spec = kind({"z": X, "a": X})
    loaded = reload(spec, path)
    assert (type(loaded), list(loaded)) == (type(spec), ["z", "a"])


@pytest.mark.parametrize("key", ["", "dict", "shape", 'a"\\\n', "日本", "\ud800", "[" * 999, 2**70])
def test_odd_keys_survive(key, path):
    assert reload({key: X, "0": X}, path) == {key: X, "0": X}


def _own_containers():
    attrs, chex, jax = (support.need(name) for name in ("attrs", "chex", "jax"))

    @attrs.frozen
    class Attrs:
        _a: object

    @chex.dataclass
    class Chex:
        a: object

    @support.need("flax.struct").dataclass
    class Flax:
        a: object
        static: int = dataclasses.field(default=3, metadata={"pytree_node": False})

    @jax.tree_util.register_pytree_node_class
    class Pair:
        def __init__(self, *items):
            self.items = items

        def tree_flatten(self):
            return self.items, None

        @classmethod
        def tree_unflatten(cls, _, items):
            return cls(*items)

    return [Attrs(X), Chex(a=X), Flax(X), Pair(X, X), collections.UserDict(a=X)]


def test_stand_ins_match_the_originals_and_classes_restore_them(path):
    spec = [Step(X, {Colour.BLUE: X}), State(X, None), *_own_containers()]
    loaded = reload(spec, path)
    sn.validate(sn.sample_spec_nest(spec, 0), loaded)
    sn.validate(sn.sample_spec_nest(loaded, 0), spec)
    assert (sn.flatten(sn.sample_spec_nest(loaded, 0), spec)).tolist() == (
        sn.flatten(sn.sample_spec_nest(spec, 0), spec).tolist()
    )
    assert sn.freeze(pickle.loads(pickle.dumps(loaded))) == sn.freeze(sn.load(path))
    own = sn.load(path, classes=[Colour, *map(type, spec)])
    assert sn.freeze(own) == sn.freeze(spec)


def test_stand_ins_behave_as_named_tuples_and_dataclasses(path):
    step, state = reload((Step(X, None), State(X, None)), path)
    assert (step.reward, step._replace(info=1)._asdict()) == (X, {"reward": X, "info": 1})
    assert dataclasses.replace(state, rest=1) == State(X, 1)
    assert copy.deepcopy((step, state)) == (Step(X, None), State(X, None))
    assert repr(step) == repr(Step(X, None))
    with pytest.raises(TypeError, match="takes the fields"):
        type(step)(1)


def test_stand_in_named_tuples_pass_through_compiled_code(mode, path):
    spec = reload(Step(X, X), path)
    value = sn.sample_spec_nest(spec, 0)
    support.assert_same(mode.run(lambda step: sn.clip(step, spec), value), value)


def test_a_class_with_other_fields_is_refused(path):
    sn.save({"t": Step(X, X)}, path)
    with pytest.raises(ValueError, match="t: the given class Step cannot be made"):
        sn.load(path, classes=[collections.namedtuple("Step", ["reward"])])
    with pytest.raises(TypeError, match="classes must be"):
        sn.load(path, classes=["Step"])


def test_classes_apply_to_pbtxt(tmp_path):
    support.need("google.protobuf")
    field = 'values {{ key: "{}" value {{ none_value {{}} }} }}'.format
    path = tmp_path / "SPEC.PBTXT"
    path.write_text(f'named_tuple_value {{ name: "Step" {field("reward")} {field("info")} }}')
    assert type(sn.load(path, classes=[Step])) is Step
    with pytest.raises(ValueError, match="save writes JSON"):
        sn.save(X, path)


def test_deepest_nest_survives(path):
    nest = Spec((1,) * 31 + (2,), "int8", 0, np.reshape([1, 2], (1,) * 31 + (2,)))
    for _ in range(128):
        nest = {0: nest}
    assert reload(nest, path) == nest
