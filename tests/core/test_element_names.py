"""Element names and units on a spec: in values, messages, tables, comparisons and files."""

import copy
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
from support import ROOT, assert_same, need

NAMES = ("pan", "lift", "elbow")
ARM = sn.Spec((3,), "float32", -2, [1, 2, 2], element_names=NAMES, units="rad")
PLAIN = sn.Spec((3,), "float32", -2, [1, 2, 2])


@pytest.mark.parametrize("form", [list, tuple, np.array, iter, lambda it: dict.fromkeys(it).keys()])
def test_they_read_back_as_tuples(form):
    spec = sn.Spec((5, 3), "int8", element_names=form(NAMES), units=form(["rad", "m", "deg"]))
    assert (spec.element_names, spec.units) == (NAMES, ("rad", "m", "deg"))
    assert {type(name) for name in spec.element_names} == {str}
    assert (ARM.units, PLAIN.units, sn.OneHotSpec(2).element_names) == ("rad", None, None)
    assert eval(repr(spec), {"Spec": sn.Spec}) == spec


def test_they_count_in_equality_however_they_are_spelt():
    others = [ARM.replace(element_names=NAMES[::-1]), ARM.replace(units="deg"), PLAIN]
    others += [ARM.replace(units=None), ARM.replace(units=["rad", "rad", None])]
    assert len({ARM, *others}) == 6
    assert len({sn.freeze(spec) for spec in [ARM, *others]}) == 6
    spelt_out = ARM.replace(units=["rad"] * 3)
    assert spelt_out.units == ("rad",) * 3 == sn.as_spec(spelt_out).units
    assert {spelt_out} == {ARM}
    assert PLAIN.replace(units=[None] * 3) == PLAIN


@pytest.mark.parametrize(
    ("shape", "options", "error", "message"),
    [
        ((3,), {"element_names": ["a", "b"]}, ValueError, "each of the 3 places.*got 2: .'a', 'b'"),
        ((3,), {"element_names": ["a", "b", "a"]}, ValueError, r"distinct, but repeat \(a\)"),
        ((3,), {"element_names": "abc"}, TypeError, "sequence of strings"),
        ((2,), {"element_names": {"a", "b"}}, TypeError, "sequence of strings"),
        ((2,), {"element_names": {"b": 1, "a": 0}}, TypeError, "sequence of strings"),
        ((2,), {"element_names": ["a", 1]}, TypeError, "must hold strings, got 1"),
        ((2,), {"element_names": iter(lambda: "a", None)}, ValueError, "each of the 2 places"),
        ((), {"element_names": ["a"]}, ValueError, "last dim of fixed size"),
        ((1, "T"), {"element_names": ["a"]}, ValueError, "last dim of fixed size"),
        ((None,), {"units": ["m"]}, ValueError, "last dim of fixed size"),
        ((2,), {"units": ["m"]}, ValueError, "units must have one entry for each"),
        ((2,), {"units": 3}, TypeError, "units must be"),
    ],
)
def test_bad_ones_are_refused(shape, options, error, message):
    with pytest.raises(error, match=message):
        sn.Spec(shape, "float32", **options)


def test_they_survive_changes_and_copies():
    mixed = ARM.replace(units=["rad", None, "m"])
    for spec in (
        ARM,
        mixed,
        ARM.replace(units=["m"] * 3),
        sn.Spec(3, "string", element_names=NAMES),
    ):
        batched = sn.add_outer_dims(spec, ("T", 2))
        twins = [pickle.loads(pickle.dumps(spec)), copy.deepcopy(spec), spec.replace(name="arm")]
        twins += [sn.remove_outer_dims(batched, 2), batched.replace(shape=(3,))]
        twins += [sn.as_spec(pickle.loads(pickle.dumps(sn.freeze(spec))))]
        for twin in twins:
            assert (twin, twin.element_names, twin.units) == (spec, NAMES, spec.units)
    assert ARM.replace(element_names=None, units=None) == PLAIN
    with pytest.raises(ValueError, match=r"^arm: its element names or units lie along a dim"):
        sn.remove_outer_dims({"arm": mixed.replace(maximum=2)}, 1)
    assert sn.remove_outer_dims(sn.Spec(2, "int8", units=["m", "m"]), 1).units == "m"


def test_they_change_no_sampled_value(mode):
    def sample(seed):
        made_here = sn.Spec((3,), "float32", -2, [1, 2, 2], element_names=NAMES, units="rad")
        return [sn.sample_spec_nest(it, seed, 2, backend=mode.backend) for it in (ARM, made_here)]

    assert_same(mode.run(sample, 5), [sn.sample_spec_nest(PLAIN, 5, 2)] * 2)


def test_a_fault_shows_the_element_and_its_unit(backend):
    joints = np.zeros((20, 3), np.float32)
    joints[17, 2], joints[3, 1] = 2.41, np.nan
    with pytest.raises(sn.SpecError) as caught:
        sn.validate(
            sn.convert({"joints": joints}, {"joints": ARM}, backend=backend), {"joints": ARM}
        )
    assert str(caught.value).splitlines() == [
        "joints[17, 2] (elbow): 2.41 rad is above the maximum 2.0 rad "
        "(1 of 60 values out of bounds)",
        "joints[3, 1] (lift): is NaN (1 of 60 values)",
    ]
    assert [fault.element for fault in caught.value.violations] == ["elbow", "lift"]


def test_an_array_on_disk_is_never_cut_between_named_places(tmp_path):
    places = 150_000  # more than one piece holds
    spec = sn.Spec((places,), "complex128", element_names=map(str, range(places)))
    with need("h5py").File(tmp_path / "wide.h5", "w") as file:
        stored = file.create_dataset("x", (places,), "complex128")
        stored[-1] = np.nan
        with pytest.raises(sn.SpecError, match=r"\[149999\] \(149999\): is NaN"):
            sn.validate(stored, spec)


