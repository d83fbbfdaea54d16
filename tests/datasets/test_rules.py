import functools
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import specnest as sn
from specnest import Spec, datasets
from support import data_files, need
from support.data_sets import (
    JOINTS,
    LENGTHS,
    WRITERS,
    camera_frames,
    encoded,
    write_hdf5,
    write_lerobot,
    write_npz,
    write_parquet,
    write_video,
)
from support.planted import CAMERA, PLANTED, STATE, Robot, as_in_the_hubs_cache

RULES = ["finite", "time", "indices", "totals", "names", "videos", "images", "stats", "outliers"]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return {x: write_lerobot(tmp_path_factory.mktemp("clean") / "robot", x) for x in (2, 2.1, 3)}


@pytest.fixture(params=[2.1, 3])
def version(request):
    return request.param


@pytest.fixture
def robot(clean, version):
    return Robot(shutil.copytree(clean[version], "robot"))


@pytest.mark.parametrize("version", [2, 2.1, 3])
def test_a_clean_data_set_gets_a_bare_ok(robot):
    assert str(datasets.check("robot", frames="all", strict=True)) == "ok"


@pytest.mark.parametrize(
    ("name", "version"),
    [(name, 3) for name in PLANTED]
    + [(name, 2.1) for name, x in PLANTED.items() if "v3.0" not in x.needs]
    + [(name, 2) for name, x in PLANTED.items() if x.rule == "stats"],  # as all else is in 2.1
)
def test_a_planted_fault(robot, name):
    planted = PLANTED[name]
    assert planted.suits(robot)
    planted.plant(robot)
    report = datasets.check("robot")
    kind = planted.kind or planted.rule
    found = report.warnings if planted.is_warning else report.violations
    own = [x for x in found if x.kind == kind and planted.episode in (None, x.source.episode)]
    assert any(planted.words in str(x) for x in own), report
    assert report.ok == planted.is_warning, report
    assert {x.kind for x in report.violations} <= {kind}, report
    if planted.episode and not (robot.version == 3 and planted.needs == "video"):
        assert {x.source.episode for x in found if x.kind == kind} == {1}, report


@pytest.mark.parametrize("version", [3])
@pytest.mark.parametrize("rule", RULES)
def test_a_skipped_rule_finds_nothing_and_is_said(robot, rule):
    next(x for x in PLANTED.values() if x.rule == rule).plant(robot)
    report = datasets.check("robot", skip=rule)
    assert report.ok, report
    assert rule not in {x.kind for x in report.warnings}
    assert report.unchecked[rule,] == "the rule is skipped"
    assert ", but not checked: " in str(report).splitlines()[0]
    assert rule in str(report).splitlines()[0]


def test_messages_name_the_episode_the_element_and_the_remedy(robot):
    robot.set(STATE, np.s_[:, 1], 0.25)
    robot.set("action", (2, 2), -np.inf)
    report = datasets.check("robot", skip=["stats"])
    assert "episode 1: action[2, 2] (gripper): " in str(report.violations[0])
    assert str(report.warnings[0]).endswith(
        "episode 1: ['observation.state']: elbow is stuck for all 7 rows, but moves in the other "
        "episodes; see whether a motor or sensor was off, and remove the episode if so"
    )


def test_strict_makes_a_warning_fail(robot):
    robot.change_info(total_frames=1)
    lenient, strict = (datasets.check("robot", strict=x) for x in (False, True))
    assert (lenient.ok, str(lenient).splitlines()[0]) == (True, "ok, with 1 warning")
    assert (bool(strict), strict.violations, strict.warnings) == (False, [], lenient.warnings)
    assert str(strict).startswith("not ok")
    assert pickle.loads(pickle.dumps(strict)) == strict
    unlisted = datasets.check("robot", strict=True, max_listed=0)
    assert (unlisted.ok, unlisted.warnings) == (False, [])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"skip": "video"}, "'video' is no rule; they are finite, time"),
        ({"frames": 5}, "frames must be"),
        ({"frames": "all", "skip": ["time", "images"]}, "that rule is skipped"),
        ({"frames": "all", "shapes_only": True}, "reads no values"),
        ({"shapes_only": True, "lenient_dtypes": True}, "checks no dtypes"),
        ({"finite": True, "skip": "finite"}, "that rule is skipped"),
    ],
)
def test_options_that_make_no_sense(options, words):
    with pytest.raises(ValueError, match=words):
        datasets.check(write_npz("a", {"x": np.zeros(2)}), {"x": Spec((), "float64")}, **options)


