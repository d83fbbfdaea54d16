"""The folders of TensorFlow Datasets."""

import json
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specnest as sn
import support
from specnest import Spec, datasets
from support import formats
from support.data_sets import places
from support.formats import features_dict, sequence, tensor, write_rlds, write_tfds

SECOND = "arm/arm-train.tfrecord-00001-of-00002"


def test_a_clean_data_set():
    report = datasets.check(write_rlds("arm"))
    assert (report.violations, report.episodes) == ([], 5)
    assert sn.load("arm")["steps"]["gear"] == Spec(("steps",), "int32", -2, 5)
    assert datasets.check("arm", sn.load("arm")).ok  # although a label is -1
    assert datasets.check("arm", datasets.infer("arm", bounds=True)).ok
    actions = np.concatenate([formats.rlds_episode(n)["steps/action"] for n in range(5)])
    summary = datasets.summarize("arm")
    np.testing.assert_allclose(summary.mean["steps"]["action"], actions.mean(axis=0, dtype=float))
    assert summary.mean["steps"]["image"] is None


@pytest.mark.parametrize("file", support.data_files("datasets/rlds-*/*.tfrecord*"))
def test_what_tfds_wrote_is_read_as_tensorflow_reads_it(file):
    support.need("google_crc32c")
    tf, states = support.need("tensorflow"), []
    for record in tf.data.TFRecordDataset(str(file)).as_numpy_iterator():
        features = tf.train.Example.FromString(record).features.feature
        states += features["steps/observation/state"].float_list.value
    report = datasets.check(file.parent)
    assert (report.ok, report.episodes) == (True, 4)
    mean = datasets.summarize(file.parent).mean["steps"]["observation"]["state"]
    np.testing.assert_allclose(mean, np.reshape(states, (-1, 7)).mean(axis=0))


def test_nothing_is_imported_for_it():
    write_rlds("arm")
    code = "import sys, specnest.datasets as d; d.check('arm'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "specnest.datasets" in modules
    assert not [name for name in modules if name.startswith("tensorflow")]


@pytest.mark.parametrize(
    ("key", "values", "kind", "index"),
    [
        ("steps/gear", np.array([0, 0, 6, 0, 0]), "bounds", (2,)),
        ("steps/gear", np.full(5, 2**32), "dtype", None),
        ("steps/gear", np.zeros(5), "dtype", None),
        ("steps/gear", np.zeros(4, int), "named_dim", None),
        ("steps/is_last", np.full(5, 2), "dtype", None),
        ("steps/action", np.zeros(9), "unreadable", None),
        ("steps/action", np.full((5, 2), np.nan), "nan", (0, 0)),
        ("steps/action", None, "missing", None),
        ("steps/spare", np.zeros(5), "extra", None),
        ("label", np.array(-2), "bounds", ()),
        ("label", np.array(3), "bounds", ()),
    ],
)
def test_a_fault_is_found_in_its_episode(key, values, kind, index):
    def spoil(episode):
        episode.pop(key) if values is None else episode.update({key: values})

    report = datasets.check(write_rlds("arm", spoil))
    assert places(report) == [(3, tuple(key.split("/")), kind, index)]


def test_too_few_frames():
    report = datasets.check(write_rlds("arm", lambda episode: episode["steps/image"].pop()))
    assert [place[:2] for place in places(report)] == [(3, ("steps", "image"))]


@pytest.mark.parametrize(
    ("damage", "episode", "read", "words"),
    [
        (lambda data: data[:200] + b"?" + data[201:], 2, 4, "the record fails its checksum"),
        (lambda data: b"?" + data[1:], 2, 3, "length fails its checksum"),
        (lambda data: data[:-3], 3, 4, "cut short"),
        (lambda data: data + b"???", 4, 5, "cut short"),
        (lambda data: formats.checked(struct.pack("<Q", 2**50)), 2, 3, "the limit is 2 GiB"),
        (lambda data: data[: 16 + data[0] + 256 * data[1]], None, 4, "dataset_info.json says 2"),
        (lambda data: formats.record(b"\xff"), 2, 3, "no tf.train"),
    ],
)
def test_a_damaged_record_is_one_fault_and_the_run_goes_on(damage, episode, read, words):
    write_rlds("arm")
    Path(SECOND).write_bytes(damage(Path(SECOND).read_bytes()))
    report = datasets.check("arm")
    fault = report.violations[0]
    assert (fault.source, report.episodes) == ((SECOND, episode), read)
    assert words in fault.detail
    assert [other.kind for other in report.violations[1:]] in ([], ["length"])


