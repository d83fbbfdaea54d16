"""`specnest stats`: its table, its page, its files and its comparison."""

import html.parser
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec
from support import data_sets
from support.arms import write_arm
from support.command import run
from support.data_sets import write_hdf5
from support.pages import run_page

JOINTS = ["pan", "lift", "grip"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def waves(episodes=8, steps=30):
    return np.random.default_rng(0).uniform(-1, 1, (episodes, steps, 3))


def elements(line):
    return run(f"stats {line} --json").json["leaves"][0]["elements"]


def rows_of(out):
    return {line.split()[0]: line for line in out.splitlines() if line.startswith("  ")}


def test_elements_are_flagged_by_their_names():
    actions = waves()
    actions[..., 0], actions[1, 2, 1:] = 0.5, (np.nan, 9)
    sn.save({"action": Spec((3,), "float32", -1, 1)}, "arm.json")
    status, out, _ = run(f"stats arm.json {write_arm('arm', actions, JOINTS)}")
    rows = rows_of(out)
    assert status == 0
    assert rows["pan"].endswith("constant") and rows["lift"].endswith("1 non-finite")
    assert rows["grip"].endswith("[-1, 1]  1 above the maximum")
    robot = data_sets.write_lerobot("robot", 3)
    assert "not checked: ['observation.images.front']" in run(f"stats {robot}").out


def test_names_and_units_in_the_table_the_json_and_the_page():
    spec = Spec((2, 2), "float64", element_names=["turn", "slide"], units=["rad", "<m>"])
    sn.save({"x": spec}, "spec.json")
    np.savez("a.npz", x=np.ones((3, 2, 2)))
    found = elements("spec.json a.npz")
    assert [(x["name"], x["unit"]) for x in found[2:]] == [
        ("turn [1, 0]", "rad"),
        ("slide [1, 1]", "<m>"),
    ]
    assert re.search(r"slide \[0, 1\] +<m> +3 ", run("stats spec.json a.npz -o a.html").out)
    assert "<td>&lt;m&gt;</td>" in Path("a.html").read_text()


def test_data_sets_are_lined_up_by_name_or_refused():
    write_arm("a", [np.tile([10, -90], (4, 1))], ["pan", "lift"])
    write_arm("b", [np.tile([-90, 10], (4, 1))], ["lift", "pan"])
    write_arm("c", [np.tile([-90, 10], (4, 1))], ["lift", "roll"])
    assert [(x["name"], x["mean"]) for x in elements("a b")] == [("pan", 10), ("lift", -90)]
    status, out, err = run("stats a c")
    assert (status, out, "lacks ['pan']" in err) == (2, "", True)
    status, out, _ = run("diff a b")
    assert (status, "only in the order" in out, "Adapter" in out) == (1, True, True)


def test_the_json_file_is_what_is_printed():
    write_arm("arm", actions := waves(), JOINTS)
    report = run("stats arm --quantiles --json -o all.json").json
    assert json.loads(Path("all.json").read_text()) == report
    grip = report["leaves"][0]["elements"][2]
    assert (grip["name"], grip["count"], report["episodes"]) == ("grip", 240, 8)
    assert grip["q99"] == pytest.approx(np.quantile(actions[..., 2], 0.99), abs=0.02)


def test_an_image_has_one_row_and_a_few_for_its_faults():
    frames = np.arange(4 * 10_000, dtype="float32").reshape(4, 100, 100)
    frames[:, 2, 5] = np.inf
    np.savez("a.npz", frames=frames, text=["a"] * 4)
    whole, faulty = elements("a.npz --quantiles -o a.html")
    assert whole["std"] == pytest.approx(frames[np.isfinite(frames)].std(dtype=float))
    assert (faulty["index"], faulty["flags"], faulty["mean"]) == ([2, 5], ["4 non-finite"], None)


@pytest.mark.parametrize("scale", [1.7e308, 1e200, 1e-200, 0])
@pytest.mark.parametrize("offset", [0, 0.5])
def test_the_pooled_row_of_extreme_values(scale, offset):
    values = np.random.default_rng(0).uniform(2 * offset - 1, 1, (4, 600))
    np.savez("a.npz", x=values * scale, y=values[:, :2] * scale)
    (whole,) = elements("a.npz -o a.html")
    assert whole["mean"] == pytest.approx(values.mean() * scale, rel=1e-9, abs=0)
    assert whole["std"] == pytest.approx(values.std() * scale, rel=1e-9, abs=0)
    assert not re.search(r"\b(nan|inf)\b", Path("a.html").read_text())


@pytest.mark.parametrize("first", [{}, {"a": np.ones(3)}])
def test_a_leaf_that_the_first_file_lacks(first):
    np.savez("0.npz", **first)
    np.savez("1.npz", a=np.ones(3), late=np.full(3, 77.0))
    result = run("stats 0.npz 1.npz")
    assert (result.status, "77" in result.out) == (1, True)
    assert "left out: 0.npz: late: missing" in result.out


def test_it_goes_on_past_a_dtype_that_no_spec_has():
    times = np.zeros(2, "datetime64[ms]")
    result = run(f"stats {data_sets.write_parquet('t', {'at': times, 'x': np.full(2, 77.0)})}")
    assert (result.status, "77" in result.out, "not checked: at" in result.out) == (0, True, True)


# The observed spec


def test_the_observed_spec_takes_longer_and_later_episodes():
    actions = waves()
    write_arm("old", actions[:2], JOINTS)
    write_arm("new", [np.tile(actions[0], (3, 1))] * 5, JOINTS)
    assert run("stats old --observed-spec seen.json").status == 0
    seen = sn.load("seen.json")["action"]
    assert (seen.maximum == np.float32(actions[:2]).max((0, 1))).all()
    assert seen.element_names == tuple(JOINTS)
    assert run("check seen.json old new").status == 0
    write_arm("wide", actions * 2, JOINTS)
    assert run("check seen.json wide").status == 1


@pytest.mark.parametrize("side", [(), (1,), (1, 4), (6,)])
def test_the_observed_spec_beside_a_side_array_a_flag_and_an_infinity(side):
    def write(path, steps, done):
        x = np.resize([[1, 2], [3, np.inf]], (steps, 2))
        side_values = np.full(side, 1 if side == (6,) else steps)
        return write_hdf5(path, {"x": x, "done": np.full(steps, done), "side": side_values})

    assert run(f"stats {write('old', 4, False)} --observed-spec seen.json").status == 0
    assert run(f"check seen.json old.h5 {write('new', 9, True)}").status == 0
    assert np.ravel(sn.load("seen.json")["x"].maximum)[0] == 3


def test_an_element_that_was_seen_once_or_never_finite_has_no_observed_bounds():
    np.savez("a.npz", x=[[1, 5], [2, np.inf]], seed=[7])
    run("stats a.npz --observed-spec seen.json")
    np.savez("b.npz", x=[[1.5, -9]], seed=[8])
    assert run("check seen.json a.npz b.npz").status == 0


def test_no_observed_spec_is_written_that_its_own_data_fails():
    np.savez("a.npz", x=np.ones(2, "float32"))
    np.savez("b.npz", x=np.ones(2))
    status, _, err = run("stats a.npz b.npz --observed-spec seen.json")
    assert (status, "dtype float64 differs" in err, os.path.exists("seen.json")) == (2, True, False)


# The page


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags = Path(path).read_text(), []
        self.feed(self.text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def outlines(self, style):
        return [x["d"] for tag, x in self.tags if tag == "path" and x["class"] == style and x["d"]]


def test_the_page_opens_with_what_is_wrong_and_marks_the_odd_episodes():
    actions = waves(12)
    actions[3] *= 57
    actions[7, :, 2], actions[9, 4, 1] = 0.25, np.nan
    assert run(f"stats {write_arm('arm', actions, JOINTS)} -o a.html").status == 0
    page = Page("a.html")
    findings, grid, _ = re.split("Episodes against elements|<h2>Elements", page.text)
    assert re.search(r"episode 9: action\[4, 1\] \(lift\): is NaN", findings)
    assert "episode 3: action" in findings and "episode 7: action" in findings
    assert re.findall(r"<title>(episode \d+): action \((\w+)\): ([\w ]+)", grid) == [
        ("episode 3", "pan", "far outside the usual range"),
        ("episode 7", "grip", "barely moves"),
        ("episode 9", "lift", "NaN"),
    ]


def test_an_episodes_mean_is_of_all_its_pieces():
    for number in range(4):
        x = np.full(300_000, 0.5)  # more than is read at a time
        x[:2], x[-37_000:] = (0.45, 0.55), 0.5 + (number == 3) / 5
        np.savez(f"{number}.npz", x=x)
    run("stats 0.npz 1.npz 2.npz 3.npz -o a.html")
    assert [len(Page("a.html").outlines(style)) for style in ("high", "highest")] == [1, 0]


def test_a_histogram_counts_the_values():
    np.savez("a.npz", x=np.repeat([0, 1, 4], [16, 1, 4]))
    run("stats a.npz -o a.html")
    (bars,) = Page("a.html").outlines("inside")
    places, heights = np.array(re.findall(r"M(\d+) \d+h\d+v(\d+)", bars), int).T
    assert heights / heights[0] == pytest.approx([1, 1 / 4, 1 / 2], abs=0.03)
    (width,) = (int(x["width"]) for tag, x in Page("a.html").tags if tag == "svg")
    assert (places - places[0]) / width == pytest.approx([0, 0.22, 0.89], abs=0.03)
    assert "Nothing wrong was found" in Page("a.html").text


def test_the_page_is_self_contained_and_names_stay_text():
    names = ["<script>alert(1)</script>", "\x1b[2J\n", '"><img src=x>']
    actions = waves()
    actions[2] *= 99
    actions[..., 2] = 1
    out = run(f"stats '{write_arm('<b>', actions, names)}' -o page.html").out
    page = Page("page.html")
    assert r"\x1b[2J\n" in out and "&lt;script&gt;" in page.text and "\x1b" not in page.text
    assert not {"script", "b", "img", "link"} & {tag for tag, _ in page.tags}
    assert not re.search(r"http|href=|url\(", page.text)


def test_many_episodes_make_a_small_page():
    values = np.random.default_rng(0).normal(size=(1100, 4, 2))
    values[777, :, 1] += 99
    write_hdf5("a", {f"demo_{number}": {"x": x} for number, x in enumerate(values)})
    assert run("stats a.h5 --episodes '*' -o a.html").status == 0
    assert "<title>episode demo_777: x[1]: far outside" in Page("a.html").text
    assert os.path.getsize("a.html") < 200_000


@pytest.mark.parametrize(
    "value",
    [np.ones((0, 2)), np.full((3, 2), np.nan), np.ones((3, 2), complex), np.ones((3, 0)), ["a"]],
)
def test_a_page_of_odd_leaves(value):
    np.savez("a.npz", x=value)
    np.savez("b.npz", x=value)
    assert run("stats a.npz b.npz -o a.html").status == 0
    assert "Findings" in Page("a.html").text


# Other projects' files


@pytest.mark.parametrize("form", ["lerobot", "openpi"])
def test_statistics_are_written_and_data_is_held_against_them(form):
    actions = waves()
    write_arm("train", actions, JOINTS)
    assert run(f"stats train --format {form} -o stats.json").status == 0
    stored = sn.Summary.load("stats.json", {"action": Spec((3,), "float32")})
    np.testing.assert_allclose(stored.std["action"], actions.std((0, 1)), rtol=1e-5)
    status, out, _ = run("stats train --against stats.json")
    assert (status, "within the training range" in out) == (0, True)

    actions[5, :, 1] += 10
    result = run(f"stats {write_arm('robot', actions, JOINTS)} --against stats.json --json")
    (stray,) = result.json["against"]["outside"]
    assert (result.status, stray["name"], stray["episodes"][0]["episode"]) == (1, "lift", 5)
    out = run("stats robot --against stats.json -o a.html").out
    for text in out, Page("a.html").text:
        assert re.search(r"action \(lift\): \d+ of 240 values are outside .* Episodes?: 5", text)


def test_a_training_set_in_another_order_is_compared_by_name():
    actions = waves() + np.array([0, 10, 20])
    write_arm("train", actions, JOINTS)
    run("stats train --format lerobot -o train/meta/stats.json")
    write_arm("robot", actions[..., [1, 2, 0]], ["lift", "grip", "pan"])
    assert run("stats robot --against train/meta/stats.json").status == 0


def test_one_wild_value_is_outside_openpis_range():
    write_arm("train", actions := waves(), JOINTS)
    run("stats train --format openpi -o norm.json")
    actions[2, 7, 0] = 4
    found = run(f"stats {write_arm('robot', actions, JOINTS)} --against norm.json --json").json
    (stray,) = found["against"]["outside"]
    assert (stray["name"], [source["episode"] for source in stray["episodes"]]) == ("pan", [2])


def test_openpis_names_and_padding():
    entry = {"mean": [0] * 8, "std": [1] * 8, "q01": [-1] * 8, "q99": [1, 1, 0.5] + [0] * 5}
    Path("norm.json").write_text(json.dumps({"norm_stats": {"actions": entry}}))
    status, _, err = run(f"stats {write_arm('arm', waves(), JOINTS)} --against norm.json")
    assert (status, "['actions']" in err, "--rename" in err) == (2, True, True)
    found = run("stats arm --against norm.json --rename action=actions --json").json["against"]
    assert [stray["name"] for stray in found["outside"]] == ["grip"]


@pytest.mark.parametrize("folder", support.data_files("datasets/lerobot-v3.0-*"))
def test_lerobots_own_statistics_are_reproduced(folder):
    support.need("pyarrow")
    theirs = json.loads((folder / "meta/stats.json").read_text())
    assert "observation.images" in run(f"stats {folder} --format lerobot -o stats.json").err
    ours = json.loads(Path("stats.json").read_text())
    assert ours.keys() == theirs.keys()
    for name in "min", "max", "mean", "std", "count":
        np.testing.assert_allclose(ours["action"][name], theirs["action"][name], 1e-4, 1e-5)
    assert run(f"stats {folder} --against {folder}").status == 0


def test_a_damaged_statistics_file_can_be_written_again():
    data_sets.write_lerobot("robot", 3)
    os.truncate("robot/meta/stats.json", 99)
    status, _, err = run("stats robot --format lerobot -o robot/meta/stats.json --force")
    assert (status, "front is not decoded, so its figures are missing" in err) == (0, True)
    status, out, _ = run("check robot --strict")
    assert (status, "not checked: stats" in out) == (0, True)


def test_a_training_set_without_statistics_says_how_to_get_them():
    data_sets.write_lerobot("robot", 2.1)
    status, _, err = run("stats robot --against robot")
    assert status == 2
    assert run(re.search("`specnest (.*)`", err)[1]).status == 0
    assert run("stats robot --against robot").status == 0


def test_a_leaf_too_large_for_quantiles_is_still_in_the_file():
    np.savez("a.npz", image=np.full((2, 64, 64, 3), 51, "uint8"), state=np.eye(2))
    assert "no quantiles: image" in run("stats a.npz --format lerobot -o stats.json").out
    stored = json.loads(Path("stats.json").read_text())
    assert np.allclose(stored["image"]["mean"], 0.2) and stored["state"]["q99"] == [1, 1]


def test_statistics_of_part_of_the_data_are_not_written():
    os.truncate(f"{write_arm('arm', waves(), JOINTS)}/data/episode_000003.parquet", 9)
    status, _, err = run("stats arm --format lerobot -o stats.json")
    assert (status, "episode_000003" in err, os.path.exists("stats.json")) == (1, True, False)


def test_workers_give_the_same_page_and_files():
    distributed = support.need("distributed")
    actions = waves()
    actions[3] *= 57
    write_arm("arm", actions, JOINTS)
    run("stats arm --episodes 0-1 --format lerobot -o trained.json")
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=1, processes=False, **options) as cluster:
        results = []
        for workers in "", "--jobs 2", f"--scheduler {cluster.scheduler_address}":
            line = f"stats arm --quantiles --against trained.json --json -f -o a.html {workers}"
            results.append((run(line)[:2], Page("a.html").text))
    assert results[0] == results[1] == results[2] and results[0][0][0] == 1


def test_the_guides_commands_do_what_it_says():
    support.need("h5py")
    run_page(page := support.ROOT / "docs" / "guide-data-set.md")
    lines = re.findall(r"^specnest (\w+ step\.json .*)", page.read_text(), re.MULTILINE)
    checked, drawn, compared = map(run, lines)
    assert (checked.out, drawn.status, compared.status) == ("clean.h5: ok\n", 0, 1)
    assert "episode data/demo_11: action" in Page("stats.html").text
    assert re.search(r"action \(wrist\): .* Episodes?: data/demo_11", compared.out)
