import pytest

import specnest as sn
import support
from specnest import Spec
from support import corpus

torch = support.need("torch")
data = support.need("torchrl.data")
to_torchrl = support.need("specnest.interop.torchrl").to_torchrl

PAIRS = [
    (data.Bounded(-1, torch.tensor([1.0, 2]), (2,)), Spec((2,), "float32", -1, [1, 2])),
    (data.Bounded(1, 9, (2,), dtype=torch.int32), Spec((2,), "int32", 1, 9)),
    (data.Bounded(0, 1, (2,), dtype=torch.bfloat16), Spec((2,), "bfloat16", 0, 1)),
    (data.Bounded(0, 1, (-1, 2)), Spec((None, 2), "float32", 0, 1)),
    (data.Unbounded((2, 3)), Spec((2, 3), "float32")),
    (data.Unbounded((2,), dtype=torch.int32), Spec((2,), "int32")),
    (data.Categorical(4), Spec((), "int64", 0, 3)),
    (data.Categorical(2, (1,), dtype=torch.bool), Spec((1,), "bool")),
    (data.Binary(3), Spec((3,), "int8", 0, 1)),
    (data.MultiCategorical([2, 5]), Spec((2,), "int64", 0, [1, 4])),
    (
        data.Composite(z=data.Composite(y=data.Categorical(2)), a=data.Unbounded(())),
        {"z": {"y": Spec((), "int64", 0, 1)}, "a": Spec((), "float32")},
    ),
]
ONE_WAY = [
    (data.MultiCategorical([3]), Spec((), "int64", 0, 2)),
    (data.Composite(a=data.Unbounded((4, 2)), shape=(4,)), {"a": Spec((4, 2), "float32")}),
    (data.Composite(text=data.NonTensor(example_data="hi")), {"text": Spec((), "string")}),
]


@pytest.mark.parametrize(("theirs", "ours"), PAIRS + ONE_WAY, ids=lambda x: type(x).__name__)
def test_each_accepts_the_others_samples(theirs, ours):
    assert sn.as_spec(theirs) == ours
    torch.manual_seed(0)
    for seed in range(20):
        assert theirs.is_in(sn.sample_spec_nest(theirs, seed, sizes={None: 3}))
        sn.validate(theirs.rand(), theirs, outer_dims=())


@pytest.mark.parametrize(("theirs", "ours"), PAIRS, ids=lambda x: type(x).__name__)
def test_the_way_back(theirs, ours):
    back = to_torchrl(ours)
    assert (type(back), back) == (type(theirs), theirs)


def test_edges_both_ways():
    spec = corpus.EDGES | {"none": None, "text": Spec((), "string")}
    assert sn.as_spec(to_torchrl(spec)) == spec


def test_stacked_bounds_become_per_element_bounds():
    parts = [data.Composite(a=data.Bounded(0, high, (3,))) for high in (1, 2)]
    assert sn.as_spec(torch.stack(parts)) == {"a": Spec((2, 3), "float32", 0, [[1], [2]])}


@pytest.mark.parametrize(
    "make",
    [
        lambda: data.OneHot(3),
        lambda: data.MultiOneHot([2, 3]),
        lambda: data.Categorical(-1),
        lambda: data.Categorical(2, mask=torch.tensor([True, False])),
        lambda: data.Binary(2, dtype=torch.float32),
        lambda: data.NonTensor(example_data=[]),
        lambda: data.Choice([data.Categorical(2), data.Categorical(3)]),
        lambda: torch.stack([data.Unbounded((2,)), data.Unbounded((3,))]),
        lambda: torch.stack([data.Composite({key: data.Unbounded()}) for key in "ab"]),
    ],
)
def test_other_specs_are_errors_naming_the_leaf(make):
    with pytest.raises(TypeError, match=r"^x: .*(cannot|must)"):
        sn.as_spec({"x": make()})


@pytest.mark.parametrize(
    "node",
    [
        [],
        {0: None},
        {"shape": Spec((), "int8")},
        Spec((), "complex64"),
        sn.SparseSpec((2,), "int8"),
    ],
    ids=repr,
)
def test_what_torchrl_lacks_is_an_error_naming_the_place(node):
    with pytest.raises((TypeError, ValueError), match=r"^x: TorchRL"):
        to_torchrl({"x": node})


def _with_dicts(nest):
    if isinstance(nest, Spec):
        return nest
    items = nest.items() if isinstance(nest, dict) else enumerate(nest)
    return {str(key): _with_dicts(child) for key, child in items}


@pytest.mark.parametrize("source", support.data_files("specs/*.json"))
def test_real_specs_both_ways(source):
    spec = _with_dicts(support.real_spec(source))
    theirs = to_torchrl(spec)
    assert sn.as_spec(theirs) == spec
    assert theirs.is_in(sn.sample_spec_nest(theirs, 0))
