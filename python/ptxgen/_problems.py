"""From arrays and options to the C library's descriptors.

The library checks a descriptor. What is checked here is that the arrays agree with each other.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ptxgen import _C
from ptxgen._arrays import Array, Device, Sizes, dense_strides

MOST_SPATIAL_AXES = 3
PerAxis = int | Sequence[int]


class Geometry(NamedTuple):
    stride: Sizes
    pad_lo: Sizes
    pad_hi: Sizes
    dilation: Sizes
    output_padding: Sizes
    groups: int
    transposed: bool
    pad_mode: str


class Epilogue(NamedTuple):
    activation: str = "none"
    negative_slope: float = 0.01
    residual_last: bool = False


class Operands(NamedTuple):
    x: Array
    w: Array
    bias: Array | None = None
    scale: Array | None = None
    residual: Array | None = None


@dataclass(frozen=True)
class Problem:
    """A descriptor, and the dense array that it writes."""

    operator: str
    fields: Mapping[str, Any]
    device: Device
    shape: Sizes
    channels_last: bool

    @property
    def strides(self) -> Sizes:
        return dense_strides(self.shape, self.channels_last)

    def changed(self, *flags: str, **fields: object) -> "Problem":
        """A copy with more flags and other fields."""
        merged = {**self.fields, **fields, "flags": (*self.fields["flags"], *flags)}
        return replace(self, fields=merged)

    def __str__(self) -> str:
        return " ".join([self.operator, *(f"{k}={v}" for k, v in self.fields.items() if v != ())])


def per_axis(value: Any, rank: int) -> tuple[Any, ...]:
    """One number serves all axes."""
    if type(value) is int or not isinstance(value, (tuple, list, Sequence)):  # Quickest first.
        return (value,) * rank
    return tuple(value) * rank if len(value) == 1 else tuple(value)


def resolve_padding(
    padding: Any, filter_size: Sequence[int], stride: Sizes, dilation: Sizes
) -> tuple[Sizes, Sizes]:
    """The low and the high padding."""
    if not isinstance(padding, str):
        both = per_axis(padding, len(filter_size))
        return both, both
    if padding == "valid":
        return (0,) * len(filter_size), (0,) * len(filter_size)
    if padding != "same":
        raise ValueError(f"padding is {padding!r}; it must be 'same', 'valid' or numbers")
    if any(step != 1 for step in stride):
        raise ValueError(f"padding is 'same', which needs a stride of 1, and stride is {stride}")
    totals = [step * (taps - 1) for step, taps in zip(dilation, filter_size, strict=False)]
    return tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)


def _check_axes(x: Array) -> None:
    if not 1 <= len(x.shape) - 2 <= MOST_SPATIAL_AXES:
        raise ValueError(
            f"{x.name} has the shape {x.shape}; it must have a batch axis, a channel axis "
            "and 1 to 3 spatial ones"
        )


def _check_companion(array: Array, x: Array, dtypes: Sequence[str], shape: Sizes) -> None:
    if array.device != x.device:
        raise ValueError(f"{array.name} is on {array.device}, and {x.name} on {x.device}")
    if array.dtype not in dtypes:
        raise TypeError(f"{array.name} has the type {array.dtype}, and {x.name} {x.dtype}")
    if array.shape != shape:
        raise ValueError(f"{array.name} has the shape {array.shape}; it must be {shape}")


def _count_outputs(x: Array, w: Array, geometry: Geometry) -> int:
    if len(w.shape) != len(x.shape):
        raise ValueError(f"{w.name} has the shape {w.shape}; {x.name} has {len(x.shape)} axes")
    groups = geometry.groups
    if groups < 1:
        raise ValueError(f"groups is {groups}; it must be at least 1")
    inputs, outputs = w.shape[1] * groups, w.shape[0]
    if geometry.transposed:
        inputs, outputs = outputs, inputs
    if inputs != x.shape[1]:
        raise ValueError(
            f"{x.name} has {x.shape[1]} channels, and {w.name} of shape {w.shape} "
            f"with groups={groups} takes {inputs}"
        )
    return outputs


def _read_fields(x: Array, w: Array, channels_last: bool) -> dict[str, Any]:
    """Of the buffers that a pass reads, and the layout that it writes."""
    return {
        "layout": int(channels_last),
        "x_strides": x.strides,
        "w_strides": w.strides,
        "alignment": min(x.alignment, w.alignment),
    }


def _plain_conv(x: Array, w: Array, geometry: Geometry, channels_last: bool) -> Problem:
    _check_axes(x)
    fields = {
        "dtype": x.library_type,
        "batch": x.shape[0],
        "in_channels": x.shape[1],
        "in": x.shape[2:],
        "out_channels": _count_outputs(x, w, geometry),
        "filter": w.shape[2:],
        **geometry._asdict(),
    }
    fields["flags"] = ("transposed",) if fields.pop("transposed") else ()
    _check_companion(w, x, [x.dtype], w.shape)
    shape = (x.shape[0], fields["out_channels"], *_C.output_size("conv", fields))
    return Problem(
        "conv", fields | _read_fields(x, w, channels_last), x.device, shape, channels_last
    )


def _with_channel_array(problem: Problem, flag: str, array: Array, x: Array) -> Problem:
    dtypes = [x.dtype] if x.dtype == "float64" else [x.dtype, "float32"]
    _check_companion(array, x, dtypes, problem.shape[1:2])
    if array.shape[0] > 1 and array.strides != (1,):
        raise ValueError(f"{array.name} has the stride {array.strides[0]}; it must be contiguous")
    if array.dtype == x.dtype:
        return problem.changed(flag)
    return problem.changed(flag, bias_dtype=array.library_type)


def _with_residual(problem: Problem, residual: Array, x: Array, last: bool) -> Problem:
    _check_companion(residual, x, [x.dtype], problem.shape)
    return problem.changed(
        *(("residual", "residual_last") if last else ("residual",)),
        residual_strides=residual.strides,
        alignment=min(problem.fields["alignment"], residual.alignment),
    )


def conv(
    operands: Operands, geometry: Geometry, epilogue: Epilogue, channels_last: bool
) -> Problem:
    x, w, bias, scale, residual = operands
    problem = _plain_conv(x, w, geometry, channels_last)
    if bias:
        problem = _with_channel_array(problem, "bias", bias, x)
    if scale:
        if bias:
            _check_companion(scale, bias, [bias.dtype], bias.shape)
        problem = _with_channel_array(problem, "scale", scale, x)
    if residual:
        problem = _with_residual(problem, residual, x, epilogue.residual_last)
    if epilogue.activation == "leaky_relu":
        problem = problem.changed(negative_slope=epilogue.negative_slope)
    return problem.changed(activation=epilogue.activation)


def conv_gradient(
    which: str, dy: Array, forward: Operands, geometry: Geometry, channels_last: bool
) -> Problem:
    """`which` is "dgrad", "wgrad" or "bgrad"."""
    x, w = forward.x, forward.w
    problem = _plain_conv(x, w, geometry, channels_last)
    _check_companion(dy, x, [x.dtype], problem.shape)
    first, second, shape = {
        "dgrad": (dy, w, x.shape),
        "wgrad": (x, dy, w.shape),
        "bgrad": (dy, dy, dy.shape[1:2]),
    }[which]
    fields = {**problem.fields, **_read_fields(first, second, channels_last), "pass": which}
    if which == "bgrad":
        del fields["w_strides"]
    return Problem("conv", fields, x.device, shape, channels_last and which != "bgrad")


def with_tf32(problem: Problem) -> Problem:
    return problem.changed(dtype="tf32") if problem.fields["dtype"] == "f32" else problem


def resize(x: Array, size: Sizes, channels_last: bool, gradient: bool = False) -> Problem:
    """`size` is the result's. For the gradient, x is that of the forward pass's output."""
    _check_axes(x)
    if len(size) != len(x.shape) - 2 or min(size) < 0:
        raise ValueError(f"size is {size}, and {x.name} has the spatial size {x.shape[2:]}")
    fields = {
        "dtype": x.library_type,
        "batch": x.shape[0],
        "channels": x.shape[1],
        "in": size if gradient else x.shape[2:],
        "out": x.shape[2:] if gradient else size,
        "pass": "gradient" if gradient else "forward",
        "flags": (),
        "layout": int(channels_last),
        "x_strides": x.strides,
        "alignment": x.alignment,
    }
    shape = (*x.shape[:2], *(size if gradient else _C.output_size("resize", fields)))
    return Problem("resize", fields, x.device, shape, channels_last)
