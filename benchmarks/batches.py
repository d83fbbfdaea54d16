"""Operations on rows, against optree with one prepared call for each leaf, and TensorDict."""

from collections.abc import Callable
from typing import Any

import numpy as np
from nests import Call, Race, Setting, tree_of

import specnest as sn

PARTS = 4  # batches that are concatenated
BUFFER = 8  # times as many rows as are taken from it or put in it


def mapped(function: Callable[..., Any], *nests: Any, result: Any = None) -> Call:
    """A call for each leaf. Calls that write in place give `result`."""
    leaves, build = tree_of(nests[0]).flatten_up_to, tree_of(nests[0]).unflatten

    def write() -> Any:
        for _ in map(function, *map(leaves, nests)):
            pass
        return result

    return write if result is not None else lambda: build(map(function, *map(leaves, nests)))


def _forms(
    it: Setting, by_leaf: list[Call], by_tensordict: Callable[..., Any], *nests: Any
) -> list[Call]:
    """TensorDict's own way counts for any tensors, and alone for a TensorDict."""
    if it.change == "TensorDict":
        return [lambda: by_tensordict(*nests)]
    if it.backend == "numpy" or it.change == "dataclass":
        return by_leaf
    from tensordict import TensorDict

    held = [TensorDict(nest).auto_batch_size_(1) for nest in nests]
    return [*by_leaf, lambda: by_tensordict(*held)]


def _items(it: Setting) -> list[Any]:
    batch = it.data()
    if it.change == "TensorDict":
        return list(batch.clone().unbind(0))

    def row(x: Any, i: int) -> Any:
        if it.change == "strided" and x.ndim > 1:  # every other element of a wider row
            return it.xp.stack([x[i], x[i]], -1)[..., 0]
        return np.array(x[i]) if it.backend == "numpy" else x[i].clone()

    return [mapped(lambda x, i=i: row(x, i), batch)() for i in range(it.rows)]


def _index(it: Setting) -> tuple[Any, Any]:
    """For the backend, and for NumPy."""
    index = np.random.default_rng(0).permutation(BUFFER * it.rows)[: it.rows]
    return it.xp.asarray(index), index


def stack(it: Setting) -> Race:
    items, spec, xp, words = _items(it), it.spec, it.xp, list(it.strings())
    given = list(map(it.given, items, words))
    forms = [mapped(lambda *xs: xp.stack(xs), *items)]
    if it.backend == "numpy":
        forms.append(mapped(lambda *xs: np.array(xs), *items))
    forms = _forms(it, forms, lambda *held: xp.stack(held), *items)
    return Race(lambda: sn.stack(given, spec), forms, lambda: np.array(words))


def stack_into(it: Setting) -> Race | None:
    if it.change == "gradients":
        return None
    items, out, spec, xp, words, text = (
        _items(it),
        it.data(),
        it.spec,
        it.xp,
        list(it.strings()),
        it.strings(),
    )
    given, target = list(map(it.given, items, words)), it.given(out, text)
    forms = [mapped(lambda x, *xs: xp.stack(xs, out=x), out, *items, result=out)] * (
        it.change != "TensorDict"
    )
    if it.backend == "numpy":
        forms.append(mapped(lambda x, *xs: x.__setitem__(..., xs), out, *items, result=out))
    forms = forms or [lambda: xp.stack(items, out=out)]
    return Race(
        lambda: sn.stack(given, spec, out=target), forms, lambda: text.__setitem__(..., words)
    )


def unstack(it: Setting) -> Race:
    batch, spec, text = it.data(), it.spec, it.strings()
    tree, given = tree_of(batch), it.given(batch, text)
    forms: list[Call] = [
        lambda: list(map(tree.unflatten, zip(*tree.flatten_up_to(batch), strict=False)))
    ]
    forms = _forms(it, forms, lambda held: list(held.unbind(0)), batch)
    return Race(
        lambda: sn.unstack(given, spec), forms, lambda: [{"numbers": 0, "task": x} for x in text]
    )


