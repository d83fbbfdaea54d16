"""The folders of TensorFlow Datasets, of which RLDS is one kind. Each example is an episode."""

import functools
import itertools
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from specnest._arrays.lazy import LazyArray
from specnest._arrays.lazy.base import RowArrays, SlicedArray
from specnest._base.bounds import Array
from specnest._base.dims import Shape
from specnest._base.dtypes import LIMITS, NUMPY, name_of
from specnest._base.errors import Path, brief
from specnest._base.versions import require
from specnest._io.features.fields import Field
from specnest._io.features.tfds import Feature, read_features, read_stored_features
from specnest._io.place import Place, Refusal, tfds_folder
from specnest._plan.frozen import plan_of
from specnest.datasets._formats import tfrecord
from specnest.datasets._formats.tfrecord import Values
from specnest.datasets._names import joined
from specnest.datasets._protocol import (
    Conventions,
    DataSet,
    Encoded,
    Episode,
    Part,
    Refused,
    Selection,
    Stored,
    recording,
)
from specnest.datasets._report import Fault, Source

_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_MOST_UNPACKED_BYTES = 2**30  # of one feature of one example


class _Shard(NamedTuple):
    file: Place
    split: str
    first: int  # the number of its first episode within the split
    length: int


def recognises(place: Place) -> bool:
    folder = tfds_folder(place)
    found = [(folder / name).exists() for name in ("features.json", "dataset_info.json")]
    return all(found) or (any(found) and any("tfrecord" in x.name for x in folder.children()))


def open_data_set(place: Place, selection: Selection) -> DataSet:
    require("google_crc32c", "rlds")
    folder, faults = tfds_folder(place), list[Fault]()
    with recording(faults, Source((folder / "features.json").shown)):
        document = (folder / "features.json").read_json()
        declared, features = plan_of(read_features(document)), read_stored_features(document)
    if faults:
        return DataSet(faults=faults)
    info, shards = folder / "dataset_info.json", list[_Shard]()
    with recording(faults, Source(info.shown)):
        shards += _listed_shards(folder, info.read_json())
        if not shards:
            raise Refusal("it lists no files of examples")
    chosen: list[Sequence[int]] = [range(shard.length) for shard in shards]
    if selection.episodes is not None and shards:
        chosen, unmatched = _choose(shards, selection, Source(place.shown))
        faults += unmatched
    parts = [
        Part(Source(x.file.shown), x.file.size(), functools.partial(_read, x, wanted, features))
        for x, wanted in zip(shards, chosen, strict=True)
        if wanted or selection.episodes is None
    ]
    labels = tuple(path for path, feature in features.items() if feature.kind == "classLabel")
    return DataSet(
        parts, faults, declared, Conventions(class_labels=labels, converts_channels=True)
    )


def _listed_shards(folder: Place, info: Field) -> Iterator[_Shard]:
    if (kind := info.value.get("fileFormat") or "tfrecord") != "tfrecord":
        raise Refusal(f"its files are of the format {brief(kind)}, and only TFRecord is read")
    for split in info["splits"].items() if info.get("splits") else ():
        lengths = split["shardLengths"].items() if split.get("shardLengths") else []
        counts = [length.integer() for length in lengths]
        template = split.get("filepathTemplate") or Field(_TEMPLATE)
        digits, first = max(len(str(len(counts))), 5), 0
        for index, count in enumerate(counts):
            words = {"DATASET": info["name"].text(), "SPLIT": split["name"].text()}
            words |= {"FILEFORMAT": "tfrecord", "SHARD_INDEX": f"{index:0{digits}}"}
            words["NUM_SHARDS"] = f"{len(counts):0{digits}}"
            words["SHARD_X_OF_Y"] = f"{words['SHARD_INDEX']}-of-{words['NUM_SHARDS']}"
            name = template.text()
            for word, value in words.items():  # `str.format` would let it reach into objects
                name = name.replace(f"{{{word}}}", value)
            yield _Shard(folder / name, words["SPLIT"], first, count)
            first += count


