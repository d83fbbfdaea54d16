"""Operations on values, against optree with prepared calls for each leaf."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import optree
import torch
from nests import Call, Race, data_of, print_ratios, spec_of
from workloads import Leaf, Workload

import specnest as sn


class Hands:
    """All that someone who writes these by hand would prepare before the loop."""

    def __init__(self, workload: Workload, backend: str) -> None:
        self.xp: Any = torch if backend == "torch" else np
        self.is_torch, (self.rows,) = backend == "torch", workload.outer
        self.leaves, self.tree = optree.tree_flatten(
            workload.nest, is_leaf=lambda node: isinstance(node, Leaf)
        )

    def constant(self, values: Any, leaf: Leaf) -> Any:
        array = np.asarray(values, leaf.dtype)
        if self.is_torch:
            return torch.tensor(array) if array.ndim else array.item()
        return array

    def dtype(self, leaf: Leaf) -> Any:
        return getattr(self.xp, leaf.dtype)

    def mapping(self, prepare: Callable[[Leaf], Callable[[Any], Any]], value: Any) -> Call:
        calls, leaves, build = (
            list(map(prepare, self.leaves)),
            self.tree.flatten_up_to,
            self.tree.unflatten,
        )
        return lambda: build([call(x) for call, x in zip(calls, leaves(value), strict=False)])

    def clipping(self, leaf: Leaf) -> Callable[[Any], Any]:
        low, high = self.constant(leaf.low, leaf), self.constant(leaf.high, leaf)
        return (lambda x: x.clamp(low, high)) if self.is_torch else lambda x: x.clip(low, high)

    def clipping_in_two(self, leaf: Leaf) -> Callable[[Any], Any]:
        low, high = self.constant(leaf.low, leaf), self.constant(leaf.high, leaf)
        return lambda x: np.minimum(y := np.maximum(x, low), high, out=y)

    def affine(self, leaf: Leaf, is_inverse: bool) -> Callable[[Any], Any]:
        """A multiplication and an addition, which miss the ends. Integers are not copied."""
        if "float" not in leaf.dtype:
            return lambda x: x
        half, middle = (np.subtract(leaf.high, leaf.low) / 2, np.add(leaf.high, leaf.low) / 2)
        pair = (half, middle) if is_inverse else (1 / half, -middle / half)
        factor, term = (self.xp.asarray(np.asarray(number, leaf.dtype)) for number in pair)
        if self.is_torch:
            return lambda x: torch.addcmul(term, x, factor)
        return lambda x: np.add(y := x * factor, term, out=y)

    def joining(self, prepare: Callable[[Leaf], Callable[[Any], Any] | None], value: Any) -> Call:
        """`prepare` gives the call that makes a leaf's columns, or None if the leaf is those."""
        calls, leaves = list(map(prepare, self.leaves)), self.tree.flatten_up_to

        def columns() -> list[Any]:
            return [call(x) if call else x for call, x in zip(calls, leaves(value), strict=False)]

        if self.is_torch:
            return lambda: torch.cat(columns(), 1)
        return lambda: np.concatenate(columns(), 1, dtype=np.float32, casting="unsafe")

    def as_columns(self, leaf: Leaf) -> Callable[[Any], Any] | None:
        return None if leaf.shape else lambda x: x[:, None]

    def as_features(self, leaf: Leaf) -> Callable[[Any], Any]:
        if "float" in leaf.dtype:
            scale = self.affine(leaf, is_inverse=False)
            return scale if leaf.shape else lambda x: scale(x)[:, None]
        eye = self.xp.eye(leaf.high + 1, dtype=self.xp.float32)
        return (lambda x: eye.index_select(0, x)) if self.is_torch else lambda x: eye.take(x, 0)

    def splitting(self, vector: Any, is_encoded: bool) -> Call:
        """Fresh leaves. An integer is cut rather than rounded, which is quicker."""
        widths = [
            leaf.high + 1 if is_encoded and "int" in leaf.dtype else math.prod(leaf.shape)
            for leaf in self.leaves
        ]
        ends = list(itertools.accumulate(widths))
        calls = [
            self.reading(leaf, end - width, end, is_encoded)
            for leaf, width, end in zip(self.leaves, widths, ends, strict=True)
        ]
        build = self.tree.unflatten
        return lambda: build([call(vector) for call in calls])

    def reading(self, leaf: Leaf, begin: int, end: int, is_encoded: bool) -> Callable[[Any], Any]:
        dtype, places = self.dtype(leaf), (slice(None), slice(begin, end))
        if is_encoded and "int" in leaf.dtype:
            if self.is_torch:
                return lambda vector: vector[places].argmax(1).to(dtype)
            return lambda vector: vector[places].argmax(1).astype(dtype, copy=False)
        index = places if leaf.shape else (slice(None), begin)
        if is_encoded:
            unscale = self.affine(leaf, is_inverse=True)
            return lambda vector: unscale(vector[index])
        if self.is_torch:
            return lambda vector: vector[index].to(dtype, copy=True)
        return lambda vector: vector[index].astype(dtype)

    def casting(self, leaf: Leaf) -> Callable[[Any], Any]:
        dtype = self.dtype(leaf)
        return (lambda x: x.to(dtype)) if self.is_torch else lambda x: np.asarray(x, dtype)


def races_of(workload: Workload, backend: str) -> dict[str, Race]:
    spec, value, hands = spec_of(workload), data_of(workload, backend), Hands(workload, backend)
    host = data_of(workload, "numpy")
    # As environments give them, whatever their spaces say.
    doubles = optree.tree_map(lambda x: x.astype(x.dtype.kind + "8"), host)
    doubles = optree.tree_map(hands.xp.asarray, doubles)
    normal, layout = sn.normalize(value, spec), sn.FlatLayout(spec, one_hot=True, normalize=True)
    vector, features = sn.flatten(value, spec), layout.flatten(value)
    clips = [hands.clipping] if hands.is_torch else [hands.clipping, hands.clipping_in_two]
    # The other framework's arrays, to be shared with this one.
    foreign = host if hands.is_torch else data_of(workload, "torch")
    share = torch.from_numpy if hands.is_torch else torch.Tensor.numpy
    leaves, build = hands.tree.flatten_up_to, hands.tree.unflatten
    return {
        "flatten": Race(lambda: sn.flatten(value, spec), [hands.joining(hands.as_columns, value)]),
        "unflatten": Race(lambda: sn.unflatten(vector, spec), [hands.splitting(vector, False)]),
        "FlatLayout.flatten": Race(
            lambda: layout.flatten(value), [hands.joining(hands.as_features, value)]
        ),
        "FlatLayout.unflatten": Race(
            lambda: layout.unflatten(features), [hands.splitting(features, True)]
        ),
        "clip": Race(lambda: sn.clip(value, spec), [hands.mapping(c, value) for c in clips]),
        "normalize": Race(
            lambda: sn.normalize(value, spec),
            [hands.mapping(lambda leaf: hands.affine(leaf, False), value)],
        ),
        "denormalize": Race(
            lambda: sn.denormalize(normal, spec),
            [hands.mapping(lambda leaf: hands.affine(leaf, True), normal)],
        ),
        "convert from 64 bits": Race(
            lambda: sn.convert(doubles, spec), [hands.mapping(hands.casting, doubles)]
        ),
        "convert from the other framework": Race(
            lambda: sn.convert(foreign, spec, backend=backend),  # type: ignore[arg-type]
            [lambda: build(map(share, leaves(foreign)))],
        ),
    }


def main() -> None:
    print_ratios(races_of)


if __name__ == "__main__":
    main()
