"""Convolution and its gradients, as custom operators and as direct calls."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ptxgen import _plans, _problems
from ptxgen._arrays import describe, describe_optional
from ptxgen._problems import Epilogue, Geometry, Operands, Problem
from ptxgen.torch._dispatch import (
    autocast,
    autocast_dtype,
    fake_result,
    is_channels_last,
    is_direct,
    launch,
    needs_gradient,
)

PLAIN = Epilogue()
GEOMETRY_SCHEMA = (
    "int[] stride, int[] pad_lo, int[] pad_hi, int[] dilation, int[] output_padding, int groups, "
    "bool transposed, str pad_mode"
)


def geometry_of(arguments: Sequence[Any]) -> Geometry:
    """The dispatcher gives lists, which cannot be keys."""
    return Geometry._make(tuple(each) if isinstance(each, list) else each for each in arguments)


def takes_tf32(x: Tensor) -> bool:
    # This setting follows allow_tf32, which cannot be read once a program has used both.
    return x.dtype is torch.float32 and torch.backends.cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]


def forward_problem(
    options: tuple[Geometry, Epilogue, bool], x: Tensor, w: Tensor, *rest: Tensor | None
) -> Problem:
    geometry, epilogue, tf32 = options
    others = map(describe_optional, ("bias", "scale", "residual"), rest)
    operands = Operands(describe("input", x), describe("weight", w), *others)
    problem = _problems.conv(operands, geometry, epilogue, is_channels_last(x, w))
    return _problems.with_tf32(problem) if tf32 else problem


def find_forward(
    geometry: Geometry, epilogue: Epilogue, x: Tensor, *rest: Tensor | None
) -> _plans.Outline:
    return _plans.find(forward_problem, (geometry, epilogue, takes_tf32(x)), x, *rest)


def _run_forward(x: Tensor, w: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    bias = None if bias is None else bias.contiguous()
    return launch(find_forward(geometry, PLAIN, x, w, bias), x, w, bias)


def _gradient_is_channels_last(which: str, x: Tensor, w: Tensor) -> bool:
    """Autograd copies a parameter's gradient unless it has the parameter's layout."""
    return is_channels_last(w) if which == "wgrad" else is_channels_last(x, w)


def _gradient_problem(
    options: tuple[str, Geometry, bool], dy: Tensor, x: Tensor, w: Tensor
) -> Problem:
    which, geometry, tf32 = options
    forward = Operands(describe("input", x), describe("weight", w))
    channels_last = _gradient_is_channels_last(which, x, w)
    problem = _problems.conv_gradient(
        which, describe("grad_output", dy), forward, geometry, channels_last
    )
    return _problems.with_tf32(problem) if tf32 and which != "bgrad" else problem


def _run_gradient(which: str, dy: Tensor, x: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
    plan = _plans.find(_gradient_problem, (which, geometry, takes_tf32(x)), dy, x, w)
    if which == "wgrad":
        return launch(plan, x, dy)
    return launch(plan, dy, w if which == "dgrad" else None)


def output_shape(x: Tensor, w: Tensor, geometry: Geometry) -> tuple[int, ...]:
    """The library's rule, for sizes that may be symbolic."""
    stride, pad_lo, pad_hi, dilation, output_padding, groups, transposed, _ = geometry
    x_shape, w_shape = x.shape, w.shape
    shape = [x_shape[0], w_shape[1] * groups if transposed else w_shape[0]]
    for axis, step in enumerate(stride):
        size = x_shape[2 + axis]
        lost = dilation[axis] * (w_shape[2 + axis] - 1) - pad_lo[axis] - pad_hi[axis]
        if transposed:
            shape.append((size - 1) * step + lost + output_padding[axis] + 1)
        else:
            shape.append((size - lost - 1) // step + 1)
    return tuple(shape)


def fake_forward(x: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
    return fake_result(x, output_shape(x, w, geometry), is_channels_last(x, w))


@torch.library.custom_op(
    "ptxgen::conv",
    mutates_args=(),
    schema=f"(Tensor x, Tensor w, Tensor? bias, {GEOMETRY_SCHEMA}) -> Tensor",
)
def _conv_operator(x: Tensor, w: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
    return _run_forward(x, w, bias, geometry_of(geometry))


@_conv_operator.register_fake
def _(x: Tensor, w: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
    return fake_forward(x, w, geometry_of(geometry))


@torch.library.custom_op(
    "ptxgen::conv_gradient",
    mutates_args=(),
    schema=f"(str which, Tensor dy, Tensor x, Tensor w, {GEOMETRY_SCHEMA}) -> Tensor",
)
def _gradient_operator(which: str, dy: Tensor, x: Tensor, w: Tensor, *geometry: Any) -> Tensor:
    return _run_gradient(which, dy, x, w, geometry_of(geometry))


@_gradient_operator.register_fake
def _(which: str, dy: Tensor, x: Tensor, w: Tensor, *geometry: Any) -> Tensor:
    if which == "bgrad":
        return dy.new_empty(dy.shape[1])
    like = x if which == "dgrad" else w
    return fake_result(dy, like.shape, _gradient_is_channels_last(which, x, w))


def _gradient(which: str, dy: Tensor, x: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
    return _gradient_operator(which, dy, x, w, *geometry)


def _save_forward(ctx: Any, x: Tensor, w: Tensor, y: Tensor, geometry: Geometry) -> None:
    ctx.save_for_backward(x, w)
    ctx.geometry = geometry
    ctx.channels_last = len(geometry.stride) > 1 and bool(y.stride(1) == 1)


def _in_layout(dy: Tensor, channels_last: bool) -> Tensor:
    """The fast engines want dy laid out as y was, or as a slice of such a tensor."""
    strides = dy.stride()
    if strides[1 if channels_last else -1] == 1 and 0 not in strides:
        return dy
    return dy.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else dy.contiguous()


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    x, w = ctx.saved_tensors
    dy = _in_layout(dy, ctx.channels_last)
    compute = _run_gradient if is_direct(dy, x, w) and not needs_gradient(dy, x, w) else _gradient
    geometry, needs = ctx.geometry, ctx.needs_input_grad
    return (
        compute("dgrad", dy, x, w, geometry) if needs[0] else None,
        compute("wgrad", dy, x, w, geometry) if needs[1] else None,
        compute("bgrad", dy, x, w, geometry) if needs[2] else None,
        *(None,) * len(needs[3:]),
    )


def _setup_forward(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    _save_forward(ctx, inputs[0], inputs[1], output, geometry_of(inputs[3:]))


def _setup_gradient(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.which, ctx.geometry = inputs[0], geometry_of(inputs[4:])
    ctx.save_for_backward(*inputs[1:4])


def _second_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    """The three passes are the partial derivatives of one form, linear in each of dy, x and w. So
    the derivatives of one pass are the other two, with `grad` in place of that pass's variable."""
    dy, x, w = ctx.saved_tensors
    _, needs_dy, needs_x, needs_w, *geometry_flags = ctx.needs_input_grad
    d_dy = dx = dw = None
    if ctx.which == "bgrad":
        d_dy = grad.expand_as(dy.movedim(1, -1)).movedim(-1, 1)
    elif ctx.which == "dgrad":
        d_dy = _convolve(grad, w, None, ctx.geometry) if needs_dy else None
        dw = _gradient("wgrad", dy, grad, w, ctx.geometry) if needs_w else None
    else:
        d_dy = _convolve(x, grad, None, ctx.geometry) if needs_dy else None
        dx = _gradient("dgrad", dy, x, grad, ctx.geometry) if needs_x else None
    return (None, d_dy, dx, dw, *(None for _ in geometry_flags))


_conv_operator.register_autograd(_backward, setup_context=_setup_forward)
_gradient_operator.register_autograd(_second_backward, setup_context=_setup_gradient)


class _DirectConv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
        y = _run_forward(x, w, bias, geometry)
        _save_forward(ctx, x, w, y, geometry)
        return y

    backward = staticmethod(_backward)


# Skips the preparations for torch.func, which never gets here.
_apply_direct = super(torch.autograd.Function, _DirectConv).apply


def _convolve(x: Tensor, w: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    if not is_direct(x, w, bias):
        return _conv_operator(x, w, bias, *geometry)
    if needs_gradient(x, w, bias):
        return _apply_direct(x, w, bias, geometry)
    return _run_forward(x, w, bias, geometry)


def check_bias(x: Tensor, bias: Tensor | None) -> None:
    """The library would take float32 beside a 16-bit input, but PyTorch does not."""
    if bias is not None and bias.dtype != x.dtype:
        raise TypeError(f"bias has the type {bias.dtype}, and input {x.dtype}")


def convolve(x: Tensor, w: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    """With autocast, autograd, and inputs that have no batch axis."""
    if x.dim() == len(geometry.stride) + 1:
        return convolve(x.unsqueeze(0), w, bias, geometry).squeeze(0)
    dtype = autocast_dtype(x)
    if dtype is not None:
        x, w = autocast(x, dtype), autocast(w, dtype)
        bias = None if bias is None else autocast(bias, dtype)
    check_bias(x, bias)
    return _convolve(x, w, bias, geometry)
