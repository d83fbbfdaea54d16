"""Running statistics as a PyTorch module."""

import json
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import torch

from specnest._backends import backend_named
from specnest._base.errors import Path, SpecError, Violation
from specnest._base.tracing import skip_autograph
from specnest._ops.outer_shape import get_outer_shape
from specnest._ops.summary import Summary, summarize
from specnest._ops.summary.contents import Contents, require_figures, require_single
from specnest._ops.summary.moments import (
    Moments,
    float_dtype_on,
    layouts_of,
    map_arrays,
    moved,
    of_nothing,
)
from specnest._ops.summary.stored import json_array, stored_path
from specnest._ops.summary.summarize import read_mask
from specnest._ops.summary.summary import checked_clip, make_summary
from specnest._plan.frozen import freeze, plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import cached, each_leaf
from specnest._plan.walker import NestT

__all__ = ["RunningNormalizer"]

_TORCH = backend_named("torch")


class _ForeignStateError(SpecError, RuntimeError):
    """Also a `RuntimeError`, like all else that `load_state_dict` raises."""


class RunningNormalizer(torch.nn.Module):  # type: ignore[misc]
    """Standardizes a nest by the statistics of all that it has been given in training mode.

    Its state is in buffers. They follow `.to(device)`, but keep their dtypes under `.half()`.

    Args:
        spec: The nest of specs.
        clip: Hold the results to `[-clip, clip]`.

    Example:
        >>> import torch
        >>> from specnest.interop.torch import RunningNormalizer
        >>> normalizer = RunningNormalizer({"x": sn.Spec((), "float32")}, clip=5)
        >>> normalizer({"x": torch.tensor([1.0, 5.0])})
        {'x': tensor([-1.,  1.])}
        >>> normalizer.eval()({"x": torch.tensor([7.0, 99.0])})
        {'x': tensor([2., 5.])}
        >>> normalizer.summary.count
        {'x': tensor(2)}
    """

    # The buffers' names and rows are a stored format: see docs/summaries.md.
    leaf_specs: torch.Tensor

    def __init__(self, spec: object, *, clip: float | None = None) -> None:
        super().__init__()
        self.spec = freeze(spec)
        plan, device = plan_of(self.spec), _TORCH.parse_device(None)
        each_leaf(plan, lambda kind: kind.require_dense())
        self.clip = checked_clip(clip, plan)
        described = json_array(list(self._described_leaves().items()))
        self.register_buffer("leaf_specs", torch.tensor(described))
        for leaf, layout in enumerate(cached(plan, layouts_of)):
            if layout is not None:
                empty = of_nothing(_TORCH, layout, device, float_dtype_on(_TORCH, device))
                self._register(leaf, empty)

    @skip_autograph
    def forward(self, value: NestT, *, mask: object = None) -> NestT:
        """The standardized value. In training mode, the statistics first take it in.

        Args:
            value: A nest of tensors, with any outer dims.
            mask: A bool tensor of the outer shape: the rows that the statistics take in.
        """
        running = make_summary(self._contents())
        if not self.training:
            if mask is not None:  # unused, so that one call serves both modes, but it must fit
                read_mask(mask, tuple(get_outer_shape(value, self.spec)), _TORCH, None)
            return running.standardize(value, clip=self.clip)
        running = running + summarize(value, self.spec, mask=mask)
        scaled = running.standardize(value, clip=self.clip)
        self._write(running._contents)  # last, so that an error leaves the state as it was
        return scaled

    @property
    def summary(self) -> Summary:
        """The statistics so far, as a copy. Assign one, such as a data set's, to go on from it."""
        plan, moments, _, _ = self._contents()
        return make_summary(Contents(plan, [it and map_arrays(torch.clone, it) for it in moments]))

    @summary.setter
    def summary(self, summary: Summary) -> None:
        if not isinstance(summary, Summary):
            raise TypeError(f"expected a Summary, got {type(summary).__name__}")
        given = summary._contents
        require_single(given, "RunningNormalizer")
        require_figures(given, "count", "mean", "std", "minimum", "maximum")
        plan, device = plan_of(self.spec), self.leaf_specs.device
        dtype = float_dtype_on(_TORCH, device)
        empty = [it and of_nothing(_TORCH, it, device, dtype) for it in cached(plan, layouts_of)]
        # The sum checks the spec, and fills in the leaves that were not read.
        total = make_summary(Contents(plan, empty)) + make_summary(
            Contents(given.plan, given.moments)
        )
        self._write(total._contents)

    def extra_repr(self) -> str:
        return "" if self.clip is None else f"clip={self.clip}"

    def _register(self, leaf: int, moments: Moments) -> None:
        for field, tensor in moments._asdict().items():
            if tensor is not None:
                self.register_buffer(f"{field}_{leaf}", tensor)

    def _contents(self) -> Contents:
        """The buffers themselves, which no user may get."""
        plan, buffers = plan_of(self.spec), self._buffers
        moments = [
            Moments(buffers[f"counts_{i}"], buffers[f"floats_{i}"], buffers.get(f"extremes_{i}"))
            if kind.has_fixed_size
            else None
            for i, kind in enumerate(plan.kinds)
        ]
        return Contents(plan, moments)

    def _write(self, new: Contents) -> None:
        for own, moments in zip(self._contents().moments, new.moments, strict=True):
            for buffer, tensor in zip(own or (), moments or (), strict=True):
                if buffer is not None:
                    buffer.copy_(tensor)

    def _apply(
        self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True
    ) -> "RunningNormalizer":
        """What `.to`, `.cuda`, `.half` and the like call. A cast would ruin the statistics."""
        device = fn(self.leaf_specs).device
        dtype, contents = float_dtype_on(_TORCH, device), self._contents()
        for leaf, layout in enumerate(cached(contents.plan, layouts_of)):
            moments = contents.moments[leaf]
            if layout and moments and _TORCH.dtype(moments.floats) != dtype:
                self._register(leaf, moved(moments, layout, _TORCH, device, dtype))

        def keeping_dtype(buffer: torch.Tensor) -> torch.Tensor:
            return new if (new := fn(buffer)).dtype == buffer.dtype else buffer.to(device)

        super()._apply(keeping_dtype, recurse)
        return self

    def _load_from_state_dict(
        self, state_dict: Mapping[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        """PyTorch would copy each buffer whose shape fits, and complain of the others after."""
        state = {name: state_dict.get(prefix + name) for name in self._buffers}
        if any(tensor is not None for tensor in state.values()) and (faults := self._faults(state)):
            raise _ForeignStateError(faults)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _described_leaves(self) -> dict[str, dict[str, Any]]:
        plan = plan_of(self.spec)
        return dict(zip(map(stored_path, plan.paths), map(_described, plan.kinds), strict=True))

    def _faults(self, state: Mapping[str, Any]) -> list[Violation]:
        try:
            theirs = dict(json.loads(bytes(state["leaf_specs"].tolist())))
        except (AttributeError, TypeError, ValueError, RecursionError):
            return [Violation((), "missing", "the state's leaf_specs is missing or damaged")]
        ours = json.loads(json.dumps(self._described_leaves()))
        faults = [
            Violation((), "extra", f"the state is of a spec that also has {name or '<root>'}")
            for name in theirs
            if name not in ours
        ]
        for leaf, (path, name) in enumerate(zip(plan_of(self.spec).paths, ours, strict=True)):
            if not isinstance(theirs.get(name), dict):
                faults.append(Violation(path, "missing", "the state is of a spec that lacks it"))
            elif changes := _changes(path, ours[name], theirs[name]):
                faults += changes
            elif not faults:
                faults += self._buffer_faults(path, leaf, state)
        if not faults and list(theirs) != list(ours):
            return [Violation((), "structure", "the state's spec has its fields in another order")]
        return faults

    def _buffer_faults(self, path: Path, leaf: int, state: Mapping[str, Any]) -> list[Violation]:
        for name in (f"{field}_{leaf}" for field in Moments._fields):
            if (own := self._buffers.get(name)) is None:
                continue
            if not isinstance(given := state[name], torch.Tensor):
                return [Violation(path, "missing", f"the state lacks the tensor {name}")]
            if given.shape != own.shape:
                detail = f"{name} has shape {tuple(given.shape)}, expected {tuple(own.shape)}"
                return [Violation(path, "shape", detail, tuple(given.shape), tuple(own.shape))]
            if given.is_floating_point() != own.is_floating_point() or given.element_size() < 4:
                detail = f"{name} has dtype {given.dtype}, expected {own.dtype}"
                return [Violation(path, "dtype", detail, given.dtype, own.dtype)]
            if given.is_floating_point() and not given.isfinite().all():
                return [Violation(path, "nan", f"{name} holds a NaN or an infinity")]
        return []


def _described(kind: LeafKind) -> dict[str, Any]:
    """What a state must agree on. Bounds may be as large as an image, so they are a checksum."""
    bounds = None if kind.is_open else zlib.crc32(b"".join(x.tobytes() for x in kind.full_bounds))
    return {
        "shape": [dim if isinstance(dim, int) else None for dim in kind.shape],
        "dtype": kind.dtype,
        "bounds": bounds,
        "element_names": kind.element_names,
        "units": kind.units,
    }


def _changes(path: Path, ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[Violation]:
    for field, own in ours.items():
        if (other := theirs.get(field)) != own:
            what = "other bounds" if field == "bounds" else f"{field} {other!r}, not {own!r}"
            kind = field if field in ("shape", "dtype", "bounds") else "names"
            return [Violation(path, kind, f"the state is of a spec with {what}", other, own)]
    return []
