"""The compiled loops behind clip, normalize and flatten give the Python code's answers."""

import contextlib
import hashlib
import itertools
import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
from specnest import Spec
from specnest._native import native, requested
from specnest._ops import scale
from specnest._ops.flatten import decode, encode
from support import BACKENDS, INTEGERS, assert_same, corpus, leaves, need, to_backend, to_numpy

SERVED = ["bool", *INTEGERS, "float32", "float64"]
HOSTS = [name for name in BACKENDS if name in ("numpy", "torch")]
EDGES = [0, -0.0, 1, -1, 0.5, 1.5, 2.5, 128, 255, 256, 2**24, 2**24 + 1, 2**31, -(2**31), 2**32]
EDGES += [2**51, 2**51 + 1, 2**53 + 1, 2**63, 1e-40, 3.5e38, 1e300, math.inf, -math.inf, math.nan]

needs_loops = pytest.mark.skipif(not native, reason="nothing was compiled")


@pytest.fixture(params=[requested, "portable"])
def best_and_portable_loops(request):
    native.use_instruction_set(request.param)
    yield
    native.use_instruction_set(requested)


class Watcher:
    """Stands for the extension. Its loops get no steps, or theirs; and it notes what they leave."""

    def __init__(self, declines):
        self.declines, self.left, self.walk = declines, [], native.walk

    def __getattr__(self, name):
        def call(*arguments):
            at = 1 if name == "map_values" else 2
            steps = (None,) * len(arguments[at]) if self.declines else arguments[at]
            answer = getattr(native, name)(*arguments[:at], steps, *arguments[at + 1 :])
            self.left.append(bool(answer[1]))
            return answer

        return call


def _outcome(call, declines):
    """The result or the error's text, and whether the loops gave all of it."""
    watcher = Watcher(declines)
    with contextlib.ExitStack() as stack, np.errstate(all="ignore"):
        for module in (scale, encode, decode):
            stack.enter_context(mock.patch.object(module, "native", watcher))
        try:
            result = call()
        except (TypeError, ValueError) as error:
            result = np.array(repr(error))
    return result, watcher.left == [False]


def assert_agree(call):
    """Returns whether the loops served the call."""
    (fast, is_served), (plain, _) = _outcome(call, False), _outcome(call, True)
    assert list(map(type, leaves(fast))) == list(map(type, leaves(plain)))
    # Which NaN comes out of arithmetic is up to the CPU.
    fast, plain = (
        [np.where(x != x, x.dtype.type("nan"), x) if x.dtype.kind == "f" else x for x in arrays]
        for arrays in (leaves(to_numpy(fast)), leaves(to_numpy(plain)))
    )
    assert_same(fast, plain)
    return is_served


@st.composite
def spoilt(draw, array, dtypes):
    """The array, perhaps in another dtype, and with awkward values in a few places."""
    with np.errstate(all="ignore"):
        array = array.astype(draw(st.sampled_from([array.dtype] * len(dtypes) + dtypes)))
        for number in draw(st.lists(st.sampled_from(EDGES), max_size=2 * bool(array.size))):
            array.flat[draw(st.integers(0, array.size - 1))] = np.array(number).astype(array.dtype)
    return array


@st.composite
def choices(draw):
    shape = draw(st.sampled_from([(), (3,), (2, 2), (0,)]))
    varying = draw(st.sampled_from([(), shape[-1:], shape])) if 0 not in shape else ()
    generator = np.random.default_rng(draw(st.integers(0, 99)))
    low = generator.integers(0, 5, varying)
    return Spec(
        shape, draw(st.sampled_from(INTEGERS)), low, low + generator.integers(0, 5, varying)
    )


def _has_few_values(spec):
    if (
        spec.dtype.kind not in "iu"
        or 0 in spec.shape
        or spec.minimum is None
        or spec.maximum is None
    ):
        return False
    return int(spec.maximum.max()) - int(spec.minimum.min()) < 20


LEAVES = corpus.specs(SERVED) | corpus.specs(["float32", "float64"]) | choices()
OUTER = st.sampled_from([(), (1,), (3,), (2, 3), (0,), (70,)])


