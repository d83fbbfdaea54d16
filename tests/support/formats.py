"""Write TFDS folders and encoded images, and lay data sets out as other tools do."""

import hashlib
import json
import os
import struct
from pathlib import Path

import numpy as np

from support import data_sets, need


def encoded(seed, kind="JPEG", size=(12, 16)):
    pixels = np.random.default_rng(seed).integers(0, 256, (*size, 3), "uint8")
    return data_sets.encoded(pixels, kind)


def _varint(number):
    number, data = number % 2**64, b""
    while number > 127:
        number, data = number >> 7, data + bytes([number & 127 | 128])
    return data + bytes([number])


def _field(number, data):
    return _varint(number * 8 + 2) + _varint(len(data)) + data


def example(features):
    """A `tf.train.Example` of lists of bytes, and of arrays."""

    def feature(values):
        if isinstance(values, list):
            return _field(1, b"".join(_field(1, item) for item in values))
        if values.dtype.kind == "f":
            return _field(2, _field(1, values.astype("<f4").tobytes()))
        return _field(3, _field(1, b"".join(_varint(int(x)) for x in values.flat)))

    entries = (_field(1, key.encode()) + _field(2, feature(x)) for key, x in features.items())
    return _field(1, b"".join(_field(1, entry) for entry in entries))


def checked(data):
    crc = need("google_crc32c").value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def record(data):
    return checked(struct.pack("<Q", len(data))) + checked(data)


def feature(name, **fields):
    return {"pythonClassName": f"tensorflow_datasets.core.features.any.{name}", **fields}


def tensor(dtype, *shape, **fields):
    shape = {"dimensions": list(map(str, shape))}
    return feature("Tensor", tensor={"dtype": dtype, "shape": shape, **fields})


def features_dict(**children):
    return feature("FeaturesDict", featuresDict={"features": children})


def sequence(child):
    return feature("Dataset", sequence={"feature": child, "length": "-1"})


def write_tfds(path, features, splits):
    """`splits` has a list of shards for each name, and a shard is a list of examples."""
    Path(path).mkdir(parents=True)
    listed = []
    for split, shards in splits.items():
        listed.append({"name": split, "shardLengths": [str(len(shard)) for shard in shards]})
        for index, shard in enumerate(shards):
            file = Path(path, f"arm-{split}.tfrecord-{index:05}-of-{len(shards):05}")
            file.write_bytes(b"".join(record(example(each)) for each in shard))
    Path(path, "dataset_info.json").write_text(json.dumps({"name": "arm", "splits": listed}))
    Path(path, "features.json").write_text(json.dumps(features))
    return path


RLDS = features_dict(
    label=feature("ClassLabel", classLabel={"numClasses": "3"}),
    steps=sequence(
        features_dict(
            action=tensor("float32", 2),
            gear=tensor("int32", minimum="-2", maximum="5"),
            is_last=tensor("bool"),
            task=feature("Text", text={}),
            image=feature("Image", image={"shape": {"dimensions": ["12", "16", "3"]}}),
        )
    ),
)


def rlds_episode(number):
    steps = number + 2
    return {
        "label": np.array(number % 4 - 1),
        "steps/action": np.random.default_rng(number).uniform(-1, 1, (steps, 2)).astype("float32"),
        "steps/gear": np.arange(steps) % 5 - 2,
        "steps/is_last": np.arange(steps) == steps - 1,
        "steps/task": [b"pick"] * steps,
        "steps/image": [encoded(10 * number + step) for step in range(steps)],
    }


def write_rlds(path, spoil=lambda episode: None):
    """Four episodes of training in two files, and one to test. `spoil` can change episode 3."""
    episodes = list(map(rlds_episode, range(5)))
    spoil(episodes[3])
    return write_tfds(path, RLDS, {"train": [episodes[:2], episodes[2:4]], "test": [episodes[4:]]})


def as_in_hub_cache(path, shared=False):
    """Move a file or a folder into a cache like Hugging Face's, and return its new path."""
    repository = Path("hub/datasets--lab--arm")
    snapshot = repository / "snapshots" / "0123abc"
    (repository / "blobs").mkdir(parents=True)
    is_folder = os.path.isdir(path)
    for file in [x for x in Path(path).rglob("*") if x.is_file()] if is_folder else [Path(path)]:
        link = snapshot / (file.relative_to(path) if is_folder else file.name)
        blob = repository / "blobs" / hashlib.sha256(bytes(file)).hexdigest()
        content = Path("hub/blobs", blob.name[:2], blob.name) if shared else blob
        for folder in link.parent, content.parent:
            folder.mkdir(parents=True, exist_ok=True)
        file.rename(content)
        if shared:
            Path("hub/blobs/.huggingface-shared-blobs").write_text("1")
            blob.symlink_to(os.path.relpath(content, blob.parent))
        link.symlink_to(os.path.relpath(blob, link.parent))
    return str(snapshot if is_folder else link)
