"""PyTorch's convolutions and `interpolate` through ptxgen, as functions or for a whole model."""

from ptxgen.torch._accelerate import accelerate, left_alone
from ptxgen.torch._functional import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    interpolate,
)

__all__ = [
    "accelerate",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "interpolate",
    "left_alone",
]
