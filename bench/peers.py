"""The ways in which PyTorch computes a case, each starting and ending in the case's layout.

A route takes the number of a set of inputs and returns the output. Only a filter's change of
layout is done ahead of time, as a model would store it that way.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from cases import Case, Convolution, Dims, Resize

Route = Callable[[int], torch.Tensor]

FFT_LEAST_TAPS = 81


def in_layout(tensor: torch.Tensor, layout: str) -> torch.Tensor:
    """Copies only if the tensor is not yet dense in that layout."""
    if layout == "nchw":
        return tensor.contiguous()
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def stored_in(w: torch.Tensor, layout: str) -> torch.Tensor:
    """A depthwise filter is dense in both layouts, yet PyTorch picks its kernel by the strides."""
    return in_layout(w.clone(memory_format=torch.contiguous_format), layout)


def other_layout(case: Case) -> str:
    return "nchw" if case.layout == "nhwc" else "nhwc"


def with_even_padding(case: Convolution, x: torch.Tensor) -> tuple[torch.Tensor, list[int]]:
    """PyTorch's convolutions pad both sides alike and with zeros, so the rest costs a copy."""
    if case.pad_mode == "zeros" and case.pad_lo == case.pad_hi and min(case.pad_lo) >= 0:
        return x, list(case.pad_lo)
    sides = [
        side for axis in zip(case.pad_lo[::-1], case.pad_hi[::-1], strict=True) for side in axis
    ]
    mode = "constant" if case.pad_mode == "zeros" else case.pad_mode
    return torch.nn.functional.pad(x, sides, mode), [0] * len(case.size)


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
        and case.pad_mode == "zeros"
        and set(case.stride + case.dilation) == {1}
        and (case.groups == 1 or case.groups == case.c == case.k)
        and all(0 <= pad < taps for pad, taps in zip(case.pad_lo, case.filter, strict=True))
    )


def fast_fft_length(least: int) -> int:
    """The shortest even length with few prime factors beside 2."""
    odd_parts = (threes * fives for threes in (1, 3, 9, 27) for fives in (1, 5, 25))
    return min(odd << max(1, ((least - 1) // odd).bit_length()) for odd in odd_parts)


def fft_lengths(case: Convolution) -> list[int]:
    """Of a circular convolution, long enough that what wraps round misses the outputs."""
    pads = map(max, case.pad_lo, case.pad_hi)
    return [
        fast_fft_length(max(size + pad, taps))
        for size, pad, taps in zip(case.size, pads, case.filter, strict=True)
    ]


def by_fft(case: Convolution, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    axes, lengths = list(range(2, x.dim())), fft_lengths(case)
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
    other = other_layout(case)
    other_ws = [stored_in(w, other) for w in ws]
    found: dict[str, Route] = {
        "torch": lambda i: by_convolution(case, xs[i], ws[i]),
        "cudnn": lambda i: by_cudnn(case, xs[i], ws[i]),
        "relayout": lambda i: by_convolution(case, in_layout(xs[i], other), other_ws[i]),
    }
    if suits_fft(case):
        found["cufft"] = lambda i: by_fft(case, xs[i], ws[i])
    return found


def like(shape: Dims, tensor: torch.Tensor, layout: str) -> torch.Tensor:
    """Stands for the tensor whose gradient is wanted, of which only the shape and layout count."""
    return stored_in(tensor.new_empty(shape), layout)


def by_backward(
    case: Convolution, first: torch.Tensor, second: torch.Tensor, wanted: torch.Tensor
) -> torch.Tensor:
    is_data = case.direction == "dgrad"
    dy, x, w = (first, wanted, second) if is_data else (second, first, wanted)
    window = (case.stride, case.pad_lo, case.dilation, False, [0] * len(case.size), case.groups)
    found = torch.ops.aten.convolution_backward(
        dy, x, w, None, *window, [is_data, not is_data, False]
    )
    return found[0 if is_data else 1]


def flipped_routes(
    case: Convolution, dys: Sequence[torch.Tensor], ws: Sequence[torch.Tensor]
) -> dict[str, Route]:
    """A data gradient of unit stride as a forward pass, with its filter turned ahead of time."""
    axes = zip(case.dilation, case.filter, case.pad_lo, strict=True)
    pad = tuple(dilation * (taps - 1) - pad for dilation, taps, pad in axes)
    forward = replace(
        case, c=case.k, k=case.c, size=case.out, pad_lo=pad, pad_hi=pad, direction="fwd"
    )
    turned = (w.unflatten(0, (case.groups, -1)).transpose(1, 2).flatten(0, 1) for w in ws)
    flipped = [stored_in(w.flip(list(range(2, w.dim()))), case.layout) for w in turned]
    return {f"f-{name}": route for name, route in convolution_routes(forward, dys, flipped).items()}


def depthwise_wgrad_by_fft(case: Convolution, x: torch.Tensor, dy: torch.Tensor) -> torch.Tensor:
    axes, lengths = list(range(2, x.dim())), fft_lengths(case)
    wide = torch.promote_types(x.dtype, torch.float32)
    x_spectrum, dy_spectrum = (torch.fft.rfftn(t.to(wide), lengths, axes) for t in (x, dy))
    lags = torch.fft.irfftn((x_spectrum * dy_spectrum.conj()).sum(0, keepdim=True), lengths, axes)
    lags = lags.roll(case.pad_lo, axes)
    for axis, taps in zip(axes, case.filter, strict=True):
        lags = lags.narrow(axis, 0, taps)
    return lags.transpose(0, 1).to(x.dtype)


def gradient_routes(
    case: Convolution, firsts: Sequence[torch.Tensor], seconds: Sequence[torch.Tensor]
) -> dict[str, Route]:
    other, is_data = other_layout(case), case.direction == "dgrad"
    wanted = {to: like(case.buffer_shapes[2], firsts[0], to) for to in (case.layout, other)}
    other_ws = [stored_in(w, other) for w in seconds if is_data]

    def relayout(i: int) -> torch.Tensor:
        second = other_ws[i] if is_data else in_layout(seconds[i], other)
        return by_backward(case, in_layout(firsts[i], other), second, wanted[other])

    found: dict[str, Route] = {
        "torch": lambda i: by_backward(case, firsts[i], seconds[i], wanted[case.layout]),
        "relayout": relayout,
    }
    if is_data and set(case.stride) == {1}:
        found |= flipped_routes(case, firsts, seconds)
    if not is_data and suits_fft(case) and case.groups > 1:
        found["cufft"] = lambda i: depthwise_wgrad_by_fft(case, firsts[i], seconds[i])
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
        "torch": lambda i: by_interpolate(case, xs[i]),
        "inductor": lambda i: compiled(xs[i]),
    }


def by_default(case: Case, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    if isinstance(case, Resize):
        return by_interpolate(case, x)
    assert isinstance(case, Convolution)
    if case.direction != "fwd":
        return by_backward(case, x, w, like(case.buffer_shapes[2], x, case.layout))
    return by_convolution(case, x, w)


def ending_in(layout: str, route: Route) -> Route:
    return lambda i: in_layout(route(i), layout)


def routes(case: Case, xs: Sequence[torch.Tensor], ws: Sequence[torch.Tensor]) -> dict[str, Route]:
    if isinstance(case, Convolution):
        found = (convolution_routes if case.direction == "fwd" else gradient_routes)(case, xs, ws)
    else:
        assert isinstance(case, Resize)
        found = resize_routes(case, xs)
    return {name: ending_in(case.layout, route) for name, route in found.items()}
