import dataclasses
import io
from collections import OrderedDict, namedtuple
from unittest import mock

import numpy as np
import pytest

import specnest as sn
from specnest import SparseSpec, Spec
from support import assert_same, corpus, has_full_graphs, need, run_python

torch = need("torch")

needs_full_graphs = pytest.mark.skipif(not has_full_graphs(), reason="PyTorch before 2.11")

NEST = {"x": Spec((3,), "float32", -1, [1, 2, 3]), "n": [Spec((), "int64", 0, 4)]}
Pair = namedtuple("Pair", "a b")


@dataclasses.dataclass
class LeafKind:
    a: object


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def compile_counting(function, **options):
    graphs = []
    backend = lambda graph, inputs: graphs.append(graph) or graph.forward  # noqa: E731
    return torch.compile(function, fullgraph=has_full_graphs(), backend=backend, **options), graphs


def test_the_arguments_choose_the_backend():
    for options in (
        {"seed": torch.tensor(1)},
        {"seed": torch.Generator()},
        {"outer_dims": [torch.tensor(1)]},
        {"device": "cpu"},
        {"device": torch.device("cpu")},
    ):
        assert isinstance(sn.sample_spec_nest(NEST, **options)["x"], torch.Tensor)
    assert isinstance(sn.sample_spec_nest(NEST, torch.tensor(1), backend="numpy")["x"], np.ndarray)
    assert Spec((), torch.bfloat16, torch.tensor(1, dtype=torch.bfloat16)) == Spec(
        (), "bfloat16", 1
    )


def test_global_seed_and_generators():
    def twice(seed):
        return [sn.sample_spec_nest(NEST, seed, backend="torch")["x"].tolist() for _ in range(2)]

    torch.manual_seed(3)
    first = twice(None)
    torch.manual_seed(3)
    assert twice(None) == first != first[::-1]
    assert twice(torch.Generator().manual_seed(3)) == first


def test_meta_and_default_devices():
    nest = NEST | {"s": Spec((), "string")}
    sample = sn.sample_spec_nest(nest, 0, (2,), device="meta")
    assert (sample["x"].device.type, sample["x"].shape) == ("meta", (2, 3))
    assert sample["s"].shape == (2,)
    assert sn.get_outer_shape(sample, nest) == torch.Size([2])
    sn.validate(sample, nest)
    with torch.device("meta"):
        assert sn.sample_spec_nest(NEST, 0, 10**12, backend="torch")["x"].is_meta
        assert sn.zero_spec_nest(NEST, backend="torch")["x"].is_meta
    with pytest.raises(ValueError, match="no device 'gpu'"):
        sn.zero_spec_nest(NEST, device="gpu")


def test_a_dtype_that_the_device_lacks_names_the_leaf():
    real_empty = torch.empty

    def empty(*size, dtype=None, device=None):
        if dtype == torch.float64:
            raise TypeError("no float64 here")
        return real_empty(*size, dtype=dtype)

    with mock.patch("torch.empty", empty), pytest.raises(TypeError, match=r"^b: device mps cannot"):
        sn.sample_spec_nest({"a": NEST, "b": Spec((), "float64")}, 0, device="mps")


def test_saving_one_leaf_saves_only_that_leaf():
    small, _ = sn.sample_spec_nest([Spec((), "uint8"), Spec((10**6,), "uint8")], backend="torch")
    torch.save(small, file := io.BytesIO())
    assert len(file.getvalue()) < 10**4


@pytest.mark.parametrize("prepare", [lambda nest: nest, sn.freeze])
def test_one_graph_serves_all_seeds_batches_and_starts(prepare):
    nest = prepare(NEST)
    sample, graphs = compile_counting(
        lambda seed, x, start: sn.sample_spec_nest(nest, seed, x.shape, start=start), dynamic=True
    )
    for n in range(2, 7):
        got = sample(torch.tensor(n), torch.zeros(n), n + 1)
        assert_same(got, sn.sample_spec_nest(NEST, n, n, start=n + 1))
    assert len(graphs) == 1 or not has_full_graphs()


