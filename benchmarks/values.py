"""Operations on values, against optree with prepared calls for each leaf."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import optree
from nests import Call, Race, Setting, tree_of
from workloads import Leaf

import specnest as sn


class Hands:
    """All that someone who writes these by hand would prepare before the loop."""

    def __init__(self, it: Setting, value: Any) -> None:
        self.xp, self.is_torch, self.tree = it.xp, it.backend == "torch", tree_of(value)
        self.leaves = optree.tree_leaves(it.workload.nest, lambda node: isinstance(node, Leaf))

    def constant(self, values: Any, leaf: Leaf) -> Any:
        array = np.asarray(values, leaf.dtype)
        if self.is_torch:
            return self.xp.tensor(array) if array.ndim else array.item()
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
            addcmul = self.xp.addcmul
            return lambda x: addcmul(term, x, factor)
        return lambda x: np.add(y := x * factor, term, out=y)

    def joining(self, prepare: Callable[[Leaf], Callable[[Any], Any] | None], value: Any) -> Call:
        """`prepare` gives the call that makes a leaf's columns, or None if the leaf is those."""
        calls, leaves = list(map(prepare, self.leaves)), self.tree.flatten_up_to

        def columns() -> list[Any]:
            return [call(x) if call else x for call, x in zip(calls, leaves(value), strict=False)]

        if self.is_torch:
            cat = self.xp.cat
            return lambda: cat(columns(), 1)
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

    def checking(self, value: Any) -> Call:
        """The bounds alone, which NaN fails too."""
        ends = [(self.constant(it.low, it), self.constant(it.high, it)) for it in self.leaves]
        leaves = self.tree.flatten_up_to

        def check() -> bool:
            pairs = zip(leaves(value), ends, strict=False)
            return all(((x >= low) & (x <= high)).all() for x, (low, high) in pairs)

        return check


def _start(it: Setting, **options: Any) -> tuple[Any, Any, Any, Hands]:
    """The spec, the numbers, the value that specnest gets, and the forms by hand."""
    value = it.data(**options)
    return it.spec, value, it.given(value, it.strings()), Hands(it, value)


def _tracked(it: Setting, vector: Any) -> Any:
    """A network's output, in this setting's memory."""
    if it.change == "strided":
        return it.xp.stack([vector, vector], 1)[:, 0]
    return vector.detach().requires_grad_() if it.change == "gradients" else vector


def _layout(it: Setting) -> sn.FlatLayout:
    return sn.FlatLayout(it.spec, one_hot=True, normalize=True, sizes=it.sizes)


def flatten(it: Setting) -> Race:
    spec, value, _, hands = _start(it)
    return Race(lambda: sn.flatten(value, spec), [hands.joining(hands.as_columns, value)])


def unflatten(it: Setting) -> Race | None:
    if it.change == "TensorDict":  # it is given a vector
        return None
    (spec, value, _, hands), sizes = _start(it), it.sizes
    vector = _tracked(it, hands.joining(hands.as_columns, value)())
    return Race(lambda: sn.unflatten(vector, spec, sizes=sizes), [hands.splitting(vector, False)])


def layout_flatten(it: Setting) -> Race | None:
    if it.change == "text":
        return None
    (_, value, _, hands), layout = _start(it), _layout(it)
    return Race(lambda: layout.flatten(value), [hands.joining(hands.as_features, value)])


def layout_unflatten(it: Setting) -> Race | None:
    if it.change in ("text", "TensorDict"):
        return None
    (_, value, _, hands), layout = _start(it), _layout(it)
    features = _tracked(it, hands.joining(hands.as_features, value)())
    return Race(lambda: layout.unflatten(features), [hands.splitting(features, True)])


def clip(it: Setting) -> Race:
    spec, value, given, hands = _start(it)
    clips = [hands.clipping] if hands.is_torch else [hands.clipping, hands.clipping_in_two]
    return Race(lambda: sn.clip(given, spec), [hands.mapping(c, value) for c in clips], _nothing)


def scaling(it: Setting, is_inverse: bool) -> Race:
    spec, value, given, hands = _start(it)
    function = sn.denormalize if is_inverse else sn.normalize
    by_hand = hands.mapping(lambda leaf: hands.affine(leaf, is_inverse), value)
    return Race(lambda: function(given, spec), [by_hand], _nothing)


def convert_dtypes(it: Setting) -> Race:
    """From 64 bits, as environments give them whatever their spaces say."""
    spec, value, given, hands = _start(it, change=lambda x: x.astype(x.dtype.kind + "8"))
    by_hand = hands.mapping(hands.casting, value)
    if it.change == "TensorDict":  # the result has the spec's containers
        hands.tree = tree_of(value.to_dict())
        calls, build, keys = (
            list(map(hands.casting, hands.leaves)),
            hands.tree.unflatten,
            sorted(value.keys()),
        )
        return Race(
            lambda: sn.convert(given, spec),
            [lambda: build([f(value.get(k)) for f, k in zip(calls, keys, strict=True)])],
        )
    return Race(lambda: sn.convert(given, spec), [by_hand], _nothing)


def convert_framework(it: Setting) -> Race | None:
    """The other framework's arrays, to be shared with this one."""
    if it.change in ("gradients", "TensorDict"):
        return None
    import torch

    backend: Any = it.backend
    spec, value, given, hands = _start(it, backend="numpy" if backend == "torch" else "torch")
    share = torch.from_numpy if hands.is_torch else torch.Tensor.numpy
    leaves, build = hands.tree.flatten_up_to, hands.tree.unflatten
    by_hand: list[Call] = [lambda: build(map(share, leaves(value)))]
    return Race(lambda: sn.convert(given, spec, backend=backend), by_hand, _nothing)


def validate(it: Setting) -> Race:
    spec, value, given, hands = _start(it)
    return Race(lambda: sn.conforms(given, spec), [hands.checking(value)], _nothing)


def _nothing() -> None:
    """By hand, these operations pass text on untouched."""


RACES: dict[str, Callable[[Setting], Race | None]] = {
    "flatten": flatten,
    "unflatten": unflatten,
    "FlatLayout.flatten": layout_flatten,
    "FlatLayout.unflatten": layout_unflatten,
    "clip": clip,
    "normalize": lambda it: scaling(it, False),
    "denormalize": lambda it: scaling(it, True),
    "convert from 64 bits": convert_dtypes,
    "convert from the other framework": convert_framework,
    "validate": validate,
}
