"""The C walker and the loops over rows give the answers of their Python twin."""

import contextlib
import dataclasses
import gc
import pickle
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import specnest as sn
from specnest import Spec, _native
from support import BACKENDS, NUMBERS, assert_same, corpus, leaves, map_nest, need, to_backend

pytestmark = pytest.mark.skipif(not _native.native, reason="nothing was compiled")

SCALAR = Spec((), "float32")
SHAPES = st.lists(st.integers(0, 3), max_size=2).map(tuple)
NESTS = corpus.nests(st.builds(Spec, SHAPES, st.sampled_from([*NUMBERS, "string"]))).filter(leaves)
OUTERS = st.lists(st.integers(1, 4), min_size=1, max_size=3).map(tuple)


@pytest.fixture(scope="module", params=["numpy", "torch", "torch by attributes"])
def name(request):
    """A backend whose arrays the compiled code reads, in each of its ways."""
    name = request.param.split()[0]
    if name not in BACKENDS:
        pytest.skip(f"no {name}")
    sn.zero_spec_nest(SCALAR, backend=name)  # so that the C meets it, and not only the twin
    if name == request.param:
        yield name
        return
    from specnest._backends.torch import BACKEND

    _native.native.know_torch(BACKEND.for_loops._replace(exchange=None))
    yield name
    _native.native.know_torch(BACKEND.for_loops)


def python_only():
    """As if nothing had been compiled."""
    return mock.patch("specnest._base.tracing.LOOPS", _native.NO_LOOPS)


def outcome(call):
    try:
        return call()
    except (IndexError, TypeError, ValueError) as error:
        return np.array(f"{type(error).__name__}: {error}")


def assert_twins_agree(call):
    with python_only():
        expected = outcome(call)
    assert_same(outcome(call), expected)


def make(name, nest, outer, seed, strided=False):
    batch = sn.sample_spec_nest(nest, seed, (*outer[:-1], outer[-1] * (1 + strided)))
    every_other = (*[slice(None)] * (len(outer) - 1), slice(None, None, 1 + strided))
    return map_nest(lambda x: x[every_other], to_backend(batch, name))


NUMBER = st.integers(-5, 4)
PARTS = (
    NUMBER
    | st.builds(slice, st.none() | NUMBER, st.none() | NUMBER, st.none() | NUMBER)
    | arrays.arrays(st.sampled_from(["int8", "int64"]), SHAPES, elements=st.integers(-2, 1))
    | arrays.arrays(bool, st.lists(st.integers(1, 4), min_size=1, max_size=2).map(tuple))
)


@settings(max_examples=40)
@given(NESTS, OUTERS, PARTS | st.lists(PARTS, max_size=3).map(tuple), st.booleans())
def test_take_and_put(name, nest, outer, index, strided):
    batch = make(name, nest, outer, 0, strided)
    assert_twins_agree(lambda: sn.take(batch, nest, index))
    try:
        np.empty(outer)[index]
    except (IndexError, ValueError):
        rows = batch
    else:
        rows = map_nest(lambda x: np.array(x[index]), make("numpy", nest, outer, 1, strided))
        by_numpy = map_nest(lambda x: np.array(x[index]), make("numpy", nest, outer, 0, strided))
        assert_same(sn.take(batch, nest, index), by_numpy)
    assert_twins_agree(lambda: sn.put(make(name, nest, outer, 0, strided), nest, index, rows))


@settings(max_examples=40)
@given(NESTS, OUTERS, st.lists(st.integers(0, 2), min_size=1, max_size=3), NUMBER, st.booleans())
def test_stack_concatenate_unstack_and_where(name, nest, outer, lengths, axis, strided):
    parts = [make(name, nest, (*outer[:-1], size), size, strided) for size in lengths]
    assert_twins_agree(lambda: sn.concatenate(parts, nest, axis=axis))
    assert_twins_agree(lambda: sn.concatenate(parts, nest, axis=-1))
    assert_twins_agree(lambda: sn.stack(parts, nest))
    a, b = (make(name, nest, outer, seed, strided) for seed in (0, 1))
    assert_twins_agree(lambda: sn.stack([a, b], nest, out=make(name, nest, (2, *outer), 2)))
    assert_twins_agree(lambda: sn.stack(parts, nest, out=make(name, nest, (2, *outer), 2)))
    assert_twins_agree(lambda: sn.unstack(a, nest))
    flags = sn.sample_spec_nest(Spec((), "bool"), 0, outer[: abs(axis)], backend=name)
    assert_twins_agree(lambda: sn.where(flags, a, b))
    assert_twins_agree(lambda: sn.where(flags, a, parts[0]))
    assert_twins_agree(lambda: sn.where(flags, axis, b))
    for dims in (-1, (-1, 2), (2, 3), (axis, 1), lengths):
        assert_twins_agree(lambda: sn.reshape_outer(a, nest, dims))  # noqa: B023


