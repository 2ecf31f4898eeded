"""Functions with the signatures and results of those in `torch.nn.functional`."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ptxgen._plans import find
from ptxgen._problems import Geometry, PerAxis, Problem, per_axis, resolve_padding
from ptxgen.torch._conv import PLAIN, check_bias, convolve, forward_problem, takes_tf32
from ptxgen.torch._dispatch import autocast, is_plain_inference, is_transformed, launch
from ptxgen.torch._resize import Resampling, resize

# The numbers of spatial axes that each mode takes.
_MODE_RANKS = {
    "nearest": (1, 2, 3),
    "nearest-exact": (1, 2, 3),
    "linear": (1,),
    "bilinear": (2,),
    "bicubic": (2,),
    "trilinear": (3,),
}


def _check_input(x: Tensor) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"input is a {type(x).__name__}; it must be a tensor")
    if is_transformed():
        raise NotImplementedError("ptxgen serves neither torch.func nor forward-mode autograd")


def _check_tensors(rank: int, x: Tensor, w: Tensor, bias: Tensor | None) -> None:
    _check_input(x)
    if not isinstance(w, Tensor) or not (bias is None or isinstance(bias, Tensor)):
        name, value = ("bias", bias) if isinstance(w, Tensor) else ("weight", w)
        raise TypeError(f"{name} is a {type(value).__name__}; it must be a tensor")
    if not rank + 1 <= x.dim() <= rank + 2:
        raise ValueError(
            f"input has the shape {tuple(x.shape)}; it must have {rank + 2} axes, "
            f"or {rank + 1} with no batch"
        )
    if w.dim() != rank + 2:
        raise ValueError(f"weight has the shape {tuple(w.shape)}; it must have {rank + 2} axes")


def _check_padding(padding: Sequence[int]) -> None:
    if any(side < 0 for side in padding):
        raise ValueError(f"padding is {padding}; it must not be negative")


def _geometry(rank: int, w: Tensor, options: tuple[Any, ...]) -> Geometry:
    stride, padding, dilation, groups = options
    stride, dilation = per_axis(stride, rank), per_axis(dilation, rank)
    pad_lo, pad_hi = resolve_padding(padding, tuple(w.shape)[2:], stride, dilation)
    _check_padding(pad_lo)
    return Geometry(stride, pad_lo, pad_hi, dilation, (), groups, False, "zeros")


def _problem_as_called(
    call: tuple[int, tuple[Any, ...], bool], x: Tensor, w: Tensor, bias: Tensor | None
) -> Problem:
    rank, options, tf32 = call
    _check_tensors(rank, x, w, bias)
    check_bias(x, bias)
    return forward_problem((_geometry(rank, w, options), PLAIN, tf32), x, w, bias)


def _conv(rank: int, x: Tensor, w: Tensor, bias: Tensor | None, options: tuple[Any, ...]) -> Tensor:
    """Plain inference finds its plan by the options as they are, and reads them only on a miss."""
    if is_plain_inference(x, w, bias) and x.dim() == rank + 2 and list not in map(type, options):
        bias = None if bias is None else bias.contiguous()
        plan = find(_problem_as_called, (rank, options, takes_tf32(x)), x, w, bias)
        return launch(plan, x, w, bias)
    _check_tensors(rank, x, w, bias)
    return convolve(x, w, bias, _geometry(rank, w, options))


def _conv_transpose(rank: int, x: Tensor, w: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    _check_tensors(rank, x, w, bias)
    *sizes, groups = options
    stride, padding, extra, dilation = (per_axis(size, rank) for size in sizes)
    _check_padding(padding)
    return convolve(
        x, w, bias, Geometry(stride, padding, padding, dilation, extra, groups, True, "zeros")
    )


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """As `torch.nn.functional.conv1d`."""
    return _conv(1, input, weight, bias, (stride, padding, dilation, groups))


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """As `torch.nn.functional.conv2d`."""
    return _conv(2, input, weight, bias, (stride, padding, dilation, groups))


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """As `torch.nn.functional.conv3d`."""
    return _conv(3, input, weight, bias, (stride, padding, dilation, groups))


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """As `torch.nn.functional.conv_transpose1d`."""
    return _conv_transpose(
        1, input, weight, bias, stride, padding, output_padding, dilation, groups
    )


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """As `torch.nn.functional.conv_transpose2d`."""
    return _conv_transpose(
        2, input, weight, bias, stride, padding, output_padding, dilation, groups
    )


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """As `torch.nn.functional.conv_transpose3d`."""
    return _conv_transpose(
        3, input, weight, bias, stride, padding, output_padding, dilation, groups
    )


def _check_mode(x: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if mode not in _MODE_RANKS:
        raise ValueError(f"mode is {mode!r}; it must be one of {[*_MODE_RANKS, 'area']}")
    if x.dim() - 2 not in _MODE_RANKS[mode]:
        raise ValueError(f"input has the shape {tuple(x.shape)}, which mode {mode!r} does not take")
    if align_corners is not None and mode.startswith("nearest"):
        raise ValueError(f"align_corners is given, which mode {mode!r} does not take")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise ValueError(f"antialias is set, which mode {mode!r} does not take")


def _scaled_size(x: Tensor, scales: tuple[float, ...]) -> tuple[int, ...]:
    if len(scales) != x.dim() - 2:
        raise ValueError(f"scale_factor is {scales}, and input has the shape {tuple(x.shape)}")
    return tuple(torch.sym_int(x.shape[2 + axis] * scale) for axis, scale in enumerate(scales))


def interpolate(
    input: Tensor,
    size: PerAxis | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """As `torch.nn.functional.interpolate`, to which it leaves the mode "area", and `antialias`
    with `align_corners`."""
    if mode == "area" or (antialias and align_corners):
        return F.interpolate(
            input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
        )
    _check_input(input)
    _check_mode(input, mode, align_corners, antialias)
    if (size is None) == (scale_factor is None):
        raise ValueError("exactly one of size and scale_factor must be given")
    if size is not None and recompute_scale_factor:
        raise ValueError("recompute_scale_factor is set, but size is given and scale_factor is not")
    rank = input.dim() - 2
    scales = () if scale_factor is None else tuple(map(float, per_axis(scale_factor, rank)))
    size = _scaled_size(input, scales) if size is None else per_axis(size, rank)
    if any(side < 1 for side in size):
        raise ValueError(f"the output's size is {tuple(size)}; every side must be at least 1")
    if recompute_scale_factor or align_corners:
        scales = ()
    if input.is_cuda and torch.is_autocast_enabled("cuda"):
        input = autocast(input, torch.float32)
    return resize(input, Resampling(size, scales, mode, bool(align_corners), antialias, False))
