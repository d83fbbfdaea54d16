"""What holds for every converter."""

import importlib

import pytest

import specnest as sn
from support import need

LIBRARIES = ["gymnasium", "dm_env", "torchrl", "tensorflow"]


@pytest.fixture(params=LIBRARIES)
def convert(request):
    need(request.param)
    return getattr(
        importlib.import_module(f"specnest.interop.{request.param}"), f"to_{request.param}"
    )


def test_element_names_and_units_are_dropped_and_the_order_is_kept(convert):
    plain = sn.Spec((2,), "float32", [0, -3], [1, 3])
    named = plain.replace(element_names=["pan", "lift"], units="rad")
    assert sn.as_spec(convert({"arm": named})) == {"arm": plain}


def test_an_optional_entry_is_refused_by_name(convert):
    with pytest.raises(TypeError, match=r"^agents\.bo: .* has no optional entries"):
        convert({"agents": {"bo": sn.OptionalSpec(sn.Spec((), "int64", 0, 1))}})
