"""LeRobot's stats.json and openpi's norm_stats.json."""

import json
import pickle

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec

SPEC = {
    "observation": {"state": Spec((2,), "float32")},
    "index": Spec((), "int64"),
    "task": Spec((), "string"),
}
STATE = {"state": Spec((2,), "float32")}
OPENPI = {"mean": [1, 2, 0], "std": [2, 4, 0], "q01": [-1, 0.1, 0], "q99": [3, 0.1, 0]}


@pytest.fixture
def batch():
    state = np.random.default_rng(0).normal(size=(200, 2)).astype("float32")
    return {"observation": {"state": state}, "index": np.arange(200), "task": np.full(200, "a")}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "stats.json"


def written(path, document):
    path.write_text(document if isinstance(document, str) else json.dumps(document))
    return path


def test_lerobots_file_is_written_and_read(backend, batch, path):
    summary = sn.summarize(support.to_backend(batch, backend), SPEC, quantiles=True)
    summary.save(path, format="lerobot")
    document = json.loads(path.read_text())
    assert list(document) == ["index", "observation.state"]
    quantiles = {"q01": [1], "q10": [19], "q50": [99], "q90": [179], "q99": [197]}
    figures = {"min": [0], "max": [199], "mean": [99.5], "count": [200]}
    assert document["index"] == figures | quantiles | {"std": [pytest.approx(np.arange(200).std())]}
    back = pickle.loads(pickle.dumps(sn.Summary.load(path, SPEC)))
    for name in ("count", "mean", "std", "minimum", "maximum"):
        support.assert_same(getattr(back, name), getattr(summary, name))
    support.assert_same(back.quantile(0.9), summary.quantile(0.9))
    assert back.to_spec(quantiles=(0.01, 0.99)) == summary.to_spec(quantiles=(0.01, 0.99))
    back.save(path, format="lerobot")
    assert json.loads(path.read_text()) == document


def test_openpis_file_is_written_and_read(batch, path):
    for quantiles, names in [(False, "mean std"), (True, "mean std q01 q99")]:
        summary = sn.summarize(batch, SPEC, quantiles=quantiles)
        summary.save(path, format="openpi")
        assert (
            list(json.loads(path.read_text())["norm_stats"]["observation/state"]) == names.split()
        )
        support.assert_same(sn.Summary.load(path, SPEC).std, summary.std)


def test_a_leaf_may_be_narrower_than_openpis_and_have_more_dims(path):
    written(path, {"norm_stats": {"state": OPENPI, "actions": OPENPI, "unused": OPENPI}})
    summary = sn.Summary.load(path, STATE | {"actions": Spec((5, 1), "float32")})
    assert summary["state"].standardize(np.float32([3, 0])).tolist() == [1, -0.5]
    assert summary.std["actions"].tolist() == [[2]] * 5
    bounded = summary["state"].to_spec(quantiles=(0.01, 0.99))
    assert bounded == Spec((2,), "float32", [-1, 0.1], [3, 0.1])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda s: s.count, "no count"),
        (lambda s: s.above, "no above"),
        (lambda s: s["state"].minimum, "no minimum"),
        (lambda s: s.to_spec(), "no minimum"),
        (lambda s: s + s, "no count"),
        (lambda s: s.quantile(0.5), "no quantile 0.5; it has 0.01, 0.99"),
        (lambda s: s.quantile(1), "no quantile 1"),
    ],
)
def test_a_figure_that_the_file_lacks_is_an_error(path, ask, message):
    summary = sn.Summary.load(written(path, {"norm_stats": {"state": OPENPI}}), STATE)
    for it in (summary, sn.Summary.from_arrays(summary.to_arrays(), STATE)):
        with pytest.raises(ValueError, match=message):
            ask(it)


def test_lerobots_figures_can_be_added_to(batch, path):
    summary = sn.summarize(batch, SPEC)
    summary.save(path, format="lerobot")
    total = summary + sn.Summary.load(path, SPEC)
    assert (total.count["index"], total.mean["index"]) == (400, 99.5)
    with pytest.raises(ValueError, match="no nonfinite"):
        _ = total.nonfinite


