"""What planning knows of an array: all but its address."""

import math
import os
from typing import NamedTuple

from ptxgen import _C

Sizes = tuple[int, ...]

# By their numbers in dlpack.h. Pinned memory counts as the CPU's, and managed memory as the GPU's.
_TYPE_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_DEVICE_KINDS = {1: "cpu", 2: "cuda", 3: "cpu", 13: "cuda"}

_LIBRARY_TYPES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64"}


class Device(NamedTuple):
    kind: str
    ordinal: int

    def __str__(self) -> str:
        return self.kind if self.kind == "cpu" else f"{self.kind}:{self.ordinal}"


class Array(NamedTuple):
    name: str
    dtype: str
    device: Device
    shape: Sizes
    strides: Sizes
    alignment: int

    @property
    def library_type(self) -> str:
        if self.dtype not in _LIBRARY_TYPES:
            known = ", ".join(_LIBRARY_TYPES)
            raise TypeError(f"{self.name} has the type {self.dtype}; it must be one of {known}")
        return _LIBRARY_TYPES[self.dtype]

    @property
    def is_channels_last(self) -> bool:
        """Whether the channels lie closer together than the pixels."""
        if math.prod(self.shape[2:]) <= 1 or self.shape[1] <= 1:
            return False
        pixel_steps = (abs(self.strides[i]) for i in range(2, len(self.shape)) if self.shape[i] > 1)
        return 0 < abs(self.strides[1]) < min(pixel_steps)


def describe(name: str, array: object) -> Array:
    (code, bits), (kind, ordinal), axes, alignment = _C.describe(array)
    dtype = f"{_TYPE_FAMILIES[code]}{bits}" if code in _TYPE_FAMILIES else f"DLPack code {code}"
    device = Device(_DEVICE_KINDS.get(kind, f"DLPack device {kind}"), max(ordinal, 0))
    shape, strides = (tuple(axis[i] for axis in axes) for i in range(2))
    return Array(name, dtype, device, shape, strides, alignment)


def describe_optional(name: str, array: object) -> Array | None:
    return None if array is None else describe(name, array)


def dense_strides(shape: Sizes, channels_last: bool) -> Sizes:
    outermost_first = [0, *range(2, len(shape)), 1] if channels_last else range(len(shape))
    strides, step = [0] * len(shape), 1
    for axis in reversed(outermost_first):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def on_simulator() -> bool:
    return os.environ.get("PTXGEN_DRIVER") == "sim"
