import gc
import multiprocessing
import pickle
import shutil
import sys
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

import specnest as sn
from specnest import Spec
from support import assert_same, corpus, run_python

NEST = corpus.EVERY_DTYPE | {"../x": Spec((), "int8"), "empty": Spec((0,), "int8")}


@pytest.mark.parametrize("place", ["memory", "shared", "files"])
def test_zeroed_and_writable(place, tmp_path):
    options = {"memory": {}, "shared": {"shared": True}, "files": {"path": tmp_path / "b"}}[place]
    buffer = sn.allocate(NEST, (4, 2), **options)
    assert_same(buffer, sn.zero_spec_nest(NEST, (4, 2)))
    batch = sn.sample_spec_nest(NEST, 0, (4, 2))
    sn.stack(sn.unstack(batch, NEST), NEST, out=buffer)
    assert_same(buffer, batch)
    sn.validate(buffer, NEST)
    assert type(buffer["int8"].sum()) is np.int64


@pytest.mark.parametrize("place", ["memory", "shared", "files"])
def test_one_hot_leaves_and_tied_dims_start_as_their_zeros(place, tmp_path):
    options = {"memory": {}, "shared": {"shared": True}, "files": {"path": tmp_path}}[place]
    steps = sn.Dim("T", maximum=9)
    spec = [sn.OneHotSpec([2, 3], shape=(steps,)), Spec((steps + 1,), "int8")]
    buffer = sn.allocate(spec, 2, sizes={"T": 4}, **options)
    assert_same(buffer, sn.zero_spec_nest(spec, 2, sizes={"T": 4}))
    sn.validate(buffer, spec)
    if place == "files":
        assert_same(sn.allocate(spec, path=tmp_path, mode="r"), buffer)
        assert len(sn.allocate(spec, 1, path=tmp_path, mode="w", sizes={"T": 1})[0]) == 1


@pytest.mark.parametrize("kind", [sn.SequenceSpec, sn.OneOfSpec, sn.GraphSpec])
def test_leaves_that_are_no_arrays_are_refused(kind):
    with pytest.raises(TypeError, match=r"^x: .*no array"):
        sn.allocate({"x": kind(Spec((), "int8"))}, 2)


def test_strings_keep_their_length_or_are_refused():
    buffer = sn.allocate({"s": Spec((), "string")}, 2)
    buffer["s"][0] = "long" * 99
    assert buffer["s"].tolist() == ["long" * 99, ""]
    with pytest.raises(TypeError, match=r"^s: strings have no fixed size"):
        sn.allocate({"s": Spec((), "string")}, 2, shared=True)


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_attach_and_nothing_is_left(method):
    output = run_python(
        f"""
import multiprocessing as mp, operator, pickle, specnest as sn
from multiprocessing.reduction import ForkingPickler
buffer = sn.allocate({{"x": sn.Spec((2,), "int32")}}, 3, shared=True)
with mp.get_context({method!r}).Pool(1) as pool:
    pool.apply(operator.setitem, (buffer["x"][::-2, 1], 0, 7))
worker = mp.get_context({method!r}).Process(target=operator.setitem, args=(buffer["x"], 0, 5))
worker.start(); worker.join()
print(buffer["x"].tolist(), bytes(ForkingPickler.dumps(buffer)).hex(), sep="|")
"""
    )
    values, reference = output.split("|")
    assert values == "[[5, 5], [0, 0], [0, 7]]"
    with pytest.raises(FileNotFoundError):
        pickle.loads(bytes.fromhex(reference))


def test_shared_memory_lives_as_long_as_its_arrays():
    buffer = sn.allocate([Spec((), "int8")] * 2, 3, shared=True)
    reference, stored = bytes(ForkingPickler.dumps(buffer)), pickle.dumps(buffer)
    view = buffer[0][1:]
    del buffer
    gc.collect()
    view += 1
    assert pickle.loads(reference)[0].tolist() == [0, 1, 1]
    assert pickle.loads(ForkingPickler.dumps(view.copy())).tolist() == [1, 1]
    del view
    gc.collect()
    with pytest.raises(FileNotFoundError):
        pickle.loads(reference)
    assert pickle.loads(stored)[0].tolist() == [0, 0, 0]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_worker_that_is_older_than_the_memory_does_not_take_it_along():
    script = """
import multiprocessing as mp, operator, time, specnest as sn

def work(pipe):
    pipe.recv()[0] = 1

ours, theirs = mp.Pipe()
early = mp.get_context("fork").Process(target=work, args=(theirs,))
early.start()
buffer = sn.allocate(sn.Spec((), "int8"), 2, shared=True)
ours.send(buffer)
early.join()
time.sleep(0.5)  # a tracker would act once it sees that the worker has gone
late = mp.get_context("spawn").Process(target=operator.setitem, args=(buffer, 1, 2))
late.start(); late.join()
print(buffer.tolist())
"""
    assert run_python(script) == "[1, 2]"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse by themselves")
