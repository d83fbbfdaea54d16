import pytest

import specnest as sn
from specnest import Spec
from support import assert_same, has_full_graphs, need

torch, tensordict = need("torch"), need("tensordict")
TensorDict = tensordict.TensorDict

X = Spec((3,), "float32", -1, [1, 2, 3])
NEST = {"x": X, "inner": {"n": Spec((), "int64", 0, 4)}}


@tensordict.tensorclass
class Decorated:
    x: torch.Tensor
    spare: torch.Tensor = None


class Derived(tensordict.TensorClass):
    x: torch.Tensor
    spare: torch.Tensor = None


def test_the_batch_size_is_the_outer_dims():
    sample = sn.sample_spec_nest(TensorDict(NEST), 0, (4, 2))
    assert sample.batch_size == sample["inner"].batch_size == (4, 2)
    assert_same(sample, sn.sample_spec_nest(NEST, 0, (4, 2)))
    assert sn.get_outer_shape(sample, NEST) == (4, 2)
    rows = sn.unstack(sample, NEST)
    assert rows[0].batch_size == (2,)
    assert sn.stack(rows, NEST).batch_size == sn.clip(sample, NEST).batch_size == (4, 2)


def test_dim_names_and_device_are_kept():
    leaves = sn.sample_spec_nest(NEST, 0, (4, 2), backend="torch")
    value = TensorDict(leaves, (4, 2), device="cpu", names=["env", "time"])
    compiled = torch.compile(sn.clip, fullgraph=has_full_graphs(), backend="eager")
    for got in (sn.clip(value, NEST), sn.normalize(value, NEST), compiled(value, NEST)):
        assert got.names == got["inner"].names == ["env", "time"]
        assert got.device == got["inner"].device == torch.device("cpu")
    assert_same(compiled(value, NEST), value)
    assert sn.unstack(value, NEST)[0].device == torch.device("cpu")
    assert sn.clip(TensorDict(leaves, (4, 2)), NEST).device is None


@pytest.mark.parametrize("cls", [Decorated, Derived])
def test_a_tensorclass_stays_usable(cls):
    value = cls(x=torch.full((2, 3), 9.0), batch_size=[2], names=["env"], device="cpu")
    clipped = sn.clip(value, cls(x=X))
    assert (type(clipped), clipped.names, clipped.device) == (cls, ["env"], value.device)
    assert (clipped[1].x.tolist(), clipped.spare) == ([1, 2, 3], None)

    inferred = sn.infer([value[0], value[1]])
    assert (type(inferred), inferred.x) == (cls, Spec((3,), "float32"))
    sn.validate(value, inferred)
    sample = sn.sample_spec_nest(inferred, 0, 5, backend="torch")
    assert sample.batch_size == (5,)
    assert_same(sample[2:].x, sn.sample_spec_nest({"x": inferred.x}, 0, 3, start=2)["x"])


@pytest.mark.parametrize("call", [sn.validate, sn.clip, sn.flatten, lambda v, _: sn.infer([v])])
def test_a_lazy_stack_of_unequal_shapes_is_named(call):
    stack = tensordict.lazy_stack([TensorDict(a={"x": torch.zeros(n, 3)}) for n in (2, 3)])
    with pytest.raises((TypeError, ValueError), match=r"a\.x: .*LazyStackOfUnequalShapes"):
        call(stack, {"a": {"x": Spec((None, 3), "float32")}})


def test_a_lazy_stack_of_equal_shapes_is_a_batch():
    stack = tensordict.lazy_stack([TensorDict(x=torch.zeros(3))] * 2)
    sn.validate(stack, {"x": X}, outer_dims=(2,))
    assert sn.clip(stack, {"x": X}).batch_size == (2,)
