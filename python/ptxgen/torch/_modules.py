"""The grafts that route convolution and upsampling modules through ptxgen."""

from typing import Any

import torch
from torch import Tensor, nn

from ptxgen._problems import Geometry, per_axis, resolve_padding
from ptxgen.torch._conv import PLAIN, convolve
from ptxgen.torch._dispatch import can_serve
from ptxgen.torch._functional import interpolate
from ptxgen.torch._fused import Constants, Layer, run_fused
from ptxgen.torch._grafting import Graft


class RoutedConv(Graft, nn.modules.conv._ConvNd):
    # For each batch norm that is folded in, or for None. Only `fold` turns this on.
    constants: dict[nn.Module | None, Constants] | None = None

    def geometry(self) -> Geometry:
        stride, dilation = tuple(self.stride), tuple(self.dilation)
        pad_lo, pad_hi = resolve_padding(self.padding, self.kernel_size, stride, dilation)
        extra = per_axis(self.output_padding, len(stride))
        transposed, mode = bool(self.transposed), self.padding_mode
        return Geometry(stride, pad_lo, pad_hi, dilation, extra, self.groups, transposed, mode)

    def layer(self, x: Tensor, norm: nn.Module | None) -> Layer | None:
        """None if this call cannot use constants."""
        if self.constants is None or self.training or torch.is_grad_enabled() or not can_serve(x):
            return None
        if x.dim() != len(self.stride) + 2 or "weight" not in self._parameters:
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
