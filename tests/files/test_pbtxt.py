"""`load` on TF-Agents' spec files."""

import contextlib
import pickle
import random
import re

import numpy as np
import pytest

import specnest as sn
import support

support.need("google.protobuf")

SCALAR = "tensor_spec_value { shape { } dtype: DT_FLOAT }"
POLICY = (support.ROOT / "examples" / "policy_specs.pbtxt").read_text()
WITHOUT_NATIVE_FORM = {"sparse_and_ragged": "ragged: a ragged", "unknown_dims": "rank: a spec of"}


def shape(*dims):
    return " ".join(f"dim {{ size: {dim} }}" for dim in dims)


def tensor(values, *dims, dtype="DT_INT32"):
    return f"dtype: {dtype} tensor_shape {{ {shape(*dims)} }} {values}"


def bounded(low, high, *dims, dtype="DT_INT32"):
    fields = f"shape {{ {shape(*dims)} }} dtype: {dtype} minimum {{ {low} }} maximum {{ {high} }}"
    return f"bounded_tensor_spec_value {{ {fields} }}"


def mapping(*entries):
    fields = " ".join(f'fields {{ key: "{key}" value {{ {value} }} }}' for key, value in entries)
    return f"dict_value {{ {fields} }}"


def named_tuple(name, field):
    return (
        f'named_tuple_value {{ name: "{name}" values {{ key: "{field}" value {{ {SCALAR} }} }} }}'
    )


def sparse(*parts):
    state = " ".join(f"values {{ {part} }}" for part in parts)
    fields = f"type_spec_class: SPARSE_TENSOR_SPEC type_state {{ tuple_value {{ {state} }} }}"
    return f"type_spec_value {{ {fields} }}"


def nested(depth):
    return "list_value { values {\n" * depth + SCALAR + "} }" * depth


@pytest.fixture
def load(tmp_path):
    def write_and_load(content):
        path = tmp_path / "spec.pbtxt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return sn.load(path)

    return write_and_load


@pytest.mark.parametrize("path", support.data_files("pbtxt*/*.pbtxt"))
def test_real_files_load_or_name_the_leaf_without_native_form(path):
    if path.stem in WITHOUT_NATIVE_FORM:
        with pytest.raises(ValueError, match=f"{path.name}: {WITHOUT_NATIVE_FORM[path.stem]}"):
            sn.load(path)
    else:
        spec = sn.load(path)
        assert sn.conforms(sn.sample_spec_nest(spec, seed=0), spec)


def test_a_policy_loads_with_its_containers(load):
    nest = load(POLICY)
    step = nest["collect_data_spec"]
    assert (type(step).__name__, step._fields) == (
        "Trajectory",
        ("observation", "action", "reward"),
    )
    assert step.observation["camera"] == sn.Spec((64, 64, 3), "uint8", 0, 255)
    assert step.action == sn.Spec((), "int64", 0, 4)
    assert nest["policy_state_spec"] == ()
    assert pickle.loads(pickle.dumps(nest)) == nest


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("none_value { }", None),
        (f"tensor_spec_value {{ shape {{ {shape(-1, 0)} }} dtype: 7 }}", sn.Spec((None, 0), str)),
        (
            sparse(f"tensor_shape_value {{ {shape(4, 5)} }}", "tensor_dtype_value: DT_DOUBLE"),
            sn.SparseSpec((4, 5), "float64"),
        ),
        (
            bounded(tensor("int_val: [1, 2]", 2), tensor(r'tensor_content: "\7\0\0\0"'), 2),
            sn.Spec((2,), "int32", [1, 2], 7),
        ),
        (
            bounded(
                tensor("half_val: 48128", dtype="DT_HALF"),
                tensor("half_val: 31744", dtype="DT_HALF"),
                dtype="DT_HALF",
            ),
            sn.Spec((), "float16", -1, np.inf),
        ),
        (bounded(tensor("int_val: 1", 1), tensor("int_val: 2", 1)), sn.Spec((), "int32", 1, 2)),
        (
            bounded(tensor("int_val: 1", 2**40), tensor("int_val: 2", 2**40), 2**40),
            sn.Spec((2**40,), "int32", 1, 2),
        ),
    ],
)
def test_leaves(load, text, expected):
    assert load(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + POLICY,
        *[f"\n# note\n{POLICY}".replace("\n", end) for end in ("\r\n", "\r", "\n\n")],
    ],
    ids=["bom", "crlf", "cr", "blank lines"],
)
def test_editors_habits_change_nothing(load, text):
    assert load(text) == load(POLICY)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("", 1),
        ("\n".join(POLICY.splitlines()[:20]), 20),
        ('\n\nnode { op: "Const" }', 3),
        (b"dict_value {\n\xff\xfe", 2),
        ("x" * 100_000, 1),
        ("dict_value { }\nlist_value { }", 2),
    ],
    ids=["empty", "truncated", "foreign", "binary", "long line", "two roots"],
)
def test_a_broken_file_names_itself_and_the_line(load, content, line):
    with pytest.raises(ValueError, match=rf"spec\.pbtxt: line {line}: .{{10,200}}$"):
        load(content)


ZERO = tensor("int_val: 0")


