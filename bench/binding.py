"""The part of the C API that the benchmark and tests need, through ctypes, without PyTorch."""

import ctypes
import os
from ctypes import (
    byref,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)
from pathlib import Path

from cases import LAYOUTS, MODES, PAD_MODES, PASSES, Case, Convolution, Resize

TYPES = {"f16": 10, "bf16": 11, "f32": 12, "f64": 13, "tf32": 14}
SIZES_FLAGS = {"runtime": 0, "specialized": 4, "tuned": 4}
TORCH_INDICES = 2
BIAS, SCALE, RESIDUAL = 1, 16, 32
ACTIVATIONS = ("none", "relu", "relu6", "leaky_relu", "hardswish", "silu", "gelu", "gelu_tanh")


class LibraryError(RuntimeError):
    pass


class Dims(ctypes.Structure):
    _fields_ = (("rank", c_int64), ("at", c_int64 * 3))


class HandleOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("device", c_int32),
        ("sm", c_int32),
        ("log", c_int32),
        ("dump_dir", c_char_p),
        ("driver", c_char_p),
        ("sim_sm", c_int64),
        ("tuning_file", c_char_p),
    )


class ConvDesc(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("flags", c_uint32),
        ("batch", c_int64),
        ("in_channels", c_int64),
        ("out_channels", c_int64),
        ("groups", c_int64),
        ("size", Dims),
        ("filter", Dims),
        ("stride", Dims),
        ("dilation", Dims),
        ("pad_lo", Dims),
        ("pad_hi", Dims),
        ("dtype", c_uint32),
        ("out_dtype", c_uint32),
        ("layout", c_uint32),
        ("alignment", c_uint32),
        ("strides", c_int64 * 6 * 3),
        ("workspace_limit", c_uint64),
        ("algorithm", c_uint32),
        ("config", c_int32),
        ("engine", c_char_p),
        ("direction", c_uint32),
        ("pad_mode", c_uint32),
        ("output_padding", Dims),
        ("activation", c_uint32),
        ("bias_dtype", c_uint32),
        ("negative_slope", c_double),
    )


class ResizeDesc(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("flags", c_uint32),
        ("batch", c_int64),
        ("channels", c_int64),
        ("out_batch", c_int64),
        ("out_channels", c_int64),
        ("size", Dims),
        ("out", Dims),
        ("scales", c_double * 3),
        ("cubic_a", c_double),
        ("mode", c_uint32),
        ("coordinates", c_uint32),
        ("rounding", c_uint32),
        ("gradient", c_uint32),
        ("dtype", c_uint32),
        ("layout", c_uint32),
        ("strides", c_int64 * 6 * 2),
        ("alignment", c_uint32),
        ("config", c_int32),
        ("engine", c_char_p),
    )


class PlanInfo(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("kernel_count", c_int32),
        ("algorithm", c_char_p),
        ("engine", c_char_p),
        ("config", c_char_p),
        ("reason", c_char_p),
        ("workspace_bytes", c_uint64),
        ("flops", c_double),
        ("least_bytes", c_double),
        ("gemm", c_int64 * 3),
    )


class Buffers(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint64),
        ("x", c_void_p),
        ("w", c_void_p),
        ("bias", c_void_p),
        ("y", c_void_p),
        ("workspace", c_void_p),
        ("workspace_bytes", c_uint64),
        ("prepared", c_void_p),
        ("prepared_format", c_uint64),
        ("scale", c_void_p),
        ("residual", c_void_p),
    )


class Library:
    """libptxgen, with a handle on the primary context of device 0, which PyTorch shares."""

    def __init__(
        self, path: Path, sm: int, workspace_limit: int | None = None, tuning: str = ""
    ) -> None:
        self.workspace_limit = workspace_limit
        self.api = ctypes.CDLL(str(path.resolve()))
        self.api.ptx_last_error.restype = c_char_p
        options = HandleOptions()
        self.api.ptx_handle_options_init(byref(options), c_size_t(sizeof(options)))
        options.device, options.sm, options.tuning_file = 0, sm, os.fsencode(tuning)
        self.handle = c_void_p()
        self.check(self.api.ptx_handle_create(byref(options), byref(self.handle)))

    def check(self, status: int) -> None:
        if status != 0:
            raise LibraryError(self.api.ptx_last_error().decode())

    def compile_ahead(self, descs: list[ConvDesc]) -> None:
        """Fills the handle's cache, on all cores."""
        pointers = (c_void_p * len(descs))(*map(ctypes.addressof, descs))
        self.check(self.api.ptx_conv_plan_many(self.handle, pointers, len(descs), None, None))

    def describe(self, case: Case, sizes: str) -> ConvDesc | ResizeDesc:
        if isinstance(case, Resize):
            return self.describe_resize(case, sizes)
        assert isinstance(case, Convolution)
        return self.describe_convolution(case, sizes)

    def describe_resize(self, case: Resize, sizes: str) -> ResizeDesc:
        desc = ResizeDesc()
        self.api.ptx_resize_desc_init(byref(desc), c_size_t(sizeof(desc)))
        desc.flags, desc.mode = SIZES_FLAGS[sizes], MODES.index(case.mode)
        if case.mode == "nearest":  # The exact rule picks a neighbour of PyTorch's now and then.
            desc.flags |= TORCH_INDICES
        desc.batch, desc.channels = case.n, case.c
        desc.dtype, desc.layout = TYPES[case.dtype], LAYOUTS.index(case.layout)
        desc.size, desc.out = (Dims(len(dims), dims[:3]) for dims in (case.size, case.out))
        return desc

    def describe_convolution(self, case: Convolution, sizes: str) -> ConvDesc:
        desc = ConvDesc()
        self.api.ptx_conv_desc_init(byref(desc), c_size_t(sizeof(desc)))
        desc.flags = SIZES_FLAGS[sizes]
        desc.direction, desc.pad_mode = PASSES.index(case.direction), PAD_MODES.index(case.pad_mode)
        if self.workspace_limit is not None:
            desc.workspace_limit = self.workspace_limit
        desc.batch, desc.groups = case.n, case.groups
        desc.in_channels, desc.out_channels = case.c, case.k
        desc.dtype, desc.layout = TYPES[case.dtype], LAYOUTS.index(case.layout)
        for field in ("size", "filter", "stride", "dilation", "pad_lo", "pad_hi"):
            setattr(desc, field, Dims(len(case.size), getattr(case, field)[:3]))
        return desc


class Plan:
    def __init__(self, library: Library, desc: ConvDesc | ResizeDesc) -> None:
        self.library = library
        self.pointer = c_void_p()
        api, info = library.api, PlanInfo()
        make = api.ptx_resize_plan if isinstance(desc, ResizeDesc) else api.ptx_conv_plan
        library.check(make(library.handle, byref(desc), byref(self.pointer)))
        library.check(api.ptx_plan_get_info(self.pointer, byref(info), c_size_t(sizeof(info))))
        self.engine: str = info.engine.decode()
        self.config: str = info.config.decode()
        self.workspace_bytes: int = info.workspace_bytes

    def __del__(self) -> None:
        self.library.api.ptx_plan_destroy(self.pointer)

    def run(self, x: int, w: int, y: int, workspace: int, stream: int, **epilogue: int) -> None:
        """`epilogue` may give the addresses of a scale, a bias and a residual."""
        buffers = Buffers(sizeof(Buffers), x=x, w=w, y=y, workspace=workspace, **epilogue)
        buffers.workspace_bytes = self.workspace_bytes
        status = self.library.api.ptx_plan_run(self.pointer, byref(buffers), c_void_p(stream))
        self.library.check(status)
