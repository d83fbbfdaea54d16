"""Store one of everything that users keep: python write.py FOLDER.

Run it once for each release, with that release installed, and never change what it wrote. Use
NumPy 1, whose pickles NumPy 2 opens too, and leave Gymnasium out. Add what the release adds.
"""

import collections
import dataclasses
import enum
import os
import pickle
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import specnest as sn
from specnest import datasets
from specnest.compat.tf_agents.specs import array_spec
from specnest.compat.tf_agents.utils import nest_utils

Step = collections.namedtuple("Step", ["reward", "state"])
Side = enum.Enum("Side", ["LEFT", "RIGHT"])


@dataclasses.dataclass
class State:
    grip: object


# Known by the names of its module and class, as Gymnasium's is.
Space = type("Space", (), {"__module__": "gymnasium.spaces.space"})
Discrete = type("Discrete", (Space,), {"__module__": "gymnasium.spaces.discrete"})
TypeSpec = type("TypeSpec", (), {"__module__": "tensorflow.python.framework.type_spec"})
Ragged = type("RaggedTensorSpec", (TypeSpec,), {"__module__": "tensorflow.python.ops.ragged"})


def scalar_spec():
    space = Discrete()
    vars(space).update(n=3, start=5, shape=(), dtype=np.dtype("int64"))
    return sn.as_spec(space)


