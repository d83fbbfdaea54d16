import collections
import itertools

import numpy as np
import pytest

import specnest as sn
from specnest import Spec

X = Spec((2,), "int8", 0, 5)
AB, BA = (collections.namedtuple("Pair", fields) for fields in ("a b", "b a"))


@pytest.mark.parametrize(
    ("new", "detail", "forward", "backward"),
    [
        (X.replace(maximum=6), "maximum 5 -> 6", True, False),
        (X.replace(minimum=1), "minimum 0 -> 1", False, True),
        (X.replace(maximum=[4, 6]), "maximum 5 -> [4, 6]", False, False),
        (X.replace(maximum=None), "maximum 5 -> none", True, False),
        (X.replace(shape=(None,)), "shape (2,) -> (None,)", True, False),
        (X.replace(shape=(1, 2)), "shape (2,) -> (1, 2)", False, False),
        (X.replace(dtype="float32"), "dtype int8 -> float32", False, False),
    ],
)
def test_changed_leaf(new, detail, forward, backward):
    changes = sn.diff({"x": X, "y": X}, {"y": X, "x": new})
    assert list(changes) == [(("x",), "changed", detail, X, new, forward, backward)]
    assert (changes.old_fits_new, changes.new_fits_old) == (forward, backward)


def test_the_changed_element_is_named_and_compared_exactly():
    old = Spec((3,), "int64", 0, [1, 2**60, 3])
    changes = sn.diff(old, old.replace(maximum=[1, 2**60 + 1, 3]))
    assert changes[0].detail == f"maximum[1] {2**60} -> {2**60 + 1}"
    assert (changes.old_fits_new, changes.new_fits_old) == (True, False)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"a": X}, {"b": {"c": X}}, [(("a",), "removed"), (("b", "c"), "added")]),
        ([X], [X, X], [((1,), "added")]),
        ([X], (X,), [((), "container")]),
        (AB(X, X), BA(X, X), [((), "container")]),
        ({"a": X}, {"a": [X]}, [(("a",), "removed"), (("a", 0), "added")]),
        ({"a": None}, {"a": X}, [(("a",), "container"), (("a",), "added")]),
        ({}, {"a": ()}, [(("a",), "container")]),
        (Spec((2,), "int8"), sn.SparseSpec((2,), "int8"), [((), "changed")]),
    ],
)
def test_changed_structure_breaks_both_ways(old, new, expected):
    changes = sn.diff(old, new)
    assert [(change.path, change.kind) for change in changes] == expected
    assert (changes.old_fits_new, changes.new_fits_old) == (False, False)


def test_what_validation_cannot_see_is_no_change():
    same = collections.OrderedDict(b=X.replace(name="n"), a=X.replace(maximum=[5, 5]))
    changes = sn.diff({"a": X, "b": X}, sn.freeze(same))
    assert (len(changes), str(changes), changes.old_fits_new) == (0, "no changes", True)


def test_verdicts_on_dims_agree_with_validation():
    nests = [
        [Spec((a,), "bool"), Spec((b,), "bool")]
        for a, b in itertools.product([1, 2, None, "T", "U"], repeat=2)
    ]
    values = [[np.ones(a, bool), np.ones(b, bool)] for a in (1, 2, 3) for b in (1, 2, 3)]
    valid = [{i for i, value in enumerate(values) if sn.conforms(value, nest)} for nest in nests]
    for (old, before), (new, after) in itertools.product(zip(nests, valid, strict=True), repeat=2):
        changes = sn.diff(old, new)
        assert (changes.old_fits_new, changes.new_fits_old) == (before <= after, after <= before)
