"""The grafts that route convolution and upsampling modules through ptxgen."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from ptxgen._problems import Geometry, per_axis, resolve_padding
from ptxgen.torch._conv import PLAIN, convolve
from ptxgen.torch._dispatch import can_serve
from ptxgen.torch._functional import interpolate
from ptxgen.torch._fused import Constants, Layer, run_fused
from ptxgen.torch._grafting import Graft


def _geometry(sizes: tuple[Any, ...], groups: int, transposed: bool, pad_mode: str) -> Geometry:
    taps, stride, padding, dilation, extra = sizes
    stride, dilation, extra = (per_axis(each, len(taps)) for each in (stride, dilation, extra))
    pad_lo, pad_hi = resolve_padding(padding, taps, stride, dilation)
    return Geometry(stride, pad_lo, pad_hi, dilation, extra, groups, transposed, pad_mode)


class RoutedConv(Graft, nn.modules.conv._ConvNd):
    _known_geometry: tuple[object, Any] = (None, None)  # settings, and their geometry

    # For each batch norm that is folded in, or for None. Only `fold` turns this on.
    constants: dict[nn.Module | None, Constants] | None = None

    def geometry(self) -> Geometry:
        """Programs do change these attributes, as to dilate a pretrained network."""
        settings = (
            (self.kernel_size, self.stride, self.padding, self.dilation, self.output_padding),
            self.groups,
            self.transposed,
            self.padding_mode,
        )
        if torch.compiler.is_compiling():
            return _geometry(*settings)
        if settings != self._known_geometry[0]:
            self._known_geometry = (copy.deepcopy(settings), _geometry(*settings))
        return self._known_geometry[1]

    def layer(self, x: Tensor, norm: nn.Module | None) -> Layer | None:
        """None if this call cannot use constants."""
        if self.constants is None or self.training or torch.is_grad_enabled() or not can_serve(x):
            return None
        is_plain = "weight" in self._parameters and "bias" in self._parameters  # Not computed.
        if x.dim() != len(self.kernel_size) + 2 or not is_plain:
            return None
        return Layer(self, norm, self.geometry(), self.constants)

    def forward(self, input: Tensor) -> Tensor:
        layer = self.layer(input, None)
        if layer is not None:
            return run_fused(layer, input, None, PLAIN)
        if can_serve(input):
            return convolve(input, self.weight, self.bias, self.geometry())
        return super().forward(input)

    def _expire_constants(self) -> None:
        for constants in (self.constants or {}).values():
            constants.expire()

    def train(self, mode: bool = True) -> Any:
        self._expire_constants()
        return super().train(mode)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._expire_constants()
        super()._load_from_state_dict(*args, **kwargs)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        """Moving a model to another device or type frees what belongs to the old one."""
        super()._apply(*args, **kwargs)
        if self.constants:
            self.constants = {norm: c for norm, c in self.constants.items() if c.belong_to(self)}
        return self

    def __getstate__(self) -> Any:
        state = super().__getstate__()
        return state if self.constants is None else state | {"constants": {}}


class RoutedTransposedConv(RoutedConv, nn.modules.conv._ConvTransposeNd):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if output_size is None:
            return super().forward(input)
        if not can_serve(input):
            return super(RoutedConv, self).forward(input, output_size)
        geometry = self.geometry()
        stride, padding, _, dilation = map(list, geometry[:4])
        extra = self._output_padding(
            input, output_size, stride, padding, list(self.kernel_size), len(stride), dilation
        )
        geometry = geometry._replace(output_padding=tuple(extra))
        return convolve(input, self.weight, self.bias, geometry)


class RoutedUpsample(Graft):
    size: Any
    scale_factor: Any
    mode: str
    align_corners: bool | None
    recompute_scale_factor: bool | None

    def forward(self, input: Tensor) -> Tensor:
        if not can_serve(input):
            return super().forward(input)
        return interpolate(
            input,
            self.size,
            self.scale_factor,
            self.mode,
            self.align_corners,
            self.recompute_scale_factor,
        )
