"""Convolution for inference: batch norm, residual and activation in one kernel, and the constants
that go with it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ptxgen import _C
from ptxgen._plans import Outline, Plan
from ptxgen._problems import Epilogue, Geometry
from ptxgen.torch._conv import GEOMETRY_SCHEMA, fake_forward, find_forward, geometry_of
from ptxgen.torch._dispatch import autocast, autocast_dtype, is_direct, launch, new_bytes


class Layer(NamedTuple):
    conv: Any
    norm: Any
    geometry: Geometry
    constants: "dict[Any, Constants]"


Folded = tuple[Tensor, Tensor | None, Tensor | None]  # w, bias and scale


def _fold(layer: Layer, dtype: torch.dtype | None) -> Folded:
    """The weight is never scaled, so folding adds no rounding to it."""
    w, bias, norm = layer.conv.weight, layer.conv.bias, layer.norm
    w = w if dtype is None else autocast(w, dtype)
    if norm is None:
        return w, None if bias is None else bias.to(w.dtype).contiguous(), None
    wide = torch.promote_types(w.dtype, torch.float32)
    scale = torch.rsqrt(norm.running_var.to(wide) + norm.eps)
    scale = scale if norm.weight is None else scale * norm.weight.to(wide)
    mean = norm.running_mean.to(wide)
    shift = (-mean if bias is None else bias.to(wide) - mean) * scale
    return w, shift if norm.bias is None else shift + norm.bias.to(wide), scale


def _sources(layer: Layer) -> list[Tensor]:
    tensors = [*layer.conv._parameters.values()]
    if layer.norm is not None:
        tensors += [*layer.norm._parameters.values(), *layer.norm._buffers.values()]
    return [tensor for tensor in tensors if tensor is not None]


def _stamp(sources: list[Tensor]) -> list[tuple[int, int]]:
    return [(t.data_ptr(), 0 if t.is_inference() else t._version) for t in sources]


def _is_capturing(x: Tensor) -> bool:
    return x.is_cuda and torch.cuda.is_current_stream_capturing()


def _publish(x: Tensor) -> None:
    """Later calls may be on other streams."""
    if x.is_cuda:
        torch.cuda.current_stream(x.device).synchronize()


class Constants:
    """What follows from a layer's parameters alone, for each type of autocast. When they change, it
    is written again to the same memory, which a CUDA graph may be reading."""

    def __init__(self, weight: Tensor) -> None:
        self._home = (weight.device, weight.dtype)
        self._stamp: list[tuple[int, int]] = []
        self._eps: float | None = None
        self._sources: list[Tensor] = []
        self._folded: dict[torch.dtype | None, Folded] = {}
        self._filters: dict[int, Tensor] = {}
        self._fresh: set[torch.dtype | int | None] = set()

    def belong_to(self, conv: Any) -> bool:
        return self._home == (conv.weight.device, conv.weight.dtype)

    def expire(self) -> None:
        self._fresh.clear()

    def _notice_changes(self, layer: Layer) -> None:
        sources = _sources(layer)
        stamp, eps = _stamp(sources), None if layer.norm is None else layer.norm.eps
        if stamp == self._stamp and eps == self._eps:
            return
        if [address for address, _ in stamp] != [address for address, _ in self._stamp]:
            self._folded.clear()
            self._sources = [source.detach() for source in sources]  # No other takes their address.
        self._stamp, self._eps = stamp, eps
        self.expire()

    def folded(self, layer: Layer, x: Tensor, dtype: torch.dtype | None) -> Folded:
        self._notice_changes(layer)
        if dtype in self._fresh:
            return self._folded[dtype]
        if _is_capturing(x):
            return _fold(layer, dtype)
        with torch.inference_mode():
            folded = _fold(layer, dtype)
            for kept, new in zip(self._folded.setdefault(dtype, folded), folded, strict=True):
                if kept is not None and new is not None and kept is not new:
                    kept.copy_(new)
        _publish(x)
        self._fresh.add(dtype)
        return self._folded[dtype]

    def prepared_filter(self, plan: Outline, x: Tensor, w: Tensor) -> Tensor | None:
        if not isinstance(plan, Plan) or not plan.prepared_bytes:
            return None
        if plan.format in self._fresh:
            return self._filters[plan.format]
        if _is_capturing(x):
            return None
        if plan.format not in self._filters:
            self._filters[plan.format] = new_bytes(x, plan.prepared_bytes)
        prepared = self._filters[plan.format]
        _C.prepare_filter(plan.handle, plan.capsule, None, 0, None, None, prepared, x, w)
        _publish(x)
        self._fresh.add(plan.format)
        return prepared


@torch.library.custom_op(
    "ptxgen::conv_fused",
    mutates_args=(),
    schema="(Tensor x, Tensor w, Tensor? bias, Tensor? scale, Tensor? residual, str activation, "
    f"float negative_slope, bool residual_last, {GEOMETRY_SCHEMA}) -> Tensor",
)
def _operator(*arguments: Any) -> Tensor:
    tensors, epilogue, geometry = arguments[:5], arguments[5:8], arguments[8:]
    return launch(find_forward(geometry_of(geometry), Epilogue(*epilogue), *tensors), *tensors)


@_operator.register_fake
def _(x: Tensor, w: Tensor, *arguments: Any) -> Tensor:
    return fake_forward(x, w, geometry_of(arguments[-len(Geometry._fields) :]))


def run_fused(layer: Layer, x: Tensor, residual: Tensor | None, epilogue: Epilogue) -> Tensor:
    """The residual has the result's shape, type and device."""
    dtype = autocast_dtype(x)
    x = x if dtype is None else autocast(x, dtype)
    if not is_direct(x, layer.conv.weight, residual):
        return _operator(x, *_fold(layer, dtype), residual, *epilogue, *layer.geometry)
    if layer.norm not in layer.constants:
        layer.constants[layer.norm] = Constants(layer.conv.weight)
    constants = layer.constants[layer.norm]
    w, bias, scale = constants.folded(layer, x, dtype)
    plan = find_forward(layer.geometry, epilogue, x, w, bias, scale, residual)
    prepared = constants.prepared_filter(plan, x, w)
    return launch(plan, x, w, bias, scale, residual, prepared=prepared)
