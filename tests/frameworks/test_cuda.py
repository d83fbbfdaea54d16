"""CUDA graphs, streams, several GPUs and a broken Triton: on a GPU if there is one, and as far as
possible with stand-ins."""

import threading
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import specnest as sn
from specnest._base.bounds import pack
from specnest._base.cache import forget_shared
from support import assert_same, corpus, map_nest, need

torch = need("torch")

from specnest._backends.torch import (  # noqa: E402
    BACKEND,
    cuda,
    memory,
)

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
GPU = torch.device("cuda", 0)
SIZES = pytest.mark.parametrize("size", [5, 50_000])  # a small and a large constant


def spec_of(size):
    return {"x": sn.Spec((size,), "float32", 0, 1 + np.arange(size)), "n": sn.Spec((), "uint8")}


def on_host(nest):
    return map_nest(lambda leaf: leaf.cpu(), nest)


def evict_and_overwrite():
    forget_shared()
    memory._forget_orphans()
    return [torch.full((size,), -1.0, device="cuda") for size in [128, 50_000, 150_000] * 20]


@needs_gpu
def test_a_graph_draws_fresh_values_without_a_seed():
    spec, graph = spec_of(5), torch.cuda.CUDAGraph()
    sn.sample_spec_nest(spec, None, 9, device="cuda")
    with torch.cuda.graph(graph):
        drawn = sn.sample_spec_nest(spec, None, 9, device="cuda")
    graph.replay()
    first = drawn["x"].clone()
    graph.replay()
    assert not torch.equal(first, drawn["x"])


@needs_gpu
@SIZES
def test_a_graph_outlives_the_caches(size):
    def work(spec):
        return sn.clip(sn.sample_spec_nest(spec, 3, 9, device="cuda"), spec)

    spec, graph = sn.freeze(spec_of(size)), torch.cuda.CUDAGraph()
    expected = on_host(work(spec))
    with torch.cuda.graph(graph):
        got = work(spec)
    del spec
    _held = evict_and_overwrite()
    graph.replay()
    assert_same(on_host(got), expected)


@needs_gpu
@SIZES
def test_another_stream_outlives_the_caches(size):
    spec = sn.freeze(spec_of(size))
    expected = on_host(sn.sample_spec_nest(spec, 3, 9, device="cuda"))
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        got = sn.sample_spec_nest(spec, 3, 9, device="cuda")
    del spec
    _held = evict_and_overwrite()
    torch.cuda.synchronize()
    assert_same(on_host(got), expected)


@needs_gpu
def test_reduce_overhead():
    spec = spec_of(7)

    @torch.compile(mode="reduce-overhead", fullgraph=True)
    def work(seed):
        return sn.clip(sn.sample_spec_nest(spec, seed, 9, device="cuda"), spec)

    for seed in range(5):
        got = on_host(work(torch.tensor(seed, device="cuda")))
        assert_same(got, sn.sample_spec_nest(spec, seed, 9))
        evict_and_overwrite()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_each_gpu_has_its_own_constants():
    spec, mask = sn.Spec((), "int32", 0, 2), np.array([1, 0, 1])
    for index in (0, 1):
        with torch.cuda.device(index):
            got = sn.sample_spec_nest(spec, 1, 9, mask=mask, device="cuda")
        assert got.device.index == index
        assert_same(got.cpu(), sn.sample_spec_nest(spec, 1, 9, mask=mask))


@needs_gpu
@pytest.mark.parametrize("start", [0, 2**32 - 5])
def test_a_gpu_gives_the_host_values_with_triton_or_without(start, monkeypatch):
    nest = corpus.EVERY_DTYPE | corpus.EDGES
    expected = sn.sample_spec_nest(nest, 7, 3001, start=start)

    def check():
        got = sn.sample_spec_nest(nest, 7, 3001, start=start, device="cuda")
        assert_same(on_host(got), expected)
        sn.validate(got, nest)
        got["by row"][-1, 0, 0] = 2
        assert not sn.conforms(got, nest)

    monkeypatch.setattr(cuda, "_failed_devices", set())
    check()
    assert not cuda._failed_devices
    monkeypatch.setattr(cuda, "_load", mock.Mock(side_effect=RuntimeError("no C compiler")))
    with pytest.warns(UserWarning, match="no C compiler"):
        check()