def concatenate(it: Setting) -> Race:
    parts, spec, texts = [it.data() for _ in range(PARTS)], it.spec, [it.strings()] * PARTS
    given, join = list(map(it.given, parts, texts)), getattr(it.xp, "cat", np.concatenate)
    forms = _forms(it, [mapped(lambda *xs: join(xs), *parts)], lambda *held: join(held), *parts)
    return Race(lambda: sn.concatenate(given, spec), forms, lambda: np.concatenate(texts))


def reshape_outer(it: Setting) -> Race:
    batch, spec, text, outer = it.data(), it.spec, it.strings(), (4, it.rows // 4)
    given = it.given(batch, text)
    by_leaf = mapped(lambda x: x.reshape(outer + x.shape[1:]), batch)
    forms = _forms(it, [by_leaf], lambda held: held.reshape(outer), batch)
    return Race(lambda: sn.reshape_outer(given, spec, outer), forms, lambda: text.reshape(outer))


def where(it: Setting) -> Race:
    a, b, xp, text = it.data(), it.data(change=lambda x: 2 * x), it.xp, it.strings()
    on_host = np.random.default_rng(0).random(it.rows) < 0.5
    flags, first, second = xp.asarray(on_host), it.given(a, text), it.given(b, text)
    spread = {1: flags, 2: flags[:, None]}
    by_leaf = mapped(lambda x, y: xp.where(spread[x.ndim], x, y), a, b)
    forms = _forms(it, [by_leaf], lambda x, y: xp.where(flags, x, y), a, b)
    return Race(
        lambda: sn.where(flags, first, second), forms, lambda: np.where(on_host, text, text)
    )


def take(it: Setting) -> Race:
    buffer, spec, text = it.data(BUFFER * it.rows), it.spec, it.strings(BUFFER * it.rows)
    given, (index, on_host) = it.given(buffer, text), _index(it)
    own = (
        (lambda x: x.take(index, 0))
        if it.backend == "numpy"
        else lambda x: x.index_select(0, index)
    )
    forms = [mapped(lambda x: x[index], buffer), mapped(own, buffer)]
    forms = _forms(it, forms, lambda held: held[index], buffer)
    return Race(lambda: sn.take(given, spec, index), forms, lambda: text[on_host])


def take_a_slice(it: Setting) -> Race:
    buffer, spec, text = it.data(BUFFER * it.rows), it.spec, it.strings(BUFFER * it.rows)
    given, run = it.given(buffer, text), slice(3, 3 + it.rows)
    forms = _forms(it, [mapped(lambda x: x[run], buffer)], lambda held: held[run], buffer)
    return Race(lambda: sn.take(given, spec, run), forms, lambda: text[run])


def _putting(it: Setting, index: Any, on_host: Any, rows: Any, words: Any) -> Race | None:
    if it.change == "gradients":  # each write would lengthen the buffer's graph
        return None
    buffer, spec, text = it.data(BUFFER * it.rows), it.spec, it.strings(BUFFER * it.rows)
    target, new = it.given(buffer, text), it.given(rows, words)

    def set_rows(x: Any, source: Any) -> Any:
        x[index] = source
        return x

    forms = [mapped(set_rows, buffer, rows, result=buffer)]
    if it.backend == "torch" and not isinstance(index, int):
        forms.append(mapped(lambda x, y: x.index_copy_(0, index, y), buffer, rows, result=buffer))
    forms = _forms(it, forms, set_rows, buffer, rows)
    return Race(
        lambda: sn.put(target, spec, index, new), forms, lambda: text.__setitem__(on_host, words)
    )


RACES: dict[str, Callable[[Setting], Race | None]] = {
    "stack": stack,
    "stack with out=": stack_into,
    "unstack": unstack,
    "concatenate": concatenate,
    "reshape_outer": reshape_outer,
    "where": where,
    "take": take,
    "take a slice": take_a_slice,
    "put": lambda it: _putting(it, *_index(it), it.data(), it.strings()),
    "put one row": lambda it: _putting(it, 3, 3, _items(it)[0], it.strings()[0]),
}