def test_jax_keeps_them_in_32_bits():
    jax = need("jax")
    with pytest.raises(sn.SpecError, match=r"\(lift\): 3.0 rad"):
        sn.validate(jax.numpy.array([0.0, 3, 0]), ARM.replace(dtype="float64"))


def test_describe_has_a_row_for_each_element():
    nest = {"arm": ARM, "tool": sn.Spec((2,), "int8", units=["mm", None])}
    assert repr(sn.describe(nest)).splitlines() == [
        "path         shape  dtype    bounds                   units  bytes",
        "arm          (3,)   float32  [-2.0, [1.0, 2.0, 2.0]]  rad       12",
        "  [0] pan                    [-2.0, 1.0]",
        "  [1] lift                   [-2.0, 2.0]",
        "  [2] elbow                  [-2.0, 2.0]",
        "tool         (2,)   int8                                         2",
        "  [0]                                                 mm",
        "  [1]",
        "2 leaves, 14 bytes",
    ]


def test_names_stay_text():
    spec = sn.Spec((2,), "int8", 0, 1, element_names=["<b>", "a\n\x1b[2J"], units="\x07<i>")
    with pytest.raises(sn.SpecError) as caught:
        sn.validate(np.int8([0, 2]), spec)
    for shown in (sn.describe(spec), caught.value, sn.diff(spec, ARM), sn.diff({}, {"x": spec})):
        assert r"a\n\x1b[2J" in str(shown)
        assert str(shown).replace("\n", "").isprintable()
    assert not any(tag in sn.describe(spec)._repr_html_() for tag in ("<b>", "<i>"))


SWAPPED = sn.Spec(
    (3,), "float32", -2, [2, 1, 2], element_names=["lift", "pan", "elbow"], units="rad"
)


@pytest.mark.parametrize(
    ("new", "detail", "fits", "advice"),
    [
        (SWAPPED, "elements reordered (pan, lift, elbow) -> (lift, pan, elbow)", False, "only in"),
        (ARM.replace(units="deg"), "units rad -> deg", False, "only in"),
        (
            ARM.replace(units=["rad", "m", "m"]),
            "unit of lift rad -> m (and 1 more)",
            False,
            "only in",
        ),
        (
            ARM.replace(units="deg", minimum=-3),
            "units rad -> deg; minimum -2.0 -> -3.0",
            False,
            "some",
        ),
        (
            ARM.replace(element_names=["pan", "lift", "x"]),
            "elements (elbow) removed, (x) added",
            False,
            "",
        ),
        (ARM.replace(units=["rad", None, "rad"]), "unit of lift rad -> none", True, ""),
        (PLAIN, "element names (pan, lift, elbow) -> none; units rad -> none", True, ""),
    ],
)
def test_diff(new, detail, fits, advice):
    changes = sn.diff({"arm": ARM}, {"arm": new})
    assert [(it.path, it.detail) for it in changes] == [(("arm",), detail)]
    assert changes.old_fits_new is changes.new_fits_old is fits
    assert ("Adapter" in repr(changes)) == bool(advice)
    assert advice in repr(changes).splitlines()[-1]


def test_diff_follows_elements_to_their_new_places_and_into_sequences():
    old, new = ARM.replace(units=["m", "rad", "s"]), SWAPPED.replace(units=["rad", "m", "s"])
    (change,) = sn.diff(sn.SequenceSpec(old), sn.SequenceSpec(new))
    assert str(change) == "[*]: elements reordered (pan, lift, elbow) -> (lift, pan, elbow)"


@given(st.lists(st.text(), unique=True, max_size=4), st.data())
def test_a_file_gives_them_back(tmp_path_factory, names, data):
    per_place = st.lists(st.none() | st.text(), min_size=len(names), max_size=len(names))
    spec = sn.Spec(
        (2, len(names)), "int8", element_names=names, units=data.draw(st.text() | per_place)
    )
    path = tmp_path_factory.getbasetemp() / "names.json"
    sn.save([spec, sn.OneHotSpec(2)], path)
    assert repr(sn.load(path)[0]) == repr(spec)
    assert json.loads(path.read_bytes())["specnest"] == 3


def test_only_a_file_that_holds_them_is_of_version_3(tmp_path):
    path = tmp_path / "arm.json"
    sn.save(PLAIN, path)
    assert json.loads(path.read_text())["specnest"] == 1
    sn.save(ARM.replace(units=["rad", None, "m"]), path)
    schema = json.loads((ROOT / "docs" / "specnest-3.schema.json").read_text())
    need("jsonschema").validate(json.loads(path.read_text()), schema)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ('"specnest": 3', '"specnest": 2', 'the field "element_names" needs version 3'),
        ('"lift"', '"pan"', "element_names must be distinct"),
        ('"lift", ', "", "element_names must have one entry for each of the 3 places"),
        ('"lift"', "null", "expected an array of strings"),
        ('"rad"', "{}", "expected a string, or an array"),
        ('"units"', '"unit"', "unknown field 'unit'; did you mean 'units'"),
        ('"units"', '"multi_binary": true, "units"', '"multi_binary" needs an integer leaf'),
    ],
)
def test_a_faulty_file_names_the_leaf(tmp_path, before, after, message):
    path = tmp_path / "arm.json"
    sn.save({"arm": ARM}, path)
    path.write_text(path.read_text().replace(before, after))
    with pytest.raises(ValueError, match=f"arm.json: arm: {message}"):
        sn.load(path)
