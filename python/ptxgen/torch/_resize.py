"""Resize and its gradient, as a custom operator and as a direct call."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ptxgen import _plans, _problems
from ptxgen._arrays import Sizes, describe
from ptxgen._problems import Problem
from ptxgen.torch._dispatch import fake_result, is_channels_last, is_direct, launch, needs_gradient


class Resampling(NamedTuple):
    size: Sizes  # of the result
    scales: tuple[float, ...]  # of the forward pass; empty if they follow from the sizes
    mode: str  # PyTorch's
    align_corners: bool
    antialias: bool
    gradient: bool


def _problem(how: Resampling, x: Tensor) -> Problem:
    problem = _problems.resize(describe("input", x), how.size, is_channels_last(x), how.gradient)
    problem = problem.changed(scales=how.scales)
    if how.mode == "nearest":
        return problem.changed("torch_indices")
    if how.mode == "nearest-exact":
        return problem.changed(
            "torch_indices", coordinates="half_pixel", rounding="round_prefer_ceil"
        )
    problem = problem.changed(
        mode="cubic" if how.mode == "bicubic" else "linear",
        coordinates="align_corners" if how.align_corners else "half_pixel",
    )
    return problem.changed("antialias", cubic_a=-0.5) if how.antialias else problem


def _run(x: Tensor, how: Resampling) -> Tensor:
    return launch(_plans.find(_problem, how, x), x)


def _resampling_of(size: Sequence[int], scales: Sequence[float], *rest: Any) -> Resampling:
    return Resampling(tuple(size), tuple(scales), *rest)


@torch.library.custom_op(
    "ptxgen::resize",
    mutates_args=(),
    schema="(Tensor x, SymInt[] size, float[] scales, str mode, bool align_corners, "
    "bool antialias, bool gradient) -> Tensor",
)
def _operator(x: Tensor, *how: Any) -> Tensor:
    return _run(x, _resampling_of(*how))


@_operator.register_fake
def _(x: Tensor, size: Sequence[int], *rest: Any) -> Tensor:
    return fake_result(x, (*x.shape[:2], *size), is_channels_last(x))


def _save_transpose(ctx: Any, x: Tensor, how: Resampling) -> None:
    ctx.transpose = how._replace(size=tuple(x.shape[2:]), gradient=not how.gradient)


def _setup(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    _save_transpose(ctx, inputs[0], _resampling_of(*inputs[1:]))


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    return (resize(dy, ctx.transpose), *(None for _ in ctx.needs_input_grad[1:]))


_operator.register_autograd(_backward, setup_context=_setup)


class _DirectResize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, how: Resampling) -> Tensor:
        _save_transpose(ctx, x, how)
        return _run(x, how)

    backward = staticmethod(_backward)


def resize(x: Tensor, how: Resampling) -> Tensor:
    if not is_direct(x):
        return _operator(x, *how)
    if needs_gradient(x):
        return _DirectResize.apply(x, how)
    return _run(x, how)
