"""Store one of everything that users keep: python write.py FOLDER.

Run it once for each release, with that release installed, and never change what it wrote. Use
NumPy 1, whose pickles NumPy 2 opens too.
"""

import collections
import dataclasses
import enum
import pickle
import sys
from pathlib import Path

import numpy as np

import specnest as sn
from specnest.compat.tf_agents.specs import array_spec

Step = collections.namedtuple("Step", ["reward", "state"])
Side = enum.Enum("Side", ["LEFT", "RIGHT"])


@dataclasses.dataclass
class State:
    grip: object


# Known by the names of its module and class, as Gymnasium's is.
Space = type("Space", (), {"__module__": "gymnasium.spaces.space"})
Discrete = type("Discrete", (Space,), {"__module__": "gymnasium.spaces.discrete"})


def scalar_spec():
    space = Discrete()
    vars(space).update(n=3, start=5, shape=(), dtype=np.dtype("int64"))
    return sn.as_spec(space)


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
    for name, obj in objects.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(obj, protocol=4))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
