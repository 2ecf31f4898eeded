"""Convolution and resize on NVIDIA GPUs, for PyTorch, CuPy, JAX and any other DLPack arrays.

`ptxgen.torch` has operators with PyTorch's signatures and autograd, and `accelerate`.
With PTXGEN_DRIVER=sim, arrays on the CPU are taken instead, and run on the simulator.
"""

import importlib
from typing import Any

from ptxgen import _C
from ptxgen._functions import conv, resize
from ptxgen._inspection import ExportedKernel, explain, export, precompile, ptx, tune

__all__ = ["ExportedKernel", "conv", "explain", "export", "precompile", "ptx", "resize", "tune"]
__version__ = _C.version()


def __getattr__(name: str) -> Any:
    """Imports PyTorch only for those who use it."""
    if name == "torch":
        return importlib.import_module("ptxgen.torch")
    raise AttributeError(f"module 'ptxgen' has no attribute {name!r}")