def test_all_frames_finds_an_image_that_is_damaged_inside(robot):
    robot.change_images(lambda x: [x[0], x[1][:50] + bytes(40) + x[1][90:], *x[2:]])
    assert datasets.check("robot").ok
    (fault,) = datasets.check("robot", frames="all").violations
    assert (fault.source.episode, fault.kind, fault.index) == (1, "images", (1,))


def test_rules_hold_whatever_the_spec_leaves_out(robot):
    for name in ("timestamps jump", "image that does not decode", "stale mean", "video missing"):
        PLANTED[name].plant(robot)
    report = datasets.check("robot", {"action": Spec((3,), "float32")}, allow_extra_keys=True)
    assert {x.kind for x in report.violations} == {"time", "images", "videos"}
    assert [x.kind for x in report.warnings] == ["stats"]


def test_rules_leave_out_what_is_excluded(robot):
    for name in ("image that does not decode", "misshapen statistics", "video missing", "infinity"):
        PLANTED[name].plant(robot)
    report = datasets.check("robot", exclude="observation.*", strict=True)
    assert report.ok, report
    assert (CAMERA,) in report.unchecked


def test_the_report_is_the_same_in_pieces_and_on_an_executor(robot, request):
    for name in ("episode in degrees", "index skipped", "black video", "frozen images"):
        PLANTED[name].plant(robot)
    whole = datasets.check("robot")

    class Pickling(ThreadPoolExecutor):
        def submit(self, *call):
            return super().submit(*pickle.loads(pickle.dumps(call)))

    with Pickling(2) as executor:
        assert datasets.check("robot", executor=executor) == whole
    request.getfixturevalue("tiny_pieces")
    assert str(datasets.check("robot")) == str(whole)