SIZES = st.sampled_from([0, 2, None, "T", sn.Dim("T", minimum=1) + 1, sn.Dim("N", maximum=2)])
LEAVES = st.builds(
    Spec, st.lists(SIZES, max_size=2), st.sampled_from(["int8", "float32"]), st.just(0), st.just(2)
)
ARRAYS = arrays.arrays(
    st.sampled_from(["int8", "float32", "float64"]),
    arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3),
    elements=st.integers(0, 3),
)


@settings(max_examples=150)
@given(st.lists(LEAVES, min_size=1, max_size=3), st.data())
def test_the_walker(name, specs, data):
    sizes = {
        dim: data.draw(st.integers(1, 2))
        for dim in {getattr(d, "name", d) for s in specs for d in s.shape if not isinstance(d, int)}
    }
    fitting = sn.sample_spec_nest(specs, 0, data.draw(SHAPES), sizes=sizes)
    value = [
        data.draw(st.just(x) | st.just(x) | ARRAYS | st.sampled_from([1, 1.5, 300, "a"]))
        for x in fitting
    ]
    value = [to_backend(x, name) if isinstance(x, np.ndarray) else x for x in value]
    assert_twins_agree(lambda: np.array(sn.get_outer_shape(value, specs)))
    assert_twins_agree(lambda: np.array(repr(sn.validate(value, specs))))
    assert_twins_agree(lambda: sn.conforms(value, specs, lenient_dtypes=True))
    assert_twins_agree(lambda: sn.reshape_outer(value, specs, -1))
    assert_twins_agree(lambda: sn.convert(value, specs, backend=name))
    assert_twins_agree(lambda: sn.convert(value, specs, backend="numpy"))
    assert_twins_agree(lambda: sn.pad([value, to_backend(fitting, name)], specs)[0])


@given(st.sampled_from(NUMBERS), st.booleans() | st.floats() | st.integers(-(2**65), 2**65))
def test_python_scalars(dtype, number):
    spec = Spec((), dtype)
    for edge in (number, -1, 127, 128, 255, 256, 2**32, 2**63):
        assert_twins_agree(lambda: sn.put(sn.zero_spec_nest(spec, 1), spec, 0, edge))  # noqa: B023


@dataclasses.dataclass
class Step:
    r: object
    x: object
    word: object


def test_no_odd_leaf_or_container_sends_a_call_to_the_twin(name):
    nest = Step(SCALAR, [Spec(("T",), "bfloat16")], Spec((), "string"))
    batch = sn.sample_spec_nest(nest, 0, 6, sizes={"T": 2}, backend=name)
    batch, index = sn.take(batch, nest, slice(None, None, 2)), to_backend(np.array([2, 0]), name)
    if name == "numpy":
        batch = pickle.loads(pickle.dumps(batch))  # with equal dtypes that are other objects
    sn.validate(batch, nest)  # works the plan out
    twin = mock.Mock(side_effect=AssertionError)
    with (
        mock.patch("specnest._plan.walker.check_shapes", twin),
        mock.patch("specnest._plan.items.check_shapes", twin),
        mock.patch("specnest._plan.plan.each_at", twin),
    ):
        rows = sn.unstack(batch, nest)
        assert sn.put(batch, nest, index, sn.take(batch, nest, index)) is batch
        assert sn.stack(rows, nest, out=batch) is batch
        assert len(sn.concatenate([batch, sn.convert(batch, nest)], nest).word) == 6


def test_no_reference_is_leaked(name):
    x, index = to_backend([np.zeros(4, "float32"), np.array([1, 0])], name)
    wrong = index + 9

    def work():
        sn.put({"x": x}, {"x": SCALAR}, index, sn.take({"x": x}, {"x": SCALAR}, index))
        sn.stack(sn.unstack(x, SCALAR), SCALAR, out=x)
        sn.where(x > 0, x, sn.concatenate([x[::2], x[:2]], SCALAR))
        sn.validate(sn.convert(sn.reshape_outer(x, SCALAR, -1), SCALAR), SCALAR)
        with contextlib.suppress(IndexError):
            sn.take(x, SCALAR, wrong)

    def counts():
        gc.collect()
        return [sys.getrefcount(it) for it in (x, index, wrong, np.dtype("f4"), np.dtype(np.intp))]

    def drift():
        before = counts()
        for _ in range(2000):
            work()
        return np.abs(np.subtract(counts(), before)).max()

    # At first the caches may drop other tests' plans, which refer to the same dtypes.
    assert any(drift() < 100 for _ in range(3))