def caught(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return error
    raise AssertionError("no error")


def kinds():
    point = {"x": sn.Spec((), "int8", 0, 9)}
    return {
        "dims": sn.Spec((sn.Dim("T", minimum=1, maximum=4), sn.Dim("T") + 1), "float32"),
        "text": sn.TextSpec((2,), min_length=1, max_length=4, alphabet="ACGT"),
        "one_hot": sn.OneHotSpec([3, 2], "int8", shape=(2,)),
        "sequence": sn.SequenceSpec(point, min_length=1, max_length=3),
        "stacked": sn.SequenceSpec(point, max_length=3, stacked=True),
        "one_of": sn.OneOfSpec(point, sn.TextSpec(max_length=20)),
        "graph": sn.GraphSpec(sn.Spec((2,), "float32", 0, 1), sn.Spec((), "int8", 1, 4)),
    }


def layouts():
    """Each layout, with a value, the vector that it gave, and the value that came back."""
    spec = {
        "speed": sn.Spec((), "float32", 0, 40),
        "gear": sn.Spec((2,), "int32", 1, [3, 2]),
        "count": sn.Spec((), "int32"),
        "light": sn.Spec((2,), "uint8"),
    }
    value = {
        "speed": np.float32([10, 40]),
        "gear": np.int32([[1, 2], [3, 1]]),
        "count": np.int32([3, 2**20]),
        "light": np.uint8([[0, 255], [51, 7]]),
    }
    small = {key: spec[key] for key in ("speed", "gear", "light")}
    named = {"joints": sn.Spec(("J",), "bfloat16", -2, 2), "gear": spec["gear"]}
    value["joints"] = np.float32([[1, -2], [0, 0.5]]).astype(named["joints"].dtype)
    made = {
        "plain": (spec, {}),
        "normalized": (spec, {"normalize": True, "one_hot": {"gear": True}}),
        "all one-hot": (small, {"one_hot": True, "order": "given"}),
        "one pixel": (spec["light"], {"one_hot": True}),
        "sized": (named, {"normalize": True, "dtype": "float64", "sizes": {"J": 2}}),
    }
    found = {}
    for name, (part, options) in made.items():
        layout = sn.FlatLayout(part, **options)
        given = {key: value[key] for key in part} if isinstance(part, dict) else value["light"]
        vector = layout.flatten(given)
        # Lists, since an array's pickle is NumPy's to keep.
        listed = [sn.map_leaves(np.ndarray.tolist, v) for v in (given, layout.unflatten(vector))]
        found[name] = layout, listed[0], vector.tolist(), listed[1]
    return found


def summaries():
    spec = {
        "joints": sn.Spec((2,), "float32", 0, [3, 0.04]),
        "gear": sn.Spec((), "int64", 0, 5),
        "half": sn.Spec((), "bfloat16", -1, 1),
        "task": sn.Spec((), "string"),
    }
    batch = {
        "joints": np.float32([[1, 0], [2, 0.5], [3, np.nan]]),
        "gear": np.int64([-1, 2, 5]),
        "half": np.float32([0, 0.5, 1]).astype(spec["half"].dtype),
        "task": np.array(["lift", "lift", "push"]),
    }
    return [sn.summarize(batch, spec, quantiles=quantiles) for quantiles in (False, True)]


def reports():
    spec = {"grip": sn.Spec((), "float32", 0, 0.5), "gear": sn.Spec((), "int32")}
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # a report holds the paths that it was given
        np.savez("a.npz", grip=np.float32([0.25, 0.75, 1]), gear=np.int32([1, 2, 3]))
        np.savez("b.npz", grip=np.float32([2]))
        np.savez("c.npz", grip=np.float32([0]), gear=np.int32([1]))
        found = {
            "bad": datasets.check(["a.npz", "b.npz"], spec),
            "good": datasets.check("c.npz", spec),
            "error": caught(datasets.summarize, ["a.npz", "b.npz"], spec),
        }
        os.chdir(home)
    return found


def second_release(folder):
    """What came with version 2 of spec files."""
    sn.save(kinds(), folder / "spec-2.json")
    for name, summary in zip(["summary", "quantiles"], summaries(), strict=True):
        np.savez(folder / f"{name}.npz", **summary.to_arrays())
    changed = kinds() | {
        "sequence": sn.SequenceSpec({"x": sn.Spec((), "int8", 0, 5)}, min_length=1, max_length=3),
        "one_of": sn.OneOfSpec({"x": sn.Spec((), "int8", 0, 99)}, sn.TextSpec(max_length=20)),
    }
    gear = sn.Spec((), "int32", 0, 5)
    unknown = array_spec.ArraySpec((None,), "int32")
    with mock.patch.dict(sys.modules, tensorflow=mock.MagicMock()):
        ragged = caught(sn.zero_spec_nest, {"words": Ragged()})
    route = {"route": kinds()["sequence"]}
    return {
        "kinds": kinds(),
        "dim": sn.Dim("T", minimum=1, maximum=4) + 1,
        "frozen_kinds": sn.freeze(kinds()),
        "layouts": layouts(),
        "summaries": summaries(),
        "diff_kinds": sn.diff(kinds(), changed),
        "description_kinds": sn.describe(kinds()),
        "other_errors": {
            "inner": caught(sn.validate, {"route": ({"x": 3}, {"x": 12})}, route),
            "index": caught(sn.take, {"gear": np.int32([1, 2])}, {"gear": gear}, 5),
            "ragged": ragged,
            "leaf": caught(array_spec.sample_spec_nest, {"gear": "five"}, np.random.RandomState(0)),
            "shape": caught(array_spec.sample_spec_nest, unknown, np.random.RandomState(0)),
            "no nests": caught(nest_utils.stack_nested_arrays, []),
        },
        "graph": sn.sample_spec_nest(kinds()["graph"], seed=0),
        "reports": reports(),
    }


def main(folder):
    folder.mkdir()
    row = {
        "step": Step(sn.Spec((), "bfloat16"), State(sn.Spec((), "bool"))),
        "joints": sn.Spec(("J",), "float32", -1, 1),
        "gear": sn.Spec((), "int64", 0, 5),
        "empty": sn.Spec((0,), "uint8"),
    }
    buffer = sn.allocate(row, 3, path=folder / "buffer", sizes={"J": 2})
    buffer["step"].reward[:] = [0.5, -2, 3]
    buffer["step"].state.grip[1] = True
    buffer["joints"][:] = [[0, 0.25], [0.5, 0.75], [1, -1]]
    buffer["gear"][:] = [1, 2, 5]

    specs = {
        "plain": sn.Spec((2, None, "T"), "complex64"),
        "bounded": sn.Spec((2, 3), "float32", -np.inf, [0.1, 2, np.inf], "joints"),
        "half": sn.Spec((), "bfloat16", -1),
        "words": sn.Spec((2,), "string"),
        "sparse": sn.SparseSpec((9, 9), "int32"),
        "scalar": scalar_spec(),
    }
    arms = {Side.LEFT: Step(sn.Spec((), "float32"), State(sn.Spec((2,), "uint8", 0, 9)))}
    sn.save({"specs": specs, "arms": arms}, folder / "spec.json")

    gear = sn.Spec((), "int32", 0, 5)
    try:
        sn.validate({"gear": np.int32([1, 7, 8])}, {"gear": gear, "horn": gear})
    except sn.SpecError as caught:
        missing = caught
    try:
        sn.validate({"gear": np.int32([1, 7, 8])}, {"gear": gear})
    except sn.SpecError as caught:
        outside = caught
    objects = {
        "specs": specs,
        "frozen": sn.freeze(collections.OrderedDict(z=[gear, None], a=(specs["scalar"],))),
        "loaded": sn.load(folder / "spec.json")["arms"],
        "diff": sn.diff({"gear": gear}, {"gear": gear.replace(maximum=6), "horn": gear}),
        "description": sn.describe({"gear": gear, "words": specs["words"]}),
        "errors": [missing, outside],
        "kernel_info": sn.kernel_info()._replace(kernel="avx2", threads=2),
        "array_specs": [
            array_spec.ArraySpec((2,), "float32", "speed"),
            array_spec.BoundedArraySpec((2,), "int64", 0, [1, 4], "gear"),
        ],
    }
    for name, obj in (objects | second_release(folder)).items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(obj, protocol=4))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
