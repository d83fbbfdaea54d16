import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
import support
from specnest import Spec
from specnest.cli import main, making, sources, terminal
from support import corpus
from support.command import run

SPEC = {"arm": {"joints": Spec((2,), "float32", -1, 1)}, "pair": (Spec((), "int32", 0, 5),)}
COMMANDS = ["show", "sample", "zeros", "check", "stats", "diff", "infer", "convert"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sn.save(SPEC, "spec.json")


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_an_example(command):
    status, out, _ = run(f"{command} --help")
    assert status == 0
    assert f"\n  specnest {command}" in out


def test_version():
    assert run("--version").out.startswith("specnest ")


def test_show():
    assert run("show spec.json") == (0, f"{sn.describe(SPEC)}\n", "")
    report = run("show spec.json --json").json
    assert report["bytes"] == 12
    assert report["leaves"][1] == (
        {"path": "pair[0]", "shape": [], "dtype": "int32", "minimum": 0, "maximum": 5, "bytes": 4}
    )


@pytest.mark.parametrize("piece_bytes", [1, 50, 2**24])
def test_sample_gives_the_librarys_values(piece_bytes, monkeypatch):
    monkeypatch.setattr(making, "_PIECE_BYTES", piece_bytes)
    assert run("sample spec.json --seed 7 --outer-dims 5,2 --start 3 -o a.npz").status == 0
    value = sn.sample_spec_nest(SPEC, 7, (5, 2), start=3)
    with np.load("a.npz") as file:
        expected = {"arm.joints": value["arm"]["joints"], "pair[0]": value["pair"][0]}
        support.assert_same(dict(file), expected)


def test_a_fresh_seed_is_reported_and_repeats():
    first = run("sample spec.json --json").json
    assert run(f"sample spec.json --json --seed {first['seed']}").json == first


@pytest.mark.parametrize("outer", [(1, 1000), (7, 2, 90), (501,), (500,)])
def test_a_long_sample_prints_as_the_whole_array_would(outer):
    value = sn.sample_spec_nest(SPEC, 7, outer, start=2)["arm"]["joints"]
    expected = np.array2string(value, separator=", ", prefix="arm.joints: ")
    line = f"sample spec.json --seed 7 --start 2 --outer-dims {','.join(map(str, outer))}"
    assert run(line).out.startswith(f"arm.joints: {expected}\npair[0]: ")


@pytest.mark.parametrize(
    "line",
    ["sample wide.json --outer-dims 1,2000", "sample wide.json --outer-dims 1,2000 -o a.npz"],
)
def test_only_a_few_rows_are_in_memory(line, monkeypatch):
    monkeypatch.setattr(making, "_PIECE_BYTES", 2**18)
    sn.save({"x": Spec((10_000,), "uint8")}, "wide.json")
    wide = sources.read_spec("wide.json")  # before measuring, since it reserves room for any file
    monkeypatch.setattr(sources, "read_spec", lambda source: wide)
    tracemalloc.start()
    try:
        assert run(line).status == 0
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_sigterm_leaves_no_draft(monkeypatch):
    rows = making.Leaf.rows

    def terminated(leaf, first, count):
        if first:
            signal.raise_signal(signal.SIGTERM)
        return rows(leaf, first, count)

    monkeypatch.setattr(making, "_PIECE_BYTES", 8)
    monkeypatch.setattr(making.Leaf, "rows", terminated)
    before = signal.getsignal(signal.SIGTERM)
    assert run("sample spec.json --outer-dims 9 -o a.npz").status == 143
    assert (os.listdir(), signal.getsignal(signal.SIGTERM)) == (["spec.json"], before)


def test_text_one_hot_and_tied_dims_pass_through_a_file(monkeypatch):
    monkeypatch.setattr(making, "_PIECE_BYTES", 1)
    steps = sn.Dim("T", maximum=9)
    spec = {
        "word": sn.TextSpec(max_length=6, alphabet="aé"),
        "gear": sn.OneHotSpec([2, 3], shape=(steps,)),
        "seen": Spec((steps + 1,), "int8"),
    }
    sn.save(spec, "new.json")
    assert run("convert new.json copy.json").status == run("diff new.json copy.json").status == 0
    assert len(run("show new.json --json").json["leaves"]) == 3
    assert run("diff new.json spec.json --json").json["changes"]
    for command in "zeros", "sample --seed 0":
        assert run(f"{command} new.json --size T=2 --outer-dims 2,5 -f -o a.npz").status == 0
        assert run("check new.json a.npz") == (0, "a.npz: ok\n", "")
    assert run("stats new.json a.npz").status == 0
    with np.load("a.npz") as file:
        arrays = dict(file)
    support.assert_same(arrays, sn.sample_spec_nest(spec, 0, (2, 5), sizes={"T": 2}))
    arrays["gear"][1, 3, 1], arrays["word"][1, 2] = True, "b"
    np.savez("bad.npz", **arrays)
    (file,) = run("check new.json bad.npz --json").json["files"]
    assert [(v["path"], v["index"][:2]) for v in file["violations"]] == [
        ("gear", [1, 3]),
        ("word", [1, 2]),
    ]
    assert "at most 9" in run("zeros new.json --size T=10").err


@pytest.mark.parametrize("kind", ["SequenceSpec", "OneOfSpec", "GraphSpec"])
def test_nested_kinds_are_printed_but_not_put_in_files(kind):
    spec = {"x": getattr(sn, kind)(Spec((2,), "int8"))}
    sn.save(spec, "new.json")
    value = sn.sample_spec_nest(spec, 3, 2)["x"]
    made = run("sample new.json --seed 3 --outer-dims 2 --json").json["values"]["x"]
    assert made == json.loads(terminal.to_json(value))
    assert run("show new.json --json").json["leaves"][0]["path"] == "x"
    for line in "show new.json", "zeros new.json", "sample new.json", "convert new.json copy.json":
        assert run(line).status == 0
    assert run("diff new.json copy.json").status == 0
    assert run("diff new.json spec.json --json").json["changes"]
    np.savez("a.npz", x=1)
    for line in "sample new.json -o b.npz", "check new.json a.npz":
        status, _, err = run(line)
        assert (status, ": x: " in err, os.path.exists("b.npz")) == (2, True, False)


def test_zeros():
    assert run("zeros spec.json --outer-dims 1").out == "arm.joints: [[0., 0.]]\npair[0]: [0]\n"


@pytest.mark.parametrize("command", ["sample", "zeros"])
@pytest.mark.parametrize("outer", ["''", "0", "3"])
def test_every_kind_of_leaf_passes_through_a_file(command, outer):
    support.need("scipy")
    others = {"text": Spec(("T",), "string"), "sparse": sn.SparseSpec((None, 3), "int8")}
    sn.save(corpus.EVERY_DTYPE | others, "all.json")
    making = f"{command} all.json --outer-dims {outer} --size T=2 --size 4"
    assert len(run(f"{making} --json").json["values"]) == 17
    assert run(f"{making} -o all.NPZ").status == 0
    assert run(f"check all.json all.NPZ --outer-dims {outer}") == (0, "all.NPZ: ok\n", "")


@pytest.mark.parametrize("source", support.data_files("specs/*.json"))
def test_real_specs_are_sampled_checked_and_inferred(source):
    sn.save(support.real_spec(source), "real.json")
    assert run("sample real.json --outer-dims 2 --seed 0 -o real.npz").status == 0
    assert run("infer real.npz --outer-rank 1 --bounds -o found.json").status == 0
    assert [run(f"check {spec}.json real.npz").status for spec in ("real", "found")] == [0, 0]


KEYS = st.text("a0./\\%:[]'\"\n\0é", max_size=4) | st.sampled_from(
    ["../x", "/etc", "arr_0", "file"]
)


@given(nest=st.dictionaries(KEYS, st.dictionaries(KEYS, st.just(Spec((), "int8")), min_size=1)))
def test_keys_stay_text_in_member_names(nest):
    sn.save(nest, "odd.json")
    assert run("sample odd.json -f -o odd.npz").status == 0
    with zipfile.ZipFile("odd.npz") as archive:
        assert not re.search(r"[/\\:\0\n]", "".join(archive.namelist()))
    assert run("check odd.json odd.npz").status == 0
    assert run("infer odd.npz -f -o found.json").status == 0
    assert sn.load("found.json") == nest


@pytest.mark.parametrize(
    "names", [("arm/joints", "pair/0"), ("arm.joints", "pair.0"), ("arm.joints", "pair[0]")]
)
def test_names_and_layouts_as_people_save_them(names):
    arrays = np.zeros((3, 2), ">f4", order="F"), np.int32([1, 2, 3])
    np.savez_compressed("mine.npz", **dict(zip(names, arrays, strict=True)))
    assert run("check spec.json mine.npz").status == 0
    assert run("infer mine.npz -o found.json").status == 0
    assert run("check found.json mine.npz").status == 0


def test_arrays_saved_without_names():
    np.savez("one.npz", np.int8(1))
    np.savez("two.npz", np.int8(1), np.int8(2))
    sn.save(Spec((), "int8"), "one.json")
    sn.save([Spec((), "int8")] * 2, "two.json")
    assert [run(f"check {name}.json {name}.npz").status for name in ("one", "two")] == [0, 0]


def test_check_lists_every_fault_of_every_file():
    run("zeros spec.json -o good.npz")
    np.savez("bad.npz", **{"arm.joints": np.float32([np.nan, 2]), "pairs[0]": 0})
    assert run("check spec.json bad.npz good.npz") == (
        1,
        "bad.npz: pair[0]: missing; the file has 'pairs[0]' instead\n"
        "bad.npz: pairs[0]: not in the spec\n"
        "bad.npz: arm.joints[1]: 2.0 is above the maximum 1.0 (1 of 2 values out of bounds)\n"
        "bad.npz: arm.joints[0]: is NaN (1 of 2 values)\n"
        "good.npz: ok\n",
        "",
    )
    report = run("check spec.json bad.npz good.npz --json").json
    assert [report["ok"], *[file["ok"] for file in report["files"]]] == [False, False, True]
    assert report["files"][0]["violations"][2]["index"] == [1]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--allow-extra-keys", 1),
        ("--lenient-dtypes", 1),
        ("--allow-extra-keys --lenient-dtypes", 0),
        ("--allow-extra-keys --shapes-only", 0),
        ("--allow-extra-keys --shapes-only --outer-dims 1", 1),
    ],
)
def test_check_options(options, status):
    np.savez("a.npz", **{"arm.joints": np.zeros(2), "pair[0]": 0, "more": 1})
    assert run(f"check spec.json a.npz {options}").status == status