@pytest.mark.parametrize(
    ("leaf", "cause"),
    [
        ("", "expected a spec, got nothing"),
        ("int64_value: 3", "expected a spec, got int64_value"),
        ("tensor_spec_value { }", "dtype is missing"),
        ("tensor_spec_value { dtype: 99 }", "dtype is unknown"),
        ("tensor_spec_value { dtype: DT_VARIANT }", "not supported"),
        ("tensor_spec_value { dtype: 1 shape { unknown_rank: true } }", "unknown rank"),
        (f"tensor_spec_value {{ dtype: 1 shape {{ {shape(-2)} }} }}", "negative"),
        (f"tensor_spec_value {{ dtype: 1 shape {{ {shape(*[1] * 33)} }} }}", "more than 32 dims"),
        ("type_spec_value { type_spec_class: RAGGED_TENSOR_SPEC }", "ragged"),
        (sparse(SCALAR), "a shape and a dtype"),
        ("bounded_tensor_spec_value { dtype: 1 }", "minimum is missing"),
        (bounded(tensor("int_val: 1"), ZERO), "minimum 1 is above maximum 0"),
        (bounded(ZERO, tensor("int_val: [1, 2]", 2**40), 2**40), "more than 16,777,216 values"),
        (bounded(ZERO, tensor("int_val: [1, 2, 3]", 2), 2), "3 values for shape"),
        (bounded(ZERO, tensor(r'tensor_content: "' + r"\1\0\0\0" * 2 + '"', 3), 3), "2 values for"),
        (bounded(ZERO, tensor("int_val: [1, 2]", 2), 3), "does not broadcast"),
        (bounded(ZERO, tensor("int_val: 1", -1), 3), "unknown shape"),
        (bounded(ZERO, tensor("int_val: 300", dtype="DT_UINT8")), "outside the range of uint8"),
        (bounded(ZERO, tensor("", dtype="DT_STRING")), "no order"),
        (bounded(ZERO, ZERO, dtype="DT_FLOAT"), "its bounds hold int32"),
        (
            bounded(
                tensor(f"int_val: {[0, 1] * 1500}", 3000, 1),
                tensor(f"int_val: {[2, 3] * 1500}", 3000),
                3000,
                3000,
            ),
            "more than 4,194,304 pairs",
        ),
        (mapping(("x", SCALAR), ("x", SCALAR)), "key 'x' is repeated"),
        (named_tuple("Step", "x=exit()"), "cannot name a field"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_leaf_is_named(load, leaf, cause):
    with pytest.raises(ValueError, match=rf"spec\.pbtxt: arm\.grip: .*{re.escape(cause)}"):
        load(mapping(("arm", mapping(("grip", leaf)))))


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        ("DT_INT32", "int_val: [1, 2]", [[1, 2, 2], [2, 2, 2]]),
        ("DT_INT32", "", 0),
        ("DT_BOOL", "bool_val: [true, false, true, false]", [[1, 0, 1], [0, 0, 0]]),
        ("DT_BFLOAT16", "half_val: [0, 16256]", [[0, 1, 1], [1, 1, 1]]),
        ("DT_FLOAT", "float_val: [0.5, inf]", [[0.5, np.inf, np.inf], [np.inf] * 3]),
    ],
)
def test_a_short_tensor_is_padded_as_tensorflow_does(load, dtype, values, expected):
    text = bounded(tensor("", dtype=dtype), tensor(values, 2, 3, dtype=dtype), 2, 3, dtype=dtype)
    spec = load(text)
    assert spec == sn.Spec((2, 3), spec.dtype, 0, expected)


def test_padding_has_one_limit_for_the_whole_file(load):
    def leaf(values, size):
        high = tensor(values, size, dtype="DT_UINT8")
        return bounded(tensor("", dtype="DT_UINT8"), high, size, dtype="DT_UINT8")

    assert load(leaf("int_val: [4, 4]", 2**40)) == sn.Spec((2**40,), "uint8", 0, 4)
    with pytest.raises(ValueError, match=r": b: .*leave out more than 16,777,216"):
        load(mapping(("a", leaf("int_val: [1, 2]", 99)), ("b", leaf("int_val: [1, 2]", 2**24))))


def test_limits(load):
    assert support.leaves(load(nested(100))) == [sn.Spec((), "float32")]
    for depth in (101, 20_000):
        with pytest.raises(ValueError, match="more than 100 levels deep"):
            load(nested(depth))
    with pytest.raises(ValueError, match="limit of 16 MiB"):
        load(SCALAR + " " * 2**24)


def test_a_long_run_of_backslashes(load):
    name = "\\" * 100_000 + '"7'
    escaped = name.replace("\\", "\\\\").replace('"', '\\"')
    assert load(f'tensor_spec_value {{ dtype: 1 name: "{escaped}" }}').name == name


def test_mutations_meet_only_value_errors(load):
    chance, tokens = random.Random(0), POLICY.split()
    spare = [*tokens, "-1", "1e999", "nan", str(2**62), '"\\777"', "[", "<", "\0"]
    loaded = 0
    for _ in range(600):
        mutant, at = list(tokens), chance.randrange(len(tokens))
        mutant[at : at + chance.randrange(3)] = chance.sample(spare, chance.randrange(2))
        with contextlib.suppress(ValueError):
            load(" ".join(mutant))
            loaded += 1
    assert 0 < loaded < 600


def test_it_needs_protobuf_and_no_tensorflow():
    script = f"""
import sys, specnest
print("google.protobuf" in sys.modules)
path = {str(support.ROOT / "examples" / "policy_specs.pbtxt")!r}
sys.modules["tensorflow"] = sys.modules["google.protobuf"] = None
try:
    specnest.load(path)
except ImportError as error:
    print("pip install protobuf" in str(error))
del sys.modules["google.protobuf"]
print(len(specnest.load(path)))
"""
    assert support.run_python(script).split() == ["False", "True", "2"]