@pytest.fixture
def pretend(monkeypatch):
    """GPUs that hold stand-ins for tensors, which record how they were made and used."""
    state = SimpleNamespace(current=0, is_capturing=False)

    def upload(array, device):
        thread = threading.get_ident()
        return mock.Mock(spec=["record_stream"], device=device, is_cpu=False, thread=thread)

    def empty(size, device):
        return SimpleNamespace(device=torch.device(device.type, state.current))

    monkeypatch.setattr(memory, "upload", upload)
    monkeypatch.setattr(memory, "_large", {})
    monkeypatch.setattr(memory, "_captured", {})
    monkeypatch.setattr(torch, "empty", empty)
    monkeypatch.setattr(torch.cuda, "device", mock.MagicMock(**{"().__exit__.return_value": False}))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: f"stream of {device}")
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: state.is_capturing)
    forget_shared()
    yield state
    forget_shared()


@SIZES
def test_constants_follow_the_current_device(pretend, size):
    packed = pack(range(size), "int32")
    first = BACKEND.constant(packed, torch.device("cuda"))
    pretend.current = 1
    assert BACKEND.constant(packed, torch.device("cuda")).device == torch.device("cuda", 1)
    assert BACKEND.constant(packed, GPU) is first


@SIZES
def test_constants_are_made_outside_a_graph_pool_and_held_for_their_readers(pretend, size):
    packed = pack(range(size), "int32")
    tensor = BACKEND.constant(packed, GPU)
    assert tensor.thread != threading.get_ident()
    tensor.record_stream.assert_called_once_with("stream of cuda:0")
    assert not memory._captured
    pretend.is_capturing = True
    BACKEND.constant(packed, GPU)
    assert list(memory._captured.values()) == [tensor]


def test_a_large_constant_stays_only_while_its_bounds_do(pretend):
    held = pack(range(50_000), "int32")
    tensor = BACKEND.constant(held, GPU)
    for number in range(1, 5):
        BACKEND.constant(pack(range(number, 50_000), "int32"), GPU)
    assert BACKEND.constant(held, GPU) is tensor
    assert len(memory._large) == 2


def test_a_seed_for_a_gpu_is_drawn_there():
    with mock.patch.object(torch, "randint") as randint:
        BACKEND.fresh_seed(GPU)
    assert randint.call_args.kwargs["device"] == GPU


def test_a_broken_triton_is_tried_once(pretend, monkeypatch):
    load = mock.Mock(side_effect=RuntimeError("no C compiler"))
    monkeypatch.setattr(cuda, "_failed_devices", set())
    monkeypatch.setattr(cuda, "_has_triton", lambda: True)
    monkeypatch.setattr(cuda, "_load", load)
    monkeypatch.setattr(BACKEND, "draw_with_operations", lambda *arguments: "plain")
    with pytest.warns(UserWarning, match="Triton does not work on cuda:0.*no C compiler"):
        assert BACKEND.draw_eagerly(None, 1, (), 0, GPU) == "plain"
    assert BACKEND.draw_eagerly(None, 1, (), 0, GPU) == "plain"
    assert load.call_count == 1

    load.side_effect = torch.cuda.OutOfMemoryError  # no fault of Triton's
    with pytest.raises(torch.cuda.OutOfMemoryError):
        BACKEND.draw_eagerly(None, 1, (), 0, torch.device("cuda", 1))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
@pytest.mark.filterwarnings("error")
def test_large_constants_on_the_host_are_not_copied(dtype):
    packed = pack(np.arange(50_000) % 99, dtype)
    tensor = BACKEND.constant(packed, torch.device("cpu"))
    assert tensor.data_ptr() == packed.unpack().ctypes.data
    assert_same(tensor, packed.unpack())
