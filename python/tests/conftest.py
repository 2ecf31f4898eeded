"""The tests run on the simulator with PTXGEN_DRIVER=sim, and otherwise on the GPU."""

import os

import pytest
import torch
from support import DEVICE

SKIPPED = 77

# JAX would reserve three quarters of the GPU's memory, and starve the tests that run beside these.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def pytest_sessionstart():
    if DEVICE == "cuda" and not torch.cuda.is_available():
        pytest.exit("no GPU; set PTXGEN_DRIVER=sim to use the simulator", SKIPPED)


@pytest.fixture(autouse=True)
def _seeded_and_exact():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
