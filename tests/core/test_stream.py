"""The stream never changes: known answers, golden values, and the definition in the docs."""

import enum
import hashlib
import types

import numpy as np
import pytest
from hypothesis import given

import specnest as sn
from specnest import SparseSpec, Spec
from specnest._base.bounds import pack
from specnest._random import host, reference
from specnest._random.plan import DrawPlan
from specnest._random.stream import Draw, philox
from support import ROOT, corpus, need
from support.pages import run_page

# From the kat_vectors of Random123, by D. E. Shaw Research: counter, key and output.
KNOWN_ANSWERS = [
    ([0, 0, 0, 0], [0, 0], [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([2**32 - 1] * 4, [2**32 - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


@pytest.fixture(scope="module")
def docs():
    return types.SimpleNamespace(**run_page(ROOT / "docs" / "stream.md"))


def join(words):
    return sum(word << 32 * position for position, word in enumerate(words))


@pytest.mark.parametrize(("counter", "key", "output"), KNOWN_ANSWERS)
def test_known_answers(docs, counter, key, output):
    assert philox(counter, key, lambda a, b, c: divmod(a * b + c, 2**32)) == output
    assert docs.philox(join(key), join(counter)) == join(output)
    # A full range drawn from 128 bits is the upper half of one block.
    table = pack([0, 0, 2**32 - 1, 2**32 - 1, 0], "uint32")
    draw = Draw(join(counter[2:]), "uint64", (), 128, table, False)
    skip = min(join(counter[:2]), 9)
    arguments = join(key), (skip + 1,), join(counter[:2]) - skip
    assert reference.sample(draw, *arguments)[-1] == join(output[2:])
    assert host.sample(DrawPlan([draw]), *arguments)[0][-1] == join(output[2:])


def test_golden_values():
    nest = {
        "u": Spec((3,), "uint8"),
        "i": Spec((2,), "int64", -5, 10**15),
        "f": Spec((2,), "float32", -1, 1),
        "s": Spec((), "string"),
        "m": Spec((3,), "int8", 0, 4),
    }
    sample = sn.sample_spec_nest(nest, 2026, mask={"m": [1, 0, 1, 0, 1]})
    assert {key: leaf.tolist() for key, leaf in sample.items()} == {
        "u": [29, 12, 83],
        "i": [354656489016734, 457867266306032],
        "f": [0.5782279968261719, 0.6707621812820435],
        "s": "ecnmbaks",
        "m": [4, 0, 0],
    }


def test_golden_digest():
    sample = sn.sample_spec_nest(corpus.EVERY_DTYPE | corpus.EDGES, 1, (5, 7), start=2**33)
    digest = hashlib.sha256(b"".join(leaf.tobytes() for leaf in sample.values()))
    assert digest.hexdigest() == "cb7f02ecde02b2530a304f79552bd5f810513777291ff130822c430415558b59"


@given(corpus.specs(dims=(1, 2, 3)), corpus.SEEDS, corpus.STARTS)
def test_numbers_follow_the_docs(docs, spec, seed, start):
    got = sn.sample_spec_nest({"a": [spec]}, seed, 3, start=start)["a"][0]
    name, is_float = spec.dtype.name, spec.dtype.kind not in "biu"
    if is_float:
        limits = (-np.inf, np.inf)
    else:
        limits = (0, 1) if name == "bool" else (np.iinfo(name).min, np.iinfo(name).max)
    lows, highs = (
        np.broadcast_to(limit if bound is None else bound, got.shape).ravel().tolist()
        for bound, limit in zip((spec.minimum, spec.maximum), limits, strict=True)
    )
    if is_float:
        width = 64 if name == "float64" else 32
    else:
        width = docs.integer_width([b - a + 1 for a, b in zip(lows, highs, strict=True)])
    stream, expected = docs.stream_number(["a", 0]), []
    for index, ends in enumerate(zip(lows, highs, strict=True), start * got[0].size):
        x = docs.bits(seed, stream, index, width)
        expected.append(docs.real(*ends, x, name) if is_float else docs.integer(*ends, x, width))
    assert got.ravel().tolist() == expected


@pytest.mark.parametrize(
    "key", ["é\ud800", -3, True, 2.0, 2.5, b"k", None, ("a", (1,)), enum.Enum("Side", "LEFT").LEFT]
)
def test_keys_follow_the_docs(docs, key):
    got = sn.sample_spec_nest({key: Spec((), "uint64")}, 0)[key]
    assert got == docs.bits(0, docs.stream_number([key]), 0, 64)


def test_other_leaves_follow_the_docs(docs):
    need("scipy")

    def draws(count, width, suffix=b""):
        return [docs.bits(7, docs.stream_number([], suffix), i, width) for i in range(count)]

    parts = [docs.real(-np.inf, np.inf, x, "float32") for x in draws(2, 32)]
    assert sn.sample_spec_nest(Spec((), "complex64"), 7) == complex(*parts)
    letters = bytes(docs.integer(97, 122, x, 32) for x in draws(8, 32))
    assert sn.sample_spec_nest(Spec((), "string"), 7) == letters.decode()
    masked = sn.sample_spec_nest(Spec((9,), "int8", 0, 4), 7, mask=[1, 0, 1, 0, 1])
    assert masked.tolist() == [2 * (x * 3 >> 64) for x in draws(9, 64)]
    sparse = sn.sample_spec_nest(SparseSpec((50,), "uint8"), 7)
    assert sparse.data.tolist() == draws(8, 8)
    assert sparse.coords[0].tolist() == [
        docs.integer(50 * j // 8, 50 * (j + 1) // 8 - 1, x, 32)
        for j, x in enumerate(draws(8, 32, b"x"))
    ]
