"""pad."""

import functools

import numpy as np
import pytest

import specnest as sn
from specnest import Spec
from support import assert_same, corpus, need, to_backend


def episode_spec():
    steps = sn.Dim("T", maximum=6)
    return {
        "action": Spec((steps,), "int32", 1, 9),
        "observation": Spec((steps + 1, "N", 2), "float32"),
        "won": Spec((), "bool"),
    }


def padded_by_hand(arrays, shape):
    batch = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for row, array in enumerate(arrays):
        batch[(row, *map(slice, array.shape))] = array
    return batch


def test_pad_to_the_longest_or_to_sizes(mode):
    spec = episode_spec()
    lengths = [(2, 1), (0, 3), (3, 2)]
    items = [sn.sample_spec_nest(spec, t, sizes={"T": t, "N": n}) for t, n in lengths]
    got = mode.run(lambda items: [sn.pad(items, spec, sizes=s) for s in (None, {"T": 5})], items)
    for (batch, masks), steps in zip(got, (3, 5), strict=True):
        shapes = {"action": (steps,), "observation": (steps + 1, 3, 2), "won": ()}
        assert_same(batch, {k: padded_by_hand([x[k] for x in items], shapes[k]) for k in spec})
        real = {"T": np.arange(steps) < [[2], [0], [3]], "N": np.arange(3) < [[1], [3], [2]]}
        assert_same(masks, real)


def test_every_dtype_and_strings(backend):
    spec = {name: leaf.replace(shape=("T",)) for name, leaf in corpus.EVERY_DTYPE.items()}
    if backend == "jax":  # which compiles for each dtype
        spec = {"bool": spec["bool"]}
    spec["string"] = Spec(("T",), "string")
    items = [sn.sample_spec_nest(spec, 0, 2, sizes={"T": size}) for size in (1, 2)]
    items = [item | {"string": item["string"].astype(str)} for item in items]
    batch, masks = sn.pad(to_backend(items, backend), spec)
    assert_same(batch, {key: padded_by_hand([x[key] for x in items], (2, 2)) for key in spec})
    assert_same(masks, {"T": np.array([[True, False], [True, True]])})


def test_a_tied_dim_alone_gives_the_mask_of_its_name():
    batch, masks = sn.pad([np.ones(1), np.ones(3)], Spec((sn.Dim("T") + 1,), "float64"))
    assert batch.tolist() == [[1, 0, 0], [1, 1, 1]]
    assert masks["T"].tolist() == [[False, False], [True, True]]


def test_no_items_and_no_named_dims():
    batch, masks = sn.pad([], episode_spec(), sizes={"T": 4})
    assert (batch["observation"].shape, masks["T"].shape) == ((0, 5, 0, 2), (0, 4))
    assert_same(sn.pad([1.0, 2.0], Spec((), "float32")), (np.float32([1, 2]), {}))


@pytest.mark.parametrize(
    ("a", "b", "sizes", "message"),
    [
        ((3,), (3, 2), {"T": 2}, "^a: item 1 has 3 along dim 'T', more than the 2 in sizes"),
        ((3,), (2, 2), None, r"^\[1\]\.[ab]: dim 'T'"),
        ((1,), (1, 3), None, r"^\[1\]\.b: has shape"),
        ((1,), (1, 2), {"t": 4}, "no dim named 't'"),
    ],
)
def test_pad_refuses(backend, a, b, sizes, message):
    spec = {"a": Spec(("T",), "float64"), "b": Spec(("T", None), "float64")}
    items = [{"a": np.ones(1), "b": np.ones((1, 2))}, {"a": np.ones(a), "b": np.ones(b)}]
    with pytest.raises(ValueError, match=message):
        sn.pad(to_backend(items, backend), spec, sizes=sizes)


def test_as_a_collate_fn():
    torch = need("torch")
    collate = functools.partial(sn.pad, spec=Spec(("T",), "float32"))
    loader = torch.utils.data.DataLoader([torch.ones(1), torch.ones(2)], 2, collate_fn=collate)
    ((batch, masks),) = loader
    assert torch.equal(batch.bool(), masks["T"])
    assert batch.tolist() == [[1, 0], [1, 1]]


def test_sizes_unknown_until_a_graph_runs():
    tf = need("tensorflow")
    function = lambda a, b: sn.pad([a, b], Spec(("T",), "float32"))  # noqa: E731
    traced = tf.function(function, input_signature=[tf.TensorSpec([None])] * 2)
    a, b = np.float32([1]), np.float32([2, 3])
    assert_same(traced(a, b), function(a, b))