@pytest.mark.parametrize("version", [3])
def test_threads_share_the_episodes_of_a_video_with_large_frames(robot, request):
    for number, file in enumerate(sorted(robot.root.glob("videos/**/*.mp4"))):
        before, last = LENGTHS[2 * number :][:2]
        frames = camera_frames(before + last)
        frames[before:] = 0
        height, width = frames.shape[1:3]
        write_video(file, frames.repeat(1536 // height, 1).repeat(1920 // width, 2))
    robot.change_feature(CAMERA, shape=[1536, 1920, 3])
    request.addfinalizer(functools.partial(sn.set_num_threads, sn.kernel_info().threads))
    for threads in (1, 3):
        sn.set_num_threads(threads)
        report = datasets.check("robot")
        assert report.ok, report
        assert [(x.kind, x.source.episode) for x in report.warnings] == [
            ("images", 1),
            ("images", 3),
        ]


@pytest.mark.parametrize(("module", "rule"), [("av", "videos"), ("PIL.Image", "images")])
def test_a_rule_without_its_package_is_unchecked(robot, monkeypatch, module, rule):
    monkeypatch.setitem(sys.modules, module, None)
    report = datasets.check("robot")
    assert report.ok
    assert "pip install" in report.unchecked[rule,]
    assert "not checked" in str(report).splitlines()[0]
    robot.video.unlink()
    assert not datasets.check("robot").ok


def test_shapes_only_says_which_rules_it_leaves_out(robot):
    PLANTED["timestamps jump"].plant(robot)
    report = datasets.check("robot", shapes_only=True)
    assert report.ok
    assert {("time",), ("stats",)} < report.unchecked.keys()


def test_names_are_compared_with_the_specs(robot):
    def check(**labels):
        spec = {"action": Spec((3,), "float32", -1, 0.9, **labels)}
        return datasets.check("robot", spec, allow_extra_keys=True).violations

    assert {(x.kind, x.element in JOINTS) for x in check()} == {("bounds", True)}
    assert check(element_names=JOINTS) == check()
    fault = check(element_names=JOINTS[::-1])[-1]
    assert (fault.kind, fault.value, fault.path) == ("names", tuple(JOINTS), ("action",))
    assert "reordered" in fault.detail
    assert "(wrist) removed" in check(element_names=["shoulder", "wrist", "gripper"])[-1].detail


def test_a_gap_among_the_episodes(robot):
    robot.change_listing(lambda rows: rows.pop(1))
    robot.change_table(robot.data, lambda rows: rows.__delitem__(slice(-7, None)))
    if robot.version < 3:
        robot.data.unlink()
    (fault,) = datasets.check("robot").violations
    assert (fault.source.episode, fault.kind, fault.value, fault.expected) == (2, "indices", 2, 1)


def test_a_video_opens_nothing_that_it_names(robot):
    shutil.copy(robot.video, robot.video.with_name("other.mp4"))
    robot.video.write_text("ffconcat version 1.0\nfile other.mp4\n")
    assert "cannot be opened" in str(datasets.check("robot").violations[0])


@pytest.mark.parametrize("frames", ["few", "all"])
def test_h264_with_few_key_frames(robot, frames):
    if "libx264" not in need("av").codecs_available:
        pytest.skip("this PyAV writes no H.264")
    count = 12 if robot.version == 3 else 7
    write_video(robot.video, camera_frames(count), codec="libx264", key_every=250, qmax="30")
    assert str(datasets.check("robot", frames=frames)) == "ok"


def test_a_huge_image_is_refused_by_its_header():
    image = bytearray(encoded(camera_frames(1)[0], "JPEG"))
    at = image.index(b"\xff\xc0") + 5
    image[at : at + 4] = (9000).to_bytes(2, "big") * 2
    pa = need("pyarrow")
    need("pyarrow.parquet").write_table(pa.table({"x": [bytes(image)]}), "a.parquet")
    report = datasets.check("a.parquet", {"x": Spec((None, None, 3), "uint8")})
    assert "limit of 67,108,864 pixels" in str(report.violations[0])


def arm_episodes(count=6, rows=30):
    random, time = np.random.default_rng(1), np.linspace(0, 6, rows)[:, None]
    return [
        {
            "joints": np.float32(
                random.uniform(0.5, 1, 3) * np.sin(time + random.uniform(0, 6, 3))
            ),
            "goal": np.tile(random.uniform(-1, 1, 2), (rows, 1)),
            "reward": np.float32(np.arange(rows) == (rows - 1 if number else -1)),
            "step": np.arange(rows) + number**5,
            "camera": camera_frames(rows),
        }
        for number in range(count)
    ]


ARM = {
    "joints": Spec((3,), "float32", element_names=JOINTS),
    "goal": Spec((2,), "float64"),
    "reward": Spec((), "float32"),
    "step": Spec((), "int64"),
    "camera": Spec((48, 64, 3), "uint8"),
}


def findings(report):
    return [(Path(x.source.file).stem, x.source.episode, *x.path, x.kind) for x in report.warnings]


@pytest.mark.parametrize("write", WRITERS)
def test_outliers_and_images_in_files_of_every_format(write):
    episodes = arm_episodes(4)
    episodes[1]["joints"] *= 57.3
    episodes[2]["camera"][:] = 0
    episodes[3]["camera"][:] = episodes[3]["camera"][0]
    report = datasets.check([write(str(n), x) for n, x in enumerate(episodes)], ARM)
    assert report.ok, report
    assert findings(report) == [
        ("1", None, "joints", "outliers"),
        ("2", None, "camera", "images"),
        ("3", None, "camera", "images"),
    ]


def test_episodes_in_one_file_with_jpeg_frames():
    episodes = arm_episodes()
    episodes[4]["joints"][:, 1] = 0.2 + 1e-5 * np.sin(np.arange(30))
    episodes[2]["camera"][:] = 3
    frames = [[encoded(x, "JPEG") for x in episode.pop("camera")] for episode in episodes]
    frames[3][-1] = frames[3][-1][:-200]
    h5py = need("h5py")
    with h5py.File(write_hdf5("arm", {f"e{n}": x for n, x in enumerate(episodes)}), "a") as file:
        for n, images in enumerate(frames):
            stored = file.create_dataset(f"e{n}/camera", len(images), h5py.vlen_dtype("uint8"))
            for row, image in enumerate(images):
                stored[row] = np.frombuffer(image, "uint8")
    report = datasets.check("arm.h5", ARM, episodes="*")
    assert [(x.source.episode, x.kind, x.index) for x in report.violations] == [
        ("e3", "images", (29,))
    ]
    assert findings(report) == [
        ("arm", "e2", "camera", "images"),
        ("arm", "e4", "joints", "outliers"),
    ]
    assert "elbow is stuck" in report.warnings[1].detail
    assert report.unchecked == {}


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_episodes_are_no_outliers(seed):
    random = np.random.default_rng(seed)

    def episode(rows):
        return {
            "walk": random.normal(size=(rows, 6)).cumsum(0) / 10,
            "noise": random.normal(5, 2, (rows, 4)),
            "gripper": np.float64(np.arange(rows) > rows / 2),
            "contact": random.exponential(size=rows) * (random.random() < 0.5),
            "choice": random.integers(0, 4, rows),
            "time": 1.7e9 + random.uniform(0, 1e7) + np.arange(rows),
        }

    episodes = {f"e{n}": episode(random.integers(40, 120)) for n in range(25)}
    spec = sn.infer([episodes["e0"]], outer_rank=1)
    assert str(datasets.check(write_hdf5("many", episodes), spec, episodes="*")) == "ok"


@pytest.mark.parametrize(
    ("prize", "advice"), [(100, None), (1e9, "see whether"), (np.inf, "make it finite")]
)
def test_a_reward_may_leap_in_one_episode(prize, advice):
    episodes = {str(n): {"reward": -0.1 * np.sin(np.arange(50.0) + n) ** 2} for n in range(5)}
    episodes["3"]["reward"][-1] = prize
    spec = {"reward": Spec((), "float64")}
    report = datasets.check(write_hdf5("a", episodes), spec, episodes="*")
    assert [advice in str(x) for x in report.warnings] == [True] * bool(advice)


@pytest.mark.parametrize(("count", "odd", "joints"), [(15, 4, 1), (30, 12, slice(None))])
def test_joints_that_are_stuck_in_several_episodes(count, odd, joints):
    episodes = {str(n): {"joints": x["joints"]} for n, x in enumerate(arm_episodes(count))}
    for number in range(odd):
        episodes[str(number)]["joints"][:, joints] = 0.1
    report = datasets.check(write_hdf5("a", episodes), {"joints": ARM["joints"]}, episodes="*")
    assert [int(x.source.episode) for x in report.warnings] == list(range(odd))


def test_an_episode_without_rows_is_no_bare_ok():
    episodes = {str(rows): {"x": np.zeros(rows)} for rows in (0, 3)}
    report = datasets.check(write_hdf5("a", episodes), {"x": Spec((), "float64")}, episodes="*")
    assert list(map(str, report.warnings)) == [
        "a.h5: episode 0: it has no rows; remove the episode"
    ]


def test_a_stored_report_holds_plain_text():
    report = datasets.check(write_npz("a", {"x": np.arange(4.0)}), {"x": Spec((), "float64", 0, 1)})
    (fault,) = pickle.loads(pickle.dumps(report)).violations
    assert type(fault.detail) is str and fault.detail.endswith("(2 of 4 values out of bounds)")


def test_a_small_grid_of_symbols_is_not_black():
    grids = np.random.default_rng(0).integers(0, 11, (9, 16, 16, 3), "uint8")
    spec = {"grid": Spec((16, 16, 3), "uint8")}
    assert str(datasets.check(write_npz("a", {"grid": grids}), spec)) == "ok"


def test_a_lost_info_file_is_one_fault_and_the_run_goes_on(robot, clean):
    Path("robot/meta/info.json").unlink()
    report = datasets.check(["robot", clean[3]])
    assert [(Path(x.source.file).name, x.kind) for x in report.violations] == [
        ("info.json", "missing")
    ]
    assert report.episodes == 4


@pytest.mark.parametrize("version", [3])
def test_a_cameras_statistics_that_are_lacking_are_said(robot):
    robot.change_json("meta/stats.json", lambda stats: stats[CAMERA].pop("mean"))
    assert "lack mean" in str(datasets.check("robot").warnings[0])
    robot.change_json("meta/stats.json", lambda stats: stats.pop(CAMERA))
    assert CAMERA in datasets.check("robot").unchecked["stats",]


@pytest.mark.parametrize("rows", [81, 130, 1000])
def test_a_wild_value_is_found_in_any_row(rows):
    spec = {"x": Spec((3,), "float64")}
    for row in (0, rows // 2, rows - 1):
        episodes = {str(n): {"x": np.sin(np.arange(rows * 3.0)).reshape(-1, 3)} for n in range(3)}
        episodes["1"]["x"][row, 2] = -50
        (warning,) = datasets.check(write_hdf5("a", episodes), spec, episodes="*").warnings
        assert warning.detail.startswith("element [2] ranges from -50 to ")


def test_an_optional_entry_may_be_absent_but_not_half_there():
    number = Spec((), "float64")
    spec = {"x": number, "hand": sn.OptionalSpec({"grip": number, "force": number})}
    assert str(datasets.check(write_npz("a", {"x": np.zeros(2)}), spec)) == "ok"
    file = write_npz("b", {"x": np.zeros(2), "hand": {"grip": np.zeros(2)}})
    assert datasets.check(file, spec).totals.keys() == {(("hand", "force"), "missing")}


@pytest.mark.parametrize("write", [write_hdf5, write_parquet])
@pytest.mark.parametrize(
    ("spec", "kind"),
    [
        (Spec((), "float32", 0, 1), "shape"),
        (Spec((64, 48, 3), "uint8"), "shape"),
        (Spec((48, 64, 3), "bool"), "dtype"),
        (Spec((3, 48, 64), "float32", 0, 1), None),
        (Spec(("side", 64, 3), "uint8"), None),
    ],
)
def test_encoded_frames_against_a_spec(write, spec, kind):
    frames = np.array([encoded(x, "JPEG") for x in camera_frames(4)])
    frames = frames.astype(object) if write is write_parquet else frames
    report = datasets.check(write("a", {"x": frames}), {"x": spec})
    assert ([x.kind for x in report.violations], report.unchecked) == ([kind] * bool(kind), {})


def test_encoded_frames_are_counted_and_their_bounds_are_unchecked():
    frames = np.array([encoded(x, "JPEG") for x in camera_frames(4)])
    spec = {"x": Spec((48, 64, 3), "uint8", 0, 100), "y": Spec((), "float64")}
    report = datasets.check(write_hdf5("a", {"x": frames, "y": np.zeros(5)}), spec)
    assert [x.kind for x in report.violations] == ["outer_shape"]
    assert "bounds" in report.unchecked["x",]


def test_an_infinity_is_a_fault_where_the_data_set_declares_the_spec():
    spec = {"x": Spec((2,), "float32")}
    sn.allocate(spec, 3, path="buffer")["x"][1, 1] = np.inf
    assert [x.kind for x in datasets.check("buffer").violations] == ["infinite"]
    assert not datasets.check("buffer", spec).ok
    assert datasets.check("buffer", skip="finite").ok
    file = write_npz("a", {"x": np.float32([[0, np.inf]])})
    assert (datasets.check(file, spec).ok, datasets.check(file, spec, finite=True).ok) == (
        True,
        False,
    )


@pytest.mark.parametrize("root", data_files("datasets/*-*"))
def test_what_the_real_tools_wrote_is_clean(root):
    for module in ("pyarrow", "h5py", "av", "PIL.Image"):
        need(module)
    skip = ["videos"] * root.name.endswith("g1")  # which comes without them
    for place in (root, as_in_the_hubs_cache(root, "hub")):
        report = datasets.check(place, strict=True, skip=skip)
        assert report.ok, report
        assert skip or report.unchecked.keys() <= {("infos",)}
