"""The operators on DLPack arrays."""

from typing import Any, Literal, TypeVar, cast

from ptxgen import _plans, _problems
from ptxgen._arrays import Sizes, describe, describe_optional
from ptxgen._frameworks import borrow
from ptxgen._problems import (
    Epilogue,
    Geometry,
    Operands,
    PerAxis,
    Problem,
    per_axis,
    resolve_padding,
)

A = TypeVar("A")


def _conv_problem(
    options: tuple[Geometry, str, bool, bool], x: object, w: object, bias: object = None
) -> Problem:
    geometry, algorithm, tf32, strict = options
    operands = Operands(describe("x", x), describe("w", w), describe_optional("bias", bias))
    problem = _problems.conv(operands, geometry, Epilogue(), operands.x.is_channels_last)
    problem = problem.changed(*(["strict"] if strict else []), algorithm=algorithm)
    return _problems.with_tf32(problem) if tf32 else problem


def conv(
    x: A,
    w: A,
    bias: A | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | Literal["same", "valid"] = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    padding_mode: Literal["zeros", "reflect", "replicate", "circular"] = "zeros",
    algorithm: str = "auto",
    tf32: bool = False,
    strict: bool = False,
) -> A:
    """Cross-correlation over 1 to 3 axes, as in PyTorch.

    x has the axes batch, channel and spatial ones; w has output channel, input channel of a group,
    and spatial ones. Both may be any strided view; a bias must be contiguous. The result has x's
    library, device, type and layout.

    `algorithm` forces "direct", "implicit_gemm", "im2col_gemm", "winograd" or "fft". `tf32` lets
    float32 be multiplied as TF32. `strict` rules out engines that round differently, or can carry
    a NaN beyond its window.
    """
    framework, arrays = borrow(x, w=w) if bias is None else borrow(x, w=w, bias=bias)
    filter_size = cast(Any, w).shape[2:]
    rank = len(filter_size)
    stride, dilation = per_axis(stride, rank), per_axis(dilation, rank)
    pad_lo, pad_hi = resolve_padding(padding, filter_size, stride, dilation)
    geometry = Geometry(stride, pad_lo, pad_hi, dilation, (), groups, False, padding_mode)
    plan = _plans.find(_conv_problem, (geometry, algorithm, tf32, strict), *arrays)
    return cast(A, framework.compute(plan, *arrays))


def _resize_problem(options: tuple[Sizes, str, str, bool], x: object) -> Problem:
    size, mode, coordinates, antialias = options
    array = describe("x", x)
    problem = _problems.resize(array, per_axis(size, len(array.shape) - 2), array.is_channels_last)
    problem = problem.changed(mode=mode, coordinates=coordinates)
    return problem.changed("antialias", cubic_a=-0.5) if antialias else problem


def resize(
    x: A,
    size: PerAxis,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    *,
    align_corners: bool = False,
    antialias: bool = False,
) -> A:
    """Resizes the 1 to 3 spatial axes of x, which follow its batch and channel axes.

    x may be any strided view. The result has its library, device, type and layout. `antialias`
    filters as Pillow does.
    """
    framework, arrays = borrow(x)
    options = (per_axis(size, 1), mode, "align_corners" if align_corners else "usual", antialias)
    return cast(A, framework.compute(_plans.find(_resize_problem, options, *arrays), *arrays))