def test_diff_statuses():
    sn.save(SPEC | {"pair": (Spec((), "int32", 0, 6),)}, "new.json")
    assert run("diff spec.json spec.json") == (0, "no changes\n", "")
    for required, status in {"same": 1, "old-fits-new": 0, "new-fits-old": 1}.items():
        assert run(f"diff spec.json new.json --require {required}").status == status
    (change,) = run("diff spec.json new.json --json").json["changes"]
    assert (change["path"], change["new"]["maximum"]) == ("pair[0]", 6)


def test_infer_prints_a_spec_file():
    np.savez("a.npz", x=np.int8([1, 2]))
    np.savez("b.npz", x=np.int8([7]))
    Path("found.json").write_text(run("infer a.npz b.npz --bounds --outer-rank 0").out)
    assert sn.load("found.json") == {"x": Spec((None,), "int8", 1, 7)}


def test_convert_from_an_environment_to_pbtxt_and_back():
    support.need("gymnasium"), support.need("tensorflow")
    assert run("convert gym:Blackjack-v1 spec.PBTXT").status == 0
    assert run("convert spec.PBTXT back.json").status == 0
    assert run("diff gym:Blackjack-v1 back.json").status == 0


@pytest.mark.parametrize(
    "node",
    [
        {"class": "A", "record": {}},
        {"dict": [[0, None]]},
        {"shape": [], "dtype": "float32", "units": "m"},
    ],
)
def test_what_pbtxt_cannot_hold_is_named(node):
    Path("odd.json").write_text(json.dumps({"specnest": 3, "spec": {"dict": {"x": node}}}))
    status, _, err = run("convert odd.json odd.pbtxt")
    assert (status, "x: a .pbtxt file" in err) == (2, True)