def test_out_may_be_another_wrapper_of_the_rows_memory(name):
    memory = bytearray(np.float32([1, 2, 3]).tobytes())
    wrap = np.asarray if name == "numpy" else need("torch").from_numpy
    for context in (contextlib.nullcontext, python_only):
        rows = [wrap(np.frombuffer(memory, "float32", 1, 4 * i).reshape(())) for i in (1, 2, 0)]
        expected = [float(row) for row in rows]
        with context():
            out = sn.stack(rows, SCALAR, out=wrap(np.frombuffer(memory, "float32")))
        assert out.tolist() == expected


@pytest.fixture
def torch(name):
    if name != "torch":
        pytest.skip("of tensors only")
    return need("torch")


def test_autograd_learns_of_a_write(torch):
    for write in (lambda x: sn.put(x, SCALAR, 0, 5.0), lambda x: sn.stack([1.0], SCALAR, out=x)):
        x = torch.ones(1)
        loss = (torch.ones(1, requires_grad=True) * x).sum()
        write(x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_take_from_tensors_that_need_a_gradient(torch):
    x = torch.arange(3.0, requires_grad=True)
    for index in (
        [2, 0],
        [-1],
        [3],
        [True, False, True],
        [1.0],
        [[1]],
        np.uint8([1]),
        np.int64([]),
    ):
        assert_twins_agree(lambda: sn.take(x, SCALAR, torch.tensor(index)))  # noqa: B023
    assert sn.take(x, SCALAR, torch.tensor([1])).requires_grad


def test_tensors_whose_bytes_are_not_their_values(torch):
    z, index = torch.tensor([1 + 2j]), torch.tensor([0])
    assert sn.take(z.conj(), Spec((), "complex64"), index).item() == 1 - 2j
    assert sn.take(z.conj().imag, SCALAR, index).item() == -2
    assert sn.take(torch.empty(2, device="meta"), SCALAR, index).is_meta
    with pytest.raises(TypeError, match="sparse"):
        sn.stack([torch.ones(2).to_sparse()], SCALAR)

    class Tagged(torch.Tensor):
        pass

    assert type(sn.take(torch.ones(1).as_subclass(Tagged), SCALAR, index)) is Tagged


def test_transforms_and_tracers_see_the_operations(torch):
    def swap(x):
        return sn.take(x, SCALAR, torch.tensor([1, 0]))

    x, forward = torch.tensor([1.0, 2.0]), torch.autograd.forward_ad
    assert torch.vmap(swap)(x[None]).tolist() == [[2, 1]]
    assert torch.vmap(lambda i: sn.take(x, SCALAR, i))(torch.tensor([1, 0])).tolist() == [2, 1]
    with forward.dual_level():
        assert forward.unpack_dual(swap(forward.make_dual(x, x * 3))).tangent.tolist() == [6, 3]
    graph = need("torch.fx.experimental.proxy_tensor").make_fx(swap)(x)
    assert graph(x * 2).tolist() == [4, 2]


def test_a_tensor_that_cannot_change_fails_before_any_write(torch):
    with torch.inference_mode():
        inferred = torch.zeros(2)
    for last in (inferred, torch.zeros(2, requires_grad=True), torch.zeros(()).expand(2)):
        first = torch.zeros(2)
        with pytest.raises(ValueError, match=r"^\[1\]: buffer (is|was) "):
            sn.put([first, last], [SCALAR] * 2, 0, [1.0, 1.0])
        assert not first.any()


def test_a_write_that_would_be_lost_is_refused(torch):
    tensordict, spec = need("tensordict"), {"x": SCALAR}
    lazy = tensordict.lazy_stack([tensordict.TensorDict(x=torch.zeros(())) for _ in range(2)])
    with pytest.raises(TypeError, match=r"^x: .*cannot be written in place"):
        sn.put(lazy, spec, 0, {"x": 1.0})
    with pytest.raises(TypeError, match=r"^x: .*cannot be written in place"):
        sn.stack([{"x": 1.0}] * 2, spec, out=lazy)