def test_run_time_outer_dims_and_int_seeds():
    sample, graphs = compile_counting(lambda seed, dims: sn.sample_spec_nest(NEST, seed, dims))
    for n in range(2, 7):
        assert_same(sample(n, torch.tensor([n, 2])), sn.sample_spec_nest(NEST, n, (n, 2)))
    assert len(graphs) <= 2 or not has_full_graphs()


@needs_full_graphs
def test_an_operation_can_be_loaded_by_compiled_code():
    printed = run_python("""if True:
        import torch, specnest as sn
        spec = {"a": sn.Spec((2,), "float32", -1, 1)}
        def draw(seed):
            return sn.flatten(sn.sample_spec_nest(spec, seed, 3, backend="torch"), spec)
        first = torch.compile(draw, fullgraph=True, backend="eager")(torch.tensor(3))
        print(torch.equal(first, draw(3)))
    """)
    assert printed.strip() == "True"


def test_a_changed_spec_is_compiled_again():
    nest = {"x": Spec((), "int8", 1, 1)}
    sample, _ = compile_counting(lambda seed: sn.sample_spec_nest(nest, seed)["x"])
    assert sample(torch.tensor(0)) == 1
    nest["x"] = Spec((), "int8", 2, 2)
    assert sample(torch.tensor(0)) == 2
    assert not nest["x"].minimum.flags.writeable


def test_a_training_step_under_inductor():
    def step(seed, like):
        outer = sn.get_outer_shape(like, NEST)
        batch = sn.sample_spec_nest(NEST, seed, outer, mask={"n": [like["x"][..., :1] < 9]})
        vector = sn.flatten(sn.normalize(batch, NEST), NEST, one_hot=True)
        back = sn.clip(sn.unflatten(vector * 2, NEST, one_hot=True), NEST)
        return batch, back["n"], sn.conforms(back, NEST)

    compiled = torch.compile(step, fullgraph=has_full_graphs(), dynamic=True)
    for n in (2, 5):
        arguments = torch.tensor(n), sn.zero_spec_nest(NEST, n, backend="torch")
        assert_same(compiled(*arguments), step(*arguments))


def test_containers_under_compile():
    nest = [OrderedDict(b=NEST, a=Pair(NEST, None)), {1: NEST}]

    def sample(seed):
        return sn.clip(sn.sample_spec_nest(nest, seed), nest)

    got = compile_counting(sample)[0](torch.tensor(1))
    assert (type(got[0]), list(got[0])) == (OrderedDict, ["b", "a"])
    assert_same(got, sample(torch.tensor(1)))


def test_containers_and_foreign_specs_under_compile():
    gymnasium, torchrl = need("gymnasium"), need("torchrl.data")
    spaces = gymnasium.spaces.Dict(a=gymnasium.spaces.Discrete(3))
    composite = torchrl.Composite(a=torchrl.Bounded(0, 1, (2,)))

    def sample(seed):
        made_here = Spec((2,), "int8", 0, [1, 2])
        nest = [Pair(spaces, composite), OrderedDict(b=LeafKind(made_here)), {1: made_here}]
        pair, ordered, numbered = sn.sample_spec_nest(nest, seed)
        return pair, ordered["b"].a, numbered

    assert_same(compile_counting(sample)[0](torch.tensor(1)), sample(torch.tensor(1)))


def test_the_numpy_backend_runs_between_graphs():
    nest = {"x": Spec((2,), "float32", 0, [1, 7]), "s": Spec((), "string")}

    def both(seed):
        return sn.sample_spec_nest(nest, 5), sn.sample_spec_nest(nest["x"], seed)

    assert_same(torch.compile(both, backend="eager")(torch.tensor(5)), both(5))


def test_errors_keep_their_type_without_fullgraph():
    with pytest.raises(sn.SpecError, match=r"^x: expected shape \(3,\)"):
        torch.compile(lambda x: sn.clip({"x": x, "n": [1]}, NEST), backend="eager")(torch.ones(2))


@needs_full_graphs
def test_export():
    class Sampler(torch.nn.Module):
        def forward(self, seed):
            return sn.clip(sn.sample_spec_nest(NEST, seed, 2), NEST)

    program = torch.export.export(Sampler(), (torch.tensor(0),))
    assert_same(program.module()(torch.tensor(9)), sn.sample_spec_nest(NEST, 9, 2))


