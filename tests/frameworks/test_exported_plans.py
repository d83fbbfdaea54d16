"""A graph carries its plan as text, so that of an earlier release must still be read."""

import json

import specnest as sn
from support import assert_same, need

# As version 0.1 wrote it: each draw's stream, dtype, shape, width and table.
RELEASED = [
    (15105599186167942220, "int8", [2], 32, "fdffffff" * 2 + "ff" * 8 + "080000000c" + "00" * 19),
    (16310262970935243450, "float32", [], 32, "0000c0ffffffffff0000400100000000eaffffff"),
    (2884647022239787374, "int64", [], 64, "0000000000ffffff070000000001000000000000"),
    (15306626894747636471, "float64", [], 64, "000000000000f8ff0000000000002800cdffffff"),
]
NEST = [
    sn.Spec((2,), "int8", -3, [5, 9]),
    sn.Spec((), "float32", -1, 4),
    sn.Spec((), "int64", -(2**40), 7),
    sn.Spec((), "float64", -1, 4),
]


def test_a_released_plan_gives_the_same_values():
    torch = need("torch")
    expected = sn.sample_spec_nest(NEST, 3, 50, backend="torch")
    plan = [[*head, ["uint32", [5, *head[2]], table], False] for *head, table in RELEASED]
    assert_same(torch.ops.specnest.draw(json.dumps(plan), None, 3, [50], 0, "cpu"), expected)