@settings(max_examples=30)
@given(at=st.integers(0, 10**4), byte=st.integers(0, 255))
def test_any_record_with_a_sound_checksum_gives_a_report(at, byte):
    os.path.exists("arm") or write_rlds("arm")
    data = bytearray(formats.example(formats.rlds_episode(0) | {"steps/image": [b"", b""]}))
    data[at % len(data)] = byte
    Path(SECOND).write_bytes(formats.record(bytes(data)) * 2)
    assert {fault.source.file for fault in datasets.check("arm").violations} <= {SECOND}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"fileFormat": "array_record"}, "only TFRecord is read"),
        ({"splits": []}, "lists no files"),
        ({"name": "../arm"}, "leads out of the data set"),
        ({"name": "other"}, "it is not there"),
    ],
)
def test_metadata_that_leads_nowhere(change, words):
    info = Path(write_rlds("arm"), "dataset_info.json")
    info.write_text(json.dumps(json.loads(info.read_text()) | change))
    for shard in Path("arm").glob("*.tfrecord*"):
        Path(shard.name).write_bytes(shard.read_bytes())
    report = datasets.check("arm")
    assert (report.ok, report.episodes) == (False, 0)
    assert all(words in fault.detail for fault in report.violations)


def test_the_folder_above_a_version():
    write_rlds("arm/1.0.0")
    assert (datasets.check("arm").episodes, sn.load("arm")) == (5, sn.load("arm/1.0.0"))
    write_rlds("arm/1.1.0")
    with pytest.raises(ValueError, match=r"versions 1\.0\.0, 1\.1\.0; name one"):
        datasets.check("arm")


@settings(max_examples=25)
@given(numbers=st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=9))
def test_any_integers(tmp_path_factory, numbers):
    path = str(tmp_path_factory.mktemp("ints") / "set")
    write_tfds(path, features_dict(x=tensor("int64", -1)), {"all": [[{"x": np.array(numbers)}]]})
    spec = datasets.infer(path, bounds=True)["x"]
    assert (spec.minimum, spec.maximum) == (min(numbers), max(numbers))


def test_each_way_of_storing_a_tensor():
    steps = features_dict(
        zipped=tensor("float64", 2, encoding="zlib"),
        raw=tensor("int16", -1, encoding="bytes"),
        dynamic=tensor("uint8", -1, -1, encoding="bytes"),
        nested=sequence(tensor("float32", 2)),
        huge=tensor("uint64"),
    )
    example = {
        "steps/zipped": [zlib.compress(np.float64(row).tobytes()) for row in ([1, 2], [3, 6])],
        "steps/raw": [np.int16([1]).tobytes(), np.int16([2, 6]).tobytes()],
        "steps/dynamic/value": [bytes([1, 1]), bytes([4, 4, 4, 4])],
        "steps/dynamic/shape": np.array([[1, 2], [2, 2]]),
        "steps/nested/ragged_flat_values": np.float32([[1, 2], [2, 3], [3, 7]]),
        "steps/nested/ragged_row_lengths_0": np.array([0, 3]),
        "steps/huge": np.array([-1, -1]),
    }
    features = features_dict(steps=sequence(steps), note=tensor("int32", optional=True))
    report = datasets.check(write_tfds("set", features, {"all": [[example]]}))
    assert (report.ok, list(report.unchecked)) == (True, [("note",)])
    mean = {key: x.tolist() for key, x in datasets.summarize("set").mean["steps"].items()}
    assert mean == {"zipped": [2, 4], "raw": 3, "dynamic": 3, "nested": [2, 4], "huge": 2.0**64}
    example["steps/zipped"][1] = example["steps/zipped"][1][:-6]
    example["steps/nested/ragged_row_lengths_0"] = np.array([1, 3])
    report = datasets.check(write_tfds("bad", features, {"all": [[example]]}))
    assert {(fault.path[1], fault.kind) for fault in report.violations} == {
        ("zipped", "unreadable"),
        ("nested", "unreadable"),
    }


def test_a_tensor_does_not_unpack_beyond_its_shape():
    features = features_dict(x=tensor("uint8", 4, encoding="zlib"))
    write_tfds("set", features, {"all": [[{"x": [zlib.compress(bytes(10**7))]}]]})
    assert "unpacks to more than 4 bytes" in str(datasets.check("set"))
