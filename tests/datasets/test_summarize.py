"""`datasets.summarize` and `datasets.infer`: names, episodes, side arrays and what is not read."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec, datasets
from support.arms import write_arm
from support.data_sets import LENGTHS, robot_episodes, write_hdf5, write_lerobot, write_parquet

POSE = {"pan": 10.0, "lift": -90.0, "grip": 0.5}


def arm(path, *names):
    """Two episodes of an arm that holds one pose."""
    return write_arm(path, [np.tile([POSE[name] for name in names], (4, 1))] * 2, names)


def test_two_orders_of_joints_give_the_right_mean_for_each():
    paths = [arm("a", "pan", "lift"), arm("b", "lift", "pan")]
    summary = datasets.summarize(paths)
    assert summary.mean["action"].tolist() == [10, -90]
    assert summary.to_spec()["action"].element_names == ("pan", "lift")
    assert datasets.summarize(paths[::-1]).mean["action"].tolist() == [-90, 10]
    assert datasets.infer(paths)["action"].element_names == ("pan", "lift")


@pytest.mark.parametrize("order", list(itertools.permutations(POSE)))
def test_the_specs_order_holds(order):
    paths = [arm("a", "lift", "grip", "pan"), arm("b", "grip", "pan", "lift")]
    pose = [POSE[name] for name in order]
    spec = {"command": Spec((3,), "float32", pose, pose, element_names=order)}
    options = {"rename": {"action": "command"}, "quantiles": True}
    each = datasets.summarize(paths, spec, by_episode=True, **options).values()
    for summary in datasets.summarize(paths, spec, **options), *each:
        assert summary.quantile(0.5)["command"].tolist() == summary.mean["command"].tolist() == pose
        assert not (summary.below["command"] + summary.above["command"]).any()


def test_a_spec_without_names_takes_the_first_data_sets_order():
    spec = {"action": Spec((2,), "float32")}
    summary = datasets.summarize([arm("a", "lift", "pan"), arm("b", "pan", "lift")], spec)
    more = summary + sn.summarize({"action": np.float32([-90, 10])}, spec)
    assert more.mean["action"].tolist() == [-90, 10]


@pytest.mark.parametrize("function", [datasets.summarize, datasets.infer])
@pytest.mark.parametrize(
    ("names", "cause"),
    [(("pan", "grip"), r"lacks \['lift'\] and has \['grip'\]"), (POSE, r"has \['grip'\]")],
)
def test_other_names_are_refused(function, names, cause):
    paths = [arm("a", "pan", "lift"), arm("b", *names)]
    with pytest.raises(sn.SpecError, match=f"b: action: .* those of a: it {cause}") as caught:
        function(paths)
    assert caught.value.violations[0].kind == "names"
    function(paths, exclude="action")


def test_units_follow_their_elements_and_must_agree():
    def buffer(path, names, units):
        sn.allocate({"x": Spec((2,), "float32", element_names=names, units=units)}, 3, path=path)
        return path

    first = buffer("a", ["turn", "slide"], ["rad", "m"])
    paths = [first, buffer("b", ["slide", "turn"], ["m", None])]
    assert datasets.infer(paths)["x"].units == ("rad", "m")
    with pytest.raises(sn.SpecError, match="'turn' is in deg, not in rad"):
        datasets.summarize([first, buffer("c", ["slide", "turn"], ["m", "deg"])])


@pytest.mark.parametrize("version", [2, 3])
def test_a_summary_for_each_episode(version, tiny_pieces):
    path, episodes = write_lerobot("robot", version), robot_episodes()
    each = datasets.summarize(path, by_episode=True)
    assert [source.episode for source in each] == list(range(len(LENGTHS)))
    for summary, episode in zip(each.values(), episodes, strict=True):
        for key in "action", "observation.state":
            np.testing.assert_allclose(summary.mean[key], episode[key].mean(0, dtype=float))
            np.testing.assert_array_equal(summary.maximum[key], episode[key].max(0))
    whole = datasets.summarize(path)
    np.testing.assert_allclose(sum(each.values()).std["action"], whole.std["action"])
    with ThreadPoolExecutor(2) as executor:
        spread = datasets.summarize(path, by_episode=True, executor=executor)
    assert list(pickle.loads(pickle.dumps(spread))) == list(each)
    for source, summary in each.items():
        support.assert_same(spread[source].to_arrays(), summary.to_arrays())


def test_an_empty_episode_has_a_summary_too():
    path = write_hdf5("demos", {"a": {"x": np.ones(3)}, "b": {"x": np.ones(0)}})
    each = datasets.summarize(path, episodes="*", by_episode=True)
    assert {source.episode: int(x.count["x"]) for source, x in each.items()} == {"a": 3, "b": 0}


def with_side_array(path, *lengths, side=(1, 4)):
    steps = [{"x": np.ones((n, 3)), "y": np.ones(n), "side": np.ones(side)} for n in lengths]
    return write_hdf5(path, {str(number): step for number, step in enumerate(steps)})


@pytest.mark.parametrize("side", [(), (4,), (1, 4), (9, 2)])
@pytest.mark.parametrize("lengths", [(5,), (5, 5), (5, 7), (4, 9, 1)])
def test_episodes_with_a_side_array_fit_their_spec(lengths, side):
    spec = datasets.infer(with_side_array("a", *lengths, side=side), episodes="*")
    assert spec["x"] == Spec((None, 3), "float64")
    for path in "a.h5", with_side_array("longer", 30, side=side):
        assert datasets.check(path, spec, episodes="*").ok


def test_a_side_array_is_named_where_a_spec_of_one_row_is_asked_for():
    path = with_side_array("a", 5, 7)
    with pytest.raises(sn.SpecError, match=r"side: outer shape \(1,\) differs .* `exclude`"):
        datasets.infer(path, episodes="*", outer_rank=1)
    spec = datasets.infer(path, episodes="*", outer_rank=1, exclude="side")
    assert spec == {"x": Spec((3,), "float64"), "y": Spec((), "float64")}


@pytest.mark.parametrize("write", support.data_sets.WRITERS)
def test_the_first_dim_is_the_rows_in_every_function_and_format(write):
    path = write("a", {"x": np.ones((5, 2))})
    assert datasets.infer(path) == {"x": Spec((2,), "float64")}
    assert datasets.summarize(path).count["x"].tolist() == [5, 5]


def test_infer_drops_no_leaf():
    h5py = support.need("h5py")
    with h5py.File("a.h5", "w") as file:
        file["x"], file["hollow"] = np.ones(3), h5py.Empty("float32")
        file.create_dataset("pairs", (3,), np.dtype(("float32", (2,))))
    with pytest.raises(sn.SpecError, match=r"hollow: .*`exclude`"):
        datasets.infer("a.h5")
    assert datasets.infer("a.h5", exclude="hollow")["pairs"] == Spec((2,), "float32")
    support.need("pyarrow.parquet").write_table(support.need("pyarrow").table({"b": [b"9"]}), "t")
    assert datasets.infer("t") == {"b": Spec((), "string")}


def test_infer_refuses_a_list_that_is_null():
    table = support.need("pyarrow").table({"a": [[1.0], None]})
    support.need("pyarrow.parquet").write_table(table, "t.parquet")
    with pytest.raises(sn.SpecError, match=r"a\[1\]: is null"):
        datasets.infer("t.parquet")


def test_an_optional_entry_counts_where_it_is_there():
    leaf = Spec((), "float64")
    spec = {"x": leaf, "arm": sn.OptionalSpec({"a": leaf, "b": leaf})}
    np.savez("0.npz", x=np.ones(2))
    np.savez("1.npz", **dict.fromkeys(["x", "arm.a", "arm.b"], np.ones(3)))
    np.savez("2.npz", **dict.fromkeys(["x", "arm.a"], np.ones(3)))
    assert datasets.summarize(["0.npz", "1.npz"], spec).count == {"x": 5, "arm": {"a": 3, "b": 3}}
    with pytest.raises(sn.SpecError, match=r"arm\.b: missing"):
        datasets.summarize("2.npz", spec)


def test_empty_first_rows_leave_the_inner_dims_fixed():
    table = support.need("pyarrow").table({"a": [[]] * 70 + [[[1.0, 2]]]})
    support.need("pyarrow.parquet").write_table(table, "t.parquet")
    assert datasets.infer("t.parquet") == {"a": Spec((None, 2), "float64")}


def test_summarize_holds_each_row_to_its_named_dims():
    table = support.need("pyarrow").table({"a": [[1.0], [1.0, 2]], "b": [[1.0], [1.0]]})
    support.need("pyarrow.parquet").write_table(table, "t.parquet")
    with pytest.raises(sn.SpecError) as caught:
        datasets.summarize("t.parquet", dict.fromkeys("ab", Spec(("T",), "float64")))
    assert [(x.path, x.kind, x.index) for x in caught.value.violations] == [
        (("b",), "named_dim", (1,))
    ]


@pytest.mark.parametrize("values", [[np.inf, np.inf], [-np.inf, 1], [2**63 + 1, 2**63 + 3]])
def test_inferred_bounds_fit_extreme_values(values):
    np.savez("a.npz", x=np.array(values))
    assert datasets.check("a.npz", datasets.infer("a.npz", bounds=True)).ok


def test_nan_has_no_bounds_whatever_the_leaf_is_called():
    np.savez("a.npz", x=[1, np.nan])
    with pytest.raises(sn.SpecError) as caught:
        datasets.infer("a.npz", bounds=True)
    assert [(x.path, x.kind) for x in caught.value.violations] == [(("x",), "nan")]


def test_rename_and_exclude_apply_to_the_datas_own_spec():
    options = {"rename": {"action": "actions"}, "exclude": ["*index", "timestamp"]}
    assert list(datasets.summarize(arm("a", "pan"), **options).mean) == ["actions"]
    np.savez("b.npz", action=np.ones(2), index=np.ones(2), timestamp=np.ones(2))
    assert datasets.summarize("b.npz", **options).mean == {"actions": 1}


def test_an_argument_without_effect_is_an_error():
    path = write_parquet("t", {"x": np.ones(3)})
    with pytest.raises(ValueError, match="outer_rank has no effect with a spec"):
        datasets.summarize(path, {"x": Spec((), "float64")}, outer_rank=1)
    with pytest.raises(ValueError, match="declares a spec, whose outer_rank is 1"):
        datasets.summarize(arm("a", "pan"), outer_rank=2)
    with pytest.raises(ValueError, match="flat_keys has no effect"):
        datasets.infer(path, flat_keys=True)