@pytest.mark.parametrize(
    "line",
    [
        "sample spec.json -o kept.npz",
        "zeros spec.json -o kept.npz",
        "infer a.npz -o kept.json",
        "convert spec.json kept.json",
    ],
)
def test_nothing_is_overwritten_unasked(line):
    np.savez("a.npz", x=1)
    kept = Path(line.split()[-1])
    kept.write_text("mine")
    status, _, err = run(line)
    assert (status, "--force" in err, kept.read_text()) == (2, True, "mine")
    assert run(f"{line} --force").status == 0
    assert kept.read_bytes() != b"mine"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "COMMAND"),
        ("show absent.json", "absent.json: No such file"),
        ("show empty", "directory"),
        ("show a.npz", "a.npz is data"),
        ("show gym:NoSuchThing-v0", "gym:NoSuchThing-v0"),
        ("show \x1b[2J.json", r"\x1b[2J.json"),
        ("sample spec.json --outer-dims -1", "whole number"),
        ("sample spec.json --start 1", "needs --outer-dims"),
        ("sample spec.json --size U=1", "no dim named 'U'"),
        ("sample named.json -o out.npz", "x: shape ('T',) needs a size: pass --size T=N"),
        ("zeros spec.json --outer-dims 99999999999999999999", "too large"),
        ("zeros spec.json -o out.json", "must end in .npz"),
        ("zeros spec.json -o absent/out.npz", "absent/out.npz: No such file"),
        ("check spec.json spec.json", "spec.json: not an .npz file"),
        ("infer a.npz floats.npz", "floats.npz: x: dtype float64 differs from the earlier int8\n"),
        ("infer a.npz objects.npz", "infer: objects.npz: x: "),
        ("infer overlap.npz", "overlap.npz: the name 'x.y' overlaps"),
        ("convert spec.json out.yaml", "must end in .json or .pbtxt"),
    ],
)
def test_a_mistake_is_a_message_and_status_2(line, message):
    sn.save({"x": Spec(("T",), "int8")}, "named.json")
    np.savez("a.npz", x=np.int8(1))
    np.savez("floats.npz", x=1.0)
    os.mkdir("empty")
    np.savez("objects.npz", x=np.array([{}]))
    np.savez("overlap.npz", **{"x": 1, "x.y": 1})
    before = set(os.listdir())
    status, out, err = run(line)
    assert (status, out, set(os.listdir())) == (2, "", before)
    assert message in err


