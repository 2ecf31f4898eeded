import os
import re

import pytest
import torch

import ptxgen

DEVICE = "cpu" if os.environ.get("PTXGEN_DRIVER") == "sim" else "cuda"
on_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
on_simulator = pytest.mark.skipif(DEVICE != "cpu", reason="needs the simulator")

# Of the norm of the error, relative to that of the reference: the library's documented bounds.
BOUNDS = {torch.float16: 5e-4, torch.bfloat16: 4e-3, torch.float32: 1e-5, torch.float64: 1e-13}


def randn(*shape, dtype=torch.float32, grad=False):
    return torch.randn(shape, dtype=dtype, device=DEVICE, requires_grad=grad)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def exact(x):
    """The same values, for PyTorch on the CPU to make a reference from."""
    return None if x is None else x.detach().cpu().double().requires_grad_(x.requires_grad)


def error(got, want):
    assert got.shape == want.shape
    return float((exact(got) - exact(want)).detach().norm() / exact(want).detach().norm())


def assert_close(got, want, bound=None):
    assert error(got, want) <= (bound or BOUNDS[got.dtype])


def problems(function, *args, **kwargs):
    """A line for each distinct problem that the call gives to ptxgen."""
    return re.findall(r"^problem: (.*)$", ptxgen.explain(function, *args, **kwargs), re.MULTILINE)
