"""What all operators share: choosing a call's path, and launching.

A custom operator costs more host time than PyTorch's whole convolution. So it serves only when
something watches the dispatcher, as `torch.compile` does, and other calls launch directly.
"""

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _is_any_autocast_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch._prims_common import suggest_memory_format
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from ptxgen import _C
from ptxgen._arrays import Sizes, dense_strides, on_simulator
from ptxgen._plans import Outline, Plan

PLAIN_TYPES = (Tensor, torch.nn.Parameter)
DTYPES = (torch.bfloat16, torch.float16, torch.float32, torch.float64)


def is_direct(x: Tensor, *others: Tensor | None) -> bool:
    if is_compiling() or x.is_meta:
        return False
    for tensor in (x, *others):
        if tensor is not None and (type(tensor) not in PLAIN_TYPES or tensor.is_neg()):
            return False
    return not (_len_torch_dispatch_stack() or _is_tracing())


def needs_gradient(*tensors: Tensor | None) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def is_transformed() -> bool:
    """Whether `torch.func` or forward-mode autograd is at work. Custom operators serve neither."""
    return _are_functorch_transforms_active() or forward_ad._current_level >= 0


def is_plain_inference(x: Tensor, w: Tensor, bias: Tensor | None) -> bool:
    if type(x) is not Tensor or not is_direct(x, w, bias):
        return False
    return not (needs_gradient(x, w, bias) or _is_any_autocast_enabled() or is_transformed())


def is_reachable(x: Tensor) -> bool:
    return x.is_cuda or (x.is_cpu and on_simulator())


def can_serve(x: Tensor) -> bool:
    """If not, an accelerated module does what it did before."""
    is_plain = type(x) in PLAIN_TYPES or is_compiling()
    return is_plain and is_reachable(x) and x.dtype in DTYPES and not is_transformed()


def autocast_dtype(x: Tensor) -> torch.dtype | None:
    if _is_any_autocast_enabled() and torch.is_autocast_enabled(x.device.type):
        return torch.get_autocast_dtype(x.device.type)
    return None


def autocast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(dtype) if is_eligible else tensor


def is_channels_last(*tensors: Tensor) -> bool:
    """PyTorch's rule for the layout of a result."""
    return any(suggest_memory_format(tensor) != torch.contiguous_format for tensor in tensors)


def fake_result(x: Tensor, shape: Sizes, channels_last: bool) -> Tensor:
    return x.new_empty_strided(shape, dense_strides(shape, channels_last))


def new_bytes(x: Tensor, count: int) -> Tensor:
    return x.new_empty(count, dtype=torch.uint8)


def launch(
    plan: Outline, x: Tensor, *rest: Tensor | None, prepared: Tensor | None = None
) -> Tensor:
    """`rest` are w, bias, scale and residual, as far as the plan has them."""
    y = x.new_empty_strided(plan.shape, plan.strides)
    if not isinstance(plan, Plan):
        return y.zero_()
    size = plan.workspace_bytes if prepared is None else plan.workspace_bytes_if_prepared
    workspace = new_bytes(x, size) if size else None
    _C.run(plan.handle, plan.capsule, None, plan.format, y, workspace, prepared, x, *rest)
    return y