def test_an_error_is_json_too():
    assert "absent.json" in run("show absent.json --json").json["error"]


@given(at=st.integers(0, 10**4), byte=st.integers(0, 255))
def test_a_damaged_npz_is_never_a_traceback(at, byte):
    np.savez_compressed("a.npz", **{"arm.joints": np.float32([0, 0]), "pair[0]": np.int32(0)})
    data = bytearray(Path("a.npz").read_bytes())
    data[at % len(data)] = byte
    Path("a.npz").write_bytes(data)
    status, out, _ = run("check spec.json a.npz")
    assert status in (0, 1) and "a.npz: " in out


@pytest.mark.parametrize(("has_rich", "shown"), [(True, "100%"), (False, "pip install rich")])
def test_long_work_on_a_terminal_shows_progress(has_rich, shown, monkeypatch, capsys):
    support.need("rich") if has_rich else monkeypatch.setitem(sys.modules, "rich", None)
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", 0)
    assert run("sample spec.json -o quiet.npz").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert main(["sample", "spec.json", "-o", "a.npz"]) == 0
    assert shown in capsys.readouterr().err


def test_a_bare_install_is_enough():
    code = """
import sys
sys.modules.update(dict.fromkeys("rich google scipy gymnasium tensorflow torch jax".split()))
sys.stderr, sys.stdout.isatty = sys.stdout, lambda: True
from specnest.cli import main
for line in "show spec.json", "sample spec.json -o a.npz", "check spec.json a.npz":
    assert main(line.split()) == 0
for line in "show gym:CartPole-v1", "convert spec.json spec.pbtxt", "show empty.pbtxt":
    assert main(line.split()) == 2
"""
    Path("empty.pbtxt").write_text("none_value {}")
    assert support.run_python(code).count("pip install") == 3


def test_a_closed_pipe_and_a_narrow_encoding_give_no_traceback():
    sn.save({f"画像{i}": Spec((), "bool") for i in range(5000)}, "long.json")
    line = f"{shlex.quote(sys.executable)} -m specnest show long.json | head -2"
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(line, shell=True, capture_output=True, text=True, env=environment)
    assert (done.stderr, r"\u753b" in done.stdout) == ("", True)


def test_the_manuals_examples_print_what_it_shows():
    support.need("gymnasium")
    page = (support.ROOT / "docs" / "command-line.md").read_text()
    sessions = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    examples = [text.split("\n", 1) for text in sessions.split("$ specnest ")[1:]]
    assert len(examples) >= len(COMMANDS)
    for line, expected in examples:
        _, out, err = run(line)
        assert out + err == expected