def _choose(
    shards: list[_Shard], selection: Selection, source: Source
) -> tuple[list[Sequence[int]], list[Fault]]:
    """The chosen records of each shard. Each split counts its episodes from zero."""
    # What the metadata counts is not trusted beyond what the file has room for.
    counts = [min(x.length, x.file.size() // tfrecord.FEWEST_RECORD_BYTES + 1) for x in shards]
    chosen: list[set[int]] = [set() for _ in shards]
    faults = []
    for item in map(str.strip, (selection.episodes or "").split(",")):
        split, _, numbers = item.rpartition("/")
        if item in (shard.split for shard in shards):
            split, numbers = item, "*"
        is_found = False
        for shard, count, records in zip(shards, counts, chosen, strict=True):
            if split in ("", "*", shard.split):
                names = dict.fromkeys(range(shard.first, shard.first + count), ())
                found, _ = Selection(numbers).choose(source, names)
                records.update(number - shard.first for number in found)
                is_found |= bool(found)
        if not is_found:
            splits = {shard.split: shard.first + shard.length for shard in shards}
            detail = f"no episode matches {brief(item)}; the splits have {brief(splits)}"
            faults.append(Fault.at(source, (), "missing", detail))
    return [sorted(records) for records in chosen], faults


def _read(
    shard: _Shard, wanted: Sequence[int], features: Mapping[Path, Feature]
) -> Iterator[Episode | Fault]:
    whole, count, faults = Source(shard.file.shown), 0, list[Fault]()
    if not shard.file.exists():
        yield Fault.at(whole, (), "missing", "the metadata lists this file, but it is not there")
        return
    with shard.file.open() as file:
        numbers = wanted if isinstance(wanted, range) else set(wanted)
        records = tfrecord.read_records(file, numbers)
        while not faults:
            source = Source(shard.file.shown, shard.first + count)
            with recording(faults, source):
                if isinstance(record := next(records, False), bool):
                    break
                if record is not None:
                    yield _episode(source, record, features)
                count += 1
    yield from faults
    if not faults and count != shard.length:
        detail = f"it has {count:,} episodes, but dataset_info.json says {shard.length:,}"
        yield Fault.at(whole, (), "length", detail, count, shard.length)


def _episode(
    source: Source, record: bytes | Refusal, features: Mapping[Path, Feature]
) -> Episode | Fault:
    faults: list[Fault] = []
    with recording(faults, source):
        if isinstance(record, Refusal):
            raise record
        example = tfrecord.parse_example(record)
        leaves: dict[Path, Stored] = {}
        for path, feature in features.items():
            try:
                if (leaf := _leaf(example, joined(path), feature)) is not None:
                    leaves[path] = leaf
            except Refusal as refusal:
                leaves[path] = Refused(str(refusal))
        for name in example:  # what is left
            leaves[tuple(name.split("/"))] = Refused("features.json does not list it", "missing")
        return Episode(source, leaves)
    return faults[0]


def _leaf(example: dict[str, memoryview], name: str, feature: Feature) -> Stored | None:
    """It takes the leaf's entries out of the example."""
    shape, dtype, depth = feature.spec.shape, name_of(feature.spec.dtype), feature.sequences
    outer, inner = shape[:depth], shape[depth:]
    # A tensor with several unknown dims has its shape beside its values. Sequences within
    # sequences have their lengths there.
    is_dynamic = feature.kind == "tensor" and inner.count(None) > 1
    parts = ["/value", "/shape"] if is_dynamic else [""]
    nested = ["/ragged_flat_values", *(f"/ragged_row_lengths_{x}" for x in range(depth - 1))]
    keys = [name + part + end for part in parts for end in (nested if depth > 1 else [""])]
    entries = [example.pop(key) for key in keys if key in example]
    if len(entries) < len(keys):
        return Encoded("it is optional, and absent") if feature.is_optional else None
    values, *beside = map(tfrecord.parse_feature, entries)
    is_image, is_packed = feature.kind in ("image", "video"), feature.encoding != "none"
    if depth > 2 or (depth == 2 and (is_image or is_packed)):
        return Encoded("sequences within sequences of it are not read")
    if feature.encoding not in ("none", "bytes", "zlib"):
        return Encoded(f"encoded as {brief(feature.encoding)}")
    if is_image or is_packed:
        if not isinstance(values, list) or (not outer and len(values) != 1):
            raise Refusal(f"it holds {len(values):,} values, where its bytes should be")
        if is_image:
            return _images(values, inner, dtype, bool(outer))
        return _unpacked(values, beside[0] if is_dynamic else None, feature)
    flat = _as_declared(values, dtype)
    if depth < 2:
        return SlicedArray(_shaped(flat, (None,) * depth + inner))
    items, lengths = _shaped(flat, (None, *inner)), np.asarray(beside[0], np.int64)
    if lengths.sum() != len(items) or (lengths < 0).any():
        raise Refusal(f"it holds {len(items):,} items, but its lengths add up to {lengths.sum():,}")
    ends = [0, *np.cumsum(lengths).tolist()]
    return _of_rows([items[low:high] for low, high in itertools.pairwise(ends)], items[:0, None])


def _images(frames: list[memoryview], shape: Shape, dtype: str, has_rows: bool) -> Encoded:
    leaf = Encoded("image", shape, len(frames) if has_rows else None, dtype=dtype)
    if dtype not in ("uint8", "uint16"):  # TFDS spreads each float over the channels of a PNG
        return leaf._replace(reason=f"images of {dtype} are not decoded")
    return leaf._replace(frames=lambda rows: (bytes(frames[row]) for row in rows))


def _as_declared(values: Values, dtype: str) -> Array:
    """An example has only int64, float32 and bytes. What is not of the declared dtype stays so."""
    if not len(values):
        return np.zeros(0, object if dtype == "string" else NUMPY[dtype])
    if isinstance(values, list):
        return np.array(list(map(bytes, values)), object)
    kind = NUMPY[dtype].kind
    if values.dtype == np.float32:
        fits = "float" in dtype
    else:
        fits = dtype == "uint64" or (
            kind in "biu"
            and LIMITS[dtype][0] <= int(values.min())
            and int(values.max()) <= LIMITS[dtype][1]
        )
    with np.errstate(over="ignore"):  # that gives an infinity, which is a fault
        return values.astype(NUMPY[dtype], copy=False) if fits else values


def _shaped(flat: Array, shape: Shape) -> Array:
    sizes = [dim if isinstance(dim, int) else -1 for dim in shape]
    try:
        return flat.reshape([max(size, 0) for size in sizes] if not flat.size else sizes)
    except ValueError:
        raise Refusal(
            f"it holds {flat.size:,} values, which do not make the shape {shape}"
        ) from None


def _unpacked(items: list[memoryview], shapes: Values | None, feature: Feature) -> LazyArray:
    """Tensors that are each stored as their bytes, with or without zlib."""
    inner, dtype = feature.spec.shape[feature.sequences :], feature.spec.dtype
    each: Sequence[Shape] = [inner] * len(items)
    if shapes is not None:
        each = list(map(tuple, _shaped(np.asarray(shapes), (len(items), len(inner))).tolist()))
    arrays, room = [], _MOST_UNPACKED_BYTES
    for item, shape in zip(items, each, strict=True):
        most = min(
            room, math.prod(x if isinstance(x, int) else room for x in shape) * dtype.itemsize
        )
        data = _inflated(item, max(most, 0)) if feature.encoding == "zlib" else item
        room -= len(data)
        if len(data) % dtype.itemsize:
            raise Refusal(f"it holds {len(data):,} bytes, which are no values of {dtype}")
        arrays.append(_shaped(np.frombuffer(data, dtype), shape))
    if not feature.sequences:
        return SlicedArray(arrays[0])
    return _of_rows(arrays, _shaped(np.zeros(0, dtype), (0, *inner)))


def _inflated(data: memoryview, most: int) -> bytes:
    inflater = zlib.decompressobj()
    try:
        inflated = inflater.decompress(data, most + 1)
    except zlib.error as error:
        raise Refusal(f"its compressed bytes are damaged: {error}") from None
    if len(inflated) > most:
        raise Refusal(f"it unpacks to more than {most:,} bytes, its shape's size or the limit")
    if not inflater.eof:
        raise Refusal("its compressed bytes are cut short")
    return inflated


def _of_rows(rows: list[Array], empty: Array) -> LazyArray:
    """`empty` is the array, where there are no rows."""
    if len({row.shape for row in rows}) > 1:
        return RowArrays(rows, empty.dtype)
    return SlicedArray(np.stack(rows) if rows else empty)
