"""The main job, on the specs of real environments. Every pinned stack must give the same bits."""

import hashlib
import json
from pathlib import Path

import pytest

import specnest as sn
from support import data_files, leaves, real_spec, to_numpy

DIGESTS = json.loads(Path(__file__).with_name("real_spec_digests.json").read_text())


def digest(nest):
    hashed = hashlib.sha256()
    for leaf in leaves(to_numpy(nest)):
        hashed.update(f"{leaf.dtype.name}{leaf.shape}".encode() + leaf.tobytes())
    return hashed.hexdigest()[:16]


@pytest.mark.parametrize("path", data_files("specs/*.json"))
def test_sample_zeros_outer_shape_and_validate(backend, path):
    nest = real_spec(path)
    sample = sn.sample_spec_nest(nest, 2024, (2, 1), backend=backend)
    # A spec that came after the digests is still held to NumPy's bits.
    expected = DIGESTS.get(path.stem) or digest(sn.sample_spec_nest(nest, 2024, (2, 1)))
    assert digest(sample) == expected
    sn.validate(sample, nest, outer_dims=(2, 1))
    assert not sn.conforms(sample, nest, outer_dims=(2,))

    zeros = sn.zero_spec_nest(nest, 3, backend=backend)
    assert [int(size) for size in sn.get_outer_shape(zeros, nest)] == [3]
    assert not any(any(leaf.tobytes()) for leaf in leaves(to_numpy(zeros)))