def test_more_shared_memory_than_there_is_is_refused():
    size = shutil.disk_usage("/dev/shm").total + 64
    with pytest.raises(OSError, match=rf"needs {size:,} bytes, but only [\d,]+ are free"):
        sn.allocate(Spec((), "int8"), size, shared=True)


@pytest.fixture
def folder(tmp_path):
    sn.allocate(NEST, 4, path=tmp_path / "buffer")["../x"][:] = 3
    return tmp_path / "buffer"


def test_files_reopen_with_their_spec(folder):
    assert [path.name for path in folder.parent.iterdir()] == ["buffer"]
    assert sn.load(folder / "spec.json") == NEST
    assert np.load(folder / "0.npy").tolist() == [3] * 4
    sn.allocate(dict(reversed(NEST.items())), 4, path=folder, mode="r+")["../x"][0] = 9
    reopened = sn.allocate(sn.load(folder / "spec.json"), path=folder, mode="r")
    assert reopened["../x"].tolist() == [9, 3, 3, 3]
    assert not reopened["../x"].flags.writeable
    sn.validate(reopened, NEST, outer_dims=4)


@pytest.mark.parametrize(
    ("spec", "options", "error", "message"),
    [
        (NEST, {}, FileExistsError, "is not empty"),
        (NEST | {"int8": Spec((3,), "int8", 0)}, {"mode": "r+"}, ValueError, "another spec: int8"),
        (NEST | {"new": Spec((), "int8")}, {"mode": "r+"}, ValueError, "another spec: new"),
        (NEST, {"mode": "r+", "outer_dims": 5}, ValueError, r"differs from the required \(5,\)"),
        (NEST, {"mode": "a"}, ValueError, "mode"),
        (NEST, {"shared": True}, ValueError, "not both"),
        ({"s": Spec((), "string")}, {"mode": "w"}, TypeError, "strings"),
    ],
)
def test_existing_data_is_safe(folder, spec, options, error, message):
    with pytest.raises(error, match=message):
        sn.allocate(spec, path=folder, **options)
    assert sn.allocate(NEST, path=folder, mode="r")["../x"].tolist() == [3] * 4


def test_only_a_buffer_is_ever_replaced(folder):
    assert sn.allocate(Spec((), "int8"), 2, path=folder, mode="w").tolist() == [0, 0]
    assert sorted(path.name for path in folder.iterdir()) == ["0.npy", "spec.json"]
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="other files"):
        sn.allocate(Spec((), "int8"), 2, path=folder, mode="w")


def test_a_truncated_file_is_named_and_left_alone(folder):
    short = (folder / "0.npy").read_bytes()[:-1]
    (folder / "0.npy").write_bytes(short)
    with pytest.raises(ValueError, match=r"0\.npy is damaged"):
        sn.allocate(NEST, path=folder, mode="r+")
    assert (folder / "0.npy").read_bytes() == short


def test_a_folder_made_for_another_spec_gives_the_violations(tmp_path):
    sn.allocate({"a": Spec((2,), "int8"), "b": Spec((), "int8")}, 1, path=tmp_path)
    with pytest.raises(sn.SpecError, match="made for another spec: a: is") as caught:
        sn.allocate({"a": Spec((3,), "int8"), "b": Spec((), "bool")}, path=tmp_path, mode="r")
    assert [fault.kind for fault in caught.value.violations] == ["shape", "dtype"]


def test_element_names_count_only_where_the_folder_has_them_too(tmp_path):
    plain = Spec((2,), "float32")
    named, swapped = (plain.replace(element_names=it) for it in (["pan", "lift"], ["lift", "pan"]))
    sn.allocate(plain, 1, path=tmp_path)
    assert sn.allocate(named, path=tmp_path, mode="r").shape == (1, 2)
    sn.allocate(named, 1, path=tmp_path, mode="w")
    with pytest.raises(sn.SpecError, match="another spec"):
        sn.allocate(swapped, path=tmp_path, mode="r")


def test_sizes_must_name_a_dim():
    with pytest.raises(ValueError, match="sizes has 'T', but no leaf"):
        sn.allocate(Spec((2,), "int8"), 1, sizes={"T": 2})


def test_a_buffer_has_its_optional_entries(tmp_path):
    gear = Spec((), "int8")
    spec = {"ann": gear, "bo": sn.OptionalSpec({"gear": gear})}
    sn.allocate(spec, 2, path=tmp_path)["bo"]["gear"][1] = 3
    assert sn.allocate(spec, path=tmp_path, mode="r")["bo"]["gear"].tolist() == [0, 3]
    with pytest.raises(sn.SpecError, match="another spec: cy: missing"):
        sn.allocate(spec | {"cy": sn.OptionalSpec(gear)}, path=tmp_path, mode="r")