@pytest.mark.parametrize(
    ("shape", "dtype", "axes", "scale"),
    [
        ((4, 5, 3), "uint8", (0, 1, 2), 255),
        ((3, 4, 5), "float32", (0, 2, 3), 1),
        ((4, 5, 1), "uint16", (0, 1, 2), 1),
    ],
)
def test_lerobot_has_an_images_figures_by_channel(path, shape, dtype, axes, scale):
    spec = {"observation.images.top": Spec(shape, dtype)}
    images = np.random.default_rng(0).integers(0, 256, (7, *shape)).astype(dtype)
    sn.summarize(dict.fromkeys(spec, images), spec, quantiles=True).save(path, format="lerobot")
    (entry,) = json.loads(path.read_text()).values()
    wide = images.astype("float64")
    expected = {name: getattr(wide, name)(axes) for name in ("min", "max", "mean", "std")}
    expected["q90"] = np.quantile(wide, 0.9, axes, method="inverted_cdf")
    for name, figure in expected.items():
        np.testing.assert_allclose(entry[name], figure.reshape(-1, 1, 1) / scale)
    assert entry["count"] == [7]
    back = sn.Summary.load(path, spec)["observation.images.top"]
    np.testing.assert_allclose(back.mean, np.broadcast_to(wide.mean(axes, keepdims=True)[0], shape))
    assert (back.maximum == images.max(axes, keepdims=True)).all()


@pytest.mark.parametrize("file", support.data_files("datasets/*/meta/stats.json"))
def test_files_that_lerobot_wrote(file, path):
    sn.Summary.load(file, sn.load(file.with_name("info.json"))).save(path, format="lerobot")
    ours, theirs = (json.loads(it.read_text()) for it in (path, file))
    assert ours.keys() == theirs.keys()
    for feature, figures in theirs.items():
        assert ours[feature].keys() == figures.keys()
        for name, figure in figures.items():
            assert np.shape(ours[feature][name]) == np.shape(figure)
            np.testing.assert_allclose(ours[feature][name], figure, 1e-6, 1e-12, err_msg=feature)


def test_a_file_as_windows_saves_it(path):
    text = json.dumps({"norm_stats": {"state": OPENPI | {"q01": None}}}, indent=2)
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
        assert sn.Summary.load(path, STATE).mean["state"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{"state": ', "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ("version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ('{"state": {"mean": [1, 2], "mean": [3, 4]}}', "'mean' occurs twice"),
        ([1], "neither"),
        ({"fps": 30}, "no object of statistics"),
        ({"state": {"Mean": [1, 2]}}, "has none of"),
        ({"state": {"mean": ["1", "2"]}}, "no array of numbers"),
        ({"state": {"mean": [1, [2]]}}, "no array of numbers"),
        ({"state": {"mean": [1, np.nan]}}, "state: .* NaN"),
        ({"state": {"std": [1, -1]}}, "state: .* negative"),
        ({"state": {"min": [1, 2], "max": [3, 1]}}, "state: .* above"),
        ({"state": {"count": [2.5]}}, "state: .* whole number"),
        ({"state": OPENPI}, r"state: .* shape \(3,\), expected \(2,\)"),
        ({"norm_stats": {"state": {"mean": [1]}}}, r"state: .* shape \(1,\), expected \(2,\)"),
        ({"actions": OPENPI}, "state: .* no statistics for it, but for .*'actions'"),
    ],
)
def test_a_faulty_file(path, document, message):
    with pytest.raises(ValueError, match=message) as caught:
        sn.Summary.load(written(path, document), STATE)
    assert str(path) in str(caught.value)


def test_a_video_or_a_counter_may_be_absent_from_the_file(path):
    spec = STATE | {"image": Spec((2, 2, 3), "float32"), "index": Spec((), "int64")}
    summary = sn.Summary.load(written(path, {"norm_stats": {"state": OPENPI}}), spec)
    assert summary.mean["image"] is summary.quantile(0.01)["index"] is None
    with pytest.raises(ValueError, match="image: this summary has no figures"):
        summary.standardize(sn.zero_spec_nest(spec))


@pytest.mark.parametrize(
    ("value", "file_format", "message"),
    [
        ({"x": 1.0}, "json", "format must be"),
        (1.0, "openpi", "a name for each leaf"),
        ({"x": np.nan}, "openpi", "x: .* no finite value"),
        ({"a/b": 1.0}, "lerobot", "no '/'"),
        ({"a.b": 1.0, "a": {"b": 1.0}}, "lerobot", "name of another leaf"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(path, value, file_format, message):
    summary = sn.summarize(value, support.map_nest(lambda _: Spec((), "float32"), value))
    with pytest.raises(ValueError, match=message):
        summary.save(written(path, "old"), format=file_format)
    assert path.read_text() == "old"