@needs_loops
@pytest.mark.parametrize("host", HOSTS)
@given(st.lists(LEAVES, min_size=1, max_size=2), OUTER, st.data())
def test_on_awkward_values(host, nest, outer, data):
    need(host)
    value = [data.draw(spoilt(x, SERVED)) for x in sn.sample_spec_nest(nest, 0, outer)]
    value = to_backend(value, host)
    for function in (sn.clip, sn.normalize, sn.denormalize, sn.flatten):
        assert_agree(lambda function=function: function(value, nest))
    layout = sn.FlatLayout(
        nest,
        one_hot=[_has_few_values(spec) and data.draw(st.booleans()) for spec in nest],
        normalize=data.draw(st.booleans()),
        dtype=data.draw(st.sampled_from(SERVED[-2:])),
    )
    assert_agree(lambda: layout.flatten(value))
    vector = np.random.default_rng(0).normal(size=(*outer, layout.size)).round(1)
    vector = to_backend(data.draw(spoilt(vector, SERVED[-2:-1])), host)
    assert_agree(lambda: layout.unflatten(vector))


@needs_loops
@given(choices(), OUTER, st.sampled_from([0.5, 0.95]))
def test_under_masks(spec, outer, share):
    layout, generator = sn.FlatLayout([spec], one_hot=True), np.random.default_rng(0)
    scores = generator.normal(size=(*outer, layout.size)).round(1)
    columns = int(spec.maximum.max()) - int(spec.minimum.min()) + 1
    for shape in (scores.shape, (*outer, *spec.shape, columns)):
        mask = [generator.random(shape) < share]
        assert_agree(lambda mask=mask: layout.unflatten(scores, mask=mask))


@needs_loops
@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.usefixtures("best_and_portable_loops")
def test_the_loops_serve_ordinary_data(host):
    need(host)
    nest = {
        "wide": Spec((700,), "float32", -np.arange(1, 701), 2),
        "rows": Spec((2, 130), "float64", [[0], [5]], 9),
        "pixels": Spec((3,), "uint8"),
        "moves": Spec((2,), "int64", 0, [2, 4]),
        "gear": Spec((), "int32", 1, 3),
    }
    layout = sn.FlatLayout(nest, one_hot={"moves": True, "gear": True}, normalize=True)
    value = sn.sample_spec_nest(nest, 0, 50, backend=host)
    doubles = to_backend({key: x.astype(float) for key, x in to_numpy(value).items()}, host)
    vector, features = sn.flatten(value, nest), layout.flatten(value)
    calls = [
        *[lambda f=f: f(value, nest) for f in (sn.clip, sn.normalize, sn.denormalize, sn.flatten)],
        lambda: sn.clip(doubles, nest),
        lambda: sn.flatten(value, nest, one_hot=True),
        lambda: sn.unflatten(vector, nest),
        lambda: layout.flatten(value | {"wide": doubles["wide"]}),
        lambda: layout.unflatten(features, mask={"gear": np.int8([[1, 0, 1]] * 50)}),
    ]
    assert all(map(assert_agree, calls))


@needs_loops
@pytest.mark.parametrize("host", HOSTS)
def test_a_zero_on_a_bound_gets_the_sign_that_the_framework_gives_it(host):
    need(host)
    zeros = to_backend(np.full(40, -0.0, "float32"), host)
    assert assert_agree(lambda: sn.clip(zeros, Spec((), "float32", 0, 1)))


def _as_released(spec, one_hot, normalize):
    """The layout that unpickling gives for what the release stored."""
    layout = object.__new__(sn.FlatLayout)
    options = {"order": "sorted", "dtype": "float32", "sizes": None}
    layout.__setstate__({"spec": spec, "one_hot": one_hot, "normalize": normalize} | options)
    return layout


def _released_results():
    """Every operation on values within and outside their bounds, for many kinds of bounds."""
    for spec in [*corpus.EDGES.values(), *corpus.EVERY_DTYPE.values()]:
        inside = sn.sample_spec_nest(spec, 0, 20)
        anywhere = sn.sample_spec_nest(Spec(spec.shape, "float32", -3, 3), 0, 20)
        yield from (sn.clip(value, spec) for value in (inside, anywhere))
        for value in (inside, anywhere)[: 1 if spec.dtype.kind in "biu" else 2]:
            yield from (f(value, spec) for f in (sn.normalize, sn.denormalize))
        for one_hot, normalize in itertools.product([False, True], repeat=2):
            with contextlib.suppress(ValueError):  # too many values, or too large ones
                layout = _as_released(spec, one_hot, normalize)
                scores = sn.sample_spec_nest(Spec((layout.size,), "float32", -300, 300), 0, 20)
                yield from (layout.unflatten(scores), layout.flatten(inside))


def test_the_released_results_stay():
    digest = hashlib.sha256()
    with np.errstate(all="ignore"):
        for array in _released_results():
            digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    assert digest.hexdigest()[:16] == "1c786d2229b441fd"
