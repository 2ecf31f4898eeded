"""The ways in which PyTorch computes a case, each starting and ending in the case's layout.

A route takes the number of a set of inputs and returns the output. Only a filter's change of
layout is done ahead of time, as a model would store it that way.
"""

import math
from collections.abc import Callable, Sequence

import torch
from cases import Case, Convolution, Resize

Route = Callable[[int], torch.Tensor]

FFT_LEAST_TAPS = 81


def in_layout(tensor: torch.Tensor, layout: str) -> torch.Tensor:
    """Copies only if the tensor is not yet dense in that layout."""
    if layout == "nchw":
        return tensor.contiguous()
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def with_even_padding(case: Convolution, x: torch.Tensor) -> tuple[torch.Tensor, list[int]]:
    """PyTorch's convolutions pad both sides alike, so any other padding costs a copy."""
    if case.pad_lo == case.pad_hi and min(case.pad_lo) >= 0:
        return x, list(case.pad_lo)
    sides = [
        side for axis in zip(case.pad_lo[::-1], case.pad_hi[::-1], strict=True) for side in axis
    ]
    return torch.nn.functional.pad(x, sides), [0] * len(case.size)


def by_convolution(case: Convolution, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    x, padding = with_even_padding(case, x)
    convolve = getattr(torch.nn.functional, f"conv{len(case.size)}d")
    return convolve(x, w, None, case.stride, padding, case.dilation, case.groups)


def by_cudnn(case: Convolution, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    """By default, some depthwise layers go to PyTorch's own kernels instead."""
    x, padding = with_even_padding(case, x)
    stride, dilation = list(case.stride), list(case.dilation)
    if len(case.size) == 1:
        x, w = x.unsqueeze(2), w.unsqueeze(2)
        padding, stride, dilation = [0, *padding], [1, *stride], [1, *dilation]
    benchmark, deterministic, allow_tf32 = True, False, case.dtype == "tf32"
    y = torch.cudnn_convolution(
        x,
        w,
        padding,
        stride,
        dilation,
        case.groups,
        benchmark,
        deterministic,
        allow_tf32,
    )
    return y.squeeze(2) if len(case.size) == 1 else y


def suits_fft(case: Convolution) -> bool:
    return (
        math.prod(case.filter) >= FFT_LEAST_TAPS
        and set(case.stride + case.dilation) == {1}
        and (case.groups == 1 or case.groups == case.c == case.k)
        and all(0 <= pad < taps for pad, taps in zip(case.pad_lo, case.filter, strict=True))
    )


def fast_fft_length(least: int) -> int:
    """The shortest even length with few prime factors beside 2."""
    odd_parts = (threes * fives for threes in (1, 3, 9, 27) for fives in (1, 5, 25))
    return min(odd << max(1, ((least - 1) // odd).bit_length()) for odd in odd_parts)


def by_fft(case: Convolution, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    """A circular convolution, long enough that what wraps round misses the outputs."""
    axes = list(range(2, x.dim()))
    pads = map(max, case.pad_lo, case.pad_hi)
    lengths = [
        fast_fft_length(max(size + pad, taps))
        for size, pad, taps in zip(case.size, pads, case.filter, strict=True)
    ]
    wide = torch.promote_types(x.dtype, torch.float32)
    x_spectrum = torch.fft.rfftn(x.to(wide), lengths, axes)
    w_spectrum = torch.fft.rfftn(w.flip(axes).to(wide), lengths, axes)
    if case.groups == case.c == case.k:
        product = x_spectrum * w_spectrum.squeeze(1)
    else:
        product = torch.einsum("nc...,kc...->nk...", x_spectrum, w_spectrum)
    y = torch.fft.irfftn(product, lengths, axes)
    for axis, taps, pad, out in zip(axes, case.filter, case.pad_lo, case.out, strict=True):
        y = y.narrow(axis, taps - 1 - pad, out)
    return y.to(x.dtype)


def convolution_routes(
    case: Convolution, xs: Sequence[torch.Tensor], ws: Sequence[torch.Tensor]
) -> dict[str, Route]:
    other = "nchw" if case.layout == "nhwc" else "nhwc"
    # A depthwise filter is dense in both layouts, yet PyTorch picks its kernel by the strides.
    other_ws = [in_layout(w.clone(memory_format=torch.contiguous_format), other) for w in ws]

    def finish(y: torch.Tensor) -> torch.Tensor:
        return in_layout(y, case.layout)

    found: dict[str, Route] = {
        "torch": lambda i: finish(by_convolution(case, xs[i], ws[i])),
        "cudnn": lambda i: finish(by_cudnn(case, xs[i], ws[i])),
        "relayout": lambda i: finish(by_convolution(case, in_layout(xs[i], other), other_ws[i])),
    }
    if suits_fft(case):
        found["cufft"] = lambda i: finish(by_fft(case, xs[i], ws[i]))
    return found


def torch_mode(case: Resize) -> str:
    """PyTorch's name for the mode, which depends on the rank."""
    return (
        case.mode if case.mode == "nearest" else ("", "bi", "tri")[len(case.size) - 1] + case.mode
    )


def by_interpolate(case: Resize, x: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.interpolate(x, case.out, mode=torch_mode(case))


def resize_routes(case: Resize, xs: Sequence[torch.Tensor]) -> dict[str, Route]:
    out, mode = case.out, torch_mode(case)
    torch.compiler.reset()  # Otherwise it stops compiling after a few shapes.
    compiled = torch.compile(
        lambda x: torch.nn.functional.interpolate(x, out, mode=mode), dynamic=False
    )
    return {
        "torch": lambda i: in_layout(by_interpolate(case, xs[i]), case.layout),
        "inductor": lambda i: in_layout(compiled(xs[i]), case.layout),
    }


def by_default(case: Case, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    if isinstance(case, Resize):
        return by_interpolate(case, x)
    assert isinstance(case, Convolution)
    return by_convolution(case, x, w)


def routes(case: Case, xs: Sequence[torch.Tensor], ws: Sequence[torch.Tensor]) -> dict[str, Route]:
    if isinstance(case, Resize):
        return resize_routes(case, xs)
    assert isinstance(case, Convolution)
    return convolution_routes(case, xs, ws)