@needs_full_graphs
def test_export_keeps_the_batch_size_free():
    class Blank(torch.nn.Module):
        def forward(self, x):
            outer = sn.get_outer_shape(x, NEST["x"])
            zeros = sn.zero_spec_nest(NEST, outer, backend="torch")
            return zeros, sn.sample_spec_nest(NEST, 1, outer, backend="torch")

    shapes = [{0: torch.export.Dim("batch")}]
    program = torch.export.export(Blank(), (torch.ones(2, 3),), dynamic_shapes=shapes).module()
    expected = sn.zero_spec_nest(NEST, 5), sn.sample_spec_nest(NEST, 1, 5)
    assert_same(program(torch.ones(5, 3)), expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", ["make_fx", "jit"])
def test_other_tracers_do_not_freeze_a_sample(tracer):
    from torch.fx.experimental.proxy_tensor import make_fx

    def noisy(x):
        return x + sn.sample_spec_nest(NEST["x"], backend="torch")

    x = torch.zeros(3)
    traced = make_fx(noisy)(x) if tracer == "make_fx" else torch.jit.trace(noisy, x)
    assert not torch.equal(traced(x), traced(x))


def test_fake_tensors_leave_no_trace_in_the_caches():
    spec = Spec((2,), "float32", [0.125, 0.375])
    with torch._subclasses.FakeTensorMode():
        assert sn.clip(torch.zeros(2), spec).shape == (2,)
    assert sn.clip(torch.zeros(2), spec).tolist() == [0.125, 0.375]


def test_reading_a_fake_tensor_leaves_its_program_alone():
    program = torch.export.export(
        torch.nn.Identity(), (torch.ones(4, 3),), dynamic_shapes=[{0: torch.export.Dim("batch")}]
    )
    fake = next(iter(program.graph.nodes)).meta["val"]
    symbol = str(fake.shape[0])
    assert Spec(fake.shape, fake.dtype) == Spec((symbol, 3), "float32")
    with pytest.raises(TypeError, match="cannot infer a spec from a traced array"):
        sn.infer([fake])
    sn.validate(fake, Spec((3,), "float32", 0, 1))
    assert str(fake.shape[0]) == symbol and not symbol.isdigit()


def test_function_transforms():
    def loss(x, seed, start):
        sn.validate(x, NEST["x"])
        return (x * sn.sample_spec_nest(NEST["x"], seed, 1, start=start)).sum()

    rows = torch.arange(4)
    gradients = torch.vmap(torch.func.grad(loss))(torch.zeros(4, 3), rows * 0 + 7, rows)
    assert_same(gradients, sn.sample_spec_nest(NEST["x"], 7, 4))


def test_numpy_data_under_compile():
    spec = [NEST["x"]] * 2
    call = torch.compile(
        lambda a, b: (sn.conforms([a, b], spec), sn.clip(b, spec[0])), backend="eager"
    )
    verdict, clipped = call(torch.zeros(3), np.float32([9, 9, 9]))
    assert (verdict, clipped.tolist()) == (False, [1, 2, 3])


def test_specs_from_sizes_that_change():
    def sample(x, high):
        spec = sn.add_outer_dims(Spec((x.shape[0],), "float32", 0, high), x.shape)
        return sn.sample_spec_nest(spec, 1, backend="torch")

    compiled = compile_counting(sample, dynamic=True)[0]
    for n in (2, 3):
        assert_same(compiled(torch.zeros(n), n / 2), sample(torch.zeros(n), n / 2))


def test_flushing_subnormals_does_not_change_the_values():
    def sample(high):
        return sn.sample_spec_nest(Spec((9,), "float32", 1e-41, high), 0)

    torch.set_flush_denormal(True)
    try:
        flushed = sample(3e-40)
    finally:
        torch.set_flush_denormal(False)
    assert flushed.min() > 0
    assert_same(flushed, sample([3e-40]))


def test_plain_operations_give_the_same_bits():
    """The path of devices without a kernel, which vmap over seeds takes as well."""
    nest = corpus.EVERY_DTYPE | corpus.EDGES
    got = torch.vmap(lambda seed: sn.sample_spec_nest(nest, seed, 3, start=2**32 - 1))(
        torch.tensor([4, -5])
    )
    expected = [sn.sample_spec_nest(nest, seed, 3, start=2**32 - 1) for seed in (4, -5)]
    assert_same(got, sn.stack(expected, nest))


def test_sparse_is_coalesced_coo():
    sample = sn.sample_spec_nest(SparseSpec((4, 4), "float16"), 0, 2, backend="torch")
    again = torch.sparse_coo_tensor(
        sample.indices(), sample.values(), sample.shape, check_invariants=True
    )
    assert torch.equal(again.coalesce().indices(), sample.indices())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", [torch.jagged, torch.strided], ids=str)
@pytest.mark.parametrize("call", [sn.validate, sn.clip, lambda value, _: sn.infer([value])])
@pytest.mark.parametrize("dim", [None, "T"])
def test_a_nested_tensor_is_named(layout, call, dim):
    nested = torch.nested.nested_tensor([torch.zeros(2, 3), torch.zeros(1, 3)], layout=layout)
    with pytest.raises(TypeError, match=r"x: .*items differ in shape"):
        call({"x": nested}, {"x": Spec((dim, 3), "float32")})


def test_a_dtensor_is_named():
    distributed, tensors = need("torch.distributed"), need("torch.distributed.tensor")
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        mesh = tensors.init_device_mesh("cpu", (1,))
        value = {"x": tensors.distribute_tensor(torch.ones(4, 3), mesh, [tensors.Shard(0)])}
        spec = {"x": NEST["x"]}
        assert sn.get_outer_shape(value, spec) == (4,)
        assert sn.conforms(value, spec, shapes_only=True)
        clipped = sn.clip(value["x"], Spec((3,), "float32", 0, 0.5))
        assert clipped.to_local().unique().tolist() == [0.5]
        for call in (sn.validate, sn.conforms, sn.clip):
            with pytest.raises((TypeError, RuntimeError), match=r"^x: .*DTensor"):
                call(value, spec)
    finally:
        distributed.destroy_process_group()


def test_gradients_flow():
    with torch.inference_mode():  # constants cached here must still serve autograd
        sn.normalize(sn.zero_spec_nest(NEST, backend="torch"), NEST)
    vector = torch.tensor([1.0, 0.5, 2, 9], requires_grad=True)
    value = sn.normalize(sn.clip(sn.unflatten(vector, NEST), NEST), NEST)
    sn.validate(value, NEST)
    sn.flatten(value, NEST).sum().backward()
    np.testing.assert_allclose(vector.grad, [0, 1, 2 / 3, 0], rtol=1e-6)


def test_validation_on_a_device_waits_once():
    from specnest._backends.torch import BACKEND

    nest = corpus.EVERY_DTYPE | corpus.EDGES
    value = sn.sample_spec_nest(nest, 0, 9, backend="torch")
    with (
        mock.patch.object(BACKEND, "on_host", return_value=False),
        mock.patch.object(BACKEND, "to_host", wraps=BACKEND.to_host) as transfers,
        mock.patch("specnest._specs.elements._DEVICE_CHUNK", 16),
    ):
        sn.validate(value, nest)
        assert transfers.call_count == 1
        value["by row"][8, 1, 2] = 99
        with pytest.raises(sn.SpecError, match=r"\[8, 1, 2\]: 99 is above"):
            sn.validate(value, nest)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize("seed", [lambda: 7, lambda: torch.tensor([0, 7], device="cuda")])
def test_cuda(seed):
    nest, seed = corpus.EVERY_DTYPE | corpus.EDGES, seed()
    sn.sample_spec_nest(nest, seed, 3001, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        got = sn.sample_spec_nest(nest, seed, 3001, start=2**32 - 5, device="cuda")
    finally:
        torch.cuda.set_sync_debug_mode("default")
    sn.validate(got, nest)
    expected = sn.sample_spec_nest(nest, 7, 3001, start=2**32 - 5)
    assert_same({key: leaf.cpu() for key, leaf in got.items()}, expected)
